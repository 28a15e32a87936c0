//! Holds every compile and link of a build to one budget, however many jobs upstream starts.
//!
//! A launcher connects to the driver's socket and sends its job as a line of JSON. The driver answers with an
//! empty line once there is room, and the launcher ends with a line of measurements. The open connection is the lease.

mod lease;
mod policy;
mod server;

pub use lease::Lease;
pub use server::Governor;

use std::io::{self, BufRead, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;

fn send(mut to: impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    to.write_all(&line)
}

fn receive<T: DeserializeOwned>(from: &mut impl BufRead) -> io::Result<T> {
    let mut line = String::new();
    from.read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}
