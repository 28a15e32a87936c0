//! The sdist that a requirement means. uv chooses it, as it would for `uv pip install --no-binary NAME`.

use pep440_rs::{Version, VersionSpecifiers};

use super::lock::File;
use super::uv::Uv;
use crate::error::{Error, Result};
use crate::model::component::{is_name, normalise};
use crate::model::requirement::{Requirement, Supplier};
use crate::model::source::{Url, WantedVersion};

pub struct Choice {
    pub file: File,
    pub version: String,
    /// A newer version that fits too, but has only wheels.
    pub passed_over: Option<Version>,
    /// A newer version that is only for a later Python.
    pub for_later_python: Option<Version>,
}

pub fn sdist(uv: &Uv, name: &str, wanted: &WantedVersion, constraints: &[String]) -> Result<Choice> {
    let specifiers = wanted.specifiers();
    // A record is untrusted, and uv would follow an option in this text.
    if !is_name(name) || specifiers.contains('\n') || specifiers.parse::<VersionSpecifiers>().is_err() {
        return Err(Error::input(format!("`{}` is no requirement", format!("{name}{specifiers}").escape_debug()))
            .help("write it as for pip"));
    }
    let (name, requirement) = (&normalise(name), &format!("{name}{specifiers}"));
    refuse_other_source(name, constraints)?;
    uv.require_access(name)?;

    let absent = |reason: String| {
        let versions = Option::from(wanted.clone()).unwrap_or("that can be installed".to_owned());
        Error::input(format!("the package index has no sdist of {name} {versions}"))
            .note(reason)
            .help("check the name and the version; many projects publish only wheels, and must be built from git")
    };
    let lock = uv.solve(requirement, constraints, &["--no-deps", "--no-binary", name])?.map_err(absent)?;
    let package = lock.packages.into_iter().find(|package| package.name == *name);
    let Some((version, Some(file))) = package.map(|package| (package.version, package.sdist)) else {
        return Err(absent("uv's settings exclude it, or take it from somewhere else".into()));
    };
    let newer = |options: &[&str]| -> Result<_> {
        let newest = if matches!(wanted, WantedVersion::Exact(_)) {
            None
        } else {
            uv.version(requirement, constraints, options)?
        };
        Ok(newest.filter(|newest| version.parse().is_ok_and(|own: Version| own < *newest)))
    };
    let passed_over = newer(&[])?;
    // uv heeds only the lower bound of `requires-python`.
    let for_later_python = newer(&["--python-version", "3.99", "--no-binary", name])?;
    Ok(Choice { file, version, passed_over, for_later_python })
}

/// uv would run that source's build to learn its version.
fn refuse_other_source(name: &str, constraints: &[String]) -> Result<()> {
    for line in constraints {
        if let Requirement { name: Some(own), from: Supplier::Place(place), .. } = Requirement::parse(line)
            && own == name
        {
            return Err(Error::input(format!(
                "a constraint takes {name} from {}, and not from an index",
                Url::new(place)
            ))
            .help("name that source instead, or unset PIP_CONSTRAINT and UV_CONSTRAINT"));
        }
    }
    Ok(())
}
