//! Drives the real program, with real git, compilers, CMake and ninja. One module for each behaviour.

#![expect(clippy::unwrap_used, reason = "a helper that cannot go on fails its test")]

#[macro_use]
mod support;

mod builders;
mod commands;
mod diagnose;
mod doctor;
mod environment;
mod git;
mod governor;
mod headers;
mod hello;
mod launcher;
mod parallel;
mod profiles;
mod results;
mod rocm;
mod script;
mod signals;
mod sources;
mod stale;
mod stored;
mod timeline;
mod toolkits;
mod verify;
