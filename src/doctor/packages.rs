//! The table of libraries, and of the packages that provide them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::error::{Error, Result};

#[derive(Deserialize)]
struct Table {
    package: BTreeMap<String, Package>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Package {
    pub header: Option<String>,
    pub link: Option<String>,
    pub cmake: Option<String>,
    /// A pattern for the folder, below the toolkit's libraries, that has a file for each GPU that it supports.
    pub kernels: Option<String>,
    debian: String,
    rhel: String,
    arch: String,
    conda: Option<String>,
}

static TABLE: LazyLock<Table> =
    LazyLock::new(|| toml::from_str(include_str!("packages.toml")).expect("a test reads this table"));

pub fn library(name: &str) -> Result<&'static Package> {
    let libraries = || {
        TABLE
            .package
            .iter()
            .filter(|(_, package)| package.header.is_some() || package.link.is_some() || package.cmake.is_some())
    };
    libraries().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, package)| package).ok_or_else(|| {
        Error::input(format!("`host.libraries` names `{name}`, which is no known library and no header's path"))
            .suggest(name, libraries().map(|(name, _)| name))
    })
}

/// Adds the packages to install for `what`, if the table has it.
pub fn name_for(error: Error, what: &str) -> Error {
    let Some(Package { debian, rhel, arch, conda, .. }) = TABLE.package.get(&what.to_lowercase()) else {
        return error;
    };
    let conda = conda.as_ref().map(|name| format!("; conda-forge: {name}")).unwrap_or_default();
    error.note(format!("Debian, Ubuntu: {debian}; RHEL family: {rhel}; Arch: {arch}{conda}"))
}
