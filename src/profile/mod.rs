//! Profiles: from a name, a file or a project to the components that a build consists of.

pub mod builtin;
mod choice;
mod component;
mod costs;
mod document;
mod keys;
pub mod likeness;
mod locator;
mod node;
mod order;
mod resolve;
pub mod starter;
mod table;
mod template;

use camino::{Utf8Path, Utf8PathBuf};

pub use self::keys::json_schema;
pub use self::locator::source as locate_source;
use self::node::Node;
use self::template::Templates;
use crate::error::{Error, Result};
use crate::model::arch::{Arch, Gpu};
use crate::model::component::Component;
use crate::model::env::Variables;
use crate::model::record::Record;

pub const DEFAULT_FILE: &str = "wheelkiln.toml";

/// The variables that wheelkiln defines.
pub type Facts = serde_json::Map<String, serde_json::Value>;

/// A profile before the host has been looked at.
pub struct Draft {
    pub name: String,
    content: Content,
}

enum Content {
    Document { root: Node, variables: Variables },
    Ready(Box<(Settings, Profile)>),
}

/// What a profile says before it can be filled in, since the facts follow from it.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// `None` lets the targets decide.
    pub gpu: Option<Gpu>,
    pub arch: Vec<Arch>,
    pub python: Option<String>,
    pub toolkit: Option<Utf8PathBuf>,
    pub modules: Vec<String>,
    pub matrix: Vec<(String, Vec<String>)>,
}

/// A profile with its parents merged in and its variables filled in.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    pub name: String,
    pub description: String,
    /// What of it has really been built.
    pub status: Option<String>,
    pub env: Variables,
    /// Each comes after those that it needs.
    pub components: Vec<Component>,
    pub install: Install,
}

#[derive(Clone, Debug, Default)]
pub struct Install {
    pub requires: Vec<String>,
    /// Shell commands.
    pub checks: Vec<String>,
}

impl Draft {
    /// Loads what the `PROFILE` argument names, with the variables that `--set` gives.
    pub fn load(argument: Option<&str>, variables: &Variables) -> Result<Self> {
        let fallback = if Utf8Path::new(DEFAULT_FILE).exists() { DEFAULT_FILE } else { "hello" };
        let argument = argument.unwrap_or(fallback);
        match locator::profile(argument)? {
            locator::Named::Profile(file) => {
                let content = Content::Document { root: document::load(&file)?, variables: variables.clone() };
                Ok(Self { name: argument.to_owned(), content })
            }
            locator::Named::Project(source) if !variables.is_empty() => {
                Err(Error::input(format!("{source} is built with no profile, so it has no variables to set"))
                    .help("give the build an environment variable with --env NAME=VALUE"))
            }
            locator::Named::Project(source) => {
                let name = locator::component_name(&source);
                let components = vec![Component::new(&name, source)];
                Ok(Self::ready(Settings::default(), Profile { name, components, ..Profile::default() }))
            }
        }
    }

    pub fn of_record(record: &Record) -> Self {
        let settings =
            Settings { gpu: Some(record.target.gpu), arch: record.target.arch.clone(), ..Settings::default() };
        let components = record.all().map(|built| built.recipe.clone()).collect();
        let (name, env) = (record.name().to_owned(), record.env.clone());
        Self::ready(settings, Profile { name, env, components, ..Profile::default() })
    }

    fn ready(settings: Settings, profile: Profile) -> Self {
        Self { name: profile.name.clone(), content: Content::Ready(Box::new((settings, profile))) }
    }

    /// Also those that a condition may leave out.
    pub fn component_names(&self) -> Vec<&str> {
        match &self.content {
            Content::Document { root, .. } => {
                let fields = resolve::fields(root.get("component")).unwrap_or_default();
                fields.iter().map(|field| field.key.as_str()).collect()
            }
            Content::Ready(ready) => ready.1.components.iter().map(|component| component.name.as_str()).collect(),
        }
    }

    pub fn settings(&self, facts: &Facts) -> Result<Settings> {
        match &self.content {
            Content::Document { root, variables } => {
                resolve::settings(root, &Templates::new(root.get("vars"), variables, facts)?)
            }
            Content::Ready(ready) => Ok(ready.0.clone()),
        }
    }

    pub fn resolve(&self, facts: &Facts) -> Result<Profile> {
        match &self.content {
            Content::Document { root, variables } => {
                resolve::profile(&self.name, root, &Templates::new(root.get("vars"), variables, facts)?)
            }
            Content::Ready(ready) => Ok(ready.1.clone()),
        }
    }
}

impl Profile {
    pub fn component_mut(&mut self, name: &str) -> Result<&mut Component> {
        let index = self.position(name)?;
        Ok(&mut self.components[index])
    }

    /// Drops every component but the named ones and what they need.
    pub fn keep_only(&mut self, names: &[String]) -> Result<()> {
        let mut kept = names.to_vec();
        for name in names {
            let needs = self.all_needs(&self.components[self.position(name)?]);
            kept.extend(needs.iter().map(|need| need.name.clone()));
        }
        self.components.retain(|component| kept.contains(&component.name));
        Ok(())
    }

    /// What a component needs, directly or not, in build order.
    pub fn all_needs(&self, component: &Component) -> Vec<&Component> {
        let mut names: Vec<&String> = component.needs.iter().collect();
        let mut found = Vec::new();
        for earlier in self.components.iter().rev() {
            if names.contains(&&earlier.name) {
                names.extend(&earlier.needs);
                found.insert(0, earlier);
            }
        }
        found
    }

    fn position(&self, name: &str) -> Result<usize> {
        let names = || self.components.iter().map(|component| &component.name);
        names()
            .position(|known| known == name)
            .ok_or_else(|| Error::input(format!("{} has no component `{name}`", self.name)).suggest(name, names()))
    }
}
