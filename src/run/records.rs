//! Completes a component's record from what the steps before have left, and repacks its wheels with it.

use camino::{Utf8Path, Utf8PathBuf};
use pep440_rs::Version;

use super::session::Session;
use crate::error::{Error, Result};
use crate::model::arch::Gpu;
use crate::model::component::GpuCode;
use crate::model::record::{self, Pin, Record, migrate};
use crate::model::source::Source;
use crate::model::step::{DraftRecord, Phase, StepId};
use crate::python::packages;
use crate::resolve::BuildEnv;
use crate::source::{self, download};
use crate::sys::files;
use crate::toolchain::programs;
use crate::wheel::coverage::Coverage;
use crate::wheel::inspect::inspect;
use crate::wheel::repack::Repack;
use crate::wheel::{self, publish};
use crate::workspace::reads;

/// The record with the versions of this host's tools, which is all that is known before anything has run.
pub fn with_toolchain(draft: &DraftRecord) -> Record {
    let mut record = draft.record.clone();
    let versions =
        draft.tools.iter().filter_map(|(name, program)| Some((name.clone(), programs::version_of(program)?)));
    record.component.toolchain.extend(versions);
    record
}

/// The whole record, except for the wheels' digests.
pub fn gather(draft: &DraftRecord, session: &Session) -> Result<Record> {
    let mut record = with_toolchain(draft);
    let (name, folders, fingerprints) = (record.name().to_owned(), &session.build.folders, &session.fingerprints);
    let dir = folders.component(&name);
    if let Some((remote, state)) =
        draft.remote.as_ref().zip(fingerprints.result(&StepId { component: name, phase: Phase::Fetch }))
    {
        record.component.source =
            Pin { extras: source::extras_of(&dir.source()), ..source::describe(&fingerprints.cache, remote, state)? };
    }
    if !draft.is_given && !matches!(record.component.recipe.source, Source::Published(_)) {
        record.component.packages = packages::in_environment(&dir.venv())?;
    }
    // A record that pins the build has already said which of the user's packages it used.
    if let BuildEnv::Over(against) = session.build.env(&record.component.recipe)
        && !session.build.pinned.contains_key(record.name())
    {
        let read = reads::of_build(folders, record.name())?;
        let mut used = packages::owners(&against.sites, read.paths());
        // Python loads the hook of every editable package at its start, so only the package's own folder tells.
        for (name, folder) in &against.editable {
            used.remove(name);
            let is_own =
                |path: &Utf8Path| path.starts_with(folder) && !path.starts_with(&against.root) && path.is_file();
            used.extend(read.paths().any(is_own).then(|| name.clone()));
        }
        record.component.against.extend(against.packages.clone().into_iter().filter(|(name, _)| used.contains(name)));
    }
    if record.repair {
        record.component.repair_packages = packages::in_environment(&dir.repair().join("venv"))?;
    }
    for need in &draft.needs {
        for built in publish::read_record(&folders.component(need).wheels())?.all() {
            if record.all().all(|known| known.recipe.name != built.recipe.name) {
                record.needs.push(built.clone());
            }
        }
    }
    Ok(record)
}

/// Fails if a package has been built under another name or version than it was asked for, as an installer would.
fn check_identity(session: &Session, component: &str, wheel: &Utf8Path) -> Result<()> {
    let Some(package) = session.build.package.as_ref().filter(|package| package.name == component) else {
        return Ok(());
    };
    let (name, version) = wheel::name_and_version(wheel);
    let component = session.build.component(component);
    package.check_name(&component.source, name)?;
    let (Some(wanted), Ok(built)) = (package.wanted(), version.parse::<Version>()) else { return Ok(()) };
    let pin = session.build.fetched(component);
    let listed = pin.and_then(|pin| download::release(&session.fingerprints.cache, &component.source, &pin.state));
    // Some projects add a number of their own to the sdist's version.
    let is_of = |listed: &Version| {
        let [listed, built] = [listed, &built].map(|version| version.clone().without_local());
        built == listed || (built > listed && built.release().starts_with(listed.release()))
    };
    if wanted.admits(&built) && listed.as_ref().is_none_or(is_of) {
        return Ok(());
    }
    let expected = listed.map_or_else(|| wanted.specifiers(), |listed| format!("=={listed}"));
    Err(Error::failed(format!("{}{expected} was to be built, and the wheel has the version {version}", package.name))
        .note("a project that takes its version from git or from a plugin gets another when that is missing")
        .help("to take the wheel as it is, give the sdist's path or URL, or the project's git URL"))
}

/// A package's version names its GPU only if its wheel has code for one.
fn local_version<'a>(record: &'a Record, wheel: &Utf8Path, scratch: &Utf8Path) -> Result<Option<&'a str>> {
    let (recipe, gpu) = (&record.component.recipe, record.target.gpu);
    let Some(whole) = recipe.wheel.local_version.as_deref() else { return Ok(None) };
    let may_lack_kernels = gpu != Gpu::None && recipe.enforced.targets && recipe.check.gpu_code != GpuCode::Required;
    match whole.split_once(gpu.name()).filter(|_| may_lack_kernels && !migrate::always_names_gpu(&record.component)) {
        Some((rest, _)) if Coverage::of(wheel::file_name(wheel), &inspect(wheel, scratch)?).is_empty() => {
            Ok(Some(rest.trim_end_matches('.')).filter(|rest| !rest.is_empty()))
        }
        _ => Ok(Some(whole)),
    }
}

pub fn repack(
    session: &Session,
    [from, to]: [&Utf8Path; 2],
    local: &[Utf8PathBuf],
    draft: Option<&DraftRecord>,
) -> Result<()> {
    let mut record = draft.map(|draft| gather(draft, session)).transpose()?;
    files::empty(to)?;
    for wheel in wheel::list(from) {
        draft.map_or(Ok(()), |draft| check_identity(session, draft.record.name(), &wheel))?;
        if draft.is_some_and(|draft| draft.is_given) {
            files::share(&wheel, &to.join(wheel::file_name(&wheel)))?;
            // A given wheel's own record says more than a digest can, but holds for this build only under the same settings.
            let fits = |own: &Record| {
                record.as_ref().is_some_and(|record| record.name() == own.name() && record.settings() == own.settings())
            };
            record = wheel::record_in(&wheel)?.filter(fits).or(record);
            continue;
        }
        let local_version =
            record.as_ref().map(|record| local_version(record, &wheel, files::parent(to))).transpose()?.flatten();
        let repack = Repack {
            record: record.as_ref(),
            local_version,
            local,
            scratch: files::parent(to),
            jobs: session.build.budget.jobs,
        };
        let repacked = repack.run(&wheel, to)?;
        if let (Some(first), Some(_)) = (repacked.leaks.first(), &record) {
            let others = Some(repacked.leaks.len() - 1).filter(|count| *count > 0);
            session.events.note(format!(
                "in {}, a folder of this host's is named by {}{}, so other folders give other bytes",
                wheel::file_name(&repacked.path),
                first.escape_debug(),
                others.map(|count| format!(" and {count} more")).unwrap_or_default()
            ));
        }
    }
    let Some(mut record) = record else { return Ok(()) };
    for wheel in wheel::list(to) {
        record
            .component
            .wheels
            .insert(wheel::file_name(&wheel).to_owned(), session.fingerprints.digests.digest(&wheel)?);
    }
    files::write(&to.join(record::FILE), record::to_json(&record), false)
}
