//! `wheelkiln reproduce`

use std::sync::Arc;

use camino::Utf8PathBuf;
use clap::Args;
use serde_json::json;

use super::cells;
use super::follow::{follow_notes, follow_to_end};
use super::options::{Global, HostOptions, pair};
use crate::error::{Error, Result};
use crate::event::Events;
use crate::model::arch::Arch;
use crate::model::record::RELEASE;
use crate::reproduce::{self, Outcome, Variant};
use crate::resolve::Draft;
use crate::run::FailedCheck;
use crate::sys::env;
use crate::wheel::diff;
use crate::{build, ui};

#[derive(Args)]
pub struct Reproduce {
    /// A wheel that wheelkiln built, or a wheelkiln.lock
    #[arg(value_name = "WHEEL|LOCK")]
    path: Utf8PathBuf,
    /// Run what the record says without asking
    #[arg(short, long)]
    yes: bool,
    /// Build a variant for these GPU targets
    #[arg(long, value_name = "LIST")]
    arch: Vec<String>,
    /// Build a variant with another value for one of the profile's variables
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    set: Vec<(String, String)>,
    /// The profile that built the wheel, for a variant [default: the closest of ./wheelkiln.toml and the built-in ones]
    #[arg(long, hide_short_help = true)]
    profile: Option<String>,
    #[command(flatten)]
    host: HostOptions,
}

impl Reproduce {
    pub fn run(self, global: &Global) -> Result<()> {
        let base = Draft::new(self.host.request(global)?)?;
        let arch = (!self.arch.is_empty()).then(|| Arch::parse_some(&self.arch.join(","))).transpose()?;
        let is_variant = arch.is_some() || !self.set.is_empty();
        let variant =
            is_variant.then(|| Variant { arch, settings: self.set.into_iter().collect(), profile: self.profile });
        let tasks = follow_notes(global, move |events| reproduce::tasks(&self.path, &base, variant.as_ref(), events))?;
        let tasks: Vec<_> = tasks.into_iter().map(Arc::new).collect();
        tasks.iter().try_for_each(|task| cells::load_modules(&task.draft))?;
        for task in &tasks {
            let own = Arc::clone(task);
            ui::record::print(&task.record, &follow_notes(global, move |events| own.host_differences(events))?);
        }
        if is_variant {
            ui::message("note: this is a variant, so its bytes will differ from the original's");
        }
        if !self.yes && ui::confirm("This runs the code above and that of its sources. Go on?") != Some(true) {
            return Err(Error::input("nothing was run").help("a record runs code: if you trust this one, give --yes"));
        }

        let failed_check = if is_variant { FailedCheck::Stops } else { FailedCheck::IsReported };
        let mut all_are_same = true;
        for task in &tasks {
            let draft = task.draft.clone();
            let work = move |events: &Events| build::build(draft, failed_check, events);
            follow_to_end(global, &task.draft.request.folders, |_| {}, work)?;
            for outcome in if is_variant { Vec::new() } else { task.outcomes()? } {
                all_are_same &= outcome.is_same;
                report(global, &outcome)?;
            }
        }
        if all_are_same {
            return Ok(());
        }
        let mut error = Error::failed("the bytes are not the same");
        if let Some(release) =
            tasks.iter().map(|task| task.record.component.release()).find(|release| *release != RELEASE)
        {
            error = error
                .note(format!("wheelkiln {release} built the original, and only that release promises the same bytes"));
        }
        Err(error.help("the likely cause is above; docs/reproducing.md lists what breaks a reproduction"))
    }
}

fn report(global: &Global, outcome: &Outcome) -> Result<()> {
    let difference = match (&outcome.original, &outcome.rebuilt) {
        (Some(original), Some(rebuilt)) if !outcome.is_same => {
            Some(diff::compare([original, rebuilt], &env::temporary_folder()?)?)
        }
        _ => None,
    };
    if global.json {
        let Outcome { name, is_same, rebuilt, .. } = outcome;
        ui::result_json(
            &json!({ "event": "compared", "wheel": name, "same": is_same, "path": rebuilt, "difference": difference }),
        );
    } else if outcome.is_same {
        ui::result(format_args!("{}: the same bytes", outcome.name));
    } else {
        ui::result(format_args!("{}: other bytes", outcome.name));
        match &difference {
            Some(difference) => ui::diff::print(difference),
            None => ui::diff::print_list("the records differ", &outcome.drift),
        }
    }
    Ok(())
}
