//! A change that gets a package past a failure.

use serde::{Deserialize, Serialize};

use super::env::Variables;
use super::source::Edit;

/// Records hold these, so their fields are a stored format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Fix {
    pub name: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub requires: Vec<String>,
    /// Entries for `wheel.requires`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub dependencies: Vec<String>,
    #[serde(skip_serializing_if = "Variables::is_empty")]
    pub env: Variables,
    /// Entries for `host.libraries`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub libraries: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub edits: Vec<Edit>,
}

/// Each name once, between commas.
pub fn names(fixes: &[Fix]) -> String {
    let names: std::collections::BTreeSet<_> = fixes.iter().map(|fix| fix.name.as_str()).collect();
    Vec::from_iter(names).join(", ")
}
