//! Builds GPU Python wheels from source on the host, with no container and no root.
//!
//! The command line is the interface; `docs/architecture.md` describes the modules.

mod add;
mod build;
mod cli;
mod compile;
mod diagnose;
mod doctor;
mod error;
mod event;
mod fix;
mod host;
mod index;
mod install;
mod model;
mod plan;
mod profile;
mod provision;
mod python;
mod reproduce;
mod resolve;
mod run;
mod site;
mod slurm;
mod source;
mod sys;
mod toolchain;
mod ui;
mod wheel;
mod workspace;

use std::process::ExitCode;

/// Runs the program in the role that its first argument selects.
#[must_use]
pub fn main() -> ExitCode {
    let args: Vec<_> = std::env::args_os().collect();
    // The inner roles skip clap: they start thousands of times, on arguments that are not ours.
    let outcome = match args.get(1).and_then(|first| first.to_str()) {
        Some(compile::wrapper::LAUNCHER_FLAG) => compile::launcher::main(&args[2..]),
        Some(compile::wrapper::TRACER_FLAG) => compile::tracer::main(&args[2..]),
        Some(sys::process::GUARD_FLAG) => sys::guard::main(&args[2..]),
        Some(sys::offline::FLAG) => sys::offline::main(&args[2..]),
        Some(sys::read_only::FLAG) => sys::read_only::main(&args[2..]),
        _ => cli::main(&args).and_then(|()| ui::finish()).map(|()| 0),
    };
    ExitCode::from(outcome.unwrap_or_else(|error| {
        ui::print_error(&error);
        error.kind.exit_status()
    }))
}

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(803);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
