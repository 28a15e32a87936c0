//! A folder as a source. It is only ever read.

use std::path::Path;

use camino::{Utf8Path, Utf8PathBuf};
use git2::{Delta, FileMode, Index, IndexEntry, IndexEntryFlag, Repository};

use super::history::History;
use super::{leftovers, times};
use crate::error::Result;
use crate::model::digest::Digest;
use crate::sys::files;
use crate::sys::hashing::DigestCache;
use crate::sys::tree::{Listing, OWN_GIT_FILE, Visit};

const MOST_LINKED_FILES: usize = 5000;
const MOST_LINKED_BYTES: u64 = 100 << 20;

pub struct Snapshot {
    root: Utf8PathBuf,
    listing: Listing,
    history: Option<History>,
    /// The files that are in git's index and not in its last commit, or the other way round.
    staged: Vec<String>,
    /// What git ignores and what earlier builds left, from the folder's top.
    pub left_out: Vec<Utf8PathBuf>,
}

impl Snapshot {
    /// Lists the folder as it is now, less `excluded` and the [`leftovers`]. As in git, no rule hides what is tracked.
    pub fn take(root: &Utf8Path, excluded: &[&Utf8Path], digests: &DigestCache) -> Result<Self> {
        let (mut checkouts, mut left_out) = (Vec::from_iter(Checkout::at(root)), Vec::new());
        let history = checkouts.first().and_then(|checkout| History::of(&checkout.repository));
        let staged = checkouts.first().and_then(Checkout::staged).unwrap_or_default();
        let listing = Listing::read_with(root, digests, |path, metadata| {
            let is_folder = metadata.is_dir();
            if matches!(path.file_name(), Some(".git" | "__pycache__")) {
                return Visit::Skip;
            }
            let checkout = checkouts.iter().rfind(|checkout| path.starts_with(&checkout.root));
            if !checkout.is_some_and(|checkout| checkout.tracks(path, is_folder)) {
                let is_own = excluded.iter().any(|own| own.starts_with(root) && path.starts_with(own));
                if is_own || (is_folder && (leftovers::is_made_by_tool(path) || leftovers::is_output_folder(path))) {
                    return Visit::Skip;
                }
                let is_ignored = checkout.is_some_and(|checkout| checkout.ignores(path));
                let is_left_out = leftovers::is_from_earlier_build(path, is_folder)
                    || (is_ignored && !leftovers::may_be_generated_source(root, path, is_folder));
                if is_left_out {
                    left_out.extend(path.strip_prefix(root).map(Utf8Path::to_owned));
                    return Visit::Skip;
                }
            }
            if is_folder {
                checkouts.extend(Checkout::at(path));
            }
            if metadata.is_symlink() && leaves(root, path) { Visit::Follow } else { Visit::Keep }
        })?;
        left_out.sort();
        Ok(Self { root: root.to_owned(), listing, history, staged, left_out })
    }

    pub fn digest(&self) -> Digest {
        let history = self
            .history
            .iter()
            .flat_map(|history| [history.objects.to_string(), history.head.to_string(), history.packed_tags()]);
        Digest::of_parts(history.chain([self.listing.digest().to_string()]).chain(self.staged.clone()))
    }

    /// A digest that is the same for every copy of the folder, wherever it is.
    pub fn state(&self) -> Digest {
        let head = self.history.iter().map(|history| history.head.to_string());
        Digest::of_parts(head.chain([self.listing.digest().to_string()]).chain(self.staged.clone()))
    }

