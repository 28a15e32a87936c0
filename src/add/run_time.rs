//! `run`: the variables with which a program of the user's environment compiles kernels as it runs.

use camino::Utf8Path;

use crate::build;
use crate::error::Result;
use crate::event::Events;
use crate::model::against::{Against, PackageFacts};
use crate::model::digest::Digest;
use crate::model::env::{Environment, Origin, Variables};
use crate::model::record;
use crate::model::source::Source;
use crate::model::step::{Action, Output, Phase, Step};
use crate::plan::installer::Installer;
use crate::plan::toolkit;
use crate::profile::{Located, Package};
use crate::provision::Mode;
use crate::resolve::{Draft, Purpose, Request, Resolved};
use crate::run::{self, Session};
use crate::sys::env;
use crate::toolchain::Toolkit;
use crate::workspace::WorkLock;

pub struct RunTime {
    /// That of an empty package, which gets the tools that `add` would choose.
    pub draft: Draft,
    against: Against,
}

impl RunTime {
    pub fn new(mut request: Request, against: Against) -> Result<Self> {
        let home = super::folders::in_cache(&request.folders, &against, "run", "")?;
        (request.folders.work, request.folders.out) = (home.join("work"), home.join("out"));
        let facts =
            PackageFacts { extends_torch: against.torch.is_some(), has_kernels: true, ..PackageFacts::default() };
        let package = Package::at(Located { source: Source::Embedded(Vec::new()), subfolder: None }).with_facts(facts);
        let draft =
            Draft { request, against: Some(against.clone().into()), ..Draft::default() }.with_package(package)?;
        Ok(Self { draft, against })
    }

    /// The shell's variables, with the tools over them.
    pub fn prepare(self, events: &Events) -> Result<Variables> {
        let mut lock = WorkLock::new(&self.draft.request.folders);
        let build = &build::resolve(self.draft.clone(), Purpose::Build, Mode::Download, &mut lock, events)?;
        build::examine_host(build, events)?;

        // Other programs may be using another folder's tools right now, so each choice has its own, which never changes.
        let torch = self.against.torch.as_ref().map(|torch| &torch.digest);
        let choice = record::to_json(&(self.plan(build, "".as_ref()).1, torch));
        let folder = build.folders.component(&build.profile.name).0.join(Digest::of(choice).short());
        let ((env, mut actions), mark) = (self.plan(build, &folder), folder.join("complete"));
        if !mark.exists() {
            let session = Session::open(build, lock.take(events)?, events)?;
            actions.push(Action::write(mark.clone(), ""));
            let step = Step { actions, ..Step::new(&build.profile.name, Phase::Environment, Output::Elsewhere) };
            if !mark.exists() {
                run::bring_up_to_date(&session, &step)?;
            }
        }
        Ok(env.values())
    }

    fn plan(&self, build: &Resolved, folder: &Utf8Path) -> (Environment, Vec<Action>) {
        let (mut exported, mut env) = (env::all(), Environment::default());
        build.provisioned.toolchain.iter().for_each(|toolchain| toolchain.add_to(&mut exported));
        env.set_all(&exported, Origin::Shell);
        env.set_all(&build.overrides, Origin::CommandLine);
        env.prepend("PATH", self.against.root.join("bin"));
        // torch loads its own copies, and the toolkit's would take their place.
        if self.against.torch.is_none() {
            build
                .toolkit
                .iter()
                .flat_map(Toolkit::run_time_libraries)
                .for_each(|own| env.append("LD_LIBRARY_PATH", own));
        }
        let mut actions = toolkit::for_run_time(build, build.component(&build.profile.name), &mut env, folder);
        if build.programs.ninja.is_none() && !self.against.packages.contains_key("ninja") {
            let installer = Installer::new(build, folder, folder.join("venv"));
            actions.extend(installer.create());
            actions.push(installer.install(vec!["ninja".into()], "install ninja, which torch compiles with"));
            actions.push(Action::Link { path: folder.join("bin/ninja"), target: folder.join("venv/bin/ninja") });
        }
        (env, actions)
    }
}
