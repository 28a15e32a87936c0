//! What the user asked for, before the host has been looked at.

use std::num::NonZeroUsize;

use camino::Utf8PathBuf;

use crate::error::{Error, Result};
use crate::model::env::Variables;
use crate::model::source::Source;
use crate::plan::layout::Folders;
use crate::profile::{self, Profile};
use crate::wheel;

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
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Build,
    /// Often on a login node, which has no GPU and no toolkit.
    Fetch,
    Plan,
    Script,
}

impl Request {
    /// The profile with the options over it.
    pub fn load_profile(&self) -> Result<Profile> {
        let mut profile = Profile::load(self.profile.as_deref(), &self.settings)?;
        for (name, place) in &self.sources {
            profile.component_mut(name)?.source = profile::locate_source(place)?;
        }
        if !self.only.is_empty() {
            profile.keep_only(&self.only)?;
        }
        let work = &self.folders.work;
        for component in &profile.components {
            let name = &component.name;
            if let Source::Path(path) = &component.source
                && component.source.is_wheel()
                && path.is_file()
            {
                wheel::check_shape(path)?;
            }
            match &component.source {
                Source::Path(path) if !path.exists() => {
                    return Err(Error::input(format!("the source of {name} is not at {path}")).help(format!(
                        "correct its `path`, which starts at the profile's folder, or give --source {name}=PATH"
                    )));
                }
                Source::Path(path)
                    if path.starts_with(self.folders.components()) || self.folders.all().contains(&path.as_path()) =>
                {
                    return Err(Error::input(format!(
                        "the source of {name} is in a folder that wheelkiln writes to: {path}"
                    ))
                    .help("copy it elsewhere, or choose other folders with --work, --out and --cache"));
                }
                source
                    if !component.allow_spaces && !source.is_wheel() && work.as_str().contains(char::is_whitespace) =>
                {
                    return Err(Error::input(format!("{name} cannot be built in a folder with spaces in its path"))
                        .note(format!("the work folder is {work}"))
                        .help("choose another with --work DIR; the wheels can still go anywhere"));
                }
                _ => {}
            }
        }
        Ok(profile)
    }
}
