//! Records what a step read outside the work folder, so that a change there makes its step run again.

use camino::{Utf8Path, Utf8PathBuf};
use rustc_hash::FxHashMap;

use super::command::CompilerCommand;
use super::wrapper::READS_VARIABLE;
use crate::error::Result;
use crate::model::digest::Digest;
use crate::sys::hashing::DigestCache;
use crate::sys::observed::{Observed, State};
use crate::sys::stamp::Stamp;
use crate::sys::{env, files};

/// Adds lists to a step's folder of them. Each list holds only what the earlier ones of this recorder lack.
pub struct Recorder {
    lists: Utf8PathBuf,
    /// Other steps account for all that is in here.
    work: Utf8PathBuf,
    pub unsaved: Observed,
    /// The stamps of the files that are recorded, by folder and name.
    files: FxHashMap<Utf8PathBuf, FxHashMap<String, Stamp>>,
    /// The same for other paths, which may be absent.
    others: FxHashMap<Utf8PathBuf, Option<Stamp>>,
    real_folders: FxHashMap<Utf8PathBuf, Option<Utf8PathBuf>>,
}

impl Recorder {
    pub fn new(lists: Utf8PathBuf, work: Utf8PathBuf) -> Self {
        let (files, others, real_folders) = Default::default();
        Self { lists, work, unsaved: Observed::default(), files, others, real_folders }
    }

    /// `None` where no step is running, or nothing would read the lists.
    pub fn of_launcher(work: &Utf8Path) -> Option<Self> {
        Some(Self::new(env::var(READS_VARIABLE)?.into(), work.to_owned()))
    }

    /// Adds files of one folder that have just been digested.
    pub fn add_files<'a>(&mut self, folder: &Utf8Path, files: impl Iterator<Item = (&'a str, Stamp, &'a Digest)>) {
        let mut recorded = self.files.remove(folder).unwrap_or_default();
        for (name, stamp, digest) in files {
            if recorded.get(name) == Some(&stamp) {
                continue;
            }
            if stamp.is_settled() {
                recorded.insert(name.to_owned(), stamp);
            }
            if let Some(path) = self.outside(&folder.join(name)) {
                self.unsaved.add(path.clone(), State::of_file(&path, digest));
            }
        }
        self.files.insert(folder.to_owned(), recorded);
    }

    /// Adds a file or a folder's names, or the fact that `path` is absent.
    pub fn add(&mut self, path: &Utf8Path) {
        let stamp = Stamp::of(path);
        if self.others.get(path) == Some(&stamp) {
            return;
        }
        if stamp.is_none_or(Stamp::is_settled) {
            self.others.insert(path.to_owned(), stamp);
        }
        if let Some(path) = self.outside(path) {
            self.unsaved.add(path.clone(), State::of(&path, &DigestCache::default()));
        }
    }

    /// Adds the files that a command's options name.
    pub fn add_named_by(&mut self, command: &CompilerCommand) -> Result<()> {
        let cwd = env::current_dir()?;
        for path in command.named_files() {
            self.add(&cwd.join(path));
        }
        Ok(())
    }

    pub fn save(&mut self) -> Result<()> {
        if !self.unsaved.is_empty() {
            self.unsaved.save_in(&self.lists)?;
            self.unsaved = Observed::default();
        }
        Ok(())
    }

    /// `None` if the full `path` leads into the work folder, to a folder above it or to `/tmp`, which all change with every build.
    pub fn outside(&mut self, path: &Utf8Path) -> Option<Utf8PathBuf> {
        let (in_real_folder, real) = (self.in_real_folder(path)?, self.real(path)?);
        if real.starts_with(&self.work) || self.work.starts_with(&real) || real.ends_with("tmp") {
            return None;
        }
        // A link on the way may be pointed at another version, so only the work folder's own links are followed.
        [path.to_owned(), in_real_folder, real].into_iter().find(|path| !path.starts_with(&self.work))
    }

    /// Where the full `path` leads. Each folder is resolved once, since a build asks about thousands of files in a few.
    pub fn real(&mut self, path: &Utf8Path) -> Option<Utf8PathBuf> {
        if path.is_symlink() { files::resolve(path).ok() } else { self.in_real_folder(path) }
    }

    fn in_real_folder(&mut self, path: &Utf8Path) -> Option<Utf8PathBuf> {
        let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { return files::resolve(path).ok() };
        let real = self.real_folders.entry(folder.to_owned()).or_insert_with(|| files::resolve(folder).ok());
        Some(real.as_ref()?.join(name))
    }
}
