//! Wheel files: reading them, and publishing them.

mod bundle;
pub mod coverage;
mod fatbin;
pub mod inspect;
pub mod library;
pub mod portability;
pub mod publish;
mod record;
mod section;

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
    metadata_folder(wheel, &open(wheel)?).map(drop)
}

fn open(wheel: &Utf8Path) -> Result<Archive> {
    if !wheel.is_file() {
        return Err(Error::input(format!("there is no file at {wheel}")).help("give the path of a .whl file"));
    }
    let file =
        fs_err::File::open(wheel).map_err(|error| Error::input(error.to_string()).help("mend its permissions"))?;
    ZipArchive::new(BufReader::with_capacity(1 << 16, file)).map_err(|error| damaged(wheel, error))
}

/// The name of its `.dist-info` folder.
fn metadata_folder(wheel: &Utf8Path, archive: &Archive) -> Result<String> {
    let is_at_top = |folder: &&str| folder.ends_with(".dist-info") && !folder.contains('/');
    let found = archive
        .file_names()
        .flatten()
        .find_map(|name| name.strip_suffix("/WHEEL").filter(is_at_top).map(str::to_owned));
    found.ok_or_else(|| damaged(wheel, "it has no .dist-info/WHEEL file"))
}

fn damaged(wheel: &Utf8Path, cause: impl std::fmt::Display) -> Error {
    Error::input(format!("{wheel} is not a sound wheel"))
        .note(cause)
        .help("it may have been cut off: copy, download or build it again")
}
