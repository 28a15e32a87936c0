//! Chooses between gcc and clang for the components whose profile has a `compiler` table.
//!
//! The choice becomes the component's `CC`, `CXX`, flags and precompiled headers. So the record holds it, and
//! `reproduce` never chooses again.

use pep440_rs::Version;

use super::draft::BuildKind;
use super::request::Purpose;
use super::surveyor::Surveyor;
use crate::error::{Error, Lack, Result};
use crate::model::compiler::{CompilerChoice, CudaClang, Preference};
use crate::model::component::Component;
use crate::model::env::Variables;
use crate::model::profile::Profile;
use crate::model::record::LockFile;
use crate::toolchain::clang::{self, Clang};
use crate::toolchain::probe::Prober;
use crate::toolchain::{Toolkit, clang_probe, programs};
use crate::workspace::last_build::LastBuild;
use crate::workspace::layout::PROBE_RESULTS;

const COMPILER_VARIABLES: [&str; 2] = ["CC", "CXX"];

/// `inherited` holds the variables that a build takes from the shell and from modules.
pub fn choose(
    surveyor: &mut Surveyor,
    profile: &mut Profile,
    inherited: &Variables,
    lock: Option<&LockFile>,
    toolkit: Option<&Toolkit>,
) -> Result<()> {
    let mut narrowed = profile.clone();
    surveyor.draft.apply_source_and_only(&mut narrowed)?;
    let is_built = |name: &str| narrowed.components.iter().any(|other| other.name == name && other.compiles());
    let (mut exported, mut with_clang) = (None, Vec::new());
    for component in profile.components.iter_mut().filter(|component| is_built(&component.name)) {
        let Some(choice) = component.compiler.clone() else { continue };
        let layers = [inherited, &profile.env, &component.env, &surveyor.request.env];
        let mut settings: Variables = layers.into_iter().flat_map(Clone::clone).collect();
        if !names_compiler(&settings) && choice.preference == Preference::Auto {
            let exported = exported.get_or_insert_with(|| exported_compilers(surveyor));
            component.env.extend(exported.clone());
            settings.extend(exported.clone());
        }

        let is_own = names_compiler(&settings);
        let is_auto = !is_own && choice.preference == Preference::Auto;
        let clang = if is_own {
            own_clang(surveyor, &choice, &settings, toolkit)?
        } else if let Some(reason) = reason_for_gcc(surveyor, component, &choice, lock, &with_clang).filter(|_| is_auto)
        {
            surveyor.found.warnings.push(format!("{} is built with gcc, as {reason}", component.name));
            None
        } else {
            chosen_clang(surveyor, &component.name, &choice, &settings, toolkit)?
        };
        if clang.is_none() && !settings.get("CXX").is_some_and(|cxx| cxx.contains("clang")) {
            add_flags(component, &choice.gcc_flags, &settings);
        }
        let defaults = match clang {
            Some(clang) => {
                with_clang.push(component.name.clone());
                component.flags = clang.flags(choice.needs_openmp);
                component.precompile.splice(..0, choice.precompile);
                Some([clang.cc, clang.cxx]).filter(|_| !is_own)
            }
            None => choice.gcc.map(|version| [format!("gcc-{version}"), format!("g++-{version}")]),
        };
        let defaults = COMPILER_VARIABLES.map(str::to_owned).into_iter().zip(defaults.into_iter().flatten());
        component.env.extend(defaults.filter(|(name, _)| !settings.contains_key(name)));
    }
    Ok(())
}

fn add_flags(component: &mut Component, flags: &[String], settings: &Variables) {
    for name in ["CFLAGS", "CXXFLAGS"].into_iter().filter(|_| !flags.is_empty()) {
        let all: Vec<_> = flags.iter().chain(settings.get(name)).map(String::as_str).collect();
        component.env.insert(name.to_owned(), all.join(" "));
    }
}

