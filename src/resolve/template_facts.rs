//! The variables that wheelkiln defines for a profile's templates.

use camino::Utf8Path;
use pep440_rs::Version;
use serde_json::{Value, json};

use crate::error::Result;
use crate::model::against::{TORCH, Torch};
use crate::model::arch::{Arch, Gpu, Target};
use crate::model::env::Variables;
use crate::model::places;
use crate::model::profile::{Profile, ProfileSettings};
use crate::model::versions::VERSIONS;
use crate::profile::{Facts, RawProfile};
use crate::toolchain::Toolkit;
use crate::wheel;
use crate::workspace::layout::Folders;

/// More targets than this would make a wheel's name hard to read.
const MOST_LABELLED_TARGETS: usize = 4;

pub struct Host<'a> {
    pub target: &'a Target,
    pub toolkit: Option<&'a Toolkit>,
    /// Empty before the host has been looked at.
    pub python: &'a str,
    /// The torch that suits the toolkit.
    pub torch: &'a Version,
    /// The torch of the environment that the build is against.
    pub installed: Option<&'a Torch>,
}

impl<'a> Host<'a> {
    fn unknown(target: &'a Target) -> Self {
        Self { target, toolkit: None, python: "", torch: &VERSIONS.fallback, installed: None }
    }
}

/// Folders are placeholders here, so that the filled-in profile can go into a record.
/// `sources` is what `--source` gives.
pub fn of(raw: &RawProfile, sources: &Variables, host: &Host) -> Facts {
    let Host { target, toolkit, python, torch, installed } = *host;
    let installed = installed.and_then(|torch| torch.release.parse::<Version>().ok());
    let nowhere = Folders { work: places::WORK.into(), ..Folders::default() };
    let folders = |name: &str| {
        let dir = nowhere.component(name);
        let wheel = sources.get(name).map(Utf8Path::new).filter(|source| source.extension() == Some("whl"));
        let version =
            wheel.and_then(|wheel| wheel::name_and_version(wheel).1.replace("%2B", "+").parse::<Version>().ok());
        let version = version.or(installed.clone().filter(|_| name == TORCH));
        let version = version.map(|version| Version::new(version.release()).to_string()).unwrap_or_default();
        let folders = json!({ "version": version, "source": dir.tree(), "build": dir.build(), "prefix": dir.prefix(), "toolkit": dir.toolkit() });
        (name.to_owned(), folders)
    };
    let version = toolkit.map(Toolkit::version).unwrap_or_default();
    let spelt = |spell: fn(&Arch) -> String| target.arch.iter().map(spell).collect::<Vec<_>>();
    let facts = [
        ("component", Value::Object(raw.component_names().into_iter().map(folders).collect())),
        ("toolkit", json!({ "root": places::TOOLKIT, "version": version, "torch": torch.to_string() })),
        (
            "target",
            json!({
                "gpu": target.gpu,
                "arch": spelt(Arch::for_torch),
                "processors": spelt(|arch| arch.processor().replace('-', "")),
                "label": label(target, &version),
                "python": python,
            "torch": installed.as_ref().map(|version| Version::new(version.release()).to_string()).unwrap_or_default(),
            }),
        ),
    ];
    facts.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

/// What a profile asks of the host, which is read before anything is known of it.
pub fn settings(raw: &RawProfile, given: &Variables) -> Result<ProfileSettings> {
    raw.settings(given, &of(raw, &Variables::new(), &Host::unknown(&Target { gpu: Gpu::None, arch: Vec::new() })))
}

/// The profile before its GPU platform is known.
pub fn for_cpu(raw: &RawProfile, given: &Variables, installed: Option<&Torch>) -> Result<Profile> {
    let target = Target { gpu: Gpu::None, arch: Vec::new() };
    raw.fill(given, &of(raw, &Variables::new(), &Host { installed, ..Host::unknown(&target) }))
}

/// The profile with its own defaults, on no host in particular.
pub fn without_host(raw: &RawProfile) -> Result<Profile> {
    let none = &Variables::new();
    let ProfileSettings { gpu, arch, .. } = settings(raw, none)?;
    raw.fill(none, &of(raw, none, &Host::unknown(&Target { gpu: gpu.unwrap_or(Gpu::None), arch })))
}

/// A local version, such as `rocm6.4.gfx803`.
pub fn label(target: &Target, version: &str) -> String {
    match (target.gpu, target.arch.len()) {
        (Gpu::None, _) => "cpu".into(),
        (gpu, 1..=MOST_LABELLED_TARGETS) => format!("{}{version}.{}", gpu.name(), target.join(Arch::short, ".")),
        (gpu, _) => format!("{}{version}.multi", gpu.name()),
    }
}
