//! A lock that holds between the nodes of a shared file system, and that a dead node does not keep.
//!
//! `flock` is local to a node on Lustre with `localflock` and on NFS with `nolock`, so here it only orders one node's
//! processes. Between nodes the holder is whoever made the highest-numbered claim file, for as long as it keeps touching it.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::FileExt;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};

use super::lock::Lock;
use super::{env, files, signal};
use crate::error::Result;

const HEARTBEAT: Duration = Duration::from_secs(5);
/// Longer than NFS may show a file's old time.
const DEAD_AFTER: Duration = Duration::from_secs(90);
const RELEASED: &str = "released";

pub struct Claim {
    file: File,
    /// The thread that keeps the claim alive, with the channel that stops it. `None` only while dropping.
    heart: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
    /// This field is dropped last, so that the claim is released before the next process of this node looks.
    pub on_node: Lock,
}

impl Claim {
    /// `folder` is for the lock alone. `on_wait` is told once which node to wait for.
    pub fn acquire(folder: &Utf8Path, on_wait: impl FnOnce(&str)) -> Result<Self> {
        let node = env::node_name();
        let mut on_wait = Some(on_wait);
        let mut tell = |holder: &str| on_wait.take().into_iter().for_each(|on_wait| on_wait(holder));
        let on_node = Lock::acquire(&node_file(folder, &node), || tell(&node))?;
        let file = loop {
            let last = newest(folder);
            if let Some(holder) = other_holder(folder, last, &node)? {
                tell(&holder);
                signal::sleep(Duration::from_millis(500))?;
            } else if let Some(file) = try_claim(folder, last + 1, &node)? {
                break file;
            }
        };
        let ((stop, stopped), touched) = (mpsc::channel(), file.try_clone()?);
        let heart = std::thread::spawn(move || {
            while stopped.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
                // A write stamps the file with the file server's clock. Setting the time would use this node's clock.
                let _ = touched.write_all_at(node.as_bytes(), 0).and_then(|()| touched.sync_data());
            }
        });
        Ok(Self { file, heart: Some((stop, heart)), on_node })
    }

    pub fn is_held(folder: &Utf8Path) -> bool {
        let node = env::node_name();
        Lock::is_held(&node_file(folder, &node))
            || other_holder(folder, newest(folder), &node).is_ok_and(|holder| holder.is_some())
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if let Some((stop, heart)) = self.heart.take() {
            drop(stop);
            let _ = heart.join();
        }
        // Should it fail, other nodes wait until the claim counts as dead.
        let _ = write!(self.file, "\n{RELEASED}");
    }
}

fn node_file(folder: &Utf8Path, node: &str) -> Utf8PathBuf {
    folder.join(format!("node-{node}"))
}

fn claim_file(folder: &Utf8Path, number: u64) -> Utf8PathBuf {
    folder.join(format!("claim-{number}"))
}

fn numbers(folder: &Utf8Path) -> impl Iterator<Item = u64> {
    let found = files::matching(folder, "claim-*").into_iter();
    found.filter_map(|path| path.file_name()?.strip_prefix("claim-")?.parse().ok())
}

fn newest(folder: &Utf8Path) -> u64 {
    numbers(folder).max().unwrap_or(0)
}

/// The other node that holds this claim, unless it has released it or has died.
fn other_holder(folder: &Utf8Path, number: u64, node: &str) -> Result<Option<String>> {
    let path = claim_file(folder, number);
    let Some(text) = files::read_if_there(&path)? else { return Ok(None) };
    let holder = String::from_utf8_lossy(&text).into_owned();
    if holder == node || holder.ends_with(RELEASED) {
        return Ok(None);
    }
    // Nodes' clocks differ, so the present is read from the file system too.
    let now = tempfile::tempfile_in(folder)?.metadata()?.modified()?;
    let age =
        path.metadata().and_then(|claim| claim.modified()).ok().and_then(|touched| now.duration_since(touched).ok());
    Ok(Some(holder).filter(|_| age.is_none_or(|age| age < DEAD_AFTER)))
}

fn try_claim(folder: &Utf8Path, number: u64, node: &str) -> Result<Option<File>> {
    let path = claim_file(folder, number);
    let mut file = match fs_err::File::create_new(&path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(None),
        file => file?.into_file(),
    };
    file.write_all(node.as_bytes())?;
    // A slow node can make a claim again that a later holder has already cleared away.
    if newest(folder) != number {
        return files::remove(path).map(|()| None);
    }
    numbers(folder).filter(|old| *old < number).try_for_each(|old| files::remove(claim_file(folder, old)))?;
    Ok(Some(file))
}