/// Why `auto` must not take clang, even where the host has a suitable one.
fn reason_for_gcc(
    surveyor: &Surveyor,
    component: &Component,
    choice: &CompilerChoice,
    lock: Option<&LockFile>,
    with_clang: &[String],
) -> Option<String> {
    let dir = surveyor.request.folders.component(&component.name);
    if let Some(locked) = lock.and_then(|lock| lock.record(&component.name)) {
        return locked.component.recipe.flags.is_empty().then(|| "the lock says".into());
    }
    // Hours of compiling must not be thrown away because clang has been installed.
    if choice.clang.is_some() && LastBuild::load(&dir).ok().flatten().is_some_and(|last| last.used_gcc_by_default()) {
        return Some("it was before in this work folder; --set compiler=clang starts again with clang".into());
    }
    let other = component.needs.iter().find(|need| choice.needs_openmp && !with_clang.contains(need))?;
    Some(format!("it must share the OpenMP runtime of {other}, which is not built with clang here"))
}

/// Cluster modules export vendors' compilers that PyTorch cannot be built with, so only gcc and clang are taken.
fn exported_compilers(surveyor: &mut Surveyor) -> Variables {
    let is_usual = |command: &String| {
        command.split([' ', '/', '-']).any(|word| matches!(word, "cc" | "c++" | "gcc" | "g++" | "clang" | "clang++"))
    };
    if !COMPILER_VARIABLES.iter().filter_map(|name| surveyor.exported.get(*name)).all(is_usual) {
        return Variables::new();
    }
    let taken = |name: &str| Some((name.to_owned(), surveyor.take_exported(&[name], &format!("--env {name}"))?));
    COMPILER_VARIABLES.into_iter().filter_map(taken).collect()
}

/// The user's own `CXX`, if it is a clang that can take the flags and headers.
fn own_clang(
    surveyor: &mut Surveyor,
    choice: &CompilerChoice,
    settings: &Variables,
    toolkit: Option<&Toolkit>,
) -> Result<Option<Clang>> {
    if choice.preference != Preference::Auto {
        surveyor.found.warnings.push("CC or CXX is set, and wins over the choice of `compiler`".into());
    }
    let named =
        settings.get("CXX").filter(|_| surveyor.purpose != Purpose::Script && choice.preference != Preference::Gcc);
    let Some(clang) = named.and_then(|cxx| Clang::named(cxx, &settings["PATH"])) else { return Ok(None) };
    Ok(fault(surveyor, &clang, choice, settings, toolkit)?.is_none().then_some(clang))
}

/// The clang to build with, or `None` for gcc.
fn chosen_clang(
    surveyor: &mut Surveyor,
    name: &str,
    choice: &CompilerChoice,
    settings: &Variables,
    toolkit: Option<&Toolkit>,
) -> Result<Option<Clang>> {
    match (choice.preference, surveyor.purpose) {
        (Preference::Clang, Purpose::Script) => {
            return Err(Error::input("a script has no launcher to give clang its flags and precompiled headers")
                .help("use --set compiler=gcc, or name a compiler with --env CC=clang --env CXX=clang++"));
        }
        (Preference::Gcc, _) | (_, Purpose::Script) => return Ok(None),
        (Preference::Auto, _) if choice.clang.is_none() => return Ok(None),
        _ => {}
    }
    let found = suitable_clang(surveyor, choice, settings, toolkit)?;
    // A compiler with a sysroot cannot link the libraries of the host's ROCm into a program.
    if found.is_err() && (choice.preference == Preference::Clang || !matches!(toolkit, Some(Toolkit::Rocm(_)))) {
        surveyor.found.wanted_clang = surveyor.found.wanted_clang.take().or(choice.clang.clone());
    }
    match found {
        Ok(clang) => {
            if !is_known_to_work(choice, &clang) {
                surveyor.found.warnings.push(format!("this {name} is not known to build with clang {}", clang.version));
            }
            return Ok(Some(clang));
        }
        Err(reason) if choice.preference == Preference::Clang => {
            let error = Error::host(format!("clang was asked for, but {reason}")).lacks(Lack::Program("clang"));
            surveyor.needed_by::<()>(Purpose::Script, Err(error.help("install it, or use --set compiler=gcc")))?;
        }
        Err(reason) => {
            let saves = choice.saves.as_deref().unwrap_or("time");
            surveyor.found.warnings.push(format!("{name} is built with gcc: clang would save {saves}, but {reason}"));
        }
    }
    Ok(None)
}

