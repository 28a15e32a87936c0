//! Shows all that a record would have run, before anyone agrees to it. Nothing is cut short.

use super::output::message;
use crate::model::component::Imports;
use crate::model::record::{self, Built, Record};
use crate::model::source::{Builder, Source};

pub fn print(record: &Record, host_differences: &[String]) {
    say(0, &format!("{} for {}, with Python {}", record.name(), record.target, record.wanted_python()));
    for (name, value) in record.env.iter().chain(&record.overrides) {
        say(2, &format!("{name}={value}"));
    }
    if record.repair {
        say(2, "each wheel is repaired with auditwheel and patchelf");
    }
    if let Some(toolchain) = &record.provisioned {
        list(
            "is built with these packages of conda-forge and the package index",
            toolchain.packages().map(|(_, pin)| &pin.file),
        );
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
    let (recipe, check) = (&built.recipe.with_fixes_applied(), &built.recipe.check);
    let origin =
        if let Source::Path(_) = recipe.source { "what --source gives".into() } else { recipe.source.to_string() };
    say(0, &format!("{}, from {origin} {}", recipe.name, built.source.state));
    if let Source::Embedded(files) = &recipe.source {
        list("writes files that the record holds", files.iter().map(|(path, _)| path));
    }
    let pinned = [&built.packages, &built.repair_packages].into_iter().flat_map(record::requirements);
    list("installs", recipe.requires.iter().cloned().chain(pinned));
    let downloads = recipe.downloads.iter().map(|file| format!("{} as {}", file.url, file.to));
    list("downloads", downloads.chain(recipe.network.clone()));
    list("has the fixes", recipe.fixes.iter().map(|fix| &fix.name));
    list("patches", recipe.patches.iter().map(|patch| &patch.text));
    list("edits", recipe.edits.iter().map(|edit| format!("{}: {} -> {}", edit.file, edit.find, edit.replace)));
    list("sets", recipe.env.iter().map(|(name, value)| format!("{name}={value}")));
    let flags = [&recipe.flags.compile, &recipe.flags.link].map(|flags| flags.join(" "));
    list("gives the compiler", flags.iter().filter(|flags| !flags.is_empty()));
    list("prepares with", recipe.prepare.iter().map(String::as_str).chain(recipe.hipify.then_some("hipify")));
    if recipe.compiles() {
        let builder = Builder::NAMES.iter().find(|(_, builder)| Some(*builder) == recipe.builder);
        let how = recipe.script.as_deref().or(builder.map(|(name, _)| *name)).unwrap_or("the source's own back end");
        list("builds with", [how].into_iter().chain(recipe.args.iter().map(String::as_str)));
    }
    list("packs", recipe.wheel.pack.iter().flat_map(|pack| &pack.files));
    list("checks with", check.commands.iter().chain(&check.kernel));
    if let Imports::Named(modules) = &check.imports {
        list("imports", modules);
    }
}

fn list(title: &str, items: impl IntoIterator<Item = impl AsRef<str>>) {
    for (index, item) in items.into_iter().enumerate() {
        if index == 0 {
            message(format_args!("  {title}:"));
        }
        say(4, item.as_ref());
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
