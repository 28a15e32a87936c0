//! Reads what any wheel tells of its build.

use camino::Utf8Path;
use pep508_rs::{Requirement, VersionOrUrl};

use super::coverage::Coverage;
use super::inspect::inspect;
use super::{file_name, name_and_version, open, read_metadata};
use crate::error::Result;
use crate::model::against::{TORCH, Torch};
use crate::model::arch::{Arch, Gpu};
use crate::model::component::normalise;
use crate::model::digest::Digest;
use crate::model::env::is_name;
use crate::model::hints::Hints;
use crate::model::packages::{self, KNOWN, Known};

pub fn hints(wheel: &Utf8Path, scratch: &Utf8Path) -> Result<Hints> {
    super::check_shape(wheel)?;
    let (name, version) = name_and_version(wheel);
    let mut archive = super::open(wheel)?;
    let metadata = format!("{}/METADATA", super::metadata_folder(wheel, &archive)?);
    let metadata = read_metadata(&mut archive, &metadata).unwrap_or_default();
    let pin = |line: &str| {
        let requirement: Requirement = line.strip_prefix("Requires-Dist:")?.trim().parse().ok()?;
        let VersionOrUrl::VersionSpecifier(versions) = requirement.version_or_url? else { return None };
        let exact = versions.iter().find(|specifier| *specifier.operator() == pep440_rs::Operator::Equal)?;
        Some((requirement.name.to_string(), exact.version().clone().without_local().to_string()))
    };
    let mut text = |file: &str| {
        String::from_utf8_lossy(&read_metadata(&mut archive, &format!("{name}/{file}")).unwrap_or_default())
            .into_owned()
    };
    let Known { version_file, settings_file, .. } = &*KNOWN;
    let (assignments, settings) = (text(&version_file.path), text(&settings_file.path));
    let assigned = |variable| packages::assigned(&assignments, variable).map(str::to_owned);
    let switch = |line: &str| match line.split('"').collect::<Vec<_>>()[..] {
        [_, name, _, value, _] if name.starts_with(&settings_file.prefix) && is_name(name) && !value.is_empty() => {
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
        commit: assigned(&version_file.commit).filter(|commit| commit.len() == 40),
        toolkit: assigned(&version_file.cuda).or_else(|| assigned(&version_file.hip)),
        pins: String::from_utf8_lossy(&metadata).lines().filter_map(pin).collect(),
        switches: settings.lines().filter_map(switch).collect(),
    })
}

/// What a wheel of torch says of its own build. `None` if it does not say, or cannot be read.
pub fn torch(wheel: &Utf8Path) -> Option<Torch> {
    let file = &KNOWN.version_file;
    let bytes = read_metadata(&mut open(wheel).ok()?, &format!("{TORCH}/{}", file.path)).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let (hip, cuda) = (packages::toolkit_version(&text, &file.hip), packages::toolkit_version(&text, &file.cuda));
    let gpu = hip.map(|_| Gpu::Rocm).or(cuda.map(|_| Gpu::Cuda)).unwrap_or(Gpu::None);
    let release = name_and_version(wheel).1.split(['+', '%']).next()?.to_owned();
    Some(Torch { release, gpu, toolkit: hip.or(cuda), digest: Digest::of(&bytes).to_string() })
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
