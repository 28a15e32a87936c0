//! Searches the host for all that a build uses. A survey downloads nothing and prints nothing.

use std::collections::BTreeMap;

use pep440_rs::Version;

use super::draft::Draft;
use super::request::Purpose;
use super::resolved::{Provisioned, Resolved};
use super::surveyor::{Observations, Surveyor};
use super::template_facts::{self, Host};
use super::{against, compatibility, compiler, default_torch, features, recorded, resources, shell, target, tools};
use crate::error::{Error, Result};
use crate::event::Events;
use crate::host::{self, modules::Modules};
use crate::model::arch::Target;
use crate::model::digest::Digest;
use crate::model::env::Variables;
use crate::model::profile::Profile;
use crate::model::record::Record;
use crate::model::secrets::Secrets;
use crate::model::versions::VERSIONS;
use crate::sys::{env, files};
use crate::toolchain::Toolkit;
use crate::workspace::layout::COMPILER_CACHE;

pub struct Survey {
    /// The build as it would be with the tools that were found.
    pub build: Resolved,
    pub found: Observations,
    pub purpose: Purpose,
}

impl Survey {
    /// Looks among the tools in `provisioned` first.
    pub fn of(draft: &Draft, purpose: Purpose, provisioned: &Provisioned) -> Result<Self> {
        let mut surveyor = Surveyor::new(draft, purpose, provisioned);
        match search(&mut surveyor) {
            Ok(build) => Ok(Self { build, found: surveyor.found, purpose }),
            // A note may explain the error, as when a value was taken from the shell.
            Err(error) => Err(surveyor.found.notes.iter().fold(error, Error::note)),
        }
    }

    /// Fails at a combination that is known not to build. With `--force`, and for wheels that exist already, that is only a warning.
    pub fn check_versions(&self, draft: &Draft) -> Result<()> {
        let goes_ahead = self.build.switches.force || self.purpose == Purpose::Install || draft.record.is_some();
        let conflict = self.found.version_conflicts.first().filter(|_| !goes_ahead);
        conflict.map_or(Ok(()), |conflict| Err(conflict.clone().note("--force tries regardless")))
    }

    /// Repeats the survey if tools were downloaded. Then gives its notes, and fails at what this command cannot do without.
    pub fn resolve(self, draft: &Draft, provisioned: Provisioned, events: &Events) -> Result<Resolved> {
        let before = &self.build.provisioned;
        let has_new_tools =
            provisioned.python != before.python || provisioned.toolchain.is_some() != before.toolchain.is_some();
        // Downloaded tools are found like the host's own, on the search paths.
        let survey = if has_new_tools { Self::of(draft, self.purpose, &provisioned)? } else { self };
        let verdict = survey.check_versions(draft);
        let Self { build, mut found, purpose } = survey;
        let problems = found.take_problems(purpose).and_then(|problems| verdict.map(|()| problems));
        for conflict in std::mem::take(&mut found.version_conflicts).into_iter().filter(|_| problems.is_ok()) {
            found.warn(purpose, format!("going ahead, although {conflict}"));
        }
        found.notes.into_iter().for_each(|note| events.note(note));
        Ok(Resolved { provisioned, problems: problems?, warnings: found.warnings, ..build })
    }
}

/// The profile, filled in without looking for tools. That is enough to locate its sources.
pub fn outline(draft: &Draft) -> Result<Profile> {
    let target = choose_target(&mut Surveyor::new(draft, Purpose::Fetch, &Provisioned::default()))?;
    without_tools(draft, &target)
}

fn choose_target(surveyor: &mut Surveyor) -> Result<Target> {
    let draft = surveyor.draft;
    target::choose(surveyor, draft.profile.name(), &draft.profile_settings()?, against::default_gpu(draft)?)
}

fn without_tools(draft: &Draft, target: &Target) -> Result<Profile> {
    let mut profile = fill(draft, target, None, "", &VERSIONS.fallback)?;
    draft.apply_source_and_only(&mut profile)?;
    Ok(profile)
}

fn fill(draft: &Draft, target: &Target, toolkit: Option<&Toolkit>, python: &str, torch: &Version) -> Result<Profile> {
    let host = Host { target, toolkit, python, torch, installed: draft.torch() };
    draft.profile.fill(&draft.request.settings, &template_facts::of(&draft.profile, &draft.request.sources, &host))
}

