//! A profile once it has been read.

use camino::Utf8PathBuf;
use pep440_rs::Version;

use super::arch::{Arch, Gpu};
use super::component::Component;
use super::env::Variables;
use super::tools::Tools;
use super::versions::VERSIONS;
use crate::error::{Error, Result};

/// The `[target]`, `[toolchain]` and `[matrix]` tables. They are read first, since they decide which toolkit and Python to look for.
#[derive(Clone, Debug, Default)]
pub struct ProfileSettings {
    /// `None` lets the targets decide.
    pub gpu: Option<Gpu>,
    pub arch: Vec<Arch>,
    pub python: Option<String>,
    pub toolkit: Option<Utf8PathBuf>,
    pub modules: Vec<String>,
    pub matrix: Vec<(String, Vec<String>)>,
    /// The `[toolchain]` table.
    pub tools: Tools,
    /// Whether that table counts only with `--provision`.
    pub tools_are_optional: bool,
}

/// A profile with its parents merged in and its variables filled in.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    pub name: String,
    pub description: String,
    /// What of the profile has really been built.
    pub status: Option<String>,
    pub env: Variables,
    /// In build order: each component comes after those that it needs.
    pub components: Vec<Component>,
    pub install: Install,
}

#[derive(Clone, Debug, Default)]
pub struct Install {
    pub requires: Vec<String>,
    /// Shell commands.
    pub checks: Vec<String>,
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

    /// Whether the components can be built with one toolkit against a torch that was built with another.
    pub fn can_mix_toolkits(&self, one: &Version, other: &Version) -> bool {
        let count = if self.components.iter().any(|component| component.host.same_toolkit) { 2 } else { 1 };
        one.release().iter().take(count).eq(other.release().iter().take(count))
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

    /// The version of the torch that is built or extended.
    pub fn torch(&self) -> Option<&Version> {
        self.components.iter().find_map(|component| Some(&component.compatibility.as_ref()?.torch))
    }

    /// The oldest major version of gcc that can compile a component.
    pub fn oldest_gcc(&self, component: &Component) -> Option<u64> {
        let torch = self.torch().filter(|_| component.extends_torch() && component.compiles());
        torch.and_then(|torch| VERSIONS.extension_gcc(torch)).max(component.host.gcc)
    }

    fn position(&self, name: &str) -> Result<usize> {
        let names = || self.components.iter().map(|component| &component.name);
        names()
            .position(|known| known == name)
            .ok_or_else(|| Error::input(format!("{} has no component `{name}`", self.name)).suggest(name, names()))
    }
}
