//! The launcher: wheelkiln as a wrapper around a compiler or linker. The parent module describes the steps.

use std::ffi::OsString;
use std::time::{Duration, Instant};

use camino::{Utf8Path, Utf8PathBuf};

use super::command::CompilerCommand;
use super::distcc::{self, Distcc};
use super::enforce::Retargeted;
use super::gaps::{self, Gap, Listing};
use super::governor::{self, Lease, Request};
use super::key::Cacheable;
use super::objects::Slot;
use super::options::Kind;
use super::outside::Recorder;
use super::paths::PrefixMaps;
use super::report::Report;
use super::tracer::{Exchange, Task};
use super::trial::Trial;
use super::wrapper::{ACCESSES_VARIABLE, OBJECTS_VARIABLE, SOCKET_VARIABLE, TRACER_FLAG, Wrapper};
use super::{ccache, clang_cuda, database, dialect, enforce, exit_status, gpu_options, header, rewrite, runpath, slim};
use crate::error::{Error, Result};
use crate::model::compiler::Role;
use crate::model::env::{EPOCH, EPOCH_VARIABLE};
use crate::model::job::{Job, Usage, Work};
use crate::sys::process::{self, Captured, Process};
use crate::sys::{env, files};

/// Set for a launcher's children, so that hipcc's clang and nvcc's g++ run under its lease on a core and memory.
const NESTED_VARIABLE: &str = "WHEELKILN_LEASED";

/// `args` start with the wrapper's path.
pub fn main(args: &[OsString]) -> Result<u8> {
    let (mut wrapper, args) =
        args.split_first().and_then(|(script, rest)| Some((Wrapper::read(script)?, rest))).ok_or_else(|| {
            Error::input("this compiler wrapper is damaged, or is from another release of wheelkiln")
                .help("run `wheelkiln clean` and build again; for an editable package, run `wheelkiln add -e` again")
        })?;
    let mut command = CompilerCommand::parse(args, wrapper.role, &std::env::current_dir()?);
    let is_probe = command.is_probe();
    // A wrapper has flags only where clang replaces gcc.
    if !is_probe && !wrapper.flags.is_empty() {
        rewrite::drop_other_standards(&mut command, wrapper.name());
        rewrite::add_flags(&mut command, &wrapper.flags);
    }
    let is_nested = env::var(NESTED_VARIABLE).is_some();
    if is_probe && !is_nested {
        enforce::apply_to_test(&mut command, &wrapper);
    }
    if (is_probe && !command.only_preprocesses()) || is_nested {
        let compiler = with_child_env(&wrapper, &command, Process::new(&wrapper.program).args(command.words()));
        return slim::compile::Pass::of(&command).map_or_else(|| Err(compiler.exec()), |pass| pass.run(&compiler));
    }

    let mut retargeted = None;
    if !is_probe {
        retargeted = enforce::apply(&mut command, &wrapper);
        dialect::apply(&mut command, &wrapper);
    }
    // A cleaner of temporary files may have removed the folder. If it cannot be made, the compiler says so.
    let _ = std::fs::create_dir_all(std::env::temp_dir());
    let name = |path: &std::path::PathBuf| command.name_of(path, wrapper.dir.as_str());
    let job = Job {
        work: command.work,
        tool: wrapper.name().to_owned(),
        output: command.output.as_ref().map(name).unwrap_or_default(),
        inputs: command.inputs.iter().map(name).collect(),
    };
    if is_probe {
        // The command is quick, and is run as it was written. Only what it reads matters.
        let maps = PrefixMaps::default();
        let call = Call { wrapper, command, job, maps, header: None, distcc: None, cacheable: None, retargeted };
        return call.run(None);
    }
    rewrite::use_one_thread(&mut command);
    if let Some(in_place) = &wrapper.in_place {
        if in_place.debug {
            rewrite::keep_debug_information(&mut command);
        }
        if command.work == Work::Compile {
            database::add(&in_place.commands, &wrapper.program, &command)?;
        }
    }
    let header = if clang_cuda::replace_nvcc(&mut wrapper, &mut command)? {
        header::Choice::for_preamble(&wrapper, &command)?
    } else {
        header::Choice::for_job(&wrapper, &command, &job)?
    };
    // This is decided before the rewrites, whose own options would keep every compile local.
    // A distcc server lacks the precompiled header, so its object file would differ.
    let socket = env::var(SOCKET_VARIABLE).map(Utf8PathBuf::from);
    let distcc = socket
        .as_ref()
        .filter(|_| header.is_none())
        .and_then(|socket| Distcc::for_command(&command, files::parent(socket)));
    let command = rewritten(command, &wrapper, header.as_ref());
    // With link-time optimisation, the link writes debug information too.
    let links_with_lto =
        command.work == Work::Link && wrapper.role != Role::Linker && command.has(Kind::LinkTimeOptimisation);
    let is_mapped = is_made_deterministic(&command, &wrapper) || (links_with_lto && wrapper.in_place.is_none());
    let maps = if is_mapped { PrefixMaps::new(&wrapper, &command) } else { PrefixMaps::default() };
    let cacheable =
        Cacheable::of(&wrapper, &command, retargeted.as_ref().and_then(|done| done.trial.as_ref()).map(Trial::digest));
    Call { wrapper, command, job, maps, header, distcc, cacheable, retargeted }.run(socket.as_deref())
}

