//! Tells compiled code from a wheel's other files, and whether two builds differ by more than an edit explains.

use std::collections::BTreeMap;
use std::io::{self, Read};

use camino::{Utf8Path, Utf8PathBuf};

use super::open;
use crate::error::Result;
use crate::model::digest::Digest;
use crate::sys::hashing;

/// How an ELF file and a static library start.
const COMPILED_CODE: [&[u8]; 2] = [b"\x7fELF", b"!<arch>"];

/// The checksum of each file, by its wheel's path and its own name.
pub struct Members(BTreeMap<(Utf8PathBuf, String), u32>);

impl Members {
    pub fn of_wheels_in(folder: &Utf8Path) -> Result<Self> {
        let mut members = BTreeMap::new();
        for wheel in super::list(folder) {
            let mut archive = open(&wheel)?;
            for index in 0..archive.len() {
                let member = archive.by_index_raw(index).map_err(io::Error::from)?;
                members
                    .insert((wheel.clone(), String::from_utf8_lossy(member.name_raw()).into_owned()), member.crc32());
            }
        }
        Ok(Self(members))
    }

    /// A file that the wheels now in `folder` have gained or lost, or that has changed and is neither compiled code nor one of `edits`.
    pub fn first_unexplained_change(&self, folder: &Utf8Path, edits: &[Digest]) -> Result<Option<Utf8PathBuf>> {
        let (Self(old), Self(new)) = (self, Self::of_wheels_in(folder)?);
        for member @ (wheel, name) in old.keys().chain(new.keys().filter(|member| !old.contains_key(member))) {
            let is_explained = match (old.get(member), new.get(member)) {
                (Some(before), Some(now)) => {
                    before == now || name.ends_with(".dist-info/RECORD") || is_code_or_edit(wheel, name, edits)?
                }
                _ => false,
            };
            if !is_explained {
                return Ok(Some(wheel.join(name)));
            }
        }
        Ok(None)
    }
}

fn is_code_or_edit(wheel: &Utf8Path, name: &str, edits: &[Digest]) -> Result<bool> {
    let (mut archive, mut start) = (open(wheel)?, Vec::new());
    let mut member = archive.by_name(name).map_err(io::Error::from)?;
    member.by_ref().take(8).read_to_end(&mut start)?;
    Ok(is_compiled(&start) || edits.contains(&hashing::copy(start.as_slice().chain(member), io::sink())?))
}

/// The name of a file in the wheel that holds compiled code.
pub fn first_compiled(wheel: &Utf8Path) -> Result<Option<String>> {
    let mut archive = open(wheel)?;
    for index in 0..archive.len() {
        let (mut member, mut start) = (archive.by_index(index).map_err(io::Error::from)?, Vec::new());
        member.by_ref().take(8).read_to_end(&mut start)?;
        if is_compiled(&start) {
            return Ok(Some(String::from_utf8_lossy(member.name_raw()).escape_debug().to_string()));
        }
    }
    Ok(None)
}

fn is_compiled(start: &[u8]) -> bool {
    COMPILED_CODE.iter().any(|magic| start.starts_with(magic))
}
