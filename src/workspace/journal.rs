//! What each step of a component last did, and from which inputs.

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, SystemTime};

use camino::Utf8PathBuf;
use serde::{Deserialize, Serialize};

use super::layout::Folders;
use crate::error::Result;
use crate::model::input::Inputs;
use crate::model::step::{Phase, StepId};
use crate::sys::store;
use crate::wheel::publish;

#[derive(Default, Serialize, Deserialize)]
pub struct Journal {
    pub steps: BTreeMap<Phase, Entry>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub state: State,
    pub inputs: Inputs,
    /// A digest of the step's output, once these inputs have given one.
    pub result: Option<String>,
    /// Seconds since 1970.
    pub started: u64,
    pub seconds: f64,
    pub log: Utf8PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    /// A driver that was killed also leaves this state behind.
    Running,
    Done,
    Failed,
    Stopped,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Entry {
    pub fn seconds_since_start(&self) -> f64 {
        (SystemTime::UNIX_EPOCH + Duration::from_secs(self.started)).elapsed().unwrap_or_default().as_secs_f64()
    }
}

/// Every step that has run in the work folder.
pub fn all_entries(folders: &Folders) -> Result<Vec<(StepId, Entry)>> {
    let mut entries = Vec::new();
    for component in super::components(folders) {
        for (phase, mut entry) in Journal::load(folders, &component)?.steps {
            let id = StepId { component: component.clone(), phase };
            // The output folder may have moved with the work folder.
            if !entry.log.exists() && folders.log(&id).exists() {
                entry.log = folders.log(&id);
            }
            entries.push((id, entry));
        }
    }
    Ok(entries)
}

/// The published wheels of the components whose last run began to build something else, and did not get as far.
pub fn outdated_wheels(folders: &Folders) -> Result<Vec<Utf8PathBuf>> {
    let records = publish::read_lock(&folders.out.join(publish::LOCK)).ok().flatten().map(|lock| lock.records);
    let mut wheels = Vec::new();
    for record in records.unwrap_or_default() {
        let steps = Journal::load(folders, record.name())?.steps;
        // A step that keeps its result has the same inputs as when it last succeeded.
        if steps.values().any(|entry| entry.state != State::Done && entry.result.is_none()) {
            wheels
                .extend(record.component.wheels.keys().map(|name| folders.out.join(name)).filter(|path| path.exists()));
        }
    }
    Ok(wheels)
}

impl Journal {
    pub fn load(folders: &Folders, component: &str) -> Result<Self> {
        Ok(store::load(&folders.component(component).journal())?.unwrap_or_default())
    }

    pub fn entry(folders: &Folders, step: &StepId) -> Result<Option<Entry>> {
        Ok(Self::load(folders, &step.component)?.steps.remove(&step.phase))
    }

    /// Forgets the steps that the component no longer has.
    pub fn keep_only(folders: &Folders, component: &str, phases: &[Phase]) -> Result<()> {
        let mut journal = Self::load(folders, component)?;
        journal.steps.retain(|phase, _| phases.contains(phase));
        store::save(&folders.component(component).journal(), &journal)
    }

    pub fn record(folders: &Folders, step: &StepId, entry: &Entry) -> Result<()> {
        let mut journal = Self::load(folders, &step.component)?;
        journal.steps.insert(step.phase, entry.clone());
        store::save(&folders.component(&step.component).journal(), &journal)
    }
}
