//! The command line: one small module for each command.

mod add;
mod additions;
mod build;
mod cells;
mod clean;
mod diagnose;
mod diff;
mod doctor;
mod follow;
mod generate;
mod init;
mod install;
mod logs;
mod options;
mod plan;
mod profiles;
mod publish;
mod rebuild;
mod reproduce;
mod requeue;
mod run;
mod selection;
mod shell;
mod status;
mod submit;
mod verify;
mod wait;

use std::ffi::OsString;

use clap::{CommandFactory, Parser, Subcommand};

use self::options::Global;
use self::selection::Selection;
use crate::error::Result;
use crate::ui;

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
    /// Build a package for your torch and your GPU, and install it
    #[command(after_help = "Example: wheelkiln add flash-attn")]
    Add(add::Add),
    /// Build each added package again that no longer fits your torch, Python or GPU
    #[command(after_help = "Example: wheelkiln rebuild --dry-run")]
    Rebuild(rebuild::Rebuild),
    /// Run a program that compiles kernels, with the toolkit and targets set
    #[command(after_help = "Example: wheelkiln run -- python train.py")]
    Run(run::Run),
    /// Build and check the wheels of a profile or a project
    #[command(after_help = "Example: wheelkiln build pytorch-rocm --arch gfx803")]
    Build(build::Build),
    /// Show each step and why it would run; -v adds its commands and variables
    #[command(after_help = "Example: wheelkiln plan pytorch-rocm --arch gfx803 --script > build.sh")]
    Plan(plan::Plan),
    /// Say whether this host can build it, and what to install or change
    #[command(after_help = "Example: wheelkiln doctor pytorch-rocm --arch gfx803")]
    Doctor(Selection),
    /// Download everything, so that `build --offline` works
    #[command(after_help = "Example: wheelkiln fetch pytorch-rocm")]
    Fetch(Selection),
    /// Fetch here, and build in a Slurm job that outlasts its time limit
    #[command(
        after_help = "Example: wheelkiln submit pytorch-rocm --arch gfx90a -p compile -t 2:00:00 -c 32 --mem 64G"
    )]
    Submit(submit::Submit),
    /// Put the built wheels in an environment, and check it
    #[command(after_help = "Example: wheelkiln install pytorch-rocm --into venv")]
    Install(install::Install),
    /// Copy wheels into static indexes for pip and uv, with module files
    #[command(after_help = "Example: wheelkiln publish /apps/kernels")]
    Publish(publish::Publish),
    /// Build a wheel again from its record, and compare the bytes
    #[command(after_help = "Example: wheelkiln reproduce hello_kiln-*.whl --out again")]
    Reproduce(reproduce::Reproduce),
    /// Explain how two wheels differ
    #[command(after_help = "Example: wheelkiln diff artifacts/*.whl again/*.whl")]
    Diff(diff::Diff),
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
    /// Open a shell in a component's build tree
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
    /// Print a shell's completions
    #[command(
        after_help = "Example: wheelkiln completions bash > ~/.local/share/bash-completion/completions/wheelkiln"
    )]
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Print the man page
    #[command(after_help = "Example: wheelkiln man | man -l -")]
    Man,
    /// Print the JSON schema of profiles, for an editor
    #[command(after_help = "Example: wheelkiln schema > wheelkiln.schema.json")]
    Schema,
}

pub fn main(args: &[OsString]) -> Result<()> {
    let Cli { command, global } = match Cli::try_parse_from(args) {
        Ok(cli) => cli,
        Err(error) if error.use_stderr() || ui::results_go_to_terminal() => error.exit(),
        // clap would not report that it could not write the help or the version.
        Err(text) => {
            ui::result(text.to_string().trim_end());
            return Ok(());
        }
    };
    let outcome = match command {
        Command::Add(add) => add.run(&global),
        Command::Rebuild(rebuild) => rebuild.run(&global),
        Command::Publish(publish) => publish.run(&global),
        Command::Run(run) => run.run(&global),
        Command::Build(build) => build.run(&global),
        Command::Submit(submit) => submit.run(&global),
        Command::Install(install) => install.run(&global),
        Command::Reproduce(reproduce) => reproduce.run(&global),
        Command::Diff(diff) => diff.run(&global),
        Command::Doctor(selection) => doctor::run(&global, selection),
        Command::Verify(verify) => verify.run(&global),
        Command::Diagnose(diagnose) => diagnose.run(&global),
        Command::Plan(plan) => plan.run(&global),
        Command::Fetch(selection) => build::fetch(&global, selection),
        Command::Status => status::run(&global),
        Command::Logs(logs) => logs.run(&global),
        Command::Shell(shell) => shell.run(&global),
        Command::Clean(clean) => clean.run(&global),
        Command::Profiles(profiles) => profiles.run(&global),
        Command::Init(init) => init.run(),
        Command::Completions { shell } => {
            generate::completions(Cli::command(), shell);
            Ok(())
        }
        Command::Man => generate::man(&Cli::command()),
        Command::Schema => {
            generate::schema();
            Ok(())
        }
    };
    outcome.map_err(build::with_provision_command)
}
