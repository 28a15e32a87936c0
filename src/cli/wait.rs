//! `wheelkiln submit --wait`

use std::time::{Duration, Instant};

use camino::Utf8PathBuf;

use super::cells::{self, Row};
use super::options::Global;
use crate::error::{Error, Kind, Result};
use crate::slurm::Job;
use crate::sys::signal;
use crate::ui;

/// Sites ask that their scheduler is not asked often, so the pause grows to this.
const LONGEST_PAUSE: Duration = Duration::from_secs(20);
/// A scheduler that restarts is silent for a while.
const MOST_UNANSWERED: u32 = 30;

/// Each job comes with its cell's name and its log, unless it could not be submitted.
pub fn for_jobs(global: &Global, jobs: Vec<(String, Result<(Utf8PathBuf, Job)>)>) -> Result<()> {
    let (start, is_alone) = (Instant::now(), jobs.len() == 1);
    let mut rows = Vec::new();
    for (name, submitted) in jobs {
        let outcome = submitted.and_then(|(log, job)| follow(&job, &log, is_alone && !global.style().quiet));
        if let Err(stop) = signal::check() {
            return Err(stop.help("the jobs go on: `wheelkiln status` shows them, and `scancel` ends one"));
        }
        if is_alone {
            return outcome;
        }
        rows.push(Row { name, seconds: start.elapsed().as_secs_f64(), error: outcome.err() });
    }
    cells::sum_up(global, rows)
}

fn follow(job: &Job, log: &Utf8PathBuf, shows_log: bool) -> Result<()> {
    let (start, mut file, mut unanswered) = (Instant::now(), None, 0);
    let standing = loop {
        let standing = job.standing();
        file = file.or_else(|| shows_log.then(|| std::fs::File::open(log).ok()).flatten());
        file.iter().for_each(ui::message_stream);
        match standing {
            Err(error) if unanswered == MOST_UNANSWERED => return Err(error),
            Err(_) => unanswered += 1,
            Ok(Some(standing)) if standing.status.is_none() => unanswered = 0,
            Ok(standing) => break standing,
        }
        signal::sleep((start.elapsed() / 20).clamp(Duration::from_millis(500), LONGEST_PAUSE))?;
    };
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
