//! What a build takes from the user's shell, and what it leaves there.

use camino::Utf8Path;

use super::request::Purpose;
use super::surveyor::Surveyor;
use crate::host;
use crate::host::modules::Modules;
use crate::model::env::Variables;

pub fn allowed_variables(surveyor: &Surveyor) -> Variables {
    let mut allowed = host::shell::allowed(&surveyor.exported);
    // Inside `wheelkiln shell` the compiler wrappers are on PATH, and must not be taken for the compilers.
    let components = surveyor.request.folders.components();
    for value in allowed.values_mut().filter(|value| value.contains(components.as_str())) {
        *value = value
            .split(':')
            .filter(|folder| !Utf8Path::new(folder).starts_with(&components))
            .collect::<Vec<_>>()
            .join(":");
    }
    if let Some(helpers) = &surveyor.provisioned.helpers {
        allowed.insert("PATH".into(), format!("{}:{}", allowed["PATH"], helpers.programs()));
    }
    if let Some(toolchain) = &surveyor.provisioned.toolchain {
        toolchain.add_to(&mut allowed);
    }
    allowed
}

pub fn note_variables(surveyor: &mut Surveyor, modules: &Modules) {
    if !surveyor.draft.from_shell.is_empty() {
        let names = surveyor.draft.from_shell.join(", ");
        surveyor.note(format!("passed from the shell, since the project reads them: {names}"));
    }
    let mut dropped = host::shell::dropped(&surveyor.exported);
    dropped.retain(|name| !surveyor.request.env.contains_key(*name) && !modules.variables.contains_key(*name));
    if !dropped.is_empty() && surveyor.purpose != Purpose::Fetch {
        let names = dropped.join(", ");
        surveyor.note(format!("not passed from the shell to the build: {names}; --env NAME=VALUE passes one"));
    }
}
