//! Digests a compile's sources and headers, and remembers each file and folder for as long as it stays unchanged.

use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex, OnceLock};

use camino::Utf8Path;
use rustc_hash::FxHashMap;

use super::contents::Contents;
use super::query::{Includes, Query};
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

        let beside_includers = query.read.0.keys();
        let listings = wanted
            .search(query.search_path.iter().chain(beside_includers), |folder| self.list(&query.cwd.join(folder)));
        let (mut found, mut precompiled) = (Vec::new(), Vec::new());
        for (folder, names) in &listings {
            found.extend(names.iter().filter(|name| wanted.has_file(name)).flat_map(|name| [folder.as_str(), name]));
            // A compiler lists neither a project's own precompiled header nor what went into it.
            precompiled.extend(self.read(&query.cwd, folder, names.iter().filter(|name| is_precompiled(name))));
        }

        let copies = if query.may_be_gcc { self.skipped_copies(query, &read, &listings) } else { Vec::new() };
        let files: Vec<_> = read.iter().chain(&precompiled).chain(&copies).collect();
        self.record(&query.cwd, &files, &listings)?;
        let contents = files.iter().flat_map(|file| [file.folder, file.name, file.contents.digest.as_str()]);
        Ok(Includes { digest: Digest::of_parts(contents.chain(found)), is_complete })
    }

    /// gcc neither reads nor lists a `#pragma once` header with the same text and time as one that it has read.
    fn skipped_copies<'a>(&self, query: &Query, read: &[File], listings: &'a Listings) -> Vec<File<'a>> {
        let mut by_name = FxHashMap::<_, Vec<_>>::default();
        for file in read.iter().filter(|file| file.contents.has_pragma_once) {
            by_name.entry(file.name).or_default().push(file);
        }
        let time = |file: &File| query.cwd.join(file.folder).join(file.name).metadata().ok().map(|file| file.mtime());
        let is_copy = |copy: &File| {
            let originals = &by_name[copy.name];
            originals.iter().all(|file| file.stamp != copy.stamp)
                && originals.iter().any(|file| file.contents.digest == copy.contents.digest && time(file) == time(copy))
        };
        let namesakes = listings.iter().flat_map(|(folder, names)| {
            let is_elsewhere = |name: &&String| {
                by_name.get(name.as_str()).is_some_and(|files| files.iter().all(|file| file.folder != folder))
            };
            self.read(&query.cwd, folder, names.iter().filter(is_elsewhere))
        });
        namesakes.filter(is_copy).collect()
    }

    /// Leaves out the files that cannot be read.
    fn read<'a>(&self, cwd: &Utf8Path, folder: &'a str, names: impl Iterator<Item = &'a String>) -> Vec<File<'a>> {
        let path = cwd.join(folder);
        let opened = OnceLock::new();
        let read = |name: &'a String| {
            let stamp = opened.get_or_init(|| Folder::open(&path)).as_ref()?.stamp_of_file(name)?;
            let contents =
                self.contents.get(stamp, || Some(Contents::of(&std::fs::read(path.join(name)).ok()?).into()))?;
            Some(File { folder, name, stamp, contents })
        };
        names.filter_map(read).collect()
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

/// What was worked out from a file or folder. Threads that ask for the same one wait for the first.
struct Memo<T>(Mutex<FxHashMap<Stamp, Arc<OnceLock<T>>>>);

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Memo<T> {
    fn get(&self, stamp: Stamp, read: impl FnOnce() -> T) -> T {
        if let Some(known) = hold(&self.0).get(&stamp).and_then(|slot| slot.get()) {
            return known.clone();
        }
        if !stamp.is_settled() {
            return read();
        }
        let slot = Arc::clone(hold(&self.0).entry(stamp).or_default());
        slot.get_or_init(read).clone()
    }
}
