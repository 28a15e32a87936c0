//! Finds CUDA in NVIDIA's layout, conda's or a distribution's, and presents it to a build in NVIDIA's.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use camino::{Utf8Path, Utf8PathBuf};
use pep440_rs::Version;

use super::compilers::Compilers;
use super::host_libraries;
use super::layout::{Layout, link_name};
use super::probe::Probe;
use super::programs::{defined_number, first_match, identity, roots_of};
use crate::error::{Error, Lack, Result};
use crate::model::compiler::Role;
use crate::sys::{env, files};

/// What builds look for beside nvcc. conda's `bin` and a distribution's hold much else.
const TOOLS: &[&str] =
    &["bin2c", "crt", "cudafe++", "cuobjdump", "fatbinary", "nvdisasm", "nvlink", "nvprune", "ptxas"];
const DRIVER_LIBRARIES: [&str; 2] = ["libcuda.so.1", "libnvidia-ml.so.1"];
/// The folder of a layout in which `-lcuda` finds the stub.
const DRIVER: &str = "driver";
/// A header that lets an older CUDA work with a new glibc, with the name by which it is included.
const GLIBC_HEADER: (&str, &str) = ("bits/mathcalls.h", include_str!("mathcalls.h"));

#[derive(Clone, Debug)]
pub struct Cuda {
    pub nvcc: Utf8PathBuf,
    pub version: (u32, u32),
    /// The highest major version of gcc that nvcc takes.
    pub newest_gcc: Option<u32>,
    pub headers: Utf8PathBuf,
    pub libraries: Utf8PathBuf,
    /// Whether it has the headers of cuBLAS and its like, and not only the compiler and the runtime.
    pub has_libraries: bool,
    /// The answer of [`Self::clashes_with_glibc`], which every component's plan and probe asks for.
    glibc_clash: OnceLock<bool>,
    /// The other parts, each under the path at which NVIDIA's layout has it.
    pub parts: Vec<(Utf8PathBuf, Utf8PathBuf)>,
    /// The toolkit's stubs for the driver's libraries that this host lacks, each with its soname.
    pub stubs: Vec<(&'static str, Utf8PathBuf)>,
    /// The identity of nvcc.
    pub programs: String,
}

impl Cuda {
    /// Takes the toolkit at `named`, or else searches, in `first` before the usual folders. With `wanted`, the closest version wins.
    pub fn find(named: Option<&Utf8Path>, first: Vec<Utf8PathBuf>, wanted: Option<(u32, u32)>) -> Result<Self> {
        if let Some(root) = named {
            return Self::at(root).ok_or_else(|| {
                Error::host(format!("there is no CUDA toolkit at {root}"))
                    .note("it must hold bin/nvcc, cuda_runtime_api.h and libcudart")
                    .help("correct --toolkit or CUDA_HOME, or leave them out to let wheelkiln search")
            });
        }
        let usual = env::var("CONDA_PREFIX").into_iter().chain(["/usr/local/cuda".to_owned(), "/opt/cuda".to_owned()]);
        let mut found =
            first.into_iter().chain(roots_of("nvcc")).chain(usual.map(Into::into)).filter_map(|root| Self::at(&root));
        let best = match wanted {
            Some((major, minor)) => {
                let others = files::matching(Utf8Path::new("/usr/local"), "cuda-*")
                    .into_iter()
                    .filter_map(|root| Self::at(&root));
                found.chain(others).min_by_key(|cuda| (cuda.version.0 != major, cuda.version.1.abs_diff(minor)))
            }
            None => found.next(),
        };
        best.ok_or_else(|| {
            Error::host("no CUDA toolkit was found").lacks(Lack::Cuda)
                .note("looked for nvcc on PATH, in the active conda environment, /usr/local/cuda and /opt/cuda")
                .help("install it (from conda-forge, with no root: cuda-nvcc and cuda-cudart-dev), or name its folder with --toolkit")
        })
    }

    fn at(root: &Utf8Path) -> Option<Self> {
        let nvcc = Some(root.join("bin/nvcc")).filter(|nvcc| nvcc.is_file())?;
        let header = first_match(root, &["targets/*/include/cuda_runtime_api.h", "include/cuda_runtime_api.h"])?;
        let runtime =
            first_match(root, &["targets/*/lib/libcudart*", "lib64/libcudart*", "lib/libcudart*", "lib/*/libcudart*"])?;
        let version = defined_number(&std::fs::read_to_string(&header).ok()?, "CUDART_VERSION")?;

        let libraries = files::parent(&runtime).to_owned();
        let mut parts = vec![("include".into(), files::parent(&header).to_owned())];
        parts.extend(library_links(&libraries));
        let others = ["nvvm", "targets", "extras"]
            .map(Utf8PathBuf::from)
            .into_iter()
            .chain(TOOLS.iter().map(|tool| Utf8Path::new("bin").join(tool)));
        parts.extend(others.map(|part| (part.clone(), root.join(part))).filter(|(_, real)| real.exists()));
        // Only these two, since the folder also has stubs for the toolkit's own libraries.
        let of_driver = DRIVER_LIBRARIES.iter().filter_map(|soname| link_name(soname));
        let of_driver = of_driver.map(|name| (Utf8Path::new(DRIVER).join(&name), libraries.join("stubs").join(name)));
        parts.extend(of_driver.filter(|(_, stub)| stub.exists()));
        let version = (version / 1000, version % 1000 / 10);
        let programs = identity(&nvcc);
        let headers = files::parent(&header).to_owned();
        Some(Self {
            stubs: stubs(&libraries),
            has_libraries: ["cublas_v2.h", "cusolverDn.h", "cusparse.h"].iter().all(|name| headers.join(name).exists()),
            glibc_clash: OnceLock::new(),
            nvcc,
            version,
            newest_gcc: newest_gcc(&headers),
            headers,
            libraries,
            parts,
            programs,
        })
    }

