//! Keeps a configured build tree after an edit, by taking it back to the moment before an edited file was first opened.
//!
//! Nothing that was written before that moment can depend on the edit, whichever program wrote it and whatever the build
//! system knows of its dependencies. All that was written later is removed. The build then goes on as it would after a
//! stop, and takes most of the removed objects from the kept ones.
//!
//! That fails for a build that cannot be run twice, such as one that appends to a file or skips a step by a stamp. So
//! the result is [checked](Rollback::check): the same files must be there, those that stayed must be unchanged, and
//! the wheel may differ only in compiled code and in the edited files.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::sync::LazyLock;
use std::time::{Duration, UNIX_EPOCH};

use camino::{Utf8Path, Utf8PathBuf};
use regex::bytes::Regex;

use super::history::{History, Item, is_header_list, items, state_of};
use super::layout::ComponentDir;
use crate::error::{Error, Result};
use crate::model::digest::Digest;
use crate::sys::files;
use crate::sys::hashing::{self, DigestCache};
use crate::sys::opens::{FileTime, FirstOpens, created_at};
use crate::sys::tree::Listing;
use crate::wheel::members::Members;

/// These files only grow, and their readers allow for outputs that have been removed.
const LOGS: [&str; 5] = [".ninja_log", ".ninja_deps", "CMakeConfigureLog.yaml", "CMakeOutput.log", "CMakeError.log"];

/// A second run may change or remove these with no effect on the build. If bytecode reaches the wheel, that is seen there.
const BYPRODUCTS: [&str; 4] = ["CMakeCache.txt", "CMakeScratch", "CMakeTmp", "__pycache__"];

/// A tree that has been rolled back, with what it must look like after the build.
pub struct Rollback {
    /// The files that were opened before the moment to which it went back.
    pub first_opens: FirstOpens,
    paths: BTreeSet<Utf8PathBuf>,
    kept_files: Vec<(Utf8PathBuf, Digest)>,
    digests: DigestCache,
    /// The files in the last build's wheels.
    packed: Members,
    /// The new contents of the edited files.
    edits: Vec<Digest>,
}

impl Rollback {
    /// `None`, with nothing removed, where only a new tree will do. `source` is the folder that the tree is a copy of.
    pub fn attempt(dir: &ComponentDir, history: History, source: &Utf8Path) -> Result<Option<Self>> {
        // A build may have listed a folder, so a file that comes or goes could change anything.
        let (source_folder, source) = (source, Listing::read(source)?);
        let Some(edited) = history.source.edited_in(&source) else { return Ok(None) };
        if history.first_opens.keys().any(|path| measures_files(&source_folder.join(path))) {
            return Ok(None);
        }
        let opened_at = edited.iter().filter_map(|path| history.first_opens.get(*path));
        let first_open = opened_at.min().copied().unwrap_or(FileTime::MAX);

        let (tree, mut items) = (dir.tree(), items(dir)?);
        // Somebody has worked in the tree, as `wheelkiln shell` invites them to.
        if state_of(&items) != history.state {
            return Ok(None);
        }
        let paths = items.iter().map(|item| item.path.clone()).collect();
        let header_lists: Vec<_> = items.extract_if(.., |item| is_header_list(&item.path)).collect();
        items.retain(|item| !is_log(item) && !item.path.starts_with(dir.prefix()));
        let (sources, outputs): (Vec<_>, Vec<_>) =
            items.into_iter().partition(|item| item.path.strip_prefix(&tree).is_ok_and(|path| source.has(path)));
        let Some(moment) = quiet_moment(&outputs, first_open) else { return Ok(None) };
        let (kept, later): (Vec<_>, Vec<_>) = outputs.into_iter().partition(|item| item.written_at() < moment);
        if !is_configured(&kept) {
            return Ok(None);
        }

        let packed = Members::of_wheels_in(&dir.built())?;
        let edits = edited.iter().map(|path| hashing::file(&source_folder.join(path))).collect::<Result<_>>()?;

        // A folder may hold something older that was moved there.
        for Item { path, metadata } in later.iter().rev() {
            if metadata.is_dir() { _ = std::fs::remove_dir(path) } else { fs_err::remove_file(path)? }
        }
        header_lists.iter().try_for_each(|item| files::set_time(&item.path, UNIX_EPOCH + Duration::from_secs(1)))?;
        let digests = DigestCache::default();
        let is_edited = |item: &Item| item.path.strip_prefix(&tree).is_ok_and(|path| edited.contains(path));
        let mut kept_files = Vec::new();
        for item in kept.into_iter().chain(sources).filter(|item| item.metadata.is_file() && !is_edited(item)) {
            kept_files.push((item.path.clone(), digests.digest(&item.path)?));
        }
        let first_opens = history.first_opens.into_iter().filter(|(_, time)| *time < moment).collect();
        Ok(Some(Self { first_opens, paths, kept_files, digests, packed, edits }))
    }

