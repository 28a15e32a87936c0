//! The changes that the launcher makes to a compiler's command line.
//!
//! Most of them keep the work folder's path out of objects and cache keys. [`paths`](super::paths) does the rest.

use std::path::Path;

use super::command::{Argument, CompilerCommand, Language};
use super::options::Kind;
use super::paths::{MAPPED_ROOT, relative};
use super::wrapper::{ANCHOR_HEADER, Wrapper};
use crate::model::compiler::{Flags, Role};
use crate::model::digest::Digest;
use crate::model::job::Work;

/// hipcc and nvcc hand a whole command to a shell as one word, which Linux limits to 128 KiB.
const LONGEST_SPELT_OUT: usize = 64 << 10;

/// The flags go last, so that they win over the project's own.
pub fn add_flags(command: &mut CompilerCommand, flags: &Flags) {
    if command.compiles() {
        command.append(&flags.compile);
    }
    if command.work == Work::Link {
        command.append(&flags.link);
        if flags.link.iter().any(|flag| flag == "-fopenmp") {
            command.remove(is_gcc_openmp);
        }
    }
}

/// torch's CMake links gcc's runtime wherever it does not find clang's, as on Debian. `omp_get_thread_num` would then be
/// 0 in each of clang's threads, and each would do all of a loop's work. clang's runtime has gcc's functions too.
fn is_gcc_openmp(argument: &Argument) -> bool {
    let name = Path::new(&argument.value).file_name().unwrap_or_default().to_string_lossy();
    argument.words() == ["-lgomp"] || (argument.kind == Kind::Positional && name.starts_with("libgomp."))
}

/// gcc ignores a C++ standard on a C file and the other way round, where clang fails. Projects that are tested only
/// with gcc pass both. `compiler` is the name of clang, since `clang++` compiles even a C file as C++.
pub fn drop_other_standards(command: &mut CompilerCommand, compiler: &str) {
    let is_cxx = match command.inputs.first().and_then(|input| input.extension()?.to_str()) {
        _ if command.has(Kind::Language) => return,
        Some("c") => compiler.contains("++"),
        Some("cc" | "cpp" | "cxx") => true,
        _ => return,
    };
    command.arguments.retain(|argument| {
        argument.kind != Kind::Standard || argument.value.to_string_lossy().contains("++") == is_cxx
    });
}

/// A lease is for one core. A GPU compiler then compiles a file's targets in turn, to the same result.
pub fn use_one_thread(command: &mut CompilerCommand) {
    command.arguments.retain(|argument| argument.kind != Kind::Threads);
}

/// Asks for debug information, and takes out the options that would strip it. The optimisation stays as it is.
pub fn keep_debug_information(command: &mut CompilerCommand) {
    const STRIPPING: [&str; 7] =
        ["-g0", "-s", "-Wl,-s", "-Wl,-S", "-Wl,--strip-all", "-Wl,--strip-debug", "--strip-all"];
    command.arguments.retain(|argument| !argument.words().iter().all(|word| STRIPPING.iter().any(|own| word == own)));
    if command.compiles() {
        command.prepend(if command.role == Role::Nvcc { &["-g", "-lineinfo"][..] } else { &["-g"] });
    }
}

/// clang would refuse a project's own precompiled header in the next tree, where generated headers have new times.
pub fn leave_times_out_of_precompiled_header(command: &mut CompilerCommand) {
    if command.unwrapped().any(|argument| argument.value == "-emit-pch") {
        command.append(["-Xclang", "-fno-pch-timestamp"]);
    }
}

