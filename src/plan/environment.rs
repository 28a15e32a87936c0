//! The clean environment of a build step, and the part of it that decides the result.

use super::layout::{COMPILER_CACHE, Home};
use super::{Context, builders, toolkit};
use crate::host::Toolkit;
use crate::host::shell::INCIDENTAL;
use crate::model::budget::Budget;
use crate::model::component::Component;
use crate::model::env::{Environment, Origin, Variable, Variables};
use crate::model::launch::{CCACHE_VARIABLE, DISTCC_VARIABLE};
use crate::model::secrets::is_secret_name;
use crate::model::step::Inputs;
use crate::python::PARALLEL_VARIABLE;

/// The stand-in for ninja adds these options.
pub const NINJA_OPTIONS_VARIABLE: &str = "WHEELKILN_NINJA_OPTIONS";

/// The names under which upstream reads a count of compiles, besides `MAKEFLAGS`.
const JOB_COUNTS: &[&str] =
    &["MAX_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL", "MAX_CONCURRENCY", "NPY_NUM_BUILD_JOBS", "MESON_NUM_PROCESSES"];
/// With those above and ccache's own, these change how a build goes and not what it makes.
const NO_INPUTS: &[&str] = &[
    "PIP_REQUIRE_VIRTUALENV",
    "MAKEFLAGS",
    "CARGO_BUILD_JOBS",
    "NVCC_THREADS",
    NINJA_OPTIONS_VARIABLE,
    CCACHE_VARIABLE,
    DISTCC_VARIABLE,
];