    /// Whether the build failed for lack of a file that the rollback removed, as when a generator's other output was kept.
    pub fn is_cause_of(&self, error: &Error) -> bool {
        let symptoms = error.symptoms.iter().flat_map(|(_, symptoms)| symptoms);
        let mut names = symptoms.filter_map(|symptom| Utf8Path::new(symptom.subject.as_ref()?).file_name());
        names.any(|name| self.paths.iter().any(|path| path.ends_with(name) && !path.exists()))
    }

    /// Returns a path at which the finished build differs from what a new tree would have given.
    pub fn check(&self, dir: &ComponentDir) -> Result<Option<Utf8PathBuf>> {
        let paths: BTreeSet<_> = items(dir)?.into_iter().map(|item| item.path).collect();
        let is_changed =
            |(path, digest): &&(Utf8PathBuf, Digest)| self.digests.digest(path).ok().as_ref() != Some(digest);
        let changed = self.kept_files.iter().filter(is_changed).map(|(path, _)| path);
        let mut differences = self.paths.symmetric_difference(&paths).chain(changed);
        if let Some(path) = differences.find(|path| !path.iter().any(|part| BYPRODUCTS.contains(&part))) {
            return Ok(Some(path.clone()));
        }
        // A script that runs again may act on what it finds of its first run, and leave the tree as it is.
        self.packed.first_unexplained_change(&dir.built(), &self.edits)
    }
}

/// Whether it is CMake code that takes a file's size or time, and so depends on a file that it does not open.
fn measures_files(path: &Utf8Path) -> bool {
    static COMMAND: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?i-u)\bfile\s*\(\s*(SIZE|TIMESTAMP)\s").expect("this pattern is valid"));
    let is_cmake = path.file_name() == Some("CMakeLists.txt") || path.extension() == Some("cmake");
    is_cmake && std::fs::read(path).is_ok_and(|text| COMMAND.is_match(&text))
}

fn is_log(item: &Item) -> bool {
    item.path.file_name().is_some_and(|name| LOGS.contains(&name))
}

/// A kept object has a second name. It is older than its place in the tree, and was put there whole.
fn is_kept_object(item: &Item) -> bool {
    item.metadata.nlink() > 1 && matches!(item.path.extension(), Some("o" | "obj" | "gch" | "pch"))
}

/// The latest moment up to `latest` at which no output was half written. Removing a file that was begun earlier would
/// lose its first part. `None` if the file system does not say when files were made.
fn quiet_moment(outputs: &[Item], latest: FileTime) -> Option<FileTime> {
    let files = outputs.iter().filter(|item| !item.metadata.is_dir() && !is_kept_object(item));
    let spans = files.map(|item| Some((created_at(&item.metadata)?, item.written_at())));
    Some(before_spans(spans.collect::<Option<_>>()?, latest))
}

fn before_spans(mut spans: Vec<(FileTime, FileTime)>, latest: FileTime) -> FileTime {
    spans.sort_unstable_by_key(|(_, end)| std::cmp::Reverse(*end));
    spans.into_iter().fold(latest, |moment, (start, end)| if end >= moment { moment.min(start) } else { moment })
}

/// Whether these outputs hold a build folder that CMake has finished configuring for ninja, and need not configure again.
fn is_configured(outputs: &[Item]) -> bool {
    let folders_with = |name| -> BTreeSet<_> {
        outputs.iter().filter(|item| item.path.ends_with(name)).map(|item| files::parent(&item.path)).collect()
    };
    // A client of CMake's file API, such as scikit-build-core, configures in every run, and the replies get new names.
    let has_client = outputs.iter().any(|item| item.path.ends_with(".cmake/api"));
    !has_client && !folders_with("CMakeCache.txt").is_disjoint(&folders_with("build.ninja"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rollback_goes_back_past_every_file_that_was_half_written() {
        let cases = [
            (vec![(1, 2), (6, 7)], 5),
            (vec![(1, 2), (4, 6)], 4),
            (vec![(2, 4), (4, 9), (0, 1)], 2),
            (vec![(3, 5)], 3),
        ];
        for (spans, expected) in cases {
            assert_eq!(before_spans(spans.clone(), 5), expected, "{spans:?}");
        }
    }
}
