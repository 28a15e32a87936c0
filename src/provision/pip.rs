//! NVIDIA's and AMD's wheels. uv solves a requirement and installs its files, and the downloads are our own, by digest.

use std::collections::BTreeMap;

use camino::Utf8PathBuf;

use super::rocm;
use super::store::Store;
use crate::error::{Error, Kind, Result};
use crate::index::Uv;
use crate::index::lock::LockedPackage;
use crate::model::against::ROCM_PACKAGE;
use crate::model::digest::Digest;
use crate::model::secrets::Secrets;
use crate::model::tools::{Pinned, Tool};
use crate::source::{download, sdist};
use crate::sys::files;
use crate::sys::process::Process;
use crate::toolchain::downloaded::Downloaded;

pub fn solve(store: &Store, requirement: &str) -> Result<BTreeMap<String, Pinned>> {
    let version = requirement.split_once("==").and_then(|(_, version)| version.trim_end_matches(".*").parse().ok());
    let project = requirement.split(['[', '=']).next().unwrap_or_default();
    let index = (project == ROCM_PACKAGE).then(|| rocm::index(version.as_ref())).flatten();
    let (settings, python) = (&store.files.pip, store.python.as_deref());
    let mut uv =
        Uv::new(&Uv::program(Some(&store.uv), &store.folder().join("uv"), settings, python)?, settings, python)?;
    if let Some(index) = &index {
        uv = uv.preferring(index);
    }
    uv.require_access(project)?;
    let lock = uv.solve(requirement, &[], &[])?.map_err(|reason| {
        Error::input(format!("no package index has {requirement}"))
            .note(reason)
            .help("choose another version with --tool, or check pip's settings")
    })?;
    rocm::require_devices(requirement, &lock.packages.iter().map(|package| &package.name[..]).collect::<Vec<_>>())?;

    let mut pins = BTreeMap::new();
    for LockedPackage { name, version, wheels, sdist } in lock.packages {
        let own = wheels.into_iter().find(|wheel| suits_this_machine(wheel.url().file_name()));
        let Some(file) = own.or(sdist) else { continue };
        let (file_name, listed) = (file.url().file_name().replace("%2B", "+"), file.sha256());
        let measure = || -> Result<_> {
            store.note(format!("downloading {file_name}, as the index does not list its size and SHA-256"));
            let sha256 = fetch(store, index.as_deref(), &name, &file_name, listed.as_ref())?;
            let size = download::cached(&store.files, sha256.as_str()).and_then(|path| path.metadata().ok());
            Ok((sha256, size.map_or(0, |file| file.len())))
        };
        let (sha256, size) = listed.clone().zip(file.size).map_or_else(measure, Ok)?;
        let tags = file_name.strip_suffix(".whl").and_then(|stem| stem.splitn(3, '-').nth(2));
        pins.insert(name, Pinned { version, build: tags.unwrap_or("sdist").to_owned(), file: file_name, sha256, size });
    }
    Ok(pins)
}

pub fn install(store: &Store, toolchain: &Downloaded, missing: &[&Pinned]) -> Result<()> {
    let (pins, venv) = (&toolchain.pins, toolchain.venv());
    if pins.pip.is_empty() {
        return Ok(());
    }
    let index = pins.uses(Tool::Rocm).then(|| rocm::index(pins.version(Tool::Rocm).as_ref())).flatten();
    let own: Vec<_> = pins.pip.iter().filter(|(_, pin)| missing.contains(pin)).collect();
    let total: u64 = missing.iter().map(|pin| pin.size).sum();
    let mut done = total - own.iter().map(|(_, pin)| pin.size).sum::<u64>();
    for (name, pin) in own {
        fetch(store, index.as_deref(), name, &pin.file, Some(&pin.sha256))?;
        done += pin.size;
        store.report(done, total);
    }

    let python =
        if pins.uses(Tool::Python) { vec!["--python".into(), toolchain.python()] } else { python_option(store) };
    let uv = uv(store, index.as_deref());
    run(&uv.clone().args(["venv", "--no-project", venv.as_str()]).args(python))?;
    let wheels = pins.pip.values().filter_map(|pin| download::cached(&store.files, pin.sha256.as_str()));
    run(&uv
        .args(["pip", "install", "--no-deps", "--no-cache", "--link-mode=copy", "--python", venv.as_str()])
        .args(wheels))?;
    if pins.uses(Tool::Rocm) {
        // The development files are an archive inside their wheel, which this program unpacks.
        let sdk = Process::new(venv.join("bin/rocm-sdk"));
        run(&sdk.clone().args(["init"]))?;
        let root =
            sdk.args(["path", "--root"]).probe().ok_or_else(|| Error::failed("rocm-sdk does not tell its root"))?;
        files::link(&toolchain.rocm(), root.trim().as_ref())?;
    }
    Ok(())
}

/// Some releases of uv list the wheels of every platform.
fn suits_this_machine(wheel: &str) -> bool {
    let mut platforms = wheel.trim_end_matches(".whl").rsplit('-').next().unwrap_or_default().split('.');
    let is_linux = |platform: &str| platform.starts_with("manylinux") || platform.starts_with("linux");
    platforms.any(|platform| platform == "any" || (is_linux(platform) && platform.ends_with(std::env::consts::ARCH)))
}

/// `index` comes before the user's own.
fn fetch(store: &Store, index: Option<&str>, project: &str, file: &str, sha256: Option<&Digest>) -> Result<Digest> {
    let help = "run the same command again; if it keeps failing, check the index and the proxy in pip's settings";
    download::fetch(&store.files, &sdist::locate(&store.files, project, file, index)?, sha256)
        .map_err(|error| if error.kind == Kind::Failed { error.help(help) } else { error })
}

fn uv(store: &Store, index: Option<&str>) -> Process {
    let process = Process::new(&store.uv).cwd(store.folder()).without(&["VIRTUAL_ENV", "UV_PYTHON"]);
    let process = process.envs(&store.files.pip.for_installers()).env("UV_PYTHON_DOWNLOADS", "never");
    index
        .into_iter()
        .fold(process, |process, index| process.env("UV_INDEX", index).env("UV_INDEX_STRATEGY", "first-index"))
}

fn python_option(store: &Store) -> Vec<Utf8PathBuf> {
    store.python.iter().flat_map(|python| ["--python".into(), python.clone()]).collect()
}

fn run(process: &Process) -> Result<()> {
    let answer = process.capture()?;
    if answer.status == 0 {
        return Ok(());
    }
    let said = Secrets::default().mask(&answer.stderr);
    Err(Error::of_full_disk(&said).unwrap_or_else(|| {
        Error::failed("the toolkit's wheels could not be installed")
            .note(said)
            .help("choose another version with --tool")
    }))
}
