//! Wheel files: reading, repacking, comparing and publishing them.

mod bundle;
pub mod coverage;
pub mod diff;
mod fatbin;
pub mod foreign;
pub mod inspect;
pub mod library;
mod manifest;
pub mod members;
mod metadata;
pub mod portability;
pub mod publish;
pub mod repack;
mod runpath;
mod sbom;
mod section;

use std::io::{BufReader, Read};

use bytesize::{ByteSize, MIB};

use camino::{Utf8Path, Utf8PathBuf};
use zip::ZipArchive;

use crate::error::{Error, Result};
use crate::model::component::normalise;
use crate::model::record::{self, Record};
use crate::sys::files;

const ELF_64: &[u8] = b"\x7fELF\x02";
const LARGEST_METADATA: u64 = 32 * MIB;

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

/// The name and version in a wheel's file name.
pub fn name_and_version(wheel: &Utf8Path) -> (&str, &str) {
    let mut parts = file_name(wheel).split('-');
    (parts.next().unwrap_or_default(), parts.next().unwrap_or_default())
}

/// The one Python that a wheel's ABI tag names, as in `3.13` or `3.13t`. `none` and `abi3` serve many.
pub fn python_version(wheel: &Utf8Path) -> Option<String> {
    let minor = file_name(wheel).rsplit('-').nth(1)?.strip_prefix("cp3")?;
    Some(format!("3.{}", minor.trim_end_matches(['d', 'm', 'u'])))
}

/// The project that a wheel or its `.dist-info` folder is named after, as installers compare it.
fn project(path: &Utf8Path) -> String {
    normalise(name_and_version(path).0)
}

/// `None` for a wheel that wheelkiln did not build.
pub fn record_in(wheel: &Utf8Path) -> Result<Option<Record>> {
    let mut archive = open(wheel)?;
    let name = format!("{}/{}", metadata_folder(wheel, &archive)?, record::FILE);
    if archive.index_for_name(&name).is_none() {
        return Ok(None);
    }
    let bytes = read_metadata(&mut archive, &name).map_err(|cause| damaged(wheel, cause))?;
    Record::parse(&bytes, &format!("the record in {wheel}")).map(Some)
}

pub fn file_names(wheel: &Utf8Path) -> Result<Vec<String>> {
    Ok(open(wheel)?.file_names().flatten().map(String::from).collect())
}

/// The modules at its top.
pub fn top_modules(wheel: &Utf8Path) -> Result<Vec<String>> {
    let names = file_names(wheel)?.into_iter().filter_map(|name| name.split(['/', '.']).next().map(str::to_owned));
    Ok(names.filter(|name| !name.contains('-')).collect::<std::collections::BTreeSet<_>>().into_iter().collect())
}

fn read_metadata(archive: &mut Archive, name: &str) -> Result<Vec<u8>, String> {
    let mut text = Vec::new();
    let entry = archive.by_name(name).map_err(|error| format!("{name} cannot be read: {error}"))?;
    match entry.take(LARGEST_METADATA + 1).read_to_end(&mut text) {
        Ok(length) if length as u64 > LARGEST_METADATA => {
            Err(format!("{name} is larger than {}", ByteSize(LARGEST_METADATA)))
        }
        Ok(_) => Ok(text),
        Err(error) => Err(format!("{name} cannot be read: {error}")),
    }
}

fn open(wheel: &Utf8Path) -> Result<Archive> {
    if !wheel.is_file() {
        return Err(Error::input(format!("there is no file at {wheel}")).help("give the path of a .whl file"));
    }
    let file =
        fs_err::File::open(wheel).map_err(|error| Error::input(error.to_string()).help("fix its permissions"))?;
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
