//! Faults of a profile that would otherwise show only after hours of compiling.

use crate::error::{Error, Result};
use crate::model::component::{Component, normalise};
use crate::model::source::Builder;
use crate::python::packages;
use crate::resolve::Resolved;
use crate::sys::process::Process;

/// Has bash read each script without running it.
pub fn check_shell_code(build: &Resolved) -> Result<()> {
    for component in build.profile.components.iter().filter(|component| component.has_tree()) {
        for code in component.prepare.iter().chain(&component.script).chain(&component.check.commands) {
            // A script may switch extglob on for its later lines.
            if let Ok(answer) = Process::new("bash").args(["-n", "-O", "extglob", "-c", code]).output()
                && answer.status != 0
            {
                return Err(Error::input(format!("bash cannot read a script of {}", component.name))
                    .note(build.secrets.mask(&answer.stderr))
                    .help("correct its `script`, `prepare` or `check.commands`"));
            }
        }
    }
    Ok(())
}

/// Call this once the environment is made. It passes a build that may yet install more packages.
pub fn check_pins(build: &Resolved, component: &Component, builder: Option<Builder>) -> Result<()> {
    let installs = component.prepare.iter().chain(&component.script).any(|code| code.contains("install"));
    if component.wheel.pin.is_empty() || installs || builder == Some(Builder::Pep517) {
        return Ok(());
    }
    let is_below = |name: &String| build.env(component).packages().contains_key(name);
    let installed = packages::in_environment(&build.folders.component(&component.name).venv())?;
    component
        .wheel
        .pin
        .iter()
        .find(|name| !installed.contains_key(&normalise(name)) && !is_below(&normalise(name)))
        .map_or(Ok(()), |name| Err(component.lacks_pin(name)))
}
