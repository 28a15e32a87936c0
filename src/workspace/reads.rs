//! What a step read outside the work folder, which is a part of its fingerprint as cargo's dep-info is.
//!
//! Launchers list the headers and libraries of each compile and link, and the run lists imported modules. This module adds what the step's own commands
//! name, and compares it all with today's files.

use camino::{Utf8Path, Utf8PathBuf};

use super::freshness::Freshness;
use super::layout::Folders;
use crate::error::Result;
use crate::model::env::{Origin, Variables, is_input};
use crate::model::step::{Arg, Command, Phase, Step, StepId};
use crate::sys::hashing::DigestCache;
use crate::sys::observed::{Observed, State};
use crate::sys::{env, files, store};

/// What build systems look at in the folders of each search path, when they configure.
const SEARCHED: &[(&str, &[&str])] = &[
    ("CPATH", &[""]),
    ("LIBRARY_PATH", &[""]),
    ("PKG_CONFIG_PATH", &["", "*.pc"]),
    ("PYTHONPATH", &["*.py", "*/*.py"]),
    (
        "CMAKE_PREFIX_PATH",
        &["include", "lib*/cmake", "lib*/cmake/*/*", "lib*/pkgconfig/*.pc", "share/cmake/*/*", "share/*/cmake/*"],
    ),
];

/// What CMake and pkg-config read in a folder that an option names.
const PACKAGE_FILES: &[&str] =
    &["*.cmake", "*.pc", "lib*/cmake/*/*", "lib*/pkgconfig/*.pc", "share/cmake/*/*", "share/*/cmake/*"];

/// The files that a running step names, in the state that they had when it began.
pub struct Named {
    observed: Observed,
    saved_at: Utf8PathBuf,
}

/// The first file or folder that is no longer as the step found it.
pub fn first_change(folders: &Folders, step: &StepId, digests: &DigestCache) -> Result<Option<Utf8PathBuf>> {
    Ok(load(&lists(folders, step))?.first_change(digests).map(Utf8Path::to_owned))
}

/// All that the steps which run a component's own code have read.
pub fn of_build(folders: &Folders, component: &str) -> Result<Observed> {
    let step = |phase| StepId { component: component.to_owned(), phase };
    load(&[Phase::Prepare, Phase::Build].map(|phase| lists(folders, &step(phase))).concat())
}

impl Named {
    /// Saves the list at once, since the step may never end.
    pub fn observe(folders: &Folders, step: &Step, digests: &DigestCache) -> Result<Self> {
        let mut paths: Vec<_> = step.commands().flat_map(named_by).collect();
        paths.extend(
            step.reads.iter().flat_map(|path| files::matching(path, "*.whl").into_iter().chain([path.clone()])),
        );
        paths.retain(|path| folders.all().iter().all(|own| !path.starts_with(own) && !own.starts_with(path)));
        let mut observed = Observed::default();
        for path in paths {
            observed.add(path.clone(), State::of(&path, digests));
        }
        Ok(Self { saved_at: observed.save_in(&folders.reads(&step.id))?, observed })
    }

    /// Joins all of the step's lists into one, which a rerun reads quickly.
    pub fn finish(mut self, folders: &Folders, step: &StepId, reason: &Freshness, digests: &DigestCache) -> Result<()> {
        // A named file that changes during two runs in a row is the step's own output, such as a log.
        if matches!(reason, Freshness::OutsideChanged(path) if self.observed.first_change(digests) == Some(path)) {
            self.observed.forget_changed(digests);
        }
        let mut parts = lists(folders, step);
        parts.retain(|part| *part != self.saved_at);
        self.observed.merge(load(&parts)?);
        self.observed.settle(digests);
        let whole = self.observed.save_in(&folders.reads(step))?;
        parts.into_iter().chain([self.saved_at]).filter(|part| *part != whole).try_for_each(files::remove)
    }
}

fn lists(folders: &Folders, step: &StepId) -> Vec<Utf8PathBuf> {
    files::matching(&folders.reads(step), "*.json")
}

fn load(lists: &[Utf8PathBuf]) -> Result<Observed> {
    let mut all = Observed::default();
    for list in lists {
        all.merge(store::load(list)?.unwrap_or_default());
    }
    Ok(all)
}

/// The files at the full paths in a command and its variables, the programs that it names, and its search paths.
fn named_by(command: &Command) -> Vec<Utf8PathBuf> {
    let Some(environment) = &command.env else { return Vec::new() };
    let variables = environment.values();
    let arguments = command.argv.iter().filter_map(|arg| if let Arg::Text(text) = arg { Some(text) } else { None });
    let mut paths = Vec::new();
    for word in arguments.clone().flat_map(|text| words(text, &variables)).filter(|word| !word.contains('/')) {
        paths.extend(env::programs(&word, &variables["PATH"]).into_iter().next());
    }
    let values = environment.iter().filter(|(name, _)| is_input(name)).map(|(_, variable)| {
        (&variable.value, matches!(variable.origin, Origin::Profile | Origin::Component | Origin::CommandLine))
    });
    for (text, is_given) in arguments.map(|text| (text, true)).chain(values) {
        let full = words(text, &variables).into_iter().chain([text.clone()]).map(Utf8PathBuf::from);
        for path in
            full.filter(|path| path.is_absolute() && !["/proc", "/sys", "/dev"].iter().any(|own| path.starts_with(own)))
        {
            if path.is_file() {
                paths.push(path);
            } else if is_given && !["/", "/usr"].contains(&path.as_str()) {
                paths.extend(PACKAGE_FILES.iter().flat_map(|pattern| files::matching(&path, pattern)));
            }
        }
    }
    for (name, patterns) in SEARCHED {
        let folders = variables.get(*name).into_iter().flat_map(|list| list.split(':')).map(Utf8Path::new);
        for folder in folders.filter(|folder| folder.is_absolute()) {
            paths.extend(patterns.iter().flat_map(|pattern| files::matching(folder, pattern)));
        }
    }
    paths
}

/// Splits shell code, options and lists into what may be a path or a program's name. What is only written to is left out.
fn words(text: &str, variables: &Variables) -> Vec<String> {
    let quoted = shlex::split(&text.replace('>', " > ")).unwrap_or_default();
    let previous = std::iter::once("").chain(quoted.iter().map(String::as_str));
    let read = quoted.iter().zip(previous).filter(|(_, previous)| *previous != ">").map(|(word, _)| word);
    let parts = read.flat_map(|word| word.split(['=', ':', ';', ',', '<', '>', '|', '&', '(', ')', '`']));
    parts
        .filter(|part| !part.is_empty())
        .map(|part| expand(part, variables).unwrap_or_else(|| part.to_owned()))
        .collect()
}

/// A path that starts with `~` or a variable, as a shell would read it.
fn expand(path: &str, variables: &Variables) -> Option<String> {
    let (start, rest) = path.split_once('/')?;
    let name = if start == "~" { "HOME" } else { start.strip_prefix('$')?.trim_matches(['{', '}']) };
    Some(format!("{}/{rest}", variables.get(name)?))
}
