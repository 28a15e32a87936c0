//! NVIDIA's fatbins. The format is not published; its headers are never compressed.

use std::io::{self, Read, Seek};

use super::section::{Code, Section, bytes, malformed, number};

const MAGIC: u64 = 0xBA55_ED50;
const PTX: u64 = 1;
const MACHINE_CODE: u64 = 2;
const SHORTEST_ENTRY: u64 = 48;
/// The flag of a target such as `sm_90a`, which runs on that one chip alone.
const ONE_CHIP: u64 = 0x10_0000;
/// The flag of a target such as `sm_120f`, which runs on the later chips of its family too.
const FAMILY: u64 = 0x20_0000;

/// Reports the code in an `.nv_fatbin` section, up to the first thing that cannot be read.
pub fn read<R: Read + Seek>(mut section: Section<R>, mut found: impl FnMut(Code)) -> io::Result<()> {
    let mut offset = 0;
    while let Some(start) = section.skip_zeros(offset)? {
        let mut header = &bytes::<16>(&mut section.from(start)?)?[..];
        let (magic, _version, header_size) =
            (number::<4>(&mut header)?, number::<2>(&mut header)?, number::<2>(&mut header)?);
        offset = start + header_size;
        let end = offset.saturating_add(number::<8>(&mut header)?);
        if magic != MAGIC || header_size < 16 || end > section.length {
            return Err(malformed("this is no whole fatbin"));
        }
        while offset < end {
            let (code, length) = entry(&bytes(&mut section.from(offset)?)?)?;
            offset = offset
                .checked_add(length)
                .filter(|next| *next <= end)
                .ok_or_else(|| malformed("a fatbin's entry is cut off"))?;
            code.into_iter().for_each(&mut found);
        }
    }
    Ok(())
}

/// An entry's code, unless it is of another kind, and its length.
fn entry(header: &[u8; 48]) -> io::Result<(Option<Code>, u64)> {
    let (kind, header_size) = (number::<2>(&mut &header[..])?, number::<4>(&mut &header[4..])?);
    let (size, arch, flags) =
        (number::<8>(&mut &header[8..])?, number::<4>(&mut &header[28..])?, number::<8>(&mut &header[40..])?);
    if header_size < SHORTEST_ENTRY {
        return Err(malformed("a fatbin's entry is too short"));
    }
    let letter = [(ONE_CHIP, "a"), (FAMILY, "f")].into_iter().find(|(flag, _)| flags & flag != 0);
    let target = format!("sm_{arch}{}", letter.map_or("", |(_, letter)| letter));
    let code = matches!(kind, PTX | MACHINE_CODE).then_some(Code { target, is_machine_code: kind == MACHINE_CODE });
    Ok((code, header_size.saturating_add(size)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn container(entries: &[(u8, u8, u8)]) -> Vec<u8> {
        let mut body = Vec::new();
        for (kind, arch, size) in entries {
            let mut entry = vec![0; 64 + usize::from(*size)];
            (entry[0], entry[4], entry[8], entry[28]) = (*kind, 64, *size, *arch);
            body.extend(entry);
        }
        [&MAGIC.to_le_bytes()[..4], &[1, 0, 16, 0], &body.len().to_le_bytes(), &body].concat()
    }

    fn code_in(data: &[u8]) -> io::Result<Vec<Code>> {
        let mut found = Vec::new();
        read(Section { file: &mut io::Cursor::new(data), start: 0, length: data.len() as u64 }, |code| {
            found.push(code);
        })?;
        Ok(found)
    }

    #[test]
    fn a_flag_gives_the_letter_of_the_target() {
        for (flag, expected) in [(0, "sm_120"), (0x10, "sm_120a"), (0x20, "sm_120f")] {
            let mut data = container(&[(2, 120, 0)]);
            data[16 + 42] = flag;
            assert_eq!(code_in(&data).unwrap()[0].target, expected);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn every_entry_is_read_and_no_damage_panics(
            containers in prop::collection::vec(prop::collection::vec((1..3_u8, 30..130_u8, any::<u8>()), 0..4), 1..4),
            damage: (prop::sample::Index, u8),
        ) {
            let mut data: Vec<u8> = containers.iter().flat_map(|entries| container(entries)).collect();
            let expected = containers.iter().flatten().map(|(kind, arch, _)| Code { target: format!("sm_{arch}"), is_machine_code: *kind == 2 });
            prop_assert_eq!(code_in(&data).unwrap(), expected.collect::<Vec<_>>());
            let place = damage.0.index(data.len());
            data[place] = damage.1;
            let _ = (code_in(&data), code_in(&data[..place]));
        }
    }
}
