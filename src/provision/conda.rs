//! Drives micromamba, to solve a request on conda-forge and to install exactly its pins.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

use camino::{Utf8Path, Utf8PathBuf};
use serde::Deserialize;
use tempfile::TempDir;

use super::channel;
use super::store::Store;
use crate::error::{Error, Kind, Result};
use crate::host::limits;
use crate::model::digest::Digest;
use crate::model::providers::{PLATFORM, PROVIDERS};
use crate::model::secrets::Secrets;
use crate::model::source::Url;
use crate::model::tools::{Pinned, Toolchain};
use crate::source::{self, download};
use crate::sys::claim::Claim;
use crate::sys::process::Process;
use crate::sys::{env, files, hashing};
use crate::toolchain::downloaded::Downloaded;

const NETWORK_HELP: &str = "check the network, and the mirror and proxy in your .condarc";
/// With less free space than this after a failure, the disk was the cause.
const NEARLY_FULL: u64 = 4 << 20;
const MOST_SHOWN_LINES: usize = 6;

/// What `create --dry-run --json` prints.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Answer {
    success: bool,
    actions: Actions,
    solver_problems: Vec<String>,
    log_history: Vec<Logged>,
}

#[derive(Default, Deserialize)]
struct Actions {
    #[serde(rename = "LINK")]
    link: Vec<SolvedPackage>,
}

#[derive(Deserialize)]
struct SolvedPackage {
    name: String,
    version: String,
    build: String,
    subdir: String,
    #[serde(rename = "fn")]
    file: String,
    sha256: Digest,
    size: u64,
}

#[derive(Deserialize)]
struct Logged {
    message: String,
}

pub fn solve(store: &Store, specs: &BTreeSet<String>) -> Result<BTreeMap<String, Pinned>> {
    if specs.is_empty() {
        return Ok(BTreeMap::new());
    }
    let micromamba = Micromamba::new(store, &store.folder().join("index"))?;
    let options = ["--dry-run", "--json", "--no-pin", "--override-channels", "--channel", &micromamba.channel];
    let said = micromamba.create(&store.folder().join("unused")).args(options).args(specs).output()?;
    let answer: Answer = serde_json::from_str(&said.stdout).unwrap_or_default();
    let log: Vec<_> =
        answer.log_history.iter().map(|entry| entry.message.as_str()).chain([said.stderr.as_str()]).collect();
    if !answer.solver_problems.is_empty() {
        return Err(conflict(specs, &log.join("\n")));
    }
    if !answer.success {
        let request = specs.iter().map(String::as_str).collect::<Vec<_>>().join(" ");
        return Err(micromamba.failure(store, &format!("look up {request}"), &log.join("\n")));
    }
    let pin = |SolvedPackage { name, version, build, subdir, file, sha256, size }| {
        (name, Pinned { version, build, file: format!("{subdir}/{file}"), sha256, size })
    };
    Ok(answer.actions.link.into_iter().map(pin).collect())
}

/// The solver's tree lists every build that it tried. Its top branches are those of `specs` that conflict.
fn conflict(specs: &BTreeSet<String>, log: &str) -> Error {
    let branches = log.lines().filter_map(|line| line.strip_prefix("    ")?.strip_prefix(['├', '└']));
    let branches: Vec<_> = branches.map(|line| line.trim_start_matches(['─', ' '])).collect();
    let name = |spec: &str| spec.split([' ', '=', '<', '>', '[']).next().map(str::to_owned);
    let is_involved = |spec: &&str| branches.is_empty() || branches.iter().any(|branch| name(branch) == name(spec));
    let involved = specs.iter().map(String::as_str).filter(is_involved).collect::<Vec<_>>().join(" ");
    let error = Error::input(format!("conda-forge has no packages that satisfy all of: {involved}"));
    let reasons =
        branches.iter().copied().filter(|line| line.contains(" not ") && !line.contains("previously reported"));
    reasons.fold(error, Error::note).help("choose other versions with --tool; a mirror may have only some releases")
}

