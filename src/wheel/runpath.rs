//! Takes this host's folders out of a library's `RUNPATH`, in place. A folder of another package is named from `$ORIGIN` instead.
//!
//! The launcher has padded the `RUNPATH`, so the rest of the file is laid out the same whatever they were called.

use std::fs::File;
use std::io::{self, Seek};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use camino::{Utf8Path, Utf8PathBuf};
use object::read::elf::{FileHeader, SectionHeader, Sym};
use object::{Endianness, ReadCache, elf};

use crate::error::Result;
use crate::model::compiler::RUNPATH_PADDING;
use crate::sys::hashing;

/// A note's three numbers and its owner's name, `GNU`.
const NOTE_HEADER: u64 = 16;

#[derive(Default)]
struct Places {
    /// Each search path, with the bytes that it alone uses.
    paths: Vec<(String, Range<u64>)>,
    build_id: Option<Range<u64>>,
}

/// `name` is the library's path in its wheel.
pub fn clean(mut file: &File, name: &str, local: &[Utf8PathBuf]) -> Result<()> {
    // What cannot be read as a library is packed as it is.
    let places = find(&ReadCache::new(file)).unwrap_or_default();
    let is_local = |folder: &&str| {
        folder.starts_with(RUNPATH_PADDING) || local.iter().any(|local| Utf8Path::new(folder).starts_with(local))
    };
    let mut has_changed = false;
    for (path, place) in places.paths.iter().filter(|(path, _)| path.split(':').any(|folder| is_local(&folder))) {
        let mut kept = Vec::new();
        for folder in path.split(':').filter(|folder| !folder.is_empty()) {
            kept.extend(from_origin(name, folder));
            kept.extend((!is_local(&folder)).then(|| folder.to_owned()));
        }
        // Old loaders take an empty path for the current folder.
        let path = if kept.is_empty() { "$ORIGIN".to_owned() } else { kept.join(":") };
        if (path.len() as u64) < place.end - place.start {
            overwrite(file, place, path.as_bytes())?;
            has_changed = true;
        }
    }
    // The linker's id is a digest of the old bytes.
    if let Some(place) = places.build_id.filter(|_| has_changed) {
        overwrite(file, &place, &[])?;
        file.rewind()?;
        overwrite(file, &place, &hashing::copy(file, io::sink())?.bytes())?;
    }
    Ok(())
}

/// The way from a wheel's file to a folder among the installed packages, which a layer shows as `against/NUMBER`.
fn from_origin(name: &str, folder: &str) -> Option<String> {
    let parts: Vec<_> = folder.strip_prefix('/')?.split('/').collect();
    let is_site = |pair: &[&str]| pair[1] == "site-packages" || (pair[0] == "against" && pair[1].parse::<u8>().is_ok());
    let inside = parts[parts.windows(2).rposition(is_site)? + 2..].join("/");
    let name = match name.split_once(".data/") {
        Some((stem, rest)) if !stem.contains('/') => rest.strip_prefix("platlib/").or(rest.strip_prefix("purelib/"))?,
        _ => name,
    };
    Some(format!("$ORIGIN/{}{inside}", "../".repeat(name.matches('/').count())))
}

/// Fills `place` with the start of `bytes`, then zeros.
fn overwrite(file: &File, place: &Range<u64>, bytes: &[u8]) -> io::Result<()> {
    let filled: Vec<u8> = place.clone().zip(bytes.iter().chain(std::iter::repeat(&0))).map(|(_, byte)| *byte).collect();
    file.write_all_at(&filled, place.start)
}

fn find(data: &ReadCache<&File>) -> object::Result<Places> {
    let header = elf::FileHeader64::<Endianness>::parse(data)?;
    let endian = header.endian()?;
    let table = header.sections(endian, data)?;
    let range = |name: &[u8]| {
        let (start, length) = table.section_by_name(endian, name)?.1.file_range(endian)?;
        Some(start..start.checked_add(length)?)
    };
    let Some(strings) = range(b".dynstr") else { return Ok(Places::default()) };
    let (dynamic, symbols) = (table.dynamic_table(endian, data)?, table.symbols(endian, data, elf::SHT_DYNSYM)?);

    let mut paths = Vec::new();
    for entry in dynamic.iter().filter(|entry| matches!(entry.tag, elf::DT_RUNPATH | elf::DT_RPATH)) {
        let Ok(path) = std::str::from_utf8(dynamic.string(entry)?) else { continue };
        let own = entry.val..entry.val + path.len() as u64 + 1;
        // The linker stores a name that is the end of another as that very end.
        let names = symbols.iter().map(|symbol| u64::from(symbol.st_name(endian)));
        let end = names.filter(|name| own.contains(name)).min().unwrap_or(own.end);
        paths.push((path.to_owned(), strings.start + own.start..strings.start + end));
    }
    let note =
        range(b".note.gnu.build-id").filter(|note| (NOTE_HEADER..=NOTE_HEADER + 64).contains(&(note.end - note.start)));
    Ok(Places { paths, build_id: note.map(|note| note.start + NOTE_HEADER..note.end) })
}
