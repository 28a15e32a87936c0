//! A build with every choice made. Nothing changes it afterwards.

use std::collections::BTreeMap;
use std::sync::Arc;

use camino::{Utf8Path, Utf8PathBuf};
use pep440_rs::Version;

use super::build_env::BuildEnv;
use super::draft::{BuildKind, Draft};
use super::recorded::Recorded;
use super::request::Switches;
use crate::error::Error;
use crate::event::Events;
use crate::host::modules::Modules;
use crate::index::PipSettings;
use crate::model::against::{Against, Torch};
use crate::model::arch::{Arch, Gpu, Target};
use crate::model::budget::Budget;
use crate::model::compiler::CudaClang;
use crate::model::component::Component;
use crate::model::digest::Digest;
use crate::model::env::Variables;
use crate::model::input::Input;
use crate::model::profile::Profile;
use crate::model::record::{Built, LockFile, Pin};
use crate::model::secrets::Secrets;
use crate::model::server::Server;
use crate::model::source::Source;
use crate::model::tools::{Tool, Tools};
use crate::profile::Package;
use crate::python::interpreter;
use crate::source::{Cache, FILES};
use crate::sys::env;
use crate::toolchain::Toolkit;
use crate::toolchain::compilers::Compilers;
use crate::toolchain::downloaded::Downloaded;
use crate::toolchain::programs::Programs;
use crate::workspace::cache;
use crate::workspace::layout::Folders;

#[derive(Clone)]
pub struct Resolved {
    /// Other modules ask [`Self::env`].
    pub(super) against: Option<Arc<Against>>,
    pub kind: BuildKind,
    /// The package that the profile was chosen for.
    pub package: Option<Package>,
    pub(super) fetched: Option<(Source, Pin)>,
    pub profile: Profile,
    /// The torch that is extended, if it is installed or given as a file.
    pub ready_torch: Option<Torch>,
    /// The variables of `--env`.
    pub overrides: Variables,
    pub recorded: Recorded,
    /// The lock that `--locked` holds the build to.
    pub lock: Option<LockFile>,
    /// What a lock or record pins, by component.
    pub pinned: BTreeMap<String, Built>,
    pub switches: Switches,
    pub target: Target,
    pub budget: Budget,
    pub servers: Vec<Server>,
    pub folders: Folders,
    pub is_cache_read_only: bool,
    pub python: Python,
    pub pip: PipSettings,
    /// A digest of the site's constraints on packages, if it has any.
    pub constraints: Option<Digest>,
    /// `None` for the CPU, and in a plan for a host that lacks the toolkit.
    pub toolkit: Option<Toolkit>,
    /// The user named the toolkit's folder, so `--provision` neither replaces it nor adds to it.
    pub keeps_toolkit: bool,
    /// The compilers of each component, by its name.
    pub compilers: BTreeMap<String, Compilers>,
    /// Compiles CUDA in nvcc's place, if that was asked for.
    pub cuda_clang: Option<CudaClang>,
    pub programs: Programs,
    pub provisioned: Provisioned,
    /// The GPUs installed in this machine. Detected only when a check needs to run a kernel.
    pub gpus: Vec<Arch>,
    /// The shell's variables that are allowed into a build.
    pub shell: Variables,
    pub modules: Modules,
    pub secrets: Secrets,
    /// What the host lacks. The doctor reports these problems and the warnings together with its own.
    pub problems: Vec<Error>,
    pub warnings: Vec<String>,
}

/// What has been downloaded for a build.
#[derive(Clone, Default)]
pub struct Provisioned {
    pub toolchain: Option<Downloaded>,
    /// Programs such as uv and ccache, which no record pins.
    pub helpers: Option<Downloaded>,
    /// A downloaded interpreter to build for.
    pub python: Option<Utf8PathBuf>,
    /// What a command that downloads nothing has found still to be downloaded.
    pub pending: Vec<String>,
    /// The tools that will replace the host's, as far as they have been chosen.
    pub planned: Tools,
}

