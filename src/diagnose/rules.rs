//! The table of rules.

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

pub fn compile<'a>(patterns: impl IntoIterator<Item = &'a String>) -> RegexSet {
    RegexSetBuilder::new(patterns).unicode(false).build().expect("a test compiles these patterns")
}
