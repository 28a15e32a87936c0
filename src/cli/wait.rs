//! `wheelkiln submit --wait`

use std::time::{Duration, Instant};

use camino::Utf8PathBuf;

use super::cells::{self, Row};
use super::options::Global;
use crate::error::{Error, Kind, Result};
use crate::slurm::{Job, Standing};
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
    // All in each round, since Slurm forgets a job five minutes after its end.
    while !open.is_empty() {
        signal::sleep((start.elapsed() / 20).clamp(Duration::from_millis(500), LONGEST_PAUSE))
            .map_err(|stop| stop.help("the jobs go on: `wheelkiln status` shows them, and `scancel` ends one"))?;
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
    /// The log, at the end of what has been printed.
    shown: Option<std::fs::File>,
    unanswered: u32,
}

impl Followed {
    /// `None` until the job has ended.
    fn ask(&mut self, shows_log: bool) -> Option<Result<()>> {
        let standing = self.job.standing();
        if shows_log && self.shown.is_none() {
            self.shown = std::fs::File::open(&self.log).ok();
        }
        self.shown.iter().for_each(ui::message_stream);
        self.unanswered = if standing.is_err() { self.unanswered + 1 } else { 0 };
        match standing {
            Err(error) => (self.unanswered > MOST_UNANSWERED).then_some(Err(error)),
            Ok(Some(standing)) if standing.status.is_none() => None,
            Ok(standing) => Some(outcome(&self.job, standing, &self.log)),
        }
    }
}

fn outcome(job: &Job, standing: Option<Standing>, log: &Utf8PathBuf) -> Result<()> {
    let (state, status) =
        standing.map_or(("forgotten by Slurm".into(), 1), |standing| (standing.state, standing.status.unwrap_or(1)));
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
