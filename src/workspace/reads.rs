//! What a step read outside the work folder, which is a part of its fingerprint as cargo's dep-info is.
//!
//! Launchers list the headers of each compile, and the run lists what the build's other programs use. Each saves its
//! own lists while the step runs, since the step may never end.

use camino::Utf8PathBuf;

use super::layout::Folders;
use crate::error::Result;
use crate::model::step::{Phase, Step, StepId};
use crate::sys::hashing::DigestCache;
use crate::sys::observed::{Observed, State};
use crate::sys::{files, store};

pub fn of_step(folders: &Folders, step: &StepId) -> Result<Observed> {
    load(&lists(folders, step))
}

/// All that the steps which run a component's own code have read.
pub fn of_build(folders: &Folders, component: &str) -> Result<Observed> {
    let step = |phase| StepId { component: component.to_owned(), phase };
    load(&[Phase::Prepare, Phase::Build].map(|phase| lists(folders, &step(phase))).concat())
}

/// Lists the files and the folders of wheels that the plan says the step will read.
pub fn begin(folders: &Folders, step: &Step, digests: &DigestCache) -> Result<()> {
    let mut paths: Vec<_> = step.reads.iter().flat_map(|path| files::matching(path, "*.whl")).collect();
    paths.extend_from_slice(&step.reads);
    paths.retain(|path| folders.all().iter().all(|own| !path.starts_with(own) && !own.starts_with(path)));
    let mut observed = Observed::default();
    for path in paths {
        observed.add(path.clone(), State::of(&path, digests));
    }
    observed.save_in(&folders.reads(&step.id)).map(drop)
}

/// Joins all of the step's lists into one, which a rerun reads quickly.
pub fn finish(folders: &Folders, step: &StepId, digests: &DigestCache) -> Result<()> {
    let parts = lists(folders, step);
    let mut observed = load(&parts)?;
    observed.settle(digests);
    let whole = observed.save_in(&folders.reads(step))?;
    parts.into_iter().filter(|part| *part != whole).try_for_each(files::remove)
}

fn lists(folders: &Folders, step: &StepId) -> Vec<Utf8PathBuf> {
    files::matching(&folders.reads(step), "*.json")
}

fn load(lists: &[Utf8PathBuf]) -> Result<Observed> {
    let mut all = Observed::default();
    for list in lists {
        all.merge(store::load(list)?.unwrap_or_default());
    }
    Ok(all)
}
