//! GPU back ends and targets, in the spellings that people and tools use.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize, Serializer};

use crate::error::{Error, Result};

const AMD_FEATURES: [&str; 2] = ["sramecc", "xnack"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Gpu {
    Rocm,
    Cuda,
    None,
}

impl Gpu {
    pub const NAMES: [(&str, Self); 3] = [("rocm", Self::Rocm), ("cuda", Self::Cuda), ("none", Self::None)];

    /// The back end's name as a profile spells it.
    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].0
    }
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Rocm => "ROCm",
            Self::Cuda => "CUDA",
            Self::None => "the CPU",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub enum Arch {
    /// A processor with its features, such as `gfx90a:xnack-`.
    Amd(String),
    /// A compute capability without its dot, and an optional letter as in `90a`.
    Nvidia { number: u32, suffix: Option<char>, ptx: bool },
}

impl Arch {
    /// Reads targets between commas, semicolons or spaces. Their order and repeats mean nothing.
    pub fn parse_list(text: &str) -> Result<Vec<Self>> {
        let mut targets = text
            .split(|c: char| c == ',' || c == ';' || c.is_whitespace())
            .filter(|item| !item.is_empty())
            .map(str::parse)
            .collect::<Result<Vec<Self>>>()?;
        targets.sort();
        targets.dedup();
        match (targets.first(), targets.last()) {
            (Some(first), Some(last)) if first.gpu() != last.gpu() => {
                Err(Error::input(format!("{first} is an AMD target and {last} an NVIDIA one"))
                    .help("a wheel is built for one kind of GPU: run one build for each"))
            }
            _ => Ok(targets),
        }
    }

    /// A list that was given on purpose, and so cannot be empty.
    pub fn parse_some(text: &str) -> Result<Vec<Self>> {
        Some(Self::parse_list(text)?).filter(|targets| !targets.is_empty()).ok_or_else(|| {
            Error::input(format!("`{text}` names no target"))
                .help("name some, as in --arch gfx90a, or leave the option out")
        })
    }

    /// Whether machine code for this target is code for `wanted`. A feature that a target leaves open matches both settings.
    pub fn serves(&self, wanted: &Self) -> bool {
        match (self, wanted) {
            (Self::Amd(held), Self::Amd(name)) => {
                let has = |name: &str, feature: &str, sign| name.contains(&format!("{feature}{sign}"));
                let clashes = |feature: &&str| {
                    [('+', '-'), ('-', '+')]
                        .iter()
                        .any(|signs| has(held, feature, signs.0) && has(name, feature, signs.1))
                };
                self.processor() == wanted.processor() && !AMD_FEATURES.iter().any(clashes)
            }
            (Self::Nvidia { number, suffix, .. }, Self::Nvidia { number: wanted, suffix: wanted_suffix, .. }) => {
                let is_of_family = *suffix == Some('f') && is_in_family(*number, *wanted);
                (number == wanted || is_of_family) && (*wanted_suffix != Some('a') || suffix == wanted_suffix)
            }
            _ => false,
        }
    }

    /// Whether machine code for this target runs on `gpu`. NVIDIA's also runs on later chips of the same major version.
    pub fn runs_on(&self, gpu: &Self) -> bool {
        match (self, gpu) {
            (Self::Nvidia { number, suffix: None, .. }, Self::Nvidia { number: later, suffix: None, .. }) => {
                is_in_family(*number, *later)
            }
            _ => self.serves(gpu),
        }
    }

    /// Whether PTX for this target can be compiled for `gpu`.
    pub fn precedes(&self, gpu: &Self) -> bool {
        matches!((self, gpu), (Self::Nvidia { number, suffix: None, .. }, Self::Nvidia { number: later, .. }) if number <= later)
    }

    /// Whether it has the instructions of one chip or one family, as `sm_90a` and `sm_100f` do.
    pub fn is_specific(&self) -> bool {
        matches!(self, Self::Nvidia { suffix: Some(_), .. })
    }

    pub fn has_ptx(&self) -> bool {
        matches!(self, Self::Nvidia { ptx: true, .. })
    }

