//! Drives the real program, with real git, compilers, CMake and ninja. One module for each behaviour.

#![expect(clippy::unwrap_used, reason = "a helper that cannot continue fails its test")]

#[macro_use]
mod support;

mod add;
mod builders;
mod built_in;
mod checks;
mod cluster;
mod commands;
mod compiler;
mod costs;
mod diagnose;
mod distcc;
mod docs;
mod doctor;
mod editable;
mod environment;
mod faults;
mod features;
mod folders;
mod format;
mod git;
mod governor;
mod headers;
mod hello;
mod index;
mod install;
mod launcher;
mod layers;
mod locked;
mod matrix;
mod messages;
mod modules;
mod no_profile;
mod offline;
mod parallel;
mod profiles;
mod providers;
mod provision;
mod rebuild;
mod recipes;
mod repack;
mod reproduce;
mod results;
mod reuse;
mod rocm;
mod rollback;
mod script;
mod secrets;
mod signals;
mod site;
mod slim;
mod sources;
mod stale;
mod stored;
mod survival;
mod targets;
mod timeline;
mod toolkits;
mod transaction;
mod verify;
mod versions;
mod wheel_cache;
