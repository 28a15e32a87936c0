//! Unpacks tar and zip archives. The crates that read them write nothing outside their folder.

use std::io::{self, BufRead, BufReader, Read};

use camino::Utf8Path;

use crate::error::{Error, Kind, Result};
use crate::sys::files;

/// Puts an archive's files in a new folder, less the one top folder that most have. A wheel is copied whole.
pub fn unpack_file(file: &Utf8Path, into: &Utf8Path) -> Result<()> {
    files::empty(into)?;
    if file.extension() == Some("whl") {
        fs_err::copy(file, into.join(file.file_name().unwrap_or_default()))?;
        return Ok(());
    }
    let scratch = into.with_extension("unpacking");
    files::empty(&scratch)?;
    extract(file, &scratch).map_err(|error| {
        let cause = std::error::Error::source(&error).map(ToString::to_string).unwrap_or_default();
        match Error::from(error) {
            error if error.kind == Kind::Host => error,
            error => Error::input(format!("cannot unpack {file}"))
                .note(error)
                .note(cause)
                .help("give a whole zip archive, or a tar archive that is plain or packed with gzip, xz or bzip2"),
        }
    })?;
    let top = match &files::matching(&scratch, "*")[..] {
        [only] if only.is_dir() && !only.is_symlink() => only.clone(),
        _ => scratch.clone(),
    };
    fs_err::rename(top, into)?;
    files::remove(scratch)
}

fn extract(file: &Utf8Path, into: &Utf8Path) -> io::Result<()> {
    let mut reader = BufReader::new(fs_err::File::open(file)?);
    let tar: Box<dyn Read> = match reader.fill_buf()? {
        [b'P', b'K', 3, 4, ..] => return Ok(zip::ZipArchive::new(reader)?.extract(into)?),
        [0x1F, 0x8B, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(reader)),
        [0xFD, b'7', b'z', b'X', b'Z', ..] => Box::new(liblzma::bufread::XzDecoder::new_multi_decoder(reader)),
        [b'B', b'Z', b'h', ..] => Box::new(bzip2::bufread::MultiBzDecoder::new(reader)),
        _ => Box::new(reader),
    };
    tar::Archive::new(tar).unpack(into)
}
