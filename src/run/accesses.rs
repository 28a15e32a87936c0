//! Adds what a build's own programs use outside the work folder to what its step has read.
//!
//! `accesses.c` is preloaded into those programs, and lists their paths. Python finds its modules in listings of whole
//! folders, which would say too much, so `python/observe.py` lists the imports from the user's environment.
//! It also lists the variables and libraries that a project's Python code asks for.

use std::hash::BuildHasher;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;

use camino::{Utf8Path, Utf8PathBuf};
use rustc_hash::FxHashSet;
use tempfile::TempDir;

use crate::compile::outside::Recorder;
use crate::compile::wrapper::ACCESSES_VARIABLE;
use crate::error::{Error, Result};
use crate::host::shell;
use crate::model::env::Variables;
use crate::model::step::StepId;
use crate::python::IMPORTS_VARIABLE;
use crate::resolve::Resolved;
use crate::sys::hashing::DigestCache;
use crate::sys::observed::{State, Unseen};
use crate::sys::opens::{FileTime, changed_at};
use crate::sys::search::{self, Search};
use crate::sys::{env, files};
use crate::wheel::library::is_static_program;
use crate::workspace::history::Removal;
use crate::workspace::layout::TOOLCHAINS;

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/accesses.so"));
const LIBRARY_NAME: &str = "wheelkiln-accesses.so";
/// What is read in these folders describes the moment, and not the software.
const VOLATILE: [&str; 4] = ["/proc", "/sys", "/dev", "/run"];
/// These programs are often linked statically. They read only what the build has named, and the loader's cache.
const HARMLESS: [&str; 3] = ["ldconfig", "ninja", "patchelf"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    Read,
    /// Only asks about a path, as `stat` does.
    Probe,
    Write,
    Remove,
    Run,
    /// Runs a program with another `LD_PRELOAD`.
    RunUnseen,
    Network,
    Import,
    /// Loads a library by its bare name.
    Library,
    /// Asks for a variable that is not set.
    Variable,
    /// Reads a variable that is set.
    Value,
}

