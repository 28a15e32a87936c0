//! What `build` and its kin are to work on: a profile, or a batch of packages for one or more environments.

use camino::{Utf8Path, Utf8PathBuf};
use clap::Args;

use super::follow::follow_notes;
use super::options::{BuildOptions, Global, path};
use crate::add::requirements::{self, Requirements};
use crate::error::{Error, Result};
use crate::index::InstallerOptions;
use crate::python::environment;
use crate::resolve::{Draft, Request};

#[derive(Args)]
pub struct Selection {
    /// A built-in name, a TOML file, a folder, an sdist or URL[@REF]; with --against, one or more packages [default: ./wheelkiln.toml, else hello]
    #[arg(id = "profile", value_name = "PROFILE")]
    profiles: Vec<String>,
    /// Each line of this file that has something to compile
    #[arg(short, long = "requirement", value_name = "FILE", value_parser = path, requires = "against", hide_short_help = true)]
    requirements: Vec<Utf8PathBuf>,
    #[command(flatten)]
    options: BuildOptions,
    #[arg(skip)]
    installer: InstallerOptions,
}

impl Selection {
    /// A draft for each package and each environment. The lines of `-r` are among its own packages from then on.
    pub fn drafts(&mut self, global: &Global) -> Result<Vec<Draft>> {
        let environments: Vec<_> = self.options.host.against.iter().cloned().map(Some).collect();
        if environments.is_empty() && self.profiles.len() > 1 {
            return Err(Error::input("several packages are built against an environment")
                .help("name one with --against; a profile lists its own components"));
        }
        if let (Some(root), false) = (self.options.host.against.first(), self.requirements.is_empty()) {
            self.read_requirements(global, &root.clone())?;
        }
        let profiles: Vec<_> = self.profiles.iter().map(|profile| Some(profile.as_str())).collect();
        let mut drafts = Vec::new();
        for root in if environments.is_empty() { vec![None] } else { environments } {
            let draft = Draft::new(self.request(global, root)?)?;
            for profile in if profiles.is_empty() { &[None] } else { &profiles[..] } {
                drafts.push(draft.clone().with_profile(*profile)?);
            }
        }
        Ok(drafts)
    }

    /// The arguments that give another process the same selection, once it has been fetched.
    pub fn arguments(&self) -> Vec<String> {
        let separator = self.profiles.first().map(|_| "--".to_owned());
        self.options.arguments().into_iter().chain(separator).chain(self.profiles.clone()).collect()
    }

    fn request(&self, global: &Global, against: Option<Utf8PathBuf>) -> Result<Request> {
        let mut options = self.options.clone();
        options.host.against = against.into_iter().collect();
        Ok(Request { installer: self.installer.clone(), ..options.request(global)? })
    }

    fn read_requirements(&mut self, global: &Global, root: &Utf8Path) -> Result<()> {
        let file = Requirements::read(&std::mem::take(&mut self.requirements))?;
        self.installer = file.installer.clone();
        let (request, against) = (self.request(global, Some(root.to_owned()))?, environment::examine(root)?);
        let specs = follow_notes(global, move |events| requirements::to_build(&file, &request, &against, events))?;
        if let Some(spec) = specs.iter().find(|spec| !spec.settings.is_empty()) {
            return Err(Error::input(format!("`{}` has settings of its own, which a batch cannot give it", spec.text))
                .help("build that package alone, with -C"));
        }
        self.profiles.extend(specs.into_iter().map(|spec| spec.line));
        if self.profiles.is_empty() {
            return Err(Error::input("no line of that file has anything to compile").help("install it with pip or uv"));
        }
        Ok(())
    }
}
