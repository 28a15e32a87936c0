//! The toolchains in the cache.
//!
//! | In the folder | Is |
//! |---|---|
//! | `requests/DIGEST.json` | the pins that a request was solved to, so that a rerun needs no network |
//! | `files-v1/SHA256/FILE` | each package as it was downloaded, for all toolchains that hold it |
//! | `DIGEST/` | a toolchain, named after its pins |
//! | `scratch/` | micromamba's own cache, while it installs |
//!
//! A conda prefix has its own path written into its files, so it cannot be made elsewhere and moved. It counts only once it holds
//! its marker, which is written last, and one without is made again. Using a toolchain writes nothing and takes no lock.

use bytesize::ByteSize;
use camino::Utf8PathBuf;

use super::store::Store;
use super::{conda, pip};
use crate::error::{Error, Result};
use crate::host::limits;
use crate::model::digest::Digest;
use crate::model::tools::{Pinned, Tool, ToolRequest, Toolchain};
use crate::source::download;
use crate::sys::files;
use crate::sys::store as json;
use crate::toolchain::downloaded::Downloaded;

const MARKER: &str = "wheelkiln/toolchain.json";
/// About how much larger than its download a toolchain is while it is installed.
const UNPACKED: u64 = 5;
const NVIDIA_LICENCE: &str = "https://docs.nvidia.com/cuda/eula/";

/// The toolchain, if it is whole.
pub fn find(store: &Store, pins: &Toolchain) -> Option<Downloaded> {
    let toolchain = place(store, pins);
    toolchain.root.join(MARKER).is_file().then_some(toolchain)
}

/// Any whole toolchain that has this helper.
pub fn with_program(store: &Store, name: &str) -> Option<Downloaded> {
    let markers = files::matching(store.folder(), &format!("*/{MARKER}"));
    let mut all = markers.iter().filter_map(|marker| json::load::<Toolchain>(marker).ok()?);
    all.find(|pins| pins.conda.contains_key(name)).and_then(|pins| find(store, &pins))
}

/// What this request was last solved to.
pub fn solved(store: &Store, wanted: &ToolRequest) -> Result<Option<Toolchain>> {
    json::load(&request_file(store, wanted))
}

/// With `update`, an earlier solution does not count.
pub fn solve(store: &Store, wanted: &ToolRequest, update: bool) -> Result<Toolchain> {
    let earlier = || if update { Ok(None) } else { solved(store, wanted) };
    if let Some(pins) = earlier()? {
        return Ok(pins);
    }
    store.require_network(&wanted.to_string())?;
    let _claim = store.claim(&wanted.to_string())?;
    if let Some(pins) = earlier()? {
        return Ok(pins);
    }
    let pins = Toolchain {
        usage: wanted.usage.clone(),
        conda: conda::solve(store, &wanted.conda)?,
        pip: wanted.pip.as_ref().map(|requirement| pip::solve(store, requirement)).transpose()?.unwrap_or_default(),
    };
    json::save(&request_file(store, wanted), &pins).map(|()| pins)
}

pub fn install(store: &Store, pins: &Toolchain) -> Result<Downloaded> {
    if let Some(toolchain) = find(store, pins) {
        return Ok(toolchain);
    }
    let claim = store.claim(&pins.to_string())?;
    if let Some(toolchain) = find(store, pins) {
        return Ok(toolchain);
    }
    let toolchain = place(store, pins);
    files::remove(&toolchain.root)?;
    conda::keep_downloads(store, pins)?;
    let missing = missing(store, pins)?;
    announce(store, pins, &missing)?;
    let made = conda::install(store, &toolchain, &missing, &claim)
        .and_then(|()| pip::install(store, &toolchain, &missing))
        .and_then(|()| toolchain.adapt())
        .and_then(|()| json::save(&toolchain.root.join(MARKER), pins));
    if made.is_err() {
        // This gives a full disk its space back. The first error is the one to report.
        let _ = files::remove(&toolchain.root);
    }
    made.map(|()| toolchain)
}

/// The packages that the cache does not hold with the right contents.
fn missing<'a>(store: &Store, pins: &'a Toolchain) -> Result<Vec<&'a Pinned>> {
    let mut missing = Vec::new();
    for (_, pin) in pins.packages() {
        if download::verified(&store.files, pin.sha256.as_str())?.is_none() {
            download::discard(&store.files, pin.sha256.as_str())?;
            missing.push(pin);
        }
    }
    Ok(missing)
}

fn announce(store: &Store, pins: &Toolchain, missing: &[&Pinned]) -> Result<()> {
    let sum = |total: u64, pin: &Pinned| total.saturating_add(pin.size);
    let (folder, needed) = (store.folder(), pins.packages().map(|(_, pin)| pin).fold(0, sum).saturating_mul(UNPACKED));
    if let Some(free) = limits::free_space(folder).filter(|free| *free < needed) {
        return Err(Error::host(format!(
            "{pins} needs about {} of disk, and {folder} has {} free",
            ByteSize(needed),
            ByteSize(free)
        ))
        .help("free some space, as with `wheelkiln clean --toolchains`, or choose another folder with --cache"));
    }
    if missing.is_empty() {
        store.note(format!("unpacking {pins} in {folder}"));
        return Ok(());
    }
    store.require_network(&pins.to_string())?;
    let size = ByteSize(missing.iter().copied().fold(0, sum)).display().si();
    store.note(format!("downloading {pins} into {folder}: {} packages, {size}", missing.len()));
    if [Tool::Cuda, Tool::Cudnn, Tool::Nccl].into_iter().any(|tool| pins.version(tool).is_some()) {
        store.note(format!(
            "NVIDIA's packages come under NVIDIA's licence, which you accept by using them: {NVIDIA_LICENCE}"
        ));
    }
    Ok(())
}

fn place(store: &Store, pins: &Toolchain) -> Downloaded {
    Downloaded { root: store.folder().join(pins.digest().short()), pins: pins.clone() }
}

fn request_file(store: &Store, wanted: &ToolRequest) -> Utf8PathBuf {
    let key = Digest::of(serde_json::json!([wanted, std::env::consts::ARCH]).to_string());
    store.folder().join(format!("requests/{}.json", key.short()))
}
