//! The system's libraries and programs, with the packages that provide them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::error::{Error, Lack, Result};

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let mut table: Table = toml::from_str(include_str!("system.toml")).expect("a test reads this table");
    table.package.iter_mut().for_each(|(name, package)| package.name.clone_from(name));
    table
});

#[derive(Deserialize)]
struct Table {
    package: BTreeMap<String, SystemPackage>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SystemPackage {
    /// Its key in the table.
    #[serde(skip)]
    pub name: String,
    pub header: Option<String>,
    /// The folder below `include` that has that header, where it is not at the top.
    pub folder: Option<String>,
    /// How the paths of its headers in other top folders start.
    #[serde(default, rename = "other-headers")]
    other_headers: Vec<String>,
    pub link: Option<String>,
    /// Other libraries that do the same work.
    #[serde(default, rename = "or-link")]
    pub or_link: Vec<String>,
    pub cmake: Option<String>,
    /// A pattern for the folder, below the toolkit's libraries, that has a file for each GPU that it supports.
    pub kernels: Option<String>,
    /// Variables in which a build may be told the library's folder, or that of its headers.
    #[serde(default)]
    pub roots: Vec<String>,
    /// Its other names as a program, or as a package of CMake or pkg-config.
    #[serde(default)]
    also: Vec<String>,
    debian: String,
    rhel: String,
    arch: String,
    pub conda: Option<String>,
}

/// The libraries that `host.libraries` can name.
pub fn libraries() -> impl Iterator<Item = (&'static String, &'static SystemPackage)> {
    TABLE
        .package
        .iter()
        .filter(|(_, package)| package.header.is_some() || package.link.is_some() || package.cmake.is_some())
}

/// The folders below a prefix's `include` that projects expect on the search path.
pub fn header_folders() -> impl Iterator<Item = &'static String> {
    TABLE.package.values().filter_map(|package| package.folder.as_ref())
}

pub fn library(name: &str) -> Result<&'static SystemPackage> {
    libraries().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, package)| package).ok_or_else(|| {
        Error::input(format!("`host.libraries` names `{name}`, which is no known library and no header's path"))
            .suggest(name, libraries().map(|(name, _)| name))
    })
}

pub fn named(name: &str) -> Option<&'static SystemPackage> {
    let has_name = |(own, package): &(&String, &SystemPackage)| {
        package.also.iter().chain(&package.cmake).chain([*own]).any(|known| known.eq_ignore_ascii_case(name))
    };
    TABLE.package.iter().find(has_name).map(|(_, package)| package)
}

pub fn providing(lack: &Lack) -> Option<&'static SystemPackage> {
    named(match lack {
        Lack::Program(name) => name,
        Lack::Library(name) => name,
        Lack::Compiler => "c++",
        Lack::Cuda => "cuda",
        Lack::Rocm => "rocm",
        Lack::Python => "python",
        Lack::PythonHeaders => "python-headers",
        Lack::WorkingTool | Lack::Toolchain => return None,
    })
}

/// Whether `--provision` can make up for it.
pub fn can_be_downloaded(lack: &Lack) -> bool {
    matches!(lack, Lack::Rocm | Lack::WorkingTool) || providing(lack).is_some_and(|package| package.conda.is_some())
}

/// A header belongs to the package that has its top folder, or that is named like it.
pub fn with_header(path: &str) -> Option<&'static SystemPackage> {
    let top = |path: &str| path.split('/').next().unwrap_or_default().to_owned();
    let has_it = |package: &&SystemPackage| {
        package.header.as_deref().is_some_and(|own| top(own) == top(path))
            || package.other_headers.iter().any(|start| path.starts_with(start))
    };
    let by_header = TABLE.package.values().find(has_it);
    by_header.or_else(|| named(path.split_once('/')?.0))
}

/// `name` is written as after `-l`.
pub fn with_library(name: &str) -> Option<&'static SystemPackage> {
    TABLE.package.values().find(|package| package.link.as_deref() == Some(name)).or_else(|| named(name))
}

impl fmt::Display for SystemPackage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Debian, Ubuntu: {}; RHEL family: {}; Arch: {}", self.debian, self.rhel, self.arch)?;
        self.conda.iter().try_for_each(|names| write!(f, "; conda-forge, with no root: {names}"))
    }
}
