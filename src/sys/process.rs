//! Starts other programs.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, Read, Seek};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use camino::{Utf8Path, Utf8PathBuf};
use nix::sys::resource::{Resource, UsageWho, getrlimit, getrusage, setrlimit};
use nix::sys::signal::{Signal, kill};
use nix::sys::time::TimeValLike;
use nix::unistd::Pid;
use rustix::fs::{MemfdFlags, memfd_create};

use super::lock::Lock;
use super::signal;
use crate::error::{Error, Result};
use crate::model::env::Variables;

/// The first argument that makes the program a guard. The driver's id follows, then a file's path or an empty word, then the command.
pub const GUARD_FLAG: &str = "--as-guard";

/// A command is looked at often while it is young, and seldom once it has run for long.
const SHORTEST_TICK: Duration = Duration::from_millis(50);
const LONGEST_TICK: Duration = Duration::from_millis(500);

/// A program with its arguments. It gets this process's environment and folder unless told otherwise.
#[derive(Clone, Debug, Default)]
pub struct Process {
    program: OsString,
    args: Vec<OsString>,
    cwd: Option<Utf8PathBuf>,
    clean: bool,
    /// `None` removes a variable.
    changes: BTreeMap<String, Option<OsString>>,
}

#[derive(Default)]
pub struct Captured {
    pub status: u8,
    /// Only [`Process::output`] keeps standard output.
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self { program: program.as_ref().to_owned(), ..Self::default() }
    }

    pub fn args<A: AsRef<OsStr>>(mut self, args: impl IntoIterator<Item = A>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    /// Has another command start it, unless `words` is empty.
    pub fn under(mut self, words: &[String]) -> Self {
        if let [program, args @ ..] = words {
            let own = std::mem::replace(&mut self.program, program.into());
            self.args.splice(..0, args.iter().map(OsString::from).chain([own]));
        }
        self
    }

    pub fn program(&self) -> &OsStr {
        &self.program
    }

    pub fn cwd(self, cwd: impl Into<Utf8PathBuf>) -> Self {
        Self { cwd: Some(cwd.into()), ..self }
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.changes.insert(name.to_owned(), Some(value.as_ref().to_owned()));
        self
    }

    pub fn envs(self, variables: &Variables) -> Self {
        variables.iter().fold(self, |process, (name, value)| process.env(name, value))
    }

    pub fn without(mut self, names: &[&str]) -> Self {
        self.changes.extend(names.iter().map(|name| ((*name).to_owned(), None)));
        self
    }

    /// Gives it these variables and no others.
    pub fn only_envs(self, variables: &Variables) -> Self {
        Self { clean: true, ..self }.envs(variables)
    }

    /// What a quick question to a program prints, or `None` if it cannot answer.
    pub fn probe(&self) -> Option<String> {
        let expression = self.configure(&duct::cmd(&self.program, &self.args));
        expression.stdin_null().stderr_null().read().ok()
    }

    /// Runs it under a guard, and keeps its messages.
    pub fn capture(&self) -> Result<Captured> {
        self.capture_unless_silent(Duration::MAX)
    }

    /// The same, but it is stopped, with an error, once it has written no message for as long as `silence`.
    pub fn capture_unless_silent(&self, silence: Duration) -> Result<Captured> {
        let stderr = memory_file()?;
        let expression = self.guarded(None).stdin_null().stdout_null().stderr_file(stderr.try_clone()?);
        let mut last_news = (0, Instant::now());
        let status = supervise(&expression, || {
            let length = stderr.metadata()?.len();
            if length != last_news.0 {
                last_news = (length, Instant::now());
            }
            if last_news.1.elapsed() > silence {
                return Err(Error::failed(format!(
                    "{} made no progress for {} s",
                    self.program.display(),
                    silence.as_secs()
                )));
            }
            Ok(())
        })?;
        Ok(Captured { status, stderr: read_back(stderr)?, ..Captured::default() })
    }

    /// Runs it under a guard with its output in `log`, and calls `tick` while it runs. An error of `tick` stops it.
    /// The guard shares `lock`, so the next build cannot start beside this one's dying children.
    /// The guard leaves the file `dirty` behind if the command may have left files half written.
    pub fn run_logged(
        &self,
        log: &std::fs::File,
        lock: &Lock,
        dirty: &Utf8Path,
        tick: impl FnMut() -> Result<()>,
    ) -> Result<u8> {
        let expression =
            self.guarded(Some(dirty)).stdin_file(lock.share()?).stderr_to_stdout().stdout_file(log.try_clone()?);
        supervise(&expression, tick)
    }

    /// Runs it with no guard of its own, and keeps its messages.
    pub fn output(&self) -> Result<Captured> {
        let output = self.command().output().map_err(|error| cannot_start(&self.program, &error))?;
        Ok(Captured { status: status_code(output.status), stdout: text(&output.stdout), stderr: text(&output.stderr) })
    }

    /// Runs it on this process's own input and output, and keeps its messages.
    pub fn run_keeping_messages(&self) -> Result<Captured> {
        let stderr = memory_file()?;
        let status = self.command().stderr(stderr.try_clone()?).status();
        let status = status_code(status.map_err(|error| cannot_start(&self.program, &error))?);
        Ok(Captured { status, stderr: read_back(stderr)?, ..Captured::default() })
    }

    /// Becomes the program. It returns only if that fails.
    pub fn exec(&self) -> Error {
        cannot_start(&self.program, &self.command().exec())
    }

    #[expect(clippy::disallowed_methods, reason = "duct cannot exec")]
    fn command(&self) -> std::process::Command {
        let mut command = std::process::Command::new(&self.program);
        command.args(&self.args);
        if let Some(cwd) = &self.cwd {
            command.current_dir(cwd);
        }
        if self.clean {
            command.env_clear();
        }
        for (name, value) in &self.changes {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }

    fn guarded(&self, dirty: Option<&Utf8Path>) -> duct::Expression {
        let (driver, dirty) = (std::process::id().to_string(), dirty.map_or("", Utf8Path::as_str));
        let own = [GUARD_FLAG.into(), driver.into(), dirty.into(), self.program.clone()];
        // This link holds even when the program's file is replaced in mid-build.
        self.configure(&duct::cmd("/proc/self/exe", own.iter().chain(&self.args))).unchecked()
    }

    fn configure(&self, expression: &duct::Expression) -> duct::Expression {
        let mut expression = self.cwd.as_ref().map_or_else(|| expression.clone(), |cwd| expression.dir(cwd));
        for (name, value) in &self.changes {
            expression = match value {
                Some(value) => expression.env(name, value),
                None => expression.env_remove(name),
            };
        }
        // duct applies the outermost change first, so this comes before those above.
        if self.clean { expression.full_env(Variables::new()) } else { expression }
    }
}

fn supervise(guarded: &duct::Expression, mut tick: impl FnMut() -> Result<()>) -> Result<u8> {
    signal::check()?;
    let (handle, start) = (guarded.start()?, Instant::now());
    loop {
        let status = handle
            .wait_timeout((start.elapsed() / 100).clamp(SHORTEST_TICK, LONGEST_TICK))?
            .map(|output| output.status);
        if let Err(stop) = signal::check().and_then(|()| tick()) {
            if status.is_none() {
                for guard in handle.pids() {
                    let _ = kill(Pid::from_raw(guard.cast_signed()), Signal::SIGTERM);
                }
                handle.wait()?;
            }
            return Err(stop);
        }
        if let Some(status) = status {
            return Ok(status_code(status));
        }
    }
}

/// A pipe would stay open for as long as any daemon that the program starts, and the temporary folder may be gone.
/// rustix makes the system call itself, which glibc before 2.27 has no function for.
fn memory_file() -> io::Result<std::fs::File> {
    Ok(memfd_create("messages", MemfdFlags::CLOEXEC)?.into())
}

fn read_back(mut file: std::fs::File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(text(&bytes))
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end().to_owned()
}

/// An exit status as a shell reports it.
pub(super) fn status_code(status: ExitStatus) -> u8 {
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    code.and_then(|code| u8::try_from(code).ok()).unwrap_or(1)
}

pub(super) fn cannot_start(program: &OsStr, error: &io::Error) -> Error {
    Error::host(format!("cannot start {}: {error}", program.display())).help("install it, or put its folder on PATH")
}

/// The CPU time of all children that have ended, and the peak memory of the largest, in bytes.
pub fn children_usage() -> Result<(Duration, u64)> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN).map_err(io::Error::from)?;
    let cpu = (usage.user_time() + usage.system_time()).num_microseconds();
    Ok((Duration::from_micros(cpu.unsigned_abs()), usage.max_rss().unsigned_abs() * 1024))
}

/// Raises the soft limit for this process and its children, and returns it as it was and as it is.
pub fn raise_open_file_limit() -> Option<(u64, u64)> {
    // Some programs close every possible descriptor when they start, which takes long under a huge limit.
    const ENOUGH: u64 = 65_536;
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE).ok()?;
    let raised = hard.min(ENOUGH).max(soft);
    setrlimit(Resource::RLIMIT_NOFILE, raised, hard).ok()?;
    Some((soft, raised))
}
