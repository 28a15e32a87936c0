//! Before a step runs, decides which files of its last run to keep, and removes the rest.

use super::session::Session;
use crate::error::Result;
use crate::model::step::{Action, Output, Phase, Step};
use crate::sys::files;
use crate::sys::opens::FirstOpens;
use crate::workspace::freshness::Freshness;
use crate::workspace::history::History;
use crate::workspace::journal::{Entry, Journal, State};
use crate::workspace::rollback::Rollback;
use crate::workspace::{reads, tree};

/// What a step takes over from its last run.
pub enum Carryover {
    Nothing,
    /// The folders are unchanged. This holds the files that the last run opened, if they are known.
    Resumed(Option<FirstOpens>),
    RolledBack(Rollback),
}

impl Carryover {
    /// Records the step in the journal. If the process is killed here, old files must not look as if the new inputs built them.
    pub fn prepare(session: &Session, step: &Step, reason: &Freshness, entry: &Entry) -> Result<Self> {
        let (folders, id) = (&session.build.folders, &step.id);
        let (dir, is_build) = (folders.component(&id.component), id.phase == Phase::Build);
        let history = if is_build { History::take(&dir)? } else { None };
        let folders_are_intact = !folders.dirty(id).exists() && !folders.unchecked(id).exists();

        let is_resumed =
            *reason == Freshness::Unfinished && step.reuses.iter().any(|folder| tree::is_worth_resuming(folder));
        let continues_in_place = *reason == Freshness::AlwaysRuns && matches!(step.output, Output::InPlace { .. });
        if folders_are_intact && (is_resumed || continues_in_place) {
            Journal::record(folders, id, entry)?;
            return Ok(Self::Resumed(history.map(|history| history.first_opens)));
        }
        if !reason.keeps_objects() {
            files::remove(folders.objects(id))?;
            if is_build {
                files::remove(dir.headers())?;
            }
        }
        files::write(&dir.gitignore(), "", false)?;

        let may_roll_back = folders_are_intact && history.is_some() && is_only_edited(session, step, reason)?;
        files::write(&folders.unchecked(id), "", false)?;
        Journal::record(folders, id, entry)?;
        let source = step
            .actions
            .iter()
            .find_map(|action| if let Action::Sync { from, .. } = action { Some(from) } else { None });
        if may_roll_back
            && let Some((history, source)) = history.zip(source)
            && let Some(rollback) = Rollback::attempt(&dir, history, source)?
        {
            return Ok(Self::RolledBack(rollback));
        }
        Self::anew(session, step)
    }

    pub fn anew(session: &Session, step: &Step) -> Result<Self> {
        let (folders, id) = (&session.build.folders, &step.id);
        let own = [folders.reads(id), folders.dirty(id), folders.unchecked(id)];
        step.reuses.iter().chain(&own).try_for_each(files::remove)?;
        Ok(Self::Nothing)
    }

    /// What the build has opened of its source so far. `None` if that is not known.
    pub fn first_opens(&self) -> Option<FirstOpens> {
        match self {
            Self::Nothing => Some(FirstOpens::new()),
            Self::Resumed(first_opens) => first_opens.clone(),
            Self::RolledBack(rollback) => Some(rollback.first_opens.clone()),
        }
    }
}

/// Whether the step's last run finished, and nothing but its own source has changed since.
fn is_only_edited(session: &Session, step: &Step, reason: &Freshness) -> Result<bool> {
    let folders = &session.build.folders;
    let used = reads::of_step(folders, &step.id)?;
    Ok(reason.is_source_change()
        && Journal::entry(folders, &step.id)?.is_some_and(|last| last.state == State::Done)
        && used.unseen.is_empty()
        && used.first_change(&session.fingerprints.digests).is_none())
}
