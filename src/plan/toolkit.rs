//! Lays a GPU toolkit out for a build, and for a program that compiles its kernels as it runs.

use camino::{Utf8Path, Utf8PathBuf};

use crate::model::against::TORCH;
use crate::model::compiler::Role;
use crate::model::component::Component;
use crate::model::env::{Environment, Origin};
use crate::model::packages::KNOWN;
use crate::model::shell;
use crate::model::step::Action;
use crate::resolve::{BuildEnv, Resolved};
use crate::toolchain::compilers::NVCC_DEFAULTS;
use crate::toolchain::layout::Layout;
use crate::toolchain::{self, Toolkit};

/// Each part of a toolkit: its folder in the layout, its folder in a package, and the search paths for it.
const PARTS: [(&str, &str, [&str; 2]); 2] =
    [("include", "include", ["CPATH", "CMAKE_INCLUDE_PATH"]), ("lib64", "lib", ["LIBRARY_PATH", "CMAKE_LIBRARY_PATH"])];

/// `wrap` makes what stands at a path in place of a compiler.
pub fn lay_out(layout: Layout, wrap: impl Fn(Utf8PathBuf, Role, &Utf8Path) -> Action) -> Vec<Action> {
    let mut actions = Vec::from_iter(layout.emptied.map(|path| Action::Empty { path }));
    actions.extend(layout.files.into_iter().map(|(path, text)| Action::write(path, text)));
    actions.extend(layout.links.into_iter().map(|(path, target)| Action::Link { path, target }));
    actions.extend(layout.wrappers.into_iter().map(|(path, role, program)| wrap(path, role, &program)));
    actions
}

/// Takes each header and library that the toolkit in `folder` lacks from the packages that came with torch, in `sites`.
pub fn borrow(
    build: &Resolved,
    component: &Component,
    sites: &[Utf8PathBuf],
    folder: &Utf8Path,
    env: &mut Environment,
) -> Vec<Action> {
    if !matches!(build.toolkit, Some(Toolkit::Cuda(_))) || !component.extends_torch() {
        return Vec::new();
    }
    let packages = &KNOWN.package[TORCH].extensions.cuda_packages;
    let (borrowed, mut actions) = (folder.join("borrowed"), Vec::new());
    // torch's own CMake module looks for NVTX's header only here and in the toolkit.
    if env.get("NVTOOLSEXT_PATH").is_none() {
        env.set("NVTOOLSEXT_PATH", borrowed.as_str(), Origin::Wheelkiln);
    }
    for (own, part, search_paths) in PARTS {
        let into = borrowed.join(part);
        for name in search_paths {
            env.append(name, &into);
        }
        let from = sites.iter().flat_map(|site| packages.iter().map(move |package| site.join(package).join(part)));
        actions.push(Action::LinkMissing { own: folder.join(own), from: from.collect(), into });
    }
    actions
}

/// Gives `env` the build's toolkit, compilers and targets, through files in `folder`. No launcher stands between.
pub fn for_run_time(build: &Resolved, component: &Component, env: &mut Environment, folder: &Utf8Path) -> Vec<Action> {
    let (bin, home, compilers) = (folder.join("bin"), folder.join("toolkit"), &build.compilers[&component.name]);
    let layout = build.toolkit.as_ref().map(|toolkit| toolkit.layout(&home, &bin, compilers, &build.target));
    let mut layout = layout.unwrap_or_default();
    let of_nvcc = NVCC_DEFAULTS.into_iter().filter(|_| matches!(build.toolkit, Some(Toolkit::Cuda(_))));
    for name in compilers.chosen_names().chain(of_nvcc) {
        layout.wrappers.extend(compilers.tools.get(name).map(|tool| (bin.join(name), tool.role, tool.program.clone())));
    }

    let of_toolkit = layout.variables.iter().map(|(name, path)| (*name, path.to_string()));
    for (name, value) in toolchain::arch_variables(&build.target).into_iter().chain(of_toolkit) {
        if env.get(name).is_none_or(|own| matches!(own.origin, Origin::Shell | Origin::Module)) {
            env.set(name, value, Origin::Target);
        }
    }
    if env.get("MAX_JOBS").is_none() {
        env.set("MAX_JOBS", build.budget.unwatched_jobs.to_string(), Origin::Budget);
    }
    env.set_all(&compilers.variables, Origin::Wheelkiln);
    layout.search_paths.iter().for_each(|(name, folder)| env.prepend(name, folder));
    env.prepend("PATH", &bin);

    // A link would not do: nvcc finds its other parts from the path by which it was called.
    let mut actions = lay_out(layout, |path, _, program| Action::script(path, &shell::quote(program)));
    if let BuildEnv::Over(against) = build.env(component) {
        actions.extend(borrow(build, component, &against.sites, &home, env));
    }
    actions
}

/// The same for a check, whose kernels must not end in the user's own cache.
pub fn for_check(build: &Resolved, component: &Component, env: &mut Environment, folder: &Utf8Path) -> Vec<Action> {
    if build.toolkit.is_none() {
        return Vec::new();
    }
    if env.get("TORCH_EXTENSIONS_DIR").is_none() {
        env.set("TORCH_EXTENSIONS_DIR", folder.join("extensions"), Origin::Wheelkiln);
    }
    // The build's environment has a ninja if the host has none.
    env.append("PATH", build.folders.component(&component.name).venv().join("bin"));
    for_run_time(build, component, env, &folder.join("compilers"))
}
