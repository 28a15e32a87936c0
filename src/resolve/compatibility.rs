//! Refuses a torch that is known not to build with this toolkit and compiler, or for these targets.

use std::collections::BTreeMap;

use pep440_rs::Version;

use super::request::Purpose;
use super::resolved::Provisioned;
use super::surveyor::Surveyor;
use crate::error::{Error, Lack, Result};
use crate::index::PipSettings;
use crate::model::against::TORCH;
use crate::model::arch::{Gpu, Target};
use crate::model::component::Component;
use crate::model::profile::Profile;
use crate::model::providers::PROVIDERS;
use crate::model::source::{Remote, Source};
use crate::model::tools::Tool;
use crate::model::versions::{Aspect, Combination, Compatibility, Conflict, VERSIONS, toolkit_version};
use crate::toolchain::Toolkit;
use crate::toolchain::compilers::Compilers;

/// Each component has its own compiler, so that is left open.
pub fn combination(target: &Target, toolkit: Option<&Toolkit>, provisioned: &Provisioned, python: &str) -> Combination {
    let toolkit = toolkit.and_then(|toolkit| toolkit.version().parse().ok());
    let toolkit = toolkit.or(provisioned.awaited_toolkit(target.gpu).cloned());
    Combination { gpu: target.gpu, arch: target.arch.clone(), toolkit, gcc: None, python: python.parse().ok() }
}

pub fn check(surveyor: &mut Surveyor, profile: &Profile, with: &Combination, compilers: &BTreeMap<String, Compilers>) {
    note_unknown_releases(surveyor, profile, with);
    for component in profile.components.iter().filter(|component| component.compiles()) {
        let Some(Compatibility { torch, aspects: own }) = &component.compatibility else { continue };
        let has_hosts_gcc = own.contains(&Aspect::Compiler) && surveyor.provisioned.awaited(Tool::Gcc).is_none();
        let gcc = has_hosts_gcc.then(|| compilers[&component.name].gcc_version()).flatten();
        let with = Combination { gcc, ..with.clone() };
        let mut family = profile.all_needs(component).into_iter().chain([component]);
        let may_differ = family.any(|other| surveyor.request.sources.contains_key(&other.name) || is_fork(other));
        for conflict in VERSIONS.series(torch).conflicts(own, &with) {
            let problem = Error::input(format!("torch {torch} {}", conflict.text));
            let how = if surveyor.draft.torch().is_some() { "install torch==" } else { "use --set torch=" };
            let help = way_out(torch, &conflict, &aspects(profile), &with, how);
            if conflict.is_certain && !may_differ {
                surveyor.found.version_conflicts.push(problem.help(help));
            } else {
                let caveat = if may_differ { ", unless the given source differs from upstream's" } else { "" };
                surveyor.warn(format!("{problem}{caveat}; if the build fails, {help}"));
            }
        }
    }
}

fn note_unknown_releases(surveyor: &mut Surveyor, profile: &Profile, with: &Combination) {
    let torch =
        profile.torch().filter(|torch| VERSIONS.is_after_all_known(torch)).map(|torch| format!("torch {torch}"));
    let is_new =
        |cuda: &&Version| with.gpu == Gpu::Cuda && PROVIDERS.cuda.releases.iter().all(|known| known.version < **cuda);
    for release in torch.into_iter().chain(with.toolkit.as_ref().filter(is_new).map(|cuda| format!("CUDA {cuda}"))) {
        surveyor
            .warn(format!("{release} is newer than this wheelkiln knows, so it is tried like the last known release"));
    }
}

/// The published torch has no AMD code, and on Arm it has no CUDA before 2.11. Nor would an extension get any.
pub fn check_published(surveyor: &mut Surveyor, profile: &Profile, gpu: Gpu, pip: &PipSettings) {
    let is_for_cpu = cfg!(target_arch = "aarch64") && profile.torch().is_some_and(|own| *own < Version::new([2, 11]));
    let problem = match gpu {
        Gpu::Rocm => "is built for CUDA, and gives an extension no AMD code",
        Gpu::Cuda if is_for_cpu => "for Arm has no CUDA before release 2.11",
        _ => return,
    };
    if takes_pypis_torch(profile, gpu, pip) {
        let help = format!("give a {gpu} torch with --source torch=WHEEL, or its index in PIP_INDEX_URL");
        surveyor.found.version_conflicts.push(Error::input(format!("the package index's torch {problem}")).help(help));
    }
}

