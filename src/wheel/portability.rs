//! What a wheel asks of the machine that it is installed on, and where its tags promise more.

use std::collections::BTreeSet;

use serde::Serialize;

use super::inspect::Contents;
use super::project;

/// Every Linux has these.
const SYSTEM_LIBRARIES: &[&str] = &[
    "ld-linux",
    "libc.so",
    "libdl.so",
    "libgcc_s.so",
    "libm.so",
    "libmvec.so",
    "libnsl.so",
    "libpthread.so",
    "libresolv.so",
    "librt.so",
    "libstdc++.so",
    "libutil.so",
    "libz.so",
];
/// A `RUNPATH` may lead here, since other machines have these folders too.
const SHARED_FOLDERS: &[&str] = &["$ORIGIN", "${ORIGIN}", "/lib", "/usr/lib", "/usr/local/cuda", "/opt/rocm"];
const OLD_TAGS: &[(&str, &str)] = &[("manylinux1_", "2.5"), ("manylinux2010_", "2.12"), ("manylinux2014_", "2.17")];

#[derive(Serialize)]
pub struct Portability {
    /// The lowest versions that it loads with.
    pub glibc: Option<String>,
    pub libstdcxx: Option<String>,
    /// The libraries that neither the wheel nor every Linux has.
    pub needs: BTreeSet<String>,
    pub warnings: Vec<String>,
}

impl Portability {
    pub fn of(wheel_name: &str, contents: &Contents) -> Self {
        let floor = |family: &str| {
            let versions = contents.libraries.values().flat_map(|library| &library.versions);
            versions
                .filter_map(|version| version.strip_prefix(family))
                .max_by_key(|version| numbers(version))
                .map(str::to_owned)
        };
        let held: BTreeSet<_> = contents
            .libraries
            .iter()
            .flat_map(|(path, library)| [path.rsplit('/').next(), library.soname.as_deref()])
            .flatten()
            .collect();
        let needed = contents.libraries.values().flat_map(|library| &library.needed);
        let needs = needed.filter(|name| {
            !held.contains(name.as_str()) && !SYSTEM_LIBRARIES.iter().any(|system| name.starts_with(system))
        });

        let mut found = Self {
            glibc: floor("GLIBC_"),
            libstdcxx: floor("GLIBCXX_"),
            needs: needs.cloned().collect(),
            warnings: contents.parse_warnings.clone(),
        };
        found.check_name(wheel_name, contents);
        found.check_tags(wheel_name, contents);
        if !found.needs.is_empty() {
            let names = found.needs.iter().map(String::as_str).collect::<Vec<_>>().join(", ");
            found.warnings.push(format!("the host or another wheel must provide {names}"));
        }
        let runpaths = contents
            .libraries
            .iter()
            .flat_map(|(path, library)| library.runpath.iter().map(move |folder| (folder, path)));
        let mut seen = BTreeSet::new();
        for (folder, path) in runpaths.filter(|(folder, _)| {
            !SHARED_FOLDERS.iter().any(|shared| folder.starts_with(shared)) && seen.insert(*folder)
        }) {
            let folder = if folder.is_empty() { "the current folder" } else { folder };
            found.warnings.push(format!("the RUNPATH of {path} has a folder left from its build: {folder}"));
        }
        if contents.libraries.values().any(|library| library.split) && contents.kpacks.is_empty() {
            found.warnings.push("its GPU code is split off into .kpack files, which are in another wheel".to_owned());
        }
        found
    }

    fn check_name(&mut self, wheel_name: &str, contents: &Contents) {
        let folder = &contents.metadata_folder;
        if project(wheel_name.as_ref()) != project(folder.as_ref()) {
            self.warnings.push(format!("its name is not that of its {folder}, so installers refuse it"));
        }
    }

    fn check_tags(&mut self, wheel_name: &str, contents: &Contents) {
        let parts: Vec<_> = wheel_name.trim_end_matches(".whl").rsplitn(4, '-').collect();
        let [platforms, abis, pythons, _] = parts[..] else { return };
        let mut named = BTreeSet::new();
        for python in pythons.split('.') {
            for abi in abis.split('.') {
                named.extend(platforms.split('.').map(|platform| format!("{python}-{abi}-{platform}")));
            }
        }
        if named != contents.tags.iter().cloned().collect() {
            self.warnings.push(format!(
                "its name has the tag {pythons}-{abis}-{platforms}, and its WHEEL file has {}",
                contents.tags.join(", ")
            ));
        }
        if platforms == "any" && !contents.libraries.is_empty() {
            self.warnings.push("it is tagged for any platform, but holds native code".to_owned());
        }
        let promised = platforms.split('.').filter_map(promised_glibc).min_by_key(|version| numbers(version));
        if let (Some(promised), Some(needed)) = (promised, &self.glibc)
            && numbers(needed) > numbers(&promised)
        {
            self.warnings.push(format!("its tag promises glibc {promised}, but it needs {needed}"));
        }
    }
}

fn promised_glibc(platform: &str) -> Option<String> {
    if let Some((_, version)) = OLD_TAGS.iter().find(|(tag, _)| platform.starts_with(tag)) {
        return Some((*version).to_owned());
    }
    Some(platform.strip_prefix("manylinux_")?.split('_').take(2).collect::<Vec<_>>().join("."))
}

fn numbers(version: &str) -> Vec<u32> {
    version.split('.').map_while(|part| part.parse().ok()).collect()
}
