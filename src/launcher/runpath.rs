//! Pads a link's `RUNPATH` to a length that does not depend on the names of its folders.
//!
//! The folders themselves must stay until the wheel is repacked: programs run from the build tree, and CMake looks for
//! them when it installs. But their length would move everything that follows them in the file.

use std::ffi::OsString;

use crate::model::launch::{RUNPATH_PADDING, Role};

const ROOM_PER_FOLDER: usize = 512;

/// The arguments to add to a link's own.
pub fn padding(args: &[OsString], role: Role) -> Vec<String> {
    let path = search_path(args);
    let (absolute, relative): (Vec<_>, Vec<_>) =
        path.split(':').filter(|folder| !folder.is_empty()).partition(|folder| folder.starts_with('/'));
    if absolute.is_empty() {
        return Vec::new();
    }
    // The extra room is for the empty entries that CMake adds to make place for its own change.
    let wanted = (absolute.len() + 1) * ROOM_PER_FOLDER + relative.join(":").len();
    let filler: String = "/_".chars().cycle().take(wanted.saturating_sub(path.len())).collect();
    let option = format!("-rpath={RUNPATH_PADDING}{filler}~");
    match role {
        Role::Linker => vec![option],
        Role::Nvcc => vec!["-Xlinker".into(), option],
        Role::Compiler | Role::Hipcc => vec![format!("-Wl,{option}")],
    }
}

/// As GNU ld joins it, which passes over a part that it already has.
fn search_path(args: &[OsString]) -> String {
    let args = args.iter().filter_map(|arg| arg.to_str()).filter(|arg| *arg != "-Xlinker");
    let mut words =
        args.flat_map(|arg| arg.strip_prefix("-Wl,").map_or_else(|| vec![arg], |list| list.split(',').collect()));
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

    #[test]
    fn the_whole_is_as_long_for_any_folder() {
        let length = |folder: &str| {
            let line = format!("-Wl,-rpath,{folder}/a:$ORIGIN:: -Wl,-rpath -Wl,{folder}/b -Xlinker --rpath={folder}/a");
            let mut args: Vec<OsString> = line.split(' ').map(Into::into).collect();
            args.extend(padding(&args, Role::Compiler).into_iter().map(Into::into));
            search_path(&args).len()
        };
        assert_eq!(length("/x"), length("/a/much/longer/one"));
        assert!(padding(&["-Wl,-rpath,$ORIGIN".into()], Role::Compiler).is_empty());
    }
}
