//! `wheelkiln submit`

use std::num::{NonZeroU32, NonZeroUsize};

use clap::Args;
use serde_json::json;

use super::build::fetch_one;
use super::follow::follow_notes;
use super::options::Global;
use super::selection::Selection;
use super::{cells, wait};
use crate::error::{Error, Result};
use crate::event::Event;
use crate::model::budget::parse_size;
use crate::resolve::matrix::{self, Cell};
use crate::resolve::{Draft, Purpose};
use crate::slurm::script::{self, Script};
use crate::slurm::{self, Job};
use crate::sys::env;
use crate::ui::Reporter;
use crate::{build, ui};

#[derive(Args)]
pub struct Submit {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    job: JobOptions,
}

#[derive(Args)]
#[command(next_help_heading = "The job")]
pub struct JobOptions {
    /// Slurm's partition
    #[arg(short, long)]
    partition: Option<String>,
    /// The account to charge
    #[arg(short = 'A', long, hide_short_help = true)]
    account: Option<String>,
    /// The time limit of one try, as sbatch reads it
    #[arg(short, long)]
    time: Option<String>,
    /// Cores to ask for
    #[arg(short, long, value_name = "N", alias = "cpus-per-task")]
    cpus: Option<NonZeroUsize>,
    /// Memory to ask for, such as 64G
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    mem: Option<u64>,
    /// How often the job may run, requeued at each time limit
    #[arg(long, value_name = "N", default_value = "10", hide_short_help = true)]
    tries: NonZeroU32,
    /// Print the job script, and fetch and submit nothing
    #[arg(long)]
    dry_run: bool,
    /// Follow the job, and exit with its status
    #[arg(long, conflicts_with = "dry_run")]
    wait: bool,
    /// More options for sbatch
    #[arg(last = true, value_name = "SBATCH_OPTION")]
    others: Vec<String>,
}

impl Submit {
    pub fn run(mut self, global: &Global) -> Result<()> {
        let cells = cells::of(global, &mut self.selection)?;
        let command = |cell: &Cell| {
            let folders = ["work", "out"]
                .iter()
                .zip(cell.draft.request.folders.all())
                .map(|(name, folder)| format!("--{name}={folder}"));
            let own = folders.chain(cell.name.iter().map(|name| format!("--cell={name}")));
            ["build".to_owned()].into_iter().chain(own).chain(self.selection.arguments()).collect()
        };
        self.job.submit(global, &cells, command, |draft| fetch_for_job(global, draft))
    }
}

/// Fails for a build that could not go on without a network.
pub fn fetch_for_job(global: &Global, draft: &Draft) -> Result<()> {
    refuse_early(global, draft).and_then(|()| fetch_one(global, draft.clone()))
}

impl JobOptions {
    pub fn is_dry_run(&self) -> bool {
        self.dry_run
    }

