//! Tells whether a build would find the same files with other search paths, as when one more module is loaded.

use std::collections::{BTreeMap, HashSet};

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

use crate::model::env::Variables;
use crate::sys::files;
use crate::sys::observed::Observed;

/// The folders of `CPATH` and its like, by variable.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SearchPaths(BTreeMap<String, Vec<Utf8PathBuf>>);

impl SearchPaths {
    /// The folders below `toolkit` are left out, since a build has those whether a module names them or not.
    pub fn new(variables: &Variables, toolkit: Option<&Utf8Path>) -> Self {
        let is_toolkits = |folder: &Utf8PathBuf| {
            toolkit
                .is_some_and(|root| root != "/usr" && files::resolve(folder).is_ok_and(|real| real.starts_with(root)))
        };
        let folders = |list: &str| list.split(':').map(Into::into).filter(|folder| !is_toolkits(folder)).collect();
        Self(variables.iter().map(|(name, list)| (name.clone(), folders(list))).collect())
    }

    /// `used` is what the build read or looked for with these paths.
    pub fn give_the_same(&self, other: &Self, used: &Observed) -> bool {
        let is_same = |name: &&String| self.0.get(*name) == other.0.get(*name);
        let mut changed = self.0.keys().chain(other.0.keys()).filter(|name| !is_same(name)).peekable();
        if changed.peek().is_none() {
            return true;
        }
        // A folder can only matter if it has one of these names. That is coarse, and errs towards a new build.
        let names: HashSet<_> = used.all_paths().flat_map(Utf8Path::iter).collect();
        changed.all(|variable| {
            let matters = |folder: &&Utf8PathBuf| match variable.as_str() {
                // CMake lists whole folders, so it is not known what it was after.
                "CMAKE_PREFIX_PATH" => names.contains("cmake"),
                _ => folder.is_relative() || files::names_in(folder).iter().any(|name| names.contains(name.as_str())),
            };
            let [own, others] = [self, other].map(|paths| paths.0.get(variable).into_iter().flatten().filter(matters));
            own.eq(others)
        })
    }
}