    pub fn with_ptx(&self) -> Self {
        match *self {
            Self::Nvidia { number, suffix, .. } => Self::Nvidia { number, suffix, ptx: true },
            Self::Amd(_) => self.clone(),
        }
    }

    /// The GPU itself, with no letter, features or PTX.
    pub fn plain(&self) -> Self {
        match *self {
            Self::Nvidia { number, .. } => Self::Nvidia { number, suffix: None, ptx: false },
            Self::Amd(_) => Self::Amd(self.processor()),
        }
    }

    /// The option that makes hipcc or nvcc compile for this target.
    pub fn as_compiler_option(&self) -> String {
        match self {
            Self::Amd(name) => format!("--offload-arch={name}"),
            Self::Nvidia { .. } => format!("-gencode=arch=compute_{0},code=sm_{0}", self.processor()),
        }
    }

    pub fn gpu(&self) -> Gpu {
        match self {
            Self::Amd(_) => Gpu::Rocm,
            Self::Nvidia { .. } => Gpu::Cuda,
        }
    }

    /// The target as PyTorch spells it: `gfx90a:xnack-`, `8.6+PTX`.
    pub fn for_torch(&self) -> String {
        match self {
            Self::Amd(name) => name.clone(),
            Self::Nvidia { number, suffix, ptx } => {
                let ptx = if *ptx { "+PTX" } else { "" };
                format!("{}.{}{}{ptx}", number / 10, number % 10, String::from_iter(suffix))
            }
        }
    }

    /// The target as CMake spells it, where a bare number asks for PTX as well.
    pub fn for_cmake(&self) -> String {
        match self {
            Self::Amd(name) => name.clone(),
            Self::Nvidia { ptx, .. } => self.processor() + if *ptx { "" } else { "-real" },
        }
    }

    /// The processor without its features: `gfx90a`, `gfx11-generic`, `90a`.
    pub fn processor(&self) -> String {
        match self {
            Self::Amd(name) => name.split(':').next().unwrap_or(name).to_owned(),
            Self::Nvidia { number, suffix, .. } => format!("{number}{}", String::from_iter(suffix)),
        }
    }

    /// The processor in letters and digits, for a local version: `gfx90a`, `sm86`.
    pub fn short(&self) -> String {
        format!("{}{}", if self.gpu() == Gpu::Cuda { "sm" } else { "" }, self.processor().replace('-', ""))
    }

    fn parse_amd(text: &str) -> Option<Self> {
        let mut parts = text.strip_prefix("gfx")?.split(':');
        let processor = parts.next()?;
        let is_processor = if let Some(family) = processor.strip_suffix("-generic") {
            family.split('-').all(|part| part.parse::<u8>().is_ok())
        } else {
            let (major, rest) = processor.split_at_checked(processor.len().checked_sub(2)?)?;
            matches!(major.parse(), Ok(6..=19_u8)) && rest.chars().all(|c| c.is_ascii_hexdigit())
        };
        let mut features: Vec<_> = parts.collect();
        features.sort_unstable();
        let are_features = features
            .iter()
            .all(|feature| feature.strip_suffix(['+', '-']).is_some_and(|name| AMD_FEATURES.contains(&name)));
        features.insert(0, processor);
        (is_processor && are_features).then(|| Self::Amd(format!("gfx{}", features.join(":"))))
    }

    fn parse_nvidia(text: &str) -> Option<Self> {
        let (text, ptx) = text.strip_suffix("+ptx").map_or((text, false), |rest| (rest, true));
        let text = ["sm_", "sm"].iter().find_map(|prefix| text.strip_prefix(prefix)).unwrap_or(text);
        let suffix = text.chars().last().filter(|last| matches!(last, 'a' | 'f'));
        let digits = &text[..text.len() - usize::from(suffix.is_some())];
        let number = match digits.split_once('.') {
            Some((major, minor)) if minor.len() == 1 => format!("{major}{minor}").parse().ok()?,
            Some(_) => return None,
            None => digits.parse().ok()?,
        };
        (30..200).contains(&number).then_some(Self::Nvidia { number, suffix, ptx })
    }
}