pub fn install(store: &Store, toolchain: &Downloaded, missing: &[&Pinned], claim: &Claim) -> Result<()> {
    let (pins, scratch) = (&toolchain.pins, scratch(store));
    if pins.conda.is_empty() {
        return Ok(());
    }
    let micromamba = Micromamba::new(store, &scratch)?;
    let list = micromamba.home.path().join("packages.txt");
    let mut file = fs_err::File::create(&list)?;
    writeln!(file, "@EXPLICIT")?;
    for pin in pins.conda.values() {
        let cached = download::cached(&store.files, pin.sha256.as_str()).map(|path| format!("file://{path}"));
        writeln!(file, "{}#{}", cached.unwrap_or_else(|| format!("{}/{}", micromamba.channel, pin.file)), pin.sha256)?;
    }

    let total = missing.iter().map(|pin| pin.size).sum();
    let tick = || {
        let sizes = downloads(store, missing).into_iter().filter_map(|(path, _)| Some(path.metadata().ok()?.len()));
        store.report(sizes.sum(), total);
        Ok(())
    };
    // The log is not on the cache's disk, which may be full.
    let log = tempfile::NamedTempFile::new()?;
    let create = micromamba.create(&toolchain.root).args(["--file".as_ref(), list.as_os_str()]);
    let status = create.run_logged(log.as_file(), &claim.on_node, &scratch.join("dirty"), tick)?;
    let said = String::from_utf8_lossy(&fs_err::read(log.path())?).into_owned();
    let failure = (status != 0).then(|| micromamba.failure(store, &format!("install {pins}"), &said));
    let kept = keep_downloads(store, pins);
    failure.map_or(kept, Err)?;
    // Old versions of micromamba do not check a SHA-256 in this list.
    let is_unproved = |pin: &&Pinned| download::cached(&store.files, pin.sha256.as_str()).is_none();
    pins.conda.values().find(is_unproved).map_or(Ok(()), |pin| Err(wrong_digest().note(&pin.file)))
}

/// Keeps the whole packages that micromamba has downloaded, also in a run that was killed, and removes all else of its cache.
pub fn keep_downloads(store: &Store, pins: &Toolchain) -> Result<()> {
    for (path, pin) in downloads(store, &pins.conda.values().collect::<Vec<_>>()) {
        if hashing::file(&path)? == pin.sha256 {
            // On a full disk the package is lost, and the cache must still be emptied.
            let _ = download::adopt(&store.files, &path, &pin.sha256);
        }
    }
    files::remove(scratch(store))
}

fn scratch(store: &Store) -> Utf8PathBuf {
    store.folder().join("scratch")
}

/// The files of `pins` in micromamba's cache, whole or not. Its layout differs from version to version.
fn downloads<'a>(store: &Store, pins: &[&'a Pinned]) -> Vec<(Utf8PathBuf, &'a Pinned)> {
    let is_unpacked = |entry: &walkdir::DirEntry| entry.path().join("info").is_dir();
    let entries = walkdir::WalkDir::new(scratch(store)).into_iter().filter_entry(|entry| !is_unpacked(entry)).flatten();
    let with_pin = |entry: walkdir::DirEntry| {
        let pin = *pins.iter().find(|pin| entry.file_name() == pin.file_name())?;
        Some((entry.into_path().try_into().ok()?, pin))
    };
    entries.filter_map(with_pin).collect()
}

fn wrong_digest() -> Error {
    Error::failed("a package of the toolchain does not have its pinned SHA-256")
        .help("run the same command again; if the mirror keeps sending that file, choose another in your .condarc")
}

struct Micromamba {
    process: Process,
    channel: String,
    /// micromamba writes to the home folder, so it gets a temporary one with links to the user's settings.
    home: TempDir,
}

