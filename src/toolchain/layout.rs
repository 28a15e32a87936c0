//! How a toolkit is presented to a build, whatever layout it has on the host.

use camino::{Utf8Path, Utf8PathBuf};

use crate::error::Result;
use crate::model::compiler::Role;
use crate::sys::files;

/// What a component's folder must hold for the toolkit. The planner turns this into variables and actions.
#[derive(Default)]
pub struct Layout {
    pub variables: Vec<(&'static str, Utf8PathBuf)>,
    /// Folders that go first in search paths, such as `PATH`.
    pub search_paths: Vec<(&'static str, Utf8PathBuf)>,
    /// A folder of links to empty first, since an earlier toolkit's links would lead the new ones into that toolkit.
    pub emptied: Option<Utf8PathBuf>,
    /// Files to write, each with its text.
    pub files: Vec<(Utf8PathBuf, String)>,
    /// Symbolic links to make, each with its target.
    pub links: Vec<(Utf8PathBuf, Utf8PathBuf)>,
    /// Compiler wrappers, each with the real compiler.
    pub wrappers: Vec<(Utf8PathBuf, Role, Utf8PathBuf)>,
}

/// Links in `into` each header or library that one of the folders `from` has, and `own` lacks. The first folder wins.
pub fn link_missing(own: &Utf8Path, from: &[Utf8PathBuf], into: &Utf8Path) -> Result<()> {
    files::empty(into)?;
    for folder in from {
        for name in files::names_in(folder).into_iter().filter(|name| !name.starts_with("__")) {
            let plain = link_name(&name).unwrap_or(name.clone());
            if !own.join(&plain).exists() && !into.join(&plain).exists() {
                files::link(&into.join(plain), &folder.join(&name))?;
            }
        }
    }
    Ok(())
}

/// The name that a linker looks for. pip's packages hold `libcudart.so.13`, and no `libcudart.so`.
pub(super) fn link_name(library: &str) -> Option<String> {
    library.split_once(".so.").map(|(stem, _)| format!("{stem}.so"))
}
