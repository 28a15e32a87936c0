//! The step in which upstream's build system runs.

use super::builders::Builders;
use super::setup::Setup;
use super::source::Stage;
use crate::error::{Error, Result};
use crate::model::compiler::Flags;
use crate::model::digest::Digest;
use crate::model::source::Builder;
use crate::model::step::{Action, Output, SOURCE_INPUT, Step};

pub fn step(builders: &Builders, (from_phase, from): &Stage, setup: &Setup) -> Result<Step> {
    let unit = builders.unit;
    let (component, dir, builder, mut step) = (unit.component, &unit.dir, unit.builder(), unit.build_step());
    step.reuses = vec![dir.tree(), dir.build(), dir.headers()];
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
    unit.follow(&mut step, SOURCE_INPUT, *from_phase);
    if !component.precompile.is_empty() {
        let groups = component.precompile.iter().flat_map(|group| {
            let every_target = group.every_target.then(|| "every target".to_owned());
            [group.files.join("\n"), group.include.join("\n")].into_iter().chain(every_target)
        });
        step.inputs.insert("the precompiled headers".into(), Digest::of_parts(groups).to_string());
    }
    // A component has flags only where clang replaces gcc.
    if !component.flags.is_empty() {
        let Flags { compile, link } = &component.flags;
        step.inputs.insert("the compiler's flags".into(), format!("{}; {}", compile.join(" "), link.join(" ")));
        let shell = format!("`wheelkiln shell {}` opens the build's folder and environment", component.name);
        let help = format!("it was compiled with clang, and `--set compiler=gcc` tries gcc; {shell}");
        for action in &mut step.actions {
            action.change_commands(&|command| _ = command.help.get_or_insert(help.clone()));
        }
    }
    Ok(step)
}
