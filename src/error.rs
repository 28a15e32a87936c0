//! The one error type: what failed, why, and what to do next.

use std::ops::{Deref, Range};
use std::sync::Arc;
use std::{fmt, io};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Who can fix an error, which decides the exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A build or a check failed.
    Failed,
    /// Wrong usage, or input that cannot be read.
    Input,
    /// The host is not ready.
    Host,
    /// This signal stopped the run.
    Stopped(u8),
}

impl Kind {
    pub fn exit_status(self) -> u8 {
        match self {
            Self::Failed => 1,
            Self::Input => 2,
            Self::Host => 3,
            Self::Stopped(signal) => signal.saturating_add(128),
        }
    }
}

/// Something that a build needs and the host does not have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lack {
    Program(&'static str),
    Compiler,
    /// A name or a header from `host.libraries`.
    Library(String),
    Cuda,
    Rocm,
    Python,
    PythonHeaders,
    /// A tool is there and fails a probe, for a cause that `diagnose` knows, such as a gcc that is too new for nvcc.
    WorkingTool,
    /// One or more of the above, which `--provision` would download.
    Toolchain,
}

/// What a log says has gone wrong.
#[derive(Clone, Debug)]
pub struct Symptom {
    /// One of the kinds of `diagnose`.
    pub kind: &'static str,
    /// What the line is about, such as the header that is missing.
    pub subject: Option<String>,
    pub line: String,
    /// The entry of `system.toml` that provides the subject.
    pub provider: Option<&'static str>,
}

/// The steps whose failure a fix may answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    Environment,
    Build,
    Check,
    Other,
}

/// A range of a file that a user wrote.
#[derive(Clone, Debug)]
pub struct Place {
    pub file: Arc<str>,
    pub text: Arc<str>,
    pub span: Range<usize>,
}

#[derive(Clone, Debug)]
pub struct Report {
    pub kind: Kind,
    pub message: String,
    pub place: Option<Place>,
    pub notes: Vec<String>,
    pub help: Option<String>,
    pub lack: Option<Lack>,
    /// The step that has failed, with what its log says of that. The likeliest cause comes first.
    pub symptoms: Option<(Stage, Vec<Symptom>)>,
}

/// A boxed [`Report`], so that results stay small.
#[derive(Clone, Debug)]
pub struct Error(Box<Report>);

impl Error {
    fn new(kind: Kind, message: String) -> Self {
        Self(Box::new(Report { kind, message, place: None, notes: Vec::new(), help: None, lack: None, symptoms: None }))
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(Kind::Failed, message.into())
    }

    pub fn input(message: impl Into<String>) -> Self {
        Self::new(Kind::Input, message.into())
    }

    pub fn host(message: impl Into<String>) -> Self {
        Self::new(Kind::Host, message.into())
    }

    /// The error for another tool's message that tells of a full disk.
    pub fn of_full_disk(message: &str) -> Option<Self> {
        let is_full = ["No space left", "quota exceeded"].iter().any(|sign| message.contains(sign));
        is_full.then(|| io::Error::new(io::ErrorKind::StorageFull, message).into())
    }

    pub fn stopped(signal: u8) -> Self {
        Self::new(Kind::Stopped(signal), format!("stopped by signal {signal}"))
            .help("run the same command again to resume")
    }

    pub fn kind(mut self, kind: Kind) -> Self {
        self.0.kind = kind;
        self
    }

    pub fn lacks(mut self, lack: Lack) -> Self {
        self.0.lack = Some(lack);
        self
    }

    pub fn shows(mut self, stage: Stage, symptoms: Vec<Symptom>) -> Self {
        self.0.symptoms = Some((stage, symptoms));
        self
    }

    pub fn at(mut self, place: &Place) -> Self {
        self.0.place = Some(place.clone());
        self
    }

    /// Adds each line of `text` as a note.
    pub fn note(mut self, text: impl fmt::Display) -> Self {
        self.0.notes.extend(text.to_string().lines().map(str::to_owned));
        self
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    /// Helps with a name that is none of `known`: the nearest one, else the whole list.
    pub fn suggest<S: AsRef<str>>(self, typed: &str, known: impl IntoIterator<Item = S>) -> Self {
        let known: Vec<String> = known.into_iter().map(|name| name.as_ref().to_owned()).collect();
        let nearest = known
            .iter()
            .map(|name| (strsim::damerau_levenshtein(&typed.to_lowercase(), name), name))
            .filter(|(distance, name)| *distance <= name.len().div_ceil(3))
            .min();
        match nearest {
            Some((_, name)) => self.help(format!("did you mean `{name}`?")),
            None if known.is_empty() => self.help("there are none to choose from"),
            None => self.help(format!("choose from: {}", known.join(", "))),
        }
    }

    pub fn is_stop(&self) -> bool {
        matches!(self.kind, Kind::Stopped(_))
    }
}

impl Deref for Error {
    type Target = Report;

    fn deref(&self) -> &Report {
        &self.0
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        use std::io::ErrorKind::{PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
        const ELSEWHERE: &str = "choose another folder with --work, --out or --cache";
        match error.kind() {
            StorageFull | QuotaExceeded => {
                Self::host(error.to_string()).help(format!("free some space, or {ELSEWHERE}"))
            }
            PermissionDenied | ReadOnlyFilesystem => {
                Self::host(error.to_string()).help(format!("fix the permissions, or {ELSEWHERE}"))
            }
            _ => Self::failed(error.to_string()),
        }
    }
}
