//! The tables in `lines.toml` and `rules.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::bytes::{RegexSet, RegexSetBuilder};
use serde::Deserialize;

pub static TABLE: LazyLock<Table> = LazyLock::new(|| {
    toml::from_str(concat!(include_str!("lines.toml"), include_str!("rules.toml"))).expect("a test reads this table")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Table {
    pub ignore: Vec<Pattern>,
    pub success: Vec<Pattern>,
    pub recovery: Vec<Pattern>,
    pub shapes: BTreeMap<Shape, Vec<Pattern>>,
    pub facts: BTreeMap<String, Vec<Pattern>>,
    #[serde(rename = "rule")]
    pub rules: Vec<Rule>,
    #[serde(rename = "back-end")]
    pub back_ends: Vec<BackEnd>,
}

/// A regular expression, with `<q>` spelt out.
#[derive(Deserialize)]
#[serde(from = "String")]
pub struct Pattern(pub String);

impl From<String> for Pattern {
    fn from(text: String) -> Self {
        Self(text.replace("<q>", "(?:['\"`]|‘|’)"))
    }
}

/// The kind of thing that a diagnostic is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Shape {
    Header,
    Library,
    Program,
    /// Of CMake or pkg-config.
    Package,
    Module,
    /// A requirement that an index does not have.
    Distribution,
    /// Of a Python module.
    Attribute,
    Symbol,
    Option,
    File,
    Identifier,
    /// The file that a compiler's error is in.
    Place,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub kind: String,
    pub advice: String,
    #[serde(default)]
    pub patterns: Vec<Pattern>,
    #[serde(default)]
    pub owns: BTreeMap<Shape, String>,
    #[serde(default)]
    pub except: Vec<Pattern>,
    #[serde(default)]
    pub with: Vec<Pattern>,
    #[serde(default)]
    pub without: Vec<String>,
    #[serde(default)]
    pub rank: Rank,
    #[serde(default)]
    pub transient: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rank {
    Exhaustion,
    #[default]
    Known,
    Error,
    Aftermath,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BackEnd {
    pub switch: String,
    pub off: Vec<Pattern>,
    pub why: Vec<Pattern>,
}

pub const UNKNOWN: &str = "unknown";

impl Rule {
    /// Whether the rule's line may be a mere warning, which only a later failure turns into a cause.
    pub fn awaits_failure(&self) -> bool {
        !self.with.is_empty() && self.owns.is_empty()
    }

    /// Whether this is the rule for an error that no other rule knows.
    pub fn is_catch_all(&self) -> bool {
        self.kind == UNKNOWN && self.rank == Rank::Error
    }
}

pub fn rule(index: usize) -> &'static Rule {
    &TABLE.rules[index]
}

pub fn compile(patterns: &[Pattern]) -> RegexSet {
    let texts = patterns.iter().map(|pattern| &pattern.0);
    RegexSetBuilder::new(texts).unicode(false).build().expect("a test compiles these patterns")
}
