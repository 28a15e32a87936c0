//! Which GPUs a wheel's own code runs on.

use super::inspect::Contents;
use super::library::{Counts, Library};
use crate::error::{Error, Result};
use crate::model::arch::Arch;
use crate::model::packages::KNOWN;

pub fn is_vendored(wheel_name: &str, path: &str) -> bool {
    let (path, wheel_name) = (path.to_lowercase(), wheel_name.to_lowercase());
    let (folders, file) = path.rsplit_once('/').unwrap_or(("", &path));
    let vendor =
        KNOWN.vendored.iter().find(|vendor| file.strip_prefix("lib").is_some_and(|stem| stem.starts_with(*vendor)));
    // auditwheel copies libraries into `NAME.libs`: those of others, and the project's own if it was built apart.
    let is_copied =
        folders.split('/').any(|folder| folder.rsplit_once('.').is_some_and(|(_, ending)| ending == "libs"));
    let project = wheel_name.split('-').next().unwrap_or_default();
    let stem = file.trim_start_matches("lib").split(['-', '.']).next().unwrap_or_default();
    let is_own = stem.starts_with(project)
        || project.split('_').any(|word| word == stem || word.strip_prefix("py") == Some(stem));
    (is_copied && !is_own) || vendor.is_some_and(|vendor| !wheel_name.contains(vendor))
}

#[derive(Default, serde::Serialize)]
pub struct Coverage {
    pub machine_code: Counts,
    pub ptx: Counts,
    /// The path and the machine code of the library with the most GPU code.
    #[serde(skip)]
    main: Option<(String, Counts)>,
}

impl Coverage {
    pub fn of(wheel_name: &str, contents: &Contents) -> Self {
        let own = || contents.libraries.iter().filter(|(path, _)| !is_vendored(wheel_name, path));
        // A library of kernels for one chip, such as sm_90a, can be the largest and is no main library.
        let is_general = |library: &Library| {
            !library.machine_code.keys().all(|target| target.starts_with("sm_") && target.ends_with('a'))
        };
        let main = own()
            .filter(|(_, library)| is_general(library) && contents.kpacks.is_empty())
            .max_by_key(|(_, library)| library.gpu_bytes);
        let mut coverage =
            Self { main: main.map(|(path, library)| (path.clone(), library.machine_code.clone())), ..Self::default() };
        for (_, Library { machine_code, ptx, .. }) in own() {
            for (sum, counts) in [(&mut coverage.machine_code, machine_code), (&mut coverage.ptx, ptx)] {
                for (target, count) in counts {
                    *sum.entry(target.clone()).or_default() += count;
                }
            }
        }
        for name in &contents.kpacks {
            if let Some((_, processor)) = name.trim_end_matches(".kpack").rsplit_once("_gfx") {
                *coverage.machine_code.entry(format!("gfx{processor}")).or_default() += 1;
            }
        }
        coverage
    }

    /// The wheel's own libraries that have GPU code, but none for one of the targets.
    pub fn gaps(wheel_name: &str, contents: &Contents, wanted: &[Arch]) -> Vec<String> {
        let own = contents
            .libraries
            .iter()
            .filter(|(path, library)| !library.machine_code.is_empty() && !is_vendored(wheel_name, path));
        let gaps = own.flat_map(|(path, library)| {
            missing_from(&library.machine_code, wanted).map(move |arch| format!("{path} has no code for {arch}"))
        });
        gaps.collect()
    }

    pub fn missing<'a>(&self, wanted: &'a [Arch]) -> Vec<&'a Arch> {
        missing_from(self.of_main_library(), wanted).collect()
    }

    /// Whether the machine code runs on every target, if only as that of an older chip of the same family.
    pub fn runs_on(&self, wanted: &[Arch]) -> bool {
        let held = targets(self.of_main_library());
        wanted.iter().all(|arch| held.iter().any(|held| held.runs_on(arch)))
    }

    pub fn is_empty(&self) -> bool {
        self.machine_code.is_empty() && self.ptx.is_empty()
    }

    fn of_main_library(&self) -> &Counts {
        self.main.as_ref().map_or(&self.machine_code, |(_, counts)| counts)
    }

    /// Fails unless the main library has machine code for every target.
    pub fn require(&self, wheel_name: &str, wanted: &[Arch]) -> Result<()> {
        let missing: Vec<_> = self.missing(wanted).into_iter().map(Arch::to_string).collect();
        if missing.is_empty() {
            return Ok(());
        }
        let error = Error::failed(format!("{wheel_name} holds no code for {}", missing.join(", ")));
        let names = |counts: &Counts| counts.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
        let own_setting = "build it with that target; a project may take its targets from a setting of its own";
        Err(match (self.machine_code.is_empty(), self.ptx.is_empty()) {
            (true, true) => error
                .note("none of its own libraries has GPU code, so the build probably left its kernels out")
                .help("build it again with its kernels switched on"),
            (true, false) => error.note(format!("it has only PTX, for {}", names(&self.ptx))).help(own_setting),
            (false, _) => {
                let main = self.main.iter().map(|(path, _)| {
                    format!("its main library {} has no code for {}", path.escape_debug(), missing.join(", "))
                });
                main.fold(error, Error::note)
                    .note(format!("it has code for {}", names(self.of_main_library())))
                    .help(own_setting)
            }
        })
    }
}

fn targets(counts: &Counts) -> Vec<Arch> {
    counts.keys().filter_map(|target| target.parse().ok()).collect()
}

fn missing_from<'a>(counts: &Counts, wanted: &'a [Arch]) -> impl Iterator<Item = &'a Arch> + use<'a> {
    let held = targets(counts);
    wanted.iter().filter(move |arch| !held.iter().any(|held| held.serves(arch)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copied_library_counts_if_it_is_the_projects_own() {
        let is_other = |path| is_vendored("fastmt-1.0-py3-none-linux_x86_64.whl", path);
        assert!(!is_other("fastmt.libs/libfastmt-0a1b2c3d.so.1"));
        assert!(is_other("fastmt.libs/libother-0a1b2c3d.so.1"));
    }
}
