//! The steps that fetch a source and change it, each into a folder of its own.

use camino::{Utf8Path, Utf8PathBuf};

use super::builders;
use super::environment;
use super::steps::Planner;
use crate::model::digest::Digest;
use crate::model::source::{Remote, Source};
use crate::model::step::{Action, Command, Output, Phase, SOURCE_INPUT, Step};

const HIPIFY_SCRIPT: &str = "tools/amd_build/build_amd.py";

/// A state of the source, and the step that leaves it.
pub(super) type Stage = (Phase, Utf8PathBuf);

impl Planner<'_> {
    pub(super) fn fetch(&self) -> Option<Step> {
        let Source::Remote(remote) = &self.component.source else {
            return None;
        };
        let mut step = self.step(Phase::Fetch, Output::Cached { source: remote.clone() });
        step.inputs.insert("the address".into(), remote.key());
        let pin = self
            .context
            .pinned
            .get(&self.component.name)
            .map(|built| built.source.clone())
            .filter(|pin| !pin.state.is_empty());
        step.inputs.extend(pin.iter().map(|pin| ("the pinned state".into(), pin.state.clone())));
        step.actions.push(Action::Fetch { source: remote.clone(), pin });
        Some(step)
    }

    pub(super) fn take_wheel(&self) -> Step {
        let mut step = self.step(Phase::Build, self.products());
        let unpacked = self.home.source();
        self.unpack(&mut step, &unpacked);
        step.actions.push(Action::Empty { path: self.home.prefix() });
        step.actions.push(Action::Collect { from: unpacked, to: self.home.built(), required: true });
        step
    }

    pub(super) fn source(&self) -> Step {
        let tree = self.home.source();
        let mut step = self.step(Phase::Source, Output::Tree { path: tree.clone() });
        self.unpack(&mut step, &tree);
        for download in &self.component.downloads {
            step.inputs.insert(format!("the download {}", download.to), download.sha256.to_string());
            step.actions.push(Action::Download { tree: tree.clone(), download: download.clone() });
        }
        for (index, patch) in self.component.patches.iter().enumerate() {
            let path = self.home.helpers().join(format!(
                "{}-{}",
                index + 1,
                Utf8Path::new(&patch.name).file_name().unwrap_or_default()
            ));
            let apply = Command::new(["git", "apply", "--verbose", path.as_str()], &tree)
                .env(&environment::for_source(self.context, &self.home))
                .help(format!(
                    "the source is not the one that {} was written for: correct the patch or remove it",
                    patch.name
                ));
            step.actions
                .extend([Action::Write { path, text: patch.text.clone(), executable: false }, Action::Run(apply)]);
        }
        step.actions
            .extend(self.component.edits.iter().map(|edit| Action::Edit { tree: tree.clone(), edit: edit.clone() }));

        let patches = self.component.patches.iter().map(|patch| &patch.text);
        let edits = self.component.edits.iter().flat_map(|edit| {
            [edit.file.as_str(), if edit.is_pattern { "pattern" } else { "text" }, &edit.find, &edit.replace]
        });
        step.inputs.insert("the patches".into(), Digest::of_parts(patches).to_string());
        step.inputs.insert("the edits".into(), Digest::of_parts(edits).to_string());
        step
    }

    fn unpack(&self, step: &mut Step, into: &Utf8Path) {
        let source = &self.component.source;
        step.actions.push(Action::Unpack { source: source.clone(), into: into.to_owned() });
        let contents = match source {
            Source::Remote(remote) => {
                step.inputs.insert("the address".into(), remote.key());
                if matches!(remote, Remote::Git { .. }) {
                    // The checkout reads its objects from there.
                    step.inputs.insert("the cache folder".into(), self.context.folders.cache.to_string());
                }
                return self.follow(step, SOURCE_INPUT, Phase::Fetch);
            }
            _ => self.facts.contents.clone(),
        };
        step.inputs.extend(contents.map(|digest| (SOURCE_INPUT.to_owned(), digest.to_string())));
    }

    pub(super) fn prepare(&self, from: &Stage) -> Step {
        let tree = self.home.prepared();
        let mut step = self.transform(Phase::Prepare, from, &tree);
        step.actions.extend(self.toolchain());
        step.actions
            .extend(self.component.prepare.iter().map(|code| Action::Run(builders::bash(code, &tree).env(&self.env))));
        self.depend_on_settings(&mut step);
        step
    }

    /// It depends on the source alone, and always starts from a fresh copy: a second run would change the result.
    pub(super) fn hipify(&self, from: &Stage) -> Step {
        let tree = self.home.hipified();
        let mut step = self.transform(Phase::Hipify, from, &tree);
        let command = Command::new([self.home.venv().join("bin/python").as_str(), "-B", HIPIFY_SCRIPT], &tree)
            .env(&environment::for_source(self.context, &self.home))
            .help(format!(
                "`hipify = true` is for sources that have {HIPIFY_SCRIPT}; PyTorch's extensions hipify themselves"
            ));
        step.actions.push(Action::Run(command));
        step
    }

    fn transform(&self, phase: Phase, (from_phase, from): &Stage, to: &Utf8Path) -> Step {
        let mut step = self.step(phase, Output::Tree { path: to.to_owned() });
        step.actions.push(Action::Copy { from: from.clone(), to: to.to_owned() });
        self.follow(&mut step, SOURCE_INPUT, *from_phase);
        step
    }
}
