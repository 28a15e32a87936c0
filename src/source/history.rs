//! Gives a source tree a `.git` of its own, since many builds take their version from git.

use std::fmt::Write;

use camino::{Utf8Path, Utf8PathBuf};
use git2::{Oid, Repository, RepositoryInitOptions};

use crate::error::Result;
use crate::sys::{env, files};

pub struct History {
    /// Another repository's objects, which are read in place.
    pub objects: Utf8PathBuf,
    pub head: Oid,
    pub tags: Vec<(String, Oid)>,
    /// The commits at which the history is cut, a line each.
    pub shallow: String,
}

impl History {
    /// `None` for a repository with no commit yet.
    pub fn of(repository: &Repository) -> Option<Self> {
        let common = env::utf8(repository.commondir().to_owned()).ok()?;
        let tags = repository.references_glob("refs/tags/*").ok()?.flatten();
        let mut tags: Vec<_> =
            tags.filter_map(|tag| Some((String::from_utf8(tag.name_bytes().to_vec()).ok()?, tag.target()?))).collect();
        tags.sort();
        let shallow = std::fs::read_to_string(common.join("shallow")).unwrap_or_default();
        Some(Self { objects: common.join("objects"), head: repository.refname_to_id("HEAD").ok()?, tags, shallow })
    }

    /// The tags as git's `packed-refs` file holds them.
    pub fn packed_tags(&self) -> String {
        self.tags.iter().fold(String::new(), |mut text, (name, target)| {
            let _ = writeln!(text, "{target} {name}");
            text
        })
    }

    /// Makes `tree` a repository with this history, and leaves its files alone.
    pub fn lend_to(&self, tree: &Utf8Path) -> Result<Repository> {
        let fresh = Repository::init_opts(tree, RepositoryInitOptions::new().external_template(false))?;
        fresh.config()?.set_bool("core.autocrlf", false)?;
        let write = |name: &str, text: String| files::write(&tree.join(".git").join(name), text, false);
        write("objects/info/alternates", format!("{}\n", self.objects))?;
        write("HEAD", format!("{}\n", self.head))?;
        write("packed-refs", self.packed_tags())?;
        if !self.shallow.is_empty() {
            write("shallow", self.shallow.clone())?;
        }
        Ok(Repository::open(tree)?)
    }
}
