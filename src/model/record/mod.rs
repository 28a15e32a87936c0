//! A build's inputs, with nothing that varies from run to run. Wheels and locks hold these: it is a stored format.

pub mod migrate;

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::against::Installed;
use super::arch::Target;
use super::component::{Component, is_inside, is_name};
use super::digest::Digest;
use super::env::{self, Variables};
use super::source::{Remote, Source};
use super::tools::Toolchain;
use crate::error::{Error, Result};

pub const FORMAT: u32 = 1;
pub const RELEASE: &str = env!("CARGO_PKG_VERSION");
/// The record's name in a wheel's `.dist-info`, and beside a component's wheels in the work folder.
pub const FILE: &str = "wheelkiln-record.json";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub format: u32,
    pub target: Target,
    pub python: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub free_threaded: bool,
    pub modules: Vec<String>,
    /// The profile's `[env]`, which every component gets.
    pub env: Variables,
    /// What `--env` gave.
    pub overrides: Variables,
    pub repair: bool,
    /// The tools that were downloaded for the build.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provisioned: Option<Toolchain>,
    /// The components that the wheel was built against, in build order.
    pub needs: Vec<Built>,
    pub component: Built,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Built {
    /// The release of wheelkiln that first built it. Records of 0.1 have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wheelkiln: Option<String>,
    /// The component's table in the profile. A local source is recorded without its path.
    pub recipe: Component,
    pub source: Pin,
    /// Each tool's version line, as the tool prints it.
    pub toolchain: BTreeMap<String, String>,
    pub packages: Packages,
    /// What the build took from the user's environment.
    #[serde(default, skip_serializing_if = "Installed::is_empty")]
    pub against: Installed,
    /// The packages of the environment in which auditwheel ran.
    pub repair_packages: Packages,
    /// The wheels' digests, by file name. A wheel cannot hold its own digest, so the record in it has none for its component.
    pub wheels: BTreeMap<String, Digest>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Pin {
    /// A commit, or the digest of a file or folder.
    pub state: String,
    /// Whether the ref was a tag, which the build could see.
    pub is_tag: bool,
    /// That tag's name, for the key of a cached wheel. A record leaves it out, since its recipe has the ref.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tag: Option<String>,
    /// Commits, by path.
    pub submodules: BTreeMap<String, String>,
    #[serde(flatten)]
    pub extras: GitExtras,
}

/// What a git checkout got beyond the files of its commit.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GitExtras {
    /// The tags of the commit and its ancestors, by name. With `None` the build saw no history.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tags: Option<BTreeMap<String, Tag>>,
    /// Whether the files in Git LFS were fetched.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lfs: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tag {
    pub commit: String,
    /// The time of an annotated tag, by which `git describe` chooses between two on one commit.
    pub annotated: Option<i64>,
}

pub type Packages = BTreeMap<String, InstalledPackage>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InstalledPackage {
    pub version: String,
    /// A digest over the paths and digests of the package's files.
    pub sha256: Digest,
    /// The package came from a file or a URL, so no index can be asked for it.
    pub is_direct: bool,
}

/// The records of the components in an output folder, with the digests of their wheels.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LockFile {
    pub format: u32,
    pub records: Vec<Record>,
}

impl Record {
    /// `origin` names the bytes in an error. The bytes are untrusted.
    pub fn parse(bytes: &[u8], origin: &str) -> Result<Self> {
        let record: Self = parse(bytes, origin)?;
        record.check(origin).map(|()| record)
    }

    pub fn name(&self) -> &str {
        &self.component.recipe.name
    }

    /// The version of Python, as `--python` takes it.
    pub fn wanted_python(&self) -> String {
        self.python.clone() + if self.free_threaded { "t" } else { "" }
    }

    pub fn all(&self) -> impl Iterator<Item = &Built> {
        self.needs.iter().chain([&self.component])
    }

    /// Every field but the components.
    pub fn settings(&self) -> serde_json::Value {
        let Self {
            format,
            target,
            modules,
            env,
            overrides,
            repair,
            provisioned,
            python: _,
            free_threaded: _,
            needs: _,
            component: _,
        } = self;
        let python = self.wanted_python();
        let mut settings = serde_json::json!({
            "format": format, "target": target, "python": python, "modules": modules, "env": env, "overrides": overrides, "repair": repair,
        });
        if let Some(toolchain) = provisioned {
            settings["provisioned"] = serde_json::json!(toolchain);
        }
        settings
    }

