//! The table of rules, and its patterns ready to match.

use std::sync::LazyLock;

use regex::bytes::{RegexSet, RegexSetBuilder};
use serde::Deserialize;

pub static TABLE: LazyLock<Table> =
    LazyLock::new(|| toml::from_str(include_str!("rules.toml")).expect("a test reads this table"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Table {
    pub ignore: Vec<String>,
    pub success: Vec<String>,
    pub recovery: Vec<String>,
    #[serde(rename = "rule")]
    pub rules: Vec<Rule>,
    #[serde(rename = "back-end")]
    pub back_ends: Vec<BackEnd>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub kind: String,
    pub advice: String,
    pub patterns: Vec<String>,
    #[serde(default)]
    pub except: Vec<String>,
    #[serde(default)]
    pub with: Vec<String>,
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
    pub off: Vec<String>,
    pub why: Vec<String>,
}

/// What a pattern's match says of a line. The numbers are rules' places in the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    Success,
    Recovery,
    Cause(usize),
    Exception(usize),
    Confirmation(usize),
}

/// Every pattern in one automaton, so that a line is read once however many rules there are.
#[derive(Clone)]
pub struct Matcher {
    all: RegexSet,
    meanings: Vec<Meaning>,
    ignored: RegexSet,
}

pub static MATCHER: LazyLock<Matcher> = LazyLock::new(|| {
    let by_rule = TABLE.rules.iter().enumerate().flat_map(|(index, rule)| {
        [
            (&rule.patterns, Meaning::Cause(index)),
            (&rule.except, Meaning::Exception(index)),
            (&rule.with, Meaning::Confirmation(index)),
        ]
    });
    let groups = by_rule.chain([(&TABLE.success, Meaning::Success), (&TABLE.recovery, Meaning::Recovery)]);
    let (patterns, meanings): (Vec<_>, _) =
        groups.flat_map(|(patterns, meaning)| patterns.iter().map(move |pattern| (pattern, meaning))).unzip();
    Matcher { all: compile(patterns), meanings, ignored: compile(&TABLE.ignore) }
});

impl Matcher {
    pub fn meanings(&self, line: &[u8]) -> Vec<Meaning> {
        if !self.all.is_match(line) {
            return Vec::new();
        }
        let mut found: Vec<_> = self.all.matches(line).iter().map(|pattern| self.meanings[pattern]).collect();
        let excepted: Vec<_> = found
            .iter()
            .filter_map(
                |meaning| if let Meaning::Exception(rule) = meaning { Some(Meaning::Cause(*rule)) } else { None },
            )
            .collect();
        let is_ignored = self.ignored.is_match(line);
        found.retain(|meaning| !(excepted.contains(meaning) || is_ignored && matches!(meaning, Meaning::Cause(_))));
        found
    }
}

pub fn compile<'a>(patterns: impl IntoIterator<Item = &'a String>) -> RegexSet {
    RegexSetBuilder::new(patterns)
        .unicode(false)
        .dfa_size_limit(24 << 20)
        .build()
        .expect("a test compiles these patterns")
}
