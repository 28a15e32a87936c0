//! All that the preprocessor's result depends on: the files that it read, and the files that it would find first today.
//!
//! A dependency file lists only what was found. So ninja and ccache both miss a new header that shadows an old one, or
//! that `__has_include` now sees. Which `#include` found a file is not recorded either. Therefore every ending of a
//! file's path counts as a name that was looked up, in every folder that could have been searched. That lists too much,
//! which can only cost a compile.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use camino::{Utf8Component, Utf8Path, Utf8PathBuf};
use memchr::memmem;

use super::command::CompilerCommand;
use super::options::Kind;
use crate::model::digest::Digest;
use crate::sys::{env, files};

const SEARCH_VARIABLES: [&str; 2] = ["C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"];
/// The compiler's other folders are known from the headers that it took from them.
const SYSTEM_FOLDERS: [&str; 2] = ["/usr/local/include", "/usr/include"];
/// The assembler reads these files itself, and no compiler lists them.
const ASSEMBLER_INCLUDES: [&str; 3] = [".incbin", ".include \"", ".include \\\""];

/// The state of a compile's sources and headers. Paths are as the compiler wrote them.
pub struct Includes {
    pub files: BTreeMap<Utf8PathBuf, Digest>,
    /// The folders that were searched, whether or not they exist.
    pub folders: Vec<Utf8PathBuf>,
    /// Changes whenever the compile could see other text. `None` if that cannot be known.
    pub digest: Option<Digest>,
}

impl Includes {
    /// `read` lists the files that the compiler read for this command, now or in an earlier run.
    pub fn of(command: &CompilerCommand, read: &BTreeSet<Utf8PathBuf>) -> Self {
        let (mut files, mut names, mut is_complete) = (BTreeMap::new(), Names::default(), true);
        for path in read {
            let Some(text) = path.is_file().then(|| std::fs::read(path).ok()).flatten() else {
                is_complete = false;
                continue;
            };
            for start in ASSEMBLER_INCLUDES.iter().flat_map(|directive| memmem::find_iter(&text, directive)) {
                is_complete = false;
                let embedded = quoted_names(logical_line(&text[start..])).next();
                files.extend(embedded.and_then(|name| Some((name.into(), Digest::of(std::fs::read(name).ok()?)))));
            }
            names.add_endings(path);
            unlisted_names(&text).for_each(|name| names.add(Utf8Path::new(name).iter()));
            files.insert(path.clone(), Digest::of(text));
        }

        let mut search = Search::default();
        let beside_includers = read.iter().map(|path| files::parent(path).to_owned());
        for folder in search_path(command).into_iter().chain(beside_includers).collect::<BTreeSet<_>>() {
            search.visit(&folder, &names);
        }
        // A compiler lists neither a project's own precompiled header nor what went into it.
        for path in &search.precompiled {
            files.insert(path.clone(), Digest::of(std::fs::read(path).unwrap_or_default()));
        }
        let contents = files.iter().flat_map(|(path, digest)| [path.as_str(), digest.as_str()]);
        let digest = Digest::of_parts(contents.chain(search.found.iter().map(|path| path.as_str())));
        Self { files, folders: search.listings.into_keys().collect(), digest: is_complete.then_some(digest) }
    }
}

fn search_path(command: &CompilerCommand) -> Vec<Utf8PathBuf> {
    let mut folders: Vec<_> = SYSTEM_FOLDERS.map(Utf8PathBuf::from).into();
    for argument in
        command.unwrapped().filter(|argument| argument.kind == Kind::Include || argument.option == "-idirafter")
    {
        let path = Utf8PathBuf::from(&*argument.value.to_string_lossy());
        match argument.option {
            "-include" => folders.extend([Utf8PathBuf::new(), files::parent(&path).to_owned()]),
            _ => folders.push(path),
        }
    }
    for list in SEARCH_VARIABLES.into_iter().filter_map(env::var).chain(command.cpath.clone()) {
        folders.extend(list.split(':').map(Utf8PathBuf::from));
    }
    folders
}

/// The names that a file's path does not reveal: those that start with `../`, and those that `__has_include` may be
/// asked for. Macros often stand for that operator or its operand, so every name in a condition or a macro counts.
fn unlisted_names(text: &[u8]) -> impl Iterator<Item = &str> {
    let directives = memchr::memchr_iter(b'#', text).map(|start| text[start + 1..].trim_ascii_start());
    let may_name = directives
        .filter(|rest| [&b"if "[..], b"if(", b"if\t", b"elif", b"define"].iter().any(|word| rest.starts_with(word)));
    let upwards = memmem::find_iter(text, "\"../").map(|start| &text[start..]);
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

/// Header names, as a tree of their path components.
#[derive(Default)]
struct Names {
    is_name: bool,
    below: HashMap<String, Self>,
}

impl Names {
    fn add<'a>(&mut self, parts: impl Iterator<Item = &'a str>) {
        parts.fold(self, |names, part| names.below.entry(part.to_owned()).or_default()).is_name = true;
    }

    fn add_endings(&mut self, path: &Utf8Path) {
        let plain = path.components().rev().take_while(|part| matches!(part, Utf8Component::Normal(_)));
        let reversed: Vec<_> = plain.map(|part| part.as_str()).collect();
        (1..=reversed.len()).for_each(|length| self.add(reversed[..length].iter().rev().copied()));
    }
}

/// Reads each folder once, which is far cheaper than asking for each name in each folder.
#[derive(Default)]
struct Search {
    listings: HashMap<Utf8PathBuf, Rc<[String]>>,
    found: BTreeSet<Utf8PathBuf>,
    precompiled: Vec<Utf8PathBuf>,
}

impl Search {
    fn visit(&mut self, folder: &Utf8Path, names: &Names) {
        for entry in self.list(folder).iter().map(String::as_str).chain([".."]) {
            let Some(inner) = names.below.get(entry) else { continue };
            let path = folder.join(entry);
            if !inner.below.is_empty() {
                self.visit(&path, inner);
            }
            if inner.is_name {
                self.found.insert(path);
            }
        }
    }

    fn list(&mut self, folder: &Utf8Path) -> Rc<[String]> {
        let listing = self.listings.entry(folder.to_owned()).or_insert_with(|| {
            let names = files::names_in(&Utf8Path::new(".").join(folder));
            let precompiled =
                names.iter().filter(|name| matches!(Utf8Path::new(name).extension(), Some("gch" | "pch")));
            self.precompiled.extend(precompiled.map(|name| folder.join(name)));
            names.into()
        });
        Rc::clone(listing)
    }
}
