//! What a compiler's stand-in script hands to the launcher.

use camino::Utf8PathBuf;
use serde::{Deserialize, Serialize};

use super::compiler::Flags;
use super::digest::Digest;

/// The first argument that makes the program a launcher. The stand-in's path follows, then the tool's arguments.
/// The stand-in's last line is a [`Launch`] in JSON.
pub const FLAG: &str = "--as-launcher";
/// The first argument that makes the program compile one file with a precompiled header.
pub const HEADER_FLAG: &str = "--with-header";
/// The stand-in that runs the program with [`HEADER_FLAG`]. ccache takes it by name, since it splits a path at spaces.
pub const HEADER_PROGRAM: &str = "wheelkiln-with-header";
/// Names the driver's socket. Without it a launcher asks nobody.
pub const SOCKET_VARIABLE: &str = "WHEELKILN_SOCKET";
/// Starts the entry that gives every `RUNPATH` a length that no folder's name can change.
pub const RUNPATH_PADDING: &str = "/wheelkiln-padding";
/// The name and text of the header that gives each CUDA file a global of its own.
pub const ANCHOR_HEADER: (&str, &str) =
    ("anchor.h", "__attribute__((visibility(\"hidden\"))) char WHEELKILN_ANCHOR = 1;\n");
/// Names the distcc program. Without it nothing is compiled elsewhere.
pub const DISTCC_VARIABLE: &str = "WHEELKILN_DISTCC";
/// Names the ccache program. Without it nothing is cached.
pub const CCACHE_VARIABLE: &str = "WHEELKILN_CCACHE";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// gcc, clang, or a driver that takes their options.
    Compiler,
    Hipcc,
    Nvcc,
    Linker,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    pub role: Role,
    pub program: Utf8PathBuf,
    /// Stands for the program, and those that it runs, in the compiler cache's key.
    pub identity: Digest,
    /// The component's folder, whose siblings are the other components'.
    pub home: Utf8PathBuf,
    /// Folders of this host's, with what debug information calls them.
    pub aliases: Vec<(Utf8PathBuf, String)>,
    /// Whether the HIP compiler knows `-cuid`.
    pub has_cuid: bool,
    #[serde(default)]
    pub flags: Flags,
    pub precompile: Vec<Precompile>,
    /// Where precompiled headers are kept.
    pub headers: Utf8PathBuf,
}

/// Headers that are compiled once for a group of files.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Precompile {
    /// Patterns for the paths of sources or of their objects, from the top of the tree.
    pub files: Vec<String>,
    pub include: Vec<String>,
    /// Whether a HIP file with several targets gets the headers in each target's pass, and not in the host's alone.
    /// This can change the object, so a record that does not say so must be built without it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub every_target: bool,
}

impl Precompile {
    pub fn covers(&self, path: &str) -> bool {
        let options = glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
        self.files.iter().any(|files| glob::Pattern::new(files).is_ok_and(|files| files.matches_with(path, options)))
    }
}
