//! A folder as a source. It is only ever read.

use camino::{Utf8Path, Utf8PathBuf};
use git2::{Index, Repository};

use super::history::History;
use crate::error::Result;
use crate::model::digest::Digest;
use crate::sys::hashing::Memo;
use crate::sys::tree::Listing;

/// A folder that holds one of these was made by a tool: an environment, a build or a cache.
const MARKS_OF_TOOLS: &[&str] = &["pyvenv.cfg", "CMakeCache.txt", "CACHEDIR.TAG"];

pub struct Snapshot {
    root: Utf8PathBuf,
    listing: Listing,
    history: Option<History>,
}

impl Snapshot {
    /// Lists the folder as it is now, less `excluded`, what tools made there, and what git ignores.
    pub fn take(root: &Utf8Path, excluded: &[&Utf8Path], memo: &mut Memo) -> Result<Self> {
        let mut checkouts = Vec::from_iter(Checkout::at(root));
        let history = checkouts.first().and_then(|checkout| History::of(&checkout.repository));
        let listing = Listing::read_some(root, memo, |path, is_folder| {
            let innermost = checkouts.iter().rfind(|checkout| path.starts_with(&checkout.root));
            let is_made_by_tool = is_folder && MARKS_OF_TOOLS.iter().any(|mark| path.join(mark).exists());
            let is_left_out = excluded.contains(&path)
                || matches!(path.file_name(), Some(".git" | "__pycache__"))
                || is_made_by_tool
                || innermost.is_some_and(|checkout| checkout.ignores(path, is_folder));
            if is_folder && !is_left_out {
                checkouts.extend(Checkout::at(path));
            }
            !is_left_out
        })?;
        Ok(Self { root: root.to_owned(), listing, history })
    }

    pub fn digest(&self) -> Digest {
        let history = self.history.iter().flat_map(|history| [history.head.to_string(), history.packed_tags()]);
        Digest::of_parts(history.chain([self.listing.digest().to_string()]))
    }

    pub fn copy(&self, into: &Utf8Path) -> Result<()> {
        self.listing.copy(&self.root, into)?;
        if let Some(history) = &self.history {
            let repository = history.lend_to(into)?;
            let mut index = repository.index()?;
            index.read_tree(&repository.find_commit(history.head)?.tree()?)?;
            index.write()?;
        }
        Ok(())
    }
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

    /// As in git, no rule hides what is tracked.
    fn ignores(&self, path: &Utf8Path, is_folder: bool) -> bool {
        let inside = path.strip_prefix(&self.root).unwrap_or(path);
        let is_tracked = self.index.get_path(inside.as_std_path(), 0).is_some()
            || (is_folder && self.index.find_prefix(format!("{inside}/")).is_ok());
        !is_tracked && self.repository.is_path_ignored(inside).unwrap_or(false)
    }
}
