//! Shows a forecast.

use bytesize::ByteSize;
use serde::Serialize;
use serde_json::{Value, json};

use super::output::{result, result_json};
use crate::build::Forecast;
use crate::model::env::Environment;
use crate::model::input::Input;
use crate::model::secrets::{Secrets, is_secret};
use crate::model::shell::quote;
use crate::model::step::{Action, Command, Phase, Step};
use crate::workspace::freshness::Freshness;

pub fn print_json(Forecast { build, steps, .. }: &Forecast) {
    #[derive(Serialize)]
    struct Judged<'a> {
        #[serde(flatten)]
        step: &'a Step,
        runs: bool,
        reason: String,
    }
    let steps = steps.iter().map(|(step, freshness)| Judged {
        step,
        runs: *freshness != Freshness::Fresh,
        reason: freshness.to_string(),
    });
    let mut plan = json!({ "profile": build.profile.name,
        "target": build.target,
        "python": { "executable": build.python.executable, "version": build.python.version },
        "budget": build.budget,
        "steps": steps.collect::<Vec<_>>(), });
    mask(&mut plan, &build.secrets);
    result_json(&plan);
}

fn mask(value: &mut Value, secrets: &Secrets) {
    match value {
        Value::String(text) => *text = secrets.mask(text),
        Value::Array(items) => items.iter_mut().for_each(|item| mask(item, secrets)),
        Value::Object(fields) => {
            for (name, field) in fields {
                // A variable's secret may be too short to be searched for.
                if let Some(Value::String(text)) = field.get_mut("value") {
                    *text = shown(name, text, secrets);
                }
                mask(field, secrets);
            }
        }
        _ => {}
    }
}

fn shown(name: &str, value: &str, secrets: &Secrets) -> String {
    if is_secret(name, value) { "*".repeat(value.len()) } else { secrets.mask(value) }
}

/// Prints a line for each step. With `verbose`, its commands and variables follow.
pub fn print(Forecast { build, steps, .. }: &Forecast, verbose: bool) {
    let (budget, python) = (build.budget, &build.python);
    result(format_args!("{} for {}", build.profile.name, build.target));
    result(format_args!(
        "Python {} at {}; {} jobs in {}",
        python.version,
        python.executable,
        budget.jobs,
        ByteSize(budget.memory)
    ));
    for (step, freshness) in steps {
        let reason = build.secrets.mask(&freshness.to_string());
        match freshness {
            Freshness::Fresh => result(format_args!("{}: {reason}", step.id)),
            Freshness::After(_) => result(format_args!("{}: may run, as {reason}", step.id)),
            _ => result(format_args!("{}: will run, as {reason}", step.id)),
        }
        if verbose {
            step.actions.iter().filter_map(|action| describe(action, &build.secrets)).for_each(indented);
            step.commands()
                .find_map(|command| command.env.as_ref())
                .inspect(|env| print_environment(env, &build.secrets));
        } else {
            summarise(step, &build.secrets).into_iter().for_each(indented);
        }
        step.unknown.iter().for_each(|unknown| indented(format!("known only once the source is fetched: {unknown}")));
    }
    if !build.profile.install.requires.is_empty() {
        result(build.secrets.mask(&format!("`install` also installs: {}", build.profile.install.requires.join(", "))));
    }
}

fn indented(line: impl std::fmt::Display) {
    result(format_args!("  {line}"));
}

/// The one thing about a step that a profile's author would check first.
fn summarise(step: &Step, secrets: &Secrets) -> Option<String> {
    match step.id.phase {
        Phase::Fetch => step.actions.iter().find_map(|action| describe(action, secrets)),
        Phase::Environment => step
            .inputs
            .get(&Input::Requirements)
            .filter(|list| !list.is_empty())
            .map(|list| format!("install {}", secrets.mask(list))),
        Phase::Build => {
            let last =
                step.actions.iter().rfind(|action| matches!(action, Action::Run(Command { env: Some(_), .. })))?;
            describe(last, secrets)
        }
        _ => None,
    }
}

/// `None` for the many small files and links, which `--json` and `--script` show.
fn describe(action: &Action, secrets: &Secrets) -> Option<String> {
    let quote = |word: &str| quote(secrets.mask(word));
    Some(match action {
        Action::Fetch { source, .. } => format!("fetch {source}"),
        Action::Download { download, .. } => format!("fetch {} as {}", download.url, download.to),
        Action::Repack { record: Some(_), .. } => "write the record, and repack any wheel with it".to_owned(),
        Action::Unpack { source, into } => format!("put {source} in {into}"),
        Action::Edit { edit, .. } => {
            format!("in {}, replace {} with {}", edit.file, quote(&edit.find), quote(&edit.replace))
        }
        Action::Copy { from, to } | Action::Sync { from, to } => format!("copy {from} to {to}"),
        Action::Run(command @ Command { cwd, .. }) => {
            format!("$ cd {} && {}", quote(cwd.as_str()), command.to_line(quote))
        }
        Action::Note { message } => message.clone(),
        Action::CheckGpuCode { .. } => "check that the wheel holds code for each target".to_owned(),
        Action::Publish { out, .. } => format!("publish the wheel in {out}"),
        _ => return None,
    })
}

fn print_environment(env: &Environment, secrets: &Secrets) {
    result("  environment:");
    for (name, variable) in env.iter() {
        result(format_args!("    {name}={}  # {}", quote(shown(name, &variable.value, secrets)), variable.origin));
    }
}
