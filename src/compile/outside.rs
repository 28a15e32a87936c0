//! Records what a compile or link read outside the work folder, so that a change there makes its step run again.

use camino::{Utf8Path, Utf8PathBuf};
use rustc_hash::FxHashMap;

use super::command::CompilerCommand;
use super::options::Kind;
use super::wrapper::READS_VARIABLE;
use crate::error::Result;
use crate::model::digest::Digest;
use crate::model::job::Work;
use crate::sys::hashing::DigestCache;
use crate::sys::observed::{Observed, State};
use crate::sys::stamp::Stamp;
use crate::sys::{env, files};

/// Where linkers look last, on Debian and on the RHEL family.
const SYSTEM_LIBRARIES: [&str; 4] = ["/usr/local/lib", "/usr/local/lib64", "/usr/lib", "/usr/lib64"];

/// Adds lists to a step's folder of them. Each list holds only what the earlier ones of this recorder lack.
pub struct Recorder {
    lists: Utf8PathBuf,
    /// Other steps account for all that is in here.
    work: Utf8PathBuf,
    unsaved: Observed,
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

    /// Adds the files that a command's options name, and the libraries of a link.
    pub fn add_named_by(&mut self, command: &CompilerCommand) -> Result<()> {
        let (cwd, mut paths) = (env::current_dir()?, command.named_files());
        if command.work == Work::Link {
            paths.extend(libraries(command));
        }
        for path in paths {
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
    fn outside(&mut self, path: &Utf8Path) -> Option<Utf8PathBuf> {
        let in_real_folder = match (path.parent(), path.file_name()) {
            (Some(folder), Some(name)) => {
                let real = self.real_folders.entry(folder.to_owned()).or_insert_with(|| files::resolve(folder).ok());
                real.as_ref()?.join(name)
            }
            _ => files::resolve(path).ok()?,
        };
        let real = if path.is_symlink() { files::resolve(path).ok()? } else { in_real_folder.clone() };
        if real.starts_with(&self.work) || self.work.starts_with(&real) || real.ends_with("tmp") {
            return None;
        }
        // A link on the way may be pointed at another version, so only the work folder's own links are followed.
        [path.to_owned(), in_real_folder, real].into_iter().find(|path| !path.starts_with(&self.work))
    }
}

/// Every file that the linker may try for the command's `-l` options, up to the one that it finds.
fn libraries(command: &CompilerCommand) -> Vec<Utf8PathBuf> {
    let words: Vec<_> = command.all().flat_map(super::command::Argument::words).collect();
    let words: Vec<_> = words.iter().filter_map(|word| word.to_str()).flat_map(|word| word.split(',')).collect();
    let values = |option: &'static str| {
        let (words, next) = (words.iter(), words.iter().skip(1).chain([&""]));
        words.zip(next).filter_map(move |(word, next)| {
            Some(word.strip_prefix(option)?).map(|rest| if rest.is_empty() { *next } else { rest })
        })
    };
    let mut folders: Vec<Utf8PathBuf> = values("-L").map(Into::into).collect();
    folders.extend(env::var("LIBRARY_PATH").iter().flat_map(|list| list.split(':')).map(Into::into));
    folders.push(format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH).into());
    folders.extend(SYSTEM_LIBRARIES.map(Into::into));

    let inputs = command.options(Kind::Positional).filter_map(|input| Some(input.value.to_str()?.into()));
    let mut tried: Vec<Utf8PathBuf> = inputs.filter(|input: &Utf8PathBuf| input.is_file()).collect();
    for name in values("-l") {
        let names = name
            .strip_prefix(':')
            .map_or_else(|| vec![format!("lib{name}.so"), format!("lib{name}.a")], |file| vec![file.into()]);
        for folder in &folders {
            tried.extend(names.iter().map(|name| folder.join(name)));
            // A static link passes over a folder that has only the shared library.
            if names.last().is_some_and(|archive| folder.join(archive).exists()) {
                break;
            }
        }
    }
    tried
}
