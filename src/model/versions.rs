//! What each series of PyTorch builds with, from `profiles/data/versions.toml`.

use std::sync::LazyLock;

use pep440_rs::{Version, VersionSpecifiers};
use serde::Deserialize;

use super::arch::{Arch, Gpu};

pub static VERSIONS: LazyLock<Versions> = LazyLock::new(|| {
    toml::from_str(include_str!("../../profiles/data/versions.toml")).expect("a test reads this table")
});

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Versions {
    /// The table describes this repository's releases, and not its forks.
    pub repository: String,
    /// The default where no toolkit chooses one.
    pub fallback: Version,
    default: Vec<ByToolkit>,
    published_default: Vec<ByToolkit>,
    first_cuda: Vec<FirstCuda>,
    extension_gcc: Vec<ExtensionGcc>,
    series: Vec<Series>,
}

#[derive(Deserialize)]
struct ByToolkit {
    gpu: Gpu,
    toolkit: VersionSpecifiers,
    torch: Version,
}

#[derive(Deserialize)]
struct ExtensionGcc {
    torch: VersionSpecifiers,
    oldest: u64,
}

#[derive(Deserialize)]
struct FirstCuda {
    cuda: Version,
    targets: Targets,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Series {
    /// The first row that matches counts.
    torch: VersionSpecifiers,
    /// The release that a refusal offers.
    release: Option<Version>,
    pub python: String,
    /// Each series takes clang up to the newest of its day: later ones reject code in the bundled libraries.
    pub clang: Option<String>,
    #[serde(default)]
    gcc: Range,
    #[serde(default)]
    rocm: Range,
    #[serde(default)]
    cuda: Range,
    /// The NVIDIA targets that its own build takes, besides the plain ones up to 9.0.
    targets: Option<Targets>,
    /// The same for extensions, whose targets `torch.utils.cpp_extension` reads.
    extension_targets: Option<Targets>,
    /// The plain targets up to 9.0 that `cpp_extension` does not know yet.
    #[serde(default)]
    unknown_targets: Targets,
    #[serde(default)]
    broken_targets: Targets,
    #[serde(default)]
    doubtful_targets: Targets,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Range {
    builds: VersionSpecifiers,
    known: VersionSpecifiers,
}

/// Glob patterns for targets, spelt as PyTorch spells them.
#[derive(Default, Deserialize)]
struct Targets(Vec<String>);

/// A component's `compatibility` table: the torch that it is or extends, and what must suit that torch.
#[derive(Clone, Debug)]
pub struct Compatibility {
    pub torch: Version,
    pub aspects: Vec<Aspect>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aspect {
    Toolkit,
    Compiler,
    Targets,
    ExtensionTargets,
}

impl Aspect {
    pub const NAMES: [(&str, Self); 4] = [
        ("toolkit", Self::Toolkit),
        ("compiler", Self::Compiler),
        ("targets", Self::Targets),
        ("extension-targets", Self::ExtensionTargets),
    ];
}

/// What a torch would be built with. What is `None` is unknown, and so suits every series.
#[derive(Clone)]
pub struct Combination {
    pub gpu: Gpu,
    pub arch: Vec<Arch>,
    pub toolkit: Option<Version>,
    pub gcc: Option<Version>,
    pub python: Option<Version>,
}

/// A reason why a series will not or may not build.
pub struct Conflict {
    pub is_certain: bool,
    /// Follows the name and version of torch in a sentence.
    pub text: String,
    /// What to change in order to keep that torch.
    pub remedy: &'static str,
}

impl Versions {
    pub fn series(&self, torch: &Version) -> &Series {
        let release = Version::new(torch.release());
        self.series.iter().find(|series| series.torch.contains(&release)).expect("the rows cover every version")
    }

    /// The last row has only the floors.
    pub fn is_after_all_known(&self, torch: &Version) -> bool {
        self.series.last().is_some_and(|last| std::ptr::eq(last, self.series(torch)))
    }

    /// The oldest major version of gcc that compiles an extension of this torch.
    pub fn extension_gcc(&self, torch: &Version) -> Option<u64> {
        let release = Version::new(torch.release());
        self.extension_gcc.iter().find(|row| row.torch.contains(&release)).map(|row| row.oldest)
    }

    pub fn default_for(&self, with: &Combination, is_published: bool) -> &Version {
        let rows = if is_published { &self.published_default } else { &self.default };
        let fits = |row: &&ByToolkit| {
            row.gpu == with.gpu && with.toolkit.as_ref().is_some_and(|version| row.toolkit.contains(version))
        };
        rows.iter().find(fits).map_or(&self.fallback, |row| &row.torch)
    }

    /// The first CUDA that knows all of the targets, if the toolkit is older than that.
    pub fn newer_cuda(&self, with: &Combination) -> Option<&Version> {
        self.first_cuda(&with.arch).filter(|first| with.toolkit.as_ref().is_some_and(|own| own < *first))
    }

    /// The first CUDA that knows all of the targets, unless every supported one does.
    pub fn first_cuda(&self, arch: &[Arch]) -> Option<&Version> {
        self.first_cuda.iter().filter(|row| arch.iter().any(|arch| row.targets.has(arch))).map(|row| &row.cuda).max()
    }

    /// The release closest to `torch` that has no conflict, or else none that is certain.
    pub fn nearest(&self, torch: &Version, aspects: &[Aspect], with: &Combination) -> Option<&Version> {
        let own = self.series.iter().position(|series| std::ptr::eq(series, self.series(torch)))?;
        let candidates = self.series.iter().enumerate().filter(|(_, series)| series.suits(aspects, with));
        let ranked = candidates.filter_map(|(row, series)| {
            let has_doubts = !series.conflicts(aspects, with).is_empty();
            Some((has_doubts, row.abs_diff(own), series.release.as_ref()?))
        });
        ranked.min().map(|(.., release)| release)
    }
}

impl Series {
    pub fn oldest_cuda(&self) -> Option<String> {
        self.cuda.builds.first().map(|floor| floor.version().to_string())
    }

    /// The major version.
    pub fn oldest_known_gcc(&self) -> Option<u64> {
        self.gcc.known.first().map(|floor| floor.version().release()[0])
    }

    /// Python counts here, but is no conflict: the doctor reports it, as for any other component.
    pub fn suits(&self, aspects: &[Aspect], with: &Combination) -> bool {
        let pythons = self.python.parse::<VersionSpecifiers>().unwrap_or_default();
        with.python.as_ref().is_none_or(|python| pythons.contains(python))
            && !self.conflicts(aspects, with).iter().any(|conflict| conflict.is_certain)
    }

    pub fn conflicts(&self, aspects: &[Aspect], with: &Combination) -> Vec<Conflict> {
        let toolkits = if with.gpu == Gpu::Rocm { &self.rocm } else { &self.cuda };
        let conflict = |aspect: &Aspect| match aspect {
            Aspect::Toolkit => {
                toolkits.conflict(&with.gpu.to_string(), with.toolkit.as_ref()?, "name another toolkit with --toolkit")
            }
            Aspect::Compiler => {
                self.gcc.conflict("gcc", with.gcc.as_ref()?, "name another gcc with --env CC=NAME --env CXX=NAME")
            }
            Aspect::Targets => self.target_conflict(self.targets.as_ref(), &with.arch),
            Aspect::ExtensionTargets => {
                let listed = || with.arch.iter().find(|arch| self.unknown_targets.has(arch));
                let unknown = self.extension_targets.as_ref()?.first_unknown(&with.arch).or_else(listed)?;
                Some(Conflict::of_target(true, "cannot build extensions", unknown))
            }
        };
        aspects.iter().filter_map(conflict).collect()
    }

    fn target_conflict(&self, nvidia: Option<&Targets>, arch: &[Arch]) -> Option<Conflict> {
        let among = |targets: &Targets| arch.iter().find(|arch| targets.has(arch));
        match nvidia.and_then(|targets| targets.first_unknown(arch)).or_else(|| among(&self.broken_targets)) {
            Some(arch) => Some(Conflict::of_target(true, "cannot be built", arch)),
            None => among(&self.doubtful_targets).map(|arch| Conflict::of_target(false, "may not build", arch)),
        }
    }
}

impl Range {
    fn conflict(&self, name: &str, version: &Version, remedy: &'static str) -> Option<Conflict> {
        let is_certain = !self.builds.contains(version);
        let text = if is_certain {
            format!("needs {name} {}, and this is {name} {version}", self.builds)
        } else {
            format!("is only known to build with {name} {}, and this is {name} {version}", self.known)
        };
        (is_certain || !self.known.contains(version)).then_some(Conflict { is_certain, text, remedy })
    }
}

impl Targets {
    fn has(&self, arch: &Arch) -> bool {
        let name = if arch.gpu() == Gpu::Cuda { arch.for_torch().replace("+PTX", "") } else { arch.processor() };
        self.0.iter().any(|pattern| glob::Pattern::new(pattern).is_ok_and(|pattern| pattern.matches(&name)))
    }

    fn first_unknown<'a>(&self, arch: &'a [Arch]) -> Option<&'a Arch> {
        let is_always_known =
            |arch: &Arch| matches!(arch, Arch::Amd(_) | Arch::Nvidia { number: ..=90, suffix: None, .. });
        arch.iter().find(|arch| !is_always_known(arch) && !self.has(arch))
    }
}

impl Conflict {
    fn of_target(is_certain: bool, verdict: &str, arch: &Arch) -> Self {
        Self {
            is_certain,
            text: format!("{verdict} for {}", arch.for_torch()),
            remedy: "choose other targets with --arch",
        }
    }
}

pub fn toolkit_version((major, minor): (u32, u32)) -> Version {
    Version::new([major, minor].map(u64::from))
}
