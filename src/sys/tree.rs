//! Whole folders, compared and copied by content.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Metadata;
use std::io;

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

use super::hashing::DigestCache;
use super::{env, files, signal};
use crate::error::Result;
use crate::model::digest::Digest;

/// Says what a checkout has beyond its commit, such as tags or staged files.
pub const OWN_GIT_FILE: &str = ".git/wheelkiln";
/// Of git's own files, those that say what is checked out and where its objects are. The rest vary by run.
const GIT_STATE: &[&str] =
    &[".git/HEAD", ".git/packed-refs", ".git/refs/tags", ".git/objects/info/alternates", OWN_GIT_FILE];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Entry {
    Folder,
    File(Digest),
    Program(Digest),
    Link(Utf8PathBuf),
}

impl Entry {
    /// `None` for a socket, a pipe or a device.
    fn of(path: &Utf8Path, metadata: &Metadata, digests: &DigestCache) -> Result<Option<Self>> {
        Ok(match metadata.file_type() {
            kind if kind.is_dir() => Some(Self::Folder),
            kind if kind.is_symlink() => Some(Self::Link(env::utf8(fs_err::read_link(path)?)?)),
            kind if !kind.is_file() => None,
            _ if files::is_executable(metadata) => Some(Self::Program(digests.digest_with(path, metadata)?)),
            _ => Some(Self::File(digests.digest_with(path, metadata)?)),
        })
    }
}

/// What to do with a path while listing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Visit {
    Skip,
    Keep,
    /// List what this link leads to, in its place.
    Follow,
}

/// The contents of a folder, by relative path. A folder sorts before what it holds.
#[derive(Serialize, Deserialize)]
pub struct Listing {
    entries: BTreeMap<Utf8PathBuf, Entry>,
}

impl Listing {
    pub fn read(root: &Utf8Path) -> Result<Self> {
        Self::read_with(root, &DigestCache::default(), |_, _| Visit::Keep)
    }

    pub fn read_with(
        root: &Utf8Path,
        digests: &DigestCache,
        mut visit: impl FnMut(&Utf8Path, &Metadata) -> Visit,
    ) -> Result<Self> {
        let mut entries = BTreeMap::new();
        // walkdir follows all links or none, so a followed link starts a walk of its own.
        let mut starts = vec![root.to_owned()];
        while let Some(start) = starts.pop() {
            let mut walk = walkdir::WalkDir::new(start).min_depth(1).into_iter();
            while let Some(item) = walk.next().transpose().map_err(io::Error::from)? {
                let mut metadata = fs_err::symlink_metadata(item.path())?;
                let visit = visit(Utf8Path::new(&item.path().to_string_lossy()), &metadata);
                if visit == Visit::Skip {
                    metadata.is_dir().then(|| walk.skip_current_dir());
                    continue;
                }
                let path = env::utf8(item.into_path())?;
                if visit == Visit::Follow {
                    metadata = fs_err::metadata(&path)?;
                    starts.push(path.clone());
                }
                let relative = path.strip_prefix(root).unwrap_or(&path).to_owned();
                entries.extend(Entry::of(&path, &metadata, digests)?.map(|entry| (relative, entry)));
            }
        }
        Ok(Self { entries })
    }

    pub fn digest(&self) -> Digest {
        let counts = |path: &Utf8Path| {
            !path.iter().any(|part| part == ".git")
                || path.ancestors().any(|path| GIT_STATE.iter().any(|own| path.ends_with(own)))
        };
        Digest::of_parts(self.entries.iter().filter(|(path, _)| counts(path)).flat_map(|(path, entry)| {
            let (kind, content) = match entry {
                Entry::Folder => ("folder", ""),
                Entry::File(digest) => ("file", digest.as_str()),
                Entry::Program(digest) => ("program", digest.as_str()),
                Entry::Link(target) => ("link", target.as_str()),
            };
            [path.as_str(), kind, content]
        }))
    }

    pub fn has(&self, path: &Utf8Path) -> bool {
        self.entries.contains_key(path)
    }

