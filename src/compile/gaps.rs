//! The files that lack working code for one of the build's targets, and whether the build may go on without it.
//!
//! That depends on the whole project, which no launcher sees. So each leaves a [`Listing`], and the driver judges them all.

use std::collections::BTreeSet;
use std::path::PathBuf;

use camino::Utf8Path;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::model::arch::Arch;
use crate::model::digest::Digest;
use crate::model::text::printable;
use crate::sys::{files, store};

#[derive(Clone, Serialize, Deserialize)]
pub struct Gap {
    pub target: Arch,
    pub cause: Cause,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Cause {
    /// The source leaves this kernel empty or out.
    Empty(String),
    /// The compiler's first error.
    Error(String),
    /// The device link found no code for the target in this input.
    Unlinked(String),
}

/// What one GPU compile or device link was asked for, and could not give.
#[derive(Serialize, Deserialize)]
pub struct Listing {
    /// The source, or a link's output.
    pub file: PathBuf,
    pub is_compile: bool,
    /// The project's own targets.
    pub listed: BTreeSet<Arch>,
    pub gaps: Vec<Gap>,
}

impl Listing {
    /// Replaces the listing of the last job with this `name`.
    pub fn save(&self, folder: &Utf8Path, name: &str) -> Result<()> {
        store::save(&folder.join(Digest::of(name).short()), self)
    }

    pub fn all_in(folder: &Utf8Path) -> Result<Vec<Self>> {
        let mut all = Vec::<Self>::new();
        for name in files::names_in(folder) {
            all.extend(store::load(&folder.join(name))?);
        }
        all.sort_by(|first, second| first.file.cmp(&second.file));
        Ok(all)
    }

    fn describe(&self, Gap { target, cause }: &Gap) -> String {
        let file = self.file.file_name().unwrap_or_default().display();
        let listed = self.listed.iter().map(Arch::to_string).collect::<Vec<_>>().join(", ");
        printable(&match cause {
            Cause::Empty(kernel) => {
                format!("{file} is written for {listed}, and leaves its kernel {kernel} empty or out for {target}")
            }
            Cause::Error(line) => format!("{file} is written for {listed}, and does not compile for {target}: {line}"),
            Cause::Unlinked(input) => format!("{input} has no code for {target}, so {file} lacks its kernels"),
        })
    }
}

/// nvlink only warns when it leaves an input out. NVIDIA's own libraries hold files for single chips.
pub fn of_link(messages: &str) -> Vec<Gap> {
    let gap = |line: &str| {
        let (target, rest) = line.split_once("SM Arch ('")?.1.split_once("') not found in '")?;
        let input = rest.split('\'').next().filter(|input| !input.contains("/libcu"))?;
        Some(Gap { target: target.parse().ok()?, cause: Cause::Unlinked(input.to_owned()) })
    };
    messages.lines().filter_map(gap).collect()
}

/// Returns a note for each gap, or fails at one that the project itself does not provide for.
pub fn judge(listings: &[Listing], allows_missing: bool) -> Result<Vec<String>> {
    let gaps = || listings.iter().flat_map(|listing| listing.gaps.iter().map(move |gap| (listing, gap)));
    if !allows_missing && let Some((listing, gap)) = gaps().find(|(listing, gap)| !is_intended(listings, listing, gap))
    {
        return Err(Error::failed(format!("the project lacks kernels for {}", gap.target))
            .note(listing.describe(gap))
            .help("choose targets that the project supports with --arch; --force builds it without those kernels"));
    }
    Ok(gaps().map(|(listing, gap)| listing.describe(gap)).collect())
}

/// A project that builds other files for a GPU has chosen to do without this one there.
fn is_intended(all: &[Listing], lacking: &Listing, gap: &Gap) -> bool {
    let mut compiles = all.iter().filter(|listing| listing.is_compile);
    let has_gap = |listing: &Listing| listing.gaps.iter().any(|other| other.target == gap.target);
    if matches!(gap.cause, Cause::Unlinked(_)) {
        // The compile that left the target out is judged for itself.
        return compiles.any(has_gap);
    }
    // A file for `sm_90a` is an extra beside files that name no target. A plain `sm_89` may be the project's real need.
    let is_for_one_chip = lacking.listed.iter().all(Arch::is_specific);
    compiles.filter(|listing| !has_gap(listing)).any(|Listing { listed, .. }| {
        listed.iter().any(|own| own.runs_on(&gap.target) || own.precedes(&gap.target))
            || (listed.is_empty() && is_for_one_chip)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A compile's own targets, and after `/` those that it lacks.
    fn listing(text: &str) -> Listing {
        let (listed, lacking) = text.split_once('/').unwrap_or((text, ""));
        let gap = |target| Gap { target, cause: Cause::Empty("k".into()) };
        Listing {
            file: "a.cu".into(),
            is_compile: true,
            listed: Arch::parse_list(listed).unwrap().into_iter().collect(),
            gaps: Arch::parse_list(lacking).unwrap().into_iter().map(gap).collect(),
        }
    }

    #[test]
    fn a_gap_is_refused_unless_the_project_lists_the_gpu_for_another_file() {
        let cases: [(&[&str], bool); 9] = [
            (&["80 90/75"], false),
            (&["80 90/75", "80 90"], false),
            (&["89/86", ""], false),
            (&["90a/80", "90a"], false),
            (&["gfx90a/gfx1030", "gfx90a"], false),
            (&["89/86", "80"], true),
            (&["80/75", "75 80"], true),
            (&["90a/80", ""], true),
            (&["gfx942/gfx90a", "gfx90a gfx942"], true),
        ];
        for (files, goes_on) in cases {
            let listings: Vec<_> = files.iter().map(|text| listing(text)).collect();
            assert_eq!(judge(&listings, false).is_ok(), goes_on, "{files:?}");
            assert_eq!(judge(&listings, true).unwrap().len(), 1);
        }
    }

    #[test]
    fn a_link_may_leave_out_only_what_a_compile_has_left_out() {
        let gaps = of_link("nvlink warning : SM Arch ('sm_86') not found in 'a.o' (target: sm_86)");
        let link = || Listing { is_compile: false, gaps: gaps.clone(), ..listing("80") };
        assert!(judge(&[link(), listing("80")], false).is_err());
        assert!(judge(&[link(), listing("80"), listing("89/86")], false).is_ok());
    }
}
