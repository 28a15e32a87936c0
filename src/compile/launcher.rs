//! The program in its role in front of a compiler or linker. The parent module describes the steps.

use std::ffi::OsString;
use std::time::{Duration, Instant};

use camino::Utf8Path;

use super::ccache::Ccache;
use super::command::CompilerCommand;
use super::distcc::{self, Distcc};
use super::governor::{Lease, Report, Request};
use super::wrapper::{HEADER_PROGRAM, LAUNCHER_FLAG, SOCKET_VARIABLE, Wrapper};
use super::{exit_status, header, rewrite, runpath};
use crate::error::{Error, Result};
use crate::model::compiler::Role;
use crate::model::job::{Job, Usage, Work};
use crate::sys::process::{self, Captured, Process};
use crate::sys::{env, files};

/// Set for a launcher's children, so that hipcc's clang and nvcc's g++ run under its lease.
const NESTED_VARIABLE: &str = "WHEELKILN_LEASED";

/// `args` start with the wrapper's path.
pub fn main(args: &[OsString]) -> Result<u8> {
    let (wrapper, args) = args
        .split_first()
        .and_then(|(script, rest)| Some((Wrapper::read(script)?, rest)))
        .ok_or_else(|| Error::input(format!("{LAUNCHER_FLAG} is for wheelkiln's own use")))?;
    let mut command = CompilerCommand::parse(args, wrapper.role, &std::env::current_dir()?);
    let is_probe = command.is_probe();
    // A wrapper has flags only where clang replaces gcc.
    if !is_probe && !wrapper.flags.is_empty() {
        rewrite::drop_other_standards(&mut command, wrapper.program.file_name().unwrap_or_default());
        rewrite::add_flags(&mut command, &wrapper.flags);
    }
    if is_probe || env::var(NESTED_VARIABLE).is_some() {
        return Err(nested(&wrapper, Process::new(&wrapper.program).args(command.words())).exec());
    }

    let name = |path: &std::path::PathBuf| command.name_of(path, wrapper.dir.as_str());
    let job = Job {
        work: command.work,
        tool: wrapper.program.file_name().unwrap_or_default().to_owned(),
        output: command.output.as_ref().map(name).unwrap_or_default(),
        inputs: command.inputs.iter().map(name).collect(),
    };
    rewrite::use_one_thread(&mut command);
    let (ccache, header) = (Ccache::for_command(&command), header::Choice::for_job(&wrapper, &command, &job)?);
    let call = Call { wrapper, command, job, ccache, header };
    match env::var(SOCKET_VARIABLE) {
        Some(socket) => call.run_leased(&socket),
        None => call.process(None).run(),
    }
}

/// One compile or link.
struct Call {
    wrapper: Wrapper,
    command: CompilerCommand,
    job: Job,
    ccache: Option<Ccache>,
    header: Option<header::Choice>,
}

impl Call {
    fn run_leased(&self, socket: &str) -> Result<u8> {
        // The socket's folder is on this node, and is removed when the build ends.
        let scratch = files::parent(Utf8Path::new(socket));
        // A server has no precompiled header, and would make another object without one.
        let distcc = Distcc::for_command(&self.command, scratch).filter(|_| self.header.is_none());
        let request = Request {
            component: self.wrapper.component().to_owned(),
            job: self.job.clone(),
            pid: std::process::id(),
            header: self.header.as_ref().map(|header| header.key.clone()),
            may_be_remote: distcc.is_some(),
        };
        // Only the last try's messages are shown.
        let (mut last, mut cpu_before) = (Captured::default(), Duration::ZERO);
        let has_run = Lease::request(socket, &request)?.run(|server| {
            let start = Instant::now();
            last = match distcc.as_ref().zip(server) {
                Some((distcc, server)) if distcc.trusts(server, &self.wrapper.program)? => {
                    distcc.configure(self.process(Some(&distcc.program)), server).run_keeping_messages(scratch)?
                }
                Some(_) => Captured { status: *distcc::OWN_FAILURES.start(), ..Captured::default() },
                None => self.process(None).run_keeping_messages(scratch)?,
            };
            let (cpu, peak_memory) = process::children_usage()?;
            let usage = Usage {
                status: last.status,
                cached: self.ccache.as_ref().is_some_and(Ccache::was_hit),
                header: self.header.as_ref().and_then(header::Choice::outcome),
                seconds: start.elapsed().as_secs_f64(),
                cpu_seconds: cpu.saturating_sub(std::mem::replace(&mut cpu_before, cpu)).as_secs_f64(),
                peak_memory,
            };
            let lost_server = server.is_some() && distcc::OWN_FAILURES.contains(&last.status);
            Ok(Report { usage, was_killed: lost_server || exit_status::was_killed(last.status, &last.stderr) })
        })?;
        if !has_run {
            last = Captured { status: 1, stderr: "wheelkiln: skipped, since the build is ending".into(), ..last };
        }
        Ok(exit_status::pass_on(&last))
    }

    /// `distcc` is that program's path, for a compile that goes to a server.
    fn process(&self, distcc: Option<&str>) -> Process {
        let (Self { wrapper, ccache, header, .. }, mut command) = (self, self.command.clone());
        let prefix = distcc.or(header.as_ref().map(|_| HEADER_PROGRAM));
        let mut process = match (ccache, prefix) {
            (Some(ccache), None) => ccache.process(wrapper, &command),
            (Some(ccache), Some(prefix)) => ccache.process(wrapper, &command).env("CCACHE_PREFIX", prefix),
            (None, Some(prefix)) => Process::new(prefix).args([&wrapper.program]),
            (None, None) => Process::new(&wrapper.program),
        };
        if let Some(header) = header {
            process = header.hand_to(process);
            command.prepend(["-include", header.text.as_str()]);
        }
        // A scan stays as it is, since CMake reads the paths that it lists from another folder.
        if command.work != Work::Scan && command.compiles() {
            rewrite::make_deterministic(&mut command, wrapper);
        }
        if command.work == Work::Link {
            runpath::pad(&mut command);
        }
        if command.work == Work::Compile {
            let root = files::parent(&wrapper.dir).as_std_path();
            rewrite::use_short_spellings(&mut command);
            rewrite::use_relative_paths(&mut command, root);
            let shorten = |path: std::path::PathBuf| rewrite::relative(&path, root, &command.cwd).unwrap_or(path);
            if let Some(Ok(list)) =
                env::var("CPATH").map(|list| std::env::join_paths(std::env::split_paths(&list).map(shorten)))
            {
                process = process.env("CPATH", list);
            }
        }
        nested(wrapper, process.args(command.words()))
    }
}

fn nested(wrapper: &Wrapper, process: Process) -> Process {
    let process = process.env(NESTED_VARIABLE, "1");
    // The wrapper for hipcc's clang is only for builds that reach hipcc without passing a launcher.
    let is_wrapped = env::var("HIP_CLANG_PATH").is_some_and(|path| path.starts_with(wrapper.dir.as_str()));
    if wrapper.role == Role::Hipcc && is_wrapped { process.without(&["HIP_CLANG_PATH"]) } else { process }
}
