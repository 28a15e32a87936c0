//! The clean environment of a build step, and the part of it that decides the result.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};

use super::unit::Unit;
use crate::host::modules::Modules;
use crate::host::shell;
use crate::model::budget::Budget;
use crate::model::component::Component;
use crate::model::digest::Digest;
use crate::model::env::{
    CCACHE_VARIABLE, DISTCC_VARIABLE, EPOCH, EPOCH_VARIABLE, Environment, JOB_COUNTS, NINJA_OPTIONS_VARIABLE, Origin,
    Variable, Variables, is_input,
};
use crate::model::input::{Input, Inputs};
use crate::model::secrets::{is_secret, is_secret_name};
use crate::model::step::Action;
use crate::python::PARALLEL_VARIABLE;
use crate::resolve::Resolved;
use crate::toolchain::downloaded::Downloaded;
use crate::toolchain::layout::Layout;
use crate::toolchain::rocm::PLATFORM_VARIABLE;
use crate::toolchain::{self, Toolkit};
use crate::workspace::layout::{COMPILER_CACHE, ComponentDir};

/// Variables that every step gets, so that builds are alike on every host.
const FIXED: &[(&str, &str)] = &[
    ("LC_ALL", "C.UTF-8"),
    ("TZ", "UTC"),
    (EPOCH_VARIABLE, EPOCH),
    // An environment that uv made has no pip, and the host's must not install into the host's Python.
    ("PIP_REQUIRE_VIRTUALENV", "1"),
    ("PYTHONHASHSEED", "0"),
    ("PYTHONNOUSERSITE", "1"),
    ("PYTHONUNBUFFERED", "1"),
];

/// Where a private prefix has what each search path is for.
const PREFIX_FOLDERS: &[(&str, &str)] = &[
    ("CMAKE_PREFIX_PATH", ""),
    ("PATH", "/bin"),
    ("CPATH", "/include"),
    ("LIBRARY_PATH", "/lib"),
    ("LD_LIBRARY_PATH", "/lib"),
    ("PKG_CONFIG_PATH", "/lib/pkgconfig"),
];

/// For a tool that works on the source alone, and must not depend on the build's settings.
pub fn for_source(build: &Resolved, dir: &ComponentDir) -> Environment {
    let mut env = base(build, dir);
    env.prepend("PATH", dir.venv().join("bin"));
    env
}

/// For using an installed wheel, with the user's variables alone.
pub fn for_use(build: &Resolved, component: &Component) -> Environment {
    let mut env = base(build, &build.folders.component(&component.name));
    set_layers(&mut env, build, component);
    env
}

/// For using a wheel while the libraries that it needs are still in the toolkit and in components' prefixes.
pub fn for_check(build: &Resolved, unit: &Unit) -> Environment {
    let mut env = for_use(build, unit.component);
    with_toolkit_libraries(build, &mut env);
    for other in unit.needs.iter().chain([unit]).filter(|other| other.installs()) {
        env.prepend("LD_LIBRARY_PATH", other.dir.prefix().join("lib"));
    }
    env
}

/// Lets a build import the wheels that it needs, as their own checks did. Their `RUNPATH` names no toolkit.
pub fn with_libraries_of_needs(build: &Resolved, unit: &Unit, env: &mut Environment) -> Vec<Action> {
    if !unit.needs.iter().any(Unit::has_wheels) {
        return Vec::new();
    }
    let folder = unit.dir.libraries();
    with_toolkit_libraries(build, env);
    let stubs = with_driver_stubs(build, env, &folder);
    let downloaded = with_toolchain_libraries(build, Downloaded::own_libraries, env, &folder);
    [vec![Action::Empty { path: folder }], stubs, downloaded].concat()
}

fn with_toolkit_libraries(build: &Resolved, env: &mut Environment) {
    for folder in build.toolkit.iter().flat_map(Toolkit::run_time_libraries) {
        env.prepend("LD_LIBRARY_PATH", folder);
    }
}

