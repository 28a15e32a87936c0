//! Decides whether a step must run, by comparing its fingerprint with the one in the journal.
//!
//! # A fingerprint
//!
//! A step's fingerprint is a map from names to values, in two parts, and a list of files:
//!
//! - `Step::inputs`, which the planner fills in: settings, variables, commands, and the identities of compilers.
//! - The *results* of the earlier steps in `Step::after`. A result is a digest of a step's output, or for a fetch the
//!   commit or file digest. So when a step runs again and gives the same output, the steps after it stay fresh.
//! - The files outside the work folder that the step read when it last ran, which [`reads`] keeps. If that list may be
//!   incomplete, the step is never fresh.
//!
//! The [`journal`](super::journal) stores the whole map and not a digest of it, so that a rerun can name what changed.
//! A step is [`Freshness::Fresh`] if its map is unchanged, its last run finished, and its output is still there.
//! Wheels and prefixes are compared by content, but a source tree only has to exist.
//! Steps must be checked in order, since a result is known only once its step has been found fresh or has run.
//!
//! # A rerun equals a clean build
//!
//! A step starts from a new copy of the source, since nobody knows what a build system read when it configured, or what
//! a failed generator left behind. There are two exceptions:
//!
//! - It was stopped, every process obeyed TERM, its fingerprint is the same, and its folders hold work that would be lost.
//! - Files of its source were edited, and its tree can be [rolled back](super::rollback) to before they were opened.
//!
//! What saves time otherwise are the two caches of objects, which know all that each compile read: `compile::objects`
//! for this work folder, and ccache. The first is emptied when a setting changes, as the precompiled headers are.
//!
//! An editable build publishes nothing, and keeps its build folder until a setting changes.
//!
//! # Changing a fingerprint
//!
//! - Whatever can change a step's output must be in its inputs. Leaving it out publishes a stale wheel.
//! - Whatever changes only the speed, such as job counts, must stay out, or a requeued job would start from nothing.
//!   `model::env::is_input` sorts the environment's variables in this way.
//! - Values are a stored format, so rewording one makes every existing work folder build again. Add a new input only to
//!   the steps that use the new feature.
//! - The journal is a plain file, so it gets a digest in place of an input that holds a secret.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::freshness::{self, Freshness};
use super::journal::{Journal, State};
use super::layout::Folders;
use super::reads;
use crate::error::Result;
use crate::model::digest::Digest;
use crate::model::input::Inputs;
use crate::model::record;
use crate::model::step::{Output, Phase, Step, StepId};
use crate::source::{self, Cache};
use crate::sys::hashing::DigestCache;
use crate::sys::lock::hold;
use crate::sys::tree::{Listing, Visit};
use crate::{python, wheel};

pub struct Fingerprints {
    pub cache: Cache,
    pub digests: DigestCache,
    folders: Folders,
    /// The results of the steps that are up to date.
    results: Mutex<BTreeMap<StepId, String>>,
    update: bool,
}

impl Fingerprints {
    /// With `update`, no fetch is fresh.
    pub fn load(folders: &Folders, cache: Cache, update: bool) -> Result<Self> {
        Ok(Self {
            cache,
            digests: DigestCache::load(&folders.digests())?,
            folders: folders.clone(),
            results: Mutex::default(),
            update,
        })
    }

    /// Saves the digests of the files that were read, so that the next run reads only those that have changed.
    pub fn save(&self) -> Result<()> {
        self.digests.save(&self.folders.digests())
    }

    pub fn result(&self, step: &StepId) -> Option<String> {
        hold(&self.results).get(step).cloned()
    }

    pub fn set_result(&self, step: &StepId, result: String) {
        hold(&self.results).insert(step.clone(), result);
    }

    /// The step's own inputs, with the results of the earlier steps that have one.
    pub fn inputs(&self, step: &Step) -> Inputs {
        let results = step.after.iter().filter_map(|(name, earlier)| Some((name.clone(), self.result(earlier)?)));
        step.inputs.clone().into_iter().chain(results).collect()
    }

