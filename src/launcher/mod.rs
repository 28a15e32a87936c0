//! The program as it runs in front of a compiler or linker: it waits for the driver's leave, makes the
//! command independent of the work folder, runs it through the cache, and reports what it cost.

mod ccache;
mod depfile;
mod ending;
pub mod header;
mod invocation;
mod portable;
mod threads;

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::time::{Duration, Instant};

use self::ccache::Ccache;
use self::invocation::Invocation;
use crate::error::{Error, Result};
use crate::governor::{Lease, Report, Request};
use crate::model::compile::{Usage, Work};
use crate::model::launch::{self, Launch, Role};
use crate::sys::env;
use crate::sys::process::{self, Captured, Process};

/// Set below a launcher, so that hipcc's clang and nvcc's g++ run under its lease.
const NESTED_VARIABLE: &str = "WHEELKILN_LEASED";

pub fn main(args: &[OsString]) -> Result<u8> {
    let (launch, args) = args
        .split_first()
        .and_then(|(stand_in, rest)| Some((read_stand_in(stand_in)?, rest)))
        .ok_or_else(|| Error::input(format!("{} is for wheelkiln's own use", launch::FLAG)))?;
    let cwd = std::env::current_dir()?;
    let invocation = env::var(NESTED_VARIABLE).is_none().then(|| Invocation::read(args, &cwd)).flatten();
    let Some(invocation) = invocation else {
        return Err(below(&launch, Process::new(&launch.program).args(args)).exec());
    };

    let (job, args) = (invocation.job(&launch, &cwd), &threads::single(args, launch.role));
    let ccache = Ccache::for_job(&invocation, args);
    let header = header::Choice::for_job(&launch, &invocation, &job, args)?;
    let mut process = match (&ccache, &header) {
        (Some(ccache), None) => ccache.process(&launch, &invocation, args),
        (Some(ccache), Some(header)) => {
            header.hand_to(ccache.process(&launch, &invocation, args).env("CCACHE_PREFIX", launch::HEADER_PROGRAM))
        }
        (None, Some(header)) => header.hand_to(Process::new(launch::HEADER_PROGRAM).args([&launch.program])),
        (None, None) => Process::new(&launch.program),
    };
    let include = header.iter().flat_map(|header| ["-include".into(), header.text.clone().into_os_string()]);
    let args = &include.chain(args.iter().cloned()).collect::<Vec<_>>();
    process = match invocation.work {
        Work::Compile => portable::compile(process, args, &launch, &invocation, &job, &cwd),
        // CMake reads a scan's paths from another folder, and a linker's go into RUNPATH as they are.
        Work::Scan | Work::Link => process.args(args),
    };

    let process = below(&launch, process);
    let Some(socket) = env::var(launch::SOCKET_VARIABLE) else {
        return process.run();
    };

    let component = launch.home.file_name().unwrap_or_default().to_owned();
    let request =
        Request { component, job, pid: std::process::id(), header: header.as_ref().map(|header| header.key.clone()) };
    // Only the last try's messages are the job's.
    let (mut last, mut cpu_before) = (Captured::default(), Duration::ZERO);
    let has_run = Lease::request(&socket, &request)?.run(|| {
        let start = Instant::now();
        last = process.run_keeping_messages()?;
        let (cpu, peak_memory) = process::children_usage()?;
        let usage = Usage {
            status: last.status,
            cached: ccache.as_ref().is_some_and(Ccache::was_hit),
            header: header.as_ref().and_then(header::Choice::outcome),
            seconds: start.elapsed().as_secs_f64(),
            cpu_seconds: cpu.saturating_sub(std::mem::replace(&mut cpu_before, cpu)).as_secs_f64(),
            peak_memory,
        };
        Ok(Report { usage, was_killed: ending::was_killed(last.status, &last.stderr) })
    })?;
    if !has_run {
        last = Captured { status: 1, stderr: "wheelkiln: skipped, since the build is ending".into() };
    }
    Ok(pass_on(&last))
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
