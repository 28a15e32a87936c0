//! What a launcher asks the scanner, and the answer.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

use crate::model::digest::Digest;
use crate::sys::files;

/// The names of files, by their folder. A relative folder starts at the command's.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Files(pub(super) BTreeMap<String, Vec<String>>);

impl Files {
    pub fn paths(&self) -> impl Iterator<Item = Utf8PathBuf> {
        self.0.iter().flat_map(|(folder, names)| names.iter().map(move |name| Utf8Path::new(folder).join(name)))
    }
}

impl FromIterator<Utf8PathBuf> for Files {
    fn from_iter<I: IntoIterator<Item = Utf8PathBuf>>(paths: I) -> Self {
        let mut folders = BTreeMap::<String, BTreeSet<String>>::new();
        for path in paths {
            let name = path.file_name().unwrap_or_default().to_owned();
            folders.entry(files::parent(&path).to_string()).or_default().insert(name);
        }
        Self(folders.into_iter().map(|(folder, names)| (folder, names.into_iter().collect())).collect())
    }
}

/// The state of a compile's sources and headers.
#[derive(Serialize, Deserialize)]
pub struct Includes {
    /// Changes whenever the preprocessor could see other text.
    pub digest: Digest,
    /// False if a file is gone, or if the assembler reads files of its own.
    pub is_complete: bool,
    /// The headers that the compiler skipped and did not list, if the query asked for them. The digest leaves them out.
    pub skipped: Files,
}

#[derive(Serialize, Deserialize)]
pub struct Query<'a> {
    pub cwd: Utf8PathBuf,
    pub search_path: Vec<String>,
    pub read: Cow<'a, Files>,
    pub wants_skipped: bool,
}