    pub fn check(&self, step: &Step) -> Result<Freshness> {
        hold(&self.results).remove(&step.id);
        if matches!(step.output, Output::Elsewhere) {
            return Ok(Freshness::AlwaysRuns);
        }
        let Some(mut entry) = Journal::entry(&self.folders, &step.id)? else {
            return Ok(Freshness::NeverRan);
        };
        let inputs = self.inputs(step);
        let awaited = step.after.values().find(|earlier| self.result(earlier).is_none());
        if step.unknown.is_some() {
            return Ok(Freshness::After(StepId { phase: Phase::Source, ..step.id.clone() }));
        }
        // A result that is not there yet may well come out as it did before.
        entry.inputs.retain(|name, _| inputs.contains_key(name) || !step.after.contains_key(name));
        let changes = freshness::changes(&entry.inputs, &inputs);
        if !changes.is_empty() {
            return Ok(Freshness::Changed(changes));
        }
        let used = reads::of_step(&self.folders, &step.id)?;
        if let Some(path) = used.first_change(&self.digests) {
            return Ok(Freshness::OutsideChanged(path.to_owned()));
        }

        Ok(match (entry.result, awaited) {
            _ if matches!(step.output, Output::InPlace { .. }) && !self.update => Freshness::AlwaysRuns,
            _ if self.update && depends_on_upstream(step) => Freshness::Update,
            _ if entry.state != State::Done => Freshness::Unfinished,
            _ if let Some(unseen) = used.unseen.first() => Freshness::Unseen(unseen.clone()),
            (_, Some(earlier)) => Freshness::After(earlier.clone()),
            (Some(result), None) if self.is_intact(&step.output, &result)? => {
                self.set_result(&step.id, result);
                Freshness::Fresh
            }
            _ => Freshness::OutputChanged,
        })
    }

    fn is_intact(&self, output: &Output, result: &str) -> Result<bool> {
        Ok(match output {
            Output::Cached { source } => source::holds(&self.cache, source, result),
            // Only wheelkiln writes there, and reading a whole source would slow every rerun.
            Output::Tree { path } => path.is_dir(),
            // A build back end may have asked for more packages since.
            Output::Venv { path } => path.join("bin/python").exists(),
            Output::Products { .. } => self.measure(output)? == result,
            Output::Published { wheels, out } => wheel::publish::published(wheels, out, &self.digests)?.is_some(),
            Output::InPlace { .. } | Output::Nothing | Output::Elsewhere => true,
        })
    }

    /// The result of a step that has just left this output. A fetch's result is its pin instead.
    pub fn measure(&self, output: &Output) -> Result<String> {
        let digest = match output {
            Output::Tree { path } => Listing::read(path)?.digest(),
            Output::Venv { path } => Digest::of(record::to_json(&python::packages::in_environment(path)?)),
            Output::InPlace { wheels } => Listing::read(wheels)?.digest(),
            Output::Products { wheels, prefix } => {
                let mut parts = Vec::new();
                for folder in [wheels, prefix].into_iter().filter(|folder| folder.is_dir()) {
                    parts.push(Listing::read_with(folder, &self.digests, |_, _| Visit::Keep)?.digest().to_string());
                }
                Digest::of_parts(parts)
            }
            Output::Cached { .. } | Output::Published { .. } | Output::Nothing | Output::Elsewhere => {
                return Ok(String::new());
            }
        };
        Ok(digest.to_string())
    }
}

/// A ref can move, and the same commit can get a new tag.
fn depends_on_upstream(step: &Step) -> bool {
    match &step.output {
        Output::Tree { path } => step.id.phase == Phase::Source && source::extras_of(path).tags.is_some(),
        output => matches!(output, Output::Cached { .. } | Output::InPlace { .. }),
    }
}
