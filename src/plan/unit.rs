//! One component with what is known of it. Every planner works on a unit.

use camino::{Utf8Path, Utf8PathBuf};

use super::installer;
use crate::model::component::Component;
use crate::model::input::Input;
use crate::model::record::{Built, Pin};
use crate::model::source::{Builder, Source};
use crate::model::step::{Arg, Output, Phase, Step, StepId};
use crate::python::project::Project;
use crate::resolve::{BuildEnv, Local, Resolved, Sources};
use crate::toolchain::compilers::Compilers;
use crate::workspace::layout::ComponentDir;

pub struct Unit<'a> {
    pub component: &'a Component,
    pub dir: ComponentDir,
    pub compilers: &'a Compilers,
    pub pinned: Option<&'a Built>,
    /// The state of a package's source that its profile was chosen by.
    pub fetched: Option<&'a Pin>,
    pub local: Option<&'a Local>,
    pub project: Option<&'a Project>,
    /// The wheel from the cache that takes the place of the build.
    pub cached: Option<&'a Utf8Path>,
    pub env: BuildEnv<'a>,
    /// The user's own folder, if the build is editable.
    pub in_place: Option<&'a Utf8Path>,
    /// What the component needs, directly or not, in build order. Their own `needs` are left empty.
    pub needs: Vec<Self>,
}

impl<'a> Unit<'a> {
    pub fn new(build: &'a Resolved, sources: &'a Sources, component: &'a Component) -> Self {
        let alone = |component: &'a Component| Self {
            component,
            dir: build.folders.component(&component.name),
            compilers: &build.compilers[&component.name],
            pinned: build.pinned.get(&component.name),
            fetched: build.fetched(component),
            local: sources.local(component),
            project: sources.project(component),
            cached: sources.cached.get(&component.name).map(Utf8PathBuf::as_path),
            env: build.env(component),
            in_place: build.in_place(component),
            needs: Vec::new(),
        };
        Self { needs: build.profile.all_needs(component).into_iter().map(alone).collect(), ..alone(component) }
    }

    /// The profile's choice of builder, else the source's. `None` while the source is unknown, and for a ready wheel.
    pub fn builder(&self) -> Option<Builder> {
        self.component
            .builder
            .or(self.project.and_then(|project| project.builder))
            .filter(|_| self.component.has_tree())
    }

    /// Whether the component installs into its prefix. A CMake project that makes a wheel does not.
    pub fn installs(&self) -> bool {
        let makes_wheel = self.builder() == Some(Builder::Cmake) && self.component.wheel.folder.is_some();
        self.builder().is_some_and(Builder::installs) && !makes_wheel
    }

    /// Whether the component makes or is a wheel. A script may also make none.
    pub fn has_wheels(&self) -> bool {
        let wheel = &self.component.wheel;
        match self.builder() {
            _ if matches!(self.component.source, Source::Published(_)) => false,
            Some(Builder::Nothing) => wheel.pack.is_some(),
            Some(Builder::Cmake) => wheel.pack.is_some() || wheel.folder.is_some(),
            _ => true,
        }
    }

    /// Whether this run builds it from source.
    pub fn is_built(&self) -> bool {
        self.component.has_tree() && self.cached.is_none()
    }

    /// The arguments that make an installer take this component's wheels.
    pub fn wheels(&self) -> Vec<Arg> {
        match (installer::published(self.component), self.builder()) {
            (Some(lines), _) => installer::arguments(&lines, "source"),
            _ if !self.has_wheels() => Vec::new(),
            // A script may make no wheel, and an installer that is given nothing at all fails.
            (_, Some(Builder::Script)) => vec![Arg::WheelsIn(self.dir.wheels()), "-r".into(), "/dev/null".into()],
            _ => vec![Arg::WheelsIn(self.dir.wheels())],
        }
    }

    pub fn step(&self, phase: Phase, output: Output) -> Step {
        Step::new(&self.component.name, phase, output)
    }

    pub fn build_step(&self) -> Step {
        self.step(Phase::Build, Output::Products { wheels: self.dir.built(), prefix: self.dir.prefix() })
    }

    /// Makes the result of this component's step `phase` an input of `step`.
    pub fn follow(&self, step: &mut Step, input: Input, phase: Phase) {
        step.after.insert(input, StepId { component: self.component.name.clone(), phase });
    }

    pub fn follow_needs(&self, step: &mut Step) {
        for need in &self.needs {
            need.follow(step, Input::component(&need.component.name), Phase::Repack);
        }
    }
}
