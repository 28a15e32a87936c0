//! The output folder: whole wheels at its top, one for each project, and their `SHA256SUMS`.

use std::fmt::Write;

use camino::{Utf8Path, Utf8PathBuf};

use super::{file_name, list};
use crate::error::Result;
use crate::model::digest::Digest;
use crate::sys::files::{self, PARTIAL_PREFIX, Partial};
use crate::sys::hashing::{self, Memo};
use crate::sys::lock::Lock;

const SUMS: &str = "SHA256SUMS";

/// Copies the wheels in `from` to `out`. Those that they replace move to `superseded/`.
pub fn publish(from: &Utf8Path, out: &Utf8Path, memo: &Memo) -> Result<()> {
    // Builds with different work folders may share this one.
    let _lock = Lock::acquire(&out.join("logs/.publish.lock"), || {})?;
    for leftover in files::matching(out, &format!("{PARTIAL_PREFIX}*")) {
        files::remove(leftover)?;
    }
    let wheels = list(from);
    for wheel in &wheels {
        let path = out.join(file_name(wheel));
        let mut partial = Partial::new(out, false)?;
        let digest = hashing::copy(fs_err::File::open(wheel)?, partial.file())?;
        partial.file().sync_all()?;
        if path.exists() && memo.digest(&path)? != digest {
            keep_copy(&path, out, memo)?;
        }
        partial.commit(&path)?;
    }
    for old in list(out) {
        let is_new = wheels.iter().any(|wheel| file_name(wheel) == file_name(&old));
        if !is_new && wheels.iter().any(|wheel| project(wheel) == project(&old)) {
            keep_copy(&old, out, memo)?;
            files::remove(old)?;
        }
    }
    files::write(&out.join(SUMS), sums(out, memo)?, false)
}

/// The copies in `out` of the wheels in `from`, or `None` if one is missing, differs or is not in the sums.
pub fn published(from: &Utf8Path, out: &Utf8Path, memo: &Memo) -> Result<Option<Vec<(Utf8PathBuf, Digest)>>> {
    let mut copies = Vec::new();
    for wheel in list(from) {
        let (copy, digest) = (out.join(file_name(&wheel)), memo.digest(&wheel)?);
        if !copy.is_file() || memo.digest(&copy)? != digest {
            return Ok(None);
        }
        copies.push((copy, digest));
    }
    let written = std::fs::read_to_string(out.join(SUMS)).ok();
    Ok((written == Some(sums(out, memo)?)).then_some(copies))
}

fn sums(out: &Utf8Path, memo: &Memo) -> Result<String> {
    // Lines for other files than wheels are somebody else's.
    let old = std::fs::read_to_string(out.join(SUMS)).unwrap_or_default();
    let is_foreign =
        |line: &&str| line.split_once(' ').is_some_and(|(_, name)| Utf8Path::new(name).extension() != Some("whl"));
    let mut text: String = old.lines().filter(is_foreign).flat_map(|line| [line, "\n"]).collect();
    for wheel in list(out) {
        let _ = writeln!(text, "{}  {}", memo.digest(&wheel)?, file_name(&wheel));
    }
    Ok(text)
}

/// Leaves the wheel where it is, so that there is no moment without one.
fn keep_copy(wheel: &Utf8Path, out: &Utf8Path, memo: &Memo) -> Result<()> {
    let folder = out.join("superseded").join(memo.digest(wheel)?.short());
    let copy = folder.join(file_name(wheel));
    fs_err::create_dir_all(&folder)?;
    files::remove(&copy)?;
    if fs_err::hard_link(wheel, &copy).is_err() {
        fs_err::copy(wheel, &copy)?;
    }
    Ok(())
}

fn project(wheel: &Utf8Path) -> String {
    file_name(wheel).split('-').next().unwrap_or_default().to_lowercase().replace('.', "_")
}
