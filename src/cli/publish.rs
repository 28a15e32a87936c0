//! `wheelkiln publish`

use std::collections::BTreeSet;

use camino::Utf8PathBuf;
use clap::Args;
use serde_json::json;

use super::follow::follow_notes;
use super::options::{Global, path};
use crate::error::{Error, Result};
use crate::site::{self, Published};
use crate::sys::files;
use crate::workspace::{self, journal};
use crate::{ui, wheel};

#[derive(Args)]
pub struct Publish {
    /// The site's folder
    #[arg(value_parser = path)]
    site: Utf8PathBuf,
    /// The wheels [default: those in the output folder, and in its cells]
    #[arg(value_name = "WHEEL", value_parser = path)]
    wheels: Vec<Utf8PathBuf>,
}

impl Publish {
    pub fn run(self, global: &Global) -> Result<()> {
        let wheels = if self.wheels.is_empty() { built(global)? } else { self.wheels };
        let site = files::resolve(&self.site)?;
        let modules = site.join("modules");
        let published = follow_notes(global, move |events| site::publish(&site, &wheels, events))?;
        if global.json {
            let describe = |Published { path, sha256, module, is_new, .. }: &Published| json!({ "path": path, "sha256": sha256, "module": module, "new": is_new });
            ui::result_json(&json!({ "wheels": published.iter().map(describe).collect::<Vec<_>>() }));
            return Ok(());
        }
        for Published { path, is_new, .. } in &published {
            ui::result(format_args!("{path}{}", if *is_new { "" } else { "  (was there)" }));
        }
        if !global.style().quiet {
            let names = Vec::from_iter(published.iter().map(|one| one.module.as_str()).collect::<BTreeSet<_>>());
            ui::message(format_args!("note: after `module use {modules}`, load one of: {}", names.join(", ")));
        }
        Ok(())
    }
}

fn built(global: &Global) -> Result<Vec<Utf8PathBuf>> {
    let folders = global.folders()?;
    let mut wheels = [wheel::list(&folders.out), files::matching(&folders.out, "*/*.whl")].concat();
    let cells = workspace::cells(&folders).into_iter().map(|name| folders.cell(&name));
    for own in cells.chain([folders.clone()]) {
        let outdated = journal::outdated_wheels(&own)?;
        for wheel in &outdated {
            ui::message(format_args!("note: {wheel} is out of date, and is left out"));
        }
        wheels.retain(|wheel| !outdated.contains(wheel));
    }
    if wheels.is_empty() {
        return Err(Error::input(format!("there is no wheel in {}", folders.out))
            .help("build some first, or name the wheels after the site"));
    }
    Ok(wheels)
}
