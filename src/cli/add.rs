//! `wheelkiln add`

use std::num::NonZeroU32;

use camino::{Utf8Path, Utf8PathBuf};
use clap::Args;

use super::additions::{self, Additions};
use super::follow::follow_notes;
use super::options::{BuildOptions, Global, path};
use super::submit::{JobOptions, fetch_for_job};
use crate::add::requirements::{self, Requirements};
use crate::add::{self, Addition, Spec, UvProject};
use crate::error::{Error, Result};
use crate::python::environment;
use crate::resolve::matrix::Cell;
use crate::resolve::{Adding, BuildKind, Request};
use crate::ui;

#[derive(Args)]
#[command(mut_args(|arg| if arg.get_help_heading() == Some("The job") { arg.requires("submit").hide_short_help(true) } else { arg }))]
#[expect(clippy::struct_excessive_bools, reason = "these are switches")]
pub struct Add {
    /// What pip takes: NAME, NAME==VERSION, a folder, an sdist, a wheel or git+URL@REF
    #[arg(value_name = "SPEC", required_unless_present_any = ["requirements", "editable"])]
    specs: Vec<String>,
    /// Build this folder in place, and install it as editable
    #[arg(short, long, value_name = "FOLDER", conflicts_with_all = ["repair", "locked", "source", "patch"])]
    editable: Vec<String>,
    /// Keep debug information in an editable build
    #[arg(long, hide_short_help = true)]
    debug: bool,
    /// Compile an editable build's CUDA files with clang, which is faster and makes other GPU code
    #[arg(long, hide_short_help = true)]
    clang_cuda: bool,
    /// Install this requirements file or environment.yml, and build what must be compiled
    #[arg(short, long = "requirement", value_name = "FILE", value_parser = path)]
    requirements: Vec<Utf8PathBuf>,
    #[command(flatten)]
    destination: additions::Destination,
    /// Install nothing that the package requires
    #[arg(long, hide_short_help = true)]
    no_deps: bool,
    /// Leave out the targets that the installed copy has code for
    #[arg(long, hide_short_help = true)]
    drop_targets: bool,
    /// Fetch here, and build and install in a Slurm job, with the options of `submit`
    #[arg(long, hide_short_help = true)]
    submit: bool,
    /// In a Slurm job, requeue it on USR1 or preemption, for up to this many tries in all
    #[arg(long, value_name = "TRIES", hide_short_help = true, conflicts_with = "submit")]
    requeue: Option<NonZeroU32>,
    #[command(flatten)]
    options: BuildOptions,
    #[command(flatten)]
    job: JobOptions,
}

impl Add {
    pub fn run(self, global: &Global) -> Result<()> {
        let file = Requirements::read(&self.requirements)?;
        let mut request = Request { installer: file.installer.clone(), ..self.options.clone().request(global)? };
        (request.switches.no_deps, request.switches.drop_targets) = (self.no_deps, self.drop_targets);
        if request.python.is_some() || !request.matrix.is_empty() {
            return Err(Error::input("`add` builds one wheel, for the environment's own Python")
                .help("leave out --python and --matrix"));
        }
        let (root, project) = self.destination.find(&mut request)?;
        let plain = self.specs.iter().map(|spec| Spec::parse(spec));
        let mut specs =
            plain.chain(self.editable.iter().map(|spec| Spec::parse_editable(spec))).collect::<Result<Vec<_>>>()?;
        self.check_options(&request, &specs, &file)?;

        if let Some(project) = project.clone() {
            let names: Vec<_> = specs.iter().map(|spec| spec.package.name.clone()).collect();
            follow_notes(global, move |events| project.complete_environment(&names, events))?;
        }
        if !self.requirements.is_empty() {
            let (named, request, against) = (specs.clone(), request.clone(), environment::examine(&root)?);
            add::refuse_read_only(&against)?;
            if project.is_some() {
                ui::message(
                    "note: only the lines that are built are saved in the uv project; `uv add` saves the others",
                );
            }
            if self.job.is_dry_run() {
                specs.extend(follow_notes(global, move |events| {
                    requirements::to_build(&file, &request, &against, events)
                })?);
            } else {
                specs.extend(follow_notes(global, move |events| {
                    requirements::install_others(&file, &named, &request, &against, events)
                })?);
            }
        }
        let specs = self.prepare(specs, &mut request, &root, project.as_ref())?;
        if self.submit && !specs.is_empty() {
            return self.submit(global, &specs, &request, &root);
        }
        let mut additions = Additions::new(global, root, project, &self.destination, self.requeue)?;
        let outcome = specs.iter().try_for_each(|spec| additions.add(spec, request.clone()));
        additions.finish(outcome)
    }