    /// Always a folder of links: conda's prefix is no `CUDA_HOME`, and builds call `$CUDA_HOME/bin/nvcc` by its full path.
    pub(super) fn layout(&self, folder: &Utf8Path, bin: &Utf8Path, compilers: &Compilers) -> Layout {
        let nvcc = folder.join("bin/nvcc");
        let mut variables = vec![("CUDA_HOME", folder.into()), ("CUDA_PATH", folder.into()), ("CUDACXX", nvcc.clone())];
        // CMake's FindCUDA would ask nvcc for its own folder, and then call it there.
        variables.push(("CUDA_NVCC_EXECUTABLE", nvcc.clone()));
        // nvcc would take `gcc`, whichever compiler builds the rest.
        let host_compiler = compilers.variables.get("CXX").and_then(|command| command.split(' ').next());
        variables.extend(host_compiler.map(|name| ("CUDAHOSTCXX", bin.join(name))));
        let mut search_paths = vec![("PATH", folder.join("bin"))];
        // nvcc looks only in the real toolkit, which lacks the names that the linker needs.
        search_paths.extend(lacks_link_names(&self.libraries).then(|| ("LIBRARY_PATH", folder.join("lib64"))));
        if self.parts.iter().any(|(part, _)| part.starts_with(DRIVER)) {
            search_paths.push(("LIBRARY_PATH", folder.join(DRIVER)));
        }
        let mut files = Vec::new();
        if self.clashes_with_glibc() {
            let (headers, (name, text)) = (folder.join("glibc"), GLIBC_HEADER);
            files.push((headers.join(name), text.to_owned()));
            search_paths.push(("CPATH", headers));
        }
        Layout {
            variables,
            search_paths,
            emptied: Some(folder.to_owned()),
            files,
            links: self.parts.iter().map(|(part, real)| (folder.join(part), real.clone())).collect(),
            wrappers: vec![(nvcc, Role::Nvcc, self.nvcc.clone())],
        }
    }

    /// Compiles `source` with the headers that a build would get.
    pub fn probe(&self, source: &str, options: impl IntoIterator<Item = String>) -> Probe {
        let compiler = [self.nvcc.to_string(), "-I.".to_owned()].into_iter().chain(options);
        let (mut probe, (name, text)) = (Probe::compile("probe.cu", source, compiler), GLIBC_HEADER);
        probe.files.extend(self.clashes_with_glibc().then(|| (name, text.to_owned())));
        probe
    }

    /// Whether the toolkit declares functions that the host's glibc declares differently. `rsqrt` is the last of those
    /// in `mathcalls.h` that CUDA came to declare as glibc does.
    fn clashes_with_glibc(&self) -> bool {
        *self.glibc_clash.get_or_init(|| {
            let text = std::fs::read_to_string(self.headers.join("crt/math_functions.h"));
            text.is_ok_and(|text| text.contains(" rsqrt(double x);"))
                && host_libraries::glibc().is_some_and(|version| version >= Version::new([2, 41]))
        })
    }
}

fn lacks_link_names(libraries: &Utf8Path) -> bool {
    !libraries.join("libcudart.so").exists() && !files::matching(libraries, "libcudart.so.*").is_empty()
}

/// The links that make up `lib64`.
fn library_links(libraries: &Utf8Path) -> Vec<(Utf8PathBuf, Utf8PathBuf)> {
    if !lacks_link_names(libraries) {
        return vec![("lib64".into(), libraries.to_owned())];
    }
    let mut links = BTreeMap::new();
    for name in files::names_in(libraries) {
        for link in link_name(&name).iter().chain([&name]) {
            links.insert(Utf8Path::new("lib64").join(link), libraries.join(&name));
        }
    }
    links.into_iter().collect()
}

/// The toolkit states its limit in the error that it has ready for newer compilers.
fn newest_gcc(headers: &Utf8Path) -> Option<u32> {
    let text = std::fs::read_to_string(headers.join("crt/host_config.h")).ok()?;
    text.split_once("gcc versions later than ")?.1.split([' ', '.']).next()?.parse().ok()
}

fn stubs(libraries: &Utf8Path) -> Vec<(&'static str, Utf8PathBuf)> {
    let (cache, search_path) =
        (std::fs::read("/etc/ld.so.cache").unwrap_or_default(), env::var("LD_LIBRARY_PATH").unwrap_or_default());
    let is_installed = |soname: &str| {
        memchr::memmem::find(&cache, soname.as_bytes()).is_some()
            || search_path.split(':').any(|folder| Utf8Path::new(folder).join(soname).exists())
    };
    let missing = DRIVER_LIBRARIES.into_iter().filter(|soname| !is_installed(soname));
    missing
        .map(|soname| (soname, libraries.join("stubs").join(soname.trim_end_matches(".1"))))
        .filter(|(_, stub)| stub.exists())
        .collect()
}
