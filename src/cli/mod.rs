//! The command line: one small module for each command.

mod clean;
mod follow;
mod init;
mod logs;
mod options;
mod plan;
mod profiles;
mod shell;
mod status;

use std::ffi::OsString;

use clap::{Parser, Subcommand};

use self::follow::follow_to_end;
use self::options::{Global, Selection};
use crate::error::Result;
use crate::run;

/// Builds GPU Python wheels from source on the host, with no container and no root
#[derive(Parser)]
#[command(name = "wheelkiln", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

#[derive(Subcommand)]
enum Command {
    /// Fetch, prepare, compile and check, and publish the wheels
    #[command(after_help = "Example: wheelkiln build pytorch-rocm --arch gfx803")]
    Build(Selection),
    /// Show each step with its commands and environment, and why it would run
    #[command(after_help = "Example: wheelkiln plan pytorch-rocm --arch gfx803 --script > build.sh")]
    Plan(plan::Plan),
    /// Download the sources and the build packages, and compile nothing
    #[command(after_help = "Example: wheelkiln fetch pytorch-rocm")]
    Fetch(Selection),
    /// Show how each step in the work folder last ended
    #[command(after_help = "Example: wheelkiln status --work /scratch/kiln")]
    Status,
    /// Print a step's log
    #[command(after_help = "Example: wheelkiln logs torch build --follow")]
    Logs(logs::Logs),
    /// Open a shell in a component's build tree, with its build's environment
    #[command(after_help = "Example: wheelkiln shell torch -- ninja -C build c10")]
    Shell(shell::Shell),
    /// Remove the work folder; wheels and logs stay
    #[command(after_help = "Example: wheelkiln clean vision")]
    Clean(clean::Clean),
    /// List the built-in profiles, or print one
    #[command(after_help = "Example: wheelkiln profiles pytorch-rocm")]
    Profiles(profiles::Profiles),
    /// Write a wheelkiln.toml to start from
    #[command(after_help = "Example: wheelkiln init pytorch-rocm")]
    Init(init::Init),
}

pub fn main(args: &[OsString]) -> Result<()> {
    let Cli { command, global } = Cli::parse_from(args);
    match command {
        Command::Build(selection) => follow_to_end(&global, selection, run::build),
        Command::Plan(plan) => plan.run(&global),
        Command::Fetch(selection) => follow_to_end(&global, selection, run::fetch),
        Command::Status => status::run(&global),
        Command::Logs(logs) => logs.run(&global),
        Command::Shell(shell) => shell.run(&global),
        Command::Clean(clean) => clean.run(&global),
        Command::Profiles(profiles) => profiles.run(&global),
        Command::Init(init) => init.run(),
    }
}
