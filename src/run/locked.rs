//! `--locked`: fails as early as each kind of drift from the lock can be seen.

use super::records;
use super::session::Session;
use crate::error::{Error, Result};
use crate::model::component::Component;
use crate::model::drift;
use crate::model::record::{LockFile, Record};
use crate::plan::layout::Folders;
use crate::plan::{self, Context};
use crate::wheel::publish;

const MOST_SHOWN: usize = 30;

pub struct Locked(pub LockFile);

impl Locked {
    pub fn read(folders: &Folders) -> Result<Self> {
        let path = folders.out.join(publish::LOCK);
        publish::read_lock(&path)?.map(Self).ok_or_else(|| {
            Error::input(format!("--locked needs {path}")).help("build once without it, or put a lock there")
        })
    }

    /// The profile, the options and the toolchain.
    pub fn check_settings(&self, context: &Context) -> Result<()> {
        // A given wheel may have brought a record of its own.
        for component in context.profile.components.iter().filter(|component| !component.source.is_wheel()) {
            let (locked, mut now) =
                (self.record(component)?, records::with_toolchain(&plan::sheet(context, component)));
            now.needs.clone_from(&locked.needs);
            now.component = crate::model::record::Built {
                recipe: now.component.recipe,
                toolchain: now.component.toolchain,
                ..locked.component.clone()
            };
            compare(locked, &now)?;
        }
        Ok(())
    }

    /// Also the source, the packages and what it needs.
    pub fn check_inputs(&self, context: &Context, component: &Component, session: &Session) -> Result<()> {
        let (locked, mut now) = (self.record(component)?, records::gather(&plan::sheet(context, component), session)?);
        now.component.wheels.clone_from(&locked.component.wheels);
        now.component.repair_packages.clone_from(&locked.component.repair_packages);
        compare(locked, &now)
    }

    /// Also the wheels' bytes.
    pub fn check_result(&self, context: &Context, component: &Component) -> Result<()> {
        compare(self.record(component)?, &publish::read_record(&context.folders.home(&component.name).wheels())?)
    }

    fn record(&self, component: &Component) -> Result<&Record> {
        self.0.record(&component.name).ok_or_else(|| drifted(&[format!("{} is not in it", component.name)]))
    }
}

fn compare(locked: &Record, now: &Record) -> Result<()> {
    let lines = drift::between(locked, now);
    if lines.is_empty() { Ok(()) } else { Err(drifted(&lines)) }
}

fn drifted(lines: &[String]) -> Error {
    let error = lines.iter().take(MOST_SHOWN).fold(Error::failed("this build has drifted from its lock"), Error::note);
    error.help("undo the change, or build without --locked to write a new lock")
}