fn rewritten(mut command: CompilerCommand, wrapper: &Wrapper, header: Option<&header::Choice>) -> CompilerCommand {
    if let Some(header) = header {
        command.prepend(["-include", header.text.as_str()]);
    }
    if command.work == Work::Compile {
        rewrite::leave_times_out_of_precompiled_header(&mut command);
    }
    if command.work == Work::Link && wrapper.role != Role::Linker {
        command.prepend(&wrapper.link_options);
    }
    if wrapper.in_place.is_some() {
        return command;
    }
    if is_made_deterministic(&command, wrapper) {
        rewrite::make_deterministic(&mut command, wrapper);
    }
    if command.work == Work::Link {
        runpath::pad(&mut command);
    }
    if command.work == Work::Compile {
        rewrite::use_relative_paths(&mut command, wrapper.root().as_std_path());
    }
    command
}

/// A dependency scan is not rewritten, since CMake resolves the listed paths from another folder.
fn is_made_deterministic(command: &CompilerCommand, wrapper: &Wrapper) -> bool {
    wrapper.in_place.is_none() && command.work != Work::Scan && command.compiles()
}

/// One compile or link.
struct Call {
    wrapper: Wrapper,
    command: CompilerCommand,
    job: Job,
    maps: PrefixMaps,
    header: Option<header::Choice>,
    distcc: Option<Distcc>,
    cacheable: Option<Cacheable>,
    retargeted: Option<Retargeted>,
}

/// What came of one try.
#[derive(Default)]
struct Attempt {
    answer: Captured,
    was_cached: bool,
    report: Option<Report>,
}

impl Call {
    /// `socket` connects to the governor, which schedules the jobs. There is none in `wheelkiln shell`.
    fn run(&self, socket: Option<&Utf8Path>) -> Result<u8> {
        let slot = env::var(OBJECTS_VARIABLE)
            .zip(self.cacheable.as_ref())
            .map(|(folder, compile)| Slot::new(folder.as_ref(), &self.wrapper, &self.command, compile));
        if let Some(slot) = &slot
            && let Some(report) = slot.restore()?
        {
            self.record_targets(report.gaps)?;
            return self.record_named_files().map(|()| 0);
        }
        let Attempt { answer, report, .. } = match socket {
            // A job that waits for the pipe's reader must hold no lease, since that reader may be waiting for one.
            Some(socket) if !self.command.writes_to_pipe() => self.run_leased(socket)?,
            _ => self.attempt(None)?,
        };
        if answer.status == 0 {
            let of_compile = report.iter().flat_map(|report| report.gaps.clone());
            self.record_targets(of_compile.chain(gaps::of_link(&answer.stderr)).collect())?;
            self.record_named_files()?;
            if let Some((slot, report)) = slot.zip(report) {
                // A failure is ignored, since the object is just compiled again next time.
                let _ = slot.keep(report);
            }
        }
        Ok(exit_status::pass_on(&answer))
    }

    fn record_targets(&self, gaps: Vec<Gap>) -> Result<()> {
        let Self { command, job, retargeted, wrapper, .. } = self;
        let Some((retargeted, enforcement)) = retargeted.as_ref().zip(wrapper.enforcement.as_ref()) else {
            return Ok(());
        };
        let source = gpu_options::sources(command).next().filter(|_| command.work != Work::Scan);
        let file = command.cwd.join(source.or(command.output.as_deref()).unwrap_or("a.out".as_ref()));
        let listing = Listing { file, is_compile: source.is_some(), listed: retargeted.listed.clone(), gaps };
        listing.save(&enforcement.listings, &format!("{} {}", job.output, job.inputs.join(" ")))
    }

    /// Records the files that the command's options name. The include scanner has already recorded the headers.
    fn record_named_files(&self) -> Result<()> {
        let Some(mut outside) = Recorder::of_launcher(self.wrapper.root()) else { return Ok(()) };
        outside.add_named_by(&self.command)?;
        outside.save()
    }

