//! Builds a wheel again from its record, or the wheels of a lock, and compares the bytes.

mod variant;

use camino::{Utf8Path, Utf8PathBuf};

pub use self::variant::Variant;
use crate::build::{Forecast, forecast};
use crate::error::{Error, Result};
use crate::event::Events;
use crate::model::digest::Digest;
use crate::model::record::{self, Built, Pin, Record};
use crate::model::source::{Remote, Source};
use crate::model::{drift, secrets};
use crate::plan::{self, Unit};
use crate::profile;
use crate::python::interpreter::minor_version;
use crate::resolve::{Draft, Purpose};
use crate::run::records;
use crate::sys::{files, hashing};
use crate::wheel::{self, publish};
use crate::workspace::layout::PYTHONS;

/// One build to repeat.
pub struct Task {
    /// The record holds the digests that the new wheels must have.
    pub record: Record,
    pub draft: Draft,
    /// Where the original wheels may be.
    originals: Utf8PathBuf,
}

/// One wheel, as it should be and as it came out.
pub struct Outcome {
    pub name: String,
    pub is_same: bool,
    pub original: Option<Utf8PathBuf>,
    pub rebuilt: Option<Utf8PathBuf>,
    /// How the records differ.
    pub drift: Vec<String>,
}

/// `base` has the folders, the budget and any `--source`.
pub fn tasks(path: &Utf8Path, base: &Draft, variant: Option<&Variant>, events: &Events) -> Result<Vec<Task>> {
    let path = files::resolve(path)?;
    let (mut records, originals) = (read(&path)?, files::parent(&path));
    if let Some(variant) = variant {
        records = records
            .into_iter()
            .map(|record| variant.of(&record, &draft_for(&record, base)?, events))
            .collect::<Result<_>>()?;
    }
    // A reproduction has its own work folder, so that every step really runs and no build's tree is lost.
    let mut folders =
        base.request.folders.cell(&format!("reproduce-{}", Digest::of(record::to_json(&records)).short()));
    folders.out = if originals == base.request.folders.out {
        originals.join(if variant.is_some() { "variant" } else { "reproduced" })
    } else {
        base.request.folders.out.clone()
    };

    let names: Vec<_> = records.iter().flat_map(Record::all).map(|built| built.recipe.name.clone()).collect();
    if let Some(unknown) = base.request.sources.keys().find(|name| !names.contains(name)) {
        return Err(Error::input(format!("{path} has no component `{unknown}`")).suggest(unknown, names));
    }
    let task = |record: Record| {
        let mut draft = draft_for(&record, base)?;
        draft.request.folders = folders.clone();
        Ok(Task { record, draft, originals: originals.to_owned() })
    };
    records.into_iter().map(task).collect()
}

/// The records that made a wheel, each after the records that it needs.
fn read(path: &Utf8Path) -> Result<Vec<Record>> {
    if path.extension() == Some("whl") {
        let mut record = wheel::record_in(path)?.ok_or_else(|| {
            Error::input(format!("{path} has no record, so wheelkiln did not build it"))
                .help("`wheelkiln init --from WHEEL` writes the closest profile")
        })?;
        record.component.wheels = [(wheel::file_name(path).to_owned(), hashing::file(path)?)].into();
        return Ok(vec![record]);
    }
    let lock = path.is_file().then(|| publish::read_lock(path)).transpose()?.flatten();
    let lock = lock
        .ok_or_else(|| Error::input(format!("there is no file at {path}")).help("give a wheel or a wheelkiln.lock"))?;
    let mut records = lock.records;
    records.retain(|record| !record.component.wheels.is_empty() && record.component.recipe.has_tree());
    records.sort_by_key(|record| record.needs.len());
    if records.is_empty() {
        return Err(
            Error::input(format!("{path} lists no wheel that was built")).help("give the lock of another build")
        );
    }
    Ok(records)
}

