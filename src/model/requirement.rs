//! The one reader of requirement lines, as pip takes them on its command line and in its files.
//!
//! It splits a line and validates little: real packages have lines such as `torch>=2.1.0+cu118`, which PEP 508 forbids.

use camino::Utf8PathBuf;
use pep508_rs::MarkerTree;

use super::component::{fits_name, is_name, normalise};
use super::source::Url;

#[derive(Debug, PartialEq, Eq)]
pub enum Line<'a> {
    /// `-r` or `-c`, with the path of another file.
    File {
        option: &'a str,
        path: &'a str,
    },
    FindLinks(&'a str),
    Editable(&'a str),
    Option {
        option: &'a str,
        value: Option<&'a str>,
    },
    Package(Requirement<'a>),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Requirement<'a> {
    /// The normalised name. A bare path or URL has none.
    pub name: Option<String>,
    /// The names between the brackets, as they were written.
    pub extras: Option<&'a str>,
    pub from: Supplier<'a>,
    pub marker: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Supplier<'a> {
    /// The package index, with version specifiers that may be empty.
    Index(&'a str),
    /// A path or a URL.
    Place(&'a str),
}

/// The lines of a requirements file, with continuations joined and without comments or empty lines.
pub fn lines(file: &[u8]) -> Vec<String> {
    let text = encoding_rs::UTF_8.decode(file).0.replace("\r\n", "\n");
    // Comments go first, so that one which ends in a backslash does not swallow the next line.
    let code = |line| if str::starts_with(line, '#') { "" } else { before_any(line, &[" #", "\t#"]) };
    let joined = (text.split(['\n', '\r']).map(|line| code(line).trim_end()).collect::<Vec<_>>().join("\n") + "\n")
        .replace("\\\n", "");
    joined.lines().map(str::trim).filter(|line| !line.is_empty()).map(str::to_owned).collect()
}

/// A line as it may be printed: without the credentials and the query of any URL in it.
pub fn redacted(line: &str) -> String {
    let shown = |word: &str| if word.contains("://") { Url::new(word).to_string() } else { word.to_owned() };
    line.split(' ').map(shown).collect::<Vec<_>>().join(" ")
}

/// The normalised name of the package that a line asks for.
pub fn package_of(line: &str) -> Option<String> {
    Requirement::parse(line).name
}

pub fn file_url_path(text: &str) -> Option<Utf8PathBuf> {
    url::Url::parse(text).ok().filter(|url| url.scheme() == "file")?.to_file_path().ok()?.try_into().ok()
}

impl<'a> Line<'a> {
    pub fn parse(line: &'a str) -> Self {
        let line = line.trim();
        if !line.starts_with('-') {
            return Self::Package(Requirement::parse(line));
        }
        let end = if line.starts_with("--") { line.find([' ', '\t', '=']) } else { Some(2) };
        let (option, value) = end.and_then(|end| line.split_at_checked(end)).unwrap_or((line, ""));
        match (option, value.trim_start_matches([' ', '\t', '='])) {
            (_, "") => Self::Option { option, value: None },
            ("-r" | "--requirement" | "-c" | "--constraint", path) if !path.contains("://") => {
                Self::File { option, path }
            }
            ("-f" | "--find-links", place) => Self::FindLinks(place),
            ("-e" | "--editable", place) => Self::Editable(place),
            (_, value) => Self::Option { option, value: Some(value) },
        }
    }
}

impl<'a> Requirement<'a> {
    pub fn parse(line: &'a str) -> Self {
        let line = before_any(line, &[" --hash", " --config-settings"]).trim();
        let (line, marker) = match line.rsplit_once(';') {
            Some((before, marker)) if marker.parse::<MarkerTree>().is_ok() => (before.trim_end(), Some(marker.trim())),
            _ => (line, None),
        };
        let (name, rest) = line.split_at(line.find(|c| !fits_name(c)).unwrap_or(line.len()));
        let bracketed = rest.trim_start().strip_prefix('[').and_then(|rest| rest.split_once(']'));
        let (extras, rest) = bracketed.map_or((None, rest.trim()), |(extras, rest)| (Some(extras), rest.trim()));
        // `folder@v1` and `git@host:path` are places too, and name no package.
        let from = match rest.strip_prefix('@').map(str::trim) {
            Some(place) if place.contains("://") || place.starts_with(['.', '/']) => Some(Supplier::Place(place)),
            _ if rest.is_empty() || rest.starts_with(['<', '>', '=', '!', '~', '(']) => {
                Some(Supplier::Index(rest.trim_matches(['(', ')'])))
            }
            _ => None,
        };
        match from {
            Some(from) if is_name(name) => Self { name: Some(normalise(name)), extras, from, marker },
            _ => Self::of_place(line, marker),
        }
    }

    fn of_place(line: &'a str, marker: Option<&'a str>) -> Self {
        let (place, extras) = match line.strip_suffix(']').and_then(|line| line.rsplit_once('[')) {
            Some((path, extras)) if extras.split(',').map(str::trim).all(is_name) => (path, Some(extras)),
            _ => (line, None),
        };
        Self { name: None, extras, from: Supplier::Place(place), marker }
    }

    /// A requirement with no marker has one that is always true.
    pub fn condition(&self) -> MarkerTree {
        self.marker.and_then(|marker| marker.parse().ok()).unwrap_or_default()
    }

    /// The file or folder of this host that it names.
    pub fn path(&self) -> Option<Utf8PathBuf> {
        let Supplier::Place(place) = self.from else { return None };
        if place.starts_with(['.', '/']) { Some(place.into()) } else { file_url_path(place.trim_start_matches("git+")) }
    }
}

fn before_any<'a>(text: &'a str, ends: &[&str]) -> &'a str {
    &text[..ends.iter().filter_map(|end| text.find(end)).min().unwrap_or(text.len())]
}

#[cfg(test)]
mod tests {
    use super::Supplier::{Index, Place};
    use super::*;

    #[test]
    fn a_requirement_is_split_into_its_parts() {
        let cases = [
            ("Flash_Attn", Some("flash-attn"), None, Index(""), None),
            ("torch>=2.1.0+cu118 --hash=sha256:0", Some("torch"), None, Index(">=2.1.0+cu118"), None),
            ("a [x, y] (<2) ; os_name == 'nt'", Some("a"), Some("x, y"), Index("<2"), Some("os_name == 'nt'")),
            ("a[x] @ git+https://u@h/a;b@v1", Some("a"), Some("x"), Place("git+https://u@h/a;b@v1"), None),
            ("git+https://h/a.git", None, None, Place("git+https://h/a.git"), None),
            ("git@h:a/b", None, None, Place("git@h:a/b"), None),
            (".[dev]", None, Some("dev"), Place("."), None),
        ];
        for (line, name, extras, from, marker) in cases {
            assert_eq!(Requirement::parse(line), Requirement { name: name.map(str::to_owned), extras, from, marker });
        }
    }

    #[test]
    fn a_file_is_read_however_it_was_saved() {
        let lines = lines(b"\xef\xbb\xbf# C:\\mine\\\r\n-rmore.txt\t# why\r\n--editable=\\\r\n  ./a\r\n--pre");
        let expected = [
            Line::File { option: "-r", path: "more.txt" },
            Line::Editable("./a"),
            Line::Option { option: "--pre", value: None },
        ];
        assert_eq!(lines.iter().map(|line| Line::parse(line)).collect::<Vec<_>>(), expected);
    }
}
