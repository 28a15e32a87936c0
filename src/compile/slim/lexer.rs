//! Splits preprocessed C++ into tokens, and pairs its brackets.

use std::ops::Range;

/// Only these need to be told from their first character.
const LONG_PUNCTUATORS: [&str; 10] = ["...", "::", "->", "<<", "<=", ">=", "==", "!=", "&&", "||"];
const RAW_STRING_PREFIXES: [&str; 5] = ["R", "LR", "uR", "UR", "u8R"];

struct Token<'a> {
    text: &'a str,
    offset: u32,
    /// For an opening bracket, the position of the closing one. For any other token, its own.
    last: u32,
}

/// A line marker or a pragma.
pub struct Directive<'a> {
    pub text: &'a str,
    pub offset: usize,
    /// The position of the token that follows it.
    pub before: usize,
}

/// A translation unit. A *position* is the index of one of its tokens.
pub struct Tokens<'a> {
    pub source: &'a str,
    pub directives: Vec<Directive<'a>>,
    list: Vec<Token<'a>>,
}

impl<'a> Tokens<'a> {
    /// `None` if a literal or a bracket is not closed.
    pub fn new(source: &'a str) -> Option<Self> {
        let (mut list, mut directives, mut open) = (Vec::<Token>::new(), Vec::new(), Vec::new());
        let mut rest = source.trim_ascii_start();
        while !rest.is_empty() {
            let (offset, position) = (source.len() - rest.len(), list.len());
            let (text, after) = rest.split_at_checked(length_of_first(rest)?)?;
            rest = after.trim_ascii_start();
            let own = u32::try_from(position).ok()?;
            match text.as_bytes() {
                [b'#', ..] => {
                    directives.push(Directive { text, offset, before: position });
                    continue;
                }
                [b'/', b'/' | b'*', ..] => continue,
                b"(" | b"[" | b"{" => open.push(position),
                b")" | b"]" | b"}" => list[open.pop()?].last = own,
                _ => {}
            }
            list.push(Token { text, offset: offset.try_into().ok()?, last: own });
        }
        open.is_empty().then_some(Self { source, directives, list })
    }

    pub fn len(&self) -> usize {
        self.list.len()
    }

    /// Empty past the end.
    pub fn text(&self, position: usize) -> &'a str {
        self.list.get(position).map_or("", |token| token.text)
    }

    /// The token that stands `distance` before `position`. Empty before the start.
    pub fn before(&self, position: usize, distance: usize) -> &'a str {
        position.checked_sub(distance).map_or("", |position| self.text(position))
    }

    /// Whether it is an identifier or a keyword.
    pub fn is_word(&self, position: usize) -> bool {
        self.text(position).bytes().next().is_some_and(|first| is_in_word(first) && !first.is_ascii_digit())
    }

    pub fn contains(&self, mut range: Range<usize>, words: &[&str]) -> bool {
        range.any(|position| words.contains(&self.text(position)))
    }

    /// Where a range of at least one token is in the source.
    pub fn bytes(&self, range: &Range<usize>) -> Range<usize> {
        let last = &self.list[range.end - 1];
        self.list[range.start].offset as usize..last.offset as usize + last.text.len()
    }

    /// The position after a token, or after the whole group that it opens.
    pub fn after(&self, position: usize) -> usize {
        self.list.get(position).map_or(position, |token| token.last as usize) + 1
    }

    /// The position after a word and its template arguments. A `<` that is never closed is a comparison.
    pub fn after_arguments(&self, word: usize) -> usize {
        if self.text(word + 1) != "<" {
            return word + 1;
        }
        let (mut position, mut depth) = (word + 2, 1);
        while depth > 0 {
            match self.text(position) {
                "<" if self.is_word(position - 1) => depth += 1,
                ">" => depth -= 1,
                ";" | ")" | "]" | "}" | "" => return word + 1,
                _ => {}
            }
            position = self.after(position);
        }
        position
    }

    /// The positions from `start` on that are in no brackets and in no template's arguments.
    pub fn outermost(&self, start: usize) -> impl Iterator<Item = usize> + Clone {
        let next = |position: &usize| {
            Some(if self.is_word(*position) { self.after_arguments(*position) } else { self.after(*position) })
        };
        std::iter::successors(Some(start), next)
            .take_while(|position| !matches!(self.text(*position), ")" | "]" | "}" | ""))
    }

    /// The [outermost](Self::outermost) positions in `range`.
    pub fn outermost_in(&self, Range { start, end }: Range<usize>) -> impl Iterator<Item = usize> + Clone {
        self.outermost(start).take_while(move |position| *position < end)
    }

    /// The first of the [outermost](Self::outermost) positions that has one of `texts`.
    pub fn find(&self, start: usize, texts: &[&str]) -> Option<usize> {
        self.outermost(start).find(|position| texts.contains(&self.text(*position)))
    }
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'\\' | 0x80..)
}

/// The length of the token, directive or comment with which `text` starts.
fn length_of_first(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    let past = |end: &str| text.find(end).map(|start| start + end.len());
    match bytes {
        [b'#', ..] | [b'/', b'/', ..] => Some(text.find('\n').unwrap_or(text.len())),
        [b'/', b'*', ..] => past("*/"),
        [quote @ (b'"' | b'\''), ..] => {
            let mut end = 1;
            while bytes.get(end)? != quote {
                end += if bytes[end] == b'\\' { 2 } else { 1 };
            }
            Some(end + 1)
        }
        [b'0'..=b'9', ..] => bytes.iter().position(|byte| !byte.is_ascii_alphanumeric() && !b".'".contains(byte)),
        [first, ..] if is_in_word(*first) => {
            let (word, rest) = text.split_at(bytes.iter().position(|byte| !is_in_word(*byte)).unwrap_or(text.len()));
            match rest.strip_prefix('"') {
                Some(raw) if RAW_STRING_PREFIXES.contains(&word) => past(&format!("){}\"", raw.split_once('(')?.0)),
                _ => Some(word.len()),
            }
        }
        [_, b'.' | b':' | b'>' | b'<' | b'=' | b'&' | b'|', ..] => {
            Some(LONG_PUNCTUATORS.iter().find(|long| text.starts_with(**long)).map_or(1, |long| long.len()))
        }
        _ => Some(1),
    }
}
