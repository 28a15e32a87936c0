//! Adds what a build's own programs use outside the work folder to what its step has read.
//!
//! `accesses.c` is preloaded into those programs, and lists their paths. Python finds its modules in listings of whole
//! folders, which would say too much, so `python/observe.py` lists the imports from the user's environment.

use std::hash::BuildHasher;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;

use camino::{Utf8Path, Utf8PathBuf};
use rustc_hash::FxHashSet;
use tempfile::TempDir;

use crate::compile::outside::Recorder;
use crate::compile::wrapper::ACCESSES_VARIABLE;
use crate::error::Result;
use crate::model::env::Variables;
use crate::model::step::StepId;
use crate::python::IMPORTS_VARIABLE;
use crate::resolve::Resolved;
use crate::sys::hashing::DigestCache;
use crate::sys::observed::{State, Unseen};
use crate::sys::opens::{FileTime, changed_at};
use crate::sys::{env, files};
use crate::wheel::library::is_static_program;
use crate::workspace::layout::TOOLCHAINS;

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/accesses.so"));
const LIBRARY_NAME: &str = "wheelkiln-accesses.so";
/// What is read in these folders describes the moment, and not the software.
const VOLATILE: [&str; 4] = ["/proc", "/sys", "/dev", "/run"];
/// These programs are often linked statically. They read only what the build has named, and the loader's cache.
const HARMLESS: [&str; 3] = ["ldconfig", "ninja", "patchelf"];

pub struct AccessWatch<'a> {
    build: &'a Resolved,
    lists: Vec<BufReader<fs_err::File>>,
    /// The start of each list's next entry.
    partial: Vec<Vec<u8>>,
    /// The hashes of the entries so far, most of which come many times.
    seen: FxHashSet<u64>,
    recorder: Recorder,
    /// Other inputs account for these files and folders.
    ignored: Vec<Utf8PathBuf>,
    /// wheelkiln itself asks whether these folders of the user's environment exist.
    protected: Vec<Utf8PathBuf>,
    /// Whether the profile says what the build downloads, and so answers for that.
    may_download: bool,
    /// It is on this node, since a network file system would make each entry slow.
    _folder: TempDir,
}

impl<'a> AccessWatch<'a> {
    /// Adds to a command's `variables` what makes its programs list their accesses.
    pub fn start(
        build: &'a Resolved,
        step: &StepId,
        protected: &[Utf8PathBuf],
        variables: &mut Variables,
    ) -> Result<Self> {
        let temporary = tempfile::Builder::new().prefix("wheelkiln-").tempdir()?;
        let folder = env::utf8(temporary.path().to_owned())?;
        let mut library = build.folders.component(&step.component).helpers().join(LIBRARY_NAME);
        files::write(&library, LIBRARY, true)?;
        // The loader splits its list at spaces. The temporary folder holds only a link, since it may be mounted `noexec`.
        if library.as_str().contains(' ') {
            files::link(&folder.join(LIBRARY_NAME), &library)?;
            library = folder.join(LIBRARY_NAME);
        }
        // Before glibc 2.34, `dlsym` is in a library of its own.
        let preload = variables.entry("LD_PRELOAD".into()).or_default();
        *preload = format!("{preload} {library} libdl.so.2").trim_start().to_owned();
        variables.entry("ASAN_OPTIONS".into()).or_insert("verify_asan_link_order=0".into());
        variables.insert(ACCESSES_VARIABLE.into(), folder.join("accesses").into());

        let mut lists = Vec::new();
        for list in [ACCESSES_VARIABLE, IMPORTS_VARIABLE].iter().filter_map(|name| variables.get(*name)) {
            files::write(list.as_ref(), "", false)?;
            lists.push(BufReader::new(fs_err::File::open(list)?));
        }
        let component = build.component(&step.component);
        let mut ignored = VOLATILE.map(Utf8PathBuf::from).to_vec();
        ignored.extend([folder, env::current_exe()?, build.folders.work.clone()]);
        ignored.extend(build.in_place(component).map(Utf8Path::to_owned));
        Ok(Self {
            build,
            partial: vec![Vec::new(); lists.len()],
            lists,
            seen: FxHashSet::default(),
            recorder: Recorder::new(build.folders.reads(step), build.folders.components()),
            ignored,
            protected: protected.to_vec(),
            may_download: component.network.is_some(),
            _folder: temporary,
        })
    }

