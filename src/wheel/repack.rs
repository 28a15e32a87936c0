//! Writes a wheel again, so that its bytes depend on its files alone: not on their order, times, modes or the job count.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::sync::atomic::{AtomicUsize, Ordering};

use camino::{Utf8Path, Utf8PathBuf};
use sha2::{Digest as _, Sha256};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, ZipArchive, ZipWriter};

use super::{ELF_64, damaged, file_name, manifest, metadata, name_and_version, runpath, sbom};
use crate::error::{Error, Result};
use crate::model::component::normalise;
use crate::model::record::{self, Record};
use crate::sys::files::Partial;
use crate::sys::{signal, threads};

/// The compressor's output depends on how its input is cut, so this is part of the format.
const BLOCK: u64 = 1 << 18;
/// Each worker holds an index of the archive, and more workers cannot speed up the largest file.
const MOST_WORKERS: usize = 8;
/// Somewhat below 4 GiB, since compressing can make a file larger.
const ZIP64_FROM: u64 = 4_000_000_000;

pub struct Repack<'a> {
    /// The record goes into the wheel, and says what the wheel's requirements become.
    pub record: Option<&'a Record>,
    pub local_version: Option<&'a str>,
    /// Folders of this host's, which must not be in the wheel.
    pub local: &'a [Utf8PathBuf],
    pub scratch: &'a Utf8Path,
    pub jobs: usize,
}

pub struct Repacked {
    pub path: Utf8PathBuf,
    /// Files that still name a local folder.
    pub leaks: Vec<String>,
}

enum Content {
    /// An entry of the old archive.
    Old(usize),
    New(Vec<u8>),
}

struct Entry {
    name: String,
    content: Content,
    size: u64,
    is_program: bool,
}

/// An entry, compressed into one worker's own archive.
struct Packed {
    worker: usize,
    index: usize,
    sha256: Vec<u8>,
    leaks: bool,
}

type Part = ZipArchive<BufReader<File>>;

