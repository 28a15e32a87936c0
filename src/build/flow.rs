//! Turns a draft, which is the user's request with its profile, into a build with every choice made.

use super::{fixes, package};
use crate::error::Result;
use crate::event::Events;
use crate::provision::{Mode, Provisioner};
use crate::resolve::{Draft, Purpose, Resolved, Survey};
use crate::workspace::WorkLock;

pub fn resolve(draft: Draft, purpose: Purpose, mode: Mode, lock: &mut WorkLock, events: &Events) -> Result<Resolved> {
    let provisioner = Provisioner::with_helpers(&draft, mode, events)?;
    let draft = package::read(draft, &provisioner.tools, mode, lock, events)?;
    let draft = fixes::recall(draft, events)?;
    let mut survey = Survey::of(&draft, purpose, &provisioner.tools)?;
    let tools = provisioner.obtain_toolchain(&draft, &mut survey)?;
    survey.resolve(&draft, tools, events)
}
