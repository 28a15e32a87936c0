//! Shows all that a record would have run, before anyone agrees to it. Nothing is cut short.

use super::message;
use crate::model::component::{Component, Imports};
use crate::model::record::{self, Built, Record};
use crate::model::source::{Builder, Source};

pub fn print(record: &Record, host_differences: &[String]) {
    say(0, &format!("{} for {}, with Python {}", record.name(), record.target, record.python));
    for (name, value) in record.env.iter().chain(&record.overrides) {
        say(2, &format!("{name}={value}"));
    }
    if record.repair {
        say(2, "each wheel is repaired with auditwheel and patchelf");
    }
    record.all().for_each(print_component);
    if host_differences.is_empty() {
        message("this host has the same tools");
    } else {
        message("on this host, which may give other bytes:");
        say(2, &host_differences.join("\n"));
    }
}

fn print_component(built: &Built) {
    let Component { name, source, wheel, check, .. } = &built.recipe;
    let origin = if let Source::Path(_) = source { "what --source gives".into() } else { source.to_string() };
    say(0, &format!("{name}, from {origin} {}", built.source.state));
    let recipe = &built.recipe;
    let builder = Builder::NAMES.iter().find(|(_, builder)| Some(*builder) == recipe.builder);
    let mut parts = vec![
        (
            "installs",
            recipe
                .requires
                .iter()
                .cloned()
                .chain([&built.packages, &built.repair_packages].into_iter().flat_map(record::requirements))
                .collect(),
        ),
        (
            "downloads",
            recipe
                .downloads
                .iter()
                .map(|file| format!("{} as {}", file.url, file.to))
                .chain(recipe.network.clone())
                .collect(),
        ),
        ("patches", recipe.patches.iter().map(|patch| patch.text.clone()).collect()),
        (
            "edits",
            recipe.edits.iter().map(|edit| format!("{}: {} -> {}", edit.file, edit.find, edit.replace)).collect(),
        ),
        ("sets", recipe.env.iter().map(|(name, value)| format!("{name}={value}")).collect()),
        ("prepares with", recipe.prepare.iter().cloned().chain(recipe.hipify.then(|| "hipify".into())).collect()),
        ("packs", wheel.pack.iter().flat_map(|pack| pack.files.clone()).collect()),
        ("checks with", check.commands.iter().chain(&check.kernel).cloned().collect::<Vec<_>>()),
    ];
    if recipe.compiles() {
        let how = recipe.script.as_deref().or(builder.map(|(name, _)| *name)).unwrap_or("the source's own back end");
        parts.insert(6, ("builds with", [how.to_owned()].into_iter().chain(recipe.args.clone()).collect()));
    }
    if let Source::Embedded(files) = source {
        parts.insert(
            0,
            ("writes files that the record holds", files.iter().map(|(path, _)| path.to_string()).collect()),
        );
    }
    if let Imports::Named(modules) = &check.imports {
        parts.push(("imports", modules.clone()));
    }
    for (title, items) in parts.iter().filter(|(_, items)| !items.is_empty()) {
        message(format_args!("  {title}:"));
        for item in items {
            say(4, item);
        }
    }
}

/// A terminal must not act on a stranger's text.
fn say(indent: usize, text: &str) {
    for line in text.split_terminator('\n') {
        let is_plain = |c: char| matches!(c, '\t' | '"' | '\'' | '\\');
        let shown: String =
            line.chars().map(|c| if is_plain(c) { c.to_string() } else { c.escape_debug().to_string() }).collect();
        message(format_args!("{:indent$}{shown}", ""));
    }
}
