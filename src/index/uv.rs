//! Asks uv questions under the user's settings. It installs nothing, and runs no package's code.

use camino::{Utf8Path, Utf8PathBuf};
use pep440_rs::Version;
use tempfile::TempDir;

use super::credentials;
use super::lock::Lock;
use super::settings::PipSettings;
use crate::error::{Error, Result};
use crate::sys::process::Process;
use crate::sys::{env, files};

/// Earlier releases write no `pylock.toml`, or go on to the next index after a refusal.
const OLDEST: [u64; 2] = [0, 7];

pub struct Uv<'a> {
    process: Process,
    settings: &'a PipSettings,
    /// Holds uv's cache too, so that each index is asked anew, and once.
    scratch: TempDir,
    python: Option<&'a Utf8Path>,
    no_index: bool,
}

impl<'a> Uv<'a> {
    /// `python` is the interpreter that the packages must suit.
    pub fn new(program: &Utf8Path, settings: &'a PipSettings, python: Option<&'a Utf8Path>) -> Result<Self> {
        let scratch = tempfile::tempdir()?;
        let process = settings.apply(Process::new(program)).without(&["UV_CONSTRAINT"]);
        let process = process.env("UV_CACHE_DIR", scratch.path().join("cache")).env("UV_PYTHON_DOWNLOADS", "never");
        let process = process.env("NO_COLOR", "1").env("UV_NO_WRAP", "1");
        Ok(Self { process, settings, scratch, python, no_index: settings.no_index() })
    }

    /// The host's uv if it is new enough, or else the one in `folder`, which pip downloads the first time.
    pub fn program(
        host: Option<&Utf8Path>,
        folder: &Utf8Path,
        settings: &PipSettings,
        python: Option<&Utf8Path>,
    ) -> Result<Utf8PathBuf> {
        let (beside_python, downloaded) = (python.map(|python| python.with_file_name("uv")), folder.join("uv"));
        let mut candidates = host.map(Utf8Path::to_owned).into_iter().chain(beside_python).chain([downloaded.clone()]);
        match candidates.find(|program| is_new_enough(program)) {
            Some(program) => Ok(program),
            None => download(&downloaded, settings, python.unwrap_or("python3".as_ref())).map(|()| downloaded),
        }
    }

    /// Asks `index` first, and the others only for what it lacks.
    pub fn preferring(self, index: &str) -> Self {
        Self { process: with_first(&self.process, index), no_index: false, ..self }
    }

    /// Solves a requirement. The inner error is uv's account of why nothing meets it.
    pub fn solve(&self, requirement: &str, constraints: &[String], options: &[&str]) -> Result<Result<Lock, String>> {
        let text = match self.compile(&self.process, requirement, constraints, options, "pylock.toml")? {
            Ok(text) => text,
            Err(reason) => return Ok(Err(reason)),
        };
        let unreadable = |error: toml::de::Error| {
            Error::host("uv's answer cannot be read").note(error.message()).help("install a newer uv or wheelkiln")
        };
        toml::from_str(&text).map(Ok).map_err(unreadable)
    }

    /// The version of one package that uv would install, from a wheel or not. No file is downloaded for this.
    pub fn version(&self, requirement: &str, constraints: &[String], options: &[&str]) -> Result<Option<Version>> {
        let options = [&["--no-deps"], options].concat();
        let answer = self.compile(&self.process, requirement, constraints, &options, "versions.txt")?;
        Ok(answer.ok().and_then(|text| text.split_once("==")?.1.split_whitespace().next()?.parse().ok()))
    }

    /// Fails if an index refuses to say whether it has `name`.
    ///
    /// uv mentions a refusal only when it finds nothing, and never while it merges indexes. So it is asked for a version
    /// that cannot exist, and where it merges, once for each index.
    pub fn require_access(&self, name: &str) -> Result<()> {
        let ask = |process: &Process| {
            self.compile(process, &format!("{name}==0+absent"), &[], &["--no-deps"], "versions.txt").map(drop)
        };
        if !self.settings.merges_indexes() {
            return ask(&self.process);
        }
        self.settings.indexes().into_iter().filter(|index| !index.is_optional).try_for_each(|index| {
            let name = index.name.map(|name| name + "=").unwrap_or_default();
            ask(&with_first(&self.process, &(name + &index.url)))
        })
    }

    /// Runs `uv pip compile`, and returns the file that it wrote. That file's name chooses the format.
    fn compile(
        &self,
        process: &Process,
        requirement: &str,
        constraints: &[String],
        options: &[&str],
        output: &str,
    ) -> Result<Result<String, String>> {
        let folder = env::utf8(self.scratch.path().to_owned())?;
        let (input, output) = (folder.join("requirements.in"), folder.join(output));
        // uv would split the path of `-c` at spaces, and would keep the versions of an earlier output.
        files::write(&input, format!("{requirement}\n-c constraints.txt\n"), false)?;
        files::write(&folder.join("constraints.txt"), constraints.join("\n"), false)?;
        files::remove(&output)?;
        let answer = (process.clone())
            .args(["pip", "compile", "--quiet", "--no-header", "--no-universal", input.as_str(), "-o", output.as_str()])
            .args(options)
            .args(self.no_index.then_some("--no-index"))
            .args(self.python.into_iter().flat_map(|python| ["--python", python.as_str()]))
            .capture()?;
        if answer.status == 0 {
            return Ok(Ok(fs_err::read_to_string(output)?));
        }
        let said = self.settings.mask(&answer.stderr);
        let lines: Vec<_> = said.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        let is_refusal = |line: &&&str| ["401 Unauthorized", "403 Forbidden"].iter().any(|sign| line.contains(sign));
        if let Some(line) = lines.iter().find(is_refusal) {
            let line = line.trim_start_matches("hint: ");
            return Err(Error::input("a package index refuses access").note(line).help(credentials::HELP));
        }
        if let Some(heading) = lines.iter().position(|line| line.contains("No solution found")) {
            return Ok(Err(lines[heading + 1..].join("\n").replace("cause: ", "")));
        }
        Err(Error::of_full_disk(&said).unwrap_or_else(|| {
            Error::failed("uv cannot read the package indexes")
                .note(lines.join("\n"))
                .help("check the network, and the settings of pip and uv; --offline takes what was fetched before")
        }))
    }
}

fn with_first(process: &Process, index: &str) -> Process {
    process.clone().env("UV_INDEX", index).env("UV_INDEX_STRATEGY", "first-index")
}

fn is_new_enough(program: &Utf8Path) -> bool {
    let said = Process::new(program).args(["--version"]).probe().unwrap_or_default();
    said.split_whitespace().nth(1).and_then(|word| word.parse().ok()) >= Some(Version::new(OLDEST))
}

/// pip runs in a new environment, since the user's may have none.
fn download(to: &Utf8Path, settings: &PipSettings, python: &Utf8Path) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let (venv, wanted) = (env::utf8(scratch.path().to_owned())?, format!("uv>={}", Version::new(OLDEST)));
    let create = Process::new(python).args(["-m", "venv", venv.as_str()]);
    let install = Process::new(venv.join("bin/python")).args(["-m", "pip", "install", "--only-binary=uv", &wanted]);
    for process in [create, install] {
        let answer = settings.apply(process).without(&["PIP_CONSTRAINT"]).capture()?;
        if answer.status != 0 {
            return Err(Error::host(format!("this host has no {wanted}, and pip cannot get one"))
                .note(settings.mask(&answer.stderr))
                .help("uv chooses the file to build: install it, or give that file's path or URL"));
        }
    }
    files::write(to, fs_err::read(venv.join("bin/uv"))?, true)
}
