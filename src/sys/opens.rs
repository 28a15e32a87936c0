//! Notes when each file of a tree is first opened, by any process.
//!
//! inotify does not say when an event happened. So an event gets the time of the last reading at which it was not yet
//! queued, which is never too late. Access times would be simpler, but many mounts and all reflink copies skip them.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use camino::{Utf8Path, Utf8PathBuf};
use nix::errno::Errno;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, WatchDescriptor};

/// The queue is read often while a build is young, and seldom once it has run for long.
const SHORTEST_TICK: Duration = Duration::from_millis(4);
const LONGEST_TICK: Duration = Duration::from_millis(100);
const WATCH_LIMIT: &str = "/proc/sys/fs/inotify/max_user_watches";

/// Nanoseconds since 1970 by the file system's clock, which on a network is not this machine's.
pub type FileTime = i64;

/// When a file's contents, name or links last changed.
pub fn changed_at(metadata: &Metadata) -> FileTime {
    metadata.ctime().saturating_mul(1_000_000_000).saturating_add(metadata.ctime_nsec())
}

/// `None` where the file system does not say.
pub fn created_at(metadata: &Metadata) -> Option<FileTime> {
    metadata.created().ok()?.duration_since(std::time::UNIX_EPOCH).ok()?.as_nanos().try_into().ok()
}

/// The time of each file's first opening, by its path in the tree.
pub type FirstOpens = BTreeMap<Utf8PathBuf, FileTime>;

pub struct Opens {
    stop: mpsc::Sender<()>,
    thread: JoinHandle<io::Result<FirstOpens>>,
}

impl Opens {
    /// Watches these `files` of the tree at `root`.
    pub fn watch<'a>(root: &Utf8Path, files: impl Iterator<Item = &'a Utf8Path>) -> io::Result<Self> {
        let mut folders = BTreeMap::<_, HashMap<_, _>>::new();
        for file in files {
            let name = OsString::from(file.file_name().unwrap_or_default());
            folders.entry(root.join(super::files::parent(file))).or_default().insert(name, file.to_owned());
        }
        // The limit is for all of the user's programs, and an editor needs its share.
        let limit: usize = fs_err::read_to_string(WATCH_LIMIT)?.trim().parse().map_err(io::Error::other)?;
        if folders.len() > limit / 2 {
            return Err(io::Error::other(format!("it has too many folders for {WATCH_LIMIT}")));
        }

        let inotify = Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK)?;
        let mut unopened = HashMap::new();
        for (folder, files) in folders {
            unopened.insert(inotify.add_watch(folder.as_std_path(), AddWatchFlags::IN_OPEN)?, files);
        }
        let clock = tempfile::tempfile_in(super::files::parent(root))?;
        let watcher = Watcher { inotify, unopened, opened: FirstOpens::new(), last_reading: now(&clock)?, clock };
        let (stop, stopped) = mpsc::channel();
        Ok(Self { stop, thread: std::thread::Builder::new().spawn(move || watcher.run(&stopped))? })
    }

    pub fn finish(self) -> io::Result<FirstOpens> {
        drop(self.stop);
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

struct Watcher {
    inotify: Inotify,
    /// The paths of the files that have not been opened, by folder and name.
    unopened: HashMap<WatchDescriptor, HashMap<OsString, Utf8PathBuf>>,
    opened: FirstOpens,
    clock: File,
    last_reading: FileTime,
}

impl Watcher {
    fn run(mut self, stopped: &mpsc::Receiver<()>) -> io::Result<FirstOpens> {
        let start = Instant::now();
        loop {
            let tick = (start.elapsed() / 2000).clamp(SHORTEST_TICK, LONGEST_TICK);
            let is_last = stopped.recv_timeout(tick) != Err(RecvTimeoutError::Timeout);
            self.read()?;
            if is_last {
                return Ok(self.opened);
            }
        }
    }

    fn read(&mut self) -> io::Result<()> {
        let time = std::mem::replace(&mut self.last_reading, now(&self.clock)?);
        loop {
            let events = match self.inotify.read_events() {
                Err(Errno::EAGAIN) => return Ok(()),
                events => events?,
            };
            for event in events {
                if event.mask.contains(AddWatchFlags::IN_Q_OVERFLOW) {
                    // Any file may be among the lost events.
                    let files = self.unopened.drain().flat_map(|(_, files)| files.into_values());
                    self.opened.extend(files.map(|path| (path, time)));
                } else if let Some((files, name)) = self.unopened.get_mut(&event.wd).zip(event.name)
                    && let Some(path) = files.remove(&name)
                {
                    self.opened.insert(path, time);
                }
            }
        }
    }
}

fn now(clock: &File) -> io::Result<FileTime> {
    clock.set_permissions(clock.metadata()?.permissions())?;
    Ok(changed_at(&clock.metadata()?))
}
