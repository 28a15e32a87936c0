//! Turns INT, TERM, HUP and a scheduler's USR1 into an error that unwinds the run.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGUSR1};

use crate::error::{Error, Result};

static RECEIVED: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

/// The signals that ask a run to stop. Under `nohup` a hang-up is not one of them.
pub(super) fn stop_signals() -> Vec<i32> {
    let mut signals = vec![SIGINT, SIGTERM, SIGUSR1];
    if !is_ignored(SIGHUP) {
        signals.push(SIGHUP);
    }
    signals
}

fn is_ignored(signal: i32) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_some_and(|mask| mask & (1 << (signal - 1)) != 0)
}

pub fn listen() -> Result<()> {
    for signal in stop_signals() {
        signal_hook::flag::register_usize(signal, Arc::clone(&RECEIVED), signal.unsigned_abs() as usize)?;
    }
    Ok(())
}

/// Fails once a signal has asked the run to stop.
pub fn check() -> Result<()> {
    match u8::try_from(RECEIVED.load(Ordering::Relaxed)) {
        Ok(0) | Err(_) => Ok(()),
        Ok(signal) => Err(Error::stopped(signal)),
    }
}

/// Sleeps, unless a signal comes first.
pub fn sleep(duration: Duration) -> Result<()> {
    let end = Instant::now() + duration;
    while let Some(left) = end.checked_duration_since(Instant::now()) {
        check()?;
        std::thread::sleep(left.min(Duration::from_millis(50)));
    }
    check()
}
