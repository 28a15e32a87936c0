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
    // auditwheel copies libraries into `NAME.libs`.
    folders.split('/').any(|folder| folder.rsplit_once('.').is_some_and(|(_, ending)| ending == "libs"))
        || vendor.is_some_and(|vendor| !wheel_name.contains(vendor))
}

#[derive(Default, serde::Serialize)]
pub struct Coverage {
    pub machine_code: Counts,
    pub ptx: Counts,
}

impl Coverage {
    pub fn of(wheel_name: &str, contents: &Contents) -> Self {
        let mut coverage = Self::default();
        for (_, Library { machine_code, ptx, .. }) in
            contents.libraries.iter().filter(|(path, _)| !is_vendored(wheel_name, path))
        {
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
            let alone = Self { machine_code: library.machine_code.clone(), ptx: Counts::new() };
            alone.missing(wanted).into_iter().map(move |arch| format!("{path} has no code for {arch}"))
        });
        gaps.collect()
    }

    pub fn missing<'a>(&self, wanted: &'a [Arch]) -> Vec<&'a Arch> {
        let held: Vec<Arch> = self.machine_code.keys().filter_map(|target| target.parse().ok()).collect();
        wanted.iter().filter(|arch| !held.iter().any(|held| held.serves(arch))).collect()
    }

    /// Fails unless there is machine code for every target.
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
                .help("switch them on in the component's `env`; a PyTorch extension that sees no GPU needs FORCE_CUDA = \"1\""),
            (true, false) => error.note(format!("it has only PTX, for {}", names(&self.ptx))).help(own_setting),
            (false, _) => error.note(format!("it has code for {}", names(&self.machine_code))).help(own_setting),
        })
    }
}
