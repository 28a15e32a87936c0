//! The facts that a plan takes from the sources themselves.

use crate::error::Result;
use crate::model::digest::Digest;
use crate::model::source::Source;
use crate::plan::Context;
use crate::python::project::Project;
use crate::source::folder::Snapshot;
use crate::sys::hashing::Memo;

/// Notes the state of each source that is on this machine.
pub fn read_local(context: &mut Context, memo: &Memo) -> Result<()> {
    for component in &context.profile.components {
        let same = |digest: Digest| (digest.clone(), digest);
        let (contents, state) = match &component.source {
            Source::Path(path) if path.is_dir() => {
                let snapshot = Snapshot::take(path, &context.folders.all(), memo)?;
                (snapshot.digest(), snapshot.state())
            }
            Source::Path(path) => same(memo.digest(path)?),
            Source::Embedded(files) => {
                same(Digest::of_parts(files.iter().flat_map(|(path, text)| [path.as_str(), text])))
            }
            Source::Remote(_) | Source::Published(_) => continue,
        };
        if let Some(facts) = context.facts.get_mut(&component.name) {
            (facts.contents, facts.state) = (Some(contents), Some(state));
        }
    }
    Ok(())
}

/// Reads how each source is built: from the work folder where `is_unpacked`, else from a folder that nothing changes.
pub fn read_projects(context: &mut Context, is_unpacked: impl Fn(&str) -> bool) -> Result<()> {
    for component in context.profile.components.iter().filter(|component| component.has_tree()) {
        let is_unchanged = component.patches.is_empty() && component.edits.is_empty();
        let tree = match &component.source {
            _ if is_unpacked(&component.name) => context.folders.home(&component.name).source(),
            Source::Path(folder) if folder.is_dir() && is_unchanged => folder.clone(),
            _ => continue,
        };
        if let Some(facts) = context.facts.get_mut(&component.name) {
            facts.project = Some(Project::read(&tree, component)?);
        }
    }
    Ok(())
}
