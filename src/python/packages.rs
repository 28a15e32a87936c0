//! The packages in an environment, as a record holds them.

use std::collections::{BTreeSet, HashSet};

use camino::{Utf8Path, Utf8PathBuf};

use crate::error::Result;
use crate::model::component::normalise;
use crate::model::digest::Digest;
use crate::model::record::{InstalledPackage, Packages};
use crate::sys::files;

/// The installer writes these files in `.dist-info`, so they are left out of a package's digest.
const INSTALLERS_OWN: &[&str] =
    &["INSTALLER", "REQUESTED", "RECORD", "direct_url.json", "uv_cache.json", "uv_build.json"];

/// pip is left out, since it only tells which installer made the environment.
pub fn in_environment(venv: &Utf8Path) -> Result<Packages> {
    let mut packages = Packages::new();
    for info in files::matching(venv, "lib/*/site-packages/*.dist-info") {
        let Some((name, version)) = info.file_stem().and_then(|stem| stem.rsplit_once('-')) else { continue };
        // A layer has a stub for each package of the environment below it.
        if std::fs::read(info.join("INSTALLER")).is_ok_and(|installer| installer == b"wheelkiln") {
            continue;
        }
        let manifest = files::read_if_there(&info.join("RECORD"))?.unwrap_or_default();
        let manifest = String::from_utf8_lossy(&manifest);
        let mut rows: Vec<_> = manifest.lines().filter(|row| is_from_wheel(row)).collect();
        rows.sort_unstable();
        let (sha256, is_direct) = (Digest::of_parts(rows), info.join("direct_url.json").exists());
        packages.insert(normalise(name), InstalledPackage { version: version.to_owned(), sha256, is_direct });
    }
    packages.remove("pip");
    Ok(packages)
}

/// The names of the packages in `sites` that own any of these files.
pub fn owners<'a>(sites: &[Utf8PathBuf], paths: impl Iterator<Item = &'a Utf8Path>) -> BTreeSet<String> {
    let in_site = |path: &'a Utf8Path| sites.iter().find_map(|site| Some(path.strip_prefix(site).ok()?.as_str()));
    let paths: HashSet<_> = paths.filter_map(in_site).collect();
    let owns_any = |info: &Utf8PathBuf| {
        let manifest = std::fs::read_to_string(info.join("RECORD")).unwrap_or_default();
        manifest.lines().filter_map(|row| row.split(',').next()).any(|path| paths.contains(path))
    };
    let owners = sites.iter().flat_map(|site| files::matching(site, "*.dist-info")).filter(owns_any);
    owners.filter_map(|info| Some(normalise(info.file_stem()?.rsplit_once('-')?.0))).collect()
}

/// Installers write scripts with the environment's path in them, outside `site-packages`.
fn is_from_wheel(row: &str) -> bool {
    let path = row.split(',').next().unwrap_or_default();
    let is_installers = path.split_once(".dist-info/").is_some_and(|(_, name)| INSTALLERS_OWN.contains(&name));
    !is_installers && !path.starts_with("../") && !path.contains("__pycache__")
}