    pub fn copy(&self, into: &Utf8Path) -> Result<()> {
        self.listing.copy(&self.root, into)?;
        times::keep_order(into)?;
        // An object that an earlier build left may have other flags or headers, so make must not take it for up to date.
        files::below(into)
            .filter(|path| leftovers::is_compiled(path))
            .try_for_each(|path| times::make_oldest(&path))?;
        let Some(history) = &self.history else { return Ok(()) };
        let repository = history.lend_to(into)?;
        let mut index = repository.index()?;
        index.read_tree(&repository.find_commit(history.head)?.tree()?)?;
        // setuptools-scm packs the files that are in the index.
        for path in self.staged.iter().map(Path::new) {
            if index.get_path(path, 0).is_some() {
                index.remove_path(path)?;
            } else if into.as_std_path().join(path).is_file() {
                index.add_path(path)?;
            }
        }
        // git would take a link that has become a copy for a change, and a version from git would say so.
        let is_copied_link = |entry: &IndexEntry| {
            let path = Utf8Path::new(std::str::from_utf8(&entry.path).unwrap_or_default());
            self.root.join(path).is_symlink() && !into.join(path).is_symlink()
        };
        let links = index.iter().filter(|entry| entry.mode == u32::from(FileMode::Link));
        for entry in links.filter(is_copied_link).collect::<Vec<_>>() {
            index.add(&IndexEntry { flags: entry.flags | IndexEntryFlag::VALID.bits(), ..entry })?;
        }
        index.write()?;
        if self.staged.is_empty() {
            Ok(())
        } else {
            files::write(&into.join(OWN_GIT_FILE), self.staged.join("\n"), false)
        }
    }
}

/// The top of the git checkout that tracks `folder`, unless that is the folder itself.
pub fn enclosing_checkout(folder: &Utf8Path) -> Option<Utf8PathBuf> {
    let checkout = folder.ancestors().find_map(Checkout::at)?;
    (checkout.root != folder && checkout.tracks(folder, true)).then_some(checkout.root)
}

/// The folder's own repository, or a submodule's.
struct Checkout {
    root: Utf8PathBuf,
    repository: Repository,
    index: Index,
}

impl Checkout {
    fn at(root: &Utf8Path) -> Option<Self> {
        let repository = root.join(".git").exists().then(|| Repository::open(root).ok())??;
        Some(Self { root: root.to_owned(), index: repository.index().ok()?, repository })
    }

    fn tracks(&self, path: &Utf8Path, is_folder: bool) -> bool {
        let inside = path.strip_prefix(&self.root).unwrap_or(path);
        self.index.get_path(inside.as_std_path(), 0).is_some()
            || (is_folder && self.index.find_prefix(format!("{inside}/")).is_ok())
    }

    fn staged(&self) -> Option<Vec<String>> {
        let committed = self.repository.head().ok()?.peel_to_tree().ok()?;
        let changes = self.repository.diff_tree_to_index(Some(&committed), Some(&self.index), None).ok()?;
        let added_or_removed =
            changes.deltas().filter(|change| matches!(change.status(), Delta::Added | Delta::Deleted));
        Some(added_or_removed.filter_map(|change| Some(change.new_file().path()?.to_str()?.to_owned())).collect())
    }

    fn ignores(&self, path: &Utf8Path) -> bool {
        self.repository.is_path_ignored(path.strip_prefix(&self.root).unwrap_or(path)).unwrap_or(false)
    }
}

/// Whether a link leads out of `root` to something that the copy must hold. A large folder that is named by its full
/// path, such as a data set, stays a link; one that holds the link itself would never end.
fn leaves(root: &Utf8Path, link: &Utf8Path) -> bool {
    let (Ok(target), Ok(written)) = (link.canonicalize_utf8(), link.read_link_utf8()) else { return false };
    let holds_link = link
        .ancestors()
        .skip(1)
        .any(|folder| folder.canonicalize_utf8().is_ok_and(|folder| folder.starts_with(&target)));
    let is_taken = || written.is_relative() || is_small(&target);
    !target.starts_with(root) && (target.is_file() || (!holds_link && is_taken()))
}

fn is_small(folder: &Utf8Path) -> bool {
    let entries = walkdir::WalkDir::new(folder).into_iter().take(MOST_LINKED_FILES + 1);
    let sizes: Option<Vec<_>> = entries.map(|entry| Some(entry.ok()?.metadata().ok()?.len())).collect();
    sizes.is_some_and(|sizes| sizes.len() <= MOST_LINKED_FILES && sizes.iter().sum::<u64>() <= MOST_LINKED_BYTES)
}
