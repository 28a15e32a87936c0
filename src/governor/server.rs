//! The driver's end of the socket.

use std::collections::HashMap;
use std::io::{self, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::{Duration, SystemTime};

use camino::{Utf8Path, Utf8PathBuf};
use tempfile::TempDir;

use super::policy::{Policy, Ticket};
use crate::error::Result;
use crate::model::compile::{Compile, Usage};
use crate::sys;

/// A socket's path holds about 100 bytes, and its folder's name takes some of them.
const LONGEST_SOCKET_PARENT: usize = 70;

pub struct Governor {
    socket: Utf8PathBuf,
    finished: mpsc::Receiver<Compile>,
    shared: Arc<Shared>,
    _folder: TempDir,
}

struct Shared {
    queue: Mutex<Queue>,
    finished: mpsc::Sender<Compile>,
    closed: AtomicBool,
}

struct Queue {
    policy: Policy,
    waiting: HashMap<Ticket, Arc<UnixStream>>,
}

impl Governor {
    pub fn start(jobs: usize) -> Result<Self> {
        // Not in the work folder, which may be on a network file system or have too long a path.
        let parent = Some(tempfile::env::temp_dir()).filter(|folder| {
            folder.is_absolute() && folder.is_dir() && folder.as_os_str().len() <= LONGEST_SOCKET_PARENT
        });
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let folder = tempfile::Builder::new()
            .prefix("wheelkiln-")
            .permissions(private)
            .tempdir_in(parent.unwrap_or("/tmp".into()))?;
        let socket = sys::env::utf8(folder.path().join("socket"))?;
        let listener = UnixListener::bind(&socket)?;

        let (sender, finished) = mpsc::channel();
        let queue = Mutex::new(Queue { policy: Policy::new(jobs), waiting: HashMap::new() });
        let shared = Arc::new(Shared { queue, finished: sender, closed: AtomicBool::new(false) });
        std::thread::spawn({
            let shared = Arc::clone(&shared);
            move || accept(&listener, &shared)
        });
        Ok(Self { socket, finished, shared, _folder: folder })
    }

    pub fn socket(&self) -> &Utf8Path {
        &self.socket
    }

    /// The jobs that have ended since the last call.
    pub fn finished(&self) -> impl Iterator<Item = Compile> {
        self.finished.try_iter()
    }
}

impl Drop for Governor {
    fn drop(&mut self) {
        self.shared.closed.store(true, Ordering::Relaxed);
        // Wakes the thread that accepts, so that it sees the flag.
        let _ = UnixStream::connect(&self.socket);
    }
}

fn accept(listener: &UnixListener, shared: &Arc<Shared>) {
    for (ticket, stream) in (0..).zip(listener.incoming()) {
        if shared.closed.load(Ordering::Relaxed) {
            return;
        }
        let Ok(stream) = stream else {
            // Out of file descriptors: the launcher stays in the backlog until another one ends.
            std::thread::sleep(Duration::from_millis(20));
            continue;
        };
        let shared = Arc::clone(shared);
        std::thread::spawn(move || {
            // A launcher that was killed sends no measurements, but gives its place back all the same.
            let _ = shared.serve(ticket, &Arc::new(stream));
            shared.update(|queue| {
                queue.waiting.remove(&ticket);
                queue.policy.leave(ticket)
            });
        });
    }
}

impl Shared {
    fn serve(&self, ticket: Ticket, stream: &Arc<UnixStream>) -> io::Result<()> {
        let mut reader = BufReader::new(&**stream);
        let job = super::receive(&mut reader)?;
        self.update(|queue| {
            queue.waiting.insert(ticket, Arc::clone(stream));
            queue.policy.arrive(ticket)
        });
        let usage: Usage = super::receive(&mut reader)?;
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
        let _ = self.finished.send(Compile { job, started: now - usage.seconds, usage });
        // Closing first would look to the launcher like the loss of its driver.
        io::copy(&mut reader, &mut io::sink()).map(drop)
    }

    /// Changes the queue, and tells the jobs that the change admits.
    fn update(&self, change: impl FnOnce(&mut Queue) -> Vec<Ticket>) {
        let mut queue = self.queue.lock().unwrap_or_else(PoisonError::into_inner);
        for ticket in change(&mut queue) {
            if let Some(stream) = queue.waiting.remove(&ticket) {
                // If the launcher is gone, its own thread is about to find that out.
                let _ = (&*stream).write_all(b"\n");
            }
        }
    }
}
