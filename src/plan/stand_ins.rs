//! The scripts that stand in for the compilers, first on a build's PATH.
//!
//! Unlike CMake's launcher variables, they work with every build system, and no project overwrites them.

use camino::{Utf8Path, Utf8PathBuf};

use super::Context;
use super::environment::NINJA_OPTIONS_VARIABLE;
use super::layout::Home;
use crate::host::{Toolkit, rocm};
use crate::model::compiler::Flags;
use crate::model::component::Component;
use crate::model::digest::Digest;
use crate::model::launch::{self, Launch, Role};
use crate::model::shell;
use crate::model::step::Action;

/// The first major version of HIP whose clang surely knows `-cuid`.
const HIP_WITH_CUID: u32 = 5;
/// What Linux before 5.1 reads of a script.
const LONGEST_FIRST_LINE: usize = 127;

pub fn actions(context: &Context, component: &Component, home: &Home) -> Vec<Action> {
    let Some(program) = &context.launcher else {
        return Vec::new();
    };
    let mut actions = vec![
        Action::Link { path: context.folders.launcher(), target: program.clone() },
        Action::Empty { path: home.stand_ins() },
    ];
    for (name, tool) in &context.facts(component).compilers.tools {
        actions.push(stand_in(
            context,
            component,
            home.stand_ins().join(name),
            tool.role,
            &tool.program,
            &Digest::of(&tool.identity),
        ));
    }

    let with_header = shell::join([context.folders.launcher().as_str(), launch::HEADER_FLAG]);
    actions.push(script(home.stand_ins().join(launch::HEADER_PROGRAM), &format!("exec {with_header}")));

    // ninja reads no options from the environment. The one in the Python environment wins, as it would on PATH.
    let own = shell::quote(home.venv().join("bin/ninja"));
    let host = context.programs.ninja.as_ref().map_or_else(|| own.clone(), shell::quote);
    let body = format!("ninja={own}\n[ -x \"$ninja\" ] || ninja={host}\nexec \"$ninja\" ${NINJA_OPTIONS_VARIABLE}");
    actions.push(script(home.stand_ins().join("ninja"), &body));
    actions
}

/// A GPU compiler runs others, so the whole toolchain is its identity.
pub fn for_gpu(context: &Context, component: &Component, path: Utf8PathBuf, role: Role, program: &Utf8Path) -> Action {
    let toolkit = context.toolkit.as_ref().map(Toolkit::identity).unwrap_or_default();
    let identity = Digest::of_parts([&toolkit, &context.facts(component).compilers.identity]);
    stand_in(context, component, path, role, program, &identity)
}

fn stand_in(
    context: &Context,
    component: &Component,
    path: Utf8PathBuf,
    role: Role,
    program: &Utf8Path,
    identity: &Digest,
) -> Action {
    if context.is_script() {
        // Not a link: nvcc finds its other parts from the path by which it was called.
        return script(path, &format!("exec {}", shell::quote(program)));
    }
    let home = context.folders.home(&component.name);
    // A site's compiler is often one wrapper, which its modules steer.
    let identity = context
        .modules
        .identity
        .as_ref()
        .map_or_else(|| identity.clone(), |modules| Digest::of_parts([identity.as_str(), modules.as_str()]));
    let compilers = &context.facts(component).compilers;
    // The flags are for clang, and a user's own `CC` may be another compiler than `CXX`.
    let is_chosen = path.starts_with(home.stand_ins())
        && rocm::is_clang(program)
        && [&compilers.cc, &compilers.cxx].iter().any(|words| words.first().is_some_and(|chosen| chosen == program));
    let launch = Launch {
        role,
        program: program.to_owned(),
        identity,
        flags: if is_chosen { component.flags.clone() } else { Flags::default() },
        precompile: component.precompile.clone(),
        aliases: aliases(context),
        headers: home.headers(),
        home: home.0,
        has_cuid: matches!(&context.toolkit, Some(Toolkit::Rocm(rocm)) if rocm.version.0 >= HIP_WITH_CUID),
    };
    let launch = serde_json::to_string(&launch).expect("text and flags always serialise");
    let (launcher, flag) = (context.folders.launcher(), launch::FLAG);
    let direct = format!("#!{launcher} {flag}");
    // A shell adds a quarter to the launcher's cost, but the kernel takes no long or quoted path.
    let start = if direct.len() <= LONGEST_FIRST_LINE && shell::quote(&launcher) == launcher {
        direct
    } else {
        format!("#!/bin/sh\nexec {} {flag} \"$0\" \"$@\"", shell::quote(&launcher))
    };
    Action::Write { path, text: format!("{start}\n{launch}\n"), executable: true }
}

fn aliases(context: &Context) -> Vec<(Utf8PathBuf, String)> {
    let home = context.shell.get("HOME").filter(|home| home.len() > 1).map(|home| (home.into(), "/home".into()));
    home.into_iter().chain(context.python.headers.clone().map(|headers| (headers, "/python".into()))).collect()
}

fn script(path: Utf8PathBuf, command: &str) -> Action {
    Action::Write { path, text: format!("#!/bin/sh\n{command} \"$@\"\n"), executable: true }
}
