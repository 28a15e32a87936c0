//! Carries steps out: runs those that are not fresh, and reports on them in logs and events.

mod accesses;
mod actions;
mod carryover;
mod command;
mod downloaded;
mod estimate;
mod failure;
mod gpu_check;
mod installer;
pub mod locked;
mod log;
mod parallel;
mod progress;
pub mod records;
mod runner;
pub mod schedule;
mod session;
mod watch;

pub use self::runner::{announce_wheels, bring_up_to_date};
pub use self::session::{FailedCheck, Session};
