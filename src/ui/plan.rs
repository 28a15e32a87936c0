//! Shows a forecast.

use bytesize::ByteSize;
use serde::Serialize;
use serde_json::{Value, json};

use super::output::{result, result_json};
use crate::build::Forecast;
use crate::model::env::Environment;
use crate::model::secrets::{Secrets, is_secret};
use crate::model::shell::quote;
use crate::model::step::{Action, Command, Step};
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

pub fn print(Forecast { build, steps, .. }: &Forecast) {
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
            Freshness::Fresh => result(format_args!("\n{}: {reason}", step.id)),
            Freshness::After(_) => result(format_args!("\n{}: may run, as {reason}", step.id)),
            _ => result(format_args!("\n{}: will run, as {reason}", step.id)),
        }
        for line in step.actions.iter().filter_map(|action| describe(action, &build.secrets)) {
            result(format_args!("  {line}"));
        }
        if let Some(unknown) = &step.unknown {
            result(format_args!("  known only once the source is fetched: {unknown}"));
        }
        if let Some(env) = step.commands().find_map(|command| command.env.as_ref()) {
            print_environment(env, &build.secrets);
        }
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
