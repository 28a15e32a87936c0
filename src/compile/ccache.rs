//! Uses ccache as a store of objects, which every work folder shares.
//!
//! ccache reorders, drops and misreads options that it does not know, and would preprocess only one pass of a GPU
//! compile. So it never sees the real command. It is given a fixed one, with the [`tracer`](super::tracer) as the
//! compiler and our own key as that compiler's identity. On a miss, the tracer runs the real command, and lists all that
//! it read in the dependency file from which ccache makes its manifest.

use camino::Utf8Path;

use super::command::CompilerCommand;
use super::key::Cacheable;
use super::wrapper::Wrapper;
use crate::model::env::CCACHE_VARIABLE;
use crate::model::job::Work;
use crate::sys::env;
use crate::sys::process::Process;

/// These win over a site's own settings, with which ccache would run a preprocessor or another program.
const SETTINGS: &[(&str, &str)] = &[
    ("CCACHE_BASEDIR", ""),
    ("CCACHE_COMPILERTYPE", "other"),
    ("CCACHE_DEPEND", "1"),
    ("CCACHE_DIRECT", "1"),
    ("CCACHE_NOHASHDIR", "1"),
    ("CCACHE_PREFIX", ""),
    // The tree is new but still while compilers run, and `SOURCE_DATE_EPOCH` fixes the time.
    ("CCACHE_SLOPPINESS", "include_file_mtime,include_file_ctime,time_macros"),
];

/// ccache with its whole command. The tracer must list the files that were read in `rule`.
pub fn process(wrapper: &Wrapper, command: &CompilerCommand, compile: &Cacheable, rule: &Utf8Path) -> Option<Process> {
    // A scan's output and a precompiled header hold the work folder's path.
    if command.work != Work::Compile || matches!(compile.output.extension(), Some("gch" | "pch")) {
        return None;
    }
    // What `native` means differs between the machines that share a cache.
    if command.is_native() {
        return None;
    }
    let process = Process::new(env::var(CCACHE_VARIABLE)?)
        .args([&wrapper.tracer()])
        .args(["-x", "c", "-c", compile.source.as_str(), "-o", compile.output.as_str()])
        .args(["-MD", "-MT", "object", "-MF", rule.as_str()])
        .without(&["CCACHE_DISABLE"])
        .env("CCACHE_COMPILERCHECK", format!("string:{}", compile.key));
    Some(SETTINGS.iter().fold(process, |process, (name, value)| process.env(name, value)))
}

/// Makes ccache compile the file whatever it holds, and store the result in place of the old one.
pub fn replacing(process: Process) -> Process {
    process.env("CCACHE_RECACHE", "1")
}
