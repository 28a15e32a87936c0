//! What the user asked for, before the host has been looked at.

use std::num::NonZeroUsize;
use std::sync::Arc;

use camino::{Utf8Path, Utf8PathBuf};

use super::resolved::{Provisioned, Switches};
use super::template_facts;
use crate::error::{Error, Result};
use crate::model::against::{Against, TORCH, Torch};
use crate::model::component::Component;
use crate::model::env::Variables;
use crate::model::profile::{Profile, Settings};
use crate::model::record::{LockFile, Record, migrate};
use crate::model::source::Source;
use crate::model::tools::Tools;
use crate::profile::{self, Draft, Located};
use crate::python::interpreter::Interpreters;
use crate::source::folder;
use crate::sys::env;
use crate::toolchain::downloaded::Downloaded;
use crate::wheel;
use crate::workspace::layout::Folders;

#[derive(Clone, Default)]
#[expect(clippy::struct_excessive_bools, reason = "these are switches")]
pub struct Request {
    pub profile: Arc<Draft>,
    pub against: Option<Arc<Against>>,
    pub arch: Option<String>,
    pub python: Option<String>,
    /// Shared with the request's copies, since choosing a toolchain resolves the build more than once.
    pub interpreters: Interpreters,
    pub toolkit: Option<Utf8PathBuf>,
    /// The versions of `--tool`.
    pub tools: Tools,
    /// `None` until the toolchain has been chosen.
    pub provisioned: Option<Arc<Provisioned>>,
    /// The variables of `--set`.
    pub settings: Variables,
    pub env: Variables,
    pub sources: Variables,
    pub only: Vec<String>,
    pub jobs: Option<NonZeroUsize>,
    pub memory: Option<u64>,
    pub folders: Folders,
    pub switches: Switches,
    pub compiler_cache: bool,
    pub locked: bool,
    pub modules: Vec<String>,
    pub distcc: Option<String>,
    /// Axes of a matrix, over the profile's.
    pub matrix: Vec<(String, Vec<String>)>,
    /// The record to reproduce, which pins sources and packages.
    pub record: Option<Box<Record>>,
    /// Whether that record was changed, so that its wheels are new ones.
    pub is_variant: bool,
    /// Whether the command only looks at the host, and so must download no Python.
    pub only_looks: bool,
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

impl Request {
    pub fn profile_settings(&self) -> Result<Settings> {
        template_facts::settings(&self.profile, &self.settings)
    }

    pub fn toolchain(&self) -> Option<&Downloaded> {
        self.provisioned.as_ref()?.toolchain.as_ref()
    }

    pub fn torch(&self) -> Option<&Torch> {
        self.against.as_ref()?.torch.as_ref()
    }

    /// The same request, with `record` in place of its profile.
    pub fn with_record(self, record: Record) -> Self {
        Self { profile: Draft::of_record(&record).into(), record: Some(record.into()), ..self }
    }

    /// Puts `--source` and `--only` over the profile.
    pub fn narrow(&self, profile: &mut Profile) -> Result<()> {
        for (name, place) in &self.sources {
            let (component, Located { mut source, subfolder }) =
                (profile.component_mut(name)?, profile::locate(place)?);
            // The project's own folder may be given, as it was to the build that a record is of.
            if let (Source::Path(path), Some(inside), None) = (&mut source, &component.subfolder, &subfolder)
                && path.ends_with(inside)
                && !path.join(inside).exists()
            {
                inside.iter().for_each(|_| _ = path.pop());
            }
            (component.source, component.subfolder) = (source, subfolder.or(component.subfolder.take()));
        }
        // The environment's torch stands for the published one.
        let is_replaced = |component: &Component| {
            self.torch().is_some() && component.name == TORCH && matches!(component.source, Source::Published(_))
        };
        if profile.components.extract_if(.., |component| is_replaced(component)).count() > 0 {
            profile.components.iter_mut().for_each(|component| component.needs.retain(|need| need != TORCH));
        }
        if self.only.is_empty() { Ok(()) } else { profile.keep_only(&self.only) }
    }

    /// Gives a folder that has no profile the git checkout around it, since pip builds in place and so sees all of that.
    pub fn widen(&self, profile: &mut Profile, lock: Option<&LockFile>) {
        if self.profile.is_written() || self.record.is_some() || !self.sources.is_empty() {
            return;
        }
        for component in &mut profile.components {
            let is_locked_alone = lock
                .and_then(|lock| lock.record(&component.name))
                .is_some_and(|locked| migrate::lacks_checkout(&locked.component));
            let Source::Path(folder) = &component.source else { continue };
            let is_too_much =
                |top: &Utf8PathBuf| self.folders.all().contains(&top.as_path()) || *top == env::expand_home("~");
            if let Some(top) = folder::enclosing_checkout(folder).filter(|top| !is_too_much(top) && !is_locked_alone) {
                component.subfolder = component.project_in(folder).strip_prefix(&top).ok().map(Utf8Path::to_owned);
                component.source = Source::Path(top);
            }
        }
    }

    /// Fails if the component cannot be built from where its source is, in these folders.
    pub fn check(&self, component: &Component) -> Result<()> {
        let (name, work) = (&component.name, &self.folders.work);
        match &component.source {
            Source::Path(path) if !path.exists() => Err(Error::input(format!("the source of {name} is not at {path}"))
                .help(format!(
                    "correct its `path`, which starts at the profile's folder, or give --source {name}=PATH"
                ))),
            Source::Path(path)
                if path.starts_with(self.folders.components()) || self.folders.all().contains(&path.as_path()) =>
            {
                Err(Error::input(format!("the source of {name} is in a folder that wheelkiln writes to: {path}"))
                    .help("copy it elsewhere, or choose other folders with --work, --out and --cache"))
            }
            Source::Path(path) if component.source.is_wheel() && path.is_file() => wheel::check_shape(path),
            _ if !component.allow_spaces && component.has_tree() && work.as_str().contains(char::is_whitespace) => {
                Err(Error::input(format!("{name} cannot be built in a folder with spaces in its path"))
                    .note(format!("the work folder is {work}"))
                    .help("choose another with --work DIR; the wheels can still go anywhere"))
            }
            _ => Ok(()),
        }
    }
}
