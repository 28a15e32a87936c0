//! Hands uv the lines of a requirements file that have nothing to compile.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

use super::file::{Entry, Requirements};
use crate::add::Spec;
use crate::add::added::Added;
use crate::error::{Error, Result};
use crate::model::against::{Against, TORCH};
use crate::model::requirement::package_of;
use crate::source::Cache;
use crate::sys::process::Process;
use crate::sys::{env, files};

/// Leaves out the packages in `built`, whoever requires them. Returns a package that uv could not build, and then has changed nothing.
pub fn install(
    file: &Requirements,
    lines: &[&Entry],
    against: &Against,
    cache: &Cache,
    no_deps: bool,
    built: &[String],
    added: &BTreeMap<String, Added>,
) -> Result<Option<Spec>> {
    if lines.is_empty() {
        return Ok(None);
    }
    let pin = |name: &str| against.packages.get(name).map(|version| format!("{name}=={version}"));
    let with_hashes =
        |entry: &&Entry| entry.hashes.iter().fold(entry.requirement.clone(), |line, hash| line + " --hash=" + hash);
    // As a requirement, torch also keeps its own dependencies as they are.
    let requirements = file.formats.iter().cloned().chain(lines.iter().map(with_hashes)).chain(pin(TORCH));
    let mut constraints = cache.pip.constraints();
    constraints
        .retain(|line| package_of(line).is_none_or(|name| name != TORCH || !against.packages.contains_key(TORCH)));
    constraints.extend(added.keys().filter(|name| !built.contains(name)).filter_map(|name| pin(name)));

    let scratch = tempfile::tempdir()?;
    let folder = env::utf8(scratch.path().to_owned())?;
    let mut uv = Process::new(cache.uv_program()?).args(["pip", "install", "--python", against.python().as_str()]);
    let lists = [
        ("--requirements", requirements.collect()),
        ("--constraints", constraints),
        ("--overrides", built.iter().map(|name| format!("{name}; sys_platform == 'never'")).collect()),
        // In isolation, an extension would be built against the index's newest torch.
        ("--build-constraints", vec![format!("{TORCH}==0+absent")]),
    ];
    for (option, lines) in lists.into_iter().filter(|(_, lines)| !lines.is_empty()) {
        let path = folder.join(format!("{}.txt", &option[2..]));
        files::write(&path, lines.join("\n") + "\n", false)?;
        uv = uv.args([option, path.as_str()]);
    }
    let switches = [("--no-deps", no_deps), ("--offline", cache.offline), ("--no-index", cache.pip.no_index())];
    let uv = uv.args(switches.iter().filter(|(_, is_on)| *is_on).map(|(name, _)| name));
    let answer = cache.pip.apply(uv).env("NO_COLOR", "1").env("UV_NO_WRAP", "1").capture()?;

    let said = cache.pip.mask(&answer.stderr);
    if answer.status == 0 {
        let changes: Vec<_> =
            said.lines().filter(|line| line.starts_with(" + ") || line.starts_with(" - ")).map(str::trim).collect();
        if !changes.is_empty() {
            cache.events.note(format!("uv has installed the lines with nothing to compile: {}", changes.join(", ")));
        }
        return Ok(None);
    }
    if let Some(spec) = unbuilt(&answer.stderr).filter(|spec| !built.contains(&spec.package.name)) {
        return Ok(Some(spec));
    }
    let help = if said.contains(TORCH) {
        "if the file needs another torch, install that first: `add` keeps the environment's"
    } else {
        "correct the line that uv names; nothing was built"
    };
    Err(Error::failed("uv cannot install the lines that have nothing to compile").note(said).help(help))
}

fn unbuilt(message: &str) -> Option<Spec> {
    static FAILURE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"Failed to (?:download and )?build `([^`]+)`").expect("this pattern is valid"));
    let is_download = message.contains("Failed to fetch") || message.contains("Hash mismatch");
    Spec::parse(&FAILURE.captures(message).filter(|_| !is_download)?[1]).ok()
}
