//! Hands builds to Slurm, asks after them, and puts them back in the queue.

pub mod requeue;
pub mod script;

use serde::{Deserialize, Serialize};

use self::script::Script;
use crate::error::{Error, Result};
use crate::sys::process::Process;
use crate::sys::{env, store};
use crate::workspace::layout::Folders;

/// Slurm's states from which a job does not come back.
const ENDED: &[&str] = &[
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
];

#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    pub id: String,
    /// At a site with several.
    cluster: Option<String>,
}

#[derive(Serialize)]
pub struct JobState {
    pub state: String,
    /// Why it waits.
    pub reason: Option<String>,
    /// `None` until it has ended.
    pub status: Option<u8>,
    #[serde(skip)]
    is_preempted: bool,
}

/// Lets Slurm judge the options, which is quick, before hours go to fetching.
pub fn check(script: &Script) -> Result<()> {
    sbatch(script, "--test-only").map(drop)
}

pub fn submit(script: &Script, folders: &Folders) -> Result<Job> {
    let answer = sbatch(script, "--parsable")?;
    let line = answer.lines().next_back().unwrap_or_default().trim();
    let (id, cluster) = line.split_once(';').map_or((line, None), |(id, cluster)| (id, Some(cluster.to_owned())));
    if id.parse::<u64>().is_err() {
        return Err(Error::host("sbatch gave no job id")
            .note(&answer)
            .help("`squeue --me` shows whether it took the job"));
    }
    let job = Job { id: id.to_owned(), cluster };
    store::save(&folders.job(), &job).map(|()| job)
}

fn sbatch(script: &Script, mode: &str) -> Result<String> {
    if env::program("sbatch").is_none() {
        return Err(Error::host("there is no sbatch on PATH")
            .help("run this on a login node of a Slurm cluster; --dry-run prints the job script anywhere"));
    }
    let file = tempfile::NamedTempFile::new()?;
    fs_err::write(file.path(), script.text())?;
    // A site's `SBATCH_EXPORT=NONE` would keep the secrets and `PATH` from the job.
    let answer = Process::new("sbatch")
        .args([mode, "--export=ALL"])
        .args(&script.options)
        .args([file.path()])
        .envs(&script.secrets)
        .output()?;
    if answer.status != 0 {
        return Err(Error::host("sbatch refused the job")
            .note(answer.stderr)
            .help("`sinfo` lists the partitions and their limits; --dry-run prints the job script"));
    }
    Ok(answer.stdout)
}

impl Job {
    /// The job that was last submitted for these folders.
    pub fn of(folders: &Folders) -> Result<Option<Self>> {
        store::load(&folders.job())
    }

    /// `None` once Slurm has forgotten it.
    pub fn state(&self) -> Result<Option<JobState>> {
        let answer = self.scontrol(&["--oneliner", "show", "job"]).output()?;
        if answer.stderr.contains("Invalid job id") {
            return Ok(None);
        }
        let field = |name| {
            answer.stdout.split_whitespace().find_map(|field| field.strip_prefix(name)).filter(|value| *value != "None")
        };
        let Some(state) = field("JobState=") else {
            return Err(Error::host(format!("Slurm does not answer for job {}", self.id))
                .note(&answer.stderr)
                .help("try again later"));
        };
        let (code, signal) = field("ExitCode=").and_then(|both| both.split_once(':')).unwrap_or_default();
        let status = match (code.parse().unwrap_or(0_u8), signal.parse().unwrap_or(0_u8)) {
            (0, 0) => u8::from(state != "COMPLETED"),
            (0, signal) => signal.saturating_add(128),
            (code, _) => code,
        };
        Ok(Some(JobState {
            state: state.to_lowercase(),
            reason: field("Reason=").filter(|_| state == "PENDING").map(str::to_owned),
            status: ENDED.contains(&state).then_some(status),
            is_preempted: field("PreemptTime=").is_some(),
        }))
    }

    fn scontrol(&self, command: &[&str]) -> Process {
        let cluster = self.cluster.iter().map(|name| format!("--clusters={name}"));
        Process::new("scontrol").args(cluster).args(command).args([&self.id])
    }
}
