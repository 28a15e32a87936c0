//! Chooses the newest release of a package that fits the environment, whose own packages never change.

use pep440_rs::{Version, VersionSpecifiers};

use crate::error::{Kind, Result};
use crate::model::against::{Against, PackageFacts, SdistFacts};
use crate::model::record::Pin;
use crate::model::requirement::package_of;
use crate::model::source::{Remote, Source, WantedVersion};
use crate::profile::Package;
use crate::resolve::{BuildEnv, Draft};
use crate::source::{Cache, download};

/// Each release costs a download, since only its sdist tells what it requires.
const MOST_RELEASES: usize = 40;

type Release = (Pin, PackageFacts);

/// Why a release does not fit.
struct Clash {
    /// `None` for Python itself.
    package: Option<String>,
    reason: String,
}

/// The release that a lock or an earlier `add` names, if there is one and it fits.
pub fn preferred(
    draft: &Draft,
    package: &Package,
    cache: &mut Cache,
    fetch: impl Fn(&Cache) -> Result<Release>,
) -> Result<Option<Release>> {
    let is_wanted = |version: &&Version| package.wanted().is_some_and(|wanted| wanted.admits(version));
    let (Some(version), Some(against)) = (package.preferred.as_ref().filter(is_wanted), &draft.against) else {
        return Ok(None);
    };
    cache.constraints.push(format!("{}=={version}", package.name));
    let outcome = fetch(cache);
    cache.constraints.pop();
    let clash = |(_, facts): &Release| first_clash(facts.sdist.as_ref()?, against, draft.request.switches.no_deps);
    match outcome {
        Err(error) if error.kind == Kind::Input => Ok(None),
        outcome => outcome.map(|release| Some(release).filter(|release| clash(release).is_none())),
    }
}

/// `fetch` gets the newest release within the cache's constraints. If none fits, `newest` stays, for the doctor to refuse.
pub fn that_fits(
    draft: &Draft,
    source: &Source,
    newest: Release,
    cache: &mut Cache,
    fetch: impl Fn(&Cache) -> Result<Release>,
) -> Result<Release> {
    let (Source::Remote(Remote::Sdist { name, version }), Some(against)) = (source, &draft.against) else {
        return Ok(newest);
    };
    let switches = draft.request.switches;
    let clash = |(_, facts): &Release| first_clash(facts.sdist.as_ref()?, against, switches.no_deps);
    let is_fixed = matches!(version, WantedVersion::Exact(_)) || switches.locked || switches.offline;
    let Some(first) = clash(&newest).filter(|_| !is_fixed) else { return Ok(newest) };

    let (own_constraints, mut release) = (cache.constraints.len(), newest);
    let Some(passed_over) = download::release(cache, source, &release.0.state) else { return Ok(release) };
    for _ in 0..MOST_RELEASES {
        let Some(last) = download::release(cache, source, &release.0.state) else { break };
        cache.constraints.push(format!("{name}<{last}"));
        release = match fetch(cache) {
            Err(error) if error.kind == Kind::Input => break,
            outcome => outcome?,
        };
        // A release that says nothing of that package may be far too old for it, or a mere placeholder.
        let mut requirements = release.1.sdist.iter().flat_map(|sdist| &sdist.dependencies);
        if first.package.is_some() && !requirements.any(|line| package_of(line) == first.package) {
            break;
        }
        if let (None, Some(own)) = (clash(&release), download::release(cache, source, &release.0.state)) {
            let reason = &first.reason;
            cache.events.note(format!("{name} {passed_over} {reason}; the newest release that fits is {own}"));
            return Ok(release);
        }
    }
    cache.events.note(format!("no earlier release of {name} says that it fits this environment"));
    // This also leaves the newest as the one that `--offline` takes.
    cache.constraints.truncate(own_constraints);
    fetch(cache)
}

fn first_clash(sdist: &SdistFacts, against: &Against, no_deps: bool) -> Option<Clash> {
    let python = &against.markers.python_full_version().version;
    let range = sdist.requires_python.as_ref().and_then(|range| range.parse::<VersionSpecifiers>().ok());
    if let Some(range) = range.filter(|range| !range.contains(python)) {
        return Some(Clash { package: None, reason: format!("needs Python {range}, and this is {python}") });
    }
    sdist.dependencies.iter().filter(|_| !no_deps).find_map(|line| {
        let installed = BuildEnv::Over(against).clash(line)?;
        Some(Clash {
            package: package_of(line),
            reason: format!("requires {line}, and the environment has {installed}"),
        })
    })
}
