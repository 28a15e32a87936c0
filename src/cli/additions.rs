//! What `add` and `rebuild` share: the environment that they change, and a run of packages into it.

use std::num::NonZeroU32;

use camino::Utf8PathBuf;
use clap::Args;
use tempfile::TempDir;

use super::cells;
use super::follow::follow_notes;
use super::options::{Global, path};
use super::requeue::Requeue;
use crate::add::{Addition, Spec, UvProject, added};
use crate::error::{Error, Result};
use crate::python::environment;
use crate::resolve::Request;
use crate::sys::env;

#[derive(Args)]
pub struct Destination {
    /// The environment [default: the active one, else that of the uv project]
    #[arg(long, value_name = "VENV", value_parser = path, conflicts_with_all = ["against", "python"])]
    into: Option<Utf8PathBuf>,
    /// In a uv project, leave pyproject.toml and uv.lock alone
    #[arg(long, hide_short_help = true)]
    no_save: bool,
    /// Take a wheel from this folder or URL of `wheelkiln publish`, if it has one that fits
    #[arg(
        long,
        value_name = "SITE",
        env = "WHEELKILN_SITE",
        value_delimiter = ' ',
        hide_short_help = true,
        hide_env_values = true
    )]
    site: Vec<String>,
}

impl Destination {
    /// The environment, and the uv project that it belongs to. The request gets the sites.
    pub fn find(&self, request: &mut Request) -> Result<(Utf8PathBuf, Option<UvProject>)> {
        request.sites = self.site.iter().filter(|site| !site.is_empty()).map(|site| env::expand_home(site)).collect();
        let root = environment_of(self.into.clone().or(request.against.clone()))?;
        let project = UvProject::of(&root, request.switches.offline);
        Ok((root, project))
    }

    /// For another process, which is told the environment.
    pub fn arguments(&self) -> impl Iterator<Item = String> {
        self.site.iter().map(|site| format!("--site={site}")).chain(self.no_save.then(|| "--no-save".into()))
    }
}

/// A base environment of conda is often active by accident, so a uv project's comes before it, as it does for uv.
pub fn environment_of(named: Option<Utf8PathBuf>) -> Result<Utf8PathBuf> {
    let of_project = || UvProject::here(false).filter(|_| env::var("VIRTUAL_ENV").is_none_or(|root| root.is_empty()));
    named.or_else(|| Some(of_project()?.environment())).map_or_else(environment::active, Ok)
}

pub struct Additions<'a> {
    global: &'a Global,
    root: Utf8PathBuf,
    project: Option<UvProject>,
    /// Gathers the wheels for the project, unless nothing is to be saved.
    staging: Option<TempDir>,
    requeue: Requeue,
    done: Vec<Spec>,
}

impl<'a> Additions<'a> {
    pub fn new(
        global: &'a Global,
        root: Utf8PathBuf,
        project: Option<UvProject>,
        destination: &Destination,
        tries: Option<NonZeroU32>,
    ) -> Result<Self> {
        let staging = (project.is_some() && !destination.no_save).then(tempfile::tempdir).transpose()?;
        Ok(Self { global, root, project, staging, requeue: Requeue::begin(tries)?, done: Vec::new() })
    }

    pub fn add(&mut self, spec: &Spec, mut request: Request) -> Result<()> {
        request.changes.settings.extend_from_slice(&spec.settings);
        // The packages that were added before are part of the environment now.
        let against = environment::examine(&self.root)?;
        let mut addition =
            Addition::new(request, &self.global.named_folders()?, against, spec.package.clone(), spec.kind)?;
        addition.copies_to = self.staging()?;
        cells::load_modules(&addition.draft)?;
        let folders = addition.draft.request.folders.clone();
        self.requeue.follow(self.global, &folders, |events| addition.run(events))?;
        self.done.push(spec.clone());
        Ok(())
    }

    /// Saves what has been added in the uv project, also if a later package has failed.
    pub fn finish(self, outcome: Result<()>) -> Result<()> {
        let (staging, root, project) = (self.staging()?, self.root.clone(), self.project.clone());
        let is_unsaved = |spec: &&Spec| staging.is_none() || spec.kind.is_editable();
        let unsaved: Vec<_> = self.done.iter().filter(is_unsaved).map(|spec| spec.text.clone()).collect();
        let has_ended_well = outcome.is_ok();
        let mut saved = Ok(());
        if has_ended_well || (!self.done.is_empty() && !outcome.as_ref().is_err_and(Error::is_stop)) {
            saved = follow_notes(self.global, move |events| {
                let against = environment::examine(&root)?;
                if project.is_some() && !unsaved.is_empty() {
                    events.note(format!(
                        "uv.lock does not have this build, so `uv sync` removes or replaces {}",
                        unsaved.join(", ")
                    ));
                }
                project.zip(staging).map_or(Ok(()), |(project, staging)| project.save(&staging, &against, events))?;
                added::reminder(&against).filter(|_| has_ended_well).inspect(|line| events.note(line));
                Ok(())
            });
        }
        let done: Vec<_> = self.done.iter().map(|spec| spec.text.as_str()).collect();
        let with_done = |error: Error| match &done[..] {
            [] => error,
            _ => error.note(format!("these were added before, and stay: {}", done.join(", "))),
        };
        self.requeue.end(outcome.map_err(with_done).and(saved))
    }

    fn staging(&self) -> Result<Option<Utf8PathBuf>> {
        self.staging.as_ref().map(|folder| env::utf8(folder.path().to_owned())).transpose()
    }
}