impl Repack<'_> {
    pub fn run(&self, wheel: &Utf8Path, into: &Utf8Path) -> Result<Repacked> {
        let (name, old_version) = name_and_version(wheel);
        let version =
            self.local_version.map_or_else(|| old_version.to_owned(), |local| metadata::with_local(old_version, local));
        let (dist_info, entries) = self.list(wheel, &version)?;
        let (mut parts, packed) = self.compress(wheel, &entries)?;

        let mut partial = Partial::new(into, false)?;
        let mut writer = ZipWriter::new(BufWriter::with_capacity(1 << 20, partial.file()));
        for one in packed.values() {
            signal::check()?;
            writer.raw_copy_file(parts[one.worker].by_index_raw(one.index)?)?;
        }
        let files = || entries.iter().zip(packed.values());
        let rows = files().map(|(entry, packed)| (entry.name.as_str(), &packed.sha256[..], entry.size));
        let own_path = format!("{dist_info}/RECORD");
        writer.start_file(&own_path, options(false, 0))?;
        writer.write_all(&manifest::write(rows, &own_path)?)?;
        writer.finish()?.flush()?;

        let path =
            into.join(file_name(wheel).replacen(&format!("{name}-{old_version}"), &format!("{name}-{version}"), 1));
        partial.commit(&path)?;
        let leaks = files().filter(|(_, packed)| packed.leaks).map(|(entry, _)| entry.name.clone()).collect();
        Ok(Repacked { path, leaks })
    }

    /// The name of the new `.dist-info`, and every file but `RECORD` in its final order.
    fn list(&self, wheel: &Utf8Path, version: &str) -> Result<(String, Vec<Entry>)> {
        let mut archive = super::open(wheel)?;
        let old_info = super::metadata_folder(wheel, &archive)?;
        let old_stem = old_info.trim_end_matches(".dist-info");
        let project = old_stem.rsplit_once('-').map_or(old_stem, |(project, _)| project);
        let info = format!("{project}-{version}.dist-info");

        let mut entries = BTreeMap::new();
        for index in 0..archive.len() {
            let file = archive.by_index_raw(index)?;
            let mut name = String::from_utf8_lossy(file.name_raw()).into_owned();
            if let Some(rest) =
                name.strip_prefix(old_stem).filter(|rest| rest.starts_with(".dist-info/") || rest.starts_with(".data/"))
            {
                name = format!("{project}-{version}{rest}");
            }
            let is_manifest = matches!(name.strip_prefix(&info), Some("/RECORD" | "/RECORD.jws" | "/RECORD.p7s"));
            if !file.is_dir() && !is_manifest {
                let is_program = file.unix_mode().is_some_and(|mode| mode & 0o100 != 0);
                entries
                    .insert(name.clone(), Entry { name, content: Content::Old(index), size: file.size(), is_program });
            }
        }
        if let Some(record) = self.record {
            let text = super::read_metadata(&mut archive, &format!("{old_info}/METADATA"))
                .map_err(|cause| damaged(wheel, cause))?;
            let requires = record.component.recipe.with_fixes_applied().wheel.requires;
            let new_files = [
                ("METADATA", metadata::rewrite(&String::from_utf8_lossy(&text), version, &pins(record)?, &requires)),
                (record::FILE, record::to_json(record)),
                (sbom::FILE, record::to_json(&sbom::of(record, project, version))),
            ];
            for (name, text) in new_files {
                let (name, size) = (format!("{info}/{name}"), text.len() as u64);
                entries
                    .insert(name.clone(), Entry { name, content: Content::New(text.into()), size, is_program: false });
            }
        }
        let mut entries: Vec<_> = entries.into_values().collect();
        // Installers that fetch only a wheel's end look for the metadata there.
        entries.sort_by_key(|entry| entry.name.starts_with(&info));
        Ok((info, entries))
    }

    /// Returns the workers' archives, and where each entry is in them, by its position.
    fn compress(&self, wheel: &Utf8Path, entries: &[Entry]) -> Result<(Vec<Part>, BTreeMap<usize, Packed>)> {
        let mut queue: Vec<_> = entries.iter().enumerate().collect();
        queue.sort_by_key(|(_, entry)| std::cmp::Reverse(entry.size));
        // One queue, largest first: a parallel iterator would hand all the large files to one thread.
        let next = AtomicUsize::new(0);
        let work = |worker: usize| -> Result<_> {
            let (mut archive, mut done) = (super::open(wheel)?, Vec::new());
            let mut writer = ZipWriter::new(BufWriter::new(tempfile::tempfile_in(self.scratch)?));
            while let Some((position, entry)) = queue.get(next.fetch_add(1, Ordering::Relaxed)) {
                writer.start_file(&entry.name, options(entry.is_program, entry.size))?;
                let (sha256, leaks) = match &entry.content {
                    Content::New(bytes) => self.copy(&bytes[..], &mut writer)?,
                    Content::Old(index) => self.copy_cleaned(archive.by_index(*index)?, &entry.name, &mut writer)?,
                };
                done.push((*position, Packed { worker, index: done.len(), sha256, leaks }));
            }
            let file = writer.finish()?.into_inner().map_err(io::IntoInnerError::into_error)?;
            Ok((ZipArchive::new(BufReader::with_capacity(1 << 16, file))?, done))
        };
        let outcomes = threads::pool(self.jobs.min(MOST_WORKERS))?.broadcast(|worker| work(worker.index()));
        let (parts, done): (_, Vec<_>) = outcomes.into_iter().collect::<Result<_>>()?;
        Ok((parts, done.into_iter().flatten().collect()))
    }

    fn copy_cleaned(&self, mut from: impl Read, name: &str, to: &mut impl Write) -> Result<(Vec<u8>, bool)> {
        let mut start = Vec::new();
        from.by_ref().take(ELF_64.len() as u64).read_to_end(&mut start)?;
        let mut whole = start.chain(from);
        if start != ELF_64 {
            return self.copy(whole, to);
        }
        let mut library = BufWriter::with_capacity(1 << 18, tempfile::tempfile_in(self.scratch)?);
        io::copy(&mut whole, &mut library)?;
        let mut library = library.into_inner().map_err(io::IntoInnerError::into_error)?;
        runpath::clean(&library, name, self.local)?;
        library.rewind()?;
        self.copy(library, to)
    }

    /// Returns the digest, and whether a local folder was named.
    fn copy(&self, mut from: impl Read, to: &mut impl Write) -> Result<(Vec<u8>, bool)> {
        let folders: Vec<_> = self.local.iter().map(|folder| format!("{folder}/")).collect();
        let overlap = folders.iter().map(String::len).max().unwrap_or(0);
        let (mut hasher, mut window, mut leaks) = (Sha256::new(), Vec::new(), false);
        loop {
            signal::check()?;
            window.drain(..window.len().saturating_sub(overlap));
            let old = window.len();
            if from.by_ref().take(BLOCK).read_to_end(&mut window)? == 0 {
                return Ok((hasher.finalize().to_vec(), leaks));
            }
            hasher.update(&window[old..]);
            to.write_all(&window[old..])?;
            leaks = leaks || folders.iter().any(|folder| memchr::memmem::find(&window, folder.as_bytes()).is_some());
        }
    }
}

fn options(is_program: bool, size: u64) -> SimpleFileOptions {
    SimpleFileOptions::default()
        .compression_method(CompressionMethod::Deflated)
        .compression_level(Some(6))
        .last_modified_time(DateTime::DEFAULT)
        .unix_permissions(if is_program { 0o755 } else { 0o644 })
        .large_file(size >= ZIP64_FROM)
}

fn pins(record: &Record) -> Result<BTreeMap<String, String>> {
    let built = &record.component;
    let pin = |name: &String| {
        let key = normalise(name);
        let version = built.packages.get(&key).map(|package| &package.version).or(built.against.get(&key));
        Ok((key, version.ok_or_else(|| built.recipe.lacks_pin(name))?.clone()))
    };
    built.recipe.wheel.pin.iter().map(pin).collect()
}

impl From<zip::result::ZipError> for Error {
    fn from(error: zip::result::ZipError) -> Self {
        match error {
            zip::result::ZipError::Io(error) => error.into(),
            error => Self::input(format!("a wheel cannot be read: {error}")).help("copy, download or build it again"),
        }
    }
}
