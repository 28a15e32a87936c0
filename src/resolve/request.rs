//! What the user typed, and nothing else.

use std::num::NonZeroUsize;

use camino::Utf8PathBuf;
use serde::{Deserialize, Serialize};

use crate::index::InstallerOptions;
use crate::model::env::Variables;
use crate::model::source::Patch;
use crate::model::tools::Tools;
use crate::workspace::layout::Folders;

#[derive(Clone, Default)]
pub struct Request {
    pub against: Option<Utf8PathBuf>,
    pub arch: Option<String>,
    pub python: Option<String>,
    pub toolkit: Option<Utf8PathBuf>,
    /// The versions of `--tool`.
    pub tools: Tools,
    /// The variables of `--set`.
    pub settings: Variables,
    pub env: Variables,
    pub sources: Variables,
    pub changes: Changes,
    pub installer: InstallerOptions,
    /// The folders and URLs of `--site`.
    pub sites: Vec<String>,
    pub only: Vec<String>,
    pub jobs: Option<NonZeroUsize>,
    pub memory: Option<u64>,
    pub folders: Folders,
    pub switches: Switches,
    pub modules: Vec<String>,
    pub distcc: Option<String>,
    /// Axes of a matrix, over the profile's.
    pub matrix: Vec<(String, Vec<String>)>,
}

/// What `--patch`, `--with` and `-C` give a package that has no profile of the user's.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Changes {
    pub patches: Vec<Patch>,
    #[serde(rename = "with")]
    pub requires: Vec<String>,
    /// The back end's settings, each as `KEY=VALUE`.
    #[serde(rename = "config-settings")]
    pub settings: Vec<String>,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.patches.is_empty() && self.requires.is_empty() && self.settings.is_empty()
    }
}

#[derive(Clone, Copy, Default)]
#[expect(clippy::struct_excessive_bools, reason = "these are switches")]
pub struct Switches {
    pub update: bool,
    pub locked: bool,
    pub offline: bool,
    pub keep_going: bool,
    pub force: bool,
    pub repair: bool,
    pub provision: bool,
    pub no_compiler_cache: bool,
    pub no_deps: bool,
    pub no_fix: bool,
    pub drop_targets: bool,
    /// `None` unless the command is `add`.
    pub adding: Option<Adding>,
}

/// Why `add` builds a package.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Adding {
    /// The user has named it.
    Package,
    /// Another package requires it, and it has no wheel.
    Dependency,
}

/// The command that asks, which decides what the host must have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Build,
    /// This often runs on a login node, which has no GPU and no toolkit.
    Fetch,
    Install,
    Plan,
    Script,
}
