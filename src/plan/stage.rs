//! The commands of `stage.py`, which completes installed packages before they go into the user's environment.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};
use serde::Serialize;

use super::unit::Unit;
use crate::model::step::{Action, Command};
use crate::python::STAGE_SCRIPT;
use crate::resolve::{BuildEnv, Resolved};

#[derive(Default, Serialize)]
pub struct Stage {
    /// The folder that the installer has filled.
    pub prefix: Utf8PathBuf,
    /// The file to write, for the transaction.
    pub changes: Utf8PathBuf,
    /// The packages whose installed copies may be replaced. `None` stands for all.
    pub replaces: Option<Vec<String>>,
    /// Each has a folder for any package that gets more files, laid out as the environment is.
    pub libraries: Vec<Utf8PathBuf>,
    /// A folder of files that belong to no package, laid out in the same way.
    pub shared: Option<Utf8PathBuf>,
    /// The component that is added, which each package is marked with.
    pub component: Option<String>,
    /// A file for the `.dist-info` of each package that `replaces` names.
    pub note: Option<Utf8PathBuf>,
    /// The project's folder, if the package is installed in place.
    pub editable: Option<Utf8PathBuf>,
    /// What each path in a component's folder stands for, once that folder is gone.
    pub places: BTreeMap<String, Utf8PathBuf>,
    pub work: Utf8PathBuf,
    pub cache: Utf8PathBuf,
}

impl Stage {
    /// With the places of a wheel that is built against the user's environment.
    pub fn of(build: &Resolved, unit: &Unit) -> Self {
        let (dir, mut places) = (&unit.dir, Vec::new());
        if let (BuildEnv::Over(against), None) = (unit.env, unit.in_place) {
            let sites = against.sites.iter().enumerate();
            places.extend(sites.map(|(number, site)| (dir.against().join(number.to_string()), site.clone())));
            places.push((dir.venv(), against.root.clone()));
            places.extend(build.toolkit.iter().map(|toolkit| (dir.toolkit(), toolkit.root().to_owned())));
            let compilers = unit.compilers.tools.iter();
            places.extend(compilers.map(|(name, tool)| (dir.wrappers().join(name), tool.program.clone())));
        }
        let inside = |(path, real): (Utf8PathBuf, _)| Some((path.strip_prefix(&dir.0).ok()?.to_string(), real));
        let (work, cache) = (build.folders.work.clone(), build.folders.cache.clone());
        Self { places: places.into_iter().filter_map(inside).collect(), work, cache, ..Self::default() }
    }

    /// Runs `stage.py VERB` in `folder`, with the Python of the environment `venv`.
    pub fn run(&self, verb: &str, venv: &Utf8Path, folder: &Utf8Path) -> [Action; 2] {
        let (python, settings) = (venv.join("bin/python"), serde_json::json!(self).to_string());
        let command = Command::new([python.as_str(), "-I", "-B", "stage.py", verb, &settings], folder);
        [Action::write(folder.join("stage.py"), STAGE_SCRIPT), Action::Run(command.help("run the command again"))]
    }
}
