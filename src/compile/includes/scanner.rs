//! Digests a compile's sources and headers, and remembers each file and folder for as long as it stays unchanged.

use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex, OnceLock};

use camino::Utf8Path;
use rustc_hash::FxHashMap;

use super::contents::Contents;
use super::macros;
use super::memo::Memo;
use super::query::{Files, Includes, Query};
use super::search::{Candidates, Listings};
use crate::compile::outside::Recorder;
use crate::error::Result;
use crate::model::digest::Digest;
use crate::sys::files;
use crate::sys::lock::hold;
use crate::sys::stamp::{Folder, Stamp};

pub struct Scanner {
    contents: Memo<Option<Arc<Contents>>>,
    listings: Memo<Arc<[String]>>,
    outside: Option<Mutex<Recorder>>,
}

/// A file that a compile read.
struct File<'a> {
    folder: &'a str,
    name: &'a str,
    stamp: Stamp,
    contents: Arc<Contents>,
}

impl Scanner {
    pub fn new(outside: Option<Recorder>) -> Self {
        Self { contents: Memo::default(), listings: Memo::default(), outside: outside.map(Mutex::new) }
    }

    pub(super) fn scan(&self, query: &Query) -> Result<Includes> {
        let (mut wanted, mut read, mut is_complete) = (Candidates::default(), Vec::new(), true);
        for (folder, names) in &query.read.0 {
            wanted.add_read(folder.as_ref(), names);
            let found = self.read(&query.cwd, folder, names.iter());
            is_complete &= found.len() == names.len();
            read.extend(found);
        }
        for file in &read {
            file.contents.unlisted_names.iter().for_each(|name| wanted.add_name(name.as_ref()));
            is_complete &= file.contents.embedded.is_empty();
        }
        let has_built_names = macros::build_names(&read.iter().map(|file| &file.contents.calls));

        let listings = self.search(query, &wanted);
        let (mut found, mut precompiled) = (Vec::new(), Vec::new());
        for (folder, names) in &listings {
            let candidates = names.iter().filter(|name| has_built_names || wanted.has_file(name));
            found.extend(candidates.flat_map(|name| [folder.as_str(), name]));
            // A compiler lists neither a project's own precompiled header nor what went into it.
            precompiled.extend(self.read(&query.cwd, folder, names.iter().filter(|name| is_precompiled(name))));
        }

        let files: Vec<_> = read.iter().chain(&precompiled).collect();
        self.record(&query.cwd, &files, &listings)?;
        let contents = files.iter().flat_map(|file| [file.folder, file.name, file.contents.digest.as_str()]);
        let digest = Digest::of_parts(contents.chain(found));
        let skipped = if query.wants_skipped { self.skipped(query, &read) } else { Files::default() };
        Ok(Includes { digest, is_complete, skipped })
    }

    fn search(&self, query: &Query, wanted: &Candidates) -> Listings {
        let beside_includers = query.read.0.keys();
        wanted.search(query.search_path.iter().chain(beside_includers), |folder| self.list(&query.cwd.join(folder)))
    }

    /// A compiler neither reads nor lists a `#pragma once` header that it takes for one that it has read. For clang that
    /// is a link, and for gcc any file with the same text and time.
    fn skipped(&self, query: &Query, read: &[File]) -> Files {
        let mut by_text = FxHashMap::<_, Vec<_>>::default();
        for file in read.iter().filter(|file| file.contents.has_pragma_once) {
            by_text.entry(file.contents.digest.as_str()).or_default().push(file);
        }
        if by_text.is_empty() {
            return Files::default();
        }
        let mut wanted = Candidates::default();
        query.read.0.iter().for_each(|(folder, names)| wanted.add_read(folder.as_ref(), names));
        read.iter().flat_map(|file| &file.contents.included_names).for_each(|name| wanted.add_name(name.as_ref()));
        let path = |file: &File| Utf8Path::new(file.folder).join(file.name);
        let time = |file: &File| query.cwd.join(path(file)).metadata().ok().map(|file| file.mtime());
        let is_skipped = |copy: &File| {
            by_text.get(copy.contents.digest.as_str()).is_some_and(|originals| {
                originals.iter().all(|file| (file.name, file.stamp) != (copy.name, copy.stamp))
                    && originals.iter().any(|file| time(file) == time(copy))
            })
        };
        let listings = self.search(query, &wanted);
        let found = listings.iter().flat_map(|(folder, names)| {
            self.read(&query.cwd, folder, names.iter().filter(|name| wanted.has_file(name)))
        });
        found.filter(is_skipped).map(|file| path(&file)).collect()
    }

    /// Leaves out the files that cannot be read.
    fn read<'a>(&self, cwd: &Utf8Path, folder: &'a str, names: impl Iterator<Item = &'a String>) -> Vec<File<'a>> {
        let path = cwd.join(folder);
        let opened = OnceLock::new();
        let stamp = |name: &String| opened.get_or_init(|| Folder::open(&path)).as_ref()?.stamp_of_file(name);
        let (names, stamps): (Vec<_>, Vec<_>) = names.filter_map(|name| Some((name, stamp(name)?))).unzip();
        let read = |index: usize| Some(Contents::of(&std::fs::read(path.join(names[index])).ok()?).into());
        let contents = self.contents.get_all(&stamps, read);
        let files = names.iter().zip(stamps).zip(contents);
        files.filter_map(|((name, stamp), contents)| Some(File { folder, name, stamp, contents: contents? })).collect()
    }

    fn list(&self, folder: &Utf8Path) -> Arc<[String]> {
        Stamp::of(folder).map(|stamp| self.listings.get(stamp, || files::names_in(folder).into())).unwrap_or_default()
    }

    fn record(&self, cwd: &Utf8Path, files: &[&File], listings: &Listings) -> Result<()> {
        let Some(outside) = &self.outside else { return Ok(()) };
        let mut outside = hold(outside);
        for files in files.chunk_by(|first, second| first.folder == second.folder) {
            let states = files.iter().map(|file| (file.name, file.stamp, &file.contents.digest));
            outside.add_files(&cwd.join(files[0].folder), states);
        }
        let embedded = files.iter().flat_map(|file| file.contents.embedded.iter().flatten());
        listings.keys().chain(embedded).for_each(|path| outside.add(&cwd.join(path)));
        outside.save()
    }
}

fn is_precompiled(name: &str) -> bool {
    matches!(name.as_bytes(), [.., b'.', b'g' | b'p', b'c', b'h'])
}
