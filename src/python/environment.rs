//! Finds and describes the virtual or conda environment that a package is built against.

use camino::{Utf8Path, Utf8PathBuf};

use crate::error::{Error, Result};
use crate::model::against::Against;
use crate::model::env::Variables;
use crate::sys::process::Process;
use crate::sys::{env, files};

pub fn active() -> Result<Utf8PathBuf> {
    let root =
        ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().find_map(|name| env::var(name).filter(|root| !root.is_empty()));
    root.map(Into::into).ok_or_else(|| {
        Error::input("no virtual or conda environment is active").help("activate one, or name its folder with --into")
    })
}

pub fn is_one(root: &Utf8Path) -> bool {
    root.join("pyvenv.cfg").is_file() || root.join("conda-meta").is_dir()
}

pub fn examine(root: &Utf8Path) -> Result<Against> {
    let root = files::resolve(root)?;
    let python = root.join("bin/python");
    if !is_one(&root) || !python.exists() {
        return Err(Error::input(format!("there is no Python environment at {root}"))
            .help("name the folder that holds its bin/python; `python3 -m venv FOLDER` makes one"));
    }
    let variables = python_variables();
    // Python searches its current folder first, and that folder is no part of the environment.
    let process = Process::new(python).cwd("/").without(&["PYTHONHOME", "PYTHONINSPECT"]).envs(&variables);
    let answer = process.args(["-B", "-c", include_str!("environment.py")]).output()?;
    // A package's .pth file may print too.
    let described = serde_json::from_str(answer.stdout.lines().next_back().unwrap_or_default());
    let against: Against = described.map_err(|_| {
        Error::host(format!("the environment at {root} cannot be used"))
            .note(answer.stderr.lines().next_back().unwrap_or_default())
            .help("it needs Python 3.8 or later; install a damaged package again")
    })?;
    Ok(Against { root, variables, ..against })
}

/// The shell's variables that decide which packages Python sees. Of `PYTHONPATH`, only folders of installed packages count.
fn python_variables() -> Variables {
    let names = ["PYTHONPATH", "PYTHONUSERBASE", "PYTHONNOUSERSITE"];
    let mut variables = Variables::from(names.map(|name| (name.to_owned(), env::var(name).unwrap_or_default())));
    let has_packages =
        |folder: &&str| folder.starts_with('/') && !files::matching(folder.as_ref(), "*.dist-info").is_empty();
    let folders = variables["PYTHONPATH"].split(':').filter(has_packages).collect::<Vec<_>>().join(":");
    variables.insert("PYTHONPATH".to_owned(), folders);
    variables
}

/// The packages whose extensions no longer load with the environment's torch, each with the loader's message.
pub fn broken_extensions<'a>(against: &Against, except: impl Iterator<Item = &'a String>) -> Result<Variables> {
    let process = Process::new(against.python()).cwd("/").envs(&against.variables);
    let answer = process.args(["-B", "-c", include_str!("foreign.py")]).args(except).output()?;
    serde_json::from_str(answer.stdout.lines().next_back().unwrap_or_default()).map_err(|_| {
        Error::host(format!("the extensions in {} cannot be tried", against.root))
            .note(answer.stderr.lines().next_back().unwrap_or_default())
            .help("check that its torch imports")
    })
}