fn draft_for(record: &Record, base: &Draft) -> Result<Draft> {
    if record::to_json(record).contains(secrets::PLACEHOLDER) {
        return Err(Error::input(format!(
            "a secret was left out of the record of {}, which cannot run without it",
            record.name()
        ))
        .help("build it again with the secret in a variable of its own, such as --env API_TOKEN=VALUE"));
    }
    let mut request = base.request.clone();
    request.sources.retain(|name, _| record.all().any(|built| built.recipe.name == *name));
    let is_local = |built: &&Built| matches!(built.recipe.source, Source::Path(_));
    if let Some(built) = record.all().filter(is_local).find(|built| !request.sources.contains_key(&built.recipe.name)) {
        let name = &built.recipe.name;
        return Err(Error::input(format!("the source of {name} was a local folder or file, which cannot be fetched"))
            .note(format!("its digest is {}", built.source.state))
            .help(format!("give it with --source {name}=PATH")));
    }
    let downloads = base.request.folders.cache.join(PYTHONS);
    let exact = record.wanted_python();
    let minor = minor_version(&exact);
    let is_here = |version: &&String| base.interpreters.find(Some(version), &downloads).is_ok();
    let closest = [&exact, &minor].into_iter().filter(|_| !base.request.switches.provision).find(is_here);
    let closest = closest.unwrap_or(&exact);
    request.python = request.python.or(Some(closest.clone()));
    request.env = record.overrides.clone().into_iter().chain(base.request.env.clone()).collect();
    let mut wanted = record.clone();
    for built in wanted.needs.iter_mut().chain([&mut wanted.component]) {
        let given = request
            .sources
            .get(&built.recipe.name)
            .map(|place| profile::locate(place))
            .transpose()?
            .map(|located| located.source);
        match (given, &built.recipe.source) {
            // A mirror's checkout must show the same tag.
            (
                Some(Source::Remote(Remote::Git { reference: None, .. })),
                Source::Remote(Remote::Git { reference: Some(name), .. }),
            ) => {
                request
                    .sources
                    .entry(built.recipe.name.clone())
                    .and_modify(|place| place.insert_str(place.find('#').unwrap_or(place.len()), &format!("@{name}")));
            }
            (Some(other), recorded) if is_other_state(&other, recorded) => {
                (built.recipe.source, built.source) = (other, Pin::default());
            }
            _ => {}
        }
    }
    request.switches.repair = record.repair;
    Ok(Draft { request, ..base.clone() }.with_record(wanted))
}

/// Whether `given` asks for something else than the record has, and not for the same from another place.
fn is_other_state(given: &Source, recorded: &Source) -> bool {
    match (given, recorded) {
        (Source::Remote(Remote::Git { reference, .. }), Source::Remote(Remote::Git { reference: old, .. })) => {
            reference.is_some() && reference != old
        }
        (
            Source::Remote(Remote::File { sha256: None, .. }),
            Source::Remote(Remote::File { .. } | Remote::Sdist { .. }),
        ) => false,
        (Source::Remote(_), _) => given != recorded,
        _ => false,
    }
}

impl Task {
    /// What differs on this host. It runs no program that the record chooses.
    pub fn host_differences(&self, events: &Events) -> Result<Vec<String>> {
        let mut harmless = self.record.clone();
        let is_usual_compiler = |name: &String, value: &mut String| {
            let program = value.trim_end_matches(|c: char| c.is_ascii_digit() || c == '-');
            matches!(name.as_str(), "CC" | "CXX") && matches!(program, "gcc" | "g++" | "clang" | "clang++")
        };
        let components = harmless.needs.iter_mut().chain([&mut harmless.component]).map(|built| &mut built.recipe.env);
        components.chain([&mut harmless.env, &mut harmless.overrides]).for_each(|env| env.retain(is_usual_compiler));
        let mut draft = self.draft.clone();
        draft.request.env.clone_from(&harmless.overrides);
        let Forecast { build, sources, .. } = forecast(draft.with_record(harmless), Purpose::Plan, events)?;

        // What is still to be downloaded will be as the record has it.
        let is_whole = build.provisioned.pending.is_empty();
        let mut here = Record {
            python: if is_whole { &build.python.version } else { &self.record.python }.clone(),
            modules: build.modules.names.clone(),
            ..self.record.clone()
        };
        for (built, component) in here.needs.iter_mut().chain([&mut here.component]).zip(&build.profile.components) {
            let found = records::with_toolchain(&plan::record::draft(&build, &Unit::new(&build, &sources, component)))
                .component;
            if component.compiles() && is_whole {
                built.toolchain = found.toolchain;
            }
            if !found.source.state.is_empty() && component.has_tree() == built.recipe.has_tree() {
                built.source.state = found.source.state;
            }
        }
        Ok(drift::messages(&self.record, &here))
    }

    /// Compares the wheels, once the task has been built.
    pub fn outcomes(&self) -> Result<Vec<Outcome>> {
        let folders = &self.draft.request.folders;
        let new = publish::read_record(&folders.component(self.record.name()).wheels())?;
        let (made, drift) = (&new.component.wheels, drift::messages(&self.record, &new));
        let outcome = |(name, sha256): (&String, &Digest)| Outcome {
            name: name.clone(),
            // Wheels are matched by digest, since a wheel may have been renamed on its way.
            is_same: made.values().any(|made| made == sha256),
            original: Some(self.originals.join(name)).filter(|path| path.is_file()),
            rebuilt: made.get_key_value(name).or(made.first_key_value()).map(|(name, _)| folders.out.join(name)),
            drift: drift.clone(),
        };
        Ok(self.record.component.wheels.iter().map(outcome).collect())
    }
}
