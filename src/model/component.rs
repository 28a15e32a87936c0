//! One thing to build, with its variables filled in. Records hold these, so their fields are a stored format.

use std::sync::Arc;

use camino::{Utf8Component, Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

use super::compiler::{CompilerChoice, Enforced, Flags, Precompile};
use super::costs::Costs;
use super::digest::Digest;
use super::env::Variables;
use super::feature::Feature;
use super::fix::Fix;
use super::source::{Builder, Edit, Patch, Source, Url};
use super::versions::Compatibility;
use crate::error::Error;

/// The name of torch as a package, as a component, and as the variable that holds its version.
pub const TORCH: &str = "torch";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Component {
    pub name: String,
    /// Says which versions of the component have really been built.
    #[serde(skip)]
    pub status: Option<String>,
    pub source: Source,
    /// Where in the source the project is.
    pub subfolder: Option<Utf8PathBuf>,
    pub needs: Vec<String>,
    pub requires: Vec<String>,
    pub downloads: Vec<Download>,
    /// What the component's build downloads by itself.
    pub network: Option<String>,
    pub patches: Vec<Patch>,
    pub edits: Vec<Edit>,
    /// What earlier failures have called for. A resolved build has them among its other settings too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fixes: Vec<Fix>,
    /// Shell commands that change the source.
    pub prepare: Vec<String>,
    pub hipify: bool,
    /// With `None`, the builder is chosen from the source's files.
    pub builder: Option<Builder>,
    pub args: Vec<String>,
    pub script: Option<String>,
    pub env: Variables,
    #[serde(skip)]
    pub compiler: Option<CompilerChoice>,
    #[serde(default, skip_serializing_if = "Flags::is_empty")]
    pub flags: Flags,
    #[serde(default, skip_serializing_if = "Enforced::is_empty")]
    pub enforced: Enforced,
    pub precompile: Vec<Precompile>,
    /// Costs change the order of the jobs and not what is built, so they are not recorded.
    #[serde(skip)]
    pub costs: Arc<Costs>,
    pub wheel: WheelSettings,
    pub check: Checks,
    /// Features are checked, and change nothing that is built, so they are not recorded.
    #[serde(skip)]
    pub features: Vec<Feature>,
    #[serde(skip)]
    pub compatibility: Option<Compatibility>,
    /// Upstream's variables, each with the search path that it stands for. A resolved build has them in `env`.
    #[serde(skip)]
    pub search_paths: Variables,
    pub host: HostNeeds,
    pub allow_spaces: bool,
}

/// A file that upstream would download during its build.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Download {
    pub url: Url,
    pub sha256: Digest,
    /// The file's path in the source.
    pub to: Utf8PathBuf,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct WheelSettings {
    /// Where the build leaves its wheels, if not in `dist`.
    pub folder: Option<Utf8PathBuf>,
    pub pack: Option<Pack>,
    pub local_version: Option<String>,
    /// Packages that the wheel requires at exactly the version that it was built with.
    pub pin: Vec<String>,
    /// What the wheel needs at run time, and its project does not declare.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub requires: Vec<String>,
    /// Packages whose modules this wheel provides under its own name, as Pillow-SIMD does for Pillow.
    pub replaces: Vec<String>,
}

/// Loose files that become a wheel.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pack {
    pub name: String,
    pub version: String,
    pub files: Vec<String>,
    /// The folder in the wheel that gets the files.
    pub into: Option<Utf8PathBuf>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Checks {
    pub imports: Imports,
    pub gpu_code: GpuCode,
    /// Python code that runs a kernel, for where a GPU of one of the targets is present.
    pub kernel: Option<String>,
    /// Shell commands.
    pub commands: Vec<String>,
}

/// What a component asks of the host.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct HostNeeds {
    pub libraries: Vec<String>,
    /// Versions, as in `>=3.9,<3.14`.
    pub python: Option<String>,
    pub disk: Option<u64>,
    /// The memory that compiling the largest file needs.
    pub memory: Option<u64>,
    /// The oldest major version. A record holds the compiler itself, and so needs neither this nor the next.
    #[serde(skip)]
    pub gcc: Option<u64>,
    /// Whether the toolkit must have the minor version of torch's, too.
    #[serde(skip)]
    pub same_toolkit: bool,
}

/// What follows if a wheel lacks code for a target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum GpuCode {
    Required,
    /// No profile says whether the project has kernels, so its source and its wheel must tell.
    #[default]
    Expected,
    Unchecked,
}

