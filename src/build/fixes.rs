//! Tries a fix after each failure of a package's build, and remembers the fixes, so that the next run starts with them.

use camino::Utf8PathBuf;
use serde::{Deserialize, Serialize};

use super::incomplete;
use crate::error::{Error, Kind, Result, Stage};
use crate::event::Events;
use crate::fix::{self, Failure};
use crate::model::digest::Digest;
use crate::model::fix::{Fix, names};
use crate::model::record;
use crate::resolve::{Draft, Resolved};
use crate::sys::{files, hashing, store};
use crate::workspace::cache;
use crate::workspace::layout::FIXES;

/// One file may need one header after another, but no package needs more.
const MOST_FIXES: usize = 30;
/// A local folder keeps its fixes through every edit but one of these files.
const BUILD_FILES: [&str; 3] = ["pyproject.toml", "setup.cfg", "setup.py"];

#[derive(Serialize, Deserialize)]
struct Remembered {
    fixes: Vec<Fix>,
}

/// Gives a draft whose source has been read the fixes of its lock, or those that the last run came to.
pub fn recall(draft: Draft, events: &Events) -> Result<Draft> {
    let (name, switches) = (draft.profile.name(), draft.request.switches);
    if switches.no_fix || !draft.fixes.is_empty() {
        return Ok(draft);
    }
    let mut fixes = None;
    if let Some(lock) = draft.lock()? {
        fixes = lock.record(name).map(|record| record.component.recipe.fixes.clone());
    } else if switches.update {
        files_of(&draft).first().inspect(|own| _ = files::remove(own));
    } else if let Some(file) = files_of(&draft).iter().find(|file| file.exists()) {
        fixes = store::load::<Remembered>(file)?.map(|last| last.fixes);
    }
    let Some(fixes) = fixes.filter(|fixes| !fixes.is_empty()) else { return Ok(draft) };
    events.note(format!("{name} starts with the fixes that it has needed before: {}", names(&fixes)));
    Ok(Draft { fixes, ..draft })
}

/// Returns the draft to try next, or else the error with what more is known of it.
pub fn answer(error: Error, draft: &Draft, build: &Resolved, events: &Events) -> Result<Draft> {
    let (Some((stage, symptoms)), Some(package), Kind::Failed) = (&error.symptoms, &build.package, error.kind) else {
        return Err(error);
    };
    let (component, switches) = (build.component(&package.name), build.switches);
    let fetched = build.fetched(component).map(|pin| (component.source.clone(), pin.clone()));
    let mut next = draft.with_source(package.clone(), fetched)?;
    let (in_place, file) = (build.in_place(component), files_of(&next).into_iter().next());
    let source = in_place.map_or_else(|| build.folders.component(&package.name).source(), ToOwned::to_owned);
    let is_in_place = in_place.is_some();
    // A build in the user's folder asks its back end for requirements in the step before.
    let stage = if is_in_place && *stage == Stage::Environment { Stage::Build } else { *stage };
    // An editable wheel's requirements are never rewritten.
    let (may_download, may_add_dependency) = (switches.provision, !switches.no_deps && !is_in_place);
    let failure = Failure { stage, symptoms, component, source: &source, may_download, may_add_dependency };
    let proposal = fix::propose(&failure).filter(|_| !switches.locked && component.fixes.len() < MOST_FIXES);

    let Some((fix, does)) = proposal else {
        if stage == Stage::Environment && !switches.offline {
            // A fix may be what cannot be installed. With no network, the next `fetch` gets what it needs.
            file.inspect(|file| _ = files::remove(file));
        }
        let for_library = fix::propose(&Failure { may_download: true, ..failure }).map(|(fix, _)| fix.libraries);
        let notes = for_library.into_iter().flatten().map(|name| format!("--provision downloads {name}, with no root"));
        let applied = (!component.fixes.is_empty())
            .then(|| format!("it was built with these fixes: {}", names(&component.fixes)));
        let error = incomplete::advise(error.clone(), package);
        return Err(notes.chain(applied).fold(error, Error::note));
    };
    if switches.no_fix {
        return Err(error.note(format!("without --no-fix, wheelkiln would try the fix {}: {does}", fix.name)));
    }
    if is_in_place && !fix.edits.is_empty() {
        let note = format!("your folder is never edited; without -e, a copy of it gets the fix {}: {does}", fix.name);
        return Err(error.note(note));
    }
    events.note(format!("{} is tried again with the fix {}: {does}", package.name, fix.name));
    next.fixes = component.fixes.iter().cloned().chain([fix]).collect();
    next.request.switches.update = false;
    // With a read-only cache, the next run only finds them again.
    file.inspect(|file| _ = store::save(file, &Remembered { fixes: next.fixes.clone() }));
    Ok(next)
}

/// Where each cache keeps the fixes of this very source. Only a package has any.
fn files_of(draft: &Draft) -> Vec<Utf8PathBuf> {
    let (Some(package), Some(against), request) = (&draft.profile.package, &draft.against, &draft.request) else {
        return Vec::new();
    };
    let place = Utf8PathBuf::from(package.place());
    let local = BUILD_FILES.iter().map(|name| place.join(name)).chain([place.clone()]);
    let source = match &draft.fetched {
        Some((_, pin)) => vec![pin.state.clone(), package.subfolder().to_string()],
        None => local.map(|path| format!("{path} {:?}", hashing::file(&path).ok())).collect(),
    };
    let environment = (&against.abi, draft.torch().map(|torch| &torch.digest), against.packages.get("setuptools"));
    let options = (&request.changes, &request.settings, request.switches.provision);
    // A fix that has been corrected must not live on here.
    let rules = (record::RELEASE, fix::TABLE_TEXT);
    let key = record::to_json(&(source, environment, options, draft.kind.is_editable(), rules));
    let name = format!("{}-{}.json", package.name, Digest::of(key).short());
    cache::all(&request.folders, FIXES).iter().map(|folder| folder.join(&name)).collect()
}
