//! What a diagnosis finds.

use serde::Serialize;

use super::rules::{Shape, UNKNOWN};
use super::subject::Subject;
use crate::error::Symptom;
use crate::model::system::{self, SystemPackage};
use crate::model::text::printable;

#[derive(Clone, Debug, Serialize)]
pub struct Cause {
    pub kind: &'static str,
    pub line_number: u64,
    pub line: String,
    pub advice: String,
    /// The next few lines, where CMake and compilers go on with their message.
    pub following: Vec<String>,
    #[serde(skip)]
    pub(super) subject: Option<Subject>,
}

pub struct Diagnosis {
    /// The likeliest cause comes first. A healthy build's log has none.
    pub causes: Vec<Cause>,
    pub last_lines: Vec<String>,
}

impl Cause {
    /// Whether a specific rule matched, and not only the catch-all for errors.
    pub fn is_known(&self) -> bool {
        self.kind != UNKNOWN
    }

    pub fn symptom(&self) -> Symptom {
        let is_library = |subject: &&Subject| subject.shape != Shape::Program;
        let provider = self.subject.as_ref().filter(is_library).and_then(Subject::provider);
        let can_be_had = |package: &&SystemPackage| package.conda.is_some() && system::library(&package.name).is_ok();
        Symptom {
            kind: self.kind,
            subject: self.subject.as_ref().map(|subject| subject.name.clone()),
            line: self.line.clone(),
            provider: provider.filter(can_be_had).map(|package| package.name.as_str()),
        }
    }

    /// The line with its number, and those that follow it.
    pub fn excerpt(&self) -> String {
        let lines = std::iter::once(&self.line).chain(&self.following).zip(self.line_number..);
        lines.map(|(line, number)| format!("{number:>6} | {}", printable(line))).collect::<Vec<_>>().join("\n")
    }
}
