//! `wheelkiln submit --wait`

use std::time::{Duration, Instant};

use camino::Utf8PathBuf;

use super::cells::{self, Row};
use super::options::Global;
use crate::error::{Error, Kind, Result};
use crate::slurm::{Job, JobState};
use crate::sys::signal;
use crate::ui;

/// Sites ask that their scheduler is not asked often, so the pause grows to this.
const LONGEST_PAUSE: Duration = Duration::from_secs(20);
/// A scheduler that restarts is silent for a while.
const MOST_UNANSWERED: u32 = 30;

/// Each job comes with its cell's name and its log, unless it could not be submitted.
pub fn for_jobs(global: &Global, jobs: Vec<(String, Result<(Utf8PathBuf, Job)>)>) -> Result<()> {
    let (start, is_alone) = (Instant::now(), jobs.len() == 1);
    let (mut rows, mut open) = (Vec::new(), Vec::new());
    for (name, submitted) in jobs {
        match submitted {
            Ok((log, job)) => open.push(Followed { name, job, log, shown: None, unanswered: 0 }),
            Err(error) => rows.push(Row { name, seconds: 0.0, error: Some(error) }),
        }
    }
    // Every job is asked after in each round, since Slurm forgets a job five minutes after its end.
    while !open.is_empty() {
        signal::sleep((start.elapsed() / 20).clamp(Duration::from_millis(500), LONGEST_PAUSE)).map_err(|stop| {
            stop.help("the jobs keep running: `wheelkiln status` shows them, and `scancel` ends one")
        })?;
        open.retain_mut(|job| {
            let Some(outcome) = job.ask(is_alone && !global.style().quiet) else { return true };
            rows.push(Row { name: job.name.clone(), seconds: start.elapsed().as_secs_f64(), error: outcome.err() });
            false
        });
    }
    rows.sort_by(|first, second| first.name.cmp(&second.name));
    if is_alone { rows.pop().and_then(|row| row.error).map_or(Ok(()), Err) } else { cells::sum_up(global, rows) }
}

struct Followed {
    name: String,
    job: Job,
    log: Utf8PathBuf,
    /// The job's log, positioned at the end of what has been printed.
    shown: Option<std::fs::File>,
    unanswered: u32,
}

impl Followed {
    /// `None` until the job has ended.
    fn ask(&mut self, shows_log: bool) -> Option<Result<()>> {
        let job_state = self.job.state();
        if shows_log && self.shown.is_none() {
            self.shown = std::fs::File::open(&self.log).ok();
        }
        self.shown.iter().for_each(ui::message_stream);
        self.unanswered = if job_state.is_err() { self.unanswered + 1 } else { 0 };
        match job_state {
            Err(error) => (self.unanswered > MOST_UNANSWERED).then_some(Err(error)),
            Ok(Some(job_state)) if job_state.status.is_none() => None,
            Ok(job_state) => Some(outcome(&self.job, job_state, &self.log)),
        }
    }
}

fn outcome(job: &Job, job_state: Option<JobState>, log: &Utf8PathBuf) -> Result<()> {
    let (state, status) = job_state
        .map_or(("forgotten by Slurm".into(), 1), |job_state| (job_state.state, job_state.status.unwrap_or(1)));
    let kind = match status {
        0 => return Ok(()),
        2 => Kind::Input,
        3 => Kind::Host,
        129.. => Kind::Stopped(status - 128),
        _ => Kind::Failed,
    };
    Err(Error::failed(format!("job {} ended as {state}, with status {status}", job.id))
        .kind(kind)
        .help(format!("its log is {log}")))
}
