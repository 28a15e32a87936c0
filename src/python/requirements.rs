//! The files of this host that lines of requirements name.

use std::collections::BTreeSet;

use camino::Utf8Path;

use crate::error::{Error, Result};
use crate::model::digest::Digest;
use crate::model::requirement::{self, Line, Requirement, file_url_path};
use crate::sys::files;
use crate::sys::hashing::DigestCache;
use crate::sys::tree::{Listing, Visit};

/// The requirement files that some lines name, those that they name, and the packages in local files and folders.
#[derive(Clone, Debug)]
pub struct LocalFiles {
    pub digest: Digest,
    /// Whether a package is built from a folder.
    pub has_folders: bool,
}

impl LocalFiles {
    /// Relative paths start at `tree`.
    pub fn read<'a>(
        tree: &Utf8Path,
        requires: impl Iterator<Item = &'a String>,
        digests: &DigestCache,
    ) -> Result<Self> {
        let mut lines: Vec<_> = requires.map(|line| (tree.to_owned(), line.clone())).collect();
        let (mut seen, mut parts, mut has_folders) = (BTreeSet::new(), Vec::new(), false);
        while let Some((folder, line)) = lines.pop() {
            let mut package = None;
            match Line::parse(&line) {
                Line::File { path: name, .. } => {
                    let path = files::resolve(&folder.join(name))?;
                    let text = fs_err::read(&path).map_err(|error| {
                        Error::input(format!("cannot read the requirements in {name}"))
                            .note(error)
                            .help("its path starts at the top of the source")
                    })?;
                    if seen.insert(path.clone()) {
                        let inner = requirement::lines(&text).into_iter();
                        lines.extend(inner.map(|line| (files::parent(&path).to_owned(), line)));
                        parts.push(Digest::of(text).to_string());
                    }
                }
                Line::FindLinks(place) => {
                    let wheels = file_url_path(place).unwrap_or_else(|| folder.join(place));
                    for file in files::matching(&wheels, "*").iter().filter(|path| path.is_file()) {
                        parts.push(digests.digest(file)?.to_string());
                    }
                }
                Line::Editable(place) => package = Requirement::parse(place).path(),
                Line::Package(requirement) => package = requirement.path(),
                Line::Option { .. } => {}
            }
            match package.map(|path| tree.join(path)) {
                Some(path) if path.is_dir() => {
                    has_folders = true;
                    let listing = Listing::read_with(&path, digests, |path, _| skip_build_products(path))?;
                    parts.push(listing.digest().to_string());
                }
                Some(path) if path.is_file() => parts.push(digests.digest(&path)?.to_string()),
                _ => {}
            }
        }
        Ok(Self { digest: Digest::of_parts(parts), has_folders })
    }
}

/// An installer builds in the folder itself.
fn skip_build_products(path: &Utf8Path) -> Visit {
    let is_product =
        matches!(path.file_name(), Some("build" | "__pycache__" | ".venv")) || path.extension() == Some("egg-info");
    if is_product { Visit::Skip } else { Visit::Keep }
}
