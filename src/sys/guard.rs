//! The process that stands between the driver and each command, so that no child outlives the driver.
//!
//! A process group is not enough: ninja starts each job in a group of its own, and a driver that gets KILL
//! can signal nobody. The guard adopts every orphan below it, and the kernel tells it when the driver is gone.

use std::collections::HashSet;
use std::ffi::OsString;
use std::time::{Duration, Instant};

use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::unistd::getppid;
use signal_hook::consts::SIGCHLD;
use signal_hook::iterator::Signals;

use super::process_tree::{self, ProcessTree, Sample};
use super::{files, process, signal};
use crate::error::{Error, Result};

/// Time for make and ninja to delete half-written files after TERM.
pub const GRACE: Duration = Duration::from_millis(700);
/// A process that is stuck in the kernel cannot be killed, and must not keep the guard.
const GIVE_UP: Duration = Duration::from_secs(10);

pub fn main(args: &[OsString]) -> Result<u8> {
    let [driver, dirty, program, args @ ..] = args else {
        return Err(Error::input(format!("{} is for wheelkiln's own use", process::GUARD_FLAG)));
    };
    let mut signals = Signals::new(signal::stop_signals().into_iter().chain([SIGCHLD]))?;
    adopt_orphans();
    prctl::set_pdeathsig(Signal::SIGTERM).map_err(std::io::Error::from)?;
    if *driver != *getppid().to_string() {
        return Err(Error::failed("the driver ended before its command could start"));
    }

    let dirty = Some(dirty).filter(|path| !path.is_empty());
    dirty.map(fs_err::File::create).transpose()?;
    // Standard input holds the driver's lock, which must not pass to a daemon that the command starts.
    let child = duct::cmd(program, args).stdin_null().unchecked().start();
    let child = child.map_err(|error| process::cannot_start(program, &error))?;
    let mut status = None;
    for signal in &mut signals {
        if signal != SIGCHLD {
            break;
        }
        if let Some(output) = child.try_wait()? {
            status = Some(process::status_code(output.status));
            break;
        }
    }
    // After a success only helpers that are meant to stay remain, such as ssh's shared connection.
    let all_obeyed = status == Some(0) || end_descendants();
    // make deletes a half-written target when it is told to stop, but not when it is killed or when the rule fails.
    if let Some(dirty) = dirty.filter(|_| all_obeyed && matches!(status, Some(0) | None)) {
        files::remove(dirty)?;
    }
    Ok(status.unwrap_or(1))
}

/// Makes orphans below this process its children, where [`end_descendants`] finds them.
pub fn adopt_orphans() {
    // An older qemu-user refuses this, and is a usual way to build for Arm. There, only orphans outlive a stop.
    let _ = prctl::set_child_subreaper(true);
}

/// Ends every process below this one: with TERM, then with KILL. Returns whether TERM was enough.
pub fn end_descendants() -> bool {
    let (start, mut processes, mut warned) = (Instant::now(), ProcessTree::default(), HashSet::new());
    loop {
        processes.refresh();
        let mut living = processes.below(std::process::id());
        living.retain(|pid| Sample::of(*pid).is_some_and(|sample| sample.is_alive));
        if living.is_empty() || start.elapsed() > GIVE_UP {
            return start.elapsed() <= GRACE;
        }
        for pid in living {
            if start.elapsed() > GRACE {
                process_tree::signal(pid, Signal::SIGKILL);
            } else if warned.insert(pid) {
                process_tree::signal(pid, Signal::SIGTERM);
                // The governor may have paused it.
                process_tree::signal(pid, Signal::SIGCONT);
            }
        }
        std::thread::sleep(Duration::from_millis(25));
    }
}
