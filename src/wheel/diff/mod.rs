//! Explains how two wheels differ: by file, by ELF section, by GPU target and by record.

mod clues;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

use camino::Utf8Path;
use object::read::elf::{FileHeader, SectionHeader};
use object::{Endianness, ReadCache, elf};
use serde::Serialize;

pub use self::clues::Cause;
use self::clues::Clues;
use super::inspect::open_within_limits;
use super::library::Library;
use super::{Archive, ELF_64, sbom};
use crate::error::Result;
use crate::model::digest::Digest;
use crate::model::{drift, record};
use crate::sys::hashing;

/// Past this many, files that differ are only named.
const MOST_OPENED: usize = 100;

#[derive(Default, Serialize)]
pub struct Difference {
    pub same: bool,
    pub only_in_first: Vec<String>,
    pub only_in_second: Vec<String>,
    pub files: Vec<FileDifference>,
    pub record: Vec<String>,
    /// Likeliest first.
    pub causes: Vec<Cause>,
}

#[derive(Default, Serialize)]
pub struct FileDifference {
    pub path: String,
    pub sections: Vec<String>,
    /// The GPU targets of each side, where they differ.
    pub targets: Option<[Vec<String>; 2]>,
}

/// What the archive says of a file.
#[derive(PartialEq)]
struct Listed {
    index: usize,
    contents: (u64, u32),
    time: Option<zip::DateTime>,
    mode: Option<u32>,
}

pub fn compare(wheels: [&Utf8Path; 2], scratch: &Utf8Path) -> Result<Difference> {
    let mut archives = [open_within_limits(wheels[0])?, open_within_limits(wheels[1])?];
    if hashing::file(wheels[0])? == hashing::file(wheels[1])? {
        return Ok(Difference { same: true, ..Difference::default() });
    }
    let (first, second) = (list(&mut archives[0])?, list(&mut archives[1])?);
    let only = |own: &BTreeMap<String, Listed>, other: &BTreeMap<String, Listed>| {
        own.keys().filter(|name| !other.contains_key(*name)).cloned().collect()
    };
    let mut found = Difference {
        only_in_first: only(&first, &second),
        only_in_second: only(&second, &first),
        ..Difference::default()
    };
    let records = super::record_in(wheels[0])?.zip(super::record_in(wheels[1])?);
    let drift = records.map(|(old, new)| drift::between(&old, &new)).unwrap_or_default();

    let pairs = || first.iter().filter_map(|(name, own)| Some((name, own, second.get(name)?)));
    // These files are derived from the others, so their differences explain nothing.
    let is_derived = |name: &str| {
        name.split_once(".dist-info/").is_some_and(|(_, rest)| ["RECORD", record::FILE, sbom::FILE].contains(&rest))
    };
    for (name, own, other) in pairs().filter(|(name, own, other)| own.contents != other.contents && !is_derived(name)) {
        let mut file = FileDifference { path: name.clone(), ..FileDifference::default() };
        if found.files.len() < MOST_OPENED {
            let own = Side::read(archives[0].by_index(own.index)?, scratch)?;
            own.compare(&Side::read(archives[1].by_index(other.index)?, scratch)?, &mut file, &mut found.causes);
        }
        found.files.push(file);
    }
    found.causes.extend(drift.iter().map(Cause::of_drift));
    found.record = drift.into_iter().map(|drift| drift.message).collect();
    if found.files.is_empty() && found.causes.is_empty() && first.keys().eq(second.keys()) {
        found.causes.push(packing(pairs()));
    }
    found.causes.sort_by_key(|cause| cause.kind);
    found.causes.dedup_by_key(|cause| cause.kind);
    Ok(found)
}

