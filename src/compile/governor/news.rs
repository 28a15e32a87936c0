//! What the governor tells the steps that are running.

use std::sync::{Arc, Mutex};

use crate::error::Error;
use crate::model::job::{Compile, Interruption};
use crate::sys::lock::hold;

pub enum News {
    /// The job with this output has been admitted.
    Started(String),
    Ended(Compile),
    Requeued(Compile, Interruption),
    /// This distcc server is not used for now.
    ServerFailed(String),
    /// A job cannot be done in this budget.
    Fatal(Error),
    Memory {
        used: u64,
        limit: u64,
    },
}

/// News waits here, so that a slow terminal never keeps the governor from watching the memory.
#[derive(Clone, Default)]
pub struct Inbox(Arc<Mutex<Vec<Addressed>>>);

/// News for one component, or for whichever asks first.
type Addressed = (Option<String>, News);

impl Inbox {
    pub fn post(&self, component: Option<&str>, news: News) {
        hold(&self.0).push((component.map(str::to_owned), news));
    }

    /// Takes what has happened to a component's jobs since the last call.
    pub fn take(&self, component: &str) -> Vec<News> {
        let is_ours = |(to, _): &mut Addressed| to.as_ref().is_none_or(|to| to == component);
        hold(&self.0).extract_if(.., is_ours).map(|(_, news)| news).collect()
    }
}
