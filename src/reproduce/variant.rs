//! Changes a record's targets or settings, for `reproduce --arch` and `--set`.
//!
//! A record holds values and no variables. So its profile is filled in without the change and with it, and the record
//! takes what differs between the two. All else stays as it was recorded.

use camino::Utf8Path;
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::event::Events;
use crate::model::arch::{Arch, Gpu, Target};
use crate::model::component::Component;
use crate::model::env::Variables;
use crate::model::profile::Profile;
use crate::model::record::{Built, Pin, Record, migrate};
use crate::profile::{DEFAULT_FILE, RawProfile, builtin};
use crate::resolve::{Draft, Provisioned, Purpose, Request, Resolved, Survey, template_facts};
use crate::toolchain::{self, Toolkit};

pub struct Variant {
    pub arch: Option<Vec<Arch>>,
    pub settings: Variables,
    /// The profile that the record was made with. Without it, the closest one is looked for.
    pub profile: Option<String>,
}

/// Which value wins where both the record and the change differ from the profile's default.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Winner {
    Record,
    Change,
}

impl Variant {
    /// `draft` would reproduce the record as it is.
    pub fn of(&self, record: &Record, draft: &Draft, events: &Events) -> Result<Record> {
        let mut changed = record.clone();
        all_mut(&mut changed).for_each(migrate::renew);
        if let Some(arch) = &self.arch {
            changed.target = Target { gpu: arch.first().map_or(Gpu::None, Arch::gpu), arch: arch.clone() };
            let spellings = toolchain::target_variables(&record.target);
            changed.overrides.retain(|name, _| spellings.iter().all(|(own, _)| own != name));
        }
        match self.closest_profile(record, draft)? {
            Some((name, before)) => {
                events.note(format!("the change is worked out with the profile {name}"));
                let set = fill(&name, draft, &record.target, &self.settings)?;
                let retargeted = fill(&name, draft, &changed.target, &self.settings)?;
                if !self.settings.is_empty() && recipes(&before, record) == recipes(&set, record) {
                    return Err(Error::input(format!("these settings change nothing of {} in {name}", record.name()))
                        .help(format!("for a default value, run `wheelkiln build {name}`")));
                }
                apply(&mut changed, &before, &set, Winner::Change)?;
                apply(&mut changed, &set, &retargeted, Winner::Record)?;
            }
            None if self.settings.is_empty() => {
                events.note("no profile of this record was found, so what its own settings say of the targets stays; --profile names one");
            }
            None => {
                return Err(Error::input(format!(
                    "a record has no variables, and no profile here builds {}",
                    record.name()
                ))
                .help("name its profile with --profile, or give the build an environment variable with --env"));
            }
        }
        let build = on_this_host(&draft.clone().with_record(changed.clone()))?;
        let label =
            template_facts::label(&changed.target, &build.toolkit.as_ref().map(Toolkit::version).unwrap_or_default());
        all_mut(&mut changed).for_each(|built| relabel(&mut built.recipe, &record.target, &label));
        Ok(changed)
    }

    /// The profile that differs least from the record, filled in for the record's targets.
    fn closest_profile(&self, record: &Record, draft: &Draft) -> Result<Option<(String, Profile)>> {
        let filled = |name: &str| Ok((name.to_owned(), fill(name, draft, &record.target, &Variables::new())?));
        if let Some(name) = &self.profile {
            return filled(name).map(Some);
        }
        let has_components = |name: &&str| {
            RawProfile::load(Some(name))
                .is_ok_and(|raw| record.all().all(|built| raw.component_names().contains(&built.recipe.name.as_str())))
        };
        let names = Some(DEFAULT_FILE).filter(|file| Utf8Path::new(file).exists()).into_iter().chain(builtin::names());
        let candidates = names.filter(has_components).filter_map(|name| filled(name).ok());
        let own = json!(record.all().map(|built| &built.recipe).collect::<Vec<_>>());
        Ok(candidates.min_by_key(|(_, profile)| distance(&own, &recipes(profile, record))))
    }
}