    /// Returns the last try, whose messages alone are shown.
    fn run_leased(&self, socket: &Utf8Path) -> Result<Attempt> {
        let request = Request {
            component: self.wrapper.component().to_owned(),
            job: self.job.clone(),
            pid: std::process::id(),
            header: self.header.as_ref().map(|header| header.key.clone()),
            may_be_remote: self.distcc.is_some(),
        };
        let (mut last, mut cpu_before) = (Attempt::default(), Duration::ZERO);
        let has_run = Lease::request(socket, &request)?.run(|server| {
            let start = Instant::now();
            last = match self.distcc.as_ref().zip(server) {
                Some((distcc, server)) if !distcc.trusts(server, &self.wrapper.program)? => Attempt {
                    answer: Captured { status: *distcc::OWN_FAILURES.start(), ..Captured::default() },
                    ..Attempt::default()
                },
                remote => self.attempt(remote)?,
            };
            let ((cpu, peak_memory), Captured { status, stderr, .. }) = (process::children_usage()?, &last.answer);
            let usage = Usage {
                status: *status,
                cached: last.was_cached,
                header: last.report.as_ref().and_then(|report| report.header).filter(|_| !last.was_cached),
                seconds: start.elapsed().as_secs_f64(),
                cpu_seconds: cpu.saturating_sub(std::mem::replace(&mut cpu_before, cpu)).as_secs_f64(),
                peak_memory,
            };
            let lost_server = server.is_some() && distcc::OWN_FAILURES.contains(status);
            Ok(governor::Report { usage, was_killed: lost_server || exit_status::was_killed(*status, stderr) })
        })?;
        if !has_run {
            last.answer =
                Captured { status: 1, stderr: "wheelkiln: skipped, since the build is ending".into(), ..last.answer };
        }
        Ok(last)
    }

    /// `remote` names the server that is to compile the file.
    fn attempt(&self, remote: Option<(&Distcc, &str)>) -> Result<Attempt> {
        let Self { wrapper, command, .. } = self;
        if !command.compiles() && !command.only_preprocesses() {
            let linker = with_child_env(wrapper, command, Process::new(&wrapper.program));
            let outcome = self.maps.apply(linker, command, header::Compiled::without_header)?;
            return Ok(Attempt { answer: outcome.answer, ..Attempt::default() });
        }
        let exchange = Exchange::new(&Task {
            compiler: wrapper.program.clone(),
            role: wrapper.role,
            words: command.words(),
            root: wrapper.root().to_owned(),
            maps: self.maps.clone(),
            header: self.header.clone(),
            slims_headers: wrapper.slims_headers && self.cacheable.is_some() && slim::compile::suits(command),
            distcc: remote.map(|(distcc, _)| distcc.program.clone()),
            trial: self
                .retargeted
                .as_ref()
                .and_then(|done| done.trial.clone().zip(Some(wrapper.enforcement.as_ref()?.project.clone()))),
        })?;
        let trace = |process| self.trace(exchange.hand_to(process), remote);
        let cached =
            self.cacheable.as_ref().and_then(|compile| ccache::process(wrapper, command, compile, &exchange.rule()));
        let Some(cached) = cached else { return trace(Process::new("/proc/self/exe").args([TRACER_FLAG])) };

        let attempt = trace(cached.clone())?;
        if exchange.has_run() || attempt.answer.status != 0 {
            return Ok(attempt);
        }
        // ccache checks only the headers of the cached compile, so it misses a new header that shadows one.
        if let Some(report) = &attempt.report
            && report.holds_today(command, wrapper.root())?
            && report.write_dependency_file(command, wrapper.root()).is_ok()
        {
            return Ok(Attempt { was_cached: true, ..attempt });
        }
        trace(ccache::replacing(cached))
    }

    /// `process` is the tracer, or ccache in front of it.
    fn trace(&self, mut process: Process, remote: Option<(&Distcc, &str)>) -> Result<Attempt> {
        if let Some((distcc, server)) = remote {
            process = distcc.configure(process, server);
        }
        if let Some(list) = &self.command.cpath {
            process = process.env("CPATH", list);
        }
        // The tracer reports what a compile reads, at far less cost. It knows nothing of a link's libraries.
        if self.command.work != Work::Link {
            process = process.env(ACCESSES_VARIABLE, "");
        }
        let mut answer = with_child_env(&self.wrapper, &self.command, process).run_keeping_messages()?;
        let report = Report::take_from(&mut answer.stderr);
        Ok(Attempt { answer, was_cached: false, report })
    }
}

fn with_child_env(wrapper: &Wrapper, command: &CompilerCommand, process: Process) -> Process {
    let epoch = env::var(EPOCH_VARIABLE);
    let process = process
        .without(&command.spelt_out)
        .env(NESTED_VARIABLE, "1")
        .env(EPOCH_VARIABLE, epoch.as_deref().unwrap_or(EPOCH));
    // The wrapper for hipcc's clang is only for builds that reach hipcc without passing a launcher.
    let is_wrapped = env::var("HIP_CLANG_PATH").is_some_and(|path| path.starts_with(wrapper.dir.as_str()));
    if wrapper.role == Role::Hipcc && is_wrapped { process.without(&["HIP_CLANG_PATH"]) } else { process }
}
