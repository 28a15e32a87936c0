//! The program as it runs in front of a compiler or linker: it waits for the driver's leave, makes the
//! command independent of the work folder, runs it through the cache, and reports what it cost.

mod ccache;
mod depfile;
mod distcc;
mod ending;
pub mod header;
mod invocation;
mod portable;
mod runpath;
mod threads;

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use camino::Utf8Path;

use self::ccache::Ccache;
use self::distcc::Distcc;
use self::invocation::Invocation;
use crate::error::{Error, Result};
use crate::governor::{Lease, Report, Request};
use crate::model::compile::{Job, Usage, Work};
use crate::model::compiler::Flags;
use crate::model::launch::{self, Launch, Role};
use crate::sys::process::{self, Captured, Process};
use crate::sys::{env, files};

/// Set below a launcher, so that hipcc's clang and nvcc's g++ run under its lease.
const NESTED_VARIABLE: &str = "WHEELKILN_LEASED";

pub fn main(args: &[OsString]) -> Result<u8> {
    let (launch, args) = args
        .split_first()
        .and_then(|(stand_in, rest)| Some((read_stand_in(stand_in)?, rest)))
        .ok_or_else(|| Error::input(format!("{} is for wheelkiln's own use", launch::FLAG)))?;
    let cwd = std::env::current_dir()?;
    let pass_through = |args| Err(below(&launch, Process::new(&launch.program).args(args)).exec());
    let Some(invocation) = Invocation::read(args, &cwd) else {
        return pass_through(args);
    };
    let args = with_flags(args, &launch.flags, &invocation);
    if env::var(NESTED_VARIABLE).is_some() {
        return pass_through(&args);
    }

    let (job, args) = (invocation.job(&launch, &cwd), threads::single(&args, launch.role));
    let (ccache, header) = (
        Ccache::for_job(&invocation, &invocation::expand_response_files(&args, &cwd)),
        header::Choice::for_job(&launch, &invocation, &job, &args)?,
    );
    let call = Call { launch, invocation, job, args, cwd, ccache, header };
    match env::var(launch::SOCKET_VARIABLE) {
        Some(socket) => call.run_leased(&socket),
        None => call.process(None).run(),
    }
}

/// One compile or link.
struct Call {
    launch: Launch,
    invocation: Invocation,
    job: Job,
    args: Vec<OsString>,
    cwd: PathBuf,
    ccache: Option<Ccache>,
    header: Option<header::Choice>,
}

impl Call {
    fn run_leased(&self, socket: &str) -> Result<u8> {
        // The socket's folder is on this node, and goes when the build ends.
        let scratch = files::parent(Utf8Path::new(socket));
        let distcc =
            Distcc::for_job(&self.launch, &self.invocation, &self.args, scratch).filter(|_| self.header.is_none());
        let request = Request {
            component: self.launch.home.file_name().unwrap_or_default().to_owned(),
            job: self.job.clone(),
            pid: std::process::id(),
            header: self.header.as_ref().map(|header| header.key.clone()),
            may_go_out: distcc.is_some(),
        };
        // Only the last try's messages are the job's.
        let (mut last, mut cpu_before) = (Captured::default(), Duration::ZERO);
        let has_run = Lease::request(socket, &request)?.run(|server| {
            let start = Instant::now();
            last = match distcc.as_ref().zip(server) {
                Some((distcc, server)) if distcc.trusts(server, &self.launch.program)? => {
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
            Ok(Report { usage, was_killed: lost_server || ending::was_killed(last.status, &last.stderr) })
        })?;
        if !has_run {
            last = Captured { status: 1, stderr: "wheelkiln: skipped, since the build is ending".into(), ..last };
        }
        Ok(pass_on(&last))
    }

    /// `distcc` is the program, for a compile that goes out.
    fn process(&self, distcc: Option<&str>) -> Process {
        let Self { launch, invocation, job, args, cwd, ccache, header } = self;
        let below_cache = distcc.or(header.as_ref().map(|_| launch::HEADER_PROGRAM));
        let mut process = match (ccache, below_cache) {
            (Some(ccache), None) => ccache.process(launch, invocation, args),
            (Some(ccache), Some(program)) => ccache.process(launch, invocation, args).env("CCACHE_PREFIX", program),
            (None, Some(program)) => Process::new(program).args([&launch.program]),
            (None, None) => Process::new(&launch.program),
        };
        let mut args = args.clone();
        if let Some(header) = header {
            process = header.hand_to(process);
            args.splice(..0, ["-include".into(), header.text.clone().into_os_string()]);
        }
        process = match invocation.work {
            Work::Compile => portable::compile(process, &args, launch, invocation, job, cwd),
            // CMake reads a scan's paths from another folder.
            Work::Scan => process.args(args),
            Work::Link => {
                let padding = runpath::padding(&invocation::expand_response_files(&args, cwd), launch.role);
                let for_sources =
                    invocation.has_source().then(|| portable::added_options(&args, launch, invocation, job));
                process.args(for_sources.unwrap_or_default()).args(args).args(padding)
            }
        };
        below(launch, process)
    }
}

fn with_flags(args: &[OsString], flags: &Flags, invocation: &Invocation) -> Vec<OsString> {
    let is_link = invocation.work == Work::Link;
    let compile = flags.compile.iter().filter(|_| !is_link || invocation.has_source());
    let added = compile.chain(flags.link.iter().filter(|_| is_link));
    args.iter().cloned().chain(added.map(OsString::from)).collect()
}

fn read_stand_in(path: &OsStr) -> Option<Launch> {
    serde_json::from_str(std::fs::read_to_string(path).ok()?.lines().next_back()?).ok()
}

/// Writes a tool's messages where it would have, and returns its status.
fn pass_on(answer: &Captured) -> u8 {
    if !answer.stderr.is_empty() {
        let _ = writeln!(std::io::stderr(), "{}", answer.stderr);
    }
    answer.status
}

fn below(launch: &Launch, process: Process) -> Process {
    let process = process.env(NESTED_VARIABLE, "1");
    // The stand-in for clang is there for builds that reach hipcc without passing this launcher.
    let is_stand_in = env::var("HIP_CLANG_PATH").is_some_and(|path| path.starts_with(launch.home.as_str()));
    if launch.role == Role::Hipcc && is_stand_in { process.without(&["HIP_CLANG_PATH"]) } else { process }
}
