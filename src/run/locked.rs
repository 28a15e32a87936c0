//! `--locked`: fails as early as each kind of drift from the lock can be seen.

use super::records;
use super::session::Session;
use crate::error::{Error, Result};
use crate::model::drift;
use crate::model::record::{Built, LockFile, RELEASE, Record};
use crate::model::step::Phase;
use crate::plan::{self, Unit};
use crate::resolve::Resolved;
use crate::resolve::Sources;
use crate::wheel::publish;

const MOST_SHOWN: usize = 30;

/// Compares the profile, the options and the toolchain, before anything is fetched.
pub fn check_settings(build: &Resolved) -> Result<()> {
    let Some(lock) = &build.lock else { return Ok(()) };
    // A given wheel may have brought a record of its own.
    for component in build.profile.components.iter().filter(|component| !component.source.is_wheel()) {
        let locked = record(lock, &component.name)?;
        let now =
            records::with_toolchain(&plan::record::draft(build, &Unit::new(build, &Sources::default(), component)));
        let component =
            Built { recipe: now.component.recipe, toolchain: now.component.toolchain, ..locked.component.clone() };
        compare(locked, &Record { needs: locked.needs.clone(), component, ..now })?;
    }
    Ok(())
}

/// Compares the source, the packages and the needed components once the environment is made, and at last the wheels.
pub fn check_after(session: &Session, unit: &Unit, phase: Phase) -> Result<()> {
    let Some(lock) = &session.build.lock else { return Ok(()) };
    match phase {
        Phase::Environment => {
            let locked = record(lock, &unit.component.name)?;
            let mut now = records::gather(&plan::record::draft(session.build, unit), session)?;
            now.component.wheels.clone_from(&locked.component.wheels);
            now.component.repair_packages.clone_from(&locked.component.repair_packages);
            compare(locked, &now)
        }
        Phase::Repack => compare(record(lock, &unit.component.name)?, &publish::read_record(&unit.dir.wheels())?),
        _ => Ok(()),
    }
}

fn record<'a>(lock: &'a LockFile, name: &str) -> Result<&'a Record> {
    lock.record(name).ok_or_else(|| drifted(&[format!("{name} is not in it")]))
}

fn compare(locked: &Record, now: &Record) -> Result<()> {
    let lines = drift::messages(locked, now);
    if lines.is_empty() { Ok(()) } else { Err(with_release(drifted(&lines), locked)) }
}

fn with_release(error: Error, locked: &Record) -> Error {
    match locked.component.release() {
        RELEASE => error,
        other => error.note(format!("wheelkiln {other} wrote the lock, and only that release promises the same bytes")),
    }
}

fn drifted(lines: &[String]) -> Error {
    let error = lines.iter().take(MOST_SHOWN).fold(Error::failed("this build has drifted from its lock"), Error::note);
    error.help("undo the change, or build without --locked to write a new lock")
}
