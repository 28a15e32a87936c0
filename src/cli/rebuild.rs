//! `wheelkiln rebuild`

use clap::Args;
use serde_json::json;

use super::additions::{Additions, Destination};
use super::follow::follow_notes;
use super::options::{Global, HostOptions};
use crate::add::{self, Outdated};
use crate::error::Result;
use crate::model::arch::Arch;
use crate::python::environment;
use crate::resolve::Adding;
use crate::ui;

#[derive(Args)]
pub struct Rebuild {
    #[command(flatten)]
    destination: Destination,
    /// Only list them with the reason, and name other extensions that no longer load
    #[arg(long)]
    dry_run: bool,
    /// GPU targets that the packages must have code for, besides this machine's
    #[arg(long, value_name = "LIST")]
    arch: Vec<String>,
    #[command(flatten)]
    host: HostOptions,
}

impl Rebuild {
    pub fn run(self, global: &Global) -> Result<()> {
        let mut request = self.host.request(global)?;
        request.switches.adding = Some(Adding::Package);
        let (root, project) = self.destination.find(&mut request)?;
        let (targets, dry_run) = (Arch::parse_list(&self.arch.join(","))?, self.dry_run);
        let (own_root, own_project) = (root.clone(), project.clone());
        let outdated = follow_notes(global, move |events| {
            add::outdated(&own_root, own_project.as_ref(), &targets, dry_run, events)
        })?;

        if dry_run {
            return list(global, &root, &outdated);
        }
        if outdated.is_empty() && !global.style().quiet {
            ui::message(format_args!("note: every package that was added to {root} still fits"));
        }
        let requests = outdated.iter().map(|one| one.request(&request)).collect::<Result<Vec<_>>>()?;
        let mut additions = Additions::new(global, root, project, &self.destination, None)?;
        let outcome = outdated.iter().zip(requests).try_for_each(|(Outdated { name, reason, .. }, (spec, request))| {
            if !global.style().quiet {
                ui::message(format_args!("note: {name} is built again, since {reason}"));
            }
            additions.add(&spec, request)
        });
        additions.finish(outcome)
    }
}

fn list(global: &Global, root: &camino::Utf8Path, outdated: &[Outdated]) -> Result<()> {
    // A new clone of a uv project has no environment yet.
    let against = environment::is_one(root).then(|| environment::examine(root)).transpose()?;
    let broken = against.map(|against| environment::broken_extensions(&against, outdated.iter().map(|one| &one.name)));
    let broken = broken.transpose()?.unwrap_or_default();
    if global.json {
        let packages: Vec<_> = outdated.iter().map(|one| json!({ "name": one.name, "reason": one.reason })).collect();
        let others: Vec<_> = broken.iter().map(|(name, error)| json!({ "name": name, "error": error })).collect();
        ui::result_json(&json!({ "packages": packages, "others": others }));
        return Ok(());
    }
    for Outdated { name, reason, .. } in outdated {
        ui::result(format_args!("{name}: {reason}"));
    }
    for (name, error) in &broken {
        ui::result(format_args!(
            "{name} is from elsewhere and no longer loads ({}); `wheelkiln add {name}` builds it",
            error.escape_debug()
        ));
    }
    if outdated.is_empty() && broken.is_empty() {
        ui::result(format_args!("every package that was added to {root} still fits"));
    }
    Ok(())
}
