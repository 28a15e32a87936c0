//! Wheel files: reading them, and publishing them.

mod bundle;
mod fatbin;
pub mod gpu_code;
pub mod publish;

use std::io::BufReader;

use camino::{Utf8Path, Utf8PathBuf};
use zip::ZipArchive;

use crate::error::{Error, Result};
use crate::sys::files;

type Archive = ZipArchive<BufReader<fs_err::File>>;

/// The wheels at the top of a folder, by name.
pub fn list(folder: &Utf8Path) -> Vec<Utf8PathBuf> {
    files::matching(folder, "*.whl")
}

pub fn file_name(wheel: &Utf8Path) -> &str {
    wheel.file_name().unwrap_or_default()
}

/// Fails unless the file has a wheel's name and is a whole archive with a wheel's metadata.
pub fn check_shape(wheel: &Utf8Path) -> Result<()> {
    if !matches!(file_name(wheel).split('-').count(), 5 | 6) {
        return Err(damaged(wheel, "its name is not NAME-VERSION-PYTHON-ABI-PLATFORM.whl"));
    }
    let archive = open(wheel)?;
    if archive.file_names().flatten().any(|name| name.ends_with(".dist-info/WHEEL")) {
        Ok(())
    } else {
        Err(damaged(wheel, "it has no .dist-info/WHEEL file"))
    }
}

fn open(wheel: &Utf8Path) -> Result<Archive> {
    ZipArchive::new(BufReader::new(fs_err::File::open(wheel)?)).map_err(|error| damaged(wheel, error))
}

fn damaged(wheel: &Utf8Path, cause: impl std::fmt::Display) -> Error {
    Error::failed(format!("{} is not a sound wheel", file_name(wheel)))
        .note(cause)
        .help(format!("`python -m zipfile -t` tests it; it is at {wheel}"))
}

/// A little-endian number of `N` bytes at `offset`, if the data reaches that far.
fn number<const N: usize>(data: &[u8], offset: usize) -> Option<usize> {
    let mut bytes = [0; 8];
    bytes[..N].copy_from_slice(data.get(offset..)?.get(..N)?);
    usize::try_from(u64::from_le_bytes(bytes)).ok()
}
