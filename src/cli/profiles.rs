//! `wheelkiln profiles`

use clap::Args;
use serde_json::json;

use super::options::Global;
use crate::error::Result;
use crate::model::env::Variables;
use crate::profile::{Profile, builtin};
use crate::ui;

#[derive(Args)]
pub struct Profiles {
    /// Print this profile's text
    name: Option<String>,
}

impl Profiles {
    pub fn run(self, global: &Global) -> Result<()> {
        if let Some(name) = &self.name {
            ui::result(builtin::require(name)?.trim_end());
            return Ok(());
        }
        let load = |name| Profile::load(Some(name), &Variables::new());
        let profiles = builtin::names().into_iter().map(load).collect::<Result<Vec<_>>>()?;
        if global.json {
            let describe = |profile: &Profile| {
                let components: Vec<_> = profile.components.iter().map(|component| &component.name).collect();
                json!({ "name": profile.name, "description": profile.description, "status": profile.status, "components": components })
            };
            ui::result_json(&json!({ "profiles": profiles.iter().map(describe).collect::<Vec<_>>() }));
        } else {
            ui::table(profiles.into_iter().flat_map(|profile| {
                let status = profile.status.map(|status| [String::new(), format!("({status})")]);
                std::iter::once([profile.name, profile.description]).chain(status)
            }));
        }
        Ok(())
    }
}
