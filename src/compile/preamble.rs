//! The directives with which a source file starts, as a header of their own.

use std::path::Path;
use std::sync::LazyLock;

use regex::{Captures, Regex};

pub struct Preamble {
    pub text: String,
    /// In the source, up to the end of a line.
    pub length: usize,
}

impl Preamble {
    /// `None` if the file includes nothing before its first code.
    pub fn of(source: &Path) -> Option<Self> {
        static QUOTED: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"(?m)^([ \t]*#[ \t]*include[ \t]*)"([^"]+)""#).expect("this pattern is valid")
        });
        let text = std::fs::read_to_string(source).ok()?;
        let length = length(&text)?;
        // The header is in another folder than the source.
        let with_full_path = |found: &Captures| {
            let beside = source.with_file_name(&found[2]);
            if beside.is_file() { format!("{}\"{}\"", &found[1], beside.display()) } else { found[0].to_owned() }
        };
        let directives = QUOTED.replace_all(&text[..length], with_full_path);
        Some(Self { text: format!("#line 1 {:?}\n{directives}", source.to_str()?), length })
    }
}

/// It ends with the last `#include` or `#endif` that is in no condition, so that editing a macro after those costs nothing.
fn length(text: &str) -> Option<usize> {
    static PIECE: LazyLock<Regex> = LazyLock::new(|| {
        let (comment, line_end) = (r"/\*(?s:.*?)\*/", r"\\\r?\n");
        let pattern = format!(r"^(?:[ \t\r\n]+|//[^\n]*|{comment}|#[ \t]*([a-z]+)(?:{comment}|{line_end}|[^\n])*\n)");
        Regex::new(&pattern).expect("this pattern is valid")
    });
    let (mut offset, mut depth, mut length) = (0, 0_usize, None);
    while let Some(piece) = PIECE.captures(&text[offset..]) {
        offset += piece[0].len();
        let directive = piece.get(1).map_or("", |name| name.as_str());
        match directive {
            "if" | "ifdef" | "ifndef" => depth += 1,
            "endif" => depth = depth.checked_sub(1)?,
            _ => {}
        }
        if depth == 0 && matches!(directive, "include" | "endif") {
            length = Some(offset);
        }
    }
    length
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_ends_before_code_and_outside_conditions() {
        let cases = [
            ("/* a\n */ // b\n#include <a>\r\n", "#define N 1\nint x;\n#include <b>\n"),
            ("#define A \\\n 1\n#if A\n#include <a> /* x\ny */\n#endif\n", "\nint x;\n"),
            ("#include <a>\n", "#ifdef A\n#include <b>\nint x;\n#endif\n"),
        ];
        for (preamble, rest) in cases {
            assert_eq!(super::length(&format!("{preamble}{rest}")), Some(preamble.len()), "{preamble}");
        }
        assert_eq!(super::length("int x;\n#include <a>\n"), None);
    }
}
