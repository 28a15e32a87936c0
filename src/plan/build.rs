//! The step in which upstream's build system runs.

use camino::Utf8Path;

use super::builders::Builders;
use super::setup::Setup;
use super::source::Stage;
use crate::error::{Error, Result};
use crate::model::compiler::Flags;
use crate::model::component::Component;
use crate::model::digest::Digest;
use crate::model::input::Input;
use crate::model::source::Builder;
use crate::model::step::{Action, Output, Step};
use crate::python::project::Project;

pub fn step(builders: &Builders, (from_phase, from): &Stage, setup: &Setup) -> Result<Step> {
    let unit = builders.unit;
    let (component, dir, builder, mut step) = (unit.component, &unit.dir, unit.builder(), unit.build_step());
    step.reuses = vec![dir.tree(), dir.build()];
    step.actions = vec![
        Action::Sync { from: from.clone(), to: dir.tree() },
        Action::ClearOutputs { source: component.project_in(from), tree: builders.project() },
        Action::Empty { path: dir.prefix() },
    ];
    step.actions.extend(setup.actions.clone());
    match (builder, unit.project) {
        (None, Some(_)) => {
            return Err(Error::input(format!("there is nothing to build in {}", component.source))
                .note("it has no pyproject.toml, setup.py or CMakeLists.txt at its top")
                .help("name the project's own folder, or give the component a `script` in a profile"));
        }
        (Some(builder), Some(project)) if let Some(file) = missing_file(component, builder, project) => {
            return Err(Error::input(format!("the source of {} has no {file}", component.name))
                .help("correct the component's `build` or `subfolder`"));
        }
        (Some(builder), Some(project)) if let Some((tool, odd)) = misread_character(builder, project, &dir.0) => {
            return Err(Error::input(format!("{tool} cannot build in a folder with `{odd}` in its path"))
                .note(format!("{} would be built in {}", component.name, dir.0))
                .help("choose another with --work DIR; the wheels can still go anywhere"));
        }
        (None | Some(Builder::Pep517), None) => {
            step.unknown = Some(if builder.is_none() { "how it is built" } else { "its build back end" }.into());
            step.actions.push(Action::Deferred { generic: builders.actions(Builder::Pep517) });
        }
        (Some(builder), _) => step.actions.extend(builders.actions(builder)),
    }
    step.actions.extend(builders.pack());
    if builder == Some(Builder::Nothing) && component.wheel.pack.is_none() {
        step.actions.push(Action::Empty { path: dir.built() });
        step.output = Output::Tree { path: dir.tree() };
    } else {
        let required = unit.has_wheels() && builder != Some(Builder::Script);
        step.actions.push(Action::Collect { from: builders.wheel_folder(), to: dir.built(), required });
    }

    setup.complete(unit, &mut step);
    if unit.local.is_some_and(|local| local.is_folder)
        && component.subfolder.is_none()
        && unit.project.is_some_and(|project| project.names_parent)
    {
        let help = "it seems to read files above its folder, which were not copied: in a profile, make the source a folder that holds them too, and name the project with `subfolder`";
        step.actions
            .iter_mut()
            .for_each(|action| action.change_commands(&|command| _ = command.help.get_or_insert(help.into())));
    }
    unit.follow(&mut step, Input::Source, *from_phase);
    if !component.precompile.is_empty() {
        let groups = component.precompile.iter().flat_map(|group| {
            [group.files.join("\n"), group.include.join("\n")].into_iter().chain(group.ignores.clone())
        });
        step.input(Input::Headers, Digest::of_parts(groups));
    }
    // A component has flags only where clang replaces gcc.
    if !component.flags.is_empty() {
        let Flags { compile, link } = &component.flags;
        step.inputs.insert(Input::CompilerFlags, format!("{}; {}", compile.join(" "), link.join(" ")));
        let shell = format!("`wheelkiln shell {}` opens the build's folder and environment", component.name);
        let help = format!("it was compiled with clang, and `--set compiler=gcc` tries gcc; {shell}");
        for action in &mut step.actions {
            action.change_commands(&|command| _ = command.help.get_or_insert(help.clone()));
        }
    }
    Ok(step)
}

/// The file that the builder starts from, if the project lacks it and nothing can supply it.
fn missing_file(component: &Component, builder: Builder, project: &Project) -> Option<&'static str> {
    let file = match builder {
        Builder::Cmake if !project.has_cmake_lists && !component.args.iter().any(|arg| arg.starts_with("-S")) => {
            "CMakeLists.txt"
        }
        Builder::SetupPy if !project.has_setup_py => "setup.py",
        Builder::Pep517 if !project.builder.is_some_and(Builder::is_python) => "pyproject.toml",
        _ => return None,
    };
    (component.prepare.is_empty() && component.downloads.is_empty()).then_some(file)
}

/// A character of `folder` that the build system takes for its own syntax, with that system's name.
fn misread_character(builder: Builder, project: &Project, folder: &Utf8Path) -> Option<(&'static str, char)> {
    let backend = if builder.is_python() { project.backend.split('.').next() } else { None };
    let (tool, misread) = match (builder, backend) {
        (Builder::SetupPy, _) | (_, Some("setuptools")) => ("setuptools", "${}"),
        (Builder::Cmake, _) | (_, Some("scikit_build_core")) => ("CMake", ";\"\\"),
        _ => return None,
    };
    Some((tool, folder.as_str().chars().find(|c| misread.contains(*c))?))
}
