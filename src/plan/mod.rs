//! Decides the steps of a build from a profile, facts and options. It reads and changes nothing.

mod builders;
mod check;
mod environment;
mod fetch;
pub mod install;
mod installer;
pub mod layout;
mod repack;
pub mod script;
mod source;
mod stand_ins;
mod steps;
mod toolkit;
mod venv;

use std::collections::BTreeMap;

use camino::Utf8PathBuf;

pub use self::builders::{has_wheels, installs};
pub use self::environment::{for_probe as probe_environment, is_input, without_governor};
use self::layout::Folders;
pub use self::repack::sheet;
use crate::error::Result;
use crate::host::compilers::Compilers;
use crate::host::modules::Modules;
use crate::host::{Programs, Toolkit};
use crate::model::arch::{Arch, Target};
use crate::model::budget::Budget;
use crate::model::component::Component;
use crate::model::digest::Digest;
use crate::model::env::Variables;
use crate::model::record::Built;
use crate::model::secrets::Secrets;
use crate::model::server::Server;
use crate::model::step::Step;
use crate::profile::Profile;
use crate::python::project::Project;

/// All that a plan is made from.
pub struct Context {
    pub profile: Profile,
    pub portable: Portable,
    /// What a lock or record pins, by component.
    pub pinned: BTreeMap<String, Built>,
    pub target: Target,
    pub budget: Budget,
    pub folders: Folders,
    pub python: Python,
    /// `None` for the CPU, and in a plan for a host that lacks it.
    pub toolkit: Option<Toolkit>,
    /// Those in this machine, if a check has a kernel to run.
    pub gpus: Vec<Arch>,
    pub programs: Programs,
    /// This program, to be put in front of the compilers. A plain script does without.
    pub launcher: Option<Utf8PathBuf>,
    /// The shell's variables that are allowed into a build.
    pub shell: Variables,
    pub modules: Modules,
    pub secrets: Secrets,
    pub servers: Vec<Server>,
    pub repair: bool,
    pub is_cache_read_only: bool,
    /// What `--env` gives.
    pub overrides: Variables,
    pub index: Index,
    pub keep_going: bool,
    /// By component.
    pub facts: BTreeMap<String, Facts>,
}

/// The profile and `--env` as a record holds them: with no secret, and no folder of this host's.
pub struct Portable {
    pub profile: Profile,
    pub overrides: Variables,
}

pub struct Python {
    pub executable: Utf8PathBuf,
    pub version: String,
    /// `None` if there is no such interpreter.
    pub headers: Option<Utf8PathBuf>,
}

/// Where Python packages may come from.
#[derive(Clone, Copy, Debug, Default)]
pub struct Index {
    pub offline: bool,
    /// The site's pip is set to use its folders of wheels alone.
    pub disabled: bool,
}

#[derive(Clone, Default)]
pub struct Facts {
    pub compilers: Compilers,
    /// The state of a source that is on this machine.
    pub contents: Option<Digest>,
    /// The same, less what says where it is.
    pub state: Option<Digest>,
    /// `None` until the source is in the work folder.
    pub project: Option<Project>,
}

impl Context {
    fn is_script(&self) -> bool {
        self.launcher.is_none()
    }

    fn facts(&self, component: &Component) -> &Facts {
        &self.facts[&component.name]
    }
}

/// The step that downloads a component's Python packages, if it has any.
pub fn packages(context: &Context, component: &Component) -> Option<Step> {
    steps::Planner::new(context, component).packages()
}

/// Every step, each after those whose results it uses.
pub fn steps(context: &Context) -> Result<Vec<Step>> {
    let mut all = Vec::new();
    for component in &context.profile.components {
        all.extend(steps::Planner::new(context, component).steps()?);
    }
    Ok(all)
}
