//! What one command knows of the work folder: it compares steps with the journal and with their outputs.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::journal::{Journal, State};
use super::request::Request;
use super::verdict::{self, Verdict};
use crate::error::Result;
use crate::event::Events;
use crate::model::digest::Digest;
use crate::model::step::{Inputs, Output, Step, StepId};
use crate::plan::layout::Folders;
use crate::python::{self, pip};
use crate::source::Cache;
use crate::sys::env;
use crate::sys::hashing::Memo;
use crate::sys::lock::hold;
use crate::sys::tree::{Listing, Visit};
use crate::wheel;

pub struct Session {
    pub folders: Folders,
    pub events: Events,
    pub cache: Cache,
    pub pip: pip::Settings,
    pub memo: Memo,
    /// Of the steps that are up to date.
    results: Mutex<BTreeMap<StepId, String>>,
    pub force: bool,
    pub keep_going: bool,
    update: bool,
}

impl Session {
    pub fn new(request: &Request, events: &Events) -> Result<Self> {
        let folders = &request.folders;
        let pip = pip::Settings::read(&env::all());
        let listings = Box::new({
            let pip = pip.clone();
            move |project: &str| pip.listings(project)
        });
        Ok(Self {
            folders: folders.clone(),
            events: events.clone(),
            cache: Cache { root: folders.cache.clone(), offline: request.offline, listings, events: events.clone() },
            pip,
            memo: Memo::load(&folders.digests())?,
            results: Mutex::default(),
            force: request.force,
            keep_going: request.keep_going,
            update: request.update,
        })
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

    pub fn judge(&self, step: &Step) -> Result<Verdict> {
        hold(&self.results).remove(&step.id);
        if matches!(step.output, Output::Elsewhere) {
            return Ok(Verdict::Asked);
        }
        let Some(mut entry) = Journal::entry(&self.folders, &step.id)? else {
            return Ok(Verdict::NeverRan);
        };
        let inputs = self.inputs(step);
        let awaited = step.after.values().find(|earlier| self.result(earlier).is_none());
        if step.unknown.is_some() {
            return Ok(Verdict::After(StepId { phase: crate::model::step::Phase::Source, ..step.id.clone() }));
        }
        // A result that is not there yet may well come out as it did before.
        entry.inputs.retain(|name, _| inputs.contains_key(name) || !step.after.contains_key(name));
        let changes = verdict::changes(&entry.inputs, &inputs);

        Ok(match (entry.result, awaited) {
            _ if !changes.is_empty() => Verdict::Changed(changes),
            _ if self.update && matches!(step.output, Output::Cached { .. }) => Verdict::Update,
            _ if entry.state != State::Done => Verdict::Unfinished,
            (_, Some(earlier)) => Verdict::After(earlier.clone()),
            (Some(result), None) if self.is_intact(&step.output, &result)? => {
                self.set_result(&step.id, result);
                Verdict::Fresh
            }
            _ => Verdict::OutputChanged,
        })
    }

    fn is_intact(&self, output: &Output, result: &str) -> Result<bool> {
        Ok(match output {
            Output::Cached { source } => self.cache.holds(source, result),
            // Only wheelkiln writes there, and reading a whole source would slow every rerun.
            Output::Tree { path } => path.is_dir(),
            // A build back end may have asked for more packages since.
            Output::Venv { path } => python::installed(path).is_some(),
            Output::Products { .. } => self.measure(output)? == result,
            Output::Published { wheels, out } => wheel::publish::published(wheels, out, &self.memo)?.is_some(),
            Output::Nothing | Output::Elsewhere => true,
        })
    }

    /// The result of a step that has just left this output. A fetch's is its pin instead.
    pub fn measure(&self, output: &Output) -> Result<String> {
        let digest = match output {
            Output::Tree { path } => Listing::read(path)?.digest(),
            Output::Venv { path } => Digest::of_parts(python::installed(path).unwrap_or_default()),
            Output::Products { wheels, prefix } => {
                let mut parts = Vec::new();
                for folder in [wheels, prefix].into_iter().filter(|folder| folder.is_dir()) {
                    parts.push(Listing::read_with(folder, &self.memo, |_, _| Visit::Keep)?.digest().to_string());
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
