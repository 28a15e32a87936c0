//! Finds the libraries of private prefixes and of the toolkit that installed wheels need.
//!
//! A wheel's `RUNPATH` holds no folder of the user's, so that its bytes are the same on every host.

use std::collections::{BTreeMap, BTreeSet};

use camino::{Utf8Path, Utf8PathBuf};
use serde_json::json;

use super::wheels::Wheels;
use crate::error::Result;
use crate::plan::installer::Installer;
use crate::python::PRELOAD_MODULE;
use crate::resolve::Resolved;
use crate::sys::tree::Listing;
use crate::sys::{env, files};
use crate::toolchain::Toolkit;
use crate::toolchain::downloaded::Downloaded;
use crate::wheel::library::Library;
use crate::wheel::{self, inspect};

/// A conda prefix holds these beside its toolkit, and a process must not get a second copy of them.
const COMPILER_LIBRARIES: [&str; 4] = ["libstdc++.", "libgcc_s.", "libgomp.", "libomp."];

/// The libraries that the wheels need and the loader would not find.
#[derive(Default)]
pub struct Preload {
    /// The name of the package or profile that they are for.
    owner: String,
    /// Where the packages are, from the environment's top.
    site: Utf8PathBuf,
    /// The wheels' top modules.
    modules: Vec<String>,
    /// In loading order. A prefix's libraries are named from the environment's top, and a toolkit's by their full paths.
    libraries: Vec<Utf8PathBuf>,
    /// What the environment gets of prefixes and of a downloaded toolchain, which may be removed: each file or folder with its place there.
    files: BTreeMap<Utf8PathBuf, Utf8PathBuf>,
    folders: BTreeMap<Utf8PathBuf, Utf8PathBuf>,
    /// Whether the wheels hold a program, such as `torch_shm_manager`, which must find the libraries by itself.
    has_programs: bool,
    /// Whether the wheels need a library of the GPU's driver that this host lacks.
    pub needs_stubs: bool,
}

impl Preload {
    /// Writes the files, and the module that loads them, below a folder that is laid out as the environment is.
    pub fn write(&self, root: &Utf8Path) -> Result<()> {
        for (from, to) in &self.folders {
            Listing::read(from)?.copy(from, &root.join(to))?;
        }
        for (from, to) in &self.files {
            fs_err::create_dir_all(files::parent(&root.join(to)))?;
            fs_err::copy(from, root.join(to))?;
        }
        if self.libraries.is_empty() {
            return Ok(());
        }
        // A JSON list of strings is also a Python literal.
        let (site, module) = (root.join(&self.site), module_of(&self.owner));
        let (modules, libraries) = (json!(self.modules), json!(self.libraries));
        let more = if self.has_programs { ", has_programs=True" } else { "" };
        let start = format!("import {module}; {module}.install({modules}, {libraries}{more})\n");
        files::write(&site.join(module).join("__init__.py"), PRELOAD_MODULE, false)?;
        files::write(&site.join(format!("wheelkiln_preload_{}.pth", self.owner)), start, false)
    }
}

