//! A job, which is one run of a compiler or linker: what it works on, what it cost, and why it may run again.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Work {
    Compile,
    Link,
    /// A preprocessor run that only lists a file's headers.
    Scan,
}

/// What came of a file's precompiled header, or of its slim headers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Header {
    /// This job made the header and then used it, so the job's figures hold both.
    Made,
    Used,
    /// The compile failed with the header, and was repeated without it.
    Failed,
    /// The file was compiled without the parts of torch's headers that it does not use.
    Slim,
    /// That failed, so it was compiled with all of them.
    Full,
}

/// What a launcher is about to run. Paths inside the component's folder are relative to it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub work: Work,
    pub tool: String,
    pub output: String,
    pub inputs: Vec<String>,
}

impl Job {
    /// What a person would call the job: a compile's source, or a link's result.
    pub fn name(&self) -> &str {
        let source = self.inputs.first().filter(|_| self.work != Work::Link || self.output.is_empty());
        let path = source.unwrap_or(&self.output);
        path.strip_prefix("tree/").unwrap_or(path)
    }
}

/// What a job calls the file at `path`. setuptools repeats a source's full path below its build folder.
pub fn name_in_job(path: &str, dir: &str) -> String {
    path.strip_prefix(dir).and_then(|rest| rest.strip_prefix('/')).unwrap_or(path).replace(dir, "")
}

/// Why a job has to run again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Interruption {
    /// The governor stopped the job to keep within the budget.
    Stopped,
    /// Something else killed the job, such as the kernel's OOM killer.
    Killed,
    /// A compile on another machine failed, so the next try is here.
    Remote,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Usage {
    pub status: u8,
    /// The compiler cache served the output, so the other figures say nothing of the file's cost.
    pub cached: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub header: Option<Header>,
    pub seconds: f64,
    pub cpu_seconds: f64,
    /// The resident memory of the job's largest process, in bytes.
    pub peak_memory: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Compile {
    #[serde(flatten)]
    pub job: Job,
    /// Seconds since 1970.
    pub started: f64,
    /// The distcc server that was given the job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
    #[serde(flatten)]
    pub usage: Usage,
}
