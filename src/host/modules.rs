//! Lmod and Environment Modules. `module` is a shell function, so each question is put to a bash of its own.

use super::shell;
use crate::error::{Error, Result};
use crate::model::digest::Digest;
use crate::model::env::{Variables, is_name};
use crate::sys::process::Process;

const SCRIPT: &str = r#"
for start in "${MODULESHOME:-}/init/bash" /etc/profile.d/lmod.sh /etc/profile.d/modules.sh; do
    [[ -n ${LMOD_CMD:-${MODULES_CMD:-}} || ! -r $start ]] || source "$start" >&2
done
[[ -n ${LMOD_CMD:-${MODULES_CMD:-}} ]] || { echo "neither Lmod nor Environment Modules was found" >&2; exit 1; }
code=$("${LMOD_CMD:-$MODULES_CMD}" bash "$@") && eval "$code" >&2 && exec env -0
"#;

/// Prefixes of the variables that are no part of a build: the module systems' own, and those for interactive use.
const BOOKKEEPING: &[&str] =
    &["_", "LMOD_", "MODULE", "LOADEDMODULES", "MANPATH", "INFOPATH", "PWD", "OLDPWD", "SHLVL", "XDG_", "PS1"];

#[derive(Clone, Default)]
pub struct Modules {
    pub names: Vec<String>,
    /// The variables that the modules set, apart from what reaches a build from the shell anyway.
    pub variables: Variables,
    /// A digest of all that the modules set, search paths included. `None` with no module.
    pub identity: Option<Digest>,
}

impl Modules {
    /// The modules that are loaded in `exported`. Their variables are found as what `module purge` would undo.
    pub fn loaded(exported: &Variables) -> Result<Self> {
        let names = loaded_names(exported);
        if names.is_empty() {
            return Ok(Self::default());
        }
        let purged = run(exported, &["--force", "purge"]).map_err(|said| {
            let error = Error::host("cannot tell what the loaded modules set").note(said);
            error.help("check that `module purge` works, or unset LOADEDMODULES")
        })?;
        let added = |(name, value): (&String, &String)| {
            // A search path may also hold the user's own folders, which a purge leaves.
            let is_left = |part: &&str| purged.get(name).is_some_and(|left| left.split(':').any(|left| left == *part));
            let parts: Vec<_> = value.split(':').filter(|part| !is_left(part)).collect();
            let is_own = BOOKKEEPING.iter().any(|start| name.starts_with(start));
            (is_name(name) && !is_own && !parts.is_empty()).then(|| (name.clone(), parts.join(":")))
        };
        let mut variables: Variables = exported.iter().filter_map(added).collect();
        let identity = Some(Digest::of_parts(variables.iter().flat_map(|(name, value)| [name, value]).chain(&names)));
        variables.retain(|name, _| !shell::is_allowed(name));
        Ok(Self { names, variables, identity })
    }
}

pub fn is_loaded(name: &str, exported: &Variables) -> bool {
    loaded_names(exported).iter().any(|loaded| loaded == name || loaded.starts_with(&format!("{name}/")))
}

/// The whole environment once `name` is loaded.
pub fn load(name: &str, exported: &Variables) -> Result<Variables> {
    let loaded = if name.starts_with('-') { Err("this is an option".into()) } else { run(exported, &["load", name]) };
    loaded.map_err(|said| {
        let said: Vec<_> = said.lines().filter(|line| !line.trim().is_empty()).take(6).collect();
        Error::host(format!("cannot load the module `{name}`"))
            .note(said.join("\n"))
            .help("`module avail` lists this site's; correct --module, or `modules` in the profile's [target]")
    })
}

fn loaded_names(exported: &Variables) -> Vec<String> {
    let list = exported.get("LOADEDMODULES").map_or("", String::as_str);
    list.split(':').filter(|name| !name.is_empty()).map(str::to_owned).collect()
}

fn run(exported: &Variables, args: &[&str]) -> Result<Variables, String> {
    let bash = Process::new("bash").args(["--norc", "-c", SCRIPT, "module"]).args(args).only_envs(exported);
    let answer = bash.output().map_err(|error| error.to_string())?;
    if answer.status != 0 {
        return Err(answer.stderr);
    }
    let pairs = answer.stdout.split('\0').filter_map(|pair| pair.split_once('='));
    Ok(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
}