impl Access {
    fn parse(letter: &str) -> Option<Self> {
        Some(match letter {
            "r" => Self::Read,
            "s" => Self::Probe,
            "w" => Self::Write,
            "d" => Self::Remove,
            "x" => Self::Run,
            "u" => Self::RunUnseen,
            "n" => Self::Network,
            "i" => Self::Import,
            "l" => Self::Library,
            "v" => Self::Variable,
            "V" => Self::Value,
            _ => return None,
        })
    }
}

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
    /// The folders of the user's `PATH`.
    search_path: Vec<Utf8PathBuf>,
    /// Whether the CMake packages on that path have been listed.
    has_cmake_packages: bool,
    /// Whether the profile says what the build downloads, and so answers for that.
    may_download: bool,
    /// The files that the build has removed or renamed.
    pub removals: Vec<Removal>,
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
        *preload = format!("{preload} {library} libdl.so.2").trim_start().into();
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
        // A batch job has a temporary folder of its own, which no later run would find.
        let is_for_job = |path: &Utf8PathBuf| path.file_name().is_some_and(|name| name.starts_with("wheelkiln-"));
        ignored.extend(variables.get("TMPDIR").map(Utf8PathBuf::from).filter(is_for_job));
        ignored.extend(build.in_place(component).map(Utf8Path::to_owned));
        Ok(Self {
            build,
            partial: vec![Vec::new(); lists.len()],
            lists,
            seen: FxHashSet::default(),
            recorder: Recorder::new(build.folders.reads(step), build.folders.components()),
            ignored,
            protected: protected.to_vec(),
            search_path: search::folders("PATH"),
            has_cmake_packages: false,
            may_download: component.network.is_some(),
            removals: Vec::new(),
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
        let withheld = self.recorder.unsaved.withheld_variables();
        self.recorder.save()?;
        withheld.keys().next().map_or(Ok(()), |name| {
            Err(Error::failed(format!("the project reads {name}, which you have exported and the build did not get"))
                .help(format!("give --env {name}, or unset it")))
        })
    }

    fn take(&mut self, entry: &str) -> Option<()> {
        let (kind, rest) = entry.split_at_checked(1)?;
        let (time, path) = rest.split_once(' ')?;
        let (time, now) = time.split_once('-').unwrap_or((time, ""));
        let (kind, time, path) = (Access::parse(kind)?, time.parse().ok()?, Utf8Path::new(path));
        let (name, used) = (path.file_name().unwrap_or_default().to_owned(), &mut self.recorder.unsaved);
        match kind {
            Access::Remove if time != 0 => {
                self.removals.push(Removal { path: path.into(), written: time, removed: now.parse().ok()? });
            }
            Access::Network if !self.may_download => _ = used.unseen.insert(Unseen::Network),
            Access::Variable if shell::may_pass(path.as_str()) => used.add(path.to_owned(), State::Unset),
            // A module's variables reach a build unasked, so only this tells the cache of wheels which of them matter.
            Access::Value
                if shell::may_pass(path.as_str()) && self.build.modules.variables.contains_key(path.as_str()) =>
            {
                used.add(path.to_owned(), State::of_variable(path.as_str())?);
            }
            Access::Remove | Access::Network | Access::Variable | Access::Value => {}
            Access::Library => used.add(Search::Library(name.clone()).result(), State::Found(Search::Library(name))),
            _ => {
                if kind == Access::RunUnseen || (kind == Access::Run && takes_no_library(path)) {
                    used.unseen.insert(Unseen::Program(name));
                }
                // Bytecode stands for its source, and differs from one install to the next.
                match source_of_bytecode(path) {
                    Some(source) if !is_covered_otherwise(&source) => self.add_path(Access::Import, &source, 0),
                    Some(_) => {}
                    None => self.add_path(kind, path, time),
                }
            }
        }
        Some(())
    }

    /// `time` is the file's ctime when it was used, or 0 if it was absent.
    fn add_path(&mut self, kind: Access, path: &Utf8Path, time: FileTime) {
        let Some(path) = self.recorder.outside(path).filter(|path| !self.is_ignored(path)) else { return };
        let is_own_probe = kind == Access::Probe && self.protected.iter().any(|folder| folder.starts_with(&path));
        if is_own_probe || (kind != Access::Import && is_covered_otherwise(&path)) {
            return;
        }
        if kind == Access::Write {
            self.recorder.unsaved.written.insert(path);
            return;
        }
        self.add_search(&path);
        let state = match (kind, path.metadata()) {
            (Access::Import, _) => State::of(&path, &DigestCache::default()),
            _ if time == 0 => State::Absent,
            (Access::Probe, _) => self.state_of_probed(&path),
            (_, Ok(file)) if file.is_file() && changed_at(&file) != time => State::Changed,
            _ => State::of(&path, &DigestCache::default()),
        };
        self.recorder.unsaved.add(path, state);
    }

    /// A build may use where a link leads, as when it resolves `current` to a version's folder.
    fn state_of_probed(&mut self, path: &Utf8Path) -> State {
        // Those within the user's environment differ from one environment to the next.
        let is_elsewhere =
            |real: &Utf8PathBuf| real != path && !self.protected.iter().any(|folder| real.starts_with(folder));
        let real = self.recorder.real(path).filter(is_elsewhere).filter(|real| real.exists());
        real.map_or_else(|| State::Present { is_folder: path.is_dir() }, State::Link)
    }

    /// What was looked for on `PATH` must be the same with whichever `PATH` the next run has.
    fn add_search(&mut self, path: &Utf8Path) {
        let name = path.file_name().unwrap_or_default();
        if self.search_path.iter().any(|folder| folder == files::parent(path)) {
            let search = Search::Program(name.to_owned());
            self.recorder.unsaved.add(search.result(), State::Found(search));
        }
        if name.to_lowercase().ends_with("config.cmake") && !std::mem::replace(&mut self.has_cmake_packages, true) {
            self.recorder.unsaved.add("PATH".into(), State::CmakePackages(search::cmake_packages()));
        }
    }

    fn is_ignored(&self, path: &Utf8Path) -> bool {
        let in_cache = path.strip_prefix(&self.build.folders.cache);
        // Users keep sources there, but the names at its top change with every process that shares memory.
        let is_in_shared_memory = files::parent(path).starts_with("/dev/shm");
        in_cache.is_ok_and(|inside| !inside.starts_with(TOOLCHAINS))
            || self.ignored.iter().any(|ignored| path.starts_with(ignored) && !is_in_shared_memory)
    }
}

/// The loader itself looks like a static program.
fn takes_no_library(program: &Utf8Path) -> bool {
    let name = program.file_name().unwrap_or_default();
    !name.starts_with("ld-") && !HARMLESS.contains(&name.trim_end_matches(".real")) && is_static_program(program)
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
