//! Where a component's source comes from, and the changes that a profile makes to it.

use std::fmt;

use camino::Utf8PathBuf;
use pep440_rs::{Operator, Version, VersionSpecifiers};
use serde::{Deserialize, Serialize, Serializer};

use super::digest::Digest;

/// A URL as the user wrote it. Printing or serialising it leaves out the credentials, and the query, where signed links have theirs.
#[derive(Clone, PartialEq, Eq, Deserialize)]
pub struct Url(String);

impl Url {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn with_credentials(&self) -> &str {
        &self.0
    }

    /// The last part of the path.
    pub fn file_name(&self) -> &str {
        let path = self.0.split(['?', '#']).next().unwrap_or_default().trim_end_matches('/');
        path.rsplit(['/', ':']).next().unwrap_or_default()
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&super::secrets::Secrets::default().remove(self.0.split('?').next().unwrap_or_default()))
    }
}

impl fmt::Debug for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Url {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A source that is fetched into the cache before use.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Remote {
    Git {
        url: Url,
        #[serde(rename = "ref")]
        reference: Option<String>,
    },
    /// An archive or a ready wheel.
    File { url: Url, sha256: Option<Digest> },
    /// A release on the package index.
    Sdist { name: String, version: WantedVersion },
}

/// Versions keep the spelling that they were given, since records hold them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Option<String>", into = "Option<String>")]
pub enum WantedVersion {
    Newest,
    Exact(String),
    /// Specifiers such as `>=2,<2.8`.
    Range(String),
}

impl WantedVersion {
    pub fn of_specifiers(specifiers: &VersionSpecifiers) -> Self {
        match &specifiers[..] {
            [] => Self::Newest,
            [only] if *only.operator() == Operator::Equal => Self::Exact(only.version().to_string()),
            _ => Self::Range(specifiers.to_string()),
        }
    }

    /// What follows the name in a requirement.
    pub fn specifiers(&self) -> String {
        match self {
            Self::Newest => String::new(),
            Self::Exact(version) => format!("=={version}"),
            Self::Range(range) => range.clone(),
        }
    }

    /// Whether a wheel of this version is what was asked for. A build may add to the local part, so that is not compared.
    pub fn admits(&self, built: &Version) -> bool {
        let public = built.clone().without_local();
        match self {
            Self::Exact(exact) => exact.parse().is_ok_and(|exact: Version| exact.without_local() == public),
            _ => self.specifiers().parse::<VersionSpecifiers>().is_ok_and(|range| range.contains(&public)),
        }
    }
}

impl From<Option<String>> for WantedVersion {
    fn from(text: Option<String>) -> Self {
        match text {
            None => Self::Newest,
            Some(range) if range.starts_with(['<', '>', '=', '!', '~']) => Self::Range(range),
            Some(version) => Self::Exact(version),
        }
    }
}

impl From<WantedVersion> for Option<String> {
    fn from(version: WantedVersion) -> Self {
        match version {
            WantedVersion::Newest => None,
            WantedVersion::Exact(text) | WantedVersion::Range(text) => Some(text),
        }
    }
}

impl Remote {
    /// Tells apart sources that differ only in a query, without showing it.
    pub fn key(&self) -> String {
        let (Self::Git { url, .. } | Self::File { url, .. }) = self else { return self.to_string() };
        url.0
            .split_once('?')
            .map_or_else(|| self.to_string(), |(_, query)| format!("{self} {}", Digest::of(query).short()))
    }
}

impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Git { url, reference: Some(reference) } => write!(f, "{url}@{reference}"),
            Self::File { url, sha256: Some(sha256) } => write!(f, "{url}#sha256={sha256}"),
            Self::Git { url, .. } | Self::File { url, .. } => url.fmt(f),
            Self::Sdist { name, version } => write!(f, "{name}{}", version.specifiers()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    Remote(Remote),
    /// A folder, an archive or a ready wheel on this machine.
    Path(Utf8PathBuf),
    /// Files that travel inside the program, with their text.
    Embedded(Vec<(Utf8PathBuf, String)>),
    /// A requirement, which the components that need this one install from the package index.
    Published(String),
}

impl Source {
    pub fn is_wheel(&self) -> bool {
        let name = match self {
            Self::Path(path) => path.as_str(),
            Self::Remote(Remote::File { url, .. }) => url.file_name(),
            _ => return false,
        };
        camino::Utf8Path::new(name).extension() == Some("whl")
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Remote(remote) => remote.fmt(f),
            Self::Path(path) => path.fmt(f),
            Self::Embedded(_) => f.write_str("the built-in files"),
            Self::Published(requirement) => write!(f, "the published {requirement}"),
        }
    }
}

/// Replaces every occurrence of a text in one file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Edit {
    pub file: Utf8PathBuf,
    pub find: String,
    /// Whether `find` is a regular expression. `replace` is plain text either way.
    pub is_pattern: bool,
    pub replace: String,
    /// Whether the edit may find nothing to replace.
    #[serde(skip)]
    pub is_optional: bool,
}

impl Edit {
    pub fn matcher(&self) -> Result<regex::bytes::Regex, regex::Error> {
        let pattern = if self.is_pattern { self.find.clone() } else { regex::escape(&self.find) };
        regex::bytes::RegexBuilder::new(&pattern).unicode(false).build()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Patch {
    pub name: String,
    pub text: String,
}

impl Patch {
    /// Undoes what an editor or a mail program does to a diff. git writes its own lines without a carriage return.
    pub fn as_saved(name: &str, text: &str) -> Self {
        let is_converted = text.split('\n').any(|line| line.starts_with("+++ ") && line.ends_with('\r'));
        let text = if is_converted { text.replace("\r\n", "\n") } else { text.to_owned() };
        let text = text.trim_start_matches('\u{feff}');
        Self { name: name.to_owned(), text: format!("{}\n", text.strip_suffix('\n').unwrap_or(text)) }
    }
}

/// How a source is built.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Builder {
    SetupPy,
    Pep517,
    Cmake,
    Script,
    /// Nothing is built, and other components use the source.
    Nothing,
}

impl Builder {
    pub const NAMES: [(&str, Self); 5] = [
        ("setup.py", Self::SetupPy),
        ("pep517", Self::Pep517),
        ("cmake", Self::Cmake),
        ("script", Self::Script),
        ("none", Self::Nothing),
    ];

    /// Whether this builder runs a Python project's own build, which must leave a wheel.
    pub fn is_python(self) -> bool {
        matches!(self, Self::SetupPy | Self::Pep517)
    }

    /// Whether this builder may install into a prefix, and so need not make a wheel.
    pub fn installs(self) -> bool {
        matches!(self, Self::Cmake | Self::Script)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_built_version_is_compared_without_its_local_part() {
        let cases = [
            ("", "2.0rc1", true),
            ("<2", "2.0", false),
            ("==1.*", "1.5+cpu", true),
            ("==1.0+site", "1.0+site.cpu", true),
            ("==3", "0.0.0", false),
            ("==2.0rc1", "2.0.0rc1", true),
        ];
        for (specifiers, version, expected) in cases {
            let wanted = WantedVersion::of_specifiers(&specifiers.parse().unwrap());
            assert_eq!(wanted.admits(&version.parse().unwrap()), expected, "{specifiers} {version}");
            assert_eq!(WantedVersion::from(Option::from(wanted.clone())), wanted);
        }
    }
}