/// The profile as a record would hold it.
fn fill(name: &str, base: &Draft, target: &Target, settings: &Variables) -> Result<Profile> {
    let request = Request {
        arch: Some(target.join(Arch::to_string, ",")).filter(|list| !list.is_empty()),
        settings: settings.clone(),
        only: base.record.iter().map(|record| record.name().to_owned()).collect(),
        ..base.request.clone()
    };
    let draft = Draft { request, profile: RawProfile::load(Some(name))?.into(), record: None, ..base.clone() };
    Ok(on_this_host(&draft)?.recorded.profile)
}

fn on_this_host(draft: &Draft) -> Result<Resolved> {
    Ok(Survey::of(draft, Purpose::Plan, &Provisioned::default())?.build)
}

fn recipe<'a>(profile: &'a Profile, built: &Built) -> Option<&'a Component> {
    profile.components.iter().find(|component| component.name == built.recipe.name)
}

/// The profile's own recipes for the record's components, and then its `[env]`.
fn recipes(profile: &Profile, record: &Record) -> Value {
    record.all().map(|built| json!(recipe(profile, built))).chain([json!(profile.env)]).collect()
}

fn all_mut(record: &mut Record) -> impl Iterator<Item = &mut Built> {
    record.needs.iter_mut().chain([&mut record.component])
}

fn apply(record: &mut Record, before: &Profile, after: &Profile, winner: Winner) -> Result<()> {
    let unfit = |error| {
        Error::input(format!("the change does not fit the record: {error}"))
            .help("`wheelkiln init --from WHEEL` writes a profile to edit")
    };
    record.env = serde_json::from_value(merge(&json!(record.env), &json!(before.env), &json!(after.env), winner))
        .map_err(unfit)?;
    let mut needs_other_packages = false;
    for built in all_mut(record) {
        let Some((old, new)) = recipe(before, built).zip(recipe(after, built)) else { continue };
        let merged = merge(&json!(built.recipe), &json!(old), &json!(new), winner);
        let merged = Component { check: new.check.clone(), ..serde_json::from_value(merged).map_err(unfit)? };
        if merged.source != built.recipe.source {
            built.source = Pin::default();
        }
        needs_other_packages |= merged.source != built.recipe.source || merged.requires != built.recipe.requires;
        if needs_other_packages {
            built.packages.clear();
        }
        built.recipe = Component { features: new.features.clone(), compatibility: new.compatibility.clone(), ..merged };
    }
    Ok(())
}

/// A three-way merge. Null stands for a key that a table lacks.
fn merge(own: &Value, before: &Value, after: &Value, winner: Winner) -> Value {
    match (own, before, after) {
        _ if before == after => own.clone(),
        _ if own == before => after.clone(),
        (Value::Object(fields), Value::Object(_), Value::Object(new)) => {
            let merged = fields
                .keys()
                .chain(new.keys())
                .map(|key| (key.clone(), merge(&own[key], &before[key], &after[key], winner)));
            Value::Object(merged.filter(|(_, value)| !value.is_null()).collect())
        }
        _ if winner == Winner::Change => after.clone(),
        _ => own.clone(),
    }
}

/// The count of the record's values that the profile does not have.
fn distance(own: &Value, other: &Value) -> usize {
    match own {
        Value::Object(fields) => fields.iter().map(|(key, value)| distance(value, &other[key])).sum(),
        Value::Array(items) => items.iter().enumerate().map(|(index, item)| distance(item, &other[index])).sum(),
        _ => usize::from(own != other),
    }
}

/// A local version that names the old targets must name the new ones.
fn relabel(recipe: &mut Component, old: &Target, label: &str) {
    let without_version = template_facts::label(old, "");
    let (gpu, targets) = without_version.split_once('.').unwrap_or((&without_version, ""));
    let Some(version) = recipe.wheel.local_version.clone().filter(|text| text.ends_with(targets)) else { return };
    if let Some(start) = version.find(gpu) {
        let new = format!("{}{label}", &version[..start]);
        recipe.change_texts(|text, _| *text = text.replace(&format!("+{version}"), &format!("+{new}")));
        recipe.wheel.local_version = Some(new);
    }
}
