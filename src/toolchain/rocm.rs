//! Finds ROCm in AMD's layout, a distribution's or pip's, and presents it to a build in AMD's.

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

use super::compilers::Compilers;
use super::layout::Layout;
use super::programs::{defined_number, first_match, identity, roots_of};
use super::rocm_sdk::PipSdk;
use crate::error::{Error, Lack, Result};
use crate::model::arch::{Arch, Target};
use crate::model::compiler::Role;
use crate::model::digest::Digest;
use crate::model::shell;
use crate::sys::process::Process;
use crate::sys::{files, store};

/// Without this variable, hipcc may take any nvcc that it finds for the platform.
pub const PLATFORM_VARIABLE: &str = "HIP_PLATFORM";

#[derive(Clone, Debug)]
pub struct Rocm {
    pub root: Utf8PathBuf,
    pub version: (u32, u32),
    /// HIP's own version, which is not always ROCm's: ROCm 10.1 has HIP 7.16.
    pub hip: [u32; 3],
    /// The compilers and tools in the folder where hipcc looks for clang.
    pub llvm_tools: Vec<Utf8PathBuf>,
    /// Where `FindHIP.cmake` is, if not in `lib/cmake/hip`.
    pub cmake_modules: Option<Utf8PathBuf>,
    /// Where the device libraries are, if not in `amdgcn/bitcode`.
    pub device_libraries: Option<Utf8PathBuf>,
    pub has_version_header: bool,
    /// The identities of its compilers.
    pub programs: String,
}

/// Keeps the answers of programs that are slow to ask.
#[derive(Clone, Copy)]
pub struct ProbeCache<'a> {
    pub folder: &'a Utf8Path,
    pub may_write: bool,
}

#[derive(Serialize, Deserialize)]
struct ClangFolder {
    path: Utf8PathBuf,
}

impl Rocm {
    /// Takes the ROCm at `named`, or else searches. `python` may have a ROCm from pip in its environment.
    pub fn find(named: Option<&Utf8Path>, python: Option<&Utf8Path>, cache: ProbeCache) -> Result<Self> {
        if let Some(root) = named {
            return Self::in_or_below(root, cache).ok_or_else(|| {
                Error::host(format!("there is no ROCm at {root}"))
                    .note("it must hold bin/hipcc and include/hip/hip_version.h")
                    .help("correct --toolkit or ROCM_PATH, or leave them out to let wheelkiln search")
            });
        }
        let usual = files::matching(Utf8Path::new("/opt"), "rocm-*").into_iter().chain(["/opt/rocm".into()]).rev();
        let sdk = PipSdk::find(python);
        let from_pip = sdk.as_ref().map(PipSdk::root).transpose()?.flatten();
        let of_host = || roots_of("hipcc").into_iter().chain(usual).find_map(|root| Self::in_or_below(&root, cache));
        // A ROCm from pip comes first: whoever installed it in their environment means to use it, whatever the system has.
        from_pip.and_then(|root| Self::at(&root, cache)).or_else(of_host).ok_or_else(|| match sdk {
            Some(sdk) => sdk.lacks_compiler(),
            None => Error::host("ROCm was not found")
                .lacks(Lack::Rocm)
                .note("looked for rocm-sdk and hipcc on PATH, and in /opt/rocm")
                .help("install ROCm, or name its folder with --toolkit"),
        })
    }

