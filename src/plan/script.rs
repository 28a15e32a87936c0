//! Writes a plan as a bash script that needs no wheelkiln. It holds the steps that `build` runs.
//!
//! A script starts afresh each time and has no governor, so its wrappers only run the compiler and its job counts are low.

use std::fmt::Write;

use camino::{Utf8Path, Utf8PathBuf};

use super::environment::without_governor;
use crate::model::component::Download;
use crate::model::env::{Environment, Variables};
use crate::model::shell::quote;
use crate::model::source::{Edit, Remote, Source};
use crate::model::step::{Action, Command, Step};
use crate::resolve::Resolved;
use crate::sys::files;

const FUNCTIONS: &str = include_str!("script.bash");

pub fn render(build: &Resolved, steps: &[Step]) -> String {
    let mut script = Script { build, text: String::new(), env: None, secrets: Variables::new() };
    script.line("#!/usr/bin/env bash");
    script.line(format!(
        "# Builds {} for {}. Written by `wheelkiln plan --script`.",
        build.profile.name.escape_debug(),
        build.target
    ));
    script.line("set -euo pipefail");
    script.line(format!("python={}", quote(&build.python.executable)));
    script.line(FUNCTIONS);
    script.run(["claim", files::parent(&build.folders.work).as_str()]);
    for component in &build.profile.components {
        script.run(["empty", build.folders.component(&component.name).0.as_str()]);
    }
    for step in steps {
        script.line("");
        script.run(["step", &step.id.to_string()]);
        step.actions.iter().for_each(|action| script.action(action));
    }
    script.text
}

struct Script<'a> {
    build: &'a Resolved,
    text: String,
    /// What the script's `environment` array holds by now.
    env: Option<String>,
    /// The variables that stand for secrets, which the script takes from its own environment.
    secrets: Variables,
}

impl Script<'_> {
    fn line(&mut self, line: impl AsRef<str>) {
        let _ = writeln!(self.text, "{}", line.as_ref());
    }

    fn run<'w>(&mut self, words: impl IntoIterator<Item = &'w str>) {
        let words: Vec<_> = words.into_iter().map(|word| self.quote(word)).collect();
        self.line(words.join(" "));
    }

    fn quote(&mut self, word: &str) -> String {
        self.build.secrets.quote(word, &mut self.secrets)
    }

    fn action(&mut self, action: &Action) {
        match action {
            Action::Fetch { .. } => self.line("# The next step fetches, since a script has no cache."),
            Action::Unpack { source, into } => self.unpack(source, into),
            Action::Download { tree, download: Download { url, sha256, to } } => {
                self.run(["retrieve", &url.to_string(), sha256.as_str(), tree.join(to).as_str()]);
            }
            Action::Edit { tree, edit: Edit { file, find, is_pattern, replace, .. } } => {
                self.run([
                    "edit",
                    tree.join(file).as_str(),
                    if *is_pattern { "pattern" } else { "text" },
                    find,
                    replace,
                ]);
            }
            Action::Repack { from, to, .. } => {
                self.line("# Only `wheelkiln build` repacks a wheel, with its record, local version and pins.");
                self.run(["collect", from.as_str(), to.as_str(), "optional"]);
            }
            Action::Copy { from, to } | Action::Sync { from, to } => self.run(["cp", "-a", from.as_str(), to.as_str()]),
            Action::ClearOutputs { tree, .. } => self.run(["clear_outputs", tree.as_str()]),
            Action::Empty { path } => self.run(["empty", path.as_str()]),
            Action::Write { path, text, executable } => self.write(path, text, *executable),
            // A link would not do: nvcc finds its other parts from the path by which it was called.
            Action::Wrapper { path, compiler, .. } => {
                self.write(path, &format!("#!/bin/sh\nexec {} \"$@\"\n", quote(compiler)), true);
            }
            Action::Deferred { generic } => generic.iter().for_each(|action| self.action(action)),
            Action::Link { path, target } => self.run(["link", target.as_str(), path.as_str()]),
            Action::LinkMissing { own, from, into } => {
                self.run(
                    ["link_missing", own.as_str(), into.as_str()]
                        .into_iter()
                        .chain(from.iter().map(|folder| folder.as_str())),
                );
            }
            Action::Run(command) => self.command(command),
            Action::Collect { from, to, required } => {
                self.run(["collect", from.as_str(), to.as_str(), if *required { "required" } else { "optional" }]);
            }
            Action::Note { message } => self.run(["step", message]),
            Action::CheckGpuCode { .. } => self.line("# Only `wheelkiln build` checks that the wheel holds GPU code."),
            Action::Commit { .. } | Action::Move { .. } => unreachable!("a script installs nothing"),
            Action::Publish { wheels, out } => self.run(["publish", wheels.as_str(), out.as_str()]),
        }
    }

    fn unpack(&mut self, source: &Source, into: &Utf8Path) {
        let to = into.as_str();
        match source {
            Source::Remote(Remote::Git { url, reference }) => {
                self.run(["clone", &url.to_string(), reference.as_deref().unwrap_or("HEAD"), to]);
            }
            Source::Remote(Remote::File { url, sha256 }) => {
                self.run(["download", &url.to_string(), sha256.as_ref().map_or("", |digest| digest.as_str()), to]);
            }
            Source::Remote(sdist @ Remote::Sdist { .. }) => self.run(["download_sdist", &sdist.to_string(), to]),
            Source::Path(path) => {
                let inside = self.build.folders.all().into_iter().filter_map(|folder| folder.strip_prefix(path).ok());
                let excluded: Vec<_> = inside.map(|folder| Utf8PathBuf::from(".").join(folder)).collect();
                self.run(["take", path.as_str(), to].into_iter().chain(excluded.iter().map(|folder| folder.as_str())));
            }
            Source::Published(_) => {}
            Source::Embedded(embedded) => {
                for (path, text) in embedded {
                    self.write(&into.join(path), text, false);
                }
            }
        }
    }

    fn write(&mut self, path: &Utf8Path, text: &str, executable: bool) {
        self.run(["mkdir", "-p", files::parent(path).as_str()]);
        let text = self.quote(text);
        self.line(format!("printf %s {text} >{}", quote(path)));
        if executable {
            self.run(["chmod", "+x", path.as_str()]);
        }
    }

    fn command(&mut self, command: &Command) {
        let start = if command.proxies {
            "env -i \"${proxies[@]}\" \"${environment[@]}\" "
        } else {
            "env -i \"${environment[@]}\" "
        };
        let clean = command.env.as_ref().map(|env| self.set_environment(env)).map_or("", |()| start);
        let line = command.to_line(|word| self.quote(word));
        let otherwise = if command.may_fail { " || true" } else { "" };
        self.line(format!("(cd {} && {clean}{line}){otherwise}", quote(&command.cwd)));
    }

    fn set_environment(&mut self, env: &Environment) {
        let variables = without_governor(env, self.build.budget);
        let lines: Vec<_> = variables.iter().map(|(name, value)| self.quote(&format!("{name}={value}"))).collect();
        let array = format!("environment=(\n    {}\n)", lines.join("\n    "));
        if self.env.as_ref() != Some(&array) {
            self.line(&array);
            self.env = Some(array);
        }
    }
}
