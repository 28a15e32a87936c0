//! Reads a compiler's command line far enough to tell what it does.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use crate::model::compile::{Job, Work, name_in_job};
use crate::model::launch::Launch;

/// Options whose value is the next argument, and so is no input file.
const TAKE_A_VALUE: &[&str] = &[
    "--compiler-options",
    "--dependency-output",
    "--param",
    "--sysroot",
    "-D",
    "-I",
    "-L",
    "-MF",
    "-MQ",
    "-MT",
    "-U",
    "-Xarch_device",
    "-Xarch_host",
    "-Xassembler",
    "-Xclang",
    "-Xcompiler",
    "-Xcudafe",
    "-Xfatbin",
    "-Xlinker",
    "-Xpreprocessor",
    "-Xptxas",
    "-ccbin",
    "-gencode",
    "-idirafter",
    "-imacros",
    "-include",
    "-include-pch",
    "-iquote",
    "-isysroot",
    "-isystem",
    "-mllvm",
    "-plugin",
    "-rpath",
    "-soname",
    "-target",
    "-z",
];

/// Parts of the paths at which build systems try a compiler out.
const PROBE_MARKS: &[&str] = &["/CMakeScratch/", "/CMakeTmp/", "/CompilerId", "/meson-private/", "/conftest."];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Host,
    Hip,
    Cuda,
}

#[derive(Debug)]
pub struct Invocation {
    pub work: Work,
    /// From `-x` or the file's ending. The tool's role may overrule it.
    pub language: Language,
    inputs: Vec<PathBuf>,
    output: Option<PathBuf>,
}

impl Invocation {
    /// `None` for a probe, which passes straight through.
    pub fn read(args: &[OsString], cwd: &Path) -> Option<Self> {
        let mut found = Self { work: Work::Link, language: Language::Host, inputs: Vec::new(), output: None };
        let mut args = expand_response_files(args, cwd).into_iter();
        while let Some(arg) = args.next() {
            match arg.to_str().unwrap_or_default() {
                "-E" | "-" | "-###" | "--dryrun" => return None,
                "-M" | "-MM" => found.work = Work::Scan,
                "-c" | "-S" | "-dc" | "--compile" | "--device-c" if found.work == Work::Link => {
                    found.work = Work::Compile;
                }
                "-o" => found.output = args.next().map(PathBuf::from),
                "-x" => found.language = args.next().map_or(Language::Host, |name| language(name.to_str())),
                "-xhip" => found.language = Language::Hip,
                option if TAKE_A_VALUE.contains(&option) => drop(args.next()),
                option if option.starts_with('-') => {}
                _ if cwd.join(&arg).is_file() => found.inputs.push(arg.into()),
                _ => {}
            }
        }
        let first = found.inputs.first()?;
        if found.language == Language::Host {
            found.language = language(first.extension().and_then(|ending| ending.to_str()));
        }
        let paths = [Some(first), found.output.as_ref()].map(|path| path.map(|path| cwd.join(path)));
        let is_probe =
            paths.iter().flatten().any(|path| PROBE_MARKS.iter().any(|mark| path.to_string_lossy().contains(mark)));
        (!is_probe).then_some(found)
    }

    /// Whether a link compiles too.
    pub fn has_source(&self) -> bool {
        let endings = self.inputs.iter().filter_map(|input| input.extension()?.to_str());
        endings.into_iter().any(|ending| matches!(ending, "c" | "cc" | "cpp" | "cxx" | "cu" | "hip"))
    }

    /// The options that a compile has in common with others, and that could change how a header is read.
    pub fn shared_options(&self, args: &[OsString]) -> Vec<OsString> {
        let mut shared = Vec::new();
        let mut args = args.iter();
        while let Some(arg) = args.next() {
            match arg.to_str().unwrap_or_default() {
                "-o" | "-x" | "-MF" | "-MT" | "-MQ" => drop(args.next()),
                "-c" | "-MD" | "-MMD" | "-MP" => {}
                option if TAKE_A_VALUE.contains(&option) => {
                    shared.extend([arg].into_iter().chain(args.next()).cloned());
                }
                option if option.starts_with("-W") && !option.starts_with("-Wp,") => {}
                option if option.starts_with("-cuid=") || option.starts_with("-frandom-seed=") => {}
                _ if self.inputs.iter().any(|input| input == arg) => {}
                _ => shared.push(arg.clone()),
            }
        }
        shared
    }

    pub fn job(&self, launch: &Launch, cwd: &Path) -> Job {
        let name = |path: &PathBuf| name_in_job(&without_dots(&cwd.join(path)).to_string_lossy(), launch.home.as_str());
        Job {
            work: self.work,
            tool: launch.program.file_name().unwrap_or_default().to_owned(),
            output: self.output.as_ref().map(name).unwrap_or_default(),
            inputs: self.inputs.iter().map(name).collect(),
        }
    }
}

fn language(name: Option<&str>) -> Language {
    match name {
        Some("hip") => Language::Hip,
        Some("cu" | "cuda") => Language::Cuda,
        _ => Language::Host,
    }
}

pub fn expand_response_files(args: &[OsString], cwd: &Path) -> Vec<OsString> {
    let words =
        |arg: &OsString| shlex::split(&std::fs::read_to_string(cwd.join(arg.to_str()?.strip_prefix('@')?)).ok()?);
    args.iter()
        .flat_map(|arg| {
            words(arg).map_or_else(|| vec![arg.clone()], |words| words.into_iter().map(Into::into).collect())
        })
        .collect()
}

/// For naming a file only: across a link, the result may be another file.
fn without_dots(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut clean, component| {
        if component == Component::ParentDir {
            clean.pop();
        } else {
            clean.push(component);
        }
        clean
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_is_told_from_probes() {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in
            [("a.cpp", ""), ("a.o", ""), ("b c.o", ""), ("a.h", ""), ("conftest.c", ""), ("list", "a.o 'b c.o'")]
        {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        let cases = [
            ("-include a.h -c a.cpp -o a.o", Some((Work::Compile, Language::Host, 1))),
            ("-c -x hip a.cpp", Some((Work::Compile, Language::Hip, 1))),
            ("-M a.cpp -o a.d -c", Some((Work::Scan, Language::Host, 1))),
            ("-shared @list -lm -o a.so", Some((Work::Link, Language::Host, 2))),
            ("--version", None),
            ("-E a.cpp", None),
            ("-x c -c /dev/null", None),
            ("-c conftest.c", None),
            ("a.cpp -o CMakeFiles/CMakeScratch/try/a.out", None),
        ];
        for (line, expected) in cases {
            let found = Invocation::read(&line.split(' ').map(OsString::from).collect::<Vec<_>>(), folder.path());
            assert_eq!(found.map(|found| (found.work, found.language, found.inputs.len())), expected, "{line}");
        }
    }
}
