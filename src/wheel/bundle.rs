//! Clang's offload bundles, in which HIP keeps its machine code: one for each compiled file.

use std::io::{self, BufRead, BufReader, Read, Seek};

use super::section::{Code, Section, bytes, malformed, number};

const PLAIN: &[u8; 24] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED: &[u8; 4] = b"CCOB";
const ZSTD: &[u8] = &[0x28, 0xB5, 0x2F, 0xFD];
const MOST_ENTRIES: u64 = 1024;
const LONGEST_ID: u64 = 1024;
/// Only the first version of the compressed form must be unpacked whole, and this limit is for all of a section's bundles together.
const MOST_UNPACKED: u64 = 8 << 30;

/// Reports the code in a `.hip_fatbin` section, up to the first thing that cannot be read.
pub fn read<R: Read + Seek>(mut section: Section<R>, mut found: impl FnMut(Code)) -> io::Result<()> {
    let (mut offset, mut allowance) = (0, MOST_UNPACKED);
    while let Some(start) = section.skip_zeros(offset)? {
        let mut rest = BufReader::with_capacity(4096, section.from(start)?);
        let (targets, length) = if rest.fill_buf()?.starts_with(COMPRESSED) {
            compressed(rest, &mut allowance)?
        } else {
            plain(&mut rest)?
        };
        offset = start
            .checked_add(length)
            .filter(|end| *end <= section.length)
            .ok_or_else(|| malformed("a bundle is cut off"))?;
        for target in targets {
            found(Code { target, is_machine_code: true });
        }
    }
    Ok(())
}

/// A bundle's targets and its length.
fn plain(bundle: &mut impl Read) -> io::Result<(Vec<String>, u64)> {
    if bytes(bundle)? != *PLAIN {
        return Err(malformed("this is no offload bundle"));
    }
    let count = number::<8>(bundle)?;
    let (mut targets, mut header, mut end) = (Vec::new(), PLAIN.len() as u64 + 8, 0);
    for _ in 0..count {
        let (offset, size, id_length) = (number::<8>(bundle)?, number::<8>(bundle)?, number::<8>(bundle)?);
        if count > MOST_ENTRIES || id_length > LONGEST_ID {
            return Err(malformed("a bundle's list of entries is too long"));
        }
        let mut id = String::new();
        bundle.take(id_length).read_to_string(&mut id)?;
        // A target may hold dashes, as `gfx11-generic` does, so the id is not split at them.
        if let Some(start) = id.find("gfx").filter(|_| size > 0) {
            targets.push(id[start..].escape_default().to_string());
        }
        header += 24 + id_length;
        end = offset.saturating_add(size).max(end);
    }
    Ok((targets, end.max(header)))
}

/// What is inside must be a plain bundle, so there is no deeper nesting.
fn compressed<R: Read>(mut bundle: BufReader<io::Take<R>>, allowance: &mut u64) -> io::Result<(Vec<String>, u64)> {
    let left = |bundle: &BufReader<io::Take<R>>| bundle.get_ref().limit() + bundle.buffer().len() as u64;
    let before = left(&bundle);
    let (_magic, version, _method) = (bytes::<4>(&mut bundle)?, number::<2>(&mut bundle)?, number::<2>(&mut bundle)?);
    // The size when unpacked and a hash end each header.
    let length = match version {
        1 => bytes::<12>(&mut bundle).map(|_| None)?,
        2 => Some((number::<4>(&mut bundle)?, bytes::<12>(&mut bundle)?).0),
        3 => Some((number::<8>(&mut bundle)?, bytes::<16>(&mut bundle)?).0),
        _ => return Err(malformed("a compressed bundle is of an unknown version")),
    };
    let header = before - left(&bundle);

    let mut inside: Box<dyn Read> = if bundle.fill_buf()?.starts_with(ZSTD) {
        Box::new(zstd::Decoder::with_buffer(&mut bundle)?.single_frame())
    } else {
        Box::new(flate2::bufread::ZlibDecoder::new(&mut bundle))
    };
    let (targets, _) = plain(&mut inside)?;
    if let Some(length) = length {
        return if length > header {
            Ok((targets, length))
        } else {
            Err(malformed("a compressed bundle is too short"))
        };
    }
    // The first version does not state its length, so its end is where its stream ends.
    *allowance -= io::copy(&mut inside.take(*allowance), &mut io::sink())?;
    if *allowance == 0 {
        return Err(malformed("its bundles unpack to more than 8 GiB"));
    }
    Ok((targets, before - left(&bundle)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn bundle(targets: &[String], version: u16, use_zstd: bool) -> Vec<u8> {
        let ids: Vec<_> = targets.iter().map(|target| format!("hipv4-amdgcn-amd-amdhsa--{target}")).collect();
        let header = 32 + ids.iter().map(|id| 24 + id.len()).sum::<usize>();
        let mut plain = [&PLAIN[..], &ids.len().to_le_bytes()].concat();
        for id in &ids {
            plain.extend([header, COMPRESSED.len(), id.len()].map(usize::to_le_bytes).concat());
            plain.extend(id.as_bytes());
        }
        // Code that looks like the start of another bundle.
        plain.extend(if ids.is_empty() { &[][..] } else { COMPRESSED });
        let mut packed = zstd::encode_all(&plain[..], 1).unwrap();
        if !use_zstd {
            packed.clear();
            flate2::read::ZlibEncoder::new(&plain[..], flate2::Compression::fast()).read_to_end(&mut packed).unwrap();
        }
        let sizes = match version {
            0 => return plain,
            1 => vec![7; 12],
            2 => [&(24 + packed.len()).to_le_bytes()[..4], &[7; 12]].concat(),
            _ => [&(32 + packed.len()).to_le_bytes()[..], &[7; 16]].concat(),
        };
        [&COMPRESSED[..], &version.to_le_bytes(), &u16::from(use_zstd).to_le_bytes(), &sizes, &packed].concat()
    }

    fn targets_in(data: &[u8]) -> io::Result<Vec<String>> {
        let mut found = Vec::new();
        read(Section { file: &mut io::Cursor::new(data), start: 0, length: data.len() as u64 }, |code| {
            found.push(code.target);
        })?;
        Ok(found)
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn every_form_is_read_and_no_damage_panics(
            bundles in prop::collection::vec((prop::collection::vec("gfx[0-9]{3}(:xnack-|-generic)?", 0..4), 0..4_u16, any::<bool>(), 0..9_usize), 1..4),
            damage: (prop::sample::Index, u8),
        ) {
            let mut data: Vec<u8> = bundles.iter().flat_map(|(targets, version, zstd, padding)| [bundle(targets, *version, *zstd), vec![0; *padding]].concat()).collect();
            prop_assert_eq!(targets_in(&data).unwrap(), bundles.into_iter().flat_map(|bundle| bundle.0).collect::<Vec<_>>());
            let place = damage.0.index(data.len());
            data[place] = damage.1;
            let _ = (targets_in(&data), targets_in(&data[..place]));
        }
    }
}
