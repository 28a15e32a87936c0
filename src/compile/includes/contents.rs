//! What matters in the text of one source or header.

use std::collections::BTreeSet;

use memchr::memmem;

use crate::model::digest::Digest;

/// The assembler reads these files itself, and no compiler lists them.
const ASSEMBLER_INCLUDES: [&str; 3] = [".incbin", ".include \"", ".include \\\""];
const CONDITIONS_AND_MACROS: &[&str] = &["if ", "if(", "if\t", "elif", "define"];

pub struct Contents {
    pub digest: Digest,
    pub has_pragma_once: bool,
    pub included_names: Vec<String>,
    pub unlisted_names: BTreeSet<String>,
    /// Whether a macro puts a name together for `__has_include`, which may then ask for any file.
    pub builds_names: bool,
    /// One item for each directive that makes the assembler read a file, with the file's name if it is spelt out.
    pub embedded: Vec<Option<String>>,
}

impl Contents {
    pub fn of(text: &[u8]) -> Self {
        let embeddings = ASSEMBLER_INCLUDES.iter().flat_map(|directive| memmem::find_iter(text, directive));
        let file_named_at = |start: usize| quoted_names(logical_line(&text[start..])).next().map(str::to_owned);
        Self {
            digest: Digest::of(text),
            has_pragma_once: memmem::find(text, b"pragma once").is_some(),
            included_names: directives(text, &["include"]).flat_map(quoted_names).map(str::to_owned).collect(),
            builds_names: directives(text, CONDITIONS_AND_MACROS).any(builds_name),
            unlisted_names: unlisted_names(text).map(str::to_owned).collect(),
            embedded: embeddings.map(file_named_at).collect(),
        }
    }
}

/// The names that a file's path does not reveal: those that start with `../`, and those that `__has_include` may be
/// asked for. Macros often stand for that operator or its operand, so every name in a condition or a macro counts.
fn unlisted_names(text: &[u8]) -> impl Iterator<Item = &str> {
    let upwards = ["\"../", "<../"].into_iter().flat_map(|start| memmem::find_iter(text, start));
    directives(text, CONDITIONS_AND_MACROS)
        .chain(upwards.map(|start| logical_line(&text[start..])))
        .flat_map(quoted_names)
}

/// The directives that start with one of `words`, without their `#`.
fn directives<'a>(text: &'a [u8], words: &[&str]) -> impl Iterator<Item = &'a [u8]> {
    let all = memchr::memchr_iter(b'#', text).map(|start| text[start + 1..].trim_ascii_start());
    all.filter(|rest| words.iter().any(|word| rest.starts_with(word.as_bytes()))).map(logical_line)
}

/// A macro with parameters may only pass one on whole. Elsewhere the operand must be spelt out.
fn builds_name(directive: &[u8]) -> bool {
    let Some(first) = memmem::find(directive, b"__has_include") else { return false };
    let has_parameters = directive.starts_with(b"define") && {
        let head = String::from_utf8_lossy(&directive[..first]);
        head.split_whitespace().nth(1).is_none_or(|name| name.contains('('))
    };
    let uses = String::from_utf8_lossy(&directive[first..]).replace("__has_include_next", "__has_include");
    let mut operands =
        uses.split("__has_include").filter_map(|rest| rest.trim_start().strip_prefix('(')?.split(')').next());
    operands.any(|operand| {
        if has_parameters { operand.contains(['<', '#', '(']) } else { !operand.trim_start().starts_with(['<', '"']) }
    })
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_built_unless_it_is_spelt_out_or_passed_on() {
        let cases = [
            ("#if defined(__has_include) && __has_include (<a.h>)", false),
            ("#define HAS_A __has_include_next(\"a.h\")", false),
            ("#define HAS(x) __has_include(x)", false),
            ("#define __has_include(...) 0", false),
            ("#define HAS(x) __has_include(<x.h>)", true),
            ("#define HAS(x) \\\n __has_include(#x)", true),
            ("#elif __has_include(<a.h>) || __has_include(NAME(a))", true),
            ("#if __has_include(NAME)", true),
        ];
        for (text, is_built) in cases {
            assert_eq!(Contents::of(text.as_bytes()).builds_names, is_built, "{text}");
        }
    }
}