    /// `None` for the old versions that had other names for it.
    pub fn platform(&self) -> Option<&'static str> {
        (self.hip >= [4, 1, 0]).then_some("amd")
    }

    /// AMD's newer packages install in `core-X.Y`, and only some of them link that into the root.
    fn in_or_below(root: &Utf8Path, cache: ProbeCache) -> Option<Self> {
        let newest = || {
            let cores = files::matching(root, "core-*").into_iter().filter_map(|core| Self::at(&core, cache));
            cores.max_by_key(|rocm| (rocm.version, rocm.hip))
        };
        Self::at(root, cache).or_else(|| Self::at(&root.join("core"), cache)).or_else(newest)
    }

    fn at(root: &Utf8Path, cache: ProbeCache) -> Option<Self> {
        let hipcc = Some(root.join("bin/hipcc")).filter(|hipcc| hipcc.is_file())?;
        let header = std::fs::read_to_string(root.join("include/hip/hip_version.h")).ok()?;
        let number = |part| defined_number(&header, &format!("HIP_VERSION_{part}"));
        let hip = [number("MAJOR")?, number("MINOR")?, number("PATCH").unwrap_or(0)];
        let own = std::fs::read_to_string(root.join("include/rocm-core/rocm_version.h")).ok();
        let number = |part| defined_number(own.as_ref()?, &format!("ROCM_VERSION_{part}"));
        let version = number("MAJOR").zip(number("MINOR")).unwrap_or((hip[0], hip[1]));

        let llvm = first_match(root, &["lib/llvm/bin", "llvm/bin"]).or_else(|| ask_for_clang(root, cache));
        let llvm_tools: Vec<_> = llvm
            .iter()
            .flat_map(|folder| {
                ["clang*", "amd*", "ll[cdv]*", "ld.lld*", "opt"].map(|pattern| files::matching(folder, pattern))
            })
            .flatten()
            .collect();
        let device_libraries = llvm
            .and_then(|folder| {
                first_match(files::parent(&folder), &["lib/clang/*/amdgcn/bitcode", "lib/clang/*/lib/amdgcn/bitcode"])
            })
            .or_else(|| first_match(root, &["lib/*/amdgcn/bitcode", "lib64/amdgcn/bitcode"]));
        let cmake_modules = first_match(root, &["lib/*/cmake/hip", "lib64/cmake/hip", "share/cmake/hip"]);

        let compilers = llvm_tools.iter().filter(|tool| is_clang(tool) && tool.as_str().contains("++"));
        let programs: Vec<_> = std::iter::once(&hipcc).chain(compilers).map(|program| identity(program)).collect();
        Some(Self {
            root: root.to_owned(),
            version,
            cmake_modules: cmake_modules.filter(|_| !root.join("lib/cmake/hip").is_dir()),
            device_libraries: device_libraries.filter(|_| !root.join("amdgcn/bitcode").is_dir()),
            has_version_header: own.is_some(),
            hip,
            programs: programs.join("; "),
            llvm_tools,
        })
    }

    pub(super) fn layout(&self, folder: &Utf8Path, bin: &Utf8Path, compilers: &Compilers, target: &Target) -> Layout {
        let (mut layout, root, list) = (Layout::default(), &self.root, folder.join("target.lst"));
        layout.variables =
            vec![("ROCM_PATH", root.clone()), ("ROCM_HOME", root.clone()), ("ROCM_TARGET_LST", list.clone())];
        layout.variables.extend(self.cmake_modules.clone().map(|path| ("CMAKE_MODULE_PATH", path)));
        layout.variables.extend(self.device_libraries.clone().map(|path| ("HIP_DEVICE_LIB_PATH", path)));
        // `rocm_agent_enumerator` reports this list in place of the machine's GPUs.
        layout.files.push((list, target.join(Arch::for_torch, "\n") + "\n"));
        if root != "/usr" {
            layout.search_paths = vec![("PATH", root.join("bin")), ("CMAKE_PREFIX_PATH", root.clone())];
        }
        if !self.has_version_header {
            let ((major, minor), include) = (self.version, folder.join("include"));
            // A distribution's packages do not tell ROCm's patch level.
            let header = format!(
                "#pragma once\n#define ROCM_VERSION_MAJOR {major}\n#define ROCM_VERSION_MINOR {minor}\n\
                 #define ROCM_VERSION_PATCH 0\n#define ROCM_BUILD_INFO \"{major}.{minor}.0\"\n"
            );
            layout.files.push((include.join("rocm-core/rocm_version.h"), header));
            layout.variables.push(("ROCM_INCLUDE_DIRS", include.clone()));
            layout.search_paths.push(("CPATH", include));
        }
        if !compilers.tools.contains_key("hipcc") {
            layout.wrappers.push((bin.join("hipcc"), Role::Hipcc, root.join("bin/hipcc")));
        }
        // PyTorch calls hipcc by its full path, so hipcc's clang gets a wrapper too. hipcc hands that path to a shell
        // unquoted, which rules out some folders.
        let llvm = folder.join("llvm/bin");
        if let Some(first) = self.llvm_tools.first().filter(|_| shell::quote(&llvm) == llvm) {
            let path = |tool: &Utf8Path| llvm.join(tool.file_name().unwrap_or_default());
            let (clangs, others): (Vec<_>, Vec<_>) = self.llvm_tools.iter().cloned().partition(|tool| is_clang(tool));
            layout.wrappers.extend(clangs.into_iter().map(|tool| (path(&tool), Role::Compiler, tool)));
            layout.links.extend(others.into_iter().map(|tool| (path(&tool), tool)));
            // Old versions of hipcc look for clang's headers from the folder of its program.
            layout.links.push((llvm.with_file_name("lib"), files::parent(first).with_file_name("lib")));
            layout.variables.push(("HIP_CLANG_PATH", llvm));
        }
        layout
    }
}

/// hipconfig starts clang to answer, which takes longer than all else that a rerun does.
fn ask_for_clang(root: &Utf8Path, cache: ProbeCache) -> Option<Utf8PathBuf> {
    let hipconfig = root.join("bin/hipconfig");
    // The folder's own time changes when a package adds or removes a clang.
    let key = Digest::of_parts([identity(&hipconfig), identity(&root.join("bin"))]);
    let kept = cache.folder.join(key.short());
    if let Ok(Some(ClangFolder { path })) = store::load(&kept)
        && path.is_dir()
    {
        return Some(path);
    }
    let question = Process::new(hipconfig).args(["--hipclangpath"]).without(&["HIP_CLANG_PATH"]).env("ROCM_PATH", root);
    let path = Some(Utf8PathBuf::from(question.probe()?.trim())).filter(|folder| folder.is_dir())?;
    if cache.may_write {
        // With a cache that cannot be written to, hipconfig is only asked again.
        let _ = store::save(&kept, &ClangFolder { path: path.clone() });
    }
    Some(path)
}

/// Whether this is one of clang's compiler drivers, such as `clang++-15`, and not another of its tools.
pub fn is_clang(tool: &Utf8Path) -> bool {
    let name = tool.file_name().unwrap_or_default().trim_end_matches(|c: char| c.is_ascii_digit() || c == '-');
    matches!(name, "clang" | "clang++" | "amdclang" | "amdclang++")
}
