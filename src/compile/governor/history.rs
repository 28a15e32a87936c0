//! What each file of a component cost when it was last compiled, in any work folder, or else what its profile says.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use camino::Utf8PathBuf;
use serde::{Deserialize, Serialize};

use super::policy::Cost;
use super::protocol::Request;
use crate::model::costs::{Calibration, Costs, Expected};
use crate::model::job::Work;
use crate::sys::store;

/// A build that names its outputs at random would otherwise add to its history for ever.
const MOST_FILES: usize = 100_000;

/// The history only makes builds faster, so a file that cannot be read or written is passed over.
pub struct History {
    folder: Utf8PathBuf,
    /// The profile's costs, by component.
    shipped: HashMap<String, Arc<Costs>>,
    /// Another compiler or other targets need more or less memory than the profile's did.
    memory: Calibration,
    components: HashMap<String, Measured>,
}

#[derive(Default, Serialize, Deserialize)]
struct Measured {
    /// By output: bytes and seconds.
    files: BTreeMap<String, (u64, f32)>,
    #[serde(skip)]
    changed: bool,
}

#[expect(clippy::cast_precision_loss, clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "a forecast")]
impl History {
    pub fn new(folder: Utf8PathBuf, shipped: HashMap<String, Arc<Costs>>) -> Self {
        Self { folder, shipped, memory: Calibration::default(), components: HashMap::new() }
    }

    /// What this very file cost in an earlier build.
    pub fn recall(&mut self, request: &Request) -> Option<Cost> {
        self.measured_cost(&request.component, key(request)?)
    }

    pub fn expect(&mut self, request: &Request) -> Option<Expected> {
        self.expected_cost(&request.component, key(request)?)
    }

    /// Every output of the component whose cost is known.
    pub fn expect_all(&mut self, component: &str) -> Costs {
        let mut outputs: Vec<_> = self.measured(component).files.keys().cloned().collect();
        outputs.extend(self.shipped.get(component).into_iter().flat_map(|costs| costs.keys().cloned()));
        outputs
            .into_iter()
            .filter_map(|output| self.expected_cost(component, &output).map(|cost| (output, cost)))
            .collect()
    }

    pub fn record(&mut self, request: &Request, cost: Cost) {
        // A scan is a part of the command that compiles its file, and must not be counted as another.
        let Some(key) = key(request).filter(|_| request.job.work != Work::Scan) else { return };
        if let Some(shipped) = self.shipped_cost(&request.component, key) {
            self.memory.learn(key, cost.memory as f64, shipped.memory as f64);
        }
        let measured = self.measured(&request.component);
        if measured.files.len() >= MOST_FILES {
            measured.files.clear();
        }
        measured.files.insert(key.to_owned(), (cost.memory, cost.time.as_secs_f32()));
        measured.changed = true;
    }

    pub fn save(&mut self) {
        for (component, measured) in &mut self.components {
            if std::mem::take(&mut measured.changed) {
                let _ = store::save(&self.folder.join(format!("{component}.json")), measured);
            }
        }
    }

    fn expected_cost(&mut self, component: &str, output: &str) -> Option<Expected> {
        let shipped = self.shipped_cost(component, output);
        let Some(Cost { memory, time }) = self.measured_cost(component, output) else {
            let memory = (shipped?.memory as f64 * self.memory.factor(output)) as u64;
            return Some(Expected { memory: memory.min(1 << 48), ..shipped? });
        };
        Some(Expected { time, memory, chain_after: shipped.map(|shipped| shipped.chain_after).unwrap_or_default() })
    }

    fn shipped_cost(&self, component: &str, output: &str) -> Option<Expected> {
        self.shipped.get(component)?.get(output).copied()
    }

    fn measured_cost(&mut self, component: &str, output: &str) -> Option<Cost> {
        let (memory, seconds) = *self.measured(component).files.get(output)?;
        // No machine has more memory than this cap, and sums of capped figures cannot overflow.
        Some(Cost { memory: memory.min(1 << 48), time: Duration::try_from_secs_f32(seconds).ok()? })
    }

    fn measured(&mut self, component: &str) -> &mut Measured {
        let load = || store::load(&self.folder.join(format!("{component}.json"))).ok().flatten().unwrap_or_default();
        self.components.entry(component.to_owned()).or_insert_with(load)
    }
}

fn key(request: &Request) -> Option<&str> {
    let job = &request.job;
    Some(&job.output).filter(|output| !output.is_empty()).or(job.inputs.first()).map(String::as_str)
}
