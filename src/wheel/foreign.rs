//! Reads what any wheel tells of its build. PyTorch and its libraries tell the most.

use camino::Utf8Path;

use super::coverage::Coverage;
use super::inspect::inspect;
use super::{file_name, name_and_version, read_metadata};
use crate::error::Result;
use crate::model::arch::Arch;
use crate::model::component::{normalise, package_of};
use crate::model::env::is_name;
use crate::model::hints::Hints;

/// Below a package's folder: Python assignments, and a C table of build settings.
const VERSION_FILE: &str = "version.py";
const SETTINGS_FILE: &str = "include/caffe2/core/macros.h";

pub fn hints(wheel: &Utf8Path, scratch: &Utf8Path) -> Result<Hints> {
    super::check_shape(wheel)?;
    let (name, version) = name_and_version(wheel);
    let mut archive = super::open(wheel)?;
    let metadata = format!("{}/METADATA", super::metadata_folder(wheel, &archive)?);
    let metadata = read_metadata(&mut archive, &metadata).unwrap_or_default();
    let pin = |line: &str| {
        let (package, version) = line.strip_prefix("Requires-Dist:")?.split_once("==")?;
        Some((package_of(package), version.trim().split(['+', ')', ';', ' ']).next()?.to_owned()))
    };
    let mut text = |file: &str| {
        String::from_utf8_lossy(&read_metadata(&mut archive, &format!("{name}/{file}")).unwrap_or_default())
            .into_owned()
    };
    let (assignments, settings) = (text(VERSION_FILE), text(SETTINGS_FILE));
    let assigned = |name: &str| {
        let line = assignments.lines().find(|line| line.split([' ', ':', '=']).next() == Some(name))?;
        let value = line.rsplit('=').next()?.trim().trim_matches(['\'', '"']);
        value.chars().all(|c| c.is_ascii_hexdigit() || ".-".contains(c)).then(|| value.to_owned())
    };
    let switch = |line: &str| match line.split('"').collect::<Vec<_>>()[..] {
        [_, name, _, value, _] if name.starts_with("USE_") && is_name(name) && !value.is_empty() => {
            Some((name.to_owned(), value.to_owned()))
        }
        _ => None,
    };
    let python_tag = file_name(wheel).rsplit('-').nth(2).and_then(|tag| tag.strip_prefix("cp3")?.parse::<u8>().ok());
    Ok(Hints {
        project: normalise(name),
        version: version.split('+').next().unwrap_or(version).to_owned(),
        python: python_tag.map(|minor| format!("3.{minor}")),
        arch: targets(&Coverage::of(file_name(wheel), &inspect(wheel, scratch)?)),
        commit: assigned("git_version").filter(|commit| commit.len() == 40),
        toolkit: assigned("cuda").or_else(|| assigned("hip")),
        pins: String::from_utf8_lossy(&metadata).lines().filter_map(pin).collect(),
        switches: settings.lines().filter_map(switch).collect(),
    })
}

/// A few files are compiled for targets of their own, which were not asked for.
fn targets(coverage: &Coverage) -> Vec<Arch> {
    let most = coverage.machine_code.values().max().copied().unwrap_or(0);
    let is_common = |count: &u64| count * 2 >= most;
    let common = coverage.machine_code.iter().filter(|(_, count)| is_common(count));
    let with_ptx = |target: &String| {
        if coverage.ptx.get(target).is_some_and(is_common) { format!("{target}+PTX") } else { target.clone() }
    };
    let mut targets: Vec<Arch> = common.filter_map(|(target, _)| with_ptx(target).parse().ok()).collect();
    targets.sort();
    targets
}
