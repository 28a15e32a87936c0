//! Folders, disk, memory and open files.

use bytesize::{ByteSize, MIB};

use super::findings::Findings;
use crate::error::Error;
use crate::host::limits;
use crate::model::source::Source;
use crate::resolve::Resolved;
use crate::sys::{files, process};

/// Not even a Python environment fits in less disk space.
const LEAST_DISK: u64 = 32 * MIB;
/// The usual soft limit. Large links have failed at it, so it is always raised, but only a lower limit is reported.
const USUAL_OPEN_FILES: u64 = 1024;

pub fn examine(build: &Resolved, findings: &mut Findings) {
    permissions(build, findings);
    let compiled = || build.profile.components.iter().filter(|component| component.compiles());

    // A component that has begun to build has already taken much of its disk space, so it is not counted.
    let unbuilt = compiled().filter(|component| !build.folders.component(&component.name).tree().exists());
    let needed = unbuilt.filter_map(|component| component.host.disk).fold(LEAST_DISK, u64::saturating_add);
    if let Some(free) = limits::free_space(&build.folders.work).filter(|free| *free < needed) {
        findings.refuse(
            Error::host(format!(
                "the build needs {} of disk, and {} has {} free",
                ByteSize(needed),
                build.folders.work,
                ByteSize(free)
            ))
            .help("free some space, or choose another folder with --work DIR"),
        );
    }

    let memory = build.budget.memory;
    for (component, needed) in
        compiled().filter_map(|component| Some((component, component.host.memory.filter(|needed| *needed > memory)?)))
    {
        findings.refuse(
            Error::host(format!(
                "the largest file of {} needs {} of memory, and the budget is {}",
                component.name,
                ByteSize(needed),
                ByteSize(memory)
            ))
            .help("raise --memory, or the job's or container's limit"),
        );
    }

    match process::raise_open_file_limit() {
        Some((_, now)) if now < USUAL_OPEN_FILES => {
            findings.warn(format!(
                "no more than {now} files can be open, which a large link may pass; raise the hard limit (nofile)"
            ));
        }
        Some((before, now)) if before < USUAL_OPEN_FILES => {
            findings.warn(format!("raised the limit on open files from {before} to {now}"));
        }
        _ => {}
    }
}

fn permissions(build: &Resolved, findings: &mut Findings) {
    let folders = &build.folders;
    for (folder, option) in [(&folders.work, "--work"), (&folders.out, "--out")] {
        if !files::is_writable(folder) {
            let problem = Error::host(format!("{folder} cannot be written to"));
            findings.refuse(problem.help(format!("fix its permissions, or choose another with {option} DIR")));
        }
    }
    let fetches = build.profile.components.iter().any(|component| matches!(component.source, Source::Remote(_)));
    if fetches && !build.switches.offline && !files::is_writable(&folders.cache) {
        let cache = &folders.cache;
        findings.warn(format!("{cache} is read-only, so new downloads go to your own cache"));
    }
}
