//! The step that gives a component its record, and its wheels their final bytes.

use std::env::consts::ARCH;

use camino::{Utf8Path, Utf8PathBuf};

use super::installer::Installer;
use super::unit::Unit;
use super::{builders, environment, layer};
use crate::model::digest::Digest;
use crate::model::env::Environment;
use crate::model::input::Input;
use crate::model::packages::KNOWN;
use crate::model::record;
use crate::model::source::Source;
use crate::model::step::{Action, Arg, DraftRecord, Output, Phase, Step};
use crate::model::tools::Tool;
use crate::resolve::Resolved;
use crate::sys::files;
use crate::toolchain::downloaded::Downloaded;

/// Patterns for the GPU runtime's libraries, which must be the host's own. `--repair` leaves them out.
const TOOLKIT_LIBRARIES: &str = "libcuda* libcublas* libcudnn* libcufft* libcufile* libcupti* libcurand* libcusolver* \
                                 libcusparse* libnccl* libnv* libamd* libhip* libhsa* libroc* librccl* libMIOpen*";
/// A script may leave no wheel, and auditwheel refuses a wheel that has no library.
const REPAIR_SCRIPT: &str = r#"mkdir out; shopt -s nullglob
for wheel in in/*.whl; do
    if [[ $wheel == *-any.whl ]]; then cp "$wheel" out; else auditwheel repair --wheel-dir out "$@" "$wheel"; fi
done"#;

/// `repair` is given with `--repair`, and holds what auditwheel is installed and run with.
pub fn step(build: &Resolved, unit: &Unit, draft: DraftRecord, repair: Option<(&Installer, &Environment)>) -> Step {
    let (component, dir, mut from) = (unit.component, &unit.dir, unit.dir.built());
    let local = local_folders(build);
    let mut step = unit.step(Phase::Repack, Output::Products { wheels: dir.wheels(), prefix: dir.prefix() });
    step.input(Input::Record, Digest::of(record::to_json(&draft.record)));
    if let Some((installer, env)) = repair.filter(|_| component.has_tree() && unit.has_wheels()) {
        step.actions = repair_actions(build, unit, installer, env.clone());
        from = dir.repair().join("out");
    }
    if matches!(component.source, Source::Published(_)) {
        step.actions.extend([Action::Empty { path: dir.built() }, Action::Empty { path: dir.prefix() }]);
    } else {
        unit.follow(&mut step, Input::Wheel, Phase::Build);
    }
    if component.has_tree() {
        step.input(Input::Compiler, &unit.compilers.identity);
        // The record has the versions of the user's packages that the build was seen to use.
        step.inputs.extend(layer::all_packages(unit));
        unit.follow(&mut step, Input::Packages, Phase::Environment);
    }
    if matches!(component.source, Source::Remote(_)) {
        unit.follow(&mut step, Input::FetchedState, Phase::Fetch);
    }
    unit.follow_needs(&mut step);
    step.actions.push(Action::Repack { from, to: dir.wheels(), local, record: Some(draft.into()) });
    step
}

/// The step that takes a wheel from the cache, with the record that it holds.
pub fn take_cached(unit: &Unit, wheel: &Utf8Path, draft: DraftRecord) -> Step {
    let dir = &unit.dir;
    let mut step = unit.step(Phase::Repack, Output::Products { wheels: dir.wheels(), prefix: dir.prefix() });
    step.input(Input::Wheel, wheel);
    let from = files::parent(wheel).to_owned();
    step.actions.push(Action::Repack { from, to: dir.wheels(), local: Vec::new(), record: Some(draft.into()) });
    step
}

/// The wheels are repacked before auditwheel too, since it keeps their libraries' build ids.
fn repair_actions(build: &Resolved, unit: &Unit, installer: &Installer, mut env: Environment) -> Vec<Action> {
    let folder = unit.dir.repair();
    let installer = installer.with_venv(folder.join("venv"));
    env.prepend("PATH", folder.join("venv/bin"));
    let in_other_wheels = KNOWN.package.values().flat_map(|package| &package.libraries).map(String::as_str);
    let options = TOOLKIT_LIBRARIES.split(' ').chain(in_other_wheels).map(|pattern| format!("--exclude={pattern}"));
    let mut actions = vec![Action::Empty { path: folder.clone() }];
    // The host's copy of a library may need a later glibc than the toolchain's.
    actions.extend(environment::with_toolchain_libraries(build, Downloaded::libraries, &mut env, &folder));
    // With a platform, auditwheel refuses a wheel that needs a later glibc or libstdc++ than the user asked for.
    let pins = build.provisioned.toolchain.as_ref().map(|toolchain| &toolchain.pins);
    let glibc = pins.filter(|pins| pins.uses(Tool::Glibc)).and_then(|pins| pins.version(Tool::Glibc));
    let platform = glibc.map(|version| format!("--plat=manylinux_{}_{ARCH}", version.to_string().replace('.', "_")));
    let way_out = if platform.is_some() {
        "choose an earlier gcc or a later glibc with --tool"
    } else {
        "build without --repair"
    };
    let auditwheel = builders::bash(REPAIR_SCRIPT, &folder).args(["repair"]).args(options).args(platform).env(&env);

    actions.extend(installer.create());
    actions.extend([
        installer.install(repair_requirements(unit), "--repair needs these packages: check the package index"),
        Action::Repack { from: unit.dir.built(), to: folder.join("in"), local: local_folders(build), record: None },
        Action::Run(auditwheel.help(format!("auditwheel cannot make a manylinux wheel of it; {way_out}"))),
    ]);
    actions
}

pub fn repair_requirements(unit: &Unit) -> Vec<Arg> {
    let pinned = unit.pinned.into_iter().flat_map(|built| record::requirements(&built.repair_packages));
    ["auditwheel>=6.4".to_owned(), "patchelf".to_owned()].into_iter().chain(pinned).map(Arg::from).collect()
}

/// The folders of this host that must not stay in a library's `RUNPATH`.
fn local_folders(build: &Resolved) -> Vec<Utf8PathBuf> {
    let python = files::parent(files::parent(&build.python.executable));
    let users_home = build.shell.get("HOME").map(|path| Utf8PathBuf::from(path.trim_end_matches('/')));
    let toolchain = build.provisioned.toolchain.as_ref().map(|toolchain| toolchain.root.clone());
    let folders = [build.folders.work.clone(), python.to_owned()].into_iter().chain(users_home).chain(toolchain);
    folders.filter(|folder| folder.is_absolute() && !["/", "/usr", "/usr/local"].contains(&folder.as_str())).collect()
}
