//! The `compile_commands.json` of an editable build. Each launcher leaves an entry, and the driver joins them.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use camino::Utf8Path;
use serde::{Deserialize, Serialize};

use super::command::CompilerCommand;
use super::options::Kind;
use crate::error::Result;
use crate::model::digest::Digest;
use crate::model::record;
use crate::model::secrets::Secrets;
use crate::sys::{env, files, store};

#[derive(Serialize, Deserialize)]
struct Entry {
    directory: String,
    file: String,
    arguments: Vec<String>,
}

/// An editor runs the command with none of the build's variables, and should show no path through the work folder's links.
pub fn add(folder: &Utf8Path, compiler: &Utf8Path, command: &CompilerCommand) -> Result<()> {
    let text = |path: &Path| path.to_string_lossy().into_owned();
    let real = |path: &Path| command.cwd.join(path).canonicalize().ok();
    let mut command = command.clone();
    let of_variable: Vec<_> = command.cpath.iter().flat_map(|list| list.split(':')).map(PathBuf::from).collect();
    command.append(of_variable.iter().filter_map(|folder| real(folder)).flat_map(|folder| ["-I".into(), folder]));
    for argument in command.arguments.iter_mut().filter(|argument| argument.kind == Kind::Include) {
        argument.value = real(argument.value.as_ref()).map_or(argument.value.clone(), OsString::from);
    }
    let words = command.words();
    let arguments = [compiler.to_string()].into_iter().chain(words.iter().map(|word| text(word.as_ref())));
    let (arguments, variables): (Vec<_>, _) = (arguments.collect(), env::all());
    // The entry is in the cache, which others may read.
    let secrets = Secrets::among(variables.iter().chain([(&String::new(), &arguments.join(" "))]));
    let arguments: Vec<_> = arguments.iter().map(|word| secrets.mask(word)).collect();
    command.sources().filter_map(real).try_for_each(|source| {
        let entry = Entry { directory: text(&command.cwd), file: text(&source), arguments: arguments.clone() };
        store::save(&folder.join(format!("{}.json", Digest::of(&entry.file).short())), &entry)
    })
}

/// Writes the file in `project`, with the sources that are still there.
pub fn write(folder: &Utf8Path, project: &Utf8Path, secrets: &Secrets) -> Result<()> {
    let mut entries = Vec::<Entry>::new();
    for path in files::matching(folder, "*.json") {
        entries.extend(store::load(&path)?);
    }
    entries.retain(|entry| Path::new(&entry.file).is_file());
    entries.sort_by(|first, second| first.file.cmp(&second.file));
    if entries.is_empty() {
        return Ok(());
    }
    files::write(&project.join("compile_commands.json"), secrets.mask(&record::to_json(&entries)), false)
}
