//! A compiler wrapper: the script that a build system runs in place of a compiler, and its settings for the launcher.
//!
//! Unlike CMake's launcher variables, wrappers work with every build system, and no project overwrites them.

use std::ffi::OsStr;

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

use crate::model::arch::Arch;
use crate::model::compiler::{CudaClang, Flags, Precompile, Role};
use crate::model::digest::Digest;
use crate::model::shell;
use crate::sys::files;

/// The first argument that makes the program a launcher. The wrapper's path follows, then the compiler's arguments.
pub const LAUNCHER_FLAG: &str = "--as-launcher";
/// The first argument that makes the program a tracer.
pub const TRACER_FLAG: &str = "--as-tracer";
/// The script that runs the program with [`TRACER_FLAG`]. It is the compiler that ccache is given.
pub const TRACER_PROGRAM: &str = "wheelkiln-tracer";
/// Names the folder where launchers list what the step read outside the work folder.
pub const READS_VARIABLE: &str = "WHEELKILN_READS";
/// Names the file where the preloaded library lists what programs use. With an empty value it lists nothing.
pub const ACCESSES_VARIABLE: &str = "WHEELKILN_ACCESSES";
/// Names the folder of the step's kept objects.
pub const OBJECTS_VARIABLE: &str = "WHEELKILN_OBJECTS";
/// Names the socket of the driver's scanner of headers.
pub const SCANNER_VARIABLE: &str = "WHEELKILN_SCANNER";
/// Names the governor's socket. Without this variable, a launcher runs the compiler at once.
pub const SOCKET_VARIABLE: &str = "WHEELKILN_SOCKET";
/// The name and text of the header that gives each CUDA file a global variable of its own.
pub const ANCHOR_HEADER: (&str, &str) =
    ("anchor.h", "__attribute__((visibility(\"hidden\"))) char WHEELKILN_ANCHOR = 1;\n");
/// Linux before 5.1 reads no more of a script's `#!` line.
const LONGEST_FIRST_LINE: usize = 127;

/// Each build writes these anew, so only the release that wrote them needs to read them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Wrapper {
    pub role: Role,
    /// The real compiler.
    pub program: Utf8PathBuf,
    /// Stands for the compiler, and the programs that it runs, in the compiler cache's key.
    pub identity: Digest,
    /// The component's folder. Its siblings are the other components' folders.
    pub dir: Utf8PathBuf,
    /// The component's build tree.
    pub tree: Utf8PathBuf,
    /// Folders of this host, each with the name that objects give it.
    pub aliases: Vec<(Utf8PathBuf, String)>,
    /// Whether the HIP compiler knows `-cuid`.
    pub has_cuid: bool,
    /// Whether nvcc is too old for `--orig_src_path_name`.
    pub lacks_source_name: bool,
    pub flags: Flags,
    /// The targets that replace a command's own. Empty where the project chooses.
    pub targets: Vec<Arch>,
    pub enforcement: Option<Enforcement>,
    pub cxx_standard: Option<u32>,
    /// For an extension of torch, the folders at which the environment below the layer may have it.
    pub torch: Option<Vec<Utf8PathBuf>>,
    pub slims_headers: bool,
    pub precompile: Vec<Precompile>,
    /// The folder for precompiled headers.
    pub headers: Utf8PathBuf,
    pub in_place: Option<InPlace>,
    /// The folder of the downloaded toolchain, which no object may name.
    pub toolchain: Option<Utf8PathBuf>,
    /// What that toolchain needs first in every link.
    pub link_options: Vec<String>,
}

/// How to treat a file whose project does not list those targets.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Enforcement {
    /// The top of the project's own files.
    pub project: Utf8PathBuf,
    /// The folder for each GPU job's [`Listing`](super::gaps::Listing).
    pub listings: Utf8PathBuf,
    pub allows_missing: bool,
}

/// The settings of an editable build, whose objects name the user's own paths.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InPlace {
    pub source: Utf8PathBuf,
    /// The folder for the entries of `compile_commands.json`.
    pub commands: Utf8PathBuf,
    pub debug: bool,
    pub cuda_clang: Option<CudaClang>,
}

impl Wrapper {
    /// `launcher` is the path of this program.
    pub fn script(&self, launcher: &Utf8Path) -> String {
        let settings = serde_json::to_string(self).expect("text and flags always serialise");
        let (direct, quoted) = (format!("#!{launcher} {LAUNCHER_FLAG}"), shell::quote(launcher));
        // A shell adds a quarter to the launcher's cost, but the kernel takes no long or quoted path.
        if direct.len() <= LONGEST_FIRST_LINE && quoted == *launcher {
            format!("{direct}\n{settings}\n")
        } else {
            format!("#!/bin/sh\nexec {quoted} {LAUNCHER_FLAG} \"$0\" \"$@\"\n{settings}\n")
        }
    }

    pub fn read(script: &OsStr) -> Option<Self> {
        serde_json::from_str(std::fs::read_to_string(script).ok()?.lines().next_back()?).ok()
    }

    pub fn name(&self) -> &str {
        self.program.file_name().unwrap_or_default()
    }

    /// The folder of the components.
    pub fn root(&self) -> &Utf8Path {
        files::parent(&self.dir)
    }

    pub fn tracer(&self) -> Utf8PathBuf {
        self.dir.join("bin").join(TRACER_PROGRAM)
    }

    pub fn component(&self) -> &str {
        self.dir.file_name().unwrap_or_default()
    }
}
