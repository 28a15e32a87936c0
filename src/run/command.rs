//! Runs one of a step's commands, with its output in the step's log.

use std::cell::{Cell, RefCell};

use camino::Utf8PathBuf;

use super::accesses::AccessWatch;
use super::log::Log;
use super::session::Session;
use super::watch::Watch;
use super::{failure, gpu_check, installer};
use crate::compile::includes;
use crate::compile::outside::Recorder;
use crate::compile::wrapper::{OBJECTS_VARIABLE, READS_VARIABLE, SCANNER_VARIABLE, SOCKET_VARIABLE};
use crate::diagnose::{BackEndWatch, Success};
use crate::error::{Error, Result};
use crate::model::compiler::Preference;
use crate::model::digest::Digest;
use crate::model::env::{Environment, Origin, Variables};
use crate::model::shell;
use crate::model::step::{Arg, Command, Phase, StepId};
use crate::model::text::printable;
use crate::resolve::BuildKind;
use crate::sys::process::Process;
use crate::sys::{env, offline, read_only, store};
use crate::wheel;
use crate::workspace::history::Removal;
use crate::workspace::last_build::LastBuild;
use crate::{host, plan};

pub struct Execution<'a> {
    pub session: &'a Session<'a>,
    pub step: &'a StepId,
    pub log: &'a Log,
    pub command: &'a Command,
    /// Is set if one of the command's compiles or links fails.
    pub has_failed_job: &'a Cell<bool>,
    /// Gets the files that the command removes.
    pub removals: &'a RefCell<Vec<Removal>>,
}

