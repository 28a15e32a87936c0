//! NVIDIA's fatbins. The format is not published; its headers are never compressed.

use super::number;

const MAGIC: usize = 0xBA55_ED50;
const MACHINE_CODE: usize = 2;

/// The target of every entry of machine code in an `.nv_fatbin` section, up to any damage. PTX is left out.
pub fn targets(mut section: &[u8]) -> Vec<String> {
    let mut found = Vec::new();
    while let Some((mut entries, rest)) = container(section) {
        while let Some((kind, arch, rest)) = entry(entries) {
            if kind == MACHINE_CODE {
                found.push(format!("sm_{arch}"));
            }
            entries = rest;
        }
        section = rest;
    }
    found
}

/// The first container's entries, and what follows it.
fn container(section: &[u8]) -> Option<(&[u8], &[u8])> {
    let section = &section[section.iter().position(|byte| *byte != 0)?..];
    let header = number::<2>(section, 6).filter(|header| *header >= 16 && number::<4>(section, 0) == Some(MAGIC))?;
    section.get(header..)?.split_at_checked(number::<8>(section, 8)?)
}

/// The first entry's kind and architecture, and what follows it.
fn entry(entries: &[u8]) -> Option<(usize, usize, &[u8])> {
    let header = number::<4>(entries, 4).filter(|header| *header >= 32)?;
    let rest = entries.get(header..)?.get(number::<8>(entries, 8)?..)?;
    Some((number::<2>(entries, 0)?, number::<4>(entries, 28)?, rest))
}
