//! The packages that wheelkiln has built for an environment, and whether each still fits it.

use std::collections::BTreeMap;

use camino::Utf8Path;
use pep440_rs::Version;
use serde::{Deserialize, Serialize};

use super::options::Options;
use crate::error::Result;
use crate::host;
use crate::model::against::{Against, Installed, TORCH, Torch};
use crate::model::arch::{Arch, Gpu};
use crate::model::component::normalise;
use crate::model::record::{self, Record};
use crate::model::requirement::package_of;
use crate::sys::{files, store};

/// The file in a package's `.dist-info`. A record holds only what the options meant for one torch.
const FILE: &str = "wheelkiln-added.json";
/// Code that was compiled with their headers takes nothing from them when it runs.
const ONLY_FOR_BUILDING: [&str; 6] = ["cffi", "cmake", "cython", "nanobind", "pybind11", "setuptools"];

/// What `add` leaves in [`FILE`].
#[derive(Serialize, Deserialize)]
pub struct Note {
    pub options: Options,
    /// The component's name, which for a folder may differ from the package's.
    pub component: String,
    pub python_abi: String,
    /// `None` unless the package extends torch.
    pub torch: Option<Torch>,
}

pub struct Added {
    pub name: String,
    pub version: Option<Version>,
    pub note: Note,
    /// The environment's packages that its build used.
    pub built_against: Installed,
    requires: Vec<String>,
    has_kernels: bool,
    /// Whether it is among the packages of an earlier Python.
    is_left_behind: bool,
}

/// By name.
pub fn all(against: &Against) -> Result<BTreeMap<String, Added>> {
    let mut found = BTreeMap::new();
    let marks = [FILE, record::FILE]
        .map(|name| files::matching(&against.root, &format!("lib/*/site-packages/*.dist-info/{name}")));
    for info in marks.concat().iter().map(|mark| files::parent(mark)) {
        let is_left_behind = files::resolve(files::parent(info))? != against.site;
        if let Some(added) = Added::read(info, against, is_left_behind)?
            && !(is_left_behind && against.packages.contains_key(&added.name))
        {
            found.insert(added.name.clone(), added);
        }
    }
    Ok(found)
}

/// Why each package must be built again. A package comes after those that it was built against, or requires.
pub fn stale(added: &BTreeMap<String, Added>, against: &Against, more_targets: &[Arch]) -> Vec<(String, String)> {
    let kinds = [Gpu::Cuda, Gpu::Rocm].into_iter().filter(|gpu| added.values().any(|own| own.gpu() == Some(*gpu)));
    let gpus: Vec<_> = kinds.flat_map(host::gpus::find).chain(more_targets.iter().cloned()).collect();
    let (mut waiting, mut stale): (Vec<_>, Vec<(String, String)>) = (added.values().collect(), Vec::new());
    while !waiting.is_empty() {
        // Packages that require each other go by their names.
        let is_ready = |own: &&Added| waiting.iter().all(|other| other.name == own.name || !own.uses(&other.name));
        let own = waiting.remove(waiting.iter().position(is_ready).unwrap_or(0));
        let is_base = |name: &String| own.built_against.contains_key(name) && has_headers(against, name);
        let by_base =
            || stale.iter().find(|(name, _)| is_base(name)).map(|(name, _)| format!("it was built against {name}"));
        stale.extend(own.reason(against, &gpus).or_else(by_base).map(|reason| (own.name.clone(), reason)));
    }
    stale
}

/// A line for the user, if any package no longer fits.
pub fn reminder(against: &Against) -> Option<String> {
    let stale = stale(&all(against).ok()?, against, &[]);
    let (names, (_, reason)) =
        (stale.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", "), stale.first()?);
    Some(format!("`wheelkiln rebuild` builds these again, which no longer fit {}: {names} ({reason})", against.root))
}