impl Execution<'_> {
    pub fn run(&self) -> Result<()> {
        let Session { build, workspace, .. } = self.session;
        let argv: Vec<String> = self.command.argv.iter().flat_map(expand).collect();
        let mut temporaries = installer::Temporaries::default();
        let (mut accesses, protected) = (None, plan::layer::read_only(build, self.step, self.command));
        let process = if let Some(planned) = &self.command.env {
            let mut variables = self.variables(planned);
            if self.runs_the_project() {
                accesses = Some(AccessWatch::start(build, self.step, &protected, &mut variables)?);
            }
            let process = if self.session.is_isolated && !self.command.proxies {
                Process::new(env::current_exe()?).args([offline::FLAG]).args(&argv)
            } else {
                Process::new(&argv[0]).args(&argv[1..])
            };
            process.only_envs(&variables)
        } else {
            installer::process(build, &argv, &self.command.cwd, &mut temporaries)?
        };
        let mut process = process.under(&read_only::prefix(&protected)?).cwd(&self.command.cwd);
        let scanner = self.start_scanner();
        if let Some(scanner) = &scanner {
            process = process.env(SCANNER_VARIABLE, &scanner.socket);
        }
        let mut back_end = None;
        if let Some(planned) = self.command.env.as_ref().filter(|_| self.step.phase == Phase::Build) {
            let mut env = plan::environment::without_governor(planned, build.budget);
            back_end = BackEndWatch::new(&env).filter(|_| !build.switches.force);
            let secret = planned.iter().filter(|(name, variable)| build.secrets.withholds(name, variable));
            let withheld: Vec<_> = secret.map(|(name, _)| name.to_owned()).collect();
            env.retain(|name, _| !withheld.contains(name));
            let toolkit = build.toolkit.as_ref().map(|toolkit| toolkit.root().to_owned());
            let choice = &build.component(&self.step.component).compiler;
            let compiler_was_chosen = choice.as_ref().is_some_and(|choice| choice.preference != Preference::Auto);
            let last = LastBuild { cwd: self.command.cwd.clone(), env, withheld, toolkit, compiler_was_chosen };
            store::save(&build.folders.component(&self.step.component).shell(), &last)?;
        }
        // The command is logged on one line, so that no line of a script can be taken for one of its messages.
        let line = self.command.to_line(|word| shell::quote(build.secrets.mask(word)));
        self.log.say(format_args!("in {}: {}", self.command.cwd, line.replace('\n', "\\n")))?;
        let mut watch = Watch::new(self.session, self.step, self.log, back_end)?;
        let status =
            process.run_logged(&self.log.file, &workspace.claim.on_node, &build.folders.dirty(self.step), || {
                self.session.check_running()?;
                accesses.iter_mut().try_for_each(AccessWatch::catch_up)?;
                watch.catch_up()
            });
        // This is done after a stop too, so that no finished compile's figures are lost.
        let rest = watch.finish().and(accesses.iter_mut().try_for_each(AccessWatch::catch_up));
        self.has_failed_job.set(watch.has_failed_job);
        self.removals.borrow_mut().extend(accesses.into_iter().flat_map(|accesses| accesses.removals));
        match status.and_then(|status| rest.map(|()| status)) {
            Ok(0) => watch.failed_sources.first().map_or(Ok(()), |file| self.after_swallowed_error(file)),
            Ok(_) if self.command.may_fail => Ok(()),
            Ok(status) => {
                let failure = self.failure(&argv[0], status);
                if let Some(command) = self.command.suspect.as_deref().filter(|_| !watch.has_failed_job) {
                    Execution { command, ..*self }.run()?;
                }
                Err(failure)
            }
            Err(error) if error.is_stop() => Err(error),
            Err(error) => Err(error.note(format!("the whole log is at {}", self.log.path))),
        }
    }

    /// Many projects catch a compile's error, and pack a wheel without that extension.
    fn after_swallowed_error(&self, file: &str) -> Result<()> {
        let (Session { build, events, .. }, name) = (self.session, &self.step.component);
        let (component, what) = (build.component(name), format!("{name} went on although {file} did not compile"));
        if gpu_check::first_needed_kernel(build, component).is_none() {
            let line = failure::swallowed(&self.log.path).map(|cause| format!(": {}", printable(cause.line.trim())));
            events.note(format!("{what}, so the wheel may lack a part{}", line.unwrap_or_default()));
            return Ok(());
        }
        let error = Error::failed(format!("{what}, so the wheel would lack kernels"));
        let help = "--force takes the wheel as the project makes it".to_owned();
        Err(failure::explain(error, self.step.phase, &self.log.path, Success::Ignored, help))
    }

    /// The other commands are installers, and wheelkiln's own scripts and checks.
    fn runs_the_project(&self) -> bool {
        matches!(self.step.phase, Phase::Prepare | Phase::Build) && self.command.env.is_some()
    }

    /// Launchers can do without it, so a failure to start costs only time.
    fn start_scanner(&self) -> Option<includes::Server> {
        let Session { build, governor, .. } = self.session;
        if !self.runs_the_project() {
            return None;
        }
        let socket = governor.socket.with_file_name(Digest::of(&self.step.component).short());
        let outside = self.reads().map(|lists| Recorder::new(lists, build.folders.components()));
        includes::Server::start(socket, build.budget.jobs, outside).ok()
    }

    /// The folder for the lists of what is read outside the work folder. An editable build always runs, so it needs none.
    fn reads(&self) -> Option<Utf8PathBuf> {
        let build = self.session.build;
        (build.kind == BuildKind::Wheel).then(|| build.folders.reads(self.step))
    }

    /// Adds what belongs to this run and is no part of the plan.
    fn variables(&self, planned: &Environment) -> Variables {
        let mut variables = if self.command.proxies { host::shell::proxies(&env::all()) } else { Variables::new() };
        variables.extend(planned.values());
        variables.insert(SOCKET_VARIABLE.into(), self.session.governor.socket.to_string());
        variables.insert(OBJECTS_VARIABLE.into(), self.session.build.folders.objects(self.step).into());
        variables.extend(self.reads().map(|lists| (READS_VARIABLE.into(), lists.into())));
        if let Some(folder) = self.session.node_scratch.as_ref().filter(|_| self.step.phase == Phase::Build) {
            let is_users =
                |name: &str| planned.iter().any(|(set, variable)| set == name && variable.origin != Origin::Wheelkiln);
            for name in ["TMPDIR", "CCACHE_TEMPDIR"].into_iter().filter(|name| !is_users(name)) {
                variables.insert(name.into(), folder.path().to_string_lossy().into());
            }
        }
        variables
    }

    fn failure(&self, program: &str, status: u8) -> Error {
        let outcome = format!("{} ended with status {status}", program.rsplit('/').next().unwrap_or(program));
        // A program that a signal killed has said nothing, so its status is all that the log can show.
        let _ = self.log.say(&outcome).and_then(|()| self.log.restore());
        let shell = || format!("`wheelkiln shell {}` opens the build's folder and environment", self.step.component);
        let isolation = (self.session.is_isolated && self.command.env.is_some())
            .then_some("with --offline it had no network, so any download of its own has failed");
        failure::explain(
            isolation.into_iter().fold(Error::failed(format!("{} failed: {outcome}", self.step)), Error::note),
            self.step.phase,
            &self.log.path,
            Success::Counts,
            self.command.help.clone().unwrap_or_else(shell),
        )
    }
}

fn expand(arg: &Arg) -> Vec<String> {
    match arg {
        Arg::Text(text) => vec![text.clone()],
        Arg::WheelsIn(folder) => wheel::list(folder).into_iter().map(String::from).collect(),
    }
}
