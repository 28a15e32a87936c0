//! Writes a unit again without some of its parts. Every other token stays on its line.

use std::borrow::Cow;
use std::ops::Range;

use rustc_hash::FxHashSet;

use super::lexer::{Directive, Tokens};

/// Pragmas that apply to the next declaration alone.
const FOR_NEXT_DECLARATION: [&str; 3] = ["nv_exec_check_disable", "hd_warning_disable", "omp declare simd"];
/// Words of the pragmas whose effect outlasts the declaration that holds them.
const LASTING: [&str; 4] = ["diag", "pack", "visibility", "system_header"];

/// `dropped` holds ranges of positions, in order.
pub fn without(tokens: &Tokens, dropped: &[Range<usize>]) -> String {
    let mut text = String::with_capacity(tokens.source.len() / 2);
    let mut done = 0;
    let mut cut = |bytes: Range<usize>| {
        text.push_str(&tokens.source[done..bytes.start]);
        text.extend(tokens.source[bytes.clone()].matches('\n'));
        done = bytes.end;
    };
    for range in dropped {
        let Range { mut start, end } = tokens.bytes(range);
        let first = tokens.directives.partition_point(|directive| directive.before < range.start);
        for Directive { text, offset, before } in
            tokens.directives[first..].iter().take_while(|next| next.before < range.end)
        {
            let has = |words: &[&str]| words.iter().any(|word| text.contains(word));
            let is_marker = text.starts_with("# ");
            if *before == range.start {
                if !is_marker && has(&FOR_NEXT_DECLARATION) {
                    cut(*offset..offset + text.len());
                }
            } else if is_marker || has(&LASTING) {
                cut(start..*offset);
                start = offset + text.len();
            }
        }
        cut(start..end);
    }
    text + &tokens.source[done..]
}

/// Takes out the definitions that `-dD` has listed. `None` if a pragma has one of those macros.
///
/// clang expands such a macro only when it compiles the pragma, and by then would know it no more.
pub fn without_macros(text: &str) -> Option<Cow<'_, str>> {
    if memchr::memmem::find(text.as_bytes(), b"\n#define ").is_none() {
        return Some(text.into());
    }
    let words = |line| str::split(line, |letter: char| !letter.is_alphanumeric() && letter != '_');
    let (mut macros, mut rest) = (FxHashSet::default(), String::with_capacity(text.len()));
    let mut done = 0;
    for directive in Tokens::new(text)?.directives {
        if let Some(pragma) = directive.text.strip_prefix("#pragma ") {
            // What is in quotes is no macro.
            if pragma.split('"').step_by(2).flat_map(words).skip(1).any(|word| macros.contains(word)) {
                return None;
            }
        } else if let Some(name) = ["#define ", "#undef "].iter().find_map(|start| directive.text.strip_prefix(start)) {
            macros.extend(words(name).next());
            rest.push_str(&text[done..directive.offset]);
            done = directive.offset + directive.text.len();
        }
    }
    Some((rest + &text[done..]).into())
}
