//! What the user asked for, before the host has been looked at.

use std::num::NonZeroUsize;

use camino::Utf8PathBuf;

use crate::error::{Error, Result};
use crate::model::component::Component;
use crate::model::env::Variables;
use crate::model::record::Record;
use crate::model::source::Source;
use crate::plan::layout::Folders;
use crate::profile::{self, Draft, Profile};
use crate::wheel;

#[derive(Clone, Default)]
#[expect(clippy::struct_excessive_bools, reason = "these are the command line's switches")]
pub struct Request {
    pub profile: Option<String>,
    pub arch: Option<String>,
    pub python: Option<String>,
    pub toolkit: Option<Utf8PathBuf>,
    pub settings: Variables,
    pub env: Variables,
    pub sources: Variables,
    pub only: Vec<String>,
    pub jobs: Option<NonZeroUsize>,
    pub memory: Option<u64>,
    pub folders: Folders,
    pub update: bool,
    pub offline: bool,
    pub compiler_cache: bool,
    pub keep_going: bool,
    pub force: bool,
    pub locked: bool,
    pub repair: bool,
    pub modules: Vec<String>,
    pub distcc: Option<String>,
    /// Axes of a matrix, over the profile's.
    pub matrix: Vec<(String, Vec<String>)>,
    /// Stands in for the profile, and pins what it can.
    pub record: Option<Box<Record>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Build,
    /// Often on a login node, which has no GPU and no toolkit.
    Fetch,
    Install,
    Plan,
    Script,
}

impl Request {
    pub fn draft(&self) -> Result<Draft> {
        match &self.record {
            Some(record) => Ok(Draft::of_record(record)),
            None => Draft::load(self.profile.as_deref(), &self.settings),
        }
    }

    /// Puts `--source` and `--only` over the profile.
    pub fn narrow(&self, profile: &mut Profile) -> Result<()> {
        for (name, place) in &self.sources {
            profile.component_mut(name)?.source = profile::locate_source(place)?;
        }
        if self.only.is_empty() { Ok(()) } else { profile.keep_only(&self.only) }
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
