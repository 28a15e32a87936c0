//! Reads what a diagnostic is about, such as a missing header, and finds the rules that own that name.

use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

use super::rules::{Shape, TABLE};
use crate::model::system::{self, SystemPackage};
use crate::model::text::printable;

static FORMS: LazyLock<Vec<(Shape, Regex)>> = LazyLock::new(|| {
    let all = TABLE.shapes.iter().flat_map(|(shape, patterns)| patterns.iter().map(move |pattern| (*shape, pattern)));
    all.map(|(shape, pattern)| (shape, compile(&pattern.0))).collect()
});

/// Each rule's place in the table, with the names of one shape that it owns.
static OWNERS: LazyLock<Vec<(usize, Shape, Regex)>> = LazyLock::new(|| {
    let all =
        TABLE.rules.iter().enumerate().flat_map(|(index, rule)| rule.owns.iter().map(move |owned| (index, owned)));
    all.map(|(index, (shape, names))| (index, *shape, compile(&format!("^(?:{names})$")))).collect()
});

const LONGEST_SHOWN_NAME: usize = 120;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subject {
    pub shape: Shape,
    pub name: String,
}

impl Subject {
    pub fn read(shape: Shape, line: &[u8]) -> Option<Self> {
        let found = FORMS.iter().filter(|(own, _)| *own == shape).find_map(|(_, form)| form.captures(line))?;
        let parts = ["scope", "name"].into_iter().filter_map(|group| found.name(group));
        let parts: Vec<_> = parts.map(|part| String::from_utf8_lossy(part.as_bytes())).collect();
        Some(Self { shape, name: parts.join(if shape == Shape::Attribute { "." } else { "::" }) })
    }

    /// The rules' places in the table.
    pub fn owners(&self) -> impl Iterator<Item = usize> {
        let owns =
            |(_, shape, names): &&(usize, Shape, Regex)| *shape == self.shape && names.is_match(self.name.as_bytes());
        OWNERS.iter().filter(owns).map(|(index, ..)| *index)
    }

    /// The system package that provides it.
    pub fn provider(&self) -> Option<&'static SystemPackage> {
        match self.shape {
            Shape::Header => system::with_header(&self.name),
            Shape::Library => system::with_library(&self.name),
            Shape::Program | Shape::Package => system::named(&self.name),
            _ => None,
        }
    }

    pub fn fill_in(&self, advice: &str) -> String {
        let advice =
            advice.replace("{name}", &printable(&self.name.chars().take(LONGEST_SHOWN_NAME).collect::<String>()));
        match self.provider() {
            Some(package) => format!("{advice} {package}."),
            None => advice,
        }
    }
}

fn compile(pattern: &str) -> Regex {
    RegexBuilder::new(pattern).unicode(false).build().expect("a test compiles these patterns")
}
