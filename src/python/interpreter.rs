//! Finds the Python that a build is for.

use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::{Arc, Mutex};

use camino::{Utf8Path, Utf8PathBuf};

use crate::error::{Error, Lack, Result};
use crate::sys::process::Process;
use crate::sys::{env, files, lock};

/// This script runs before every command, so it imports as little as it can.
const PROBE: &str = "import os, sys, sysconfig
facts = [sys.executable, os.path.realpath(sys.executable), '%d.%d.%d' % sys.version_info[:3], sysconfig.get_path('include')]
print('\\0'.join(facts + [sysconfig.get_config_var(name) or '' for name in ('CC', 'CXX')]))";

#[derive(Clone, Debug)]
pub struct Interpreter {
    /// Where it was found, which may be inside an environment.
    pub named: Utf8PathBuf,
    pub executable: Utf8PathBuf,
    pub version: String,
    pub headers: Utf8PathBuf,
    /// The commands with which setuptools compiles unless told otherwise.
    pub compilers: Vec<String>,
}

/// The interpreters that a command has found. A pyenv shim takes a tenth of a second to answer, so each is asked once.
#[derive(Clone, Default)]
pub struct Interpreters(Arc<Mutex<BTreeMap<Option<String>, Interpreter>>>);

impl Interpreters {
    /// `wanted` is a version such as `3.11`, a program's name or a path.
    /// `downloads` is the folder of the interpreters that uv has fetched for wheelkiln.
    pub fn find(&self, wanted: Option<&str>, downloads: &Utf8Path) -> Result<Interpreter> {
        let mut known = lock::hold(&self.0);
        Ok(match known.entry(wanted.map(str::to_owned)) {
            Entry::Occupied(entry) => entry.get().clone(),
            Entry::Vacant(entry) => entry.insert(Interpreter::find(wanted, downloads)?).clone(),
        })
    }
}

impl Interpreter {
    fn find(wanted: Option<&str>, downloads: &Utf8Path) -> Result<Self> {
        match wanted {
            None => Self::at("python3").or_else(|| Self::at("python")).ok_or_else(|| {
                Error::host("there is no python3 on PATH")
                    .lacks(Lack::Python)
                    .help("install Python 3, or name one with --python PATH")
            }),
            Some(version) if is_version(version) => Self::with_version(version, downloads).ok_or_else(|| {
                Error::host(format!("Python {version} was not found"))
                    .lacks(Lack::Python)
                    .note("looked on PATH, among pyenv's versions and among uv's")
                    .help(format!(
                        "get it with no root from uv (`pip install uv`, and wheelkiln asks it) or from conda-forge \
                         (`micromamba create -p DIR {}`), or name one with --python PATH",
                        conda_specs(version).join(" ")
                    ))
            }),
            Some(program) => Self::at(program).ok_or_else(|| {
                Error::host(format!("{program} is not a Python 3 that runs here"))
                    .help("give --python a version such as 3.11, or an interpreter's path")
            }),
        }
    }

    /// Asks uv for a version that the host lacks. Fails with uv's own words.
    pub fn download(uv: &Utf8Path, version: &str, downloads: &Utf8Path) -> Result<()> {
        let install = Process::new(uv).args(["python", "install", "--install-dir", downloads.as_str(), version]);
        // uv would otherwise also put a link in the home folder.
        let answer = install.env("UV_PYTHON_INSTALL_BIN", "0").capture()?;
        if answer.status == 0 { Ok(()) } else { Err(Error::host(format!("uv could not get it: {}", answer.stderr))) }
    }

    fn at(program: impl AsRef<Utf8Path>) -> Option<Self> {
        let answer = Process::new(program.as_ref()).args(["-I", "-S", "-X", "utf8", "-c", PROBE]).probe()?;
        let [named, executable, version, headers, cc, cxx] = answer.split('\0').collect::<Vec<_>>()[..] else {
            return None;
        };
        version.starts_with("3.").then(|| Self {
            named: named.into(),
            executable: executable.into(),
            version: version.into(),
            headers: headers.into(),
            compilers: vec![cc.into(), cxx.into()],
        })
    }

    fn with_version(version: &str, downloads: &Utf8Path) -> Option<Self> {
        let number = version.trim_end_matches('t');
        let fitting = |program: Utf8PathBuf| {
            let fits = |found: &Self| format!("{}.", found.version).starts_with(&format!("{number}."));
            Self::at(program).filter(|found| fits(found) && is_free_threaded(&found.headers) == (number != version))
        };
        let minor = minor_version(version);
        let path = env::var("PATH").unwrap_or_default();
        let on_path =
            [format!("python{minor}"), "python3".to_owned()].into_iter().flat_map(|name| env::programs(&name, &path));
        let in_pyenv = env::xdg_folder("PYENV_ROOT", ".pyenv")
            .into_iter()
            .flat_map(|root| files::matching(&root, &format!("versions/{number}*/bin/python")));
        let downloaded = files::matching(downloads, &format!("*-{number}*/bin/python3"));
        on_path.chain(in_pyenv).chain(downloaded).find_map(fitting).or_else(|| {
            fitting(Process::new("uv").args(["python", "find", "--no-project", "--offline", version]).probe()?.into())
        })
    }
}

/// Such a Python has another ABI, and a `t` after the version in the names of its folders.
pub fn is_free_threaded(headers: &Utf8Path) -> bool {
    headers.file_name().and_then(|name| name.strip_prefix("python")).is_some_and(|version| version.contains('t'))
}

/// `3.13t` stands for a free-threaded Python.
pub fn is_version(text: &str) -> bool {
    text.strip_suffix('t').unwrap_or(text).split('.').all(|part| part.parse::<u32>().is_ok())
}

/// The packages of conda-forge that make up this version.
pub fn conda_specs(version: &str) -> Vec<String> {
    let flavour = version.ends_with('t').then(|| "python-freethreading".to_owned());
    [format!("python={}", version.trim_end_matches('t'))].into_iter().chain(flavour).collect()
}

/// `3.11` of `3.11.7`, and `3.13t` of `3.13.1t`.
pub fn minor_version(version: &str) -> String {
    let number = version.trim_end_matches('t');
    number.split('.').take(2).collect::<Vec<_>>().join(".") + &version[number.len()..]
}
