//! Values kept as JSON files, each under the version of its format.

use std::io::BufWriter;

use camino::Utf8Path;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::files::{self, Partial};
use crate::error::{Error, Result};

const FORMAT: u32 = 1;

#[derive(Serialize)]
struct Stored<T> {
    format: u32,
    #[serde(flatten)]
    value: T,
}

#[derive(Deserialize)]
struct Header {
    format: u32,
}

/// A missing or damaged file reads as `None`, which costs only the work that it stood for.
pub fn load<T: DeserializeOwned>(path: &Utf8Path) -> Result<Option<T>> {
    let Some(bytes) = files::read_if_there(path)? else { return Ok(None) };
    match serde_json::from_slice(&bytes) {
        Ok(Header { format }) if format > FORMAT => {
            Err(Error::input(format!("{path} has format {format}, from a newer wheelkiln"))
                .help("upgrade wheelkiln, or choose another folder with --work or --cache"))
        }
        Ok(_) => Ok(serde_json::from_slice(&bytes).ok()),
        Err(_) => Ok(None),
    }
}

pub fn save<T: Serialize>(path: &Utf8Path, value: &T) -> Result<()> {
    let mut partial = Partial::new(files::parent(path), false)?;
    let mut writer = BufWriter::new(partial.file());
    serde_json::to_writer(&mut writer, &Stored { format: FORMAT, value }).map_err(std::io::Error::from)?;
    writer.into_inner().map_err(std::io::IntoInnerError::into_error)?;
    partial.commit(path)
}
