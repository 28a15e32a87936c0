//! All that wheelkiln knows of the records of release 0.1, which are those that name no release.
//!
//! Such a record is read and written as it is. But it says some things in other words than a new record would, so a
//! build that is held to it must use the same words, or the wheel's bytes would change.

use super::{Built, RELEASE};
use crate::model::component::{Component, GpuCode, Imports};

impl Built {
    pub fn release(&self) -> &str {
        self.wheelkiln.as_deref().unwrap_or("0.1")
    }

    fn is_from_0_1(&self) -> bool {
        self.wheelkiln.is_none()
    }
}

/// Rewords a recipe for a record that must equal `pinned`.
pub fn conform(recipe: &mut Component, pinned: &Built) {
    if !pinned.is_from_0_1() {
        return;
    }
    let old = &pinned.recipe;
    // A check that the profile left to its default was written as no check.
    if recipe.check.imports == Imports::FromWheel && old.check.imports == Imports::NONE {
        recipe.check.imports = Imports::NONE;
    }
    if recipe.check.gpu_code == GpuCode::Expected && old.check.gpu_code == GpuCode::Unchecked {
        recipe.check.gpu_code = GpuCode::Unchecked;
    }
    for (group, old) in recipe.precompile.iter_mut().zip(&old.precompile) {
        group.every_target = old.every_target;
    }
    // The packages that `setup.py` imports from the user's environment were appended to the requirements.
    if let Some(imported) = old.requires.strip_prefix(&recipe.requires[..])
        && imported.iter().all(|name| pinned.against.contains_key(name))
    {
        recipe.requires.clone_from(&old.requires);
    }
}

/// Makes a record this release's own, for a variant, whose wheels are new ones.
pub fn renew(built: &mut Built) {
    if built.is_from_0_1() && built.recipe.check.gpu_code == GpuCode::Unchecked {
        built.recipe.check.gpu_code = GpuCode::Expected;
    }
    built.wheelkiln = Some(RELEASE.to_owned());
}

/// Whether a project in a git checkout was built from its own folder alone, and not from the whole checkout.
pub fn lacks_checkout(pinned: &Built) -> bool {
    pinned.is_from_0_1() && pinned.recipe.subfolder.is_none()
}

/// Whether a package came from the index even though `[tool.uv.sources]` names another place for it.
pub fn ignores_uv_source(pinned: &Built, package: &str) -> bool {
    pinned.is_from_0_1() && pinned.packages.get(package).is_some_and(|package| !package.is_direct)
}

/// Whether a wheel with no kernels has the GPU in its version all the same.
pub fn always_names_gpu(built: &Built) -> bool {
    built.is_from_0_1()
}
