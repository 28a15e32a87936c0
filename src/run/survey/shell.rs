//! What a build takes from the user's shell, and what it leaves there.

use camino::Utf8Path;

use super::Survey;
use crate::host;
use crate::host::modules::Modules;
use crate::model::env::Variables;
use crate::run::request::Purpose;

impl Survey<'_> {
    /// Takes a variable that users export from habit as the option that it stands for.
    pub(super) fn habit(&mut self, names: &[&str], option: &str) -> Option<String> {
        let (name, value) = names
            .iter()
            .find_map(|name| Some((name, self.exported.remove(*name).filter(|value| !value.trim().is_empty())?)))?;
        self.events.note(format!("taking {name}={value} from the shell as {option}"));
        Some(value)
    }

    pub(super) fn allowed_variables(&self) -> Variables {
        let mut allowed = host::shell::allowed(&self.exported);
        // Inside `wheelkiln shell` the stand-ins are on PATH, and must not be taken for the compilers.
        let components = self.request.folders.components();
        for value in allowed.values_mut().filter(|value| value.contains(components.as_str())) {
            *value = value
                .split(':')
                .filter(|folder| !Utf8Path::new(folder).starts_with(&components))
                .collect::<Vec<_>>()
                .join(":");
        }
        allowed
    }

    pub(super) fn name_dropped_variables(&self, modules: &Modules) {
        let mut dropped = host::shell::dropped(&self.exported);
        dropped.retain(|name| !self.request.env.contains_key(*name) && !modules.variables.contains_key(*name));
        if !dropped.is_empty() && self.purpose != Purpose::Fetch {
            self.events.note(format!(
                "not passed from the shell to the build: {}; --env NAME=VALUE passes one",
                dropped.join(", ")
            ));
        }
    }
}