    /// Call this often: a file is digested now, and counts as changed unless it is still as it was read.
    pub fn catch_up(&mut self) -> Result<()> {
        for index in 0..self.lists.len() {
            while self.lists[index].read_until(0, &mut self.partial[index])? > 0 && self.partial[index].ends_with(&[0])
            {
                let entry = std::mem::take(&mut self.partial[index]);
                if self.seen.insert(rustc_hash::FxBuildHasher.hash_one(&entry)) {
                    self.take(String::from_utf8_lossy(&entry).trim_end_matches('\0'));
                }
            }
            if self.lists[index].get_ref().metadata()?.nlink() == 0 {
                self.recorder.unsaved.unseen.insert(Unseen::ListRemoved);
            }
        }
        self.recorder.save()
    }

    fn take(&mut self, entry: &str) -> Option<()> {
        let (kind, rest) = entry.split_at_checked(1)?;
        let (time, path) = rest.split_once(' ')?;
        let (time, path): (FileTime, &Utf8Path) = (time.parse().ok()?, path.into());
        let name = path.file_name().unwrap_or_default();
        let is_static = || {
            !name.starts_with("ld-") && !HARMLESS.contains(&name.trim_end_matches(".real")) && is_static_program(path)
        };
        if kind == "n" && !self.may_download {
            self.recorder.unsaved.unseen.insert(Unseen::Network);
        } else if kind == "u" || (kind == "x" && is_static()) {
            self.recorder.unsaved.unseen.insert(Unseen::Program(name.to_owned()));
        }
        // Bytecode stands for its source, and differs from one install to the next.
        if let Some(source) = source_of_bytecode(path) {
            return self.take(&format!("p0 {source}"));
        }

        let path = self.recorder.outside(path).filter(|path| !self.is_ignored(path))?;
        let is_own_probe = kind == "s" && self.protected.iter().any(|folder| folder.starts_with(&path));
        if is_own_probe || (kind != "i" && is_covered_otherwise(&path)) {
            return None;
        }
        let state = match (kind, path.metadata()) {
            ("w", _) => return self.recorder.unsaved.written.insert(path).then_some(()),
            ("i" | "p", _) => State::of(&path, &DigestCache::default()),
            _ if time == 0 => State::Absent,
            ("s", file) => State::Present { is_folder: file.is_ok_and(|file| file.is_dir()) },
            (_, Ok(file)) if file.is_file() && changed_at(&file) != time => State::Changed,
            _ => State::of(&path, &DigestCache::default()),
        };
        self.recorder.unsaved.add(path, state);
        Some(())
    }

    fn is_ignored(&self, path: &Utf8Path) -> bool {
        let in_cache = path.strip_prefix(&self.build.folders.cache);
        in_cache.is_ok_and(|inside| !inside.starts_with(TOOLCHAINS))
            || self.ignored.iter().any(|ignored| path.starts_with(ignored) && !path.starts_with("/dev/shm"))
    }
}

fn source_of_bytecode(path: &Utf8Path) -> Option<Utf8PathBuf> {
    let (module, _) = path.file_name()?.split_once('.')?;
    let folder = path.parent().filter(|folder| folder.ends_with("__pycache__"))?;
    Some(folder.with_file_name(format!("{module}.py")))
}

/// Python looks through all of `site-packages` when it starts. The imports, the `.pth` files and the build plugins that
/// come of that are inputs by themselves, as the state of a git repository is.
fn is_covered_otherwise(path: &Utf8Path) -> bool {
    let is_site = |folder: &Utf8Path| folder.ends_with("site-packages") || folder.ends_with("dist-packages");
    let is_at_top = is_site(files::parent(path)) && matches!(path.extension(), Some("py" | "pth" | "egg-link"));
    let is_bookkeeping = |part: &str| {
        [".git", "__pycache__"].contains(&part) || [".dist-info", ".egg-info"].iter().any(|end| part.ends_with(end))
    };
    is_site(path) || is_at_top || path.iter().any(is_bookkeeping)
}
