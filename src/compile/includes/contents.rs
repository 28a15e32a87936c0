//! What matters in the text of one source or header.

use std::collections::BTreeSet;

use memchr::memmem;

use super::macros::Calls;
use crate::model::digest::Digest;

/// The assembler reads these files itself, and no compiler lists them.
const ASSEMBLER_INCLUDES: [&str; 3] = [".incbin", ".include \"", ".include \\\""];

pub struct Contents {
    pub digest: Digest,
    pub has_pragma_once: bool,
    pub included_names: Vec<String>,
    /// The names that a file's path does not reveal: those that start with `../`, and those that `__has_include` may be
    /// asked for. Macros often stand for that operator or its operand, so every name in a condition or a macro counts.
    pub unlisted_names: BTreeSet<String>,
    pub calls: Calls,
    /// One item for each directive that makes the assembler read a file, with the file's name if it is spelt out.
    pub embedded: Vec<Option<String>>,
}

impl Contents {
    pub fn of(text: &[u8]) -> Self {
        let lines_from = |mark: &'static str| memmem::find_iter(text, mark).map(|start| logical_line(&text[start..]));
        let names = |line| quoted_names(line).map(str::to_owned);
        let mut contents = Self {
            digest: Digest::of(text),
            has_pragma_once: memmem::find(text, b"_Pragma(\"once\")").is_some(),
            included_names: Vec::new(),
            unlisted_names: ["\"../", "<../"].into_iter().flat_map(lines_from).flat_map(names).collect(),
            calls: Calls::default(),
            embedded: ASSEMBLER_INCLUDES.into_iter().flat_map(lines_from).map(|line| names(line).next()).collect(),
        };
        for start in memchr::memchr_iter(b'#', text) {
            let directive = text[start + 1..].trim_ascii_start();
            let length = directive.iter().take_while(|byte| byte.is_ascii_lowercase()).count();
            match &directive[..length] {
                b"include" => contents.included_names.extend(names(logical_line(directive))),
                b"pragma" => contents.has_pragma_once |= directive[length..].trim_ascii_start().starts_with(b"once"),
                b"if" | b"elif" | b"define" => {
                    let line = logical_line(directive);
                    contents.unlisted_names.extend(names(line));
                    contents.calls.add(&String::from_utf8_lossy(line));
                }
                _ => {}
            }
        }
        contents
    }
}

/// The start of `text`, up to the first line end that has no backslash before it.
fn logical_line(text: &[u8]) -> &[u8] {
    let end = memchr::memchr_iter(b'\n', text).find(|end| !text[..*end].trim_ascii_end().ends_with(b"\\"));
    &text[..end.unwrap_or(text.len())]
}

/// What stands in quotes or angle brackets, and could be a file's name.
fn quoted_names(line: &[u8]) -> impl Iterator<Item = &str> {
    let name_at = |start: usize| {
        let length = line[start..].iter().position(|byte| !byte.is_ascii_alphanumeric() && !b"_-+./".contains(byte))?;
        std::str::from_utf8(&line[start..start + length])
            .ok()
            .filter(|_| length > 0 && b">\"\\".contains(&line[start + length]))
    };
    memchr::memchr2_iter(b'<', b'"', line).filter_map(move |mark| name_at(mark + 1))
}