    fn check_options(&self, request: &Request, specs: &[Spec], file: &Requirements) -> Result<()> {
        if specs.len() + file.lines.len() > 1 && !request.changes.patches.is_empty() {
            return Err(Error::input("--patch is for one package").help("add that package on its own"));
        }
        let has_editable = !self.editable.is_empty() || file.lines.iter().any(|line| line.is_editable);
        if (self.debug || self.clang_cuda) && !has_editable {
            let option = if self.debug { "--debug" } else { "--clang-cuda" };
            return Err(
                Error::input(format!("{option} is for an editable build")).help("name the folder with --editable")
            );
        }
        Ok(())
    }

    /// Drops the specs whose markers are false, and holds the others to the project's lock.
    fn prepare(
        &self,
        mut specs: Vec<Spec>,
        request: &mut Request,
        root: &Utf8Path,
        project: Option<&UvProject>,
    ) -> Result<Vec<Spec>> {
        request.switches.adding = Some(Adding::Package);
        for spec in specs.iter_mut().filter(|spec| spec.kind.is_editable()) {
            spec.kind = BuildKind::Editable { debug: self.debug, clang_cuda: self.clang_cuda };
        }
        // One plain package is the usual case, and examining an environment takes a moment.
        if project.is_none() && matches!(&specs[..], [spec] if !spec.text.contains(';')) {
            return Ok(specs);
        }
        let against = environment::examine(root)?;
        Spec::refuse_conflicts(&specs, &against)?;
        for spec in specs.extract_if(.., |spec| !spec.applies(&against)) {
            ui::message(format_args!("note: `{}` is passed over, since its marker is false here", spec.text));
        }
        if let Some(project) = project {
            let names: Vec<_> = specs.iter().map(|spec| spec.package.name.clone()).collect();
            let lock = project.lock()?;
            request.installer.constraints.extend(lock.constraints(&against, &names));
            if !request.switches.update {
                specs.iter_mut().try_for_each(|spec| lock.pin(spec))?;
            }
        }
        Ok(specs)
    }

    /// One job adds them all, since each may need the one before.
    fn submit(&self, global: &Global, specs: &[Spec], request: &Request, root: &Utf8Path) -> Result<()> {
        if let Some(spec) = specs.iter().find(|spec| !spec.settings.is_empty()) {
            return Err(Error::input(format!("`{}` has settings of its own, which a job cannot give it", spec.text))
                .help("add that package alone, with -C"));
        }
        let (named, against) = (global.named_folders()?, environment::examine(root)?);
        add::refuse_read_only(&against)?;
        let addition =
            |spec: &Spec| Addition::new(request.clone(), &named, against.clone(), spec.package.clone(), spec.kind);
        let drafts = specs.iter().map(|spec| Ok(addition(spec)?.draft)).collect::<Result<Vec<_>>>()?;
        super::cells::load_modules(&drafts[0])?;

        let mut words = vec!["add".to_owned(), format!("--into={}", against.root)];
        words.extend(
            [("work", &named.work), ("out", &named.out)]
                .iter()
                .filter_map(|(name, folder)| Some(format!("--{name}={}", folder.as_ref()?))),
        );
        let switches = [
            ("no-deps", self.no_deps),
            ("drop-targets", self.drop_targets),
            ("debug", self.debug),
            ("clang-cuda", self.clang_cuda),
        ];
        words.extend(switches.iter().filter(|(_, is_on)| *is_on).map(|(name, _)| format!("--{name}")));
        words.extend(self.destination.arguments());
        words.extend(self.options.arguments().into_iter().filter(|word| !word.starts_with("--against=")));
        let as_word = |spec: &Spec| {
            if spec.kind.is_editable() { format!("--editable={}", spec.package.spec(None)) } else { spec.line.clone() }
        };
        words.extend(specs.iter().map(as_word));
        let fetch_all = |_: &_| drafts.iter().try_for_each(|draft| fetch_for_job(global, draft));
        self.job.submit(global, &[Cell { name: None, draft: drafts[0].clone() }], |_| words.clone(), fetch_all)
    }
}
