//! What a wheel with no record tells of its own build.

use super::arch::Arch;
use super::env::Variables;

#[derive(Debug, Default)]
pub struct Hints {
    pub project: String,
    pub version: String,
    pub python: Option<String>,
    pub arch: Vec<Arch>,
    pub commit: Option<String>,
    /// The version of CUDA, or of HIP.
    pub toolkit: Option<String>,
    pub switches: Variables,
    /// The packages that it requires at exactly one version, with that version.
    pub pins: Variables,
}
