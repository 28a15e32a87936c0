//! `wheelkiln profiles`

use clap::Args;
use serde_json::json;

use super::options::Global;
use crate::error::Result;
use crate::model::profile::Profile;
use crate::profile::{RawProfile, builtin};
use crate::resolve::template_facts;
use crate::ui;

#[derive(Args)]
pub struct Profiles {
    /// Print this profile's text
    #[arg(id = "profile", value_name = "NAME")]
    name: Option<String>,
}

impl Profiles {
    pub fn run(self, global: &Global) -> Result<()> {
        if let Some(name) = &self.name {
            ui::result(builtin::require(name)?.trim_end());
            return Ok(());
        }
        let load = |name| template_facts::without_host(&RawProfile::load(Some(name))?);
        let profiles = builtin::names().into_iter().map(load).collect::<Result<Vec<_>>>()?;
        if global.json {
            let describe = |profile: &Profile| {
                let components: Vec<_> = profile.components.iter().map(|component| &component.name).collect();
                let statuses: serde_json::Map<_, _> = profile
                    .components
                    .iter()
                    .map(|component| (component.name.clone(), json!(component.status)))
                    .collect();
                json!({
                    "name": profile.name, "description": profile.description, "status": profile.status,
                    "components": components, "component_status": statuses,
                })
            };
            ui::result_json(&json!({ "profiles": profiles.iter().map(describe).collect::<Vec<_>>() }));
        } else {
            for profile in profiles {
                let status = profile.status.map(|status| format!(" ({status})")).unwrap_or_default();
                ui::result(format_args!("{}: {}{status}", profile.name, profile.description));
                ui::table(
                    profile
                        .components
                        .into_iter()
                        .map(|component| [format!("  {}", component.name), component.status.unwrap_or_default()]),
                );
            }
        }
        Ok(())
    }
}
