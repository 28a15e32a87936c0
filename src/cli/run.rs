//! `wheelkiln run`

use std::ffi::OsString;

use camino::Utf8PathBuf;
use clap::Args;

use super::follow::follow_notes;
use super::options::{Global, HostOptions, path};
use super::{additions, cells};
use crate::add::RunTime;
use crate::error::Result;
use crate::python::environment;
use crate::resolve::Request;
use crate::sys::process::Process;

#[derive(Args)]
pub struct Run {
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    /// The environment [default: the active one, else that of the uv project]
    #[arg(long, value_name = "VENV", value_parser = path, conflicts_with_all = ["against", "python"])]
    into: Option<Utf8PathBuf>,
    /// GPU targets, such as gfx90a or "8.0 8.6+PTX" [default: this machine's]
    #[arg(long, value_name = "LIST")]
    arch: Vec<String>,
    #[command(flatten)]
    host: HostOptions,
}

impl Run {
    pub fn run(self, global: &Global) -> Result<()> {
        let request =
            Request { arch: (!self.arch.is_empty()).then(|| self.arch.join(",")), ..self.host.request(global)? };
        let root = additions::environment_of(self.into.or(request.against.clone()))?;
        let run_time = RunTime::new(request, environment::examine(&root)?)?;
        cells::load_modules(&run_time.draft)?;
        let variables = follow_notes(global, |events| run_time.prepare(events))?;
        Err(Process::new(&self.command[0]).args(&self.command[1..]).envs(&variables).exec())
    }
}