const STEADY: &[(&str, &str)] = &[
    ("LC_ALL", "C.UTF-8"),
    ("TZ", "UTC"),
    // The start of 1980, the earliest time that a zip archive can hold.
    ("SOURCE_DATE_EPOCH", "315532800"),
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
pub fn for_source(context: &Context, home: &Home) -> Environment {
    let mut env = base(context, home);
    env.prepend("PATH", home.venv().join("bin"));
    env
}

/// For using a wheel: it has the user's variables and finds the GPU's runtime, but no more.
pub fn for_use(context: &Context, component: &Component, home: &Home) -> Environment {
    let mut env = base(context, home);
    set_layers(&mut env, context, component);
    if let Some(libraries) = toolkit::run_time_libraries(context) {
        env.prepend("LD_LIBRARY_PATH", libraries);
    }
    env
}

/// For trying a wheel that is not installed with its private prefixes.
pub fn for_check(context: &Context, component: &Component, home: &Home) -> Environment {
    let mut env = for_use(context, component, home);
    for installer in context
        .profile
        .all_needs(component)
        .into_iter()
        .chain([component])
        .filter(|other| builders::installs(context, other))
    {
        env.prepend("LD_LIBRARY_PATH", context.folders.home(&installer.name).prefix().join("lib"));
    }
    env
}

pub fn for_build(context: &Context, component: &Component, home: &Home) -> Environment {
    let mut env = base(context, home);
    env.set("TMPDIR", home.temporary(), Origin::Wheelkiln);
    env.set("VIRTUAL_ENV", home.venv(), Origin::Wheelkiln);
    env.set("WHEELKILN_PREFIX", home.prefix(), Origin::Wheelkiln);
    set_pace(&mut env, context, home);
    toolkit::set_variables(&mut env, context, component, home);
    set_layers(&mut env, context, component);

    // What follows adds to the layers above, so that a profile's own PATH cannot hide the launcher.
    toolkit::add_search_paths(&mut env, context, home);
    for need in context.profile.all_needs(component).into_iter().filter(|need| builders::installs(context, need)) {
        for (name, folder) in PREFIX_FOLDERS {
            env.prepend(name, format!("{}{folder}", context.folders.home(&need.name).prefix()));
        }
    }
    env.prepend("PATH", home.venv().join("bin"));
    if !context.is_script() {
        env.prepend("PATH", home.stand_ins());
        env.set_all(&context.facts(component).compilers.variables, Origin::Wheelkiln);
    }
    env
}

/// For the doctor's compiles, which call the real compilers and need no work folder.
pub fn for_probe(context: &Context, component: &Component) -> Variables {
    let mut env = base(context, &context.folders.home(&component.name));
    if let Some(Toolkit::Rocm(rocm)) = &context.toolkit {
        env.set("ROCM_PATH", rocm.root.as_str(), Origin::Target);
        if let Some(folder) = &rocm.device_libraries {
            env.set("HIP_DEVICE_LIB_PATH", folder.as_str(), Origin::Target);
        }
    }
    let mut own = Environment::default();
    set_layers(&mut own, context, component);
    // What other components make is not there yet.
    let is_built = |value: &String| value.contains(context.folders.components().as_str());
    env.values().into_iter().chain(own.values().into_iter().filter(|(_, value)| !is_built(value))).collect()
}

fn set_layers(env: &mut Environment, context: &Context, component: &Component) {
    env.set_all(&context.profile.env, Origin::Profile);
    env.set_all(&component.env, Origin::Component);
    env.set_all(&context.overrides, Origin::CommandLine);
}

fn base(context: &Context, home: &Home) -> Environment {
    let mut env = Environment::default();
    env.set_all(&context.shell, Origin::Shell);
    env.set_all(&context.modules.variables, Origin::Module);
    for (name, value) in STEADY {
        env.set(name, *value, Origin::Wheelkiln);
    }
    // A source with no repository must not take the one around the work folder for its own.
    env.set("GIT_CEILING_DIRECTORIES", home.0.as_str(), Origin::Wheelkiln);
    env
}

fn set_pace(env: &mut Environment, context: &Context, home: &Home) {
    let budget = context.budget;
    let jobs = if context.is_script() { budget.unwatched_jobs } else { budget.lookahead };
    for name in JOB_COUNTS {
        env.set(name, jobs.to_string(), Origin::Budget);
    }
    // rustc passes no launcher.
    env.set("CARGO_BUILD_JOBS", budget.unwatched_jobs.to_string(), Origin::Budget);
    env.set("MAKEFLAGS", format!("-j{jobs}{}", if context.keep_going { " -k" } else { "" }), Origin::Budget);
    // flash-attention would multiply the jobs by four.
    env.set("NVCC_THREADS", "1", Origin::Budget);
    if context.is_script() {
        return;
    }
    // A `-j` on ninja's command line comes later, and wins.
    let options = format!("-j{jobs}{}", if context.keep_going { " -k0" } else { "" });
    env.set(NINJA_OPTIONS_VARIABLE, options, Origin::Budget);
    // Many projects put any ccache that they find before the compiler, and so before the launcher.
    env.set("CCACHE_DISABLE", "1", Origin::Wheelkiln);
    if let Some(distcc) = context.programs.distcc.as_ref().filter(|_| !context.servers.is_empty()) {
        env.set(DISTCC_VARIABLE, distcc.as_str(), Origin::Wheelkiln);
    }
    if let Some(ccache) = &context.programs.ccache {
        env.set(CCACHE_VARIABLE, ccache.as_str(), Origin::Wheelkiln);
        env.set("CCACHE_DIR", context.folders.cache.join(COMPILER_CACHE), Origin::Wheelkiln);
        env.set("CCACHE_MAXSIZE", "20G", Origin::Wheelkiln);
        if context.is_cache_read_only {
            env.set("CCACHE_READONLY", "1", Origin::Wheelkiln);
            env.set("CCACHE_NOSTATS", "1", Origin::Wheelkiln);
            env.set("CCACHE_TEMPDIR", home.temporary(), Origin::Wheelkiln);
        }
    }
}

/// A build's variables, with job counts that are safe where no driver runs.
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

/// Whether a variable can change what is built, and not only how fast.
pub fn is_input(name: &str) -> bool {
    !JOB_COUNTS.contains(&name) && !NO_INPUTS.contains(&name) && !name.starts_with("CCACHE_")
}

/// The variables whose change makes a step run again.
pub fn inputs(env: &Environment, context: &Context) -> Inputs {
    let modules = Some(context.modules.names.join(" ")).filter(|names| !names.is_empty());
    let is_incidental =
        |name: &str, origin| INCIDENTAL.contains(&name) && matches!(origin, Origin::Shell | Origin::Wheelkiln);
    env.iter()
        .filter(|(name, variable)| is_input(name) && !is_secret_name(name) && !is_incidental(name, variable.origin))
        .map(|(name, variable)| (format!("${name}"), variable.value.clone()))
        .chain(
            context.modules.identity.iter().map(|identity| ("what the modules set".to_owned(), identity.to_string())),
        )
        .chain(modules.map(|names| ("the modules".to_owned(), names)))
        .chain(context.toolkit.as_ref().map(|toolkit| ("the GPU toolkit".to_owned(), toolkit.identity())))
        .collect()
}
