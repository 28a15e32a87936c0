//! Digests of files, remembered so that an unchanged file is read once.

use std::collections::HashMap;
use std::fs::Metadata;
use std::io::{Read, Write};
use std::os::unix::fs::MetadataExt;
use std::sync::Mutex;

use camino::Utf8Path;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use super::lock::hold;
use super::{signal, stamp, store};
use crate::error::Result;
use crate::model::digest::Digest;

/// Copies a stream and digests it on the way.
pub fn copy(mut from: impl Read, mut to: impl Write) -> Result<Digest> {
    let mut hasher = Sha256::new();
    let mut buffer = vec![0; 1 << 16];
    loop {
        signal::check()?;
        match from.read(&mut buffer) {
            Ok(0) => return Ok(Digest::finish(hasher)),
            Ok(length) => {
                hasher.update(&buffer[..length]);
                to.write_all(&buffer[..length])?;
            }
            Err(error) if error.kind() == std::io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error.into()),
        }
    }
}

pub fn file(path: &Utf8Path) -> Result<Digest> {
    copy(fs_err::File::open(path)?, std::io::sink())
}

/// Inode, size and time of the last change. Unlike a [`stamp::Stamp`] it has no device, whose number differs between nodes.
type Stamp = (u64, u64, i64, i64);

#[derive(Default)]
pub struct DigestCache(Mutex<Known>);

#[derive(Default, Serialize, Deserialize)]
struct Known {
    /// The remembered digests, by path.
    files: HashMap<String, (Stamp, Digest)>,
    #[serde(skip)]
    changed: bool,
}

impl DigestCache {
    pub fn load(path: &Utf8Path) -> Result<Self> {
        Ok(Self(Mutex::new(store::load(path)?.unwrap_or_default())))
    }

    pub fn save(&self, path: &Utf8Path) -> Result<()> {
        let mut known = hold(&self.0);
        if std::mem::take(&mut known.changed) { store::save(path, &*known) } else { Ok(()) }
    }

    pub fn digest(&self, path: &Utf8Path) -> Result<Digest> {
        self.digest_with(path, &fs_err::metadata(path)?)
    }

    pub(super) fn digest_with(&self, path: &Utf8Path, metadata: &Metadata) -> Result<Digest> {
        self.remember(path, metadata, || file(path))
    }

    /// A stop does not interrupt this, since what a stopped step has read must still be recorded.
    pub(super) fn digest_small(&self, path: &Utf8Path, metadata: &Metadata) -> Result<Digest> {
        self.remember(path, metadata, || Ok(Digest::of(fs_err::read(path)?)))
    }

    fn remember(&self, path: &Utf8Path, metadata: &Metadata, read: impl FnOnce() -> Result<Digest>) -> Result<Digest> {
        let stamp = (metadata.ino(), metadata.len(), metadata.ctime(), metadata.ctime_nsec());
        if let Some((known, digest)) = hold(&self.0).files.get(path.as_str())
            && *known == stamp
        {
            return Ok(digest.clone());
        }
        let is_settled = stamp::is_settled(metadata.ctime());
        let digest = read()?;
        if is_settled {
            let mut known = hold(&self.0);
            known.files.insert(path.to_string(), (stamp, digest.clone()));
            known.changed = true;
        }
        Ok(digest)
    }
}
