//! Whether a step must run, and why.

use std::fmt;

use camino::Utf8PathBuf;

use crate::model::digest::Digest;
use crate::model::input::{Input, Inputs};
use crate::model::step::StepId;
use crate::sys::observed::Unseen;

/// Longer values are digests and lists, which would only bury the name.
const LONGEST_SHOWN_VALUE: usize = 40;
const MOST_SHOWN_CHANGES: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Freshness {
    Fresh,
    NeverRan,
    Unfinished,
    Changed(Vec<Change>),
    /// The step read this file or folder, which is outside the work folder.
    OutsideChanged(Utf8PathBuf),
    Unseen(Unseen),
    OutputChanged,
    Update,
    /// The step has no output to check, so it always runs.
    AlwaysRuns,
    /// Only in a dry run: the answer depends on what this earlier step will make.
    After(StepId),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    name: Input,
    old: Option<String>,
    new: Option<String>,
}

impl Freshness {
    /// Whether the step's earlier objects were made with the same compilers and settings.
    pub fn keeps_objects(&self) -> bool {
        match self {
            Self::NeverRan => false,
            Self::Changed(_) => self.is_source_change(),
            _ => true,
        }
    }

    pub fn is_source_change(&self) -> bool {
        matches!(self, Self::Changed(changes) if changes.iter().all(|change| change.name == Input::Source))
    }
}

pub fn changes(old: &Inputs, new: &Inputs) -> Vec<Change> {
    let names = new.keys().chain(old.keys().filter(|name| !new.contains_key(*name)));
    let mut changes: Vec<_> = names
        .filter(|name| !old.get(*name).zip(new.get(*name)).is_some_and(|(old, new)| is_same(old, new)))
        .map(|name| Change { name: name.clone(), old: old.get(name).cloned(), new: new.get(name).cloned() })
        .collect();
    // A new target sets a dozen variables, which must not push the one that changed its value out of sight.
    changes.sort_by_key(|change| (change.old.is_none() || change.new.is_none(), !change.name.is_variable()));
    changes
}

/// The journal has a digest in place of a value that holds a secret.
fn is_same(old: &str, new: &str) -> bool {
    old == new || old == Digest::of(new).as_str()
}

impl fmt::Display for Freshness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fresh => f.write_str("up to date"),
            Self::NeverRan => f.write_str("it has not run yet"),
            Self::Unfinished => f.write_str("the last run did not finish"),
            Self::OutsideChanged(path) => write!(f, "{path} changed"),
            Self::Unseen(unseen) => write!(f, "last time {unseen}"),
            Self::OutputChanged => f.write_str("its output is missing or was changed"),
            Self::AlwaysRuns => f.write_str("it was asked for"),
            Self::Update => f.write_str("--update was given"),
            Self::After(step) => write!(f, "it depends on the result of {step}"),
            Self::Changed(changes) => {
                let shown: Vec<_> = changes.iter().take(MOST_SHOWN_CHANGES).map(Change::to_string).collect();
                f.write_str(&shown.join("; "))?;
                match changes.len() - shown.len() {
                    0 => Ok(()),
                    more => write!(f, "; and {more} more"),
                }
            }
        }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, is_variable) = (&self.name, self.name.is_variable());
        let is_short = |value: &str| value.len() < LONGEST_SHOWN_VALUE && !value.contains('\n');
        match (&self.old, &self.new) {
            (Some(old), Some(new)) if is_short(old) && is_short(new) => {
                write!(f, "{name} changed from `{old}` to `{new}`")
            }
            (None, _) if is_variable => write!(f, "{name} is now set"),
            (_, None) if is_variable => write!(f, "{name} is no longer set"),
            _ => write!(f, "{name} changed"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_journal_tells_what_has_changed() {
        let old = r#"{"the source": "1", "$A": "1", "what is enforced": "1"}"#;
        let cases = [
            (r#"{"the source": "2", "$A": "1", "what is enforced": "1"}"#, "the source changed from `1` to `2`", true),
            (r#"{"the source": "1", "what is enforced": "1"}"#, "A is no longer set", false),
            (r#"{"the source": "1", "$A": "1"}"#, "the `enforce` table changed", false),
        ];
        for (new, reason, keeps_objects) in cases {
            let [old, new] = [old, new].map(|text| serde_json::from_str(text).unwrap());
            let freshness = Freshness::Changed(changes(&old, &new));
            assert_eq!((freshness.to_string().as_str(), freshness.keeps_objects()), (reason, keeps_objects));
        }
    }
}
