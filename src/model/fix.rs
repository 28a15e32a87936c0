//! A change that gets a package past a failure.

use serde::{Deserialize, Serialize};

use super::component::Component;
use super::env::Variables;
use super::source::Edit;

/// Records hold these, so their fields are a stored format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Fix {
    pub name: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub requires: Vec<String>,
    #[serde(skip_serializing_if = "Variables::is_empty")]
    pub env: Variables,
    /// Entries for `host.libraries`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub libraries: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub edits: Vec<Edit>,
}

impl Component {
    /// Turns its fixes into ordinary settings.
    pub fn apply_fixes(&mut self) {
        for fix in &self.fixes {
            self.requires.extend_from_slice(&fix.requires);
            self.env.extend(fix.env.clone());
            self.host.libraries.extend_from_slice(&fix.libraries);
            // The user may have mended a local folder since.
            self.edits.extend(fix.edits.iter().map(|edit| Edit { is_optional: true, ..edit.clone() }));
        }
    }

    pub fn with_fixes_applied(&self) -> Self {
        let mut fixed = self.clone();
        fixed.apply_fixes();
        fixed
    }
}

/// Each name once, between commas.
pub fn names(fixes: &[Fix]) -> String {
    let names: std::collections::BTreeSet<_> = fixes.iter().map(|fix| fix.name.as_str()).collect();
    Vec::from_iter(names).join(", ")
}
