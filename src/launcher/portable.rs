//! Keeps the work folder's own path out of objects and cache keys.
//!
//! ccache could make paths relative by itself, but then `__FILE__`, and so the object, would depend on
//! whether a cache was in use.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::invocation::{Invocation, Language};
use crate::model::compile::Job;
use crate::model::digest::Digest;
use crate::model::launch::{ANCHOR_HEADER, Launch, Role};
use crate::sys::process::Process;
use crate::sys::{env, files};

/// What debug information calls the folder of the components.
const MAPPED_ROOT: &str = "/wheelkiln";
/// Options that a path may follow with no space. The empty one stands for a path alone.
const PATH_OPTIONS: &[&str] = &["", "-I", "-isystem", "-isystem=", "-iquote", "-include"];
/// Their values name a rule in a dependency file, which the build tool compares as text.
const RULE_OPTIONS: &[&str] = &["-o", "-MT", "-MQ"];

/// Gives `process` the arguments of a compile.
pub fn compile(
    mut process: Process,
    args: &[OsString],
    launch: &Launch,
    invocation: &Invocation,
    job: &Job,
    cwd: &Path,
) -> Process {
    let root = files::parent(&launch.home);
    let shorten = |path: &Path| relative(path, root.as_std_path(), cwd);
    if let Some(folders) = env::var("CPATH")
        && let Ok(folders) =
            std::env::join_paths(std::env::split_paths(&folders).map(|path| shorten(&path).unwrap_or(path)))
    {
        process = process.env("CPATH", folders);
    }
    // These go first, so that a project's own choice of the same option wins.
    let added: Vec<OsString> = added_options(args, launch, invocation, job).into_iter().map(Into::into).collect();
    let added = rewrite(&added, shorten);
    let args = rewrite(args, shorten).into_iter().map(|arg| respell(arg, launch.role));
    process.args(added).args(args)
}

/// ccache 4.7 gives up on the long forms, which PyTorch's extensions use.
fn respell(arg: OsString, role: Role) -> OsString {
    match (role, arg.to_str()) {
        (Role::Nvcc, Some("--generate-dependencies-with-compile")) => "-MD".into(),
        (Role::Nvcc, Some("--dependency-output")) => "-MF".into(),
        _ => arg,
    }
}

fn rewrite(args: &[OsString], shorten: impl Fn(&Path) -> Option<PathBuf>) -> Vec<OsString> {
    let with_short_path = |arg: &OsString| {
        PATH_OPTIONS.iter().find_map(|option| {
            let path = arg.as_bytes().strip_prefix(option.as_bytes())?;
            let mut shortened = OsString::from(option);
            shortened.push(shorten(Path::new(OsStr::from_bytes(path)))?);
            Some(shortened)
        })
    };
    let previous = std::iter::once(None).chain(args.iter().map(|arg| arg.to_str()));
    args.iter()
        .zip(previous)
        .map(|(arg, previous)| {
            let names_rule = previous.is_some_and(|option| RULE_OPTIONS.contains(&option));
            with_short_path(arg).filter(|_| !names_rule).unwrap_or_else(|| arg.clone())
        })
        .collect()
}

/// `path` as seen from `cwd`, if both are inside `root`.
fn relative(path: &Path, root: &Path, cwd: &Path) -> Option<PathBuf> {
    if !path.starts_with(root) || !cwd.starts_with(root) {
        return None;
    }
    pathdiff::diff_paths(path, cwd).map(|short| if short.as_os_str().is_empty() { ".".into() } else { short })
}

pub fn added_options(args: &[OsString], launch: &Launch, invocation: &Invocation, job: &Job) -> Vec<String> {
    let has = |prefix: &str| args.iter().any(|arg| arg.as_bytes().starts_with(prefix.as_bytes()));
    let id = Digest::of_parts(
        [launch.home.file_name().unwrap_or_default(), &job.output]
            .into_iter()
            .chain(job.inputs.iter().map(String::as_str)),
    );
    // With every path relative only the debug information's folder is left, and this option is in every gcc.
    let path_map = format!("-fdebug-prefix-map={}={MAPPED_ROOT}", files::parent(&launch.home));
    let has_debug_info = args
        .iter()
        .any(|arg| arg.as_bytes().starts_with(b"-g") && arg != "-g0" && !arg.as_bytes().starts_with(b"-gen"));

    let mut options = Vec::new();
    if launch.role == Role::Nvcc {
        // Otherwise a temporary file's name, which holds a process id, becomes a symbol.
        options.push("--objdir-as-tempdir".to_owned());
        // nvcc names anonymous namespaces after the file's full path and its first global, or else after a process id.
        if invocation.language == Language::Cuda {
            options.push(format!("-Xcudafe=--orig_src_path_name={MAPPED_ROOT}/{}", id.short()));
            options.push(format!("-DWHEELKILN_ANCHOR=wheelkiln_{}", id.short()));
            options.extend(["-include".to_owned(), launch.headers.join(ANCHOR_HEADER.0).into()]);
        }
        if has_debug_info && !path_map.contains([' ', ',']) {
            options.push(format!("-Xcompiler={path_map}"));
        }
        return options;
    }
    if has_debug_info {
        // The last that matches wins, and the work folder may be inside one of these.
        options.extend(launch.aliases.iter().map(|(folder, alias)| format!("-fdebug-prefix-map={folder}={alias}")));
        options.push(path_map);
    }
    if has("-flto") {
        options.push(format!("-frandom-seed={}", id.short()));
    }
    // clang would derive the id from the file's absolute path.
    if launch.has_cuid && (launch.role == Role::Hipcc || invocation.language == Language::Hip) && !has("-cuid=") {
        options.push(format!("-cuid={}", id.short()));
    }
    options
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_input_paths_inside_the_work_folder_become_relative() {
        let args = "-I/w/a/tree -isystem /w/b/prefix -I/w/a/build -I/usr -I/work -DP=/w/a -c /w/a/tree/x.c -o /w/a/x.o -MT /w/a/x.o";
        let args: Vec<_> = args.split(' ').map(OsString::from).collect();
        let from = |cwd: &str| rewrite(&args, |path| relative(path, Path::new("/w"), Path::new(cwd)));
        let expected =
            "-I../tree -isystem ../../b/prefix -I. -I/usr -I/work -DP=/w/a -c ../tree/x.c -o /w/a/x.o -MT /w/a/x.o";
        assert_eq!(from("/w/a/build").join(OsStr::new(" ")), expected);
        assert_eq!(from("/tmp"), args);
    }
}