fn search(surveyor: &mut Surveyor) -> Result<Resolved> {
    let Surveyor { draft, request, provisioned, .. } = *surveyor;
    let exported = env::all();
    let pip = draft.pip_settings();
    resources::temporary_folder(surveyor)?;
    // This is no error, since a shared disk may be absent from some nodes.
    for folder in request.folders.shared.iter().filter(|folder| !folder.is_dir()) {
        surveyor.note(format!("the shared cache {folder} is not there, so nothing is taken from it"));
    }
    let shell = shell::allowed_variables(surveyor);
    let modules = surveyor.needed_by(Purpose::Script, Modules::loaded(&exported))?.unwrap_or_default();
    let inherited: Variables = shell.clone().into_iter().chain(modules.variables.clone()).collect();
    let target = choose_target(surveyor)?;
    let servers = resources::servers(surveyor)?;
    let budget = resources::budget(surveyor)?.with_remote_jobs(servers.iter().map(|server| server.slots).sum());

    // The profile is filled in once to learn which tools to find, and again with their versions.
    let settings = draft.profile_settings()?;
    let outline = without_tools(draft, &target)?;
    let ready_torch = against::torch(draft, &outline);
    against::check_platform(draft, ready_torch.as_ref(), target.gpu)?;
    let given_python = draft.against.as_ref().map(|against| against.python()).or(provisioned.python.clone());
    let wanted_python = given_python.map(String::from).or(request.python.clone()).or(settings.python.clone());
    let interpreter = tools::interpreter(surveyor, wanted_python.as_deref())?;
    let python = tools::describe(interpreter.clone(), wanted_python.as_deref());
    let toolkit =
        tools::toolkit(surveyor, &outline, &settings, target.gpu, interpreter.as_ref(), ready_torch.as_ref())?;
    against::check_toolkit(surveyor, &outline, ready_torch.as_ref(), toolkit.as_ref())?;
    let combination = compatibility::combination(&target, toolkit.as_ref(), provisioned, &python.version);
    let with_torch = |torch: &Version| fill(draft, &target, toolkit.as_ref(), &python.version, torch);
    let mut before_options = default_torch::fill(surveyor, &outline, &combination, with_torch)?;
    let lock = draft.lock()?;
    draft.use_enclosing_checkout(&mut before_options, lock.as_ref());
    draft.apply_changes(&mut before_options)?;
    compiler::choose(surveyor, &mut before_options, &inherited, lock.as_ref(), toolkit.as_ref())?;
    features::settle(surveyor, &mut before_options, &inherited);
    target::apply_force(surveyor, &mut before_options, &target);

    let given = [&exported, pip.options(), &request.env, &request.settings, &request.sources, &before_options.env];
    let secrets = Secrets::among(
        given.into_iter().chain(before_options.components.iter().map(|component| &component.env)).flatten(),
    );
    let places = recorded::places(&request.folders.work, toolkit.as_ref());
    let (mut profile, mut overrides) = (before_options.clone(), request.env.clone());
    draft.apply_source_and_only(&mut profile)?;
    // A reproduction records the original source and not that of `--source`, so that the bytes match.
    let to_record = if draft.record.is_some() { before_options } else { profile.clone() };
    let recorded = recorded::redact(to_record, overrides.clone(), &places, &secrets);
    recorded::substitute_paths(&mut profile, &mut overrides, &places);

    let mut compilers = BTreeMap::new();
    for component in &mut profile.components {
        component.apply_fixes();
        if surveyor.purpose != Purpose::Install {
            draft.check(component)?;
        }
        let layers = [&inherited, &profile.env, &component.env, &overrides];
        let variables = layers.into_iter().flat_map(Clone::clone).collect();
        let found = tools::compilers(surveyor, component, variables, toolkit.as_ref(), interpreter.as_ref())?;
        compilers.insert(component.name.clone(), found);
    }
    compatibility::check_published(surveyor, &profile, target.gpu, &pip);
    compatibility::check_published_cuda(surveyor, &profile, toolkit.as_ref(), &pip)?;
    compatibility::check(surveyor, &profile, &combination, &compilers);
    features::note_waived(surveyor, &profile);
    target::note_overriding_variables(surveyor, &profile, &target);
    shell::note_variables(surveyor, &modules);

    let locked = lock.iter().flat_map(|lock| &lock.records).map(|record| &record.component);
    let pinned = draft.record.as_deref().into_iter().flat_map(Record::all).chain(locked);
    let runs_kernels = profile.components.iter().any(|component| component.check.kernel.is_some());
    Ok(Resolved {
        against: draft.against.clone(),
        kind: draft.kind,
        package: draft.profile.package.clone(),
        fetched: draft.fetched.clone(),
        pinned: pinned.map(|built| (built.recipe.name.clone(), built.clone())).collect(),
        cuda_clang: compiler::for_cuda(draft.kind, toolkit.as_ref(), &inherited["PATH"])?,
        programs: tools::programs(surveyor, &shell["PATH"]),
        gpus: if runs_kernels { host::gpus::find(target.gpu) } else { Vec::new() },
        is_cache_read_only: !files::is_writable(&request.folders.cache.join(COMPILER_CACHE)),
        folders: request.folders.clone(),
        constraints: Some(pip.constraints()).filter(|lines| !lines.is_empty()).map(Digest::of_parts),
        switches: request.switches,
        keeps_toolkit: request.toolkit.is_some(),
        provisioned: provisioned.clone(),
        problems: Vec::new(),
        warnings: Vec::new(),
        profile,
        ready_torch,
        overrides,
        recorded,
        lock,
        target,
        budget,
        servers,
        python,
        pip,
        toolkit,
        compilers,
        shell,
        modules,
        secrets,
    })
}
