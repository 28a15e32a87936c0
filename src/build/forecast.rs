//! What a build would do now, and why. Nothing here changes the work folder.

use super::flow;
use crate::doctor::{self, Findings};
use crate::error::{Error, Result};
use crate::event::Events;
use crate::model::step::{Phase, Step};
use crate::plan;
use crate::provision::Mode;
use crate::resolve::{Draft, Purpose, Resolved, Sources};
use crate::workspace::WorkLock;
use crate::workspace::fingerprint::Fingerprints;
use crate::workspace::freshness::Freshness;

pub struct Forecast {
    pub build: Resolved,
    pub sources: Sources,
    pub steps: Vec<(Step, Freshness)>,
}

/// Needs neither the network nor a toolkit.
pub fn forecast(draft: Draft, purpose: Purpose, events: &Events) -> Result<Forecast> {
    let mut lock = WorkLock::new(&draft.request.folders);
    let build = flow::resolve(draft, purpose, Mode::DryRun, &mut lock, events)?;
    if purpose == Purpose::Script && (build.provisioned.toolchain.is_some() || !build.provisioned.pending.is_empty()) {
        return Err(Error::input("a script has no launcher to keep a downloaded toolchain's path out of the wheel")
            .help("leave out --provision, --tool and the profile's [toolchain]"));
    }
    let fingerprints = Fingerprints::load(&build.folders, build.source_cache(events), build.switches.update)?;
    let check_all = |sources: &Sources| -> Result<Vec<_>> {
        let check = |step| fingerprints.check(&step).map(|freshness| (step, freshness));
        plan::steps(&build, sources)?.into_iter().map(check).collect()
    };
    let sources = Sources::read_local(&build, &fingerprints.digests)?;
    let first_look = check_all(&sources)?;
    let sources =
        sources.with_projects(&build, &fingerprints.digests, |name| is_fresh(&first_look, name, Phase::Source))?;
    Ok(Forecast { steps: check_all(&sources)?, build, sources })
}

/// Examines the host, and what the work folder already holds of the sources and environments.
pub fn examine(draft: Draft, events: &Events) -> Result<(Resolved, Findings)> {
    let Forecast { build, sources, steps } = forecast(draft, Purpose::Build, events)?;
    let mut findings = doctor::examine(&build, &sources)?;
    for component in
        build.profile.components.iter().filter(|component| is_fresh(&steps, &component.name, Phase::Environment))
    {
        doctor::examine_environment(&build, component, &mut findings);
    }
    Ok((build, findings))
}

fn is_fresh(steps: &[(Step, Freshness)], component: &str, phase: Phase) -> bool {
    let mut own = steps.iter().filter(|(step, _)| step.id.component == component);
    own.any(|(step, freshness)| step.id.phase == phase && *freshness == Freshness::Fresh)
}
