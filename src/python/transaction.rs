//! Changes an environment's files so that they are as they were or complete, whatever stops the process.
//!
//! Each new file or folder is first put beside its place under a hidden name, which is all that takes time or space.
//! Then renames swap them in, one straight after another. What they replace keeps a hidden name until the end.
//! A journal at the environment's top lists the swaps. Its name says which way they go, since a full disk still allows a rename.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;

use camino::{Utf8Path, Utf8PathBuf};
use rustix::fs::{CWD, RenameFlags, renameat_with};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::sys::files::{self, PARTIAL_PREFIX};
use crate::sys::{signal, store};

const PREPARING: &str = ".wheelkiln-preparing.json";
const INSTALLING: &str = ".wheelkiln-installing.json";
const UNDOING: &str = ".wheelkiln-undoing.json";

/// What `stage.py` writes.
#[derive(Deserialize)]
struct Changes {
    site: Utf8PathBuf,
    /// Each comes after the packages that it requires.
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    /// Each file's place in the environment, with where it is now.
    new: BTreeMap<Utf8PathBuf, Utf8PathBuf>,
    /// The files of the installed copy.
    old: BTreeSet<Utf8PathBuf>,
}

#[derive(Serialize, Deserialize)]
struct Journal {
    site: Utf8PathBuf,
    swaps: Vec<Swap>,
}

/// One file or folder that is added, replaced or removed.
#[derive(Serialize, Deserialize)]
struct Swap {
    /// From the environment's top.
    path: Utf8PathBuf,
    number: usize,
    has_old: bool,
    /// The inode of the new one, which tells it from the old one under any name.
    new: Option<u64>,
}

/// Swaps the files in. [`finish`] or [`undo`] must follow, under the same lock, even after an error.
pub fn apply(root: &Utf8Path, changes: &Utf8Path) -> Result<()> {
    let changes: Changes = serde_json::from_slice(&fs_err::read(changes)?).map_err(io::Error::from)?;
    let mut outcome = prepare(root, &changes, true)?.swap_in(root);
    // An overlay file system, as in a container, cannot rename a folder of its image.
    if outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::CrossesDevices) {
        undo(root)?;
        outcome = prepare(root, &changes, false)?.swap_in(root);
    }
    Ok(outcome?)
}

/// Whether a stopped run has left something for [`finish`] to do.
pub fn is_pending(root: &Utf8Path) -> bool {
    [PREPARING, INSTALLING, UNDOING].iter().any(|name| root.join(name).exists())
}

/// Puts the old files back.
pub fn undo(root: &Utf8Path) -> Result<()> {
    if root.join(INSTALLING).exists() {
        fs_err::rename(root.join(INSTALLING), root.join(UNDOING))?;
    }
    finish(root)
}

/// Completes the swaps in the direction that they were going, and removes what is left over.
pub fn finish(root: &Utf8Path) -> Result<()> {
    for name in [INSTALLING, UNDOING] {
        let Some(journal) = store::load::<Journal>(&root.join(name))? else { continue };
        // If pip or uv has changed these packages since, its result stands.
        if journal.swaps.iter().all(|swap| swap.is_intact(root)) {
            if name == INSTALLING {
                journal.swap_in(root)?;
            } else {
                journal.swaps.iter().rev().try_for_each(|swap| swap.settle(root, false))?;
            }
        }
        fs_err::rename(root.join(name), root.join(PREPARING))?;
    }
    if let Some(journal) = store::load::<Journal>(&root.join(PREPARING))? {
        journal.clear(root)?;
    }
    let journals = [PREPARING, INSTALLING, UNDOING].map(|name| root.join(name));
    files::matching(root, &format!("{PARTIAL_PREFIX}*")).into_iter().chain(journals).try_for_each(files::remove)
}