/// Makes the paths inside `root` relative to the command's folder.
pub fn use_relative_paths(command: &mut CompilerCommand, root: &Path) {
    let cwd = &command.cwd;
    // A response file that names such paths is replaced with its contents, unless the command would grow too long.
    let spell_out = |argument: Argument| {
        let words: Vec<_> = argument.contents.iter().flat_map(Argument::words).collect();
        let names_root = words.iter().any(|word| word.to_string_lossy().contains(&*root.to_string_lossy()));
        let fits = words.iter().map(|word| word.len()).sum::<usize>() < LONGEST_SPELT_OUT;
        if names_root && fits { argument.contents } else { vec![argument] }
    };
    command.arguments = std::mem::take(&mut command.arguments).into_iter().flat_map(spell_out).collect();
    command.arguments.iter_mut().for_each(|argument| shorten(argument, root, cwd));

    let short = |path: &Path| relative(path, root, cwd).unwrap_or_else(|| path.to_owned());
    command.inputs.iter_mut().for_each(|input| *input = short(input));
    if let Some(list) = &mut command.cpath {
        *list = list
            .split(':')
            .map(|folder| short(folder.as_ref()).to_string_lossy().into_owned())
            .collect::<Vec<_>>()
            .join(":");
    }
}

fn shorten(argument: &mut Argument, root: &Path, cwd: &Path) {
    if let Some(mut inner) = argument.forwarded() {
        shorten(&mut inner, root, cwd);
        argument.value = inner.words().into_iter().collect();
    }
    let may_be_path = match argument.kind {
        // These name the rule in a dependency file, which the build tool compares as text.
        Kind::Output | Kind::DependencyTarget => false,
        Kind::Positional | Kind::Include | Kind::Programs => true,
        _ => argument.is_separate,
    };
    if let Some(path) = relative(argument.value.as_ref(), root, cwd).filter(|_| may_be_path) {
        argument.value = path.into();
    }
}

/// Replaces the names that a compiler derives from an absolute path or a process id.
pub fn make_deterministic(command: &mut CompilerCommand, wrapper: &Wrapper) {
    let id = unit_id(command, wrapper);
    let mut options = Vec::new();
    if command.role == Role::Nvcc {
        // Otherwise a temporary file's name, which holds a process id, becomes a symbol.
        options.push("--objdir-as-tempdir".to_owned());
        // nvcc names anonymous namespaces after the file's full path and its first global, or else after a process id.
        if command.language == Language::Cuda {
            options.extend(
                (!wrapper.lacks_source_name).then(|| format!("-Xcudafe=--orig_src_path_name={MAPPED_ROOT}/{id}")),
            );
            options.push(format!("-DWHEELKILN_ANCHOR=wheelkiln_{id}"));
            options.extend(["-include".to_owned(), wrapper.headers.join(ANCHOR_HEADER.0).into()]);
        }
    } else {
        options.extend(command.has(Kind::LinkTimeOptimisation).then(|| format!("-frandom-seed={id}")));
        // clang would derive this id from the file's absolute path.
        let is_hip = command.role == Role::Hipcc || command.language == Language::Hip;
        let has_own = command.options(Kind::UnitId).any(|option| option.option == "-cuid=");
        options.extend((wrapper.has_cuid && is_hip && !has_own).then(|| format!("-cuid={id}")));
    }
    // First, so that a project's own choice of the same option wins.
    command.prepend(options);
}

/// Identifies the compile by the files that it names.
fn unit_id(command: &CompilerCommand, wrapper: &Wrapper) -> String {
    let name = |path: &Path| command.name_of(path, wrapper.dir.as_str());
    // An `@file` counts by the files that it lists, and nvcc's `--options-file` by its own name.
    let words = command.arguments.iter().flat_map(|argument| match argument.kind {
        Kind::ResponseFile if !argument.is_separate => &argument.contents[..],
        _ => std::slice::from_ref(argument),
    });
    let paths = words
        .filter(|word| matches!(word.kind, Kind::Positional | Kind::ResponseFile))
        .map(|word| Path::new(&word.value));
    let files = paths.filter(|path| command.cwd.join(path).is_file()).map(name);
    let start = [wrapper.component().to_owned(), command.output.as_deref().map(name).unwrap_or_default()];
    Digest::of_parts(start.into_iter().chain(files)).short().to_owned()
}
