//! The table in `profiles/data/fixes.toml`, whose heading explains the keys.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};
use serde::Deserialize;

use crate::error::{Stage, Symptom};
use crate::model::env::Variables;

pub const TABLE_TEXT: &str = include_str!("../../profiles/data/fixes.toml");
pub static TABLE: LazyLock<Table> = LazyLock::new(|| toml::from_str(TABLE_TEXT).expect("a test reads this table"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Table {
    pub modules: BTreeMap<String, String>,
    pub files: BTreeMap<String, Pattern>,
    pub literals: BTreeMap<String, Pattern>,
    #[serde(rename = "fix")]
    pub rules: Vec<Rule>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Rule {
    pub name: String,
    step: Option<Stage>,
    on: Vec<Trigger>,
    pub does: String,
    /// Whether it is only for extensions of torch.
    pub only_torch: bool,
    /// A pattern for a path that the source must have.
    pub only_with_file: Option<Pattern>,
    pub requires: Vec<String>,
    pub env: Variables,
    pub edits: Vec<Replacement>,
    pub includes: BTreeMap<String, WholeWord>,
    /// The files that get the `includes` which they need.
    pub files: Option<String>,
    /// The preprocessor's condition around the `includes`.
    pub condition: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Trigger {
    kind: WholeWord,
    subject: Option<WholeWord>,
    line: Option<Pattern>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Replacement {
    pub files: String,
    pub find: Pattern,
    /// It may name the groups of `find`, as in `$1`.
    pub replace: String,
    pub unless: Option<Pattern>,
    pub only_with: Option<Pattern>,
}

/// A regular expression over bytes.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern(pub Regex);

/// A pattern for a name, which is never a part of a longer one.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct WholeWord {
    whole: Pattern,
    within: Pattern,
}

impl Rule {
    pub fn fits(&self, stage: Stage, symptom: &Symptom) -> bool {
        let subject = symptom.subject.as_deref().unwrap_or_default();
        let fits = |trigger: &Trigger| {
            trigger.kind.is(symptom.kind)
                && trigger.subject.as_ref().is_none_or(|pattern| pattern.is(subject))
                && trigger.line.as_ref().is_none_or(|pattern| pattern.is_in(&symptom.line))
        };
        self.step.unwrap_or(Stage::Build) == stage && self.on.iter().any(fits)
    }
}

impl Pattern {
    pub fn is_in(&self, text: impl AsRef<[u8]>) -> bool {
        self.0.is_match(text.as_ref())
    }
}

impl WholeWord {
    pub fn is(&self, name: &str) -> bool {
        self.whole.is_in(name)
    }

    pub fn is_in(&self, text: &[u8]) -> bool {
        self.within.is_in(text)
    }
}

impl TryFrom<String> for Pattern {
    type Error = regex::Error;

    fn try_from(text: String) -> Result<Self, regex::Error> {
        RegexBuilder::new(&text).unicode(false).build().map(Self)
    }
}

impl TryFrom<String> for WholeWord {
    type Error = regex::Error;

    fn try_from(text: String) -> Result<Self, regex::Error> {
        Ok(Self { whole: format!("^(?:{text})$").try_into()?, within: format!(r"\b(?:{text})\b").try_into()? })
    }
}
