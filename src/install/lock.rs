//! The lock that is held while an environment changes.

use std::hash::{Hash, Hasher};
use std::os::unix::fs::PermissionsExt;

use camino::{Utf8Path, Utf8PathBuf};

use crate::error::Result;
use crate::event::Events;
use crate::model::digest::Digest;
use crate::python::transaction;
use crate::sys::claim::Claim;
use crate::sys::lock::Lock;
use crate::sys::{env, files};
use crate::workspace::layout::ADDED;

pub struct EnvironmentLock {
    _of_uv: Vec<Lock>,
    /// Some file systems keep `flock` within one node. The nodes of one user share the cache.
    _between_nodes: Option<Claim>,
}

impl EnvironmentLock {
    /// Also completes what a killed run has left.
    pub fn acquire(root: &Utf8Path, cache: &Utf8Path, events: &Events) -> Result<Self> {
        let waiting = || events.note(format!("waiting for another wheelkiln or uv that changes {root}"));
        let claims = cache.join(ADDED).join(".environments").join(Digest::of(root.as_str()).short());
        let claim = files::is_writable(&claims).then(|| Claim::acquire(&claims, |_| waiting())).transpose()?;
        let mut locks = Vec::new();
        for path in files_of_uv(root)? {
            let is_new = !path.exists();
            locks.push(Lock::acquire(&path, waiting)?);
            if is_new {
                // As uv does, so that the other users of a shared environment can take it too.
                let _ = std::fs::set_permissions(&path, PermissionsExt::from_mode(0o666));
            }
        }
        if transaction::is_pending(root) {
            events.note(format!("clearing up after an install into {root} that was stopped"));
            transaction::finish(root)?;
        }
        Ok(Self { _of_uv: locks, _between_nodes: claim })
    }
}

/// uv locks a file in a virtual environment. For any other it locks a temporary file, named after the interpreter.
fn files_of_uv(root: &Utf8Path) -> Result<Vec<Utf8PathBuf>> {
    let mut paths = vec![root.join(".lock")];
    if root.join("conda-meta").is_dir() && !root.join("pyvenv.cfg").exists() {
        for python in ["bin/python", "bin/python3"] {
            let mut hasher = seahash::SeaHasher::new();
            root.join(python).as_std_path().hash(&mut hasher);
            let name = format!("uv-{}.lock", hex::encode(hasher.finish().to_le_bytes()));
            paths.push(env::utf8(std::env::temp_dir().join(name))?);
        }
        // Another user's file may be closed to this one.
        paths.retain(|path| files::is_writable(path));
    }
    Ok(paths)
}
