//! The step that gathers a component's Python packages as wheels in the cache, for `--offline`.
//!
//! pip does it even where uv installs: uv's cache is tied to the index's address, so another host could not use a copy.

use super::builders::Builders;
use super::installer::{self, Installer};
use super::unit::Unit;
use super::venv::{self, HELP};
use super::{environment, repack};
use crate::model::against::TORCH;
use crate::model::component::{Imports, normalise};
use crate::model::env::Origin;
use crate::model::requirement::package_of;
use crate::model::source::{Builder, Source};
use crate::model::step::{Action, Arg, Command, Output, Phase, Step};
use crate::resolve::{BuildEnv, Resolved};

/// `None` if the component needs no package.
pub fn step(build: &Resolved, unit: &Unit) -> Option<Step> {
    let (component, dir, profile) = (unit.component, &unit.dir, &build.profile);
    let mut requires = if component.has_tree() { venv::requirements(build, unit) } else { Vec::new() };
    requires.extend(unit.needs.iter().filter_map(|need| installer::published(need.component)).flatten());
    requires.retain(|line| !is_installed(unit.env, line));
    let for_build = installer::arguments(&requires, "source");

    let mut groups = vec![for_build.clone(), dependencies(build, unit)];
    if let BuildEnv::Restored(packages) = unit.env {
        groups.push(packages.iter().map(|(name, version)| format!("{name}=={version}").into()).collect());
    }
    groups.extend(build.switches.repair.then(|| repack::repair_requirements(unit)));
    if profile.components.last().is_some_and(|last| last.name == component.name) {
        groups.push(installer::arguments(&profile.install.requires, "source"));
    }
    let asks_back_end =
        unit.builder() == Some(Builder::Pep517) && unit.needs.iter().all(|need| !need.component.has_tree());
    groups.retain(|group| !group.is_empty());
    if groups.is_empty() && !asks_back_end {
        return None;
    }

    let mut step = unit.step(Phase::Packages, Output::Elsewhere);
    let installer = &Installer::new(build, &dir.0, dir.scratch().join("venv"));
    let gather = |packages: Vec<Arg>| {
        let pip = Command::new([installer.python().as_str(), "-m", "pip", "wheel", "--wheel-dir"], &dir.0);
        Action::Run(pip.args([&installer.fetched]).args(packages).help(HELP))
    };
    step.actions.extend(installer.create());
    step.actions.extend(installer.uv.map(|_| installer.install(vec!["pip".into()], HELP)));
    step.actions.extend(groups.into_iter().map(gather));
    if asks_back_end {
        let fetched = installer.only_fetched().map(Arg::from).into_iter().chain(for_build.clone()).collect();
        step.actions.extend((!for_build.is_empty()).then(|| installer.install(fetched, HELP)));
        // The back end runs in a copy, since some write to the source while they answer.
        let (copy, mut env) = (dir.scratch().join("source"), environment::for_source(build, dir));
        env.set_all(&component.env, Origin::Component);
        env.prepend("PATH", installer.venv.join("bin"));
        let builders = Builders { unit, installer, env: &env, target: &build.target, budget: build.budget };
        let (asking, asked) = builders.ask("requires", &component.project_in(&copy));
        step.actions.push(Action::Copy { from: dir.source(), to: copy });
        step.actions.extend(asking.into_iter().chain([gather(asked)]));
    }
    step.actions.push(Action::Empty { path: dir.scratch() });
    Some(step)
}

/// What the wheel requires, as far as that is known before it is built.
fn dependencies(build: &Resolved, unit: &Unit) -> Vec<Arg> {
    let components = &build.profile.components;
    let is_built = |line: &&String| components.iter().any(|other| Some(normalise(&other.name)) == package_of(line));
    let stated = unit.project.iter().flat_map(|project| project.local_dependencies.iter().chain(&project.dependencies));
    let is_checked = !matches!(&unit.component.check.imports, Imports::Named(names) if names.is_empty());
    match &unit.component.source {
        Source::Path(wheel) if unit.component.source.is_wheel() => vec![wheel.into()],
        _ => stated
            .filter(|line| is_checked && !is_built(line) && !is_installed(unit.env, line))
            .map(Arg::from)
            .collect(),
    }
}

/// Whether a package below the layer meets the requirement. Any torch does.
fn is_installed(env: BuildEnv, line: &str) -> bool {
    let Some(name) = package_of(line) else { return false };
    let is_taken = !matches!(name.as_str(), "cmake" | "ninja" | "pip");
    is_taken && env.packages().contains_key(&name) && (name == TORCH || env.clash(line).is_none())
}
