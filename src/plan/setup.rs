//! What a step needs before it can compile: an environment, the compiler wrappers, and the toolkit's layout.

use camino::{Utf8Path, Utf8PathBuf};

use super::installer::Installer;
use super::unit::Unit;
use super::{environment, gpu_queries, layer, toolkit, venv};
use crate::compile::wrapper::{ANCHOR_HEADER, Enforcement, InPlace, TRACER_FLAG, TRACER_PROGRAM, Wrapper};
use crate::model::against::TORCH;
use crate::model::compiler::{Flags, Role};
use crate::model::digest::Digest;
use crate::model::env::{Environment, NINJA_OPTIONS_VARIABLE};
use crate::model::input::{Input, Inputs};
use crate::model::shell;
use crate::model::step::{Action, Command, Phase, Step};
use crate::resolve::{BuildKind, Resolved};
use crate::toolchain::downloaded::Downloaded;
use crate::toolchain::layout::Layout;
use crate::toolchain::{Toolkit, rocm};

/// The first major version of HIP whose clang surely knows `-cuid`.
const HIP_WITH_CUID: u32 = 5;
/// The first CUDA that surely knows `--orig_src_path_name`.
const CUDA_WITH_SOURCE_NAME: (u32, u32) = (11, 6);

pub struct Setup {
    pub env: Environment,
    pub actions: Vec<Action>,
    inputs: Inputs,
    /// Importing torch takes seconds, so that is only tried once the build has failed.
    suspect: Option<Box<Command>>,
}

impl Setup {
    pub fn new(build: &Resolved, unit: &Unit) -> Self {
        let (dir, toolkit) = (&unit.dir, build.toolkit.as_ref());
        let layout =
            toolkit.map(|toolkit| toolkit.layout(&dir.toolkit(), &dir.wrappers(), unit.compilers, &build.target));
        let layout = layout.unwrap_or_default();
        let mut env = environment::for_build(build, unit, &layout);
        let (installer, sites) = (Installer::new(build, &dir.0, dir.venv()), layer::sites(unit));
        let mut actions = actions(build, unit, layout);
        if unit.env.is_layer() {
            actions.extend(toolkit::borrow(build, unit.component, &sites, &dir.toolkit(), &mut env));
        }
        if unit.component.extends_torch() {
            for site in &sites {
                env.append("CMAKE_PREFIX_PATH", site.join(TORCH).join("share/cmake"));
            }
        }
        if unit.component.enforced.targets {
            actions.extend(gpu_queries::answer(build, unit, &installer, &mut env));
        }
        let mut inputs = environment::inputs(&env, &build.modules);
        // A package may also be used in ways that are not seen, as through a native program, and a needless run is cheap.
        inputs.extend(match unit.in_place {
            None => layer::all_packages(unit),
            Some(_) => layer::declared_packages(unit, &venv::requirements(build, unit)),
        });
        inputs
            .extend(build.provisioned.toolchain.iter().map(|toolchain| (Input::Toolchain, toolchain.root.to_string())));
        let enforced = Some(unit.component.enforced).filter(|enforced| !enforced.is_empty());
        inputs.extend(enforced.map(|enforced| (Input::Enforced, serde_json::json!(enforced).to_string())));
        inputs.extend(toolkit.map(|toolkit| (Input::Toolkit, toolkit.identity())));
        inputs.extend([(Input::Compiler, unit.compilers.identity.clone()), build.python.as_input()]);
        // This is no input: it differs between a node with a GPU driver and one without, and the wheel does not.
        actions.extend(environment::with_libraries_of_needs(build, unit, &mut env));
        actions.extend(layer::expose(unit, &installer, &mut env));
        let import = Command::new([installer.python().as_str(), "-I", "-c", "import torch"], &dir.0)
            .env(&environment::for_use(build, unit.component))
            .help("the environment's torch does not import: install it again");
        let suspect = (unit.env.torch().is_some() && unit.component.extends_torch()).then(|| import.into());
        Self { env, actions, inputs, suspect }
    }

    /// Gives a step that has all of its actions the inputs that decide what they compile.
    pub fn complete(&self, unit: &Unit, step: &mut Step) {
        let commands: Vec<_> =
            step.commands().filter(|command| command.env.is_some()).map(Command::to_string).collect();
        step.inputs.extend(self.inputs.clone());
        step.input(Input::Commands, commands.join("\n"));
        unit.follow(step, Input::Packages, Phase::Environment);
        unit.follow_needs(step);
        for action in &mut step.actions {
            action.change_commands(&|command| {
                command.proxies |= unit.component.network.is_some();
                command.suspect.clone_from(&self.suspect);
            });
        }
    }
}

