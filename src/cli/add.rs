//! `wheelkiln add`

use camino::{Utf8Path, Utf8PathBuf};
use clap::Args;

use super::cells;
use super::follow::follow_to_end;
use super::options::{BuildOptions, Global, path};
use crate::error::{Error, Result};
use crate::model::against::{Against, TORCH};
use crate::model::digest::Digest;
use crate::model::requirement::{self, Line, Requirement};
use crate::profile::{Draft, Package};
use crate::python::environment;
use crate::resolve::Switches;
use crate::resolve::request::Request;
use crate::sys::{env, files};
use crate::workspace::layout::{ADDED, Folders};
use crate::{run, ui};

#[derive(Args)]
pub struct Add {
    /// What pip takes: NAME, NAME==VERSION, a folder, an sdist or git+URL@REF
    #[arg(value_name = "SPEC", required_unless_present_any = ["requirements", "editable"])]
    specs: Vec<String>,
    /// Build this folder in place, and install it as editable
    #[arg(short, long, value_name = "FOLDER", conflicts_with_all = ["repair", "locked", "source"])]
    editable: Vec<String>,
    /// Keep debug information in an editable build
    #[arg(long)]
    debug: bool,
    /// Add each line of this file
    #[arg(short, long = "requirement", value_name = "FILE", value_parser = path)]
    requirements: Vec<Utf8PathBuf>,
    /// The environment [default: the active virtual or conda environment]
    #[arg(long, value_name = "VENV", value_parser = path, conflicts_with_all = ["against", "python"])]
    into: Option<Utf8PathBuf>,
    /// Install nothing that the package requires
    #[arg(long)]
    no_deps: bool,
    #[command(flatten)]
    options: BuildOptions,
}

/// One package, as the user named it.
struct Spec {
    spec: String,
    package: Package,
    editable: bool,
}

impl Spec {
    fn parse(spec: &str, editable: bool) -> Result<Self> {
        // After -e, a bare name is a folder's.
        let is_bare = editable && !spec.contains(['/', '~']);
        let package = Package::parse(&if is_bare { format!("./{spec}") } else { spec.to_owned() })?;
        if editable && !package.is_folder() {
            return Err(Error::input(format!("-e takes a folder, and `{spec}` is none"))
                .help("clone or unpack it, and name that folder"));
        }
        Ok(Self { spec: spec.to_owned(), package, editable })
    }
}

impl Add {
    pub fn run(mut self, global: &Global) -> Result<()> {
        let root = self.into.or(self.options.host.against.take()).map_or_else(environment::active, Ok)?;
        let mut base = self.options.request(global)?;
        base.switches.no_deps = self.no_deps;
        if base.python.is_some() || !base.matrix.is_empty() {
            return Err(Error::input("`add` builds one wheel, for the environment's own Python")
                .help("leave out --python and --matrix"));
        }
        let plain = self.specs.iter().map(|spec| Spec::parse(spec, false));
        let in_place = self.editable.iter().map(|spec| Spec::parse(spec, true));
        let mut all = plain.chain(in_place).collect::<Result<Vec<_>>>()?;
        for file in &self.requirements {
            all.extend(read_requirements(file)?);
        }
        if self.debug && !all.iter().any(|wanted| wanted.editable) {
            return Err(Error::input("--debug is for an editable build").help("name the folder with --editable"));
        }
        let mut added = Vec::new();
        for Spec { spec, package, editable } in all {
            // The packages that were added before are part of the environment now.
            let against = std::sync::Arc::new(environment::examine(&root)?);
            if against.is_excluded(&spec) {
                ui::message(format_args!("note: `{spec}` is passed over, since its marker is false here"));
                continue;
            }
            let (folders, is_temporary) = folders(global, &base.folders, &against, &package)?;
            let request = Request {
                profile: Draft::of_package(package, against.torch.is_some())?.into(),
                folders: if editable { folders.cell("editable") } else { folders },
                against: Some(against.clone()),
                switches: Switches { editable, debug: self.debug && editable, ..base.switches },
                ..base.clone()
            };
            cells::load_modules(&request)?;
            follow_to_end(
                global,
                request,
                |_| {},
                move |request, events| run::add(request, &against, is_temporary, events),
            )
            .map_err(|error| {
                if added.is_empty() {
                    error
                } else {
                    error.note(format!("these were added before, and stay: {}", added.join(", ")))
                }
            })?;
            added.push(spec);
        }
        Ok(())
    }
}

/// Nothing is left in the current folder. Also tells whether the work folder is wheelkiln's own choice.
fn folders(global: &Global, named: &Folders, against: &Against, package: &Package) -> Result<(Folders, bool)> {
    let usual = env::xdg_folder("XDG_CACHE_HOME", ".cache").map(|folder| folder.join("wheelkiln"));
    let caches = [Some(named.cache.clone()), usual].into_iter().flatten().map(|cache| cache.join(ADDED));
    let top = caches.into_iter().find(|folder| files::is_writable(folder)).ok_or_else(|| {
        Error::host(format!("{} cannot be written to", named.cache)).help("name other folders with --cache DIR")
    })?;
    let own =
        top.join(format!("{}-{}", package.name, Digest::of_parts([against.root.as_str(), &package.place()]).short()));
    let (is_work_default, is_out_default) = global.are_default();
    let work = if is_work_default { own.join("work") } else { named.work.clone() };
    let out = if is_out_default { own.join("out") } else { named.out.clone() };
    Ok((Folders { work, out, ..named.clone() }, is_work_default))
}

fn read_requirements(file: &Utf8Path) -> Result<Vec<Spec>> {
    let bytes = fs_err::read(file)
        .map_err(|error| Error::input(format!("cannot read {file}")).note(error).help("give -r a requirements file"))?;
    let mut specs = Vec::new();
    for line in requirement::lines(&bytes) {
        match Line::parse(&line) {
            Line::Editable(folder) => specs.push(Spec::parse(folder, true)?),
            Line::Package(_) if line.contains(" --") => return Err(unknown_option(file, &line)),
            Line::Package(Requirement { name: Some(name), .. }) if name == TORCH => ui::message(format_args!(
                "note: `{line}` is passed over, since `add` builds against the environment's torch"
            )),
            Line::Package(_) => specs.push(Spec::parse(&line, false)?),
            _ => return Err(unknown_option(file, &line)),
        }
    }
    Ok(specs)
}

fn unknown_option(file: &Utf8Path, line: &str) -> Error {
    Error::input(format!("{file} has an option that `add` does not take: {line}"))
        .help("keep one package on each line, and name an index in pip's own settings")
}
