//! Sends a compile to the distcc server that the governor has chosen.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use camino::{Utf8Path, Utf8PathBuf};

use super::invocation::{Invocation, Language};
use crate::error::Result;
use crate::model::compile::Work;
use crate::model::digest::Digest;
use crate::model::launch::{DISTCC_VARIABLE, Launch, Role};
use crate::sys::lock::Lock;
use crate::sys::process::Process;
use crate::sys::{env, files};

/// With these the object depends on the machine, or on whether the source was preprocessed first.
const LOCAL_OPTIONS: &[&str] = &["-g", "-flto", "-fprofile", "--coverage", "-fplugin", "-fsanitize", "-Wa,", "-x", "@"];
/// distcc's exit statuses for failures of its own.
pub const OWN_FAILURES: std::ops::RangeInclusive<u8> = 100..=120;

pub struct Distcc {
    pub program: String,
    /// Private to this run and this node.
    folder: Utf8PathBuf,
}

impl Distcc {
    pub fn for_job(launch: &Launch, invocation: &Invocation, args: &[OsString], scratch: &Utf8Path) -> Option<Self> {
        let program = env::var(DISTCC_VARIABLE)?;
        let is_local = |arg: &OsString| {
            let arg = arg.as_bytes();
            arg.ends_with(b"=native") || LOCAL_OPTIONS.iter().any(|option| arg.starts_with(option.as_bytes()))
        };
        // The last option for debug information wins.
        let debug_off = args.iter().rposition(|arg| arg == "-g0").unwrap_or(0);
        let counts = |(index, arg): &(usize, &OsString)| !(arg.as_bytes().starts_with(b"-g") && *index <= debug_off);
        let is_plain = launch.role == Role::Compiler && invocation.language == Language::Host;
        (is_plain
            && invocation.work == Work::Compile
            && !args.iter().enumerate().filter(counts).any(|(_, arg)| is_local(arg)))
        .then(|| Self { program, folder: scratch.join("distcc") })
    }

    pub fn configure(&self, process: Process, server: &str) -> Process {
        // The governor must admit a compile that comes back, so distcc may not run it here by itself.
        let process = process.env("DISTCC_FALLBACK", "0").env("DISTCC_SKIP_LOCAL_RETRY", "1");
        process.env("DISTCC_HOSTS", server).env("DISTCC_DIR", &self.folder).env("DISTCC_BACKOFF_PERIOD", "0")
    }

    /// Whether the server's compiler makes the same object as this machine's. It is asked until it once has.
    pub fn trusts(&self, server: &str, compiler: &Utf8Path) -> Result<bool> {
        let folder = self.folder.join(Digest::of_parts([server, compiler.as_str()]).short());
        let _lock = Lock::acquire(&folder.with_extension("lock"), || {})?;
        let object = |name| std::fs::read(folder.join(name)).ok();
        let agree = || object("here.o").is_some_and(|here| Some(here) == object("there.o"));
        if !agree() {
            files::write(&folder.join("probe.c"), "int probe(int x) { return x * 803; }\n", false)?;
            let compile =
                |process: Process, output| process.args(["-O2", "-c", "probe.c", "-o", output]).cwd(&folder).output();
            compile(Process::new(compiler), "here.o")?;
            compile(self.configure(Process::new(&self.program).args([compiler]), server), "there.o")?;
        }
        Ok(agree())
    }
}
