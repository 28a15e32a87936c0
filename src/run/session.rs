//! What the threads of a run share: the locked work folder, the fingerprints and the governor.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::compile::governor::{Governor, GovernorOptions};
use crate::error::{Error, Kind, Result};
use crate::event::Events;
use crate::host::{batch, limits};
use crate::resolve::Resolved;
use crate::sys::{env, offline, signal};
use crate::workspace::Workspace;
use crate::workspace::cache::CacheUse;
use crate::workspace::fingerprint::Fingerprints;
use crate::workspace::layout::PACKAGES;

/// What follows when a wheel fails a check.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FailedCheck {
    Stops,
    /// For a wheel that exists already, and is built again only to be compared.
    IsReported,
}

pub struct Session<'a> {
    pub build: &'a Resolved,
    pub events: &'a Events,
    pub fingerprints: Fingerprints,
    pub governor: Governor,
    /// In a batch job, the folder where compilers keep their temporary files.
    pub node_scratch: Option<tempfile::TempDir>,
    /// Whether the build's own commands get no network.
    pub is_isolated: bool,
    pub workspace: &'a Workspace,
    pub failed_check: FailedCheck,
    _cache: CacheUse,
    is_halted: AtomicBool,
}

impl<'a> Session<'a> {
    pub fn open(build: &'a Resolved, workspace: &'a Workspace, events: &'a Events) -> Result<Self> {
        if build.switches.offline {
            // uv fails at a folder of links that is not there. With a read-only cache, uv may still not be needed.
            let _ = std::fs::create_dir_all(build.folders.cache.join(PACKAGES));
        }
        let cache = CacheUse::begin(&build.folders)?;
        let fingerprints = Fingerprints::load(&build.folders, build.source_cache(events), build.switches.update)?;
        let costs = build.profile.components.iter().map(|component| (component.name.clone(), component.costs.clone()));
        let governor = Governor::start(GovernorOptions {
            budget: build.budget,
            servers: build.servers.clone(),
            history: build.folders.history(&build.target),
            costs: costs.collect(),
            available: Box::new(limits::available_memory()),
            pool: limits::memory_pool(),
        })?;
        let scratch = || tempfile::Builder::new().prefix("wheelkiln-").tempdir();
        let node_scratch = batch::is_inside(&env::all()).then(scratch).transpose()?;
        // distcc's servers are on the network.
        let is_isolated = build.switches.offline && build.servers.is_empty() && offline::is_possible();
        Ok(Self {
            is_isolated,
            build,
            events,
            fingerprints,
            governor,
            node_scratch,
            workspace,
            failed_check: FailedCheck::Stops,
            _cache: cache,
            is_halted: AtomicBool::new(false),
        })
    }

    /// Stops the commands that are running, and lets no other step start.
    pub fn halt(&self) {
        self.is_halted.store(true, Ordering::Relaxed);
    }

    /// Fails after a halt or a signal.
    pub fn check_running(&self) -> Result<()> {
        if self.is_halted.load(Ordering::Relaxed) {
            return Err(Error::failed("stopped, as another component failed").kind(Kind::Stopped(0)));
        }
        signal::check()
    }
}