fn prepare(root: &Utf8Path, changes: &Changes, moves_folders: bool) -> Result<Journal> {
    let new: BTreeMap<_, _> = changes.packages.iter().flat_map(|package| &package.new).collect();
    let below = |top: &Utf8PathBuf| {
        let inside = new.range(top.clone()..).take_while(|(path, _)| path.starts_with(top));
        inside.map(|(path, source)| (*path, *source)).collect::<Vec<_>>()
    };
    let paths = changes.paths_to_swap(moves_folders, |path| !below(path).is_empty());
    let from_top = |path: &Utf8Path| path.strip_prefix(root).unwrap_or(path).to_owned();
    let swap = |(number, path): (usize, &Utf8PathBuf)| Swap {
        path: from_top(path),
        number,
        has_old: inode(path).is_some(),
        new: None,
    };
    let mut journal = Journal { site: from_top(&changes.site), swaps: paths.iter().enumerate().map(swap).collect() };
    let lacks_space = |error: Error| match Error::of_full_disk(&error.message) {
        Some(error) => error.help(format!("free some space on the disk of {root}")),
        None => error,
    };

    store::save(&root.join(PREPARING), &journal).map_err(lacks_space)?;
    for (swap, top) in journal.swaps.iter_mut().zip(&paths) {
        let [_, hidden, aside] = swap.names(root);
        // A crash of the host can lose a journal, and leave its files.
        [&hidden, &aside].into_iter().try_for_each(files::remove)?;
        for (path, source) in below(top) {
            signal::check()?;
            let copy = hidden.iter().chain(path.iter().skip(top.iter().count())).collect::<Utf8PathBuf>();
            share(source, &copy).map_err(lacks_space)?;
        }
        swap.new = inode(&hidden);
    }
    store::save(&root.join(PREPARING), &journal).map_err(lacks_space)?;
    fs_err::rename(root.join(PREPARING), root.join(INSTALLING))?;
    Ok(journal)
}

fn share(source: &Utf8Path, copy: &Utf8Path) -> Result<()> {
    fs_err::create_dir_all(files::parent(copy))?;
    match source.read_link_utf8() {
        Ok(target) => Ok(fs_err::os::unix::fs::symlink(target, copy)?),
        Err(_) => files::share(source, copy),
    }
}

fn inode(path: &Utf8Path) -> Option<u64> {
    path.symlink_metadata().ok().map(|metadata| metadata.ino())
}

impl Changes {
    /// The fewest files and folders that cover the changes, in an order that keeps each package whole.
    fn paths_to_swap(&self, moves_folders: bool, has_new: impl Fn(&Utf8PathBuf) -> bool) -> Vec<Utf8PathBuf> {
        let all: BTreeSet<_> = self.packages.iter().flat_map(Package::paths).map(|path| path.as_std_path()).collect();
        let holds_nothing_else = |folder: &Utf8Path| {
            let mut entries = walkdir::WalkDir::new(folder).follow_root_links(false).into_iter();
            entries.all(|entry| entry.is_ok_and(|entry| entry.file_type().is_dir() || all.contains(entry.path())))
        };
        let mut known = BTreeMap::new();
        let mut is_whole = |folder: &&Utf8Path| {
            *known.entry(folder.to_path_buf()).or_insert_with(|| {
                let is_in_site = folder.starts_with(&self.site) && *folder != self.site;
                // A file may give way to a folder of its name.
                !folder.is_dir() || (moves_folders && is_in_site && holds_nothing_else(folder))
            })
        };
        let (mut ordered, mut seen) = (Vec::new(), BTreeSet::new());
        for package in &self.packages {
            let mut own = Vec::new();
            for path in package.paths() {
                let folders: Vec<_> = path.ancestors().skip(1).collect();
                let top = folders.into_iter().rev().find(&mut is_whole).unwrap_or(path).to_owned();
                own.extend(seen.insert(top.clone()).then_some(top));
            }
            // Installers see a package by its metadata, so that comes once the new files are there, and the old ones go last.
            own.sort_by_cached_key(|path| {
                let is_metadata = path.iter().any(|name| name.ends_with(".dist-info") || name.ends_with(".egg-info"));
                match (is_metadata, has_new(path)) {
                    (false, true) if inode(path).is_none() && path.extension() != Some("pth") => 0,
                    (false, true) => 1,
                    (true, false) => 2,
                    (true, true) => 3,
                    (false, false) => 4,
                }
            });
            ordered.extend(own);
        }
        // A folder that gives way to a file takes its contents along.
        ordered.retain(|path| !path.ancestors().skip(1).any(|folder| seen.contains(folder)));
        ordered
    }
}

impl Package {
    fn paths(&self) -> impl Iterator<Item = &Utf8PathBuf> {
        self.new.keys().chain(&self.old)
    }
}

impl Journal {
    fn swap_in(&self, root: &Utf8Path) -> io::Result<()> {
        self.swaps.iter().try_for_each(|swap| swap.settle(root, true))
    }

    /// Removes all that has a hidden name, and the folders of packages that this leaves empty.
    fn clear(&self, root: &Utf8Path) -> Result<()> {
        let site = root.join(&self.site);
        for swap in &self.swaps {
            let [path, hidden @ ..] = swap.names(root);
            hidden.iter().try_for_each(files::remove)?;
            let mut folders =
                path.ancestors().skip(1).take_while(|folder| folder.starts_with(&site) && *folder != site);
            let _ = folders.try_for_each(std::fs::remove_dir);
        }
        Ok(())
    }
}

