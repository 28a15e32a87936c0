//! The step that a wheel must pass before it is published.

use camino::Utf8Path;
use serde_json::json;

use super::installer::{self, Installer};
use super::stage::Stage;
use super::unit::Unit;
use super::{builders, environment, layer, toolkit};
use crate::model::against::TORCH;
use crate::model::arch::Gpu;
use crate::model::companions;
use crate::model::component::{GpuCode, Imports};
use crate::model::env::{Environment, Origin};
use crate::model::feature::Feature;
use crate::model::input::Input;
use crate::model::step::{Action, Arg, Command, Output, Phase, Step};
use crate::python::{FEATURES_SCRIPT, IMPORTS_SCRIPT};
use crate::resolve::{Adding, BuildEnv, Resolved};
use crate::toolchain::downloaded::Downloaded;

/// `None` if there is nothing to check.
pub fn step(build: &Resolved, unit: &Unit, mut env: Environment, installer: &Installer) -> Option<Step> {
    let (checks, folder, wheels) = (&unit.component.check, unit.dir.check(), unit.dir.wheels());
    let (target, gpus) = (&build.target, &build.gpus);
    let mut tools = environment::with_driver_stubs(build, &mut env, &folder);
    tools.extend(environment::with_toolchain_libraries(build, Downloaded::own_libraries, &mut env, &folder));
    env.set("TMPDIR", folder.as_str(), Origin::Wheelkiln);
    env.prepend("PATH", folder.join("venv/bin"));
    if let BuildEnv::Over(against) = unit.env {
        env.append("PATH", against.root.join("bin"));
    }
    tools.extend(toolkit::for_check(build, unit.component, &mut env, &folder));
    let python = Command::new([folder.join("venv/bin/python").as_str(), "-I"], &folder);
    let test = |command: Command, failure: &str| {
        let help =
            format!("the wheel {failure}, so it was not published; it is in {wheels}, and installed in {folder}/venv");
        command.env(&env).help(help)
    };

    // `fetch` cannot see what a wheel requires only in its `setup.py`, which is no reason to refuse the wheel.
    let is_layer = unit.env.is_layer();
    let is_lenient = build.switches.offline && !is_layer && matches!(&checks.imports, Imports::FromWheel);
    let modules: Vec<Arg> = match &checks.imports {
        Imports::Named(names) => names.iter().map(Arg::from).collect(),
        Imports::FromWheel if is_lenient => vec!["--offline".into(), Arg::WheelsIn(wheels.clone())],
        Imports::FromWheel => vec![Arg::WheelsIn(wheels.clone())],
    };
    // An extension finds torch's libraries only once torch has loaded them.
    let first = (is_layer && unit.component.extends_torch()).then_some(TORCH);
    let dependencies = matches!(unit.env, BuildEnv::Over(_)).then(|| format!("@{folder}/imports.txt"));
    let mut import = python.clone().args([folder.join("imports.py")]);
    // The install imports it again, and is undone if that fails. Only a new wheel must also be kept from the cache.
    if build.switches.adding == Some(Adding::Package) && !unit.is_built() {
        import = import.args(["--only-with-dependencies"]);
    }
    let import = import.args(first);
    let import = (!modules.is_empty()).then(|| import.args(modules).args(dependencies));
    let mut tests = Vec::from_iter(
        import.map(|command| test(command, "does not import (`check.imports` in a profile chooses the modules)")),
    );
    tests.extend(checks.commands.iter().map(|code| test(builders::bash(code, &folder), "failed a check")));

    let features = &unit.component.features;
    // A ready wheel is not refused for its features, and in `add` trying them would take a quarter of the time.
    if !features.is_empty() && (unit.is_built() || !is_layer) {
        let is_required = |feature: &Feature| feature.is_required && unit.is_built();
        let waivers: Vec<_> = features
            .iter()
            .filter(|feature| is_required(feature))
            .filter_map(|feature| feature.option(false))
            .collect();
        let waivers =
            if waivers.is_empty() { String::new() } else { format!(" (to waive one: {})", waivers.join(", ")) };
        let command = try_features(python.clone(), features, is_required, &unit.dir.features());
        tests.push(test(command, &format!("lacks a feature{waivers}")));
    }
    let (mut step, required) = (unit.step(Phase::Check, Output::Nothing), checks.gpu_code == GpuCode::Required);
    let holds_libraries = unit.in_place.is_none();
    if target.gpu != Gpu::None && checks.gpu_code != GpuCode::Unchecked && holds_libraries {
        step.input(Input::Targets, format!("{target}{}", if required { "" } else { ", if it has kernels" }));
        step.actions.push(Action::CheckGpuCode { wheels: wheels.clone(), arch: target.arch.clone(), required });
    }
    let has_gpu = gpus.iter().any(|gpu| target.arch.iter().any(|arch| arch.serves(gpu)));
    let skip = |why| Action::Note { message: format!("no kernel of {} was run: {why}", unit.component.name) };
    match &checks.kernel {
        _ if target.gpu == Gpu::None => {}
        Some(code) if has_gpu => tests.push(test(python.args(["-c", code]), "failed to run a kernel")),
        Some(_) => step.actions.push(skip("this machine has no GPU of its targets")),
        None => step.actions.extend(required.then(|| skip("the profile has no `check.kernel`"))),
    }
    // A dependency is imported in the check of the package that requires it, which it may well require in turn.
    let is_checked_later = build.switches.adding == Some(Adding::Dependency) && features.is_empty();
    if !is_checked_later && (!tests.is_empty() || is_layer) {
        step.actions.extend(tools);
        run_installed(build, unit, &mut step, tests, &installer.with_venv(folder.join("venv")), is_lenient);
    }
    unit.follow(&mut step, Input::Wheel, if holds_libraries { Phase::Repack } else { Phase::Build });
    unit.follow_needs(&mut step);
    (unit.has_wheels() && !step.actions.is_empty()).then_some(step)
}

