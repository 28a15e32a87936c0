//! Runs one of a step's commands, with its output in the step's log.

use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;

use camino::Utf8PathBuf;
use serde::{Deserialize, Serialize};

use super::failure;
use super::runner::Runner;
use super::watch::Watch;
use crate::diagnose::BackEndWatch;
use crate::error::{Error, Result};
use crate::model::env::{Environment, Origin, Variables};
use crate::model::launch::SOCKET_VARIABLE;
use crate::model::secrets::Secrets;
use crate::model::step::{Arg, Command, Phase, StepId};
use crate::sys::process::Process;
use crate::sys::{env, files, store};
use crate::wheel;
use crate::{host, plan};

/// They would send an installer to another environment than the one that it is told.
const FOREIGN_TO_INSTALLERS: &[&str] =
    &["PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV", "PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "UV_PYTHON"];

pub struct Log {
    pub path: Utf8PathBuf,
    file: File,
    secrets: Secrets,
}

impl Log {
    /// Starts a new log, and keeps the one before it.
    pub fn create(path: Utf8PathBuf, secrets: Secrets) -> Result<Self> {
        fs_err::create_dir_all(files::parent(&path))?;
        if path.exists() {
            fs_err::rename(&path, path.with_extension("previous.log"))?;
        }
        let file = fs_err::OpenOptions::new().create(true).append(true).open(&path)?.into_file();
        Ok(Self { path, file, secrets })
    }

    /// Adds a line of wheelkiln's own.
    pub fn say(&self, line: impl Display) -> Result<()> {
        Ok(writeln!(&self.file, "wheelkiln: {}", self.secrets.mask(&line.to_string()))?)
    }

    /// Stars out the secrets in a line that a tool has written at `offset`, and returns it as it now is.
    pub fn mask(&self, line: &[u8], offset: u64) -> Result<String> {
        let mask = |chunk: std::str::Utf8Chunk| [self.secrets.mask(chunk.valid()).as_bytes(), chunk.invalid()].concat();
        let bytes: Vec<u8> = line.utf8_chunks().flat_map(mask).collect();
        if bytes != line {
            // A file that is open for appending writes nowhere else.
            fs_err::OpenOptions::new().write(true).open(&self.path)?.file().write_all_at(&bytes, offset)?;
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}

/// Where and with what a component was last built.
#[derive(Serialize, Deserialize)]
pub struct Surroundings {
    pub cwd: Utf8PathBuf,
    pub env: Variables,
}

pub struct Execution<'a> {
    pub runner: &'a Runner,
    pub step: &'a StepId,
    pub log: &'a Log,
    pub command: &'a Command,
}

impl Execution<'_> {
    pub fn run(&self) -> Result<()> {
        let Runner { session, governor, workspace, budget, .. } = self.runner;
        let argv: Vec<String> = self.command.argv.iter().flat_map(expand).collect();
        let process = Process::new(&argv[0]).args(&argv[1..]).cwd(&self.command.cwd);
        let process = match &self.command.env {
            Some(env) => process.only_envs(&self.variables(env)).env(SOCKET_VARIABLE, governor.socket()),
            None => process
                .without(FOREIGN_TO_INSTALLERS)
                .envs(&session.pip.for_installers())
                .env("TMPDIR", tempfile::env::temp_dir()),
        };
        let mut back_end = None;
        if let Some(env) = self.command.env.as_ref().filter(|_| self.step.phase == Phase::Build) {
            let env = plan::without_governor(env, *budget);
            back_end = BackEndWatch::new(&env).filter(|_| !session.force);
            store::save(
                &session.folders.home(&self.step.component).shell(),
                &Surroundings { cwd: self.command.cwd.clone(), env },
            )?;
        }

        // On one line, so that no line of a script can be taken for one of its messages.
        self.log.say(format_args!("in {}: {}", self.command.cwd, self.command.to_string().replace('\n', "\\n")))?;
        let mut watch = Watch::new(self.runner, self.step, self.log, back_end)?;
        let status = process.run_logged(&self.log.file, &workspace.claim.on_node, || {
            self.runner.check().and_then(|()| watch.catch_up())
        });
        // Also after a stop, so that no finished compile's figures are lost.
        let rest = watch.finish();
        match status.and_then(|status| rest.map(|()| status)) {
            Ok(0) => Ok(()),
            Ok(status) => Err(self.failure(&argv[0], status)),
            Err(error) if error.is_stop() => Err(error),
            Err(error) => Err(error.note(format!("the whole log is at {}", self.log.path))),
        }
    }

    /// Adds what belongs to this run and is no part of the plan.
    fn variables(&self, planned: &Environment) -> Variables {
        let mut variables = if self.command.proxies { host::shell::proxies(&env::all()) } else { Variables::new() };
        variables.extend(planned.values());
        if let Some(folder) = self.runner.node_scratch.as_ref().filter(|_| self.step.phase == Phase::Build) {
            let is_users =
                |name: &str| planned.iter().any(|(set, variable)| set == name && variable.origin != Origin::Wheelkiln);
            for name in ["TMPDIR", "CCACHE_TEMPDIR"].into_iter().filter(|name| !is_users(name)) {
                variables.insert(name.into(), folder.path().to_string_lossy().into());
            }
        }
        variables
    }

    fn failure(&self, program: &str, status: u8) -> Error {
        let ending = format!("{} ended with status {status}", program.rsplit('/').next().unwrap_or(program));
        // A program that a signal killed has said nothing, so its status is all that the log can show.
        let _ = self.log.say(&ending);
        let shell = || format!("`wheelkiln shell {}` opens the build's folder and environment", self.step.component);
        failure::explain(
            Error::failed(format!("{} failed: {ending}", self.step)),
            &self.log.path,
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
