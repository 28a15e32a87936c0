//! What a launcher and the driver say to each other, as lines of JSON.
//!
//! The launcher sends a [`Request`] and waits for [`Reply::Start`]. After each try it sends a [`Report`], and is told
//! whether to try again. The open connection is the lease.

use std::io::{self, Write};

use serde::{Deserialize, Serialize};

use crate::model::job::{Job, Usage};

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub component: String,
    pub job: Job,
    /// The launcher's process id. The job's processes are its descendants.
    pub pid: u32,
    /// Names the precompiled header that the job needs.
    pub header: Option<String>,
    /// Whether another machine would make the same object.
    pub may_be_remote: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub usage: Usage,
    /// The tool did not fail by itself: it was killed, was refused memory, or lost its server.
    pub was_killed: bool,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reply {
    /// Run the job here, or on the named distcc server.
    Start(Option<String>),
    /// Wait for another start.
    Again,
    Over,
    /// Sent in place of a start, once the build has failed.
    Dismissed,
}

pub fn send(mut to: impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    to.write_all(&line)
}
