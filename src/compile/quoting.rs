//! Splits the text of an options file or a variable into arguments, as nvcc does. Other compilers follow the shell.

/// The arguments in a variable such as `NVCC_APPEND_FLAGS`. They keep their quotes and backslashes.
pub fn nvcc_variable(text: &str) -> Vec<String> {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let ends_word = |c: char| {
        let is_literal = is_escaped;
        is_escaped = c == '\\' && !is_literal;
        is_quoted ^= c == '"' && !is_literal;
        c.is_ascii_whitespace() && !is_quoted && !is_literal
    };
    text.split(ends_word).filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

/// The arguments in an `--options-file`, as they would be given on the command line. nvcc unquotes them twice.
pub fn nvcc_file(text: &str) -> Vec<String> {
    nvcc_variable(text).iter().map(|word| unquote(&unquote(word, false), true)).collect()
}

/// On the command line, `\,` still stands for a comma that does not separate two values.
fn unquote(word: &str, keeps_commas_escaped: bool) -> String {
    let (mut plain, mut rest) = (String::new(), word.chars().peekable());
    while let Some(c) = rest.next() {
        match c {
            '"' => {}
            '\\' if !(keeps_commas_escaped && rest.peek() == Some(&',')) => plain.extend(rest.next()),
            _ => plain.push(c),
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_those_that_nvcc_reads() {
        let cases: [(&str, &[&str]); 6] = [
            ("-c\r\n\t\"-DA=a b\" #", &["-c", "-DA=a b", "#"]),
            (r"-DA='c' -Ia\ b", &["-DA='c'", "-Ia b"]),
            (r#"-DA=\"x\""#, &["-DA=x"]),
            (r#"-DA=\\\"x\\\""#, &["-DA=\"x\""]),
            (r"-DA=a\,b", &["-DA=a,b"]),
            (r"-DA=a\\,b", &[r"-DA=a\,b"]),
        ];
        for (text, expected) in cases {
            assert_eq!(nvcc_file(text), expected, "{text}");
        }
        assert_eq!(nvcc_variable(r#" -DA="x  y" -c"#), [r#"-DA="x  y""#, "-c"]);
    }
}