/// On a host with no GPU driver, lets libraries load against the toolkit's stubs, through links in `folder`.
pub fn with_driver_stubs(build: &Resolved, env: &mut Environment, folder: &Utf8Path) -> Vec<Action> {
    let (Some(Toolkit::Cuda(cuda)), folder) = (&build.toolkit, folder.join("stubs")) else { return Vec::new() };
    if !cuda.stubs.is_empty() {
        env.prepend("LD_LIBRARY_PATH", &folder);
    }
    cuda.stubs.iter().map(|(soname, stub)| Action::Link { path: folder.join(soname), target: stub.clone() }).collect()
}

/// Lets a wheel load the libraries of the downloaded toolchain that `choose` gives, through links in `folder`.
pub fn with_toolchain_libraries(
    build: &Resolved,
    choose: fn(&Downloaded) -> BTreeMap<String, Utf8PathBuf>,
    env: &mut Environment,
    folder: &Utf8Path,
) -> Vec<Action> {
    let (Some(toolchain), folder) = (&build.provisioned.toolchain, folder.join("lib")) else { return Vec::new() };
    env.prepend("LD_LIBRARY_PATH", &folder);
    choose(toolchain).into_iter().map(|(name, target)| Action::Link { path: folder.join(name), target }).collect()
}

pub fn for_build(build: &Resolved, unit: &Unit, toolkit: &Layout) -> Environment {
    let (dir, mut env) = (&unit.dir, base(build, &unit.dir));
    env.set("TMPDIR", dir.temporary(), Origin::Wheelkiln);
    env.set("VIRTUAL_ENV", dir.venv(), Origin::Wheelkiln);
    env.set("WHEELKILN_PREFIX", dir.prefix(), Origin::Wheelkiln);
    set_speed(&mut env, build, dir);
    let of_toolkit = toolkit.variables.iter().map(|(name, path)| (*name, path.to_string()));
    for (name, value) in toolchain::target_variables(&build.target).into_iter().chain(of_toolkit) {
        env.set(name, value, Origin::Target);
    }
    set_layers(&mut env, build, unit.component);

    // What follows adds to the layers above, so that a profile's own PATH cannot hide the compiler wrappers.
    toolkit.search_paths.iter().for_each(|(name, folder)| env.prepend(name, folder));
    for need in unit.needs.iter().filter(|need| need.installs()) {
        for (name, folder) in PREFIX_FOLDERS {
            env.prepend(name, format!("{}{folder}", need.dir.prefix()));
        }
    }
    env.prepend("PATH", dir.venv().join("bin"));
    env.prepend("PATH", dir.wrappers());
    env.set_all(&unit.compilers.variables, Origin::Wheelkiln);
    env
}

/// For the doctor's compiles, which call the real compilers and need no work folder.
pub fn for_probe(build: &Resolved, component: &Component) -> Variables {
    let mut env = base(build, &build.folders.component(&component.name));
    if let Some(Toolkit::Rocm(rocm)) = &build.toolkit {
        env.set("ROCM_PATH", rocm.root.as_str(), Origin::Target);
        if let Some(folder) = &rocm.device_libraries {
            env.set("HIP_DEVICE_LIB_PATH", folder.as_str(), Origin::Target);
        }
    }
    let mut own = Environment::default();
    set_layers(&mut own, build, component);
    // What other components make is not there yet.
    let is_built = |value: &String| value.contains(build.folders.components().as_str());
    env.values().into_iter().chain(own.values().into_iter().filter(|(_, value)| !is_built(value))).collect()
}

fn set_layers(env: &mut Environment, build: &Resolved, component: &Component) {
    env.set_all(&build.profile.env, Origin::Profile);
    env.set_all(&component.env, Origin::Component);
    env.set_all(&build.overrides, Origin::CommandLine);
    env.remove_if_empty(EPOCH_VARIABLE);
}

fn base(build: &Resolved, dir: &ComponentDir) -> Environment {
    let mut env = Environment::default();
    env.set_all(&build.shell, Origin::Shell);
    env.set_all(&build.modules.variables, Origin::Module);
    for (name, value) in FIXED {
        env.set(name, *value, Origin::Wheelkiln);
    }
    // A source with no repository must not take the one around the work folder for its own.
    env.set("GIT_CEILING_DIRECTORIES", dir.0.as_str(), Origin::Wheelkiln);
    if let Some(Toolkit::Rocm(rocm)) = &build.toolkit
        && let Some(platform) = rocm.platform()
    {
        env.set(PLATFORM_VARIABLE, platform, Origin::Wheelkiln);
    }
    env
}

