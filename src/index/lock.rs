//! A `pylock.toml`, in which uv names the files that it has chosen.

use std::collections::BTreeMap;

use camino::Utf8PathBuf;
use serde::Deserialize;

use crate::model::digest::Digest;
use crate::model::source::Url;

#[derive(Deserialize)]
pub struct Lock {
    #[serde(default)]
    pub packages: Vec<LockedPackage>,
}

#[derive(Deserialize)]
pub struct LockedPackage {
    pub name: String,
    #[serde(default)]
    pub version: String,
    #[serde(default)]
    pub wheels: Vec<File>,
    pub sdist: Option<File>,
}

#[derive(Deserialize)]
pub struct File {
    url: Option<String>,
    path: Option<Utf8PathBuf>,
    pub size: Option<u64>,
    #[serde(default)]
    hashes: BTreeMap<String, String>,
}

impl File {
    pub fn url(&self) -> Url {
        let of_path = || Some(url::Url::from_file_path(std::path::absolute(self.path.as_ref()?).ok()?).ok()?.into());
        Url::new(self.url.clone().or_else(of_path).unwrap_or_default())
    }

    pub fn sha256(&self) -> Option<Digest> {
        Digest::parse(self.hashes.get("sha256")?)
    }
}
