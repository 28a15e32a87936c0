//! Clang's offload bundles, in which HIP keeps its machine code: one for each compiled file.

use std::io::Read;

use super::number;

const PLAIN: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED: &[u8] = b"CCOB";
/// The list of entries comes first in a bundle, so this much of a compressed one is enough.
const HEAD: u64 = 1 << 16;

/// The target of every entry in a `.hip_fatbin` section, up to any damage.
pub fn targets(mut section: &[u8]) -> Vec<String> {
    let mut found = Vec::new();
    // Zeros pad each bundle to its alignment.
    while let Some(start) = section.iter().position(|byte| *byte != 0) {
        section = &section[start..];
        let bundle = if section.starts_with(COMPRESSED) { compressed(section) } else { plain(section) };
        let Some((targets, length)) = bundle else { break };
        found.extend(targets);
        section = section.get(length.max(1)..).unwrap_or_default();
    }
    found
}

/// A bundle's targets and its length.
fn plain(bundle: &[u8]) -> Option<(Vec<String>, usize)> {
    let count = number::<8>(bundle.strip_prefix(PLAIN)?, 0)?;
    let (mut targets, mut entry, mut end) = (Vec::new(), PLAIN.len() + 8, 0);
    for _ in 0..count {
        let (offset, size) = (number::<8>(bundle, entry)?, number::<8>(bundle, entry + 8)?);
        let id = bundle.get(entry + 24..)?.get(..number::<8>(bundle, entry + 16)?)?;
        // A target may hold dashes, as `gfx11-generic` does, so the id is not split at them.
        if let Some(start) = memchr::memmem::find(id, b"gfx").filter(|_| size > 0) {
            targets.push(String::from_utf8_lossy(&id[start..]).into_owned());
        }
        entry += 24 + id.len();
        end = end.max(offset.checked_add(size)?);
    }
    Some((targets, end.max(entry)))
}

fn compressed(bundle: &[u8]) -> Option<(Vec<String>, usize)> {
    let (header, length) = match number::<2>(bundle, 4)? {
        // The first version does not state its length, so only a section's first bundle is read.
        1 => (20, bundle.len()),
        2 => (24, number::<4>(bundle, 8)?),
        3 => (32, number::<8>(bundle, 8)?),
        _ => return None,
    };
    let payload = bundle.get(header..length)?;
    let decoder: Box<dyn Read> = match payload {
        [0x28, 0xB5, 0x2F, 0xFD, ..] => Box::new(ruzstd::decoding::StreamingDecoder::new(payload).ok()?),
        _ => Box::new(flate2::bufread::ZlibDecoder::new(payload)),
    };
    let mut head = Vec::new();
    decoder.take(HEAD).read_to_end(&mut head).ok()?;
    Some((plain(&head)?.0, length))
}