/// The script must be in the command's folder. It writes what it finds to `found`.
pub fn try_features(
    python: Command,
    features: &[Feature],
    is_required: impl Fn(&Feature) -> bool,
    found: &Utf8Path,
) -> Command {
    let describe =
        |feature: &Feature| json!({ "name": feature.name, "check": feature.check, "required": is_required(feature) });
    python.args(["features.py", found.as_str(), &json!(features.iter().map(describe).collect::<Vec<_>>()).to_string()])
}

/// Runs `tests` with the wheel in a new environment, which is removed once they have passed.
fn run_installed(
    build: &Resolved,
    unit: &Unit,
    step: &mut Step,
    tests: Vec<Command>,
    installer: &Installer,
    is_lenient: bool,
) {
    let (folder, requires, wheels) = (unit.dir.check(), &unit.component.requires, unit.dir.wheels());
    let is_layer = unit.env.is_layer();
    // In a layer, the user's own packages are the constraints.
    let (constraints, file) = if is_layer {
        (String::new(), "check/venv/installed.txt")
    } else {
        (installer::constraints(requires), "check/constraints.txt")
    };
    // The path is relative, since uv splits this option's value at spaces.
    let mut packages = vec!["-c".into(), file.into()];
    if build.switches.no_deps {
        packages = vec!["--no-deps".into()];
    }
    packages.extend(unit.needs.iter().flat_map(Unit::wheels));
    packages.extend(installer::arguments(installer::index_options(requires), "source"));
    let help = if is_layer {
        format!(
            "nothing was changed in the environment, and the wheel is in {wheels}. If it and an installed package want other versions of each other, change that one yourself, choose another version of this one, or give `add` --no-deps"
        )
    } else {
        format!(
            "the wheel, or what it requires, cannot be installed, so it was not published; it is in {wheels}, and `check.imports = false` in a profile does without"
        )
    };
    step.inputs.extend(layer::installed_packages(unit));
    step.inputs.extend(build.switches.no_deps.then(|| (Input::Dependencies, "left out".into())));
    step.inputs.extend([installer.base.as_input(), (Input::Constraints, constraints.clone())]);
    step.input(Input::Checks, tests.iter().map(Command::to_string).collect::<Vec<_>>().join("\n"));
    step.actions.extend(installer.create());
    step.actions.extend(layer::over(unit, installer, "check", &folder.join("against"), Some(Arg::WheelsIn(wheels))));
    step.actions.push(Action::write(folder.join("constraints.txt"), constraints));
    if let Some(extras) = build.extras() {
        step.input(Input::Extras, extras);
        step.actions.push(layer::require_extras(unit, installer, extras, &folder.join("extras.txt")));
        packages.extend(["-r".into(), "check/extras.txt".into()]);
    }
    if matches!(unit.env, BuildEnv::Over(_)) {
        install_over(build, unit, step, installer, packages, &help);
    } else {
        let local = unit.project.iter().flat_map(|project| &project.local_dependencies);
        packages.extend(unit.wheels().into_iter().chain(local.map(Arg::from)));
        if is_lenient {
            let mut whole = installer.install(packages.clone(), &help);
            whole.change_commands(&|command| command.may_fail = true);
            step.actions.push(whole);
            packages.push("--no-deps".into());
        }
        step.actions.push(installer.install(packages, &help));
    }
    step.actions.push(Action::write(folder.join("imports.py"), IMPORTS_SCRIPT));
    step.actions.extend(
        (!unit.component.features.is_empty()).then(|| Action::write(folder.join("features.py"), FEATURES_SCRIPT)),
    );
    step.actions.extend(tests.into_iter().map(Action::Run));
    step.actions.push(Action::Empty { path: folder });
}