/// The public index's torch has one CUDA for each release. Another index's build is checked once it is installed.
pub fn check_published_cuda(
    surveyor: &mut Surveyor,
    profile: &Profile,
    toolkit: Option<&Toolkit>,
    pip: &PipSettings,
) -> Result<()> {
    let torch = profile.torch().filter(|torch| !VERSIONS.is_after_all_known(torch));
    let (Some(torch), Some(Toolkit::Cuda(cuda))) = (torch, toolkit) else { return Ok(()) };
    let (wanted, own) = (PROVIDERS.cuda.of_torch(torch), toolkit_version(cuda.version));
    if profile.can_mix_toolkits(wanted, &own)
        || !profile.components.iter().any(|component| component.compiles() && component.extends_torch())
        || surveyor.draft.against.is_some()
        || !takes_pypis_torch(profile, Gpu::Cuda, pip)
    {
        return Ok(());
    }
    let mismatch = format!("the toolkit is CUDA {own}, and PyPI's torch {torch} was built with {wanted}");
    if !pip.has_only_pypi(TORCH) {
        surveyor.warn(format!("{mismatch}; the build needs another torch from your index"));
        return Ok(());
    }
    let help = format!("name a CUDA {wanted} with --toolkit, or give a torch for CUDA {own} with --source torch=WHEEL");
    surveyor.needed_by::<()>(Purpose::Script, Err(Error::host(mismatch).lacks(Lack::Cuda).help(help))).map(drop)
}

/// Whether torch comes from an index, and no address or requirement hints at another build of it for `gpu`.
pub fn takes_pypis_torch(profile: &Profile, gpu: Gpu, pip: &PipSettings) -> bool {
    let torch = profile.components.iter().find(|component| component.name == TORCH);
    let Some(Component { source: Source::Published(requirement), .. }) = torch else { return false };
    let marks: &[_] = if gpu == Gpu::Rocm { &["rocm", "amd.com"] } else { &["+cu", "/cu1", "jetson"] };
    let (requires, indexes) = (profile.components.iter().flat_map(|component| &component.requires), pip.indexes());
    let mut places =
        requires.chain(pip.options().values()).chain(indexes.iter().map(|index| &index.url)).chain([requirement]);
    !places.any(|place| marks.iter().any(|mark| place.to_lowercase().contains(mark)))
}

/// What must suit the torch, for any of the components.
pub fn aspects(profile: &Profile) -> Vec<Aspect> {
    let tables = profile.components.iter().filter_map(|component| component.compatibility.as_ref());
    tables.flat_map(|table| table.aspects.clone()).collect()
}

/// Whether this is a torch from other sources than upstream's.
pub fn is_fork(component: &Component) -> bool {
    let is_upstream = match &component.source {
        Source::Remote(Remote::Git { url, .. }) => url.with_credentials().ends_with(&VERSIONS.repository),
        source => matches!(source, Source::Published(_)),
    };
    component.name == TORCH && !(is_upstream && component.patches.is_empty())
}

fn way_out(torch: &Version, conflict: &Conflict, aspects: &[Aspect], with: &Combination, how: &str) -> String {
    let cuda = VERSIONS.newer_cuda(with);
    let with = Combination { toolkit: cuda.or(with.toolkit.as_ref()).cloned(), ..with.clone() };
    // A Python is easier to change than a toolkit or a GPU.
    let any_python = Combination { python: None, ..with.clone() };
    let nearest = |with| VERSIONS.nearest(torch, aspects, with).filter(|nearest| *nearest != torch);
    let (release, python) = match (nearest(&with), nearest(&any_python)) {
        (Some(release), _) => (release, String::new()),
        (None, Some(release)) => (release, format!(" with Python {} (--python)", VERSIONS.series(release).python)),
        (None, None) => return conflict.remedy.to_owned(),
    };
    let cuda = cuda.map(|cuda| format!(" with CUDA {cuda} (--toolkit)")).unwrap_or_default();
    format!("{how}{release}{cuda}{python}, or {}", conflict.remedy)
}
