//! The step that gives a component its record, and its wheels their final bytes.

use std::collections::BTreeMap;

use camino::Utf8PathBuf;

use super::steps::Planner;
use super::{Context, builders, environment};
use crate::host::Toolkit;
use crate::model::component::Component;
use crate::model::digest::Digest;
use crate::model::record::{self, Built, Packages, Pin, Record};
use crate::model::source::Source;
use crate::model::step::{Action, Arg, Output, Phase, Sheet, Step};
use crate::sys::files;

/// The GPU's runtime must be the host's own, and torch's libraries are in its wheel.
const LEFT_OUT_OF_REPAIR: &[&str] = &[
    "libcuda*",
    "libcublas*",
    "libcudnn*",
    "libcufft*",
    "libcufile*",
    "libcupti*",
    "libcurand*",
    "libcusolver*",
    "libcusparse*",
    "libnccl*",
    "libnv*",
    "libamd*",
    "libhip*",
    "libhsa*",
    "libroc*",
    "librccl*",
    "libMIOpen*",
    "libtorch*",
    "libc10*",
    "libshm*",
];
/// A script may leave no wheel, and auditwheel refuses one that has no library.
const REPAIR_SCRIPT: &str = r#"mkdir out; shopt -s nullglob
for wheel in in/*.whl; do
    if [[ $wheel == *-any.whl ]]; then cp "$wheel" out; else auditwheel repair --wheel-dir out "$@" "$wheel"; fi
done"#;

pub fn sheet(context: &Context, component: &Component) -> Sheet {
    let facts = context.facts(component);
    let recipe = context.portable.profile.components.iter().find(|recipe| recipe.name == component.name);
    let (mut toolchain, mut tools) = (BTreeMap::new(), BTreeMap::new());
    if component.compiles() {
        let chosen = [("cc", &facts.compilers.cc), ("c++", &facts.compilers.cxx)];
        let chosen = chosen.into_iter().filter_map(|(name, words)| Some((name, Utf8PathBuf::from(words.first()?))));
        let linker = facts.compilers.tools.get("ld").map(|tool| ("ld", tool.program.clone()));
        let all = chosen.chain(linker).chain(context.toolkit.iter().flat_map(Toolkit::compilers));
        tools.extend(all.map(|(name, program)| (name.to_owned(), program)));
        toolchain.insert("machine".to_owned(), std::env::consts::ARCH.to_owned());
        let toolkit = context.toolkit.as_ref().map(Toolkit::identity);
        toolchain
            .extend(toolkit.and_then(|identity| Some(("toolkit".to_owned(), identity.split(';').next()?.to_owned()))));
    }
    let draft = Record {
        format: record::FORMAT,
        target: context.target.clone(),
        python: context.python.version.clone(),
        modules: context.modules.names.clone(),
        env: context.portable.profile.env.clone(),
        overrides: context.portable.overrides.clone(),
        repair: context.repair,
        needs: Vec::new(),
        component: Built {
            recipe: recipe.expect("both forms of a profile have the same components").clone(),
            source: Pin { state: facts.state.as_ref().map(Digest::to_string).unwrap_or_default(), ..Pin::default() },
            toolchain,
            packages: Packages::new(),
            repair_packages: Packages::new(),
            wheels: BTreeMap::new(),
        },
    };
    let needs = context.profile.all_needs(component).iter().map(|need| need.name.clone()).collect();
    let remote = if let Source::Remote(remote) = &component.source { Some(remote.clone()) } else { None };
    Sheet { draft, remote, tools, needs, is_given: component.source.is_wheel() }
}

impl Planner<'_> {
    pub(super) fn repack(&self) -> Step {
        let (context, component, home) = (self.context, self.component, &self.home);
        let mut step = self.step(Phase::Repack, Output::Products { wheels: home.wheels(), prefix: home.prefix() });
        let (sheet, mut from) = (sheet(context, component), home.built());
        step.inputs.insert("the record".into(), Digest::of(record::to_json(&sheet.draft)).to_string());
        if context.repair && component.has_tree() && builders::has_wheels(context, component) {
            step.actions = self.repair();
            from = home.repair().join("out");
        }
        if matches!(component.source, Source::Published(_)) {
            step.actions.extend([Action::Empty { path: home.built() }, Action::Empty { path: home.prefix() }]);
        } else {
            self.follow(&mut step, "the wheel", Phase::Build);
        }
        if component.has_tree() {
            step.inputs.insert("the compiler".into(), self.facts.compilers.identity.clone());
            self.follow(&mut step, "the Python packages", Phase::Environment);
        }
        if matches!(component.source, Source::Remote(_)) {
            self.follow(&mut step, "the fetched state", Phase::Fetch);
        }
        self.follow_needs(&mut step);
        step.actions.push(Action::Repack {
            from,
            to: home.wheels(),
            local: self.local_folders(),
            record: Some(sheet.into()),
        });
        step
    }

    /// auditwheel gets libraries that are clean already, since it keeps their build ids.
    fn repair(&self) -> Vec<Action> {
        let folder = self.home.repair();
        let installer = self.installer(folder.join("venv"));
        let mut env = environment::for_check(self.context, self.component, &self.home);
        env.prepend("PATH", folder.join("venv/bin"));
        let options = LEFT_OUT_OF_REPAIR.iter().map(|pattern| format!("--exclude={pattern}"));
        let auditwheel = builders::bash(REPAIR_SCRIPT, &folder).args(["repair"]).args(options).env(&env);

        let mut actions = vec![Action::Empty { path: folder.clone() }];
        actions.extend(installer.create());
        actions.extend([
            installer.install(self.repair_requirements(), "--repair needs these packages: check the package index"),
            Action::Repack {
                from: self.home.built(),
                to: folder.join("in"),
                local: self.local_folders(),
                record: None,
            },
            Action::Run(auditwheel.help("auditwheel cannot make a manylinux wheel of it; build without --repair")),
        ]);
        actions
    }

    pub(super) fn repair_requirements(&self) -> Vec<Arg> {
        let pinned = self.context.pinned.get(&self.component.name);
        let pinned = pinned.into_iter().flat_map(|built| record::requirements(&built.repair_packages));
        ["auditwheel>=6.4".to_owned(), "patchelf".to_owned()].into_iter().chain(pinned).map(Arg::from).collect()
    }

    fn local_folders(&self) -> Vec<Utf8PathBuf> {
        let context = self.context;
        let python = files::parent(files::parent(&context.python.executable));
        let home = context.shell.get("HOME").map(|home| Utf8PathBuf::from(home.trim_end_matches('/')));
        let folders = [context.folders.work.clone(), python.to_owned()].into_iter().chain(home);
        folders
            .filter(|folder| folder.is_absolute() && !["/", "/usr", "/usr/local"].contains(&folder.as_str()))
            .collect()
    }
}
