//! The step that gathers a component's Python packages as wheels in the cache, for `--offline`.
//!
//! pip does it even where uv installs: uv's cache is tied to the index's address, so another host could not use a copy.

use super::builders::{self, Build};
use super::layout::PACKAGES;
use super::steps::Planner;
use super::{environment, installer};
use crate::model::component::{Imports, package_of};
use crate::model::source::Builder;
use crate::model::step::{Action, Arg, Command, Output, Phase, Step};

const HELP: &str = "check the component's `requires`, and that pip can reach its index from here";

impl Planner<'_> {
    pub(super) fn packages(&self) -> Option<Step> {
        let (context, component) = (self.context, self.component);
        let needs = context.profile.all_needs(component);
        let published = needs.iter().filter_map(|need| installer::published(need)).flatten();
        let requires = if component.has_tree() { self.requirements() } else { Vec::new() };
        let for_build = installer::arguments(&requires.into_iter().chain(published).collect::<Vec<_>>(), "source");

        let mut groups = vec![for_build.clone(), self.dependencies()];
        groups.extend(context.repair.then(|| self.repair_requirements()));
        if context.profile.components.last().is_some_and(|last| last.name == component.name) {
            groups.push(installer::arguments(&context.profile.install.requires, "source"));
        }
        let asks_late =
            builders::of(context, component) == Some(Builder::Pep517) && needs.iter().all(|need| !need.has_tree());
        groups.retain(|group| !group.is_empty());
        if groups.is_empty() && !asks_late {
            return None;
        }

        let mut step = self.step(Phase::Packages, Output::Elsewhere);
        let installer = self.installer(self.home.scratch().join("venv"));
        let gather = |packages: Vec<Arg>| {
            let pip = Command::new([installer.python().as_str(), "-m", "pip", "wheel", "--wheel-dir"], &self.home.0);
            Action::Run(pip.args([context.folders.cache.join(PACKAGES)]).args(packages).help(HELP))
        };
        step.actions.extend(installer.create());
        step.actions.extend(context.programs.uv.is_some().then(|| installer.install(vec!["pip".into()], HELP)));
        step.actions.extend(groups.into_iter().map(gather));
        if asks_late {
            let fetched = installer.only_fetched().map(Arg::from).into_iter().chain(for_build.clone()).collect();
            step.actions.extend((!for_build.is_empty()).then(|| installer.install(fetched, HELP)));
            // In a copy, since back ends write to the source while they answer.
            let copy = self.home.scratch().join("source");
            let mut env = environment::for_source(context, &self.home);
            env.set_all(&component.env, crate::model::env::Origin::Component);
            env.prepend("PATH", installer.venv.join("bin"));
            let build = Build { installer: installer.clone(), env: &env, ..self.builder() };
            let (asking, asked) = build.ask("requires", &component.project_in(&copy));
            step.actions.push(Action::Copy { from: self.home.source(), to: copy });
            step.actions.extend(asking.into_iter().chain([gather(asked)]));
        }
        step.actions.push(Action::Empty { path: self.home.scratch() });
        Some(step)
    }

    /// What the wheel requires, as far as that is known before it is built.
    fn dependencies(&self) -> Vec<Arg> {
        let components = &self.context.profile.components;
        let is_built = |line: &&String| components.iter().any(|other| package_of(&other.name) == package_of(line));
        let stated = self.facts.project.iter().flat_map(|project| &project.dependencies);
        let is_checked = !matches!(&self.component.check.imports, Imports::Named(names) if names.is_empty());
        match &self.component.source {
            crate::model::source::Source::Path(wheel) if self.component.source.is_wheel() => vec![wheel.into()],
            _ => stated.filter(|line| is_checked && !is_built(line)).map(Arg::from).collect(),
        }
    }
}