/// The newest clang that suits the source and works here, or the reason why there is none.
fn suitable_clang(
    surveyor: &Surveyor,
    choice: &CompilerChoice,
    settings: &Variables,
    toolkit: Option<&Toolkit>,
) -> Result<Result<Clang, String>> {
    let (mut candidates, others): (Vec<_>, Vec<_>) =
        Clang::all(&settings["PATH"]).into_iter().partition(|clang| is_known_to_work(choice, clang));
    let wanted = choice.clang.as_ref().map_or("clang".to_owned(), |versions| format!("clang {versions}"));
    let absent = match others.first() {
        Some(other) => format!("it needs {wanted}, and this host has clang {}", other.version),
        None => format!("there is no {wanted} on PATH"),
    };
    if choice.preference == Preference::Clang {
        candidates.extend(others);
    }

    let mut first_fault = None;
    for clang in candidates {
        match fault(surveyor, &clang, choice, settings, toolkit)? {
            Some(fault) => first_fault.get_or_insert(format!("{} does not work here: {fault}", clang.cxx)),
            None => return Ok(Ok(clang)),
        };
    }
    Ok(Err(first_fault.unwrap_or(absent)))
}

fn fault(
    surveyor: &Surveyor,
    clang: &Clang,
    choice: &CompilerChoice,
    settings: &Variables,
    toolkit: Option<&Toolkit>,
) -> Result<Option<String>> {
    let toolchain = [programs::identity(&clang.program), toolkit.map(Toolkit::identity).unwrap_or_default()];
    // The probe refuses an OpenMP library in the home folder, but `install` copies that of a downloaded clang.
    let is_downloaded = surveyor.provisioned.toolchain.as_ref().is_some_and(|own| clang.program.starts_with(&own.root));
    let mut env = settings.clone();
    env.retain(|name, _| name != "HOME" || !is_downloaded);
    let prober = Prober {
        results: surveyor.request.folders.cache.join(PROBE_RESULTS),
        may_write: surveyor.purpose == Purpose::Build,
        env: &env,
        toolchain: &toolchain.join("; "),
    };
    clang_probe::fault(&prober, clang, &clang.flags(choice.needs_openmp), toolkit)
}

/// The clang of `--clang-cuda`.
pub fn for_cuda(kind: BuildKind, toolkit: Option<&Toolkit>, search_path: &str) -> Result<Option<CudaClang>> {
    if !matches!(kind, BuildKind::Editable { clang_cuda: true, .. }) {
        return Ok(None);
    }
    let Some(Toolkit::Cuda(cuda)) = toolkit else {
        return Err(Error::input("--clang-cuda is for a build for CUDA").help("leave it out"));
    };
    let oldest = clang::oldest_for_cuda(cuda.version.0);
    let Some(clang) = Clang::all(search_path).into_iter().find(|clang| clang.version >= oldest) else {
        let message =
            format!("--clang-cuda needs clang {oldest} or later for CUDA {}, and PATH has none", cuda.version.0);
        return Err(Error::host(message).help("install it, or leave the option out"));
    };
    let (identity, flags) = (programs::identity(&clang.program), clang.flags(false).compile);
    Ok(Some(CudaClang { program: clang.program, identity, flags }))
}

pub fn names_compiler(settings: &Variables) -> bool {
    COMPILER_VARIABLES.iter().any(|name| settings.contains_key(*name))
}

fn is_known_to_work(choice: &CompilerChoice, clang: &Clang) -> bool {
    choice.clang.as_ref().is_some_and(|versions| versions.contains(&Version::new([u64::from(clang.version)])))
}
