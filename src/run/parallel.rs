//! Works on several components at the same time.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Mutex, OnceLock};

use super::session::Session;
use crate::error::{Error, Result};
use crate::model::component::Component;
use crate::sys::lock::hold;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Start {
    AtOnce,
    AfterNeeds,
}

/// Gives each component a thread. A failure stops the others, unless the run is to keep going.
pub fn each(
    session: &Session,
    components: &[Component],
    start: Start,
    work: impl Fn(&Component) -> Result<()> + Sync,
) -> Result<()> {
    let succeeded: BTreeMap<_, _> = components.iter().map(|component| (&component.name, OnceLock::new())).collect();
    let errors = Mutex::new(Vec::new());
    let attempt = |component: &Component| {
        if start == Start::AfterNeeds && !component.needs.iter().all(|need| *succeeded[need].wait()) {
            return false;
        }
        let Err(error) = work(component) else { return true };
        hold(&errors).push(error);
        if !session.build.switches.keep_going {
            session.halt();
        }
        false
    };
    std::thread::scope(|scope| {
        for component in components {
            scope.spawn(|| {
                // The threads that wait for this component must hear of a panic too.
                let outcome = catch_unwind(AssertUnwindSafe(|| attempt(component)));
                succeeded[&component.name].get_or_init(|| matches!(outcome, Ok(true)));
                outcome.unwrap_or_else(|panic| resume_unwind(panic));
            });
        }
    });

    let mut errors = std::mem::take(&mut *hold(&errors)).into_iter();
    let Some(first) = errors.next() else { return Ok(()) };
    Err(errors.filter(|other| !other.is_stop()).map(|other| format!("also: {other}")).fold(first, Error::note))
}
