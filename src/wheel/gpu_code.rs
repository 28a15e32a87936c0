//! Finds out which GPUs a wheel holds machine code for.

use std::collections::BTreeSet;
use std::io::{self, Read, Seek};

use camino::Utf8Path;
use object::{Object, ObjectSection, ReadCache};

use super::{bundle, damaged, fatbin, file_name};
use crate::error::{Error, Result};
use crate::model::arch::Arch;
use crate::sys::signal;

/// Fails unless the wheel has machine code for every target. Libraries are unpacked in `scratch`, one at a time.
pub fn require(wheel: &Utf8Path, wanted: &[Arch], scratch: &Utf8Path) -> Result<()> {
    let held = targets(wheel, scratch)?;
    let missing: Vec<_> =
        wanted.iter().filter(|arch| !held.contains(&name_in_binaries(arch))).map(Arch::to_string).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let error = Error::failed(format!("{} holds no code for {}", file_name(wheel), missing.join(", ")));
    let error = if held.is_empty() {
        error.note("none of its libraries has a GPU section: the build left its kernels out").help(
            "switch them on in the component's `env`; a PyTorch extension that sees no GPU needs FORCE_CUDA = \"1\"",
        )
    } else {
        error.note(format!("it has code for {}", Vec::from_iter(held).join(", "))).help(
            "this project takes its targets from a setting of its own: give that in the component's `env` or `args`",
        )
    };
    Err(error.note(format!("the wheel was not published, and is at {wheel}")))
}

/// NVIDIA's headers hold a target's number alone.
fn name_in_binaries(arch: &Arch) -> String {
    match arch {
        Arch::Amd(name) => name.clone(),
        Arch::Nvidia { number, .. } => format!("sm_{number}"),
    }
}

fn targets(wheel: &Utf8Path, scratch: &Utf8Path) -> Result<BTreeSet<String>> {
    let mut archive = super::open(wheel)?;
    let mut found = BTreeSet::new();
    for index in 0..archive.len() {
        signal::check()?;
        let mut entry = archive.by_index(index).map_err(|error| damaged(wheel, error))?;
        let mut magic = [0; 4];
        if entry.read_exact(&mut magic).is_err() || magic != *b"\x7fELF" {
            continue;
        }
        let mut library = tempfile::tempfile_in(scratch)?;
        io::copy(&mut magic.chain(entry), &mut library)?;
        library.rewind()?;
        found.extend(in_library(&ReadCache::new(library)));
    }
    Ok(found)
}

fn in_library(library: &ReadCache<std::fs::File>) -> Vec<String> {
    let Ok(elf) = object::File::parse(library) else {
        return Vec::new();
    };
    let section = |name| elf.section_by_name(name).and_then(|section| section.data().ok()).unwrap_or_default();
    [bundle::targets(section(".hip_fatbin")), fatbin::targets(section(".nv_fatbin"))].concat()
}
