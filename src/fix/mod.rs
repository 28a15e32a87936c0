//! Answers a failed build with a [`Fix`], from the [`table`]. A fix is only data: the caller builds again with it.

mod edits;
mod table;

use camino::Utf8Path;

pub use self::table::TABLE_TEXT;
use self::table::{Rule, TABLE};
use crate::error::{Stage, Symptom};
use crate::model::component::{Component, TORCH};
use crate::model::fix::Fix;
use crate::model::packages::KNOWN;
use crate::sys::files;

pub struct Failure<'a> {
    pub stage: Stage,
    pub symptoms: &'a [Symptom],
    /// With the fixes that it has had so far.
    pub component: &'a Component,
    /// The source, with the edits so far. It is only read.
    pub source: &'a Utf8Path,
    pub may_download: bool,
    pub may_add_dependency: bool,
}

/// A fix, with what the user is told of it.
pub type Proposal = (Fix, String);

pub fn propose(failure: &Failure) -> Option<Proposal> {
    failure.symptoms.iter().find_map(|symptom| {
        let mut rules = TABLE.rules.iter().filter(|rule| rule.fits(failure.stage, symptom));
        let of_rules = || rules.find_map(|rule| failure.by_rule(rule, symptom));
        failure.module(symptom).or_else(of_rules).or_else(|| failure.library(symptom))
    })
}

impl Failure<'_> {
    /// A name that is not in the table is never installed, since anybody may have published a package under it.
    fn module(&self, symptom: &Symptom) -> Option<Proposal> {
        let module = symptom.subject.as_ref().filter(|_| symptom.line.contains("No module named"))?;
        let package = TABLE.modules.get(module)?;
        match self.stage {
            Stage::Build if !self.component.requires.contains(package) => Some((
                Fix { name: "build-requirement".into(), requires: vec![package.clone()], ..Fix::default() },
                format!("its build imports {module} and does not declare it, so it gets {package}"),
            )),
            Stage::Check if self.may_add_dependency && !self.component.wheel.requires.contains(package) => Some((
                Fix { name: "dependency".into(), dependencies: vec![package.clone()], ..Fix::default() },
                format!("it imports {module} and does not declare it, so its wheel now requires {package}"),
            )),
            _ => None,
        }
    }

    fn library(&self, symptom: &Symptom) -> Option<Proposal> {
        let name = symptom.provider.filter(|_| self.may_download && self.stage == Stage::Build)?.to_owned();
        if self.component.host.libraries.contains(&name) {
            return None;
        }
        // A compiler stops at the first missing header, so each of the others would cost another attempt.
        let together = &KNOWN.package[TORCH].extensions.included_libraries;
        let libraries =
            if self.component.extends_torch() && together.contains(&name) { together.clone() } else { vec![name] };
        let does = format!("it needs {}, which --provision downloads", libraries.join(", "));
        Some((Fix { name: "library".into(), libraries, ..Fix::default() }, does))
    }

    /// `None` if the rule would change nothing.
    fn by_rule(&self, rule: &Rule, symptom: &Symptom) -> Option<Proposal> {
        let lacks_file = |pattern: &table::Pattern| !files::below(self.source).any(|path| pattern.is_in(path.as_str()));
        if (rule.only_torch && !self.component.extends_torch()) || rule.only_with_file.as_ref().is_some_and(lacks_file)
        {
            return None;
        }
        let mut fix =
            Fix { name: rule.name.clone(), requires: rule.requires.clone(), env: rule.env.clone(), ..Fix::default() };
        fix.requires.retain(|line| !self.component.requires.contains(line));
        fix.env.retain(|name, _| !self.component.env.contains_key(name));
        fix.edits = edits::of(rule, symptom, self.source);

        let mut changed: Vec<_> = fix.edits.iter().map(|edit| edit.file.as_str()).collect();
        changed.dedup();
        changed.extend(fix.requires.iter().map(String::as_str));
        let does = match &changed[..] {
            [] if fix.env.is_empty() => return None,
            [] => rule.does.clone(),
            [first, second, _, _, ..] => format!("{} ({first}, {second} and {} more)", rule.does, changed.len() - 2),
            few => format!("{} ({})", rule.does, few.join(", ")),
        };
        Some((fix, does))
    }
}

#[cfg(test)]
#[path = "../../tests/unit/fix.rs"]
mod tests;