/// Installs the wheel in a layer, lists what the user's environment lacks, and leaves the layer as that environment will be.
fn install_over(
    build: &Resolved,
    unit: &Unit,
    step: &mut Step,
    installer: &Installer,
    mut packages: Vec<Arg>,
    help: &str,
) {
    let (dir, folder, wheels) = (&unit.dir, unit.dir.check(), Arg::WheelsIn(unit.dir.wheels()));
    let (offered, dependencies) = (dir.offered(), dir.dependencies());
    let script = |words: &[&str]| layer::script(installer).args(words).args([wheels.clone()]);
    let local = unit.project.iter().flat_map(|project| &project.local_dependencies);
    let mut offer = script(&["offer", offered.as_str(), dependencies.as_str()]).args(local);
    // An installer would compile a dependency against the index's newest torch. `add` builds it instead, and tries again.
    if build.switches.adding.is_some() {
        offer = offer.args(["--stop"]);
        // The last options keep the installer from taking a wheel that it once built itself.
        let own: &[_] = if installer.uv.is_some() {
            &["--config-setting=wheelkiln=check"]
        } else {
            &["--use-pep517", "--no-cache-dir"]
        };
        packages.extend(["--no-build-isolation"].iter().chain(own).map(Arg::from));
        step.output = Output::Tree { path: dependencies.clone() };
    }
    packages.extend(["-c", "check/companions.txt", "-r", "check/offered/local.txt"].map(Arg::from));
    packages.push(Arg::WheelsIn(offered.clone()));
    step.actions.extend([
        Action::Empty { path: offered },
        Action::write(folder.join("companions.txt"), layer::companions(unit).join("\n")),
        Action::Run(offer),
        installer.install(packages.clone(), help),
    ]);
    if !build.switches.no_deps {
        let pin = script(&["pin", folder.join("pins.txt").as_str(), dir.venv().as_str()]);
        packages.extend(["-r", "check/pins.txt"].map(Arg::from));
        step.actions.extend([Action::Run(pin.help(help)), installer.install(packages, help)]);
    }
    let (missing, imports, names) = (dir.missing(), folder.join("imports.txt"), companions::names().join(" "));
    let list = script(&["missing", missing.as_str(), imports.as_str(), dependencies.as_str(), &names]);
    step.actions.push(Action::Run(list.help("nothing was changed in the environment")));
    if build.switches.adding.is_some() {
        step.actions.extend(Stage::of(build, unit).run("relocate", &installer.venv, &folder));
    }
}