impl Added {
    fn read(info: &Utf8Path, against: &Against, is_left_behind: bool) -> Result<Option<Self>> {
        let Some((name, version)) = info.file_stem().and_then(|stem| stem.rsplit_once('-')) else { return Ok(None) };
        let record =
            files::read_if_there(&info.join(record::FILE))?.and_then(|bytes| Record::parse(&bytes, info.as_str()).ok());
        let of_record = |record: &Record| Note {
            options: Options::of_record(record),
            component: record.name().to_owned(),
            python_abi: against.abi.clone(),
            torch: None,
        };
        // A profile's wheels are built again with that profile.
        let of_package =
            record.as_ref().filter(|record| record.needs.is_empty() && record.component.recipe.enforced.targets);
        let Some(mut note) = store::load(&info.join(FILE))?.or(of_package.map(of_record)) else { return Ok(None) };
        if let Some(record) = of_package.filter(|_| Utf8Path::new(&note.options.spec).extension() == Some("whl")) {
            note.options = Options::of_record(record);
        }

        let extends_torch = record.as_ref().is_some_and(|record| record.component.recipe.extends_torch());
        let mut built_against = record.map(|record| record.component.against).unwrap_or_default();
        built_against.retain(|other, _| *other != normalise(name) && (extends_torch || other != TORCH));
        let metadata =
            String::from_utf8_lossy(&files::read_if_there(&info.join("METADATA"))?.unwrap_or_default()).into_owned();
        let requires =
            metadata.lines().filter_map(|line| package_of(line.strip_prefix("Requires-Dist:")?.trim())).collect();
        let has_kernels = note.options.editable || ["cuda", "rocm"].iter().any(|label| version.contains(label));
        Ok(Some(Self {
            name: normalise(name),
            version: version.parse().ok(),
            note,
            built_against,
            requires,
            has_kernels,
            is_left_behind,
        }))
    }

    /// The packages whose headers it was compiled with, and that must keep their versions. Its metadata pins torch itself.
    pub fn pins<'a>(&'a self, against: &'a Against) -> impl Iterator<Item = String> {
        let is_bound = |(name, _): &(&String, &String)| {
            ![TORCH, "numpy"].contains(&name.as_str()) && self.requires.contains(name) && binds_version(against, name)
        };
        self.built_against.iter().filter(is_bound).map(|(name, version)| format!("{name}=={version}"))
    }

    /// Those that it has code for.
    pub fn targets(&self) -> &[Arch] {
        if self.has_kernels { &self.note.options.arch } else { &[] }
    }

    fn gpu(&self) -> Option<Gpu> {
        self.targets().first().map(Arch::gpu)
    }

    fn uses(&self, other: &String) -> bool {
        self.built_against.contains_key(other) || self.requires.contains(other)
    }

    /// Those of `gpus` that are of its kind, and that its code does not run on.
    pub fn lacks<'a>(&self, gpus: &'a [Arch]) -> Vec<&'a Arch> {
        let runs_on = |gpu: &Arch| {
            self.note.options.arch.iter().any(|own| own.runs_on(gpu) || (own.has_ptx() && own.precedes(gpu)))
        };
        gpus.iter().filter(|gpu| self.gpu() == Some(gpu.gpu()) && !runs_on(gpu)).collect()
    }

    fn reason(&self, against: &Against, gpus: &[Arch]) -> Option<String> {
        if self.is_left_behind || self.note.python_abi != against.abi {
            return Some(format!("it was built for another Python than {}", against.markers.python_version()));
        }
        let changed = |(name, then): (&String, &String)| {
            let now = against.packages.get(name).filter(|now| *now != then && breaks_abi(against, name, then, now))?;
            Some(format!("it was built against {name} {then}, and the environment has {now}"))
        };
        let other_torch = || {
            let (then, now) = self.note.torch.as_ref().zip(against.torch.as_ref()).filter(|(then, now)| then != now)?;
            Some(if then.release == now.release {
                format!("it was built against another build of torch {}", now.release)
            } else {
                format!("it was built against torch {}, and the environment has {}", then.release, now.release)
            })
        };
        let other_gpu = || self.lacks(gpus).first().map(|gpu| format!("it has no code for {gpu}"));
        let of_torch = self.built_against.get_key_value(TORCH).and_then(changed);
        of_torch.or_else(other_torch).or_else(|| self.built_against.iter().find_map(changed)).or_else(other_gpu)
    }
}

/// Whether code that was compiled against the version `then` may not run with `now`.
fn breaks_abi(against: &Against, name: &str, then: &str, now: &str) -> bool {
    match name {
        TORCH => true,
        // Its headers target older releases too, but version 2 cannot load what was built for version 1.
        "numpy" => then.starts_with("1.") && !now.starts_with("1."),
        _ => binds_version(against, name),
    }
}

/// Whether code that was compiled with this package's headers needs that very version.
fn binds_version(against: &Against, name: &str) -> bool {
    !ONLY_FOR_BUILDING.contains(&name) && has_headers(against, name)
}

fn has_headers(against: &Against, name: &str) -> bool {
    let is_own = |info: &&camino::Utf8PathBuf| {
        info.file_stem().and_then(|stem| stem.rsplit_once('-')).is_some_and(|(own, _)| normalise(own) == name)
    };
    let infos: Vec<_> = against.sites.iter().flat_map(|site| files::matching(site, "*.dist-info")).collect();
    let manifest = infos.iter().find(is_own).and_then(|info| std::fs::read_to_string(info.join("RECORD")).ok());
    manifest.is_some_and(|text| [".h,", ".hpp,", ".cuh,", ".pxd,"].iter().any(|ending| text.contains(ending)))
}
