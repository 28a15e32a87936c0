//! Gathers what a plan is made from: the profile with the options over it, and the facts of the host.

mod compiler;
mod resources;
mod shell;
mod target;
mod tools;

use std::collections::BTreeMap;

use crate::doctor::Findings;
use crate::error::{Kind, Result};
use crate::event::Events;
use crate::host::modules::Modules;
use crate::host::{self, Toolkit};
use crate::model::env::Variables;
use crate::model::places::Places;
use crate::model::record::Built;
use crate::model::secrets::Secrets;
use crate::plan::layout::COMPILER_CACHE;
use crate::plan::{Context, Facts, Index, Portable};
use crate::profile::Profile;
use crate::python::pip;
use crate::run::locked::Locked;
use crate::run::request::{Purpose, Request};
use crate::run::{facts, portable};
use crate::sys::{env, files};

/// What a build lacks does not end the survey, so that the doctor can report all of it at once.
pub fn context(request: &Request, purpose: Purpose, events: &Events) -> Result<(Context, Findings)> {
    let draft = request.draft()?;
    let settings = facts::settings(&draft)?;
    let mut survey = Survey { request, purpose, events, exported: env::all(), findings: Findings::default() };
    let pip = pip::Settings::read(&survey.exported);
    let given = [&survey.exported, pip.options(), &request.env, &request.settings, &request.sources];
    let mut known: Vec<_> = given.into_iter().flatten().map(|(name, value)| (name.clone(), value.clone())).collect();
    survey.temporary_folder()?;
    let shell = survey.allowed_variables();
    let modules = survey.needed_by(Purpose::Script, Modules::loaded(&survey.exported))?.unwrap_or_default();
    let target = survey.target(&draft.name, &settings)?;
    let servers = survey.servers()?;
    let budget = survey.budget()?.with_remote_jobs(servers.iter().map(|server| server.slots).sum());

    // Now, so that variables that cannot go together are refused before a Python is downloaded.
    let mut early = draft.resolve(&facts::of(&draft, &request.sources, &target, None, ""))?;
    request.narrow(&mut early)?;
    let wanted_python = request.python.clone().or(settings.python.clone());
    let interpreter = survey.interpreter(wanted_python.as_deref())?;
    let python = tools::describe(interpreter.clone(), wanted_python.as_deref());
    let toolkit = survey.toolkit(&early, &settings, target.gpu, interpreter.as_ref())?;
    let mut written =
        draft.resolve(&facts::of(&draft, &request.sources, &target, toolkit.as_ref(), &python.version))?;
    let inherited = shell.clone().into_iter().chain(modules.variables.clone()).collect();
    survey.choose_compilers(&mut written, &inherited, toolkit.as_ref())?;
    known.extend(written.components.iter().flat_map(|component| component.env.clone()).chain(written.env.clone()));
    let secrets = Secrets::among(known.iter().map(|(name, value)| (name, value)));
    let (mut profile, overrides, portable) = survey.both_forms(written, toolkit.as_ref(), &secrets)?;

    let mut facts = BTreeMap::new();
    for component in &mut profile.components {
        let layers = [&inherited, &profile.env, &component.env, &overrides];
        let settings = layers.into_iter().flat_map(Clone::clone).collect();
        let compilers = survey.compilers(component, settings, toolkit.as_ref(), interpreter.as_ref())?;
        facts.insert(component.name.clone(), Facts { compilers, ..Facts::default() });
    }
    survey.name_other_targets(&profile, &target);
    survey.name_dropped_variables(&modules);

    let runs_kernels = profile.components.iter().any(|component| component.check.kernel.is_some());
    let context = Context {
        programs: survey.programs(&shell["PATH"]),
        launcher: (purpose != Purpose::Script).then(env::current_exe).transpose()?,
        index: Index { offline: request.offline, disabled: pip.no_index() },
        gpus: if runs_kernels { host::gpus::find(target.gpu) } else { Vec::new() },
        folders: request.folders.clone(),
        pinned: pinned(request)?,
        keep_going: request.keep_going,
        repair: request.repair,
        is_cache_read_only: !files::is_writable(&request.folders.cache.join(COMPILER_CACHE)),
        profile,
        portable,
        overrides,
        python,
        target,
        budget,
        toolkit,
        shell,
        modules,
        secrets,
        servers,
        facts,
    };
    Ok((context, survey.findings))
}

fn pinned(request: &Request) -> Result<BTreeMap<String, Built>> {
    let built: Vec<Built> = match &request.record {
        Some(record) => record.all().cloned().collect(),
        None if request.locked => {
            Locked::read(&request.folders)?.0.records.into_iter().map(|record| record.component).collect()
        }
        None => Vec::new(),
    };
    Ok(built.into_iter().map(|built| (built.recipe.name.clone(), built)).collect())
}

struct Survey<'a> {
    request: &'a Request,
    purpose: Purpose,
    events: &'a Events,
    /// The shell's variables that nothing has used yet.
    exported: Variables,
    findings: Findings,
}

impl Survey<'_> {
    /// What the host lacks is a problem for a build, an error for `other`, and only a note for the rest.
    fn needed_by<T>(&mut self, other: Purpose, found: Result<T>) -> Result<Option<T>> {
        match found {
            Err(error) if error.kind == Kind::Host && self.purpose == Purpose::Build => self.findings.refuse(error),
            Err(error)
                if error.kind == Kind::Host
                    && matches!(self.purpose, Purpose::Install | Purpose::Fetch)
                    && other != self.purpose => {}
            Err(error) if error.kind == Kind::Host && self.purpose != other => {
                self.events.note(format!("{error}, so a build would stop here"));
            }
            found => return found.map(Some),
        }
        Ok(None)
    }

    /// The profile and `--env` for this host, and then for the record.
    fn both_forms(
        &self,
        written: Profile,
        toolkit: Option<&Toolkit>,
        secrets: &Secrets,
    ) -> Result<(Profile, Variables, Portable)> {
        let request = self.request;
        let places = Places {
            work: request.folders.work.to_string(),
            toolkit: toolkit.map_or("/nonexistent", |toolkit| toolkit.root().as_str()).to_owned(),
            home: env::var("HOME").map(|home| home.trim_end_matches('/').to_owned()).filter(|home| !home.is_empty()),
            user: env::var("USER").or_else(|| env::var("LOGNAME")),
        };
        let (mut profile, mut overrides) = (written.clone(), request.env.clone());
        request.narrow(&mut profile)?;
        // A record keeps its sources, so that the same one from another place gives the same bytes.
        let recorded = if request.record.is_some() { written } else { profile.clone() };
        let portable = portable::hide(recorded, overrides.clone(), &places, secrets);
        portable::fill(&mut profile, &mut overrides, &places);
        if self.purpose != Purpose::Install {
            profile.components.iter().try_for_each(|component| request.check(component))?;
        }
        Ok((profile, overrides, portable))
    }
}
