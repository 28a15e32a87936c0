//! Whole folders, compared and copied by content.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

use super::hashing::Memo;
use super::{env, files, signal};
use crate::error::Result;
use crate::model::digest::Digest;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Entry {
    Folder,
    File(Digest),
    Program(Digest),
    Link(Utf8PathBuf),
}

/// The contents of a folder, by relative path. A folder sorts before what it holds.
#[derive(Default, Serialize, Deserialize)]
pub struct Listing {
    entries: BTreeMap<Utf8PathBuf, Entry>,
}

impl Listing {
    pub fn read(root: &Utf8Path) -> Result<Self> {
        Self::read_some(root, &mut Memo::default(), |_, _| true)
    }

    /// Lists what `keep` accepts, given a path and whether it is a folder. Links are never followed.
    pub fn read_some(root: &Utf8Path, memo: &mut Memo, mut keep: impl FnMut(&Utf8Path, bool) -> bool) -> Result<Self> {
        let mut entries = BTreeMap::new();
        let mut folders = vec![Utf8PathBuf::new()];
        while let Some(folder) = folders.pop() {
            for item in fs_err::read_dir(root.join(&folder))? {
                let item = item?;
                let (path, metadata) = (env::utf8(item.path())?, item.metadata()?);
                if !keep(&path, metadata.is_dir()) {
                    continue;
                }
                let relative = folder.join(path.file_name().unwrap_or_default());
                let entry = if metadata.is_dir() {
                    folders.push(relative.clone());
                    Entry::Folder
                } else if metadata.is_symlink() {
                    Entry::Link(env::utf8(fs_err::read_link(&path)?)?)
                } else if !metadata.is_file() {
                    continue;
                } else if files::is_executable(&metadata) {
                    Entry::Program(memo.digest_with(&path, &metadata)?)
                } else {
                    Entry::File(memo.digest_with(&path, &metadata)?)
                };
                entries.insert(relative, entry);
            }
        }
        Ok(Self { entries })
    }

    /// The state of the files. Of git's own, only the checked-out commit and its tags count; the rest vary by run.
    pub fn digest(&self) -> Digest {
        let counts = |path: &Utf8Path| {
            path.ends_with(".git/HEAD") || path.ends_with(".git/packed-refs") || !path.iter().any(|part| part == ".git")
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

    pub fn has_same_paths(&self, other: &Self) -> bool {
        self.entries.keys().eq(other.entries.keys())
    }

    /// Copies the listed files into a new folder.
    pub fn copy(&self, from: &Utf8Path, to: &Utf8Path) -> Result<()> {
        files::remove(to)?;
        self.update(from, to, &Self::default())
    }

    /// Turns a copy of `old` into a copy of this listing. Files that did not change, and those that
    /// neither listing names, are not touched.
    pub fn update(&self, from: &Utf8Path, to: &Utf8Path, old: &Self) -> Result<()> {
        fs_err::create_dir_all(to)?;
        for path in old.entries.keys().rev().filter(|path| !self.entries.contains_key(*path)) {
            files::remove(to.join(path))?;
        }
        for (path, entry) in &self.entries {
            signal::check()?;
            let target = to.join(path);
            let present = target.symlink_metadata().ok();
            let is_right = match entry {
                Entry::Folder => present.is_some_and(|metadata| metadata.is_dir()),
                _ => present.is_some() && old.entries.get(path) == Some(entry),
            };
            if is_right {
                continue;
            }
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

    /// Keeps what `other` lists differently as entries that match nothing. Stored while an update runs,
    /// this makes the next one redo whatever a cut-off update may have left half done.
    pub fn in_doubt_with(&self, other: &Self) -> Self {
        let doubtful = Entry::Link(Utf8PathBuf::new());
        let entries = self.entries.iter().chain(&other.entries).map(|(path, entry)| {
            let agreed = self.entries.get(path) == other.entries.get(path);
            (path.clone(), if agreed { entry.clone() } else { doubtful.clone() })
        });
        Self { entries: entries.collect() }
    }
}

/// Copies into a file that can be written, even where the original is read-only.
fn copy_file(from: &Utf8Path, to: &Utf8Path, mode: u32) -> Result<()> {
    use fs_err::os::unix::fs::OpenOptionsExt;
    let mut copy = fs_err::OpenOptions::new().write(true).create_new(true).mode(mode).open(to)?;
    std::io::copy(fs_err::File::open(from)?.file_mut(), copy.file_mut())?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Few names, so that one path is often a file in one tree and a folder or link in the next.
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
        fn an_update_reaches_its_goal_even_after_one_that_was_cut_off(first in any_tree(), second in any_tree(), third in any_tree(), cut_early: bool) {
            let folder = tempfile::tempdir().unwrap();
            let [source, copy] = ["source", "copy"].map(|name| Utf8Path::from_path(folder.path()).unwrap().join(name));
            let first = make(&source, &first);
            first.copy(&source, &copy).unwrap();
            let second = make(&source, &second);
            if !cut_early {
                second.update(&source, &copy, &first).unwrap();
                prop_assert_eq!(Listing::read(&copy).unwrap().digest(), second.digest());
            }
            let third = make(&source, &third);
            third.update(&source, &copy, &first.in_doubt_with(&second)).unwrap();
            prop_assert_eq!(Listing::read(&copy).unwrap().digest(), third.digest());
        }
    }
}