/// The files by name, without the version in `.dist-info` and `.data`.
fn list(archive: &mut Archive) -> Result<BTreeMap<String, Listed>> {
    let mut listed = BTreeMap::new();
    for index in 0..archive.len() {
        let file = archive.by_index_raw(index)?;
        let mut name = String::from_utf8_lossy(file.name_raw()).into_owned();
        if let Some(end) = [".dist-info/", ".data/"]
            .iter()
            .find_map(|ending| name.find(ending))
            .filter(|end| !name[..*end].contains('/'))
        {
            name.replace_range(..end, "*");
        }
        if !file.is_dir() {
            let contents = (file.size(), file.crc32());
            listed.insert(name, Listed { index, contents, time: file.last_modified(), mode: file.unix_mode() });
        }
    }
    Ok(listed)
}

fn packing<'a>(mut pairs: impl Iterator<Item = (&'a String, &'a Listed, &'a Listed)>) -> Cause {
    let what = |(name, own, other): (&String, &Listed, &Listed)| {
        let differences =
            [("time", own.time != other.time), ("mode", own.mode != other.mode), ("place", own.index != other.index)];
        differences.into_iter().find(|(_, differs)| *differs).map(|(what, _)| format!("the {what} of {name}"))
    };
    let what = pairs.find_map(what).unwrap_or("the compression".into());
    Cause { kind: clues::Kind::Packing, evidence: format!("the files are the same, and the archives differ in {what}") }
}

/// One wheel's copy of a file.
struct Side {
    sections: BTreeMap<String, Digest>,
    targets: Vec<String>,
    clues: Clues,
}

impl Side {
    fn read(mut entry: zip::read::ZipFile<impl Read>, scratch: &Utf8Path) -> Result<Self> {
        let (size, mut file) = (entry.size(), tempfile::tempfile_in(scratch)?);
        let mut clues = Clues::default();
        hashing::copy(entry.by_ref().take(size), &mut file)?;
        file.rewind()?;
        io::copy(&mut file, &mut clues)?;
        clues.flush()?;

        let (mut sections, mut library) = (BTreeMap::new(), Library::default());
        for (name, (start, length)) in section_ranges(&file).unwrap_or_default() {
            file.seek(SeekFrom::Start(start.min(size)))?;
            sections.insert(name, hashing::copy((&file).take(length), io::sink())?);
        }
        // A file that is no library, or a damaged one, has the targets that could be read.
        let _ = library.read(file);
        Ok(Self { sections, targets: library.machine_code.into_keys().collect(), clues })
    }

    fn compare(self, other: &Self, file: &mut FileDifference, causes: &mut Vec<Cause>) {
        let names = self.sections.keys().chain(other.sections.keys().filter(|name| !self.sections.contains_key(*name)));
        file.sections = names.filter(|name| self.sections.get(*name) != other.sections.get(*name)).cloned().collect();
        causes.extend(self.clues.against(&other.clues, &file.path));
        if self.targets != other.targets {
            let evidence = format!(
                "{} has code for [{}] against [{}]",
                file.path,
                self.targets.join(", "),
                other.targets.join(", ")
            );
            causes.push(Cause { kind: clues::Kind::Targets, evidence });
            file.targets = Some([self.targets, other.targets.clone()]);
        }
    }
}

fn section_ranges(file: &File) -> Option<BTreeMap<String, (u64, u64)>> {
    /// A library has a few dozen, while each could claim the whole file.
    const MOST_SECTIONS: usize = 128;
    let data = &ReadCache::new(file);
    object::ReadRef::read_bytes_at(data, 0, ELF_64.len() as u64).ok().filter(|start| *start == ELF_64)?;
    let header = elf::FileHeader64::<Endianness>::parse(data).ok()?;
    let endian = header.endian().ok()?;
    let table = header.sections(endian, data).ok()?;
    let range = |section: &elf::SectionHeader64<Endianness>| {
        Some((table.section_name(endian, section).ok()?.escape_ascii().to_string(), section.file_range(endian)?))
    };
    Some(table.iter().filter_map(range).take(MOST_SECTIONS).collect())
}
