//! The launcher's end of the socket.

use std::io::{self, BufRead, BufReader};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use camino::Utf8Path;

use super::protocol::{self, Reply, Report, Request};
use crate::error::{Error, Result};
use crate::sys::guard;

/// The driver makes its socket again if a cleaner of the temporary folder has removed it.
const TIME_TO_RESTORE: Duration = Duration::from_secs(10);

pub struct Lease {
    stream: UnixStream,
    replies: BufReader<UnixStream>,
}

impl Lease {
    pub fn request(socket: &Utf8Path, request: &Request) -> Result<Self> {
        let start = Instant::now();
        let stream = loop {
            match UnixStream::connect(socket) {
                Err(_) if start.elapsed() < TIME_TO_RESTORE => std::thread::sleep(Duration::from_millis(50)),
                connected => break connected.map_err(lost)?,
            }
        };
        protocol::send(&stream, request).map_err(lost)?;
        Ok(Self { replies: BufReader::new(stream.try_clone()?), stream })
    }

    /// Calls `attempt` once the driver has room, and again for as often as the driver asks.
    /// Returns `false` if the job was dismissed.
    pub fn run(mut self, mut attempt: impl FnMut(Option<&str>) -> Result<Report>) -> Result<bool> {
        guard::adopt_orphans();
        while let Reply::Start(server) = receive(&mut self.replies)? {
            let mut replies = self.replies;
            // The driver sends nothing until it has the report, so a socket that closes earlier means that the driver is gone.
            let listener = std::thread::spawn(move || {
                let reply = receive(&mut replies).inspect_err(|_| _ = guard::end_descendants());
                (reply, replies)
            });
            let report = attempt(server.as_deref())?;
            if report.usage.status != 0 {
                // A compiler may outlive the program that started it, and must not run beside its next try.
                guard::end_descendants();
            }
            protocol::send(&self.stream, &report).map_err(lost)?;
            let (reply, replies) = listener.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            if reply? != Reply::Again {
                return Ok(true);
            }
            self.replies = replies;
        }
        Ok(false)
    }
}

fn receive(replies: &mut impl BufRead) -> Result<Reply> {
    let mut line = String::new();
    replies.read_line(&mut line).map_err(lost)?;
    serde_json::from_str(&line).map_err(|_| lost(io::ErrorKind::UnexpectedEof.into()))
}

fn lost(error: io::Error) -> Error {
    Error::failed("the wheelkiln that started this build is gone").note(error)
}