fn actions(build: &Resolved, unit: &Unit, layout: Layout) -> Vec<Action> {
    let (dir, bin) = (&unit.dir, unit.dir.wrappers());
    let script = |name, command: String| Action::Write {
        path: bin.join(name),
        text: format!("#!/bin/sh\n{command} \"$@\"\n"),
        executable: true,
    };
    // ninja reads no options from the environment. The Python environment's ninja wins, as it would on PATH.
    let own = shell::quote(dir.venv().join("bin/ninja"));
    let host = build.programs.ninja.as_ref().map_or_else(|| own.clone(), shell::quote);
    let mut actions = vec![
        Action::Empty { path: dir.temporary() },
        Action::Empty { path: bin.clone() },
        script(
            "ninja",
            format!("ninja={own}\n[ -x \"$ninja\" ] || ninja={host}\nexec \"$ninja\" ${NINJA_OPTIONS_VARIABLE}"),
        ),
        script(TRACER_PROGRAM, format!("exec {} {TRACER_FLAG}", shell::quote(build.folders.launcher()))),
    ];
    for (name, tool) in &unit.compilers.tools {
        actions.push(wrapper(build, unit, bin.join(name), tool.role, &tool.program, Digest::of(&tool.identity)));
    }

    if matches!(build.toolkit, Some(Toolkit::Cuda(_))) {
        actions.push(Action::write(dir.headers().join(ANCHOR_HEADER.0), ANCHOR_HEADER.1));
    }
    // A GPU compiler runs the host's compiler too, so the whole toolchain is its identity.
    let toolkit = build.toolkit.as_ref().map(Toolkit::identity).unwrap_or_default();
    let identity = Digest::of_parts([&toolkit, &unit.compilers.identity]);
    actions.extend(toolkit::lay_out(layout, |path, role, program| {
        wrapper(build, unit, path, role, program, identity.clone())
    }));
    actions
}

fn wrapper(
    build: &Resolved,
    unit: &Unit,
    path: Utf8PathBuf,
    role: Role,
    program: &Utf8Path,
    identity: Digest,
) -> Action {
    let Unit { component, dir, compilers, .. } = unit;
    // A site's compiler is often one script, which its modules steer.
    let with_modules =
        build.modules.identity.as_ref().map(|modules| Digest::of_parts([identity.as_str(), modules.as_str()]));
    // The flags are for clang, and a user's own `CC` may be another compiler than `CXX`.
    let takes_flags = path.starts_with(dir.wrappers())
        && rocm::is_clang(program)
        && [&compilers.cc, &compilers.cxx].iter().any(|words| words.first().is_some_and(|chosen| chosen == program));
    let users_home = build.shell.get("HOME").filter(|path| path.len() > 1).map(|path| (path.into(), "/home".into()));
    let wrapper = Wrapper {
        role,
        program: program.to_owned(),
        identity: with_modules.unwrap_or(identity),
        flags: if takes_flags { component.flags.clone() } else { Flags::default() },
        targets: if component.enforced.targets { build.target.arch.clone() } else { Vec::new() },
        enforcement: component.enforced.targets.then(|| Enforcement {
            project: unit.in_place.map_or_else(|| dir.tree(), Utf8Path::to_owned),
            listings: dir.listings(),
            allows_missing: component.enforced.allows_missing_kernels,
        }),
        cxx_standard: component.enforced.cxx_standard,
        torch: component.extends_torch().then(|| layer::sites(unit).iter().map(|site| site.join(TORCH)).collect()),
        slims_headers: component.enforced.slims_headers,
        precompile: component.precompile.clone(),
        aliases: users_home
            .into_iter()
            .chain(build.python.headers.clone().map(|headers| (headers, "/python".into())))
            .collect(),
        headers: dir.headers(),
        toolchain: build.provisioned.toolchain.as_ref().map(|toolchain| toolchain.root.clone()),
        link_options: build.provisioned.toolchain.iter().flat_map(Downloaded::link_options).collect(),
        in_place: unit.in_place.map(|source| InPlace {
            source: source.to_owned(),
            commands: dir.commands(),
            debug: matches!(build.kind, BuildKind::Editable { debug: true, .. }),
            cuda_clang: build.cuda_clang.clone(),
        }),
        dir: dir.0.clone(),
        tree: dir.tree(),
        has_cuid: matches!(&build.toolkit, Some(Toolkit::Rocm(rocm)) if rocm.hip[0] >= HIP_WITH_CUID),
        lacks_source_name: matches!(&build.toolkit, Some(Toolkit::Cuda(cuda)) if cuda.version < CUDA_WITH_SOURCE_NAME),
    };
    Action::Wrapper {
        path,
        text: wrapper.script(&build.folders.launcher()),
        executable: true,
        compiler: wrapper.program,
    }
}