    fn check(&self, origin: &str) -> Result<()> {
        let mut earlier = Vec::new();
        for built in self.all() {
            let Component { name, needs, env, .. } = &built.recipe;
            let fault = if earlier.contains(&name) || !needs.iter().all(|need| earlier.contains(&need)) {
                Some("its components are out of order")
            } else if !env.keys().chain(self.env.keys()).chain(self.overrides.keys()).all(|name| env::is_name(name)) {
                Some("it has a variable with no valid name")
            } else if self.python.parse::<pep440_rs::Version>().is_err() {
                Some("it names no version of Python")
            } else if !self.provisioned.iter().all(Toolchain::has_plain_names) {
                Some("a package of its toolchain has a name that could be no file's")
            } else {
                built.fault()
            };
            if let Some(fault) = fault {
                return Err(unusable(origin).note(format!("{fault}, at the component `{}`", name.escape_debug())));
            }
            earlier.push(name);
        }
        Ok(())
    }
}

impl Built {
    /// A prefix has no digest, so with no wheels the inputs are compared.
    pub fn has_same_products(&self, other: &Self) -> bool {
        self.wheels == other.wheels && (!self.wheels.is_empty() || to_json(self) == to_json(other))
    }

    fn fault(&self) -> Option<&'static str> {
        let recipe = &self.recipe;
        let pack = recipe.wheel.pack.as_ref();
        let mut paths: Vec<_> =
            recipe.edits.iter().chain(recipe.fixes.iter().flat_map(|fix| &fix.edits)).map(|edit| &edit.file).collect();
        paths.extend(recipe.downloads.iter().map(|download| &download.to));
        paths.extend(
            recipe.subfolder.iter().chain(&recipe.wheel.folder).chain(pack.and_then(|pack| pack.into.as_ref())),
        );
        match &recipe.source {
            Source::Embedded(files) => paths.extend(files.iter().map(|(path, _)| path)),
            Source::Path(path) => paths.push(path),
            _ => {}
        }
        let mut names = vec![&recipe.name];
        names.extend(self.packages.keys().chain(self.repair_packages.keys()).chain(self.wheels.keys()));
        names.extend(self.against.keys().chain(self.against.values()));
        names.extend(pack.iter().flat_map(|pack| [&pack.name, &pack.version]).chain(&recipe.wheel.local_version));
        let has_odd_ref = matches!(&recipe.source, Source::Remote(Remote::Git { reference: Some(name), .. })
            if name.starts_with('-') || name.contains(".."));

        if !paths.into_iter().all(|path| is_inside(path)) || has_odd_ref {
            Some("a path in it leaves the work folder")
        } else if !names.into_iter().all(|name| is_name(&name.replace(['+', '!'], "_"))) {
            Some("a name in it could be no file's")
        } else if !self.source.state.chars().all(|c| c.is_ascii_hexdigit()) {
            Some("its source's state is no commit or digest")
        } else {
            None
        }
    }
}

/// The requirements that make an installer take exactly these versions.
pub fn requirements(packages: &Packages) -> impl Iterator<Item = String> {
    let from_index = packages.iter().filter(|(_, package)| !package.is_direct);
    from_index.map(|(name, package)| format!("{name}=={}", package.version))
}

impl LockFile {
    pub fn parse(bytes: &[u8], origin: &str) -> Result<Self> {
        let lock: Self = parse(bytes, origin)?;
        lock.records.iter().try_for_each(|record| record.check(origin)).map(|()| lock)
    }

    pub fn record(&self, component: &str) -> Option<&Record> {
        self.records.iter().find(|record| record.name() == component)
    }
}

pub fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).expect("maps with text keys always serialise") + "\n"
}

fn parse<T: DeserializeOwned>(bytes: &[u8], origin: &str) -> Result<T> {
    #[derive(Deserialize)]
    struct Header {
        format: u32,
    }
    let damaged = |error: serde_json::Error| unusable(origin).note(error.to_string().escape_debug());
    match serde_json::from_slice(bytes).map_err(damaged)? {
        Header { format } if format > FORMAT => {
            Err(Error::input(format!("{origin} has format {format}, from a newer wheelkiln")).help("upgrade wheelkiln"))
        }
        _ => serde_json::from_slice(bytes).map_err(damaged),
    }
}

fn unusable(origin: &str) -> Error {
    Error::input(format!("{origin} cannot be used")).help("it is damaged, or was changed by hand: get it again")
}
