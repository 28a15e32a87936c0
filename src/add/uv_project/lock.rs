//! Reads `uv.lock`, which only uv writes.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};
use pep440_rs::Version;
use serde::Deserialize;

use crate::add::spec::Spec;
use crate::error::{Error, Result};
use crate::model::against::Against;

#[derive(Deserialize)]
pub struct Lock {
    #[serde(skip)]
    project: Utf8PathBuf,
    #[serde(default, rename = "package")]
    packages: Vec<Locked>,
}

#[derive(Deserialize)]
struct Locked {
    name: String,
    version: Option<String>,
    source: BTreeMap<String, String>,
    #[serde(default)]
    dependencies: Vec<Dependency>,
}

#[derive(Deserialize)]
struct Dependency {
    name: String,
}

impl Lock {
    pub(super) fn read(project: &Utf8Path) -> Result<Self> {
        let path = project.join("uv.lock");
        let lock = toml::from_str(&fs_err::read_to_string(&path)?).map_err(|error| {
            Error::input(format!("cannot read {path}")).note(error).help("remove it, and run `uv lock`")
        })?;
        Ok(Self { project: project.to_owned(), ..lock })
    }

    /// A lock may have another version for each platform.
    fn named(&self, name: &str) -> impl Iterator<Item = &Locked> {
        self.packages.iter().filter(move |package| package.name == name)
    }

    pub fn has(&self, name: &str) -> bool {
        self.named(name).next().is_some()
    }

    /// The version without what a build has added to it.
    pub fn version(&self, name: &str) -> Option<Version> {
        self.named(name).filter_map(|package| package.version.as_ref()?.parse().ok()).max().map(Version::without_local)
    }

    pub fn dependencies(&self, name: &str) -> impl Iterator<Item = &str> {
        self.named(name).flat_map(|package| &package.dependencies).map(|dependency| dependency.name.as_str())
    }

    /// Holds a package of the index to the lock's version, or to the lock's commit if the project takes it from git.
    pub fn pin(&self, spec: &mut Spec) -> Result<()> {
        let name = spec.package.name.clone();
        let git = self.named(&name).next().and_then(|package| package.source.get("git"));
        let url = git.filter(|_| spec.package.wanted().is_some_and(|wanted| wanted.specifiers().is_empty()));
        if let Some(mut url) = url.and_then(|url| url::Url::parse(url).ok()) {
            let folder = url
                .query_pairs()
                .find(|(key, _)| key == "subdirectory")
                .map(|(_, folder)| format!("#subdirectory={folder}"));
            let commit = url.fragment().unwrap_or("HEAD").to_owned();
            url.set_query(None);
            url.set_fragment(None);
            spec.package = Spec::parse(&format!("{name} @ git+{url}@{commit}{}", folder.unwrap_or_default()))?.package;
        }
        spec.package.preferred = self.version(&name);
        Ok(())
    }

    /// The version of each package that the environment has yet to get, except those that are being built.
    pub fn constraints(&self, against: &Against, built: &[String]) -> Vec<String> {
        let is_alone = |own: &&Locked| self.named(&own.name).count() == 1;
        let is_open = |own: &&Locked| !against.packages.contains_key(&own.name) && !built.contains(&own.name);
        let from_index = self.packages.iter().filter(|own| own.source.contains_key("registry"));
        let open = from_index.filter(is_open).filter(is_alone);
        open.filter_map(|own| Some(format!("{}=={}", own.name, own.version.as_ref()?))).collect()
    }

    /// The packages whose wheels are named by a path that leads nowhere, as in a new clone.
    pub fn lost_wheels(&self) -> Vec<String> {
        let is_lost = |own: &&Locked| own.source.get("path").is_some_and(|path| !self.project.join(path).exists());
        self.packages.iter().filter(is_lost).map(|package| package.name.clone()).collect()
    }

    /// The folders of the packages that are used in place, as a workspace's members are.
    pub(super) fn folders(&self) -> impl Iterator<Item = Utf8PathBuf> {
        let folders = self.packages.iter().filter_map(|own| own.source.get("editable").or(own.source.get("virtual")));
        folders.map(|folder| self.project.join(folder))
    }
}
