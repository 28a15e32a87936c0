//! Puts the job that this build runs in back in the queue, when its time is up or it is preempted.

use signal_hook::consts::{SIGTERM, SIGUSR1};

use super::Job;
use crate::error::{Error, Kind, Result};
use crate::sys::env;

pub struct Try {
    job: Job,
    /// The first try has the number 1.
    number: u32,
    most: u32,
}

impl Try {
    /// Fails past the last try, which a job can reach when Slurm itself requeues it.
    pub fn begin(most: u32) -> Result<Self> {
        let id = env::var("SLURM_JOB_ID").ok_or_else(|| {
            Error::input("--requeue works only inside a Slurm job").help("use `wheelkiln submit`, or leave it out")
        })?;
        let restarts = env::var("SLURM_RESTART_COUNT").and_then(|count| count.parse::<u32>().ok()).unwrap_or(0);
        let this = Self { job: Job { id, cluster: None }, number: restarts.saturating_add(1), most };
        if this.number > most { Err(this.out_of_tries()) } else { Ok(this) }
    }

    /// Requeues after a stop that calls for it, and returns the error to end with.
    pub fn end(&self, error: Error, made_progress: bool) -> Error {
        let Kind::Stopped(signal) = error.kind else { return error };
        // scancel sends TERM too, and a cancelled job must stay so.
        let is_preempted = || self.job.state().is_ok_and(|job| job.is_some_and(|job| job.is_preempted));
        match i32::from(signal) {
            SIGUSR1 if !made_progress => {
                Error::failed(format!("try {} finished no file and no step, so it is the last", self.number))
                    .help("one file or link takes longer than the time limit: submit again with a longer --time")
            }
            SIGUSR1 if self.number == self.most => self.out_of_tries(),
            SIGUSR1 => self.requeue(error.note("this is Slurm's warning that the job's time is nearly up")),
            SIGTERM if self.number < self.most && is_preempted() => self.requeue(error.note("the job was preempted")),
            _ => error,
        }
    }

    fn requeue(&self, stop: Error) -> Error {
        // Slurm's TERM can reach scontrol itself before it returns, which then says nothing.
        let said = self
            .job
            .scontrol(&["requeue"])
            .output()
            .map_or_else(|error| Some(error.to_string()), |answer| (answer.status != 0).then_some(answer.stderr));
        match said {
            Some(said) if !said.is_empty() => {
                stop.note(format!("it could not be requeued: {said}")).help("submit it again to resume")
            }
            _ => stop.help(format!(
                "nothing to do: it is requeued, and resumes as try {} of {}",
                self.number + 1,
                self.most
            )),
        }
    }

    fn out_of_tries(&self) -> Error {
        Error::failed(format!("the build is not done after {} tries", self.most))
            .help("submit it again to resume, with a longer --time or more --tries")
    }
}
