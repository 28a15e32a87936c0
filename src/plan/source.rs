//! The steps that fetch a source and change it, each into a folder of its own.

use camino::{Utf8Path, Utf8PathBuf};

use super::builders;
use super::setup::Setup;
use super::unit::Unit;
use crate::model::digest::Digest;
use crate::model::env::Environment;
use crate::model::input::Input;
use crate::model::packages::KNOWN;
use crate::model::record::{self, GitExtras};
use crate::model::source::{Remote, Source};
use crate::model::step::{Action, Command, Output, Phase, Step};
use crate::resolve::Resolved;

/// A state of the source: the step that leaves it, and its folder.
pub type Stage = (Phase, Utf8PathBuf);

pub fn fetch(build: &Resolved, unit: &Unit) -> Option<Step> {
    let Source::Remote(remote) = &unit.component.source else { return None };
    let mut step = unit.step(Phase::Fetch, Output::Cached { source: remote.clone() });
    step.input(Input::Address, remote.key());
    let pin = unit.pinned.map(|built| &built.source).filter(|pin| !pin.state.is_empty());
    let pin = pin.or(build.fetched(unit.component)).cloned();
    step.inputs.extend(pin.iter().map(|pin| (Input::PinnedState, pin.state.clone())));
    step.actions.push(Action::Fetch { source: remote.clone(), pin });
    Some(step)
}

/// The build step of a component whose source is a ready wheel.
pub fn take_wheel(unit: &Unit, cache: &Utf8Path) -> Step {
    let (dir, mut step) = (&unit.dir, with_source(unit, cache, unit.build_step()));
    step.actions.push(Action::Empty { path: dir.prefix() });
    step.actions.push(Action::Collect { from: dir.source(), to: dir.built(), required: true });
    step
}

pub fn unpack(unit: &Unit, cache: &Utf8Path, env: &Environment) -> Step {
    let (component, tree) = (unit.component, unit.dir.source());
    let mut step = with_source(unit, cache, unit.step(Phase::Source, Output::Tree { path: tree.clone() }));
    let pin = unit.pinned.map(|built| &built.source).or(unit.fetched);
    let extras = pin.map(|pin| &pin.extras).filter(|extras| **extras != GitExtras::default());
    step.inputs.extend(extras.map(|extras| (Input::PinnedTags, Digest::of(record::to_json(extras)).to_string())));
    for download in &component.downloads {
        step.input(Input::download(&download.to), &download.sha256);
        step.actions.push(Action::Download { tree: tree.clone(), download: download.clone() });
    }
    for (number, patch) in (1..).zip(&component.patches) {
        let name = Utf8Path::new(&patch.name).file_name().unwrap_or_default();
        let path = unit.dir.helpers().join(format!("{number}-{name}"));
        let help =
            format!("the source is not the one that {} was written for: correct the patch or remove it", patch.name);
        let apply = Command::new(["git", "apply", "--verbose", path.as_str()], &tree).env(env).help(help);
        step.actions.extend([Action::write(path, &patch.text), Action::Run(apply)]);
    }
    step.actions.extend(component.edits.iter().map(|edit| Action::Edit { tree: tree.clone(), edit: edit.clone() }));

    let patches = component.patches.iter().map(|patch| &patch.text);
    let edits = component.edits.iter().flat_map(|edit| {
        [edit.file.as_str(), if edit.is_pattern { "pattern" } else { "text" }, &edit.find, &edit.replace]
    });
    step.input(Input::Patches, Digest::of_parts(patches));
    step.input(Input::Edits, Digest::of_parts(edits));
    step
}

fn with_source(unit: &Unit, cache: &Utf8Path, mut step: Step) -> Step {
    let source = &unit.component.source;
    step.actions.push(Action::Unpack { source: source.clone(), into: unit.dir.source() });
    step.inputs.extend(unit.local.map(|local| (Input::Source, local.contents.to_string())));
    if let Source::Remote(remote) = source {
        step.input(Input::Address, remote.key());
        // A git checkout reads its objects from the cache.
        step.inputs.extend(matches!(remote, Remote::Git { .. }).then(|| (Input::CacheFolder, cache.to_string())));
        unit.follow(&mut step, Input::Source, Phase::Fetch);
    }
    step
}

pub fn prepare(unit: &Unit, from: &Stage, setup: &Setup) -> Step {
    let tree = unit.dir.prepared();
    let mut step = from_copy(unit, Phase::Prepare, from, &tree);
    step.actions.extend(setup.actions.clone());
    step.actions
        .extend(unit.component.prepare.iter().map(|code| Action::Run(builders::bash(code, &tree).env(&setup.env))));
    setup.complete(unit, &mut step);
    step
}

/// hipify depends on the source alone. It always starts from a fresh copy, since a second run would change the result.
pub fn hipify(unit: &Unit, from: &Stage, env: &Environment) -> Step {
    let (tree, script) = (unit.dir.hipified(), &KNOWN.hipify_script);
    let mut step = from_copy(unit, Phase::Hipify, from, &tree);
    let command = Command::new([unit.dir.venv().join("bin/python").as_str(), "-B", script], &tree).env(env);
    let help = format!("`hipify = true` is for sources that have {script}; PyTorch's extensions hipify themselves");
    step.actions.push(Action::Run(command.help(help)));
    step
}

fn from_copy(unit: &Unit, phase: Phase, (from_phase, from): &Stage, to: &Utf8Path) -> Step {
    let mut step = unit.step(phase, Output::Tree { path: to.to_owned() });
    step.actions.push(Action::Copy { from: from.clone(), to: to.to_owned() });
    unit.follow(&mut step, Input::Source, *from_phase);
    step
}
