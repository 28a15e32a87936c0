//! The host's own run-time libraries, with which a wheel must load.

use camino::Utf8Path;
use pep440_rs::Version;

use crate::sys::process::Process;

pub fn glibc() -> Option<Version> {
    Process::new("getconf").args(["GNU_LIBC_VERSION"]).probe()?.strip_prefix("glibc ")?.parse().ok()
}

/// The N of the system's `libstdc++.so.6.0.N`.
pub fn libstdcxx() -> Option<u64> {
    let folders = [format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH), "/usr/lib64".into(), "/usr/lib".into()];
    let file =
        folders.iter().find_map(|folder| Utf8Path::new(folder).join("libstdc++.so.6").canonicalize_utf8().ok())?;
    file.extension()?.parse().ok()
}
