//! Chooses the version of torch for a profile that leaves it to the toolkit.

use pep440_rs::Version;

use super::compatibility;
use super::request::Purpose;
use super::surveyor::Surveyor;
use crate::error::Result;
use crate::model::against::TORCH;
use crate::model::arch::Gpu;
use crate::model::profile::Profile;
use crate::model::source::{Remote, Source};
use crate::model::versions::{Combination, VERSIONS};
use crate::wheel::publish;

const FACT: &str = "toolkit.torch";

/// Fills the profile in with the first version that suits it. `early` was filled in with the fallback.
pub fn fill(
    surveyor: &mut Surveyor,
    early: &Profile,
    with: &Combination,
    fill: impl Fn(&Version) -> Result<Profile>,
) -> Result<Profile> {
    let request = surveyor.request;
    let variable = surveyor.draft.profile.variable_using(FACT).filter(|name| !request.settings.contains_key(*name));
    let torch = early.components.iter().find(|component| component.name == TORCH && !component.source.is_wheel());
    let Some((variable, torch)) = variable.zip(torch) else { return fill(&VERSIONS.fallback) };
    let is_published = matches!(torch.source, Source::Published(_));
    let (fallback, by_toolkit) = (&VERSIONS.fallback, VERSIONS.default_for(with, is_published));
    let suits = |version: &Version| {
        VERSIONS.series(version).suits(&compatibility::aspects(early), with) && fill(version).is_ok()
    };
    let built = last_built(surveyor);
    let (version, reason) = match (&built, &with.toolkit) {
        (Some(built), _) if request.switches.locked || surveyor.purpose == Purpose::Install => return fill(built),
        _ if with.gpu == Gpu::None => return fill(fallback),
        _ if compatibility::is_fork(torch) => (fallback, "is assumed for the given source".to_owned()),
        (_, None) => (fallback, format!("is the default, as no {} was found", with.gpu)),
        _ if !suits(by_toolkit) && suits(fallback) && !is_published => {
            (fallback, format!("suits this build, where {by_toolkit} does not"))
        }
        (_, Some(toolkit)) => (by_toolkit, format!("is the default for {} {toolkit}", with.gpu)),
    };
    surveyor.note(format!("torch {version} {reason}; --set {variable}=VERSION chooses another"));
    fill(version)
}

/// The version of the torch in the output folder's lock.
fn last_built(surveyor: &Surveyor) -> Option<Version> {
    let lock = publish::read_lock(&surveyor.request.folders.out.join(publish::LOCK)).ok()??;
    match &lock.record(TORCH)?.component.recipe.source {
        Source::Published(requirement) => requirement.split_once("==")?.1.parse().ok(),
        Source::Remote(Remote::Git { reference, .. }) => reference.as_ref()?.parse().ok(),
        _ => None,
    }
}
