//! Tries small real compiles, and remembers those that worked.

use camino::Utf8PathBuf;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::model::digest::Digest;
use crate::model::env::Variables;
use crate::model::make::Rule;
use crate::sys::process::Process;
use crate::sys::{env, files, store};

/// The beginnings of the names of the variables that can change a probe's result.
const RELEVANT: &[&str] =
    &["CPATH", "C_INCLUDE", "CPLUS_INCLUDE", "LIBRARY_PATH", "LD_LIBRARY", "HIP", "ROCM", "DEVICE_LIB", "NVCC"];

/// Commands that run in a new folder. They may list what they read in `probe.d` and `probe.map`.
pub struct Probe {
    /// The folder's files, each with its text.
    pub files: Vec<(&'static str, String)>,
    commands: Vec<Vec<String>>,
}

impl Probe {
    pub fn new(file: &'static str, source: &str, commands: Vec<Vec<String>>) -> Self {
        Self { files: vec![(file, source.to_owned())], commands }
    }

    /// Makes an object of `source`. `compiler` is the program with its options.
    pub fn compile(file: &'static str, source: &str, compiler: impl Iterator<Item = String>) -> Self {
        let files = ["-MD", "-MF", "probe.d", "-c", file, "-o", "probe.o"].map(str::to_owned);
        Self::new(file, source, vec![compiler.chain(files).collect()])
    }
}

pub struct Prober<'a> {
    pub results: Utf8PathBuf,
    pub may_write: bool,
    pub env: &'a Variables,
    pub toolchain: &'a str,
}

/// A probe that worked, and holds for as long as the headers and libraries that it read are there.
#[derive(Serialize, Deserialize)]
struct Passed {
    files: Vec<Utf8PathBuf>,
}

impl Prober<'_> {
    /// `None` if it works, else what the failing command said. A failure is tried again each time.
    pub fn failure(&self, probe: &Probe) -> Result<Option<String>> {
        let variables = self
            .env
            .iter()
            .filter(|(name, _)| RELEVANT.iter().any(|start| name.starts_with(start)))
            .flat_map(|(name, value)| [name, value]);
        let words = probe.commands.iter().flatten().chain(variables).map(String::as_str);
        let sources = probe.files.iter().map(|(_, text)| text.as_str());
        let result = self.results.join(Digest::of_parts(words.chain([self.toolchain]).chain(sources)).short());
        if store::load::<Passed>(&result)?.is_some_and(|passed| passed.files.iter().all(|file| file.exists())) {
            return Ok(None);
        }

        let scratch = tempfile::tempdir()?;
        let folder = env::utf8(scratch.path().to_owned())?;
        probe.files.iter().try_for_each(|(name, text)| files::write(&folder.join(name), text, false))?;
        for (program, args) in probe.commands.iter().filter_map(|command| command.split_first()) {
            let answer =
                Process::new(program).args(args).cwd(&folder).only_envs(self.env).env("TMPDIR", &folder).capture()?;
            if answer.status != 0 {
                return Ok(Some(format!("{}\n{program} ended with status {}", answer.stderr, answer.status)));
            }
        }
        let rule = Rule::parse(&std::fs::read_to_string(folder.join("probe.d")).unwrap_or_default());
        let map = std::fs::read_to_string(folder.join("probe.map")).unwrap_or_default();
        let libraries = map.lines().filter_map(|line| Some(line.strip_prefix("LOAD ")?.to_owned()));
        let read = rule
            .paths()
            .chain(libraries)
            .map(Utf8PathBuf::from)
            .filter(|path| path.is_absolute() && !path.starts_with(&folder) && path.exists());
        if self.may_write {
            // With a cache that cannot be written to, the probe only runs again.
            let _ = store::save(&result, &Passed { files: read.collect() });
        }
        Ok(None)
    }
}
