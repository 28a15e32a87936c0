//! `wheelkiln shell`

use std::ffi::OsString;

use clap::Args;

use super::options::Global;
use crate::compile::wrapper::Wrapper;
use crate::error::{Error, Result};
use crate::sys::env;
use crate::sys::process::Process;
use crate::ui;
use crate::workspace;
use crate::workspace::last_build::LastBuild;

/// A person in a shell needs these variables, though a build does not.
const FOR_PEOPLE: &[&str] = &["TERM", "COLORTERM", "EDITOR", "PAGER"];

#[derive(Args)]
pub struct Shell {
    /// The component whose last build to step into
    component: String,
    /// Run this in place of an interactive bash
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Shell {
    pub fn run(self, global: &Global) -> Result<()> {
        let (folders, name) = (global.folders()?, &self.component);
        workspace::require_component(&folders, name)?;
        let dir = folders.component(name);
        let Some(LastBuild { cwd, env: mut variables, withheld, .. }) = LastBuild::load(&dir)? else {
            return Err(
                Error::input(format!("{name} has not reached its build step yet")).help("run `wheelkiln build` first")
            );
        };
        if !cwd.starts_with(&folders.work) {
            return Err(Error::input(format!("{} has moved since {name} was built in {cwd}", folders.work))
                .help("run `wheelkiln build` here first"));
        }
        let wrapper = dir.wrappers().join("cc");
        if wrapper.exists() && Wrapper::read(wrapper.as_os_str()).is_none() {
            return Err(Error::input(format!("{name} was built by another release of wheelkiln"))
                .help(format!("run `wheelkiln clean {name}`, and build it again")));
        }
        let from_shell = FOR_PEOPLE.iter().copied().chain(withheld.iter().map(String::as_str));
        variables.extend(from_shell.filter_map(|name| Some((name.to_owned(), env::var(name)?))));
        for name in withheld.iter().filter(|name| !variables.contains_key(*name)) {
            ui::message(format_args!("note: {name} held a secret and was not stored; export it to have it here"));
        }

        let process = if let Some((program, args)) = self.command.split_first() {
            Process::new(program).args(args)
        } else {
            ui::message(format_args!("in {cwd}; this is a copy, so make lasting changes in the source or the profile"));
            // Start-up files would bring back what the clean environment leaves out.
            Process::new("bash").args(["--norc", "--noprofile"]).env("PS1", format!("({name}) \\W \\$ "))
        };
        Err(process.only_envs(&variables).cwd(cwd).exec())
    }
}