/// Whether `later` runs the machine code of `first`. 10.1 is the Jetson Thor, which CUDA 13 calls 11.0.
fn is_in_family(first: u32, later: u32) -> bool {
    first / 10 == later / 10 && first <= later && (first == 101) == (later == 101)
}

impl FromStr for Arch {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let lower = text.to_lowercase();
        // `parse` would accept a number with a leading plus sign.
        let has_sign = lower.split('+').skip(1).any(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
        Self::parse_amd(&lower).or_else(|| Self::parse_nvidia(&lower)).filter(|_| !has_sign).ok_or_else(|| {
            Error::input(format!("`{text}` is not a GPU target"))
                .help("write AMD targets like gfx803 or gfx90a:xnack-, and NVIDIA ones like 8.0, sm_80 or 8.6+PTX")
        })
    }
}

impl TryFrom<String> for Arch {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Amd(name) => f.write_str(name),
            Self::Nvidia { ptx, .. } => write!(f, "sm_{}{}", self.processor(), if *ptx { "+PTX" } else { "" }),
        }
    }
}

impl Serialize for Arch {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// The back end and targets of one build.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Target {
    pub gpu: Gpu,
    pub arch: Vec<Arch>,
}

impl Target {
    /// As `--arch` takes it.
    pub fn as_option(&self) -> String {
        if self.arch.is_empty() { "cpu".into() } else { self.join(Arch::to_string, ",") }
    }

    pub fn join(&self, spell: impl Fn(&Arch) -> String, separator: &str) -> String {
        self.arch.iter().map(spell).collect::<Vec<_>>().join(separator)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.arch.is_empty() {
            self.gpu.fmt(f)
        } else {
            write!(f, "{} ({})", self.gpu, self.join(Arch::to_string, ", "))
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn spellings_of_one_list_agree() {
        let canonical = |text| Arch::parse_list(text).unwrap().iter().map(Arch::for_torch).collect::<Vec<_>>();
        assert_eq!(
            canonical("GFX90A:xnack-:SRAMECC+, gfx803;gfx803 gfx11-generic"),
            ["gfx11-generic", "gfx803", "gfx90a:sramecc+:xnack-"]
        );
        assert_eq!(canonical("sm_120 8.6+ptx;SM_90a,80"), ["8.0", "8.6+PTX", "9.0a", "12.0"]);
    }

    #[test]
    fn code_serves_its_own_target_and_a_familys_code_the_later_members() {
        // The code, the GPU, whether it is code for that GPU, and whether it runs there.
        let cases = [
            ("120f", "121", true, true),
            ("121f", "120", false, false),
            ("100f", "120", false, false),
            ("100f", "101", false, false),
            ("100f", "103a", false, false),
            ("100a", "103", false, false),
            ("90a", "90", true, true),
            ("80", "86", false, true),
        ];
        for (code, gpu, serves, runs) in cases {
            let [code, gpu] = [code, gpu].map(|name| name.parse::<Arch>().unwrap());
            assert_eq!((code.serves(&gpu), code.runs_on(&gpu)), (serves, runs), "{code} on {gpu}");
        }
    }

    #[test]
    fn near_misses_are_refused() {
        for text in [
            "gfx",
            "gfx9",
            "gfx90",
            "gfx90z",
            "gfx99999",
            "gfx906:fast+",
            "gfx906:xnack",
            "8",
            "8.",
            "8.60",
            "sm_",
            "+80",
            "gfx+900",
            "gfx9é",
        ] {
            assert!(text.parse::<Arch>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn what_parses_prints_as_itself(text in "(gfx|sm_|)[0-9]{1,3}[.]?[0-9af]?(:xnack[+-]|\\+PTX|\\PC{0,2})") {
            if let Ok(arch) = text.parse::<Arch>() {
                prop_assert_eq!(&arch.to_string().parse::<Arch>().unwrap(), &arch);
                prop_assert_eq!(arch.for_torch().parse::<Arch>().unwrap(), arch);
            }
        }
    }
}