    /// `command` gives the words after `wheelkiln` for a cell's job, and `fetch` gathers what that job needs.
    pub fn submit(
        &self,
        global: &Global,
        cells: &[Cell],
        command: impl Fn(&Cell) -> Vec<String>,
        fetch: impl Fn(&Draft) -> Result<()>,
    ) -> Result<()> {
        let scripts = cells.iter().map(|cell| self.script(global, cell, command(cell))).collect::<Result<Vec<_>>>()?;
        // Slurm ends a job at once if the folder of its log is missing, also when a user submits the script.
        cells.iter().try_for_each(|cell| fs_err::create_dir_all(cell.draft.request.folders.out.join("logs")))?;
        if self.dry_run {
            for name in scripts.iter().take(1).flat_map(|script| script.secrets.keys()) {
                ui::message(format_args!("note: the script takes a secret from {name}, so export that before sbatch"));
            }
            ui::result(scripts.iter().map(Script::text).collect::<Vec<_>>().join("\n").trim_end());
            return Ok(());
        }
        scripts.first().map_or(Ok(()), slurm::check)?;
        if self.cpus.is_none() && self.others.is_empty() && cells.iter().all(|cell| cell.draft.request.jobs.is_none()) {
            let message = "with no -c, the job gets its partition's default, which is often one core".into();
            Reporter::new(global.style()).show(&Event::Note { message });
        }

        let mut jobs = Vec::new();
        for (Cell { name, draft }, script) in cells.iter().zip(&scripts) {
            let request = &draft.request;
            let submitted = match fetch(draft).and_then(|()| slurm::submit(script, &request.folders)) {
                Err(error) if error.is_stop() || cells.len() == 1 => return Err(error),
                submitted => submitted.inspect_err(ui::print_error),
            };
            let submitted = submitted.map(|job| (script::log(&request.folders, &job.id), job));
            match &submitted {
                Ok((log, job)) if global.json => {
                    ui::result_json(&json!({ "event": "submitted", "job": job.id, "cell": name, "log": log }));
                }
                Ok((log, job)) => ui::result(format_args!("submitted job {}; its log is {log}", job.id)),
                Err(_) => {}
            }
            jobs.push((name.clone().unwrap_or_default(), submitted));
        }
        if self.wait {
            return wait::for_jobs(global, jobs);
        }
        jobs.into_iter()
            .find_map(|(name, job)| Some(job.err()?.note(format!("so {name} was not submitted"))))
            .map_or(Ok(()), Err)
    }

    fn script(&self, global: &Global, cell: &Cell, mut words: Vec<String>) -> Result<Script> {
        let chosen = [
            ("partition", self.partition.clone()),
            ("account", self.account.clone()),
            ("time", self.time.clone()),
            ("cpus-per-task", self.cpus.or(cell.draft.request.jobs).map(|count| count.to_string())),
            ("mem", self.mem.or(cell.draft.request.memory).map(|bytes| format!("{}M", bytes.div_ceil(1 << 20)))),
        ];
        let chosen = chosen.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value?)));
        let chosen: Vec<_> = chosen.chain(self.others.clone()).collect();

        let folders = &cell.draft.request.folders;
        let mut own =
            vec!["--offline".into(), format!("--requeue={}", self.tries), format!("--cache={}", folders.cache)];
        own.extend(folders.shared.iter().map(|folder| format!("--shared-cache={folder}")));
        own.extend(global.style().verbose.then(|| "--verbose".into()));
        words.splice(1..1, own);
        let command = [vec![env::current_exe()?.into()], words].concat();
        let is_package = cell.draft.profile.package.is_some();
        let name = match &cell.name {
            Some(name) if is_package && name.starts_with(cell.draft.profile.name()) => name.clone(),
            _ if is_package => matrix::label(&cell.draft),
            Some(name) => format!("wheelkiln-{name}"),
            None => "wheelkiln".into(),
        };
        Ok(Script::new(&name, folders, &chosen, &env::current_dir()?, &command))
    }
}

/// Refuses what would otherwise only fail after the wait in the queue.
fn refuse_early(global: &Global, draft: &Draft) -> Result<()> {
    let request = &draft.request;
    if let Some(job) = Job::of(&request.folders)?
        && job.state().is_ok_and(|job_state| job_state.is_some_and(|job_state| job_state.status.is_none()))
    {
        return Err(Error::input(format!("job {} already builds in {}", job.id, request.folders.work))
            .help(format!("wait for it, end it with `scancel {}`, or choose another folder with --work", job.id)));
    }
    let draft = draft.clone();
    let build = follow_notes(global, move |events| build::forecast(draft, Purpose::Fetch, events))?.build;
    let mut online = build.profile.components.iter().filter(|component| component.has_tree());
    online.find_map(|component| Some((&component.name, component.network.as_ref()?))).map_or(Ok(()), |(name, what)| {
        Err(Error::input(format!("{name} cannot be built offline: it downloads {what}"))
            .help("where the nodes have a network, take --offline out of the script that --dry-run prints, and give it to sbatch"))
    })
}
