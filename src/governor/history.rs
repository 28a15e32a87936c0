//! What each file of a component cost when it was last compiled, in any work folder.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use camino::Utf8PathBuf;
use serde::{Deserialize, Serialize};

use super::policy::Cost;
use super::protocol::Request;
use crate::sys::store;

/// A build that names its outputs at random would otherwise add to its history for ever.
const MOST_FILES: usize = 100_000;

/// It only makes builds faster, so a file that cannot be read or written is passed over.
pub struct History {
    folder: Utf8PathBuf,
    components: HashMap<String, Costs>,
}

#[derive(Default, Serialize, Deserialize)]
struct Costs {
    /// By output: bytes and seconds.
    files: BTreeMap<String, (u64, f32)>,
    #[serde(skip)]
    changed: bool,
}

impl History {
    pub fn new(folder: Utf8PathBuf) -> Self {
        Self { folder, components: HashMap::new() }
    }

    pub fn recall(&mut self, request: &Request) -> Option<Cost> {
        let (memory, seconds) = *self.costs(&request.component).files.get(key(request)?)?;
        // No machine has more, and sums of such figures cannot overflow.
        Some(Cost { memory: memory.min(1 << 48), time: Duration::try_from_secs_f32(seconds).ok()? })
    }

    pub fn record(&mut self, request: &Request, cost: Cost) {
        let Some(key) = key(request) else { return };
        let costs = self.costs(&request.component);
        if costs.files.len() >= MOST_FILES {
            costs.files.clear();
        }
        costs.files.insert(key.to_owned(), (cost.memory, cost.time.as_secs_f32()));
        costs.changed = true;
    }

    pub fn save(&mut self) {
        for (component, costs) in &mut self.components {
            if std::mem::take(&mut costs.changed) {
                let _ = store::save(&self.folder.join(format!("{component}.json")), costs);
            }
        }
    }

    fn costs(&mut self, component: &str) -> &mut Costs {
        let load = || store::load(&self.folder.join(format!("{component}.json"))).ok().flatten().unwrap_or_default();
        self.components.entry(component.to_owned()).or_insert_with(load)
    }
}

fn key(request: &Request) -> Option<&str> {
    let job = &request.job;
    Some(&job.output).filter(|output| !output.is_empty()).or(job.inputs.first()).map(String::as_str)
}
