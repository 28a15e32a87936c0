//! Profiles: from a name, a file or a project to the components that a build consists of.

pub mod builtin;
mod component;
mod document;
mod locator;
mod node;
mod order;
mod resolve;
pub mod starter;
mod template;

use camino::Utf8Path;

pub use self::locator::source as locate_source;
use crate::error::{Error, Result};
use crate::model::arch::{Arch, Gpu};
use crate::model::env::Variables;
use crate::model::launch::Precompile;
use crate::model::source::{Builder, Edit, Patch, Source};

pub const DEFAULT_FILE: &str = "wheelkiln.toml";

/// A profile with its parents merged in and its variables filled in.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    pub name: String,
    pub description: String,
    /// What of it has really been built.
    pub status: Option<String>,
    /// `None` lets the targets decide.
    pub gpu: Option<Gpu>,
    pub arch: Vec<Arch>,
    pub python: Option<String>,
    pub env: Variables,
    /// Each comes after those that it needs.
    pub components: Vec<Component>,
}

#[derive(Clone, Debug)]
pub struct Component {
    pub name: String,
    pub source: Source,
    pub needs: Vec<String>,
    pub requires: Vec<String>,
    pub patches: Vec<Patch>,
    pub edits: Vec<Edit>,
    /// Shell commands that change the source.
    pub prepare: Vec<String>,
    pub hipify: bool,
    /// `None` is read from the source.
    pub builder: Option<Builder>,
    pub args: Vec<String>,
    pub script: Option<String>,
    pub env: Variables,
    pub precompile: Vec<Precompile>,
    pub imports: Imports,
    pub gpu_code: GpuCode,
    /// Python code that runs a kernel, for where a GPU of one of the targets is present.
    pub kernel: Option<String>,
    pub host: HostNeeds,
    pub allow_spaces: bool,
}

/// What a component asks of the host.
#[derive(Clone, Debug, Default)]
pub struct HostNeeds {
    pub libraries: Vec<String>,
    /// Versions, as in `>=3.9,<3.14`.
    pub python: Option<String>,
    pub disk: Option<u64>,
    /// For its largest file.
    pub memory: Option<u64>,
}

/// What follows if a wheel lacks code for a target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GpuCode {
    Required,
    /// With no profile to say whether the project has kernels, a note.
    Expected,
    Unchecked,
}

/// The modules that must import before a wheel is published.
#[derive(Clone, Debug)]
pub enum Imports {
    Named(Vec<String>),
    /// Those that the wheel holds.
    FromWheel,
}

impl Component {
    fn new(name: &str, source: Source) -> Self {
        Self {
            name: name.to_owned(),
            source,
            needs: Vec::new(),
            requires: Vec::new(),
            patches: Vec::new(),
            edits: Vec::new(),
            prepare: Vec::new(),
            hipify: false,
            builder: None,
            args: Vec::new(),
            script: None,
            env: Variables::new(),
            precompile: Vec::new(),
            imports: Imports::FromWheel,
            gpu_code: GpuCode::Expected,
            kernel: None,
            host: HostNeeds::default(),
            allow_spaces: true,
        }
    }
}

impl Profile {
    /// Loads what the `PROFILE` argument names, with the variables that `--set` gives.
    pub fn load(argument: Option<&str>, settings: &Variables) -> Result<Self> {
        let fallback = if Utf8Path::new(DEFAULT_FILE).exists() { DEFAULT_FILE } else { "hello" };
        let argument = argument.unwrap_or(fallback);
        match locator::profile(argument)? {
            locator::Named::Profile(file) => resolve::profile(argument, &document::load(&file)?, settings),
            locator::Named::Project(source) if !settings.is_empty() => {
                Err(Error::input(format!("{source} is built with no profile, so it has no variables to set"))
                    .help("give the build an environment variable with --env NAME=VALUE"))
            }
            locator::Named::Project(source) => {
                let name = locator::component_name(&source);
                Ok(Self { components: vec![Component::new(&name, source)], name, ..Self::default() })
            }
        }
    }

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