fn set_speed(env: &mut Environment, build: &Resolved, dir: &ComponentDir) {
    let budget = build.budget;
    let jobs = budget.lookahead;
    for name in JOB_COUNTS {
        env.set(name, jobs.to_string(), Origin::Budget);
    }
    // rustc has no wrapper, so the governor cannot hold it back.
    env.set("CARGO_BUILD_JOBS", budget.unwatched_jobs.to_string(), Origin::Budget);
    env.set("MAKEFLAGS", format!("-j{jobs}{}", if build.switches.keep_going { " -k" } else { "" }), Origin::Budget);
    // Some extensions would give each nvcc four threads.
    env.set("NVCC_THREADS", "1", Origin::Budget);
    // A `-j` on ninja's command line comes later, and wins.
    let options = format!("-j{jobs}{}", if build.switches.keep_going { " -k0" } else { "" });
    env.set(NINJA_OPTIONS_VARIABLE, options, Origin::Budget);
    // Many projects put any ccache that they find before the compiler, and so before the launcher.
    env.set("CCACHE_DISABLE", "1", Origin::Wheelkiln);
    // torch would take sccache too, whose server compiles outside the build's process group.
    env.set("TORCH_NO_COMPILER_WRAPPER", "1", Origin::Wheelkiln);
    // torch's own table of compilers refuses some that nvcc takes. The doctor asks nvcc itself.
    env.set("TORCH_DONT_CHECK_COMPILER_ABI", "1", Origin::Wheelkiln);
    if let Some(distcc) = build.programs.distcc.as_ref().filter(|_| !build.servers.is_empty()) {
        env.set(DISTCC_VARIABLE, distcc.as_str(), Origin::Wheelkiln);
    }
    if let Some(ccache) = &build.programs.ccache {
        env.set(CCACHE_VARIABLE, ccache.as_str(), Origin::Wheelkiln);
        env.set("CCACHE_DIR", build.folders.cache.join(COMPILER_CACHE), Origin::Wheelkiln);
        env.set("CCACHE_MAXSIZE", "20G", Origin::Wheelkiln);
        if build.is_cache_read_only {
            env.set("CCACHE_READONLY", "1", Origin::Wheelkiln);
            env.set("CCACHE_NOSTATS", "1", Origin::Wheelkiln);
            env.set("CCACHE_TEMPDIR", dir.temporary(), Origin::Wheelkiln);
        }
    }
}

/// A build's variables, with job counts that are safe where no governor runs.
pub fn without_governor(env: &Environment, budget: Budget) -> Variables {
    let (high, safe) = (budget.lookahead.to_string(), budget.unwatched_jobs.to_string());
    let value = |name, variable: &Variable| {
        let is_count = variable.origin == Origin::Budget
            && (JOB_COUNTS.contains(&name) || matches!(name, "MAKEFLAGS" | NINJA_OPTIONS_VARIABLE));
        if is_count { variable.value.replace(&high, &safe) } else { variable.value.clone() }
    };
    let kept = env.iter().filter(|(name, _)| *name != PARALLEL_VARIABLE);
    kept.map(|(name, variable)| (name.to_owned(), value(name, variable))).collect()
}

/// The variables whose change makes a step run again.
pub fn inputs(env: &Environment, modules: &Modules) -> Inputs {
    let names = Some(modules.names.join(" ")).filter(|names| !names.is_empty());
    let is_incidental = |name: &str, origin| {
        (shell::is_incidental(name) || name == PLATFORM_VARIABLE) && matches!(origin, Origin::Shell | Origin::Wheelkiln)
    };
    env.iter()
        .filter(|(name, variable)| is_input(name) && !is_incidental(name, variable.origin))
        // The digest of what the modules set covers these.
        .filter(|(name, variable)| variable.origin != Origin::Module || !is_secret_name(name))
        .map(|(name, Variable { value, .. })| {
            (Input::variable(name), if is_secret(name, value) { Digest::of(value).to_string() } else { value.clone() })
        })
        .chain(modules.identity.iter().map(|identity| (Input::ModuleVariables, identity.to_string())))
        .chain(names.map(|names| (Input::Modules, names)))
        .collect()
}
