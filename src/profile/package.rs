//! The profile for a package that is built against an environment: one of `profiles/packages/`, or the user's own.

use camino::Utf8Path;

use super::locator::{self, Located};
use super::node::{File, Node, Value};
use super::{builtin, document};
use crate::error::{Error, Result};
use crate::model::against::PackageFacts;
use crate::model::component::{Component, fits_name, normalise};
use crate::model::env::EPOCH_VARIABLE;
use crate::model::requirement::{Requirement, Supplier};
use crate::model::source::{Remote, Source, WantedVersion};
use crate::sys::env;

/// These profiles call their one component so, and it gets the package's name.
const PLACEHOLDER: &str = "package";

#[derive(Clone)]
pub struct Package {
    pub name: String,
    located: Located,
    /// The extras whose requirements are installed too, between commas.
    pub extras: Option<String>,
    /// `None` until the source has been read.
    pub facts: Option<PackageFacts>,
}

impl Package {
    /// Reads what pip would take: a requirement, a folder, an archive or a URL. A marker is left to the caller.
    pub fn parse(spec: &str) -> Result<Self> {
        let requirement = Requirement::parse(spec);
        // As for pip, a bare name is the index's package even beside a folder of that name.
        let is_path = |path: &str| path.contains(['.', '/']) && Utf8Path::new(path).exists();
        if is_path(spec.trim()) {
            return locator::locate(spec).map(Self::at);
        }
        let located = match requirement.from {
            Supplier::Place(place) => locator::locate(place)?,
            Supplier::Index(specifiers) => {
                let written = spec.trim().split(|c| !fits_name(c)).next().unwrap_or_default();
                if specifiers.is_empty() && is_path(written) {
                    locator::locate(written)?
                } else {
                    let specifiers = specifiers.parse().map_err(|error| {
                        Error::input(format!("`{spec}` has no valid version")).note(error).help("write it as for pip")
                    })?;
                    let version = WantedVersion::of_specifiers(&specifiers);
                    let sdist = Remote::Sdist { name: normalise(written), version };
                    Located { source: Source::Remote(sdist), subfolder: None }
                }
            }
        };
        Ok(Self { extras: requirement.extras.map(|extras| extras.replace(' ', "")), ..Self::at(located) })
    }

    pub fn at(located: Located) -> Self {
        Self { name: normalise(&locator::component_name(&located.source)), located, extras: None, facts: None }
    }

    pub fn with_facts(self, facts: PackageFacts) -> Self {
        Self { facts: Some(facts), ..self }
    }

    /// Where it comes from, however that was spelt.
    pub fn place(&self) -> String {
        let Located { source, subfolder } = &self.located;
        subfolder.as_ref().map_or_else(|| source.to_string(), |subfolder| format!("{source}#{subfolder}"))
    }

    /// Whether both come from the index under one name, with different versions.
    pub fn is_other_version_of(&self, other: &Self) -> bool {
        match (&self.located.source, &other.located.source) {
            (
                Source::Remote(Remote::Sdist { name, version }),
                Source::Remote(Remote::Sdist { name: same, version: own }),
            ) => name == same && version != own,
            _ => false,
        }
    }

    pub fn is_folder(&self) -> bool {
        matches!(&self.located.source, Source::Path(path) if path.is_dir())
    }

    /// Until the source tells, a package is taken to extend torch wherever there is one.
    pub(super) fn document(&self, has_torch: bool) -> Result<Node> {
        let mut names =
            self.facts.iter().filter_map(|facts| facts.name.as_deref()).map(normalise).chain([self.name.clone()]);
        let extends_torch = self.facts.as_ref().map_or(has_torch, |facts| facts.extends_torch);
        let general = || File::Builtin(format!("packages/{}", if extends_torch { "torch-extension" } else { "any" }));
        let mut root = document::load(&names.find_map(|name| own_file(&name)).unwrap_or_else(general))?;
        if let Value::Table(sections) = &mut root.value {
            for section in sections.iter_mut().filter(|section| section.key == "component") {
                if let Value::Table(components) = &mut section.node.value {
                    components
                        .iter_mut()
                        .filter(|field| field.key == PLACEHOLDER)
                        .for_each(|field| field.key.clone_from(&self.name));
                }
            }
        }
        Ok(root)
    }

    /// Gives the component what its profile cannot know.
    pub(super) fn complete(&self, component: &mut Component) {
        let is_bare_name =
            matches!(self.located.source, Source::Remote(Remote::Sdist { version: WantedVersion::Newest, .. }));
        if !is_bare_name || matches!(component.source, Source::Published(_)) {
            (component.source, component.subfolder) = (self.located.source.clone(), self.located.subfolder.clone());
        }
        if self.facts.as_ref().is_some_and(|facts| facts.no_simd_with_epoch) {
            component.env.entry(EPOCH_VARIABLE.to_owned()).or_default();
        }
        if component.precompile.is_empty() && component.extends_torch() {
            component.precompile.extend(self.facts.as_ref().and_then(|facts| facts.precompile.clone()));
        }
    }
}

fn own_file(name: &str) -> Option<File> {
    let users = env::xdg_folder("XDG_CONFIG_HOME", ".config")
        .map(|folder| folder.join(format!("wheelkiln/packages/{name}.toml")));
    let built_in = Some(format!("packages/{name}")).filter(|path| builtin::text(path).is_some());
    users.filter(|path| path.is_file()).map(File::Disk).or(built_in.map(File::Builtin))
}
