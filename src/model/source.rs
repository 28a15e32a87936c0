//! Where a component's source comes from, and the changes that a profile makes to it.

use std::fmt;

use camino::Utf8PathBuf;
use serde::{Serialize, Serializer};

use super::digest::Digest;

/// A URL as the user wrote it. Printing or serialising it leaves out the credentials.
#[derive(Clone, PartialEq, Eq)]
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
        // An ssh user is part of the address, while a name alone in an HTTP URL is often a token.
        if let Some((scheme, rest)) = self.0.split_once("://")
            && !scheme.contains("ssh")
            && let Some(at) = rest.split('/').next().and_then(|authority| authority.rfind('@'))
        {
            return write!(f, "{scheme}://{}", &rest[at + 1..]);
        }
        f.write_str(&self.0)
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
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Remote {
    Git {
        url: Url,
        #[serde(rename = "ref")]
        reference: Option<String>,
    },
    /// An archive or a ready wheel.
    File {
        url: Url,
        sha256: Option<Digest>,
    },
    Sdist {
        name: String,
        version: Option<String>,
    },
}

impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Git { url, reference: Some(reference) } => write!(f, "{url}@{reference}"),
            Self::File { url, sha256: Some(sha256) } => write!(f, "{url}#sha256={sha256}"),
            Self::Git { url, .. } | Self::File { url, .. } => url.fmt(f),
            Self::Sdist { name, version: Some(version) } => write!(f, "{name}=={version}"),
            Self::Sdist { name, .. } => f.write_str(name),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    Remote(Remote),
    /// A folder, an archive or a ready wheel on this machine.
    Path(Utf8PathBuf),
    /// Files that travel inside the program, with their text.
    Embedded(Vec<(Utf8PathBuf, String)>),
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
        }
    }
}

/// Replaces every occurrence of a text in one file.
#[derive(Clone, Debug, Serialize)]
pub struct Edit {
    pub file: Utf8PathBuf,
    pub find: String,
    pub replace: String,
}

#[derive(Clone, Debug)]
pub struct Patch {
    pub name: String,
    pub text: String,
}

/// How a source is built.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Builder {
    SetupPy,
    Pep517,
    Cmake,
    Script,
}

impl Builder {
    pub const NAMES: [(&str, Self); 4] =
        [("setup.py", Self::SetupPy), ("pep517", Self::Pep517), ("cmake", Self::Cmake), ("script", Self::Script)];

    /// Whether it may install into a prefix, and so need not make a wheel.
    pub fn installs(self) -> bool {
        matches!(self, Self::Cmake | Self::Script)
    }
}
