//! Finds and describes the virtual or conda environment that a package is built against.

use camino::{Utf8Path, Utf8PathBuf};

use crate::error::{Error, Result};
use crate::model::against::Against;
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
    let answer = Process::new(python).args(["-I", "-B", "-c", include_str!("environment.py")]).output()?;
    // A package's .pth file may print too.
    let described = serde_json::from_str(answer.stdout.lines().next_back().unwrap_or_default());
    let against: Against = described.map_err(|_| {
        Error::host(format!("the environment at {root} cannot be used"))
            .note(answer.stderr.lines().next_back().unwrap_or_default())
            .help("it needs Python 3.8 or later; install a damaged package again")
    })?;
    // What a build reads there is listed by its real path.
    let sites = against.sites.iter().map(|site| files::resolve(site)).collect::<Result<_>>()?;
    Ok(Against { root, sites, ..against })
}