impl Swap {
    /// Its real name, and two hidden ones. They share a folder, since no rename crosses file systems.
    fn names(&self, root: &Utf8Path) -> [Utf8PathBuf; 3] {
        let path = root.join(&self.path);
        let [first, second] = ["a", "b"].map(|slot| path.with_file_name(format!(".wheelkiln-{}{slot}", self.number)));
        [path, first, second]
    }

    /// Whether the old and the new one are still there, and nothing else has taken the name.
    fn is_intact(&self, root: &Utf8Path) -> bool {
        let found: Vec<_> = self.names(root).iter().filter_map(|name| inode(name)).collect();
        found.len() == usize::from(self.has_old) + usize::from(self.new.is_some())
            && self.new.is_none_or(|new| found.contains(&new))
    }

    /// Gives the real name to the new one or to the old one, from any state in between.
    fn settle(&self, root: &Utf8Path, wants_new: bool) -> io::Result<()> {
        let names = self.names(root);
        let inodes = names.each_ref().map(|name| inode(name));
        let wanted = inodes.iter().position(|found| found.is_some() && (*found == self.new) == wants_new);
        if wanted == Some(0) {
            return Ok(());
        }
        if inodes[0].is_some() {
            let exchange = |with: usize| {
                renameat_with(CWD, names[with].as_std_path(), CWD, names[0].as_std_path(), RenameFlags::EXCHANGE)
            };
            // NFS and Lustre cannot exchange two names at once.
            if wanted.is_some_and(|with| exchange(with).is_ok()) {
                return Ok(());
            }
            fs_err::rename(&names[0], &names[if inodes[1].is_none() { 1 } else { 2 }])?;
        }
        wanted.map_or(Ok(()), |wanted| fs_err::rename(&names[wanted], &names[0]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: [&str; 6] =
        ["bin/m", "site/m/a.py", "site/m/b.py", "site/m-1.dist-info/RECORD", "site/ns/m.py", "site/x"];
    const NEW: [&str; 6] =
        ["bin/m", "site/m/a.py", "site/m-2.dist-info/RECORD", "site/ns/n.py", "site/x/y", "share/m/z"];

    /// An environment with the old files and another package's, and the changes that bring the new ones.
    fn example() -> (tempfile::TempDir, Utf8PathBuf, Changes) {
        let folder = tempfile::tempdir().unwrap();
        let top = Utf8Path::from_path(folder.path()).unwrap();
        let (root, stage) = (top.join("root"), top.join("stage"));
        files::write(&root.join("site/ns/other.py"), "other", false).unwrap();
        for (old, new) in OLD.into_iter().zip(NEW) {
            files::write(&root.join(old), "old", false).unwrap();
            files::write(&stage.join(new), "new", false).unwrap();
        }
        let new = NEW.map(|path| (root.join(path), stage.join(path))).into();
        let packages = vec![Package { new, old: OLD.map(|path| root.join(path)).into() }];
        let changes = Changes { site: root.join("site"), packages };
        (folder, root, changes)
    }

    fn assert_holds(root: &Utf8Path, paths: [&str; 6], text: &str) {
        let read = |path: Utf8PathBuf| (std::fs::read_to_string(&path).unwrap(), path);
        let expected = paths.map(|path| (text.to_owned(), root.join(path)));
        let expected = expected.into_iter().chain([("other".to_owned(), root.join("site/ns/other.py"))]);
        assert_eq!(files::below(root).map(read).collect::<BTreeSet<_>>(), expected.collect());
    }

    #[test]
    fn a_stop_after_any_swap_is_finished_or_undone() {
        for (moves_folders, goes_on) in [(true, true), (true, false), (false, true), (false, false)] {
            for done in 0..=OLD.len() + NEW.len() {
                let (_folder, root, changes) = example();
                let journal = prepare(&root, &changes, moves_folders).unwrap();
                journal.swaps.iter().take(done).for_each(|swap| swap.settle(&root, true).unwrap());
                // Without an exchange, a stop can also come between the two renames of a swap.
                if let Some(swap) = journal.swaps.get(done).filter(|swap| swap.has_old) {
                    let [path, _, aside] = swap.names(&root);
                    std::fs::rename(path, aside).unwrap();
                }
                if goes_on { finish(&root) } else { undo(&root) }.unwrap();
                assert_holds(&root, if goes_on { NEW } else { OLD }, if goes_on { "new" } else { "old" });
            }
        }
    }

    #[test]
    fn what_was_uninstalled_after_a_stop_does_not_come_back() {
        let (_folder, root, changes) = example();
        prepare(&root, &changes, true).unwrap();
        for path in OLD {
            files::remove(root.join(path)).unwrap();
        }
        finish(&root).unwrap();
        assert_eq!(files::below(&root).collect::<Vec<_>>(), [root.join("site/ns/other.py")]);
    }
}