impl Provisioned {
    /// The version of a tool that will replace the host's, until that tool is here to be examined.
    pub fn awaited(&self, tool: Tool) -> Option<&Version> {
        self.planned.get(&tool).filter(|_| self.toolchain.is_none())
    }

    pub fn awaited_toolkit(&self, gpu: Gpu) -> Option<&Version> {
        self.awaited([Tool::Cuda, Tool::Rocm].into_iter().find(|tool| tool.gpu() == Some(gpu))?)
    }

    /// The cache of sources, for the stages before a build is resolved.
    pub fn source_cache(&self, draft: &Draft, events: &Events) -> Cache {
        let cache = self.cache(&draft.request.folders, draft.request.switches, draft.pip_settings(), events);
        Cache { python: draft.against.as_ref().map(|against| against.python()), ..cache }
    }

    /// Uses the host's git and uv, or else the downloaded ones.
    fn cache(&self, folders: &Folders, switches: Switches, pip: PipSettings, events: &Events) -> Cache {
        let downloaded = |name| Some(self.helpers.as_ref()?.programs().join(name)).filter(|path| path.exists());
        let program = |name| env::program(name).or_else(|| downloaded(name));
        Cache {
            // A read-only cache serves with no network. With one, whatever is new needs a place.
            root: if switches.offline { folders.cache.clone() } else { cache::writable(folders, FILES) },
            offline: switches.offline,
            git: program("git").unwrap_or("git".into()),
            uv: program("uv"),
            python: None,
            pip,
            constraints: Vec::new(),
            events: events.clone(),
        }
    }
}

#[derive(Clone)]
pub struct Python {
    pub executable: Utf8PathBuf,
    pub version: String,
    /// `None` if the host has no such interpreter.
    pub headers: Option<Utf8PathBuf>,
}

impl Python {
    pub fn is_free_threaded(&self) -> bool {
        self.headers.as_deref().is_some_and(interpreter::is_free_threaded)
    }

    /// As in `3.13`, or `3.13t` if it is free-threaded.
    pub fn minor_version(&self) -> String {
        interpreter::minor_version(&self.version) + if self.is_free_threaded() { "t" } else { "" }
    }

    /// The interpreter as an input of a step.
    pub fn as_input(&self) -> (Input, String) {
        (Input::Python, format!("{} at {}", self.version, self.executable))
    }
}

impl Resolved {
    /// `name` is that of a step's component.
    pub fn component(&self, name: &str) -> &Component {
        self.profile
            .components
            .iter()
            .find(|component| component.name == name)
            .expect("steps are planned from the profile")
    }

    pub fn env(&self, component: &Component) -> BuildEnv<'_> {
        match (&self.against, self.pinned.get(&component.name)) {
            (Some(against), _) => BuildEnv::Over(against),
            (None, Some(built)) if !built.against.is_empty() => BuildEnv::Restored(&built.against),
            _ => BuildEnv::Own,
        }
    }

    /// The state of a package's source that its profile was chosen by.
    pub fn fetched(&self, component: &Component) -> Option<&Pin> {
        self.fetched.as_ref().filter(|(source, _)| *source == component.source).map(|(_, pin)| pin)
    }

    /// The user's own folder, if the build is editable.
    pub fn in_place<'a>(&self, component: &'a Component) -> Option<&'a Utf8Path> {
        match (self.kind, &component.source) {
            (BuildKind::Editable { .. }, Source::Path(folder)) => Some(folder),
            _ => None,
        }
    }

    /// The package's extras, whose requirements go into the user's environment too.
    pub fn extras(&self) -> Option<&str> {
        self.package.as_ref()?.extras.as_deref()
    }

    pub fn source_cache(&self, events: &Events) -> Cache {
        let python = self.python.headers.is_some().then(|| self.python.executable.clone());
        Cache { python, ..self.provisioned.cache(&self.folders, self.switches, self.pip.clone(), events) }
    }
}
