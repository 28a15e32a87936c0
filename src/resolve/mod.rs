//! Turns the options, the profile and the facts of the host into one [`Resolved`] build.

mod against;
mod compatibility;
mod compiler;
mod default_torch;
mod features;
pub mod matrix;
pub mod recorded;
pub mod request;
mod resolved;
mod resources;
mod shell;
pub mod sources;
mod survey;
mod target;
pub mod template_facts;
mod tools;

use std::collections::BTreeMap;

use pep440_rs::Version;

use self::request::{Purpose, Request};
pub use self::resolved::{Provisioned, Python, Resolved, Switches};
use self::survey::Survey;
use crate::error::{Error, Result};
use crate::event::Events;
use crate::host::{self, modules::Modules};
use crate::index::PipSettings;
use crate::model::digest::Digest;
use crate::model::record::{LockFile, Record};
use crate::model::secrets::Secrets;
use crate::model::versions::VERSIONS;
use crate::sys::{env, files};
use crate::toolchain::Toolkit;
use crate::wheel::publish;
use crate::workspace::layout::{COMPILER_CACHE, Folders};

pub fn resolve(request: &Request, purpose: Purpose, events: &Events) -> Result<Resolved> {
    let (settings, exported) = (request.profile_settings()?, env::all());
    let pip = PipSettings::read(&exported);
    let mut survey = Survey {
        request,
        purpose,
        events,
        exported: exported.clone(),
        problems: Vec::new(),
        warnings: Vec::new(),
        wanted_clang: None,
    };
    resources::temporary_folder(&survey)?;
    let shell = shell::allowed_variables(&survey);
    let modules = survey.needed_by(Purpose::Script, Modules::loaded(&exported))?.unwrap_or_default();
    let target = target::choose(&mut survey, request.profile.name(), &settings, against::default_gpu(request)?)?;
    let servers = resources::servers(&mut survey)?;
    let budget = resources::budget(&mut survey)?.with_remote_jobs(servers.iter().map(|server| server.slots).sum());
    let fill = |toolkit: Option<&Toolkit>, python: &str, torch: &Version| {
        let host = template_facts::Host { target: &target, toolkit, python, torch, installed: request.torch() };
        request.profile.fill(&request.settings, &template_facts::of(&request.profile, &request.sources, &host))
    };
    // A first pass with no host facts refuses variables that cannot go together, before a Python is downloaded.
    let mut early = fill(None, "", &VERSIONS.fallback)?;
    request.narrow(&mut early)?;
    against::check_back_end(request, &early, target.gpu)?;
    let of_environment = request.against.as_ref().map(|against| against.python().into_string());
    let wanted_python = of_environment.as_deref().or(request.python.as_deref()).or(settings.python.as_deref());
    let interpreter = tools::interpreter(&mut survey, wanted_python)?;
    let python = tools::describe(interpreter.clone(), wanted_python);
    let toolkit = tools::toolkit(&mut survey, &early, &settings, target.gpu, interpreter.as_ref())?;
    against::check_toolkit(&mut survey, &early, toolkit.as_ref())?;
    let with = compatibility::combination(&target, toolkit.as_ref(), &python.version);
    let mut written =
        default_torch::fill(&survey, &early, &with, |torch| fill(toolkit.as_ref(), &python.version, torch))?;
    let inherited = shell.clone().into_iter().chain(modules.variables.clone()).collect();
    let lock = request.locked.then(|| read_lock(&request.folders)).transpose()?;
    request.widen(&mut written, lock.as_ref());
    compiler::choose(&mut survey, &mut written, &inherited, lock.as_ref(), toolkit.as_ref())?;

    features::settle(&survey, &mut written, &inherited);
    let given = [&exported, pip.options(), &request.env, &request.settings, &request.sources, &written.env];
    let secrets =
        Secrets::among(given.into_iter().chain(written.components.iter().map(|component| &component.env)).flatten());
    let places = recorded::places(&request.folders.work, toolkit.as_ref());
    let (mut profile, mut overrides) = (written.clone(), request.env.clone());
    request.narrow(&mut profile)?;
    // A record keeps its sources, so that the same source from another place gives the same bytes.
    let to_record = if request.record.is_some() { written } else { profile.clone() };
    let recorded = recorded::hide(to_record, overrides.clone(), &places, &secrets);
    recorded::fill(&mut profile, &mut overrides, &places);
    profile
        .components
        .iter()
        .filter(|_| purpose != Purpose::Install)
        .try_for_each(|component| request.check(component))?;

    let mut compilers = BTreeMap::new();
    for component in &mut profile.components {
        let settings =
            [&inherited, &profile.env, &component.env, &overrides].into_iter().flat_map(Clone::clone).collect();
        let found = tools::compilers(&mut survey, component, settings, toolkit.as_ref(), interpreter.as_ref())?;
        compilers.insert(component.name.clone(), found);
    }
    compatibility::check_published(&mut survey, &profile, target.gpu, &pip)?;
    compatibility::check(&mut survey, &profile, &with, &compilers)?;
    features::note_waived(&mut survey, &profile);
    target::note_overriding_variables(&survey, &profile, &target);
    shell::note_dropped_variables(&survey, &modules);

    let locked = lock.iter().flat_map(|lock| &lock.records).map(|record| &record.component);
    let pinned = request.record.as_deref().into_iter().flat_map(Record::all).chain(locked);
    let runs_kernels = profile.components.iter().any(|component| component.check.kernel.is_some());
    Ok(Resolved {
        against: request.against.clone(),
        extras: request.profile.package.as_ref().and_then(|package| package.extras.clone()),
        pinned: pinned.map(|built| (built.recipe.name.clone(), built.clone())).collect(),
        programs: tools::programs(&survey, &shell["PATH"]),
        gpus: if runs_kernels { host::gpus::find(target.gpu) } else { Vec::new() },
        is_cache_read_only: !files::is_writable(&request.folders.cache.join(COMPILER_CACHE)),
        folders: request.folders.clone(),
        constraints: Some(pip.constraints()).filter(|lines| !lines.is_empty()).map(Digest::of_parts),
        is_reproduction: request.record.is_some() && !request.is_variant,
        switches: request.switches,
        provisioned: request.provisioned.clone().unwrap_or_default(),
        wanted_clang: survey.wanted_clang,
        problems: survey.problems,
        warnings: survey.warnings,
        profile,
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

fn read_lock(folders: &Folders) -> Result<LockFile> {
    let path = folders.out.join(publish::LOCK);
    publish::read_lock(&path)?.ok_or_else(|| {
        Error::input(format!("--locked needs {path}")).help("build once without it, or put a lock there")
    })
}
