//! Keeps this host's folders out of objects, and the work folder out of what the compiler cache stores.
//!
//! Relative paths on the command line are not enough. Debug information names the current folder, generated sources
//! include files by their full paths, and clang's precompiled headers turn every path into a full one.

use std::path::{Path, PathBuf};

use camino::Utf8Path;
use serde::{Deserialize, Serialize};

use super::command::CompilerCommand;
use super::wrapper::Wrapper;
use crate::model::compiler::Role;
use crate::model::make;
use crate::sys::process::{Captured, Process};

/// What objects call the folder of the components.
pub const MAPPED_ROOT: &str = "/wheelkiln";
/// nvcc has no prefix map for GPU code, but takes the current folder's name from `PWD` if that leads there.
const ANY_CURRENT_FOLDER: &str = "/proc/self/cwd";
/// Covers `__FILE__` as well as debug information. gcc before 8 and clang before 10 know only the second option.
const FILE_MAP: &str = "-ffile-prefix-map";
const DEBUG_MAP: &str = "-fdebug-prefix-map";
/// Stands for the work folder in stored text. No path holds a NUL.
const MARK: char = '\0';
/// One of these follows the mark, for the folder's name as it is or as make escapes it.
const PLAIN: char = 'p';
const ESCAPED: char = 'e';

/// Folders, each with the name that objects give it. They differ from host to host, so no cache key holds them.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct PrefixMaps(Vec<(String, String)>);

impl PrefixMaps {
    pub fn new(wrapper: &Wrapper, command: &CompilerCommand) -> Self {
        // The last map that matches wins, and the work folder may be inside one of these folders.
        let mut maps: Vec<_> =
            wrapper.aliases.iter().map(|(folder, alias)| (folder.to_string(), alias.clone())).collect();
        maps.push((wrapper.root().to_string(), MAPPED_ROOT.into()));
        maps.extend(wrapper.toolchain.iter().map(|root| (root.to_string(), "/toolchain".into())));
        if command.role == Role::Nvcc {
            let cwd = command.cwd.to_string_lossy().replacen(wrapper.root().as_str(), MAPPED_ROOT, 1);
            maps.push((ANY_CURRENT_FOLDER.into(), cwd));
            // nvcc would split the option there.
            maps.retain(|(folder, alias)| !folder.contains([' ', ',']) && !alias.contains([' ', ',']));
        }
        Self(maps)
    }

    /// Calls `compile` with the compiler and the command that apply the maps.
    pub fn apply<T: AsRef<Captured>, E>(
        &self,
        mut compiler: Process,
        command: &CompilerCommand,
        compile: impl Fn(&Process, &CompilerCommand) -> Result<T, E>,
    ) -> Result<T, E> {
        if self.0.iter().any(|(folder, _)| folder == ANY_CURRENT_FOLDER) {
            compiler = compiler.env("PWD", ANY_CURRENT_FOLDER);
        }
        let outcome = compile(&compiler, &self.with_option(FILE_MAP, command))?;
        let is_refusal = |line: &str| {
            line.contains(FILE_MAP) && (line.contains("unrecognized") || line.contains("unknown argument"))
        };
        if outcome.as_ref().status != 0 && outcome.as_ref().stderr.lines().any(is_refusal) {
            return compile(&compiler, &self.with_option(DEBUG_MAP, command));
        }
        Ok(outcome)
    }

    fn with_option(&self, option: &str, command: &CompilerCommand) -> CompilerCommand {
        let forward = if command.role == Role::Nvcc { "-Xcompiler=" } else { "" };
        let mut command = command.clone();
        // First, so that a project's own maps win.
        command.prepend(self.0.iter().map(|(folder, alias)| format!("{forward}{option}={folder}={alias}")));
        command
    }
}

/// `path` as seen from `cwd`, if both are inside `root`.
pub fn relative(path: &Path, root: &Path, cwd: &Path) -> Option<PathBuf> {
    if !path.starts_with(root) || !cwd.starts_with(root) {
        return None;
    }
    let short = pathdiff::diff_paths(path, cwd)?;
    Some(if short.as_os_str().is_empty() { ".".into() } else { short })
}

/// Puts a placeholder for `root` in a word or a dependency file.
pub fn hide(text: &str, root: &Utf8Path) -> String {
    text.replace(&make::escape(root.as_str()), &format!("{MARK}{ESCAPED}"))
        .replace(root.as_str(), &format!("{MARK}{PLAIN}"))
}

/// Undoes [`hide`] in a dependency file, for this work folder or another.
pub fn restore(text: &str, root: &Utf8Path) -> String {
    let (escaped, mut parts) = (make::escape(root.as_str()), text.split(MARK));
    let start = parts.next().unwrap_or_default();
    let with_root = |part| match str::strip_prefix(part, ESCAPED) {
        Some(rest) => [escaped.as_str(), rest],
        None => [root.as_str(), part.strip_prefix(PLAIN).unwrap_or(part)],
    };
    std::iter::once(start).chain(parts.flat_map(with_root)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dependency_file_moves_to_a_folder_that_needs_escapes() {
        let stored = hide("/w/a/build/w/a/x.o: x.c /usr/x.h", "/w/a".into());
        assert_eq!(restore(&stored, "/my #1".into()), r"/my\ \#1/build/my\ \#1/x.o: x.c /usr/x.h");
    }
}
