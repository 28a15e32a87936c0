//! What wheelkiln knows of particular packages, from `profiles/data/packages.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

pub static KNOWN: LazyLock<Known> = LazyLock::new(|| {
    toml::from_str(include_str!("../../profiles/data/packages.toml")).expect("a test reads this table")
});

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Known {
    /// What `hipify = true` runs.
    pub hipify_script: String,
    /// Libraries that wheels bundle. They have code for most GPUs, whatever the package's own libraries have.
    pub vendored: Vec<String>,
    pub version_file: VersionFile,
    pub settings_file: SettingsFile,
    /// Finds a library that takes `SOURCE_DATE_EPOCH` for a cross build, and then turns every instruction set off.
    pub no_simd_with_epoch: Sign,
    /// By normalised name.
    pub package: BTreeMap<String, KnownPackage>,
}

/// Patterns for files of a project, and words that one of those files must all hold.
#[derive(Deserialize)]
pub struct Sign {
    pub files: Vec<String>,
    pub words: Vec<String>,
}

/// A Python file in a package's folder, and the variables in it that tell of the build.
#[derive(Deserialize)]
pub struct VersionFile {
    pub path: String,
    pub commit: String,
    pub cuda: String,
    pub hip: String,
}

/// A C header in a package's folder with a table of build settings, and how the names of its switches start.
#[derive(Deserialize)]
pub struct SettingsFile {
    pub path: String,
    pub prefix: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct KnownPackage {
    /// How the names of its build variables start, for the note on variables that a build does not see.
    pub variable_prefixes: Vec<String>,
    /// Patterns for the libraries that its wheel provides, which `--repair` must not copy into other wheels.
    pub libraries: Vec<String>,
    /// Whether an extension must be built with the CUDA version that this package was.
    pub sets_cuda_version: bool,
    pub extensions: Extensions,
    pub init: Option<Init>,
}

/// What is known of the extensions that are built against the package.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Extensions {
    /// A regular expression that matches in the build files of such a project.
    pub sign: String,
    /// One that matches in any of its CMake files, also where the project uses the package only if it is there.
    pub cmake_sign: String,
    pub headers: Headers,
    /// The libraries whose headers its own include together.
    pub included_libraries: Vec<String>,
    /// The folders, below `site-packages`, in which its dependencies bring CUDA's libraries with their headers.
    pub cuda_packages: Vec<String>,
}

/// The headers of which a compile gets only the parts that it uses.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Headers {
    /// A header that all the others include. It tells where they are installed.
    pub landmark: String,
    /// The package's own folders there.
    pub folders: Vec<String>,
}

/// The built-in profile that `init --from` extends for a wheel of the package.
#[derive(Deserialize)]
pub struct Init {
    /// `{gpu}` stands for rocm, cuda or cpu.
    pub profile: String,
    pub component: String,
    /// The profile's variable for the package's version.
    pub variable: Option<String>,
    /// Another package whose version is a variable of the profile.
    pub against: Option<String>,
    /// Components to leave out.
    #[serde(default)]
    pub others: Vec<String>,
}

/// The major and minor version that a version file assigns to `variable`.
pub fn toolkit_version(text: &str, variable: &str) -> Option<(u32, u32)> {
    let mut numbers = assigned(text, variable)?.split('.').map(|number| number.parse().ok());
    Some((numbers.next()??, numbers.next()??))
}

/// The version or commit that a line of a version file assigns to `variable`.
pub fn assigned<'a>(text: &'a str, variable: &str) -> Option<&'a str> {
    let line = text.lines().find(|line| line.split([' ', ':', '=']).next() == Some(variable))?;
    let value = line.rsplit('=').next()?.trim().trim_matches(['\'', '"']);
    value.chars().all(|c| c.is_ascii_hexdigit() || ".-".contains(c)).then_some(value)
}