/// The modules that must import before a wheel is published.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Imports {
    Named(Vec<String>),
    /// The top-level modules that the wheel holds.
    #[default]
    FromWheel,
}

impl Imports {
    pub const NONE: Self = Self::Named(Vec::new());
}

impl Component {
    /// Turns its fixes into ordinary settings.
    pub fn apply_fixes(&mut self) {
        for fix in &self.fixes {
            self.requires.extend_from_slice(&fix.requires);
            self.wheel.requires.extend_from_slice(&fix.dependencies);
            self.env.extend(fix.env.clone());
            self.host.libraries.extend_from_slice(&fix.libraries);
            // The user may have mended a local folder since.
            self.edits.extend(fix.edits.iter().map(|edit| Edit { is_optional: true, ..edit.clone() }));
        }
    }

    pub fn with_fixes_applied(&self) -> Self {
        let mut fixed = self.clone();
        fixed.apply_fixes();
        fixed
    }

    /// A project that has no profile.
    pub fn new(name: &str, source: Source) -> Self {
        Self {
            name: name.to_owned(),
            status: None,
            source,
            subfolder: None,
            needs: Vec::new(),
            requires: Vec::new(),
            downloads: Vec::new(),
            network: None,
            patches: Vec::new(),
            edits: Vec::new(),
            fixes: Vec::new(),
            prepare: Vec::new(),
            hipify: false,
            builder: None,
            args: Vec::new(),
            script: None,
            env: Variables::new(),
            compiler: None,
            flags: Flags::default(),
            enforced: Enforced::default(),
            precompile: Vec::new(),
            costs: Arc::default(),
            wheel: WheelSettings::default(),
            check: Checks::default(),
            features: Vec::new(),
            compatibility: None,
            search_paths: Variables::new(),
            host: HostNeeds::default(),
            allow_spaces: true,
        }
    }

    /// Whether its source is files, and not a ready package.
    pub fn has_tree(&self) -> bool {
        !self.source.is_wheel() && !matches!(self.source, Source::Published(_))
    }

    pub fn compiles(&self) -> bool {
        self.has_tree() && self.builder != Some(Builder::Nothing)
    }

    pub fn needs_git(&self) -> bool {
        matches!(self.source, Source::Remote(super::source::Remote::Git { .. })) || !self.patches.is_empty()
    }

    /// The project's folder in one of the copies of its source.
    pub fn project_in(&self, tree: &Utf8Path) -> Utf8PathBuf {
        self.subfolder.as_ref().map_or_else(|| tree.to_owned(), |subfolder| tree.join(subfolder))
    }

    /// Whether its wheel works only with the torch that it was built against.
    pub fn extends_torch(&self) -> bool {
        self.wheel.pin.iter().any(|name| normalise(name) == TORCH)
    }

    /// The error for a package in `wheel.pin` that the build's environment does not have.
    pub fn lacks_pin(&self, package: &str) -> Error {
        Error::input(format!("`wheel.pin` names {package}, and {} is built without it", self.name))
            .help("add it to the component's `requires` or `needs`, or take it out of `pin`")
    }

    /// Calls `change` on each text that may name a folder, and tells it whether that text is shell code.
    pub fn change_texts(&mut self, mut change: impl FnMut(&mut String, bool)) {
        let replacements =
            self.edits.iter_mut().flat_map(|edit| [&mut edit.find, &mut edit.replace]).chain(&mut self.check.kernel);
        for text in self.requires.iter_mut().chain(&mut self.args).chain(self.env.values_mut()).chain(replacements) {
            change(text, false);
        }
        for code in self.prepare.iter_mut().chain(&mut self.script).chain(&mut self.check.commands) {
            change(code, true);
        }
    }
}

pub fn fits_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_.".contains(c)
}

/// Whether `text` can name a component or a package, and so a folder.
pub fn is_name(text: &str) -> bool {
    !text.is_empty() && !text.starts_with(['.', '-']) && text.chars().all(fits_name)
}

/// Whether a path stays inside the folder that it is joined to.
pub fn is_inside(path: &Utf8Path) -> bool {
    path.components().all(|part| matches!(part, Utf8Component::Normal(_) | Utf8Component::CurDir))
}

/// A package's name as indexes compare it.
pub fn normalise(name: &str) -> String {
    name.split(['-', '_', '.']).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-").to_lowercase()
}