impl Micromamba {
    fn new(store: &Store, cache: &Utf8Path) -> Result<Self> {
        let (channel, home) = (channel::address()?, tempfile::tempdir()?);
        let folder = env::utf8(home.path().to_owned())?;
        // `.conda` is not linked whole, since micromamba keeps its list of environments there.
        let names = [".conda/.condarc", ".conda/condarc", ".conda/condarc.d", ".config/conda", ".config/mamba"];
        for name in channel::USER_FILES.iter().chain(&names).chain(&[".netrc", ".mamba/auth"]) {
            let own = Utf8PathBuf::from(env::expand_home(&format!("~/{name}")));
            own.exists().then(|| files::link(&folder.join(name), &own)).transpose()?;
        }
        for (number, own) in channel::installation_files().enumerate() {
            files::link(&folder.join(format!("root/condarc.d/{number}.yml")), &own)?;
        }
        fs_err::create_dir_all(cache)?;
        let process = Process::new(env::program("micromamba").map_or_else(|| download_program(store, &channel), Ok)?)
            .without(&["CONDA_PREFIX", "CONDA_SUBDIR", "XDG_CACHE_HOME"])
            .env("HOME", &folder)
            .env("MAMBA_ROOT_PREFIX", folder.join("root"))
            .env("CONDA_PKGS_DIRS", cache)
            // The packages that links would lead to are removed.
            .env("MAMBA_ALWAYS_SOFTLINK", "false")
            // A compiler needs no driver, so an old one must not limit the versions.
            .env("CONDA_OVERRIDE_CUDA", "");
        Ok(Self { process, channel, home })
    }

    fn create(&self, prefix: &Utf8Path) -> Process {
        self.process.clone().args(["create", "--yes", "--prefix", prefix.as_str()])
    }

    fn failure(&self, store: &Store, what: &str, said: &str) -> Error {
        let said = Secrets::default().mask(&said.replace(&self.channel, &Url::new(&self.channel).to_string()));
        let is_full = limits::free_space(store.folder()).is_some_and(|free| free < NEARLY_FULL);
        let lines: Vec<_> = said.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        let first_error = lines.iter().position(|line| line.starts_with("error") || line.starts_with("critical"));
        let shown = lines
            .iter()
            .skip(first_error.unwrap_or(lines.len().saturating_sub(MOST_SHOWN_LINES)))
            .take(MOST_SHOWN_LINES);
        let error = if is_full || Error::of_full_disk(&said).is_some() {
            Error::host(format!("the disk of {} is full", store.folder()))
                .help("free some space, or choose another folder with --cache")
        } else if said.contains("SHA256") {
            wrong_digest()
        } else {
            Error::failed(format!("micromamba could not {what}")).help(NETWORK_HELP)
        };
        shown.fold(error, Error::note)
    }
}

fn download_program(store: &Store, channel: &str) -> Result<Utf8PathBuf> {
    let known = &PROVIDERS.micromamba;
    let folder = store.folder().join(known.file.trim_end_matches(".tar.bz2"));
    let (program, sha256) = (folder.join("bin/micromamba"), &known.sha256[PLATFORM]);
    if !program.is_file() {
        store.require_network("micromamba")?;
        store.note(format!("this host has no micromamba, so {} is downloaded", known.file));
        let explain = |error: Error| {
            if matches!(error.kind, Kind::Failed | Kind::Input) { error.help(NETWORK_HELP) } else { error }
        };
        download::fetch(&store.files, &Url::new(format!("{channel}/{PLATFORM}/{}", known.file)), Some(sha256))
            .map_err(explain)?;
        download::cached(&store.files, sha256.as_str())
            .iter()
            .try_for_each(|archive| source::unpack_file(archive, &folder))?;
    }
    Ok(program)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_conflict_names_only_its_own_packages() {
        let log = "    The following packages are incompatible
    ├─ cuda-nvml-dev =* * is installable with the potential options
    │  └─ cuda-nvml-dev 13.1.115 would require
    └─ cuda-version =13.0 * is not installable because it conflicts with any installable versions previously reported.";
        let specs = ["cuda-cccl", "cuda-nvml-dev", "cuda-version=13.0"].map(str::to_owned).into();
        let error = conflict(&specs, log).to_string();
        assert!(error.ends_with("all of: cuda-nvml-dev cuda-version=13.0"), "{error}");
    }
}