fn module_of(owner: &str) -> String {
    format!("wheelkiln_preload_{}", owner.replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
}

/// `home` is the folder for copies of libraries. Without one they go into the module's own, which an uninstall removes.
pub fn find(build: &Resolved, wheels: &[Wheels], owner: &str, home: Option<&str>) -> Result<Preload> {
    let site = Installer::new(build, &build.folders.work, Utf8PathBuf::new()).site();
    let home = home.map_or_else(|| site.join(module_of(owner)), Utf8PathBuf::from);
    let (mut search, mut preload) =
        (Search::default(), Preload { owner: owner.to_owned(), site, ..Preload::default() });
    for name in wheels.iter().rev().filter(|wheels| wheels.has_prefix).map(|wheels| &wheels.component.name) {
        let prefix = build.folders.component(name).prefix();
        preload.folders.insert(prefix.clone(), home.join(name));
        for folder in ["lib*", "*/lib"].iter().flat_map(|pattern| files::matching(&prefix, pattern)) {
            let installed = home.join(name).join(folder.strip_prefix(&prefix).unwrap_or(&folder));
            search.folders.push((folder, installed));
        }
    }
    // An extension of the environment's torch gets the GPU's runtime from that torch.
    let has_runtime =
        wheels.iter().all(|own| own.component.extends_torch() && build.env(own.component).torch().is_some());
    if !has_runtime {
        let of_toolkit = build.toolkit.iter().flat_map(Toolkit::run_time_libraries);
        search.folders.extend(of_toolkit.map(|folder| (folder.clone(), folder)));
    }
    search.downloaded = build.provisioned.toolchain.iter().flat_map(Downloaded::own_libraries).collect();
    search.downloaded.retain(|_, path| !has_runtime || !is_cudas(path));
    let stubs = if let Some(Toolkit::Cuda(cuda)) = &build.toolkit { &cuda.stubs[..] } else { &[] };
    if search.folders.is_empty() && search.downloaded.is_empty() && stubs.is_empty() {
        return Ok(preload);
    }
    let (mut modules, mut needed) = (Vec::new(), Vec::new());
    for wheel in wheels.iter().flat_map(|wheels| &wheels.paths) {
        for (path, library) in inspect::inspect(wheel, &env::temporary_folder()?)?.libraries {
            preload.has_programs |= !path.contains(".so") && !library.needed.is_empty();
            search.seen.extend(library.soname);
            needed.extend(library.needed);
        }
        modules.extend(wheel::top_modules(wheel)?);
    }
    // An editable build leaves its libraries in the project or in its build folder.
    let in_place = |Wheels { component, .. }: &Wheels| {
        Some([component.project_in(build.in_place(component)?), build.folders.component(&component.name).build()])
    };
    for folder in wheels.iter().filter_map(in_place).flatten() {
        for path in libraries_below(&folder) {
            needed.extend(Library::needed_by(fs_err::File::open(folder.join(&path))?.into_file()));
            // Any folder on the way may be the top package.
            modules.extend(path.iter().filter_map(|part| part.split('.').next()).map(str::to_owned));
        }
    }
    for soname in &needed {
        search.visit(soname);
    }
    let needs_stubs = stubs.iter().any(|(soname, _)| search.seen.contains(*soname));
    let mut preload = Preload { modules, libraries: search.found, needs_stubs, ..preload };
    build.provisioned.toolchain.iter().for_each(|toolchain| copy_from(toolchain, &home, &mut preload));
    Ok(preload)
}

/// Their paths from `folder`. An environment may be in a project's folder, and is no part of it.
pub fn libraries_below(folder: &Utf8Path) -> BTreeSet<Utf8PathBuf> {
    let is_own = |entry: &walkdir::DirEntry| {
        !entry.file_name().to_str().is_some_and(|name| matches!(name, ".git" | "site-packages"))
    };
    let entries = walkdir::WalkDir::new(folder)
        .into_iter()
        .filter_entry(is_own)
        .flatten()
        .filter(|entry| entry.file_type().is_file());
    let paths =
        entries.filter_map(|entry| Some(Utf8Path::from_path(entry.path())?.strip_prefix(folder).ok()?.to_owned()));
    paths.filter(|path| path.extension() == Some("so")).collect()
}

/// conda links CUDA's libraries into `lib` from the toolkit's own folder.
fn is_cudas(library: &Utf8Path) -> bool {
    library.read_link_utf8().is_ok_and(|target| target.iter().any(|part| part == "targets"))
}

/// Has the environment load its own copy of each library that is in the cache.
fn copy_from(toolchain: &Downloaded, home: &Utf8Path, preload: &mut Preload) {
    let own = home.join(format!("toolchain-{}", toolchain.root.file_name().unwrap_or_default()));
    let wheels = toolchain.rocm().canonicalize_utf8().ok().map(|root| files::parent(&root).to_owned());
    for library in preload.libraries.iter_mut().filter(|library| library.starts_with(&toolchain.root)) {
        let name = library.file_name().unwrap_or_default();
        // ROCm's libraries read their kernels from folders in its other wheels.
        if let Some((wheels, path)) =
            wheels.as_ref().and_then(|wheels| Some((wheels, library.strip_prefix(wheels).ok()?)))
        {
            preload.folders.insert(wheels.clone(), own.join("rocm"));
            *library = own.join("rocm").join(path);
            continue;
        }
        // A library such as cuDNN opens its parts by their names, as in `libcudnn_ops.so.9`.
        let stem = glob::Pattern::escape(name.split('.').next().unwrap_or_default());
        let parts = files::matching(files::parent(library), &format!("{stem}[_-]*.so.*"));
        let is_named_as_opened = |path: &Utf8PathBuf| path.is_symlink() || path.starts_with(toolchain.venv());
        for file in parts.into_iter().filter(is_named_as_opened).chain([library.clone()]) {
            preload.files.insert(file.clone(), own.join(file.file_name().unwrap_or_default()));
        }
        *library = own.join(name);
    }
}

#[derive(Default)]
struct Search {
    /// Each folder as it is now, and as the environment will name it.
    folders: Vec<(Utf8PathBuf, Utf8PathBuf)>,
    /// The downloaded toolchain's libraries that the host lacks, by name.
    downloaded: BTreeMap<String, Utf8PathBuf>,
    seen: BTreeSet<String>,
    /// Each library comes after the libraries that it needs.
    found: Vec<Utf8PathBuf>,
}

impl Search {
    fn open_downloaded(&self, soname: &str) -> Option<(Utf8PathBuf, std::fs::File)> {
        let path = self.downloaded.get(soname)?;
        Some((path.clone(), std::fs::File::open(path).ok()?))
    }

    fn visit(&mut self, soname: &str) {
        let is_compilers = COMPILER_LIBRARIES.iter().any(|start| soname.starts_with(start));
        let open = |(now, installed): &(Utf8PathBuf, Utf8PathBuf)| {
            let file = std::fs::File::open(now.join(soname)).ok()?;
            (installed.is_relative() || !is_compilers).then(|| (installed.join(soname), file))
        };
        if self.seen.insert(soname.to_owned())
            && let Some((installed, file)) = self.folders.iter().find_map(open).or_else(|| self.open_downloaded(soname))
        {
            for name in Library::needed_by(file) {
                self.visit(&name);
            }
            self.found.push(installed);
        }
    }
}
