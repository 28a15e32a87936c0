//! Reads a commit's submodules without checking it out.

use std::io::Write;
use std::path::Path;

use camino::Utf8PathBuf;
use git2::{Config, FileMode, Oid, Repository};

use crate::error::Result;
use crate::model::source::Url;

/// One repository of a source, at its place in the whole tree.
pub struct Module {
    pub path: Utf8PathBuf,
    pub url: Url,
    pub commit: Oid,
}

impl Module {
    pub fn top(url: &Url, commit: Oid) -> Self {
        Self { path: Utf8PathBuf::new(), url: url.clone(), commit }
    }
}

/// The direct submodules of `parent`, whose objects are in `repository`.
pub fn of(repository: &Repository, parent: &Module) -> Result<Vec<Module>> {
    let tree = repository.find_commit(parent.commit)?.tree()?;
    let Some(listing) = tree.get_name(".gitmodules") else {
        return Ok(Vec::new());
    };
    // libgit2 reads this format from files only.
    let mut file = tempfile::NamedTempFile::new()?;
    file.write_all(repository.find_blob(listing.id())?.content())?;
    let config = Config::open(file.path())?;

    let mut modules = Vec::new();
    config.entries(Some(r"^submodule\..*\.path$"))?.for_each(|entry| {
        let name = String::from_utf8_lossy(entry.name_bytes());
        let setting = |key: &str| config.get_string(&format!("{}{key}", name.trim_end_matches("path"))).ok();
        // `.gitmodules` often still lists submodules that the tree has lost.
        if let (Some(path), Some(url)) = (setting("path"), setting("url"))
            && let Ok(link) = tree.get_path(Path::new(&path))
            && link.filemode() == i32::from(FileMode::Commit)
            && !path.split('/').any(|part| part == "..")
            && setting("update").as_deref() != Some("none")
        {
            modules.push(Module { path: parent.path.join(path), url: resolve(&parent.url, &url), commit: link.id() });
        }
    })?;
    Ok(modules)
}

/// A URL that starts with `./` or `../` is relative to the parent's.
fn resolve(parent: &Url, mut url: &str) -> Url {
    if !url.starts_with("./") && !url.starts_with("../") {
        return Url::new(url);
    }
    let mut base = format!("{}/", parent.with_credentials().trim_end_matches('/'));
    loop {
        if let Some(rest) = url.strip_prefix("./") {
            url = rest;
        } else if let Some(rest) = url.strip_prefix("../") {
            url = rest;
            base.pop();
            base.truncate(base.rfind(['/', ':']).map_or(0, |separator| separator + 1));
        } else {
            return Url::new(base + url);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn relative_urls_start_at_the_parents() {
        let cases = [
            ("https://example.org/a/top.git/", "../b.git", "https://example.org/a/b.git"),
            ("https://example.org/a/top", "../../c/b", "https://example.org/c/b"),
            ("git@example.org:top", "../b", "git@example.org:b"),
            ("/srv/top", "./b", "/srv/top/b"),
            ("/srv/top", "https://example.org/b", "https://example.org/b"),
        ];
        for (parent, url, resolved) in cases {
            assert_eq!(resolve(&Url::new(parent), url), Url::new(resolved));
        }
    }
}
