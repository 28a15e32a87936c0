//! The facts that a plan takes from the sources themselves. They are known later than the rest of a build.

use std::collections::BTreeMap;

use camino::Utf8PathBuf;

use super::resolved::Resolved;
use crate::error::Result;
use crate::model::component::Component;
use crate::model::digest::Digest;
use crate::model::source::Source;
use crate::python::project::Project;
use crate::source::folder::Snapshot;
use crate::sys::hashing::DigestCache;

#[derive(Default)]
pub struct Sources {
    local: BTreeMap<String, Local>,
    projects: BTreeMap<String, Project>,
    /// Wheels from the cache, which take the place of their components' builds.
    pub cached: BTreeMap<String, Utf8PathBuf>,
}

/// The digests of a source that is on this machine.
pub struct Local {
    /// Changes whenever the source must be copied again.
    pub contents: Digest,
    /// Leaves out what says where the source is, so that a record can hold it.
    pub state: Digest,
    pub is_folder: bool,
}

impl Sources {
    pub fn of_cached(component: &Component, wheel: Utf8PathBuf) -> Self {
        Self { cached: [(component.name.clone(), wheel)].into(), ..Self::default() }
    }

    pub fn read_local(build: &Resolved, digests: &DigestCache) -> Result<Self> {
        let mut sources = Self::default();
        for component in &build.profile.components {
            let same = |digest: Digest| Local { contents: digest.clone(), state: digest, is_folder: false };
            let local = match &component.source {
                Source::Path(path) if path.is_dir() => {
                    let snapshot = Snapshot::take(path, &build.folders.all(), digests)?;
                    Local { contents: snapshot.digest(), state: snapshot.state(), is_folder: true }
                }
                Source::Path(path) => same(digests.digest(path)?),
                Source::Embedded(files) => {
                    same(Digest::of_parts(files.iter().flat_map(|(path, text)| [path.as_str(), text])))
                }
                Source::Remote(_) | Source::Published(_) => continue,
            };
            sources.local.insert(component.name.clone(), local);
        }
        Ok(sources)
    }

    /// Reads how each source is built: from the work folder where `is_unpacked`, else from an unpatched local folder.
    pub fn with_projects(
        mut self,
        build: &Resolved,
        digests: &DigestCache,
        is_unpacked: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        for component in build.profile.components.iter().filter(|component| component.has_tree()) {
            let is_unchanged = component.patches.is_empty() && component.edits.is_empty();
            let tree = match &component.source {
                _ if is_unpacked(&component.name) => build.folders.component(&component.name).source(),
                Source::Path(folder) if folder.is_dir() && is_unchanged => folder.clone(),
                _ => continue,
            };
            self.projects.insert(component.name.clone(), Project::read(&tree, component, digests)?);
        }
        Ok(self)
    }

    pub fn local(&self, component: &Component) -> Option<&Local> {
        self.local.get(&component.name)
    }

    /// `None` until the source can be read.
    pub fn project(&self, component: &Component) -> Option<&Project> {
        self.projects.get(&component.name)
    }
}