    /// The regular files.
    pub fn files(&self) -> impl Iterator<Item = &Utf8Path> {
        let files = self.entries.iter().filter(|(_, entry)| matches!(entry, Entry::File(_) | Entry::Program(_)));
        files.map(|(path, _)| path.as_path())
    }

    /// The files that have other contents in `newer`. `None` if it differs in any other way.
    pub fn edited_in<'a>(&self, newer: &'a Self) -> Option<BTreeSet<&'a Utf8Path>> {
        if !self.entries.keys().eq(newer.entries.keys()) {
            return None;
        }
        let changed = self.entries.values().zip(&newer.entries).filter(|(old, (_, new))| old != new);
        let edits = changed.map(|(old, (path, new))| match (old, new) {
            (Entry::File(_), Entry::File(_)) | (Entry::Program(_), Entry::Program(_)) => Some(path.as_path()),
            _ => None,
        });
        edits.collect()
    }

    /// Whether `path` below `root` is what this listing says.
    pub fn matches(&self, root: &Utf8Path, path: &Utf8Path) -> Result<bool> {
        let target = root.join(path);
        let Ok(metadata) = target.symlink_metadata() else { return Ok(false) };
        Ok(Entry::of(&target, &metadata, &DigestCache::default())?.as_ref() == self.entries.get(path))
    }

    /// Copies the listed files into a new folder.
    pub fn copy(&self, from: &Utf8Path, to: &Utf8Path) -> Result<()> {
        files::remove(to)?;
        self.restore(from, to)
    }

    /// Makes each listed path in `to` what it is in `from`. A copied file gets the time of its original.
    pub fn restore(&self, from: &Utf8Path, to: &Utf8Path) -> Result<()> {
        fs_err::create_dir_all(to)?;
        for (path, entry) in &self.entries {
            signal::check()?;
            if self.matches(to, path)? {
                continue;
            }
            let target = to.join(path);
            files::remove(&target)?;
            match entry {
                Entry::Folder => fs_err::create_dir(&target)?,
                Entry::Link(link) => fs_err::os::unix::fs::symlink(link, &target)?,
                Entry::File(_) => copy_file(&from.join(path), &target, 0o666)?,
                Entry::Program(_) => copy_file(&from.join(path), &target, 0o777)?,
            }
        }
        Ok(())
    }
}

/// Copies into a file that can be written, even where the original is read-only.
fn copy_file(from: &Utf8Path, to: &Utf8Path, mode: u32) -> Result<()> {
    use fs_err::os::unix::fs::OpenOptionsExt;
    let mut copy = fs_err::OpenOptions::new().write(true).create_new(true).mode(mode).open(to)?;
    let mut original = fs_err::File::open(from)?;
    io::copy(original.file_mut(), copy.file_mut())?;
    Ok(copy.file().set_modified(original.metadata()?.modified()?)?)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// There are few names, so that one path is often a file in one tree and a folder or link in the next.
    fn any_tree() -> impl Strategy<Value = Vec<(String, u8)>> {
        prop::collection::vec(("[ab](/[ab]){0,2}", 0..4_u8), 0..6)
    }

    fn make(root: &Utf8Path, tree: &[(String, u8)]) -> Listing {
        files::empty(root).unwrap();
        for (path, kind) in tree {
            let path = root.join(path);
            // A path below a file cannot be made, and the tree does without it.
            let _ =
                if *kind == 0 { files::link(&path, "absent".into()) } else { files::write(&path, [*kind], *kind == 1) };
        }
        Listing::read(root).unwrap()
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, ..crate::seeded() })]
        #[test]
        fn restoring_undoes_any_change(changed in any_tree(), original in any_tree()) {
            let folder = tempfile::tempdir().unwrap();
            let [source, copy] = ["source", "copy"].map(|name| Utf8Path::from_path(folder.path()).unwrap().join(name));
            let (_, original) = (make(&copy, &changed), make(&source, &original));
            original.restore(&source, &copy).unwrap();
            let mut restored = Listing::read(&copy).unwrap();
            restored.entries.retain(|path, _| original.entries.contains_key(path));
            prop_assert_eq!(restored.digest(), original.digest());
        }
    }
}
