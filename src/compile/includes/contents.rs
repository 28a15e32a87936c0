//! What matters in the text of one source or header.

use std::collections::BTreeSet;

use memchr::memmem;

use crate::model::digest::Digest;

/// The assembler reads these files itself, and no compiler lists them.
const ASSEMBLER_INCLUDES: [&str; 3] = [".incbin", ".include \"", ".include \\\""];

pub struct Contents {
    pub digest: Digest,
    pub has_pragma_once: bool,
    pub unlisted_names: BTreeSet<String>,
    /// One item for each directive that makes the assembler read a file, with the file's name if it is spelt out.
    pub embedded: Vec<Option<String>>,
}

impl Contents {
    pub fn of(text: &[u8]) -> Self {
        let directives = ASSEMBLER_INCLUDES.iter().flat_map(|directive| memmem::find_iter(text, directive));
        let file_named_at = |start: usize| quoted_names(logical_line(&text[start..])).next().map(str::to_owned);
        Self {
            digest: Digest::of(text),
            has_pragma_once: memmem::find(text, b"pragma once").is_some(),
            unlisted_names: unlisted_names(text).map(str::to_owned).collect(),
            embedded: directives.map(file_named_at).collect(),
        }
    }
}

/// The names that a file's path does not reveal: those that start with `../`, and those that `__has_include` may be
/// asked for. Macros often stand for that operator or its operand, so every name in a condition or a macro counts.
fn unlisted_names(text: &[u8]) -> impl Iterator<Item = &str> {
    let directives = memchr::memchr_iter(b'#', text).map(|start| text[start + 1..].trim_ascii_start());
    let may_name = directives
        .filter(|rest| [&b"if "[..], b"if(", b"if\t", b"elif", b"define"].iter().any(|word| rest.starts_with(word)));
    let upwards =
        ["\"../", "<../"].into_iter().flat_map(|start| memmem::find_iter(text, start)).map(|start| &text[start..]);
    may_name.chain(upwards).flat_map(|rest| quoted_names(logical_line(rest)))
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
