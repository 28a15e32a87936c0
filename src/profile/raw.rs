//! A profile as it was read from its files, before its variables are filled in.

use camino::Utf8Path;

use super::locator::{self, DEFAULT_FILE, Located, Named};
use super::node::Node;
use super::package::Package;
use super::variables::{self, Facts};
use super::{document, sections};
use crate::error::{Error, Result};
use crate::model::component::Component;
use crate::model::env::Variables;
use crate::model::profile::{Profile, ProfileSettings};
use crate::model::record::Record;

#[derive(Default)]
pub struct RawProfile {
    /// `None` for a record or a project with no profile, which have no variables.
    document: Option<Node>,
    /// With a document, only the profile's name is filled in.
    ready: (ProfileSettings, Profile),
    /// The package that the document was chosen for.
    pub package: Option<Package>,
}

impl RawProfile {
    /// Reads what the `PROFILE` argument names.
    pub fn load(argument: Option<&str>) -> Result<Self> {
        let argument = argument.unwrap_or(if Utf8Path::new(DEFAULT_FILE).exists() { DEFAULT_FILE } else { "hello" });
        let (document, name, components) = match locator::profile(argument)? {
            Named::Profile(file) => (Some(document::load(&file)?), argument.to_owned(), Vec::new()),
            Named::Project(Located { source, subfolder }) => {
                let name = locator::component_name(&source);
                (None, name.clone(), vec![Component { subfolder, ..Component::new(&name, source) }])
            }
        };
        Ok(Self {
            document,
            ready: (ProfileSettings::default(), Profile { name, components, ..Profile::default() }),
            package: None,
        })
    }

    pub fn of_package(package: Package, has_torch: bool) -> Result<Self> {
        let profile = Profile { name: package.name.clone(), ..Profile::default() };
        Ok(Self {
            document: Some(package.document(has_torch)?),
            ready: (ProfileSettings::default(), profile),
            package: Some(package),
        })
    }

    pub fn of_record(record: &Record) -> Self {
        let settings = ProfileSettings {
            gpu: Some(record.target.gpu),
            arch: record.target.arch.clone(),
            ..ProfileSettings::default()
        };
        let components = record.all().map(|built| built.recipe.clone()).collect();
        let (name, env) = (record.name().to_owned(), record.env.clone());
        Self {
            document: None,
            ready: (settings, Profile { name, env, components, ..Profile::default() }),
            package: None,
        }
    }

    /// Whether it was read from a profile's file.
    pub fn is_written(&self) -> bool {
        self.document.is_some() && self.package.is_none()
    }

    pub fn name(&self) -> &str {
        &self.ready.1.name
    }

    /// Includes the components that a condition may leave out.
    pub fn component_names(&self) -> Vec<&str> {
        let written = self.document.iter().flat_map(|root| sections::fields(root.get("component")).unwrap_or_default());
        let ready = self.ready.1.components.iter().map(|component| component.name.as_str());
        written.map(|field| field.key.as_str()).chain(ready).collect()
    }

    /// The name of the variable whose value uses `fact`.
    pub fn variable_using(&self, fact: &str) -> Option<&str> {
        let variables = self.document.as_ref()?.get("vars")?.fields().ok()?;
        variables
            .iter()
            .find(|field| field.node.texts().iter().any(|text| text.contains(fact)))
            .map(|field| field.key.as_str())
    }

    /// `given` holds the variables of `--set`.
    pub fn settings(&self, given: &Variables, facts: &Facts) -> Result<ProfileSettings> {
        match (&self.document, self.ready.1.components.first().filter(|_| !given.is_empty())) {
            (Some(root), _) => sections::settings(root, &variables::read(root.get("vars"), given, facts)?),
            (None, Some(Component { source, .. })) => {
                Err(Error::input(format!("{source} is built with no profile, so it has no variables to set"))
                    .help("give the build an environment variable with --env NAME=VALUE"))
            }
            (None, None) => Ok(self.ready.0.clone()),
        }
    }

    pub fn fill(&self, given: &Variables, facts: &Facts) -> Result<Profile> {
        let Some(root) = &self.document else { return Ok(self.ready.1.clone()) };
        let mut profile = sections::profile(self.name(), root, &variables::read(root.get("vars"), given, facts)?)?;
        if let Some(package) = &self.package {
            package.complete(profile.component_mut(&package.name)?);
        }
        Ok(profile)
    }
}
