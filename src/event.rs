//! What a run tells the outside. `--json` prints these as they are, so their fields are public interface.

use std::collections::BTreeMap;
use std::sync::mpsc;

use camino::Utf8PathBuf;
use serde::Serialize;

use crate::model::digest::Digest;
use crate::model::job::{Compile, Interruption};
use crate::model::step::StepId;

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub enum Event {
    Note {
        message: String,
    },
    /// The step's outputs are up to date.
    StepSkipped {
        #[serde(flatten)]
        step: StepId,
    },
    StepStarted {
        #[serde(flatten)]
        step: StepId,
        reason: String,
        log: Utf8PathBuf,
    },
    /// One line that a tool wrote.
    Output {
        component: String,
        line: String,
    },
    Progress {
        #[serde(flatten)]
        step: StepId,
        #[serde(flatten)]
        progress: Progress,
    },
    Compiled {
        component: String,
        #[serde(flatten)]
        compile: Compile,
    },
    /// A try that came to nothing. The job runs again.
    Requeued {
        component: String,
        reason: Interruption,
        #[serde(flatten)]
        compile: Compile,
    },
    /// The most that the jobs have held since the last such event, and what they may hold.
    Memory {
        used: u64,
        limit: u64,
    },
    /// The bytes of a toolchain that have arrived, and that are to be downloaded in all.
    Download {
        done: u64,
        total: u64,
    },
    /// It failed or was stopped.
    StepFailed {
        #[serde(flatten)]
        step: StepId,
        seconds: f64,
    },
    StepFinished {
        #[serde(flatten)]
        step: StepId,
        seconds: f64,
    },
    /// A wheel is in the output folder, from this run or an earlier one.
    Wheel {
        component: String,
        path: Utf8PathBuf,
        sha256: Digest,
    },
    /// What a component's wheels were found to hold, once the build has ended.
    Made {
        component: String,
        wheels: Vec<String>,
        /// The targets with machine code. `None` if that was not checked.
        gpu_code: Option<Vec<String>>,
        /// Whether each feature is on.
        features: BTreeMap<String, bool>,
    },
    /// What follows, up to the next such event, is of this cell of a matrix.
    Cell {
        name: String,
    },
    /// No step has begun, ended or progressed for a minute.
    Heartbeat,
    /// The build's page has been written.
    Timeline {
        path: Utf8PathBuf,
    },
    /// The last event of a build, or of one cell.
    Finished {
        status: u8,
        seconds: f64,
        error: Option<String>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Progress {
    pub done: u64,
    /// Known only where the build tool counts its own work, as ninja does.
    pub total: Option<u64>,
    pub seconds_left: Option<u64>,
}

/// The sending end of a run's events.
#[derive(Clone)]
pub struct Events(mpsc::SyncSender<Event>);

impl Events {
    pub fn channel() -> (Self, mpsc::Receiver<Event>) {
        // Bounded, so that a slow terminal cannot make a chatty build pile up in memory.
        let (sender, receiver) = mpsc::sync_channel(1024);
        (Self(sender), receiver)
    }

    pub fn send(&self, event: Event) {
        // With nobody listening the program is already on its way out.
        let _ = self.0.send(event);
    }

    pub fn note(&self, message: impl Into<String>) {
        self.send(Event::Note { message: message.into() });
    }
}
