//! The compilers and linkers that a build could call by name.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};

use super::programs::defined_number;
use crate::error::{Error, Lack, Result};
use crate::model::compiler::Role;
use crate::model::env::Variables;
use crate::model::shell;
use crate::sys::env;
use crate::sys::process::Process;

const USUAL: &[&str] = &["cc", "c++", "gcc", "g++", "clang", "clang++", "ld"];
/// nvcc calls these unless it is given `-ccbin`, whatever `CC` and `CXX` say.
pub const NVCC_DEFAULTS: [&str; 2] = ["gcc", "g++"];
/// Programs that people write before a compiler. The launcher does their work.
const WRAPPERS: &[&str] = &["ccache", "sccache"];

#[derive(Clone, Debug)]
pub struct Tool {
    pub role: Role,
    pub program: Utf8PathBuf,
    pub identity: String,
}

#[derive(Clone, Debug, Default)]
pub struct Compilers {
    /// The tools, by the name under which a build calls each.
    pub tools: BTreeMap<String, Tool>,
    /// `CC` and `CXX` where they are set, now with a bare name, which finds the launcher first.
    pub variables: Variables,
    /// The compilers themselves, with the options that `CC` and `CXX` give them. Empty if there is none.
    pub cc: Vec<String>,
    pub cxx: Vec<String>,
    /// The identities of the C and C++ compilers in use.
    pub identity: String,
}

impl Compilers {
    /// `settings` may choose `CC` and `CXX`. `python_defaults` are the commands that setuptools falls back to.
    /// A compiler below `built` is made by another component, and need not exist yet.
    pub fn find(settings: &Variables, python_defaults: &[String], built: &Utf8Path) -> Result<Self> {
        let search_path = &settings["PATH"];
        let mut found = Self::default();
        let defaults = python_defaults.iter().filter_map(|command| command.split_whitespace().next());
        for name in USUAL.iter().copied().chain(defaults).filter(|name| !name.contains('/') && !WRAPPERS.contains(name))
        {
            found.add(name, search_path);
        }

        let mut identities = Vec::new();
        for (variable, fallback) in [("CC", "cc"), ("CXX", "c++")] {
            let mut words = match settings.get(variable) {
                Some(program) if Utf8Path::new(program).starts_with(built) => {
                    found.add_built(variable, program);
                    vec![fallback.to_owned()]
                }
                Some(command) => found.add_chosen(variable, command, search_path)?,
                None => vec![fallback.to_owned()],
            };
            let tool = found.tools.get(&words[0]);
            identities.extend(tool.map(|tool| tool.identity.clone()));
            // Where `CC` or `CXX` is hipcc or nvcc, the doctor's C and C++ probes use the default compiler instead.
            if let Some(tool) = tool.or(found.tools.get(fallback)) {
                words[0] = tool.program.to_string();
                *(if variable == "CC" { &mut found.cc } else { &mut found.cxx }) = words;
            }
        }
        found.identity = identities.join("; ");
        Ok(found)
    }

    /// Has the build call the C++ compiler `c++`, whatever its own name is.
    pub fn call_cxx_plainly(&mut self) {
        if let Some(tool) = self.variables.get("CXX").and_then(|name| self.tools.get(name)).cloned() {
            self.tools.insert("c++".into(), tool);
            self.variables.insert("CXX".into(), "c++".into());
        }
    }

    /// The compilers that `CC` and `CXX` name, without their options.
    pub fn chosen_names(&self) -> impl Iterator<Item = &str> {
        self.variables.values().filter_map(|command| command.split(' ').next())
    }

    /// Has nvcc's default compilers be this version of gcc, except for a name that `CC` or `CXX` chooses.
    pub fn give_nvcc_gcc(&mut self, version: u32, search_path: &str) {
        for name in NVCC_DEFAULTS {
            let versioned = format!("{name}-{version}");
            if self.chosen_names().all(|chosen| chosen != name) && self.add(&versioned, search_path) {
                self.tools.insert(name.to_owned(), self.tools[&versioned].clone());
            }
        }
    }

    /// The component that builds it is among the step's inputs, so its path is identity enough.
    fn add_built(&mut self, variable: &str, program: &str) {
        let name = file_name(program);
        let role = if name == "hipcc" { Role::Hipcc } else { Role::Compiler };
        self.tools.insert(name.to_owned(), Tool { role, program: program.into(), identity: program.to_owned() });
        self.variables.insert(variable.to_owned(), name.to_owned());
    }

    /// `None` if the C++ compiler is not gcc.
    pub fn gcc_version(&self) -> Option<pep440_rs::Version> {
        let macros = Process::new(self.cxx.first()?).args(["-E", "-dM", "-x", "c++", "/dev/null"]).probe()?;
        let number = |name| defined_number(&macros, name).map(u64::from).filter(|_| !macros.contains("__clang__"));
        Some(pep440_rs::Version::new([number("__GNUC__")?, number("__GNUC_MINOR__")?]))
    }

    fn add_chosen(&mut self, variable: &str, command: &str, search_path: &str) -> Result<Vec<String>> {
        let is_path = Utf8Path::new(command).is_file();
        let mut words = if is_path { vec![command.to_owned()] } else { shlex::split(command).unwrap_or_default() };
        words.retain(|word| !WRAPPERS.contains(&file_name(word)));
        let program = words.first().cloned().unwrap_or_default();
        let program = if program.contains('/') { env::current_dir()?.join(program).into() } else { program };
        let name = file_name(&program).to_owned();
        // The toolkit's own compilers get their wrappers with the toolkit.
        if !matches!(name.as_str(), "hipcc" | "nvcc") && !self.add(&program, search_path) {
            return Err(Error::host(format!("{variable} is `{command}`, and that compiler was not found"))
                .lacks(Lack::Compiler)
                .help(format!("install it, or choose another with --env {variable}=COMPILER")));
        }
        words[0] = name;
        self.variables.insert(variable.to_owned(), shell::join(&words));
        Ok(words)
    }

    fn add(&mut self, program: &str, search_path: &str) -> bool {
        let Some(real) = find_real(program, search_path) else {
            return false;
        };
        let role = if program == "ld" { Role::Linker } else { Role::Compiler };
        self.tools.insert(
            file_name(program).to_owned(),
            Tool { role, identity: super::programs::identity(&real), program: real },
        );
        true
    }
}

/// A folder of links to ccache is often first on PATH, and would call the launcher back.
pub fn find_real(program: &str, search_path: &str) -> Option<Utf8PathBuf> {
    let is_wrapper =
        |path: &Utf8PathBuf| path.canonicalize_utf8().is_ok_and(|real| WRAPPERS.contains(&file_name(real.as_str())));
    env::programs(program, search_path).into_iter().find(|path| !is_wrapper(path))
}

/// If the default gcc is newer than `newest`, the version of the newest one on the path that is not.
pub fn older_gcc(newest: u32, search_path: &str) -> Option<u32> {
    let default = env::programs("g++", search_path).into_iter().next()?;
    let version: u32 = Process::new(default).args(["-dumpversion"]).probe()?.split('.').next()?.parse().ok()?;
    let is_installed = |version: &u32| {
        ["gcc", "g++"].iter().all(|name| !env::programs(&format!("{name}-{version}"), search_path).is_empty())
    };
    (5..=newest).rev().filter(|_| version > newest).find(is_installed)
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
