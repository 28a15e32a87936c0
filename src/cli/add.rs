//! `wheelkiln add`

use camino::Utf8PathBuf;
use clap::Args;

use super::cells;
use super::follow::follow_to_end;
use super::options::{BuildOptions, Global, path};
use crate::add::{Addition, Spec};
use crate::error::{Error, Result};
use crate::python::environment;
use crate::resolve::{Adding, BuildKind};
use crate::ui;

#[derive(Args)]
pub struct Add {
    /// What pip takes: NAME, NAME==VERSION, a folder, an sdist or git+URL@REF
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
    /// Add each line of this file
    #[arg(short, long = "requirement", value_name = "FILE", value_parser = path)]
    requirements: Vec<Utf8PathBuf>,
    /// The environment [default: the active virtual or conda environment]
    #[arg(long, value_name = "VENV", value_parser = path, conflicts_with_all = ["against", "python"])]
    into: Option<Utf8PathBuf>,
    /// Install nothing that the package requires
    #[arg(long, hide_short_help = true)]
    no_deps: bool,
    #[command(flatten)]
    options: BuildOptions,
}

impl Add {
    pub fn run(self, global: &Global) -> Result<()> {
        let mut request = self.options.request(global)?;
        request.switches.no_deps = self.no_deps;
        request.switches.adding = Some(Adding::Package);
        let root = self.into.or(request.against.clone()).map_or_else(environment::active, Ok)?;
        if request.python.is_some() || !request.matrix.is_empty() {
            return Err(Error::input("`add` builds one wheel, for the environment's own Python")
                .help("leave out --python and --matrix"));
        }
        let plain = self.specs.iter().map(|spec| Spec::parse(spec));
        let mut specs =
            plain.chain(self.editable.iter().map(|spec| Spec::parse_editable(spec))).collect::<Result<Vec<_>>>()?;
        for file in &self.requirements {
            specs.extend(Spec::read_file(file)?);
        }
        if specs.len() > 1 && !request.changes.patches.is_empty() {
            return Err(Error::input("--patch is for one package").help("add that package on its own"));
        }
        let (debug, clang_cuda) = (self.debug, self.clang_cuda);
        if (debug || clang_cuda) && !specs.iter().any(|spec| spec.is_editable) {
            let option = if debug { "--debug" } else { "--clang-cuda" };
            return Err(
                Error::input(format!("{option} is for an editable build")).help("name the folder with --editable")
            );
        }

        let mut added = Vec::new();
        for spec in &specs {
            // The packages that were added before are part of the environment now.
            let against = environment::examine(&root)?;
            Spec::refuse_conflicts(&specs, &against)?;
            if let Some(reason) = spec.reason_to_skip(&against) {
                ui::message(format_args!("note: `{}` is passed over, since {reason}", spec.text));
                continue;
            }
            let kind = if spec.is_editable { BuildKind::Editable { debug, clang_cuda } } else { BuildKind::Wheel };
            let addition =
                Addition::new(request.clone(), &global.named_folders()?, against, spec.package.clone(), kind)?;
            cells::load_modules(&addition.draft)?;
            let folders = addition.draft.request.folders.clone();
            match follow_to_end(global, &folders, |_| {}, |events| addition.run(events)) {
                Err(error) if !added.is_empty() => {
                    return Err(error.note(format!("these were added before, and stay: {}", added.join(", "))));
                }
                outcome => outcome?,
            }
            added.push(spec.text.as_str());
        }
        Ok(())
    }
}
