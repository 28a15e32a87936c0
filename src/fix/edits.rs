//! Turns a rule's patterns into plain edits of one source, so that the record shows each change as it is.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use camino::{Utf8Path, Utf8PathBuf};
use regex::bytes::NoExpand;

use super::table::{Pattern, Replacement, Rule, TABLE};
use crate::error::Symptom;
use crate::model::source::Edit;
use crate::sys::files;

/// What must stay in front of a new `#include`: a byte order mark, and the macros that configure headers.
static PREAMBLE: LazyLock<Pattern> = LazyLock::new(|| {
    let pattern =
        r"\A(?:\xEF\xBB\xBF)?(?:(?:\s|//.*|/\*(?s:.)*?\*/|#\s*pragma.*)*#\s*(?:define|undef)(?:.*\\\r?\n)*.*\n)*";
    pattern.to_owned().try_into().expect("this pattern is valid")
});
/// The file in a compiler's message.
static PLACE: LazyLock<Pattern> =
    LazyLock::new(|| r"([^\s:(]+)[:(][0-9]+".to_owned().try_into().expect("this pattern is valid"));

/// A file, with the edits so far applied to its text.
struct File {
    path: Utf8PathBuf,
    text: Vec<u8>,
    edits: Vec<Edit>,
}

pub fn of(rule: &Rule, symptom: &Symptom, source: &Utf8Path) -> Vec<Edit> {
    let of_error = if rule.includes.is_empty() || rule.files.is_some() { None } else { file_of(symptom, source) };
    let kinds: Vec<_> = rule.edits.iter().map(|replacement| &replacement.files).chain(&rule.files).collect();
    let is_wanted = |path: &Utf8PathBuf| of_error.as_ref() == Some(path) || kinds.iter().any(|kind| is_of(kind, path));
    let read =
        |path: Utf8PathBuf| Some(File { text: std::fs::read(source.join(&path)).ok()?, path, edits: Vec::new() });
    let mut all: Vec<_> = paths_in(source).filter(is_wanted).filter_map(read).collect();
    all.sort_by(|one, other| one.path.cmp(&other.path));

    for replacement in &rule.edits {
        if replacement.unless.as_ref().is_none_or(|sign| !all.iter().any(|file| sign.is_in(&file.text))) {
            all.iter_mut()
                .filter(|file| is_of(&replacement.files, &file.path))
                .for_each(|file| file.replace(replacement));
        }
    }
    for file in &mut all {
        let needed = rule.includes.iter().filter(|(header, names)| match &rule.files {
            Some(_) => names.is_in(&file.text) && !is_part_of_library(&file.path, header),
            None => names.is(symptom.subject.as_deref().unwrap_or_default()),
        });
        let headers: Vec<_> = needed.map(|(header, _)| header.as_str()).collect();
        file.include(&headers, rule.condition.as_deref());
    }
    all.into_iter().flat_map(|file| file.edits).collect()
}

fn paths_in(source: &Utf8Path) -> impl Iterator<Item = Utf8PathBuf> {
    let real = files::below(source).filter(|path| !path.is_symlink());
    real.filter_map(move |path| Some(path.strip_prefix(source).ok()?.to_owned()))
}

fn is_of(kind: &str, path: &Utf8Path) -> bool {
    TABLE.files[kind].is_in(path.as_str())
}

/// A vendored copy of the library itself knows what it includes.
fn is_part_of_library(path: &Utf8Path, header: &str) -> bool {
    path.iter().any(|folder| header.split('/').next() == Some(folder))
}

/// A compiler names it from the build folder, or by a path in the build tree. The file that shares most of its end is meant.
fn file_of(symptom: &Symptom, source: &Utf8Path) -> Option<Utf8PathBuf> {
    let named = String::from_utf8_lossy(&PLACE.0.captures(symptom.line.as_bytes())?[1]).into_owned();
    let named = Utf8Path::new(named.rsplit("../").next()?);
    let fits = |path: &Utf8PathBuf| named.ends_with(path) || path.ends_with(named);
    paths_in(source).filter(fits).max_by_key(|path| path.as_str().len().min(named.as_str().len()))
}

impl File {
    /// Each edit starts at the start of its line, so that it cannot also match inside a string or a comment.
    fn replace(&mut self, Replacement { files, find, replace, only_with, .. }: &Replacement) {
        if only_with.as_ref().is_some_and(|sign| !sign.is_in(&self.text)) {
            return;
        }
        let literals = TABLE.literals.get(files).into_iter().flat_map(|pattern| pattern.0.find_iter(&self.text));
        let literals: Vec<_> = literals.map(|found| found.range()).collect();
        let mut changes = BTreeSet::new();
        for found in find.0.captures_iter(&self.text) {
            let place = found.get(0).expect("the whole match is there").range();
            let line = memchr::memrchr(b'\n', &self.text[..place.start]).map_or(0, |end| end + 1);
            let (old, mut new) = (self.text[line..place.end].to_vec(), self.text[line..place.start].to_vec());
            found.expand(replace.as_bytes(), &mut new);
            if !literals.iter().any(|literal| literal.contains(&place.start)) {
                changes.extend(String::from_utf8(old).ok().zip(String::from_utf8(new).ok()));
            }
        }
        // A later match of a line sorts after an earlier one, and must be replaced while the line's start is as it was.
        for (old, new) in changes.into_iter().rev() {
            let edge = if old.ends_with(|c: char| c.is_ascii_alphanumeric() || c == '_') { r"\b" } else { "" };
            self.edit(format!("(?m)^{}{edge}", regex::escape(&old)), new);
        }
    }

    fn include(&mut self, headers: &[&str], condition: Option<&str>) {
        let lines = headers.iter().map(|header| format!("#include <{header}>\n"));
        let lines: String =
            lines.filter(|line| memchr::memmem::find(&self.text, line.trim().as_bytes()).is_none()).collect();
        let preamble = PREAMBLE.0.find(&self.text).and_then(|found| String::from_utf8(found.as_bytes().to_vec()).ok());
        if let Some(preamble) = preamble.filter(|_| !lines.is_empty()) {
            let lines = condition.map_or(lines.clone(), |condition| format!("#if {condition}\n{lines}#endif\n"));
            self.edit(format!(r"\A{}", regex::escape(&preamble)), preamble + &lines);
        }
    }

    fn edit(&mut self, find: String, replace: String) {
        let edit = Edit { file: self.path.clone(), find, is_pattern: true, replace, is_optional: true };
        if let Some(matcher) = edit.matcher().ok().filter(|matcher| matcher.is_match(&self.text)) {
            self.text = matcher.replace_all(&self.text, NoExpand(edit.replace.as_bytes())).into_owned();
            self.edits.push(edit);
        }
    }
}
