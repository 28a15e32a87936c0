//! The command line: one small module for each command.

mod clean;
mod diagnose;
mod doctor;
mod follow;
mod init;
mod logs;
mod options;
mod plan;
mod profiles;
mod shell;
mod status;
mod verify;

use std::ffi::OsString;

use clap::{Parser, Subcommand};

use self::follow::follow_to_end;
use self::options::{Global, Selection};
use crate::error::{Error, Kind, Result};
use crate::model;
use crate::run::request::Purpose;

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
    /// Check the host, fetch, prepare, compile and verify, and publish the wheels
    #[command(after_help = "Example: wheelkiln build pytorch-rocm --arch gfx803")]
    Build(Selection),
    /// Show each step with its commands and environment, and why it would run
    #[command(after_help = "Example: wheelkiln plan pytorch-rocm --arch gfx803 --script > build.sh")]
    Plan(plan::Plan),
    /// Say whether this host can build it, and what to install or change
    #[command(after_help = "Example: wheelkiln doctor pytorch-rocm --arch gfx803")]
    Doctor(Selection),
    /// Download the sources and the build packages, and compile nothing
    #[command(after_help = "Example: wheelkiln fetch pytorch-rocm")]
    Fetch(Selection),
    /// Report a wheel's GPU code and faults
    #[command(after_help = "Example: wheelkiln verify artifacts/*.whl --arch gfx803")]
    Verify(verify::Verify),
    /// Find the cause of a failure in any build log
    #[command(after_help = "Example: pip install apex 2>&1 | wheelkiln diagnose -")]
    Diagnose(diagnose::Diagnose),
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
        Command::Build(selection) => {
            follow_to_end(&global, selection, Purpose::Build).map_err(|error| with_way_on(error, args))
        }
        Command::Doctor(selection) => doctor::run(&global, selection),
        Command::Verify(verify) => verify.run(&global),
        Command::Diagnose(diagnose) => diagnose.run(&global),
        Command::Plan(plan) => plan.run(&global),
        Command::Fetch(selection) => follow_to_end(&global, selection, Purpose::Fetch),
        Command::Status => status::run(&global),
        Command::Logs(logs) => logs.run(&global),
        Command::Shell(shell) => shell.run(&global),
        Command::Clean(clean) => clean.run(&global),
        Command::Profiles(profiles) => profiles.run(&global),
        Command::Init(init) => init.run(),
    }
}

/// Adds the command that takes a failed build on from where it was.
fn with_way_on(error: Error, args: &[OsString]) -> Error {
    if error.kind != Kind::Failed {
        return error;
    }
    let words = args.iter().skip(1).map(|arg| model::source::Url::new(arg.to_string_lossy()).to_string());
    error.note(format!("to go on once it is mended: wheelkiln {}", model::shell::join(words)))
}
