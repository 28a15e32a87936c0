//! Pads a link's `RUNPATH` to a length that does not depend on the names of its folders.
//!
//! The folders themselves must stay until the wheel is repacked: programs run from the build tree, and CMake looks for
//! them when it installs. But their length would move everything that follows them in the file.

use super::command::CompilerCommand;
use super::options::Kind;
use crate::model::compiler::{RUNPATH_PADDING, Role};

const ROOM_PER_FOLDER: usize = 512;

pub fn pad(command: &mut CompilerCommand) {
    let path = search_path(command);
    let (absolute, relative): (Vec<_>, Vec<_>) =
        path.split(':').filter(|folder| !folder.is_empty()).partition(|folder| folder.starts_with('/'));
    if absolute.is_empty() {
        return;
    }
    // The extra room is for the empty entries that CMake adds to make place for its own change.
    let wanted = (absolute.len() + 1) * ROOM_PER_FOLDER + relative.join(":").len();
    let filler: String = "/_".chars().cycle().take(wanted.saturating_sub(path.len())).collect();
    let option = format!("-rpath={RUNPATH_PADDING}{filler}~");
    command.append(match command.role {
        Role::Linker => vec![option],
        Role::Nvcc => vec!["-Xlinker".into(), option],
        Role::Compiler | Role::Hipcc => vec![format!("-Wl,{option}")],
    });
}

/// The `RUNPATH` as GNU ld joins it, which skips a part that it already has.
fn search_path(command: &CompilerCommand) -> String {
    let arguments: Vec<_> = command.unwrapped().collect();
    let mut words = arguments.iter().flat_map(|argument| {
        let value = argument.value.to_str().unwrap_or_default();
        match argument.kind {
            Kind::ListForLinker => value.split(',').collect(),
            Kind::Other if argument.is_separate => vec![argument.option, value],
            _ => vec![value],
        }
    });
    let mut parts: Vec<&str> = Vec::new();
    while let Some(word) = words.next() {
        let part = match word.trim_start_matches('-') {
            _ if !word.starts_with('-') => None,
            "rpath" | "R" => words.next(),
            option => option.strip_prefix("rpath=").or(option.strip_prefix('R').filter(|rest| rest.starts_with('/'))),
        };
        parts.extend(part.filter(|part| !format!(":{}:", parts.join(":")).contains(&format!(":{part}:"))));
    }
    parts.join(":")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn padded(line: &str) -> String {
        let words: Vec<_> = line.split(' ').map(Into::into).collect();
        let mut command = CompilerCommand::parse(&words, Role::Compiler, "/".as_ref());
        pad(&mut command);
        search_path(&command)
    }

    #[test]
    fn the_whole_is_as_long_for_any_folder() {
        let length = |at: &str| {
            padded(&format!("-Wl,-rpath,{at}/a:$ORIGIN:: -Wl,-rpath -Wl,{at}/b -Xlinker --rpath={at}/a")).len()
        };
        assert_eq!(length("/x"), length("/a/much/longer/one"));
        assert_eq!(padded("-Wl,-rpath,$ORIGIN"), "$ORIGIN");
    }
}
