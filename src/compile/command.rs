//! A compiler's command line, parsed once. Every rewrite works on this type, and what no rewrite touches is printed
//! exactly as it was written.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Component, Path, PathBuf};

use camino::Utf8PathBuf;

use super::options::{self, Form, Kind};
use super::quoting;
use crate::model::compiler::Role;
use crate::model::job::{Work, name_in_job};
use crate::sys::{env, files};

/// Parts of the paths at which build systems try a compiler out.
const PROBE_MARKS: &[&str] = &["/CMakeScratch/", "/CMakeTmp/", "/CompilerId", "/meson-private/", "/conftest."];
/// A response file may name others, and so itself.
const DEEPEST_RESPONSE_FILE: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Host,
    Hip,
    Cuda,
}

/// One option with its value, or one other word.
#[derive(Clone, Debug)]
pub struct Argument {
    pub kind: Kind,
    /// The spelling from the table. For a word that is not in the table it is empty, and the value is the word.
    pub option: &'static str,
    pub value: OsString,
    /// Whether the value is a word of its own.
    pub is_separate: bool,
    /// What a response file holds. The compiler reads the file itself, so changing these has no effect.
    pub contents: Vec<Self>,
}

impl Argument {
    pub fn words(&self) -> Vec<OsString> {
        if self.is_separate {
            return vec![self.option.into(), self.value.clone()];
        }
        vec![[OsStr::new(self.option), &self.value].into_iter().collect()]
    }

    /// The option that `-Xcompiler` and its like pass on.
    pub fn forwarded(&self) -> Option<Self> {
        parse([&self.value].into_iter().filter(|_| self.kind == Kind::Forwarded), Role::Compiler).pop()
    }
}

#[derive(Clone, Debug)]
pub struct CompilerCommand {
    pub arguments: Vec<Argument>,
    pub role: Role,
    pub cwd: PathBuf,
    pub work: Work,
    /// From `-x`, or else from the first input's name.
    pub language: Language,
    pub inputs: Vec<PathBuf>,
    pub output: Option<PathBuf>,
    /// The variable `CPATH`, which is rewritten like the `-I` options that it stands for.
    pub cpath: Option<String>,
    /// The variables whose options are now among the arguments, so the compiler must not see them.
    pub spelt_out: Vec<&'static str>,
}

impl CompilerCommand {
    pub fn parse(words: &[OsString], role: Role, cwd: &Path) -> Self {
        let mut arguments = parse(words, role);
        read_response_files(&mut arguments, role, cwd, DEEPEST_RESPONSE_FILE);
        let values =
            |kind| expanded(&arguments).filter(move |argument| argument.kind == kind).map(|found| &found.value);
        let inputs: Vec<_> =
            values(Kind::Positional).map(PathBuf::from).filter(|path| cwd.join(path).is_file()).collect();
        let name = values(Kind::Language).last().filter(|name| *name != "none").map(AsRef::as_ref);
        let language =
            name.or(inputs.first().and_then(|path| path.extension())).and_then(|name| match name.to_str()? {
                "hip" => Some(Language::Hip),
                "cu" | "cuda" => Some(Language::Cuda),
                _ => None,
            });
        let work = [Work::Scan, Work::Compile].into_iter().find(|work| values(Kind::StopAt(*work)).count() > 0);
        let (work, language) = (work.unwrap_or(Work::Link), language.unwrap_or(Language::Host));
        let output = values(Kind::Output).last().map(PathBuf::from);
        let (cwd, cpath) = (cwd.to_owned(), env::var("CPATH"));
        Self { arguments, role, cwd, work, language, inputs, output, cpath, spelt_out: Vec::new() }
    }

    pub fn words(&self) -> Vec<OsString> {
        self.arguments.iter().flat_map(Argument::words).collect()
    }

    pub fn prepend(&mut self, options: impl IntoIterator<Item = impl AsRef<OsStr>>) {
        self.arguments.splice(..0, parse(options, self.role));
    }

    pub fn append(&mut self, options: impl IntoIterator<Item = impl AsRef<OsStr>>) {
        self.arguments.extend(parse(options, self.role));
    }

    /// A response file that holds such an argument is replaced with the rest of its contents.
    pub fn remove(&mut self, is_unwanted: impl Fn(&Argument) -> bool) {
        self.arguments = without(std::mem::take(&mut self.arguments), &is_unwanted);
    }

    /// Every argument, those in response files included.
    pub fn all(&self) -> impl Iterator<Item = &Argument> {
        expanded(&self.arguments)
    }

    /// Every argument, with the options that are forwarded to another compiler in place of `-Xcompiler` and its like.
    pub fn unwrapped(&self) -> impl Iterator<Item = Cow<'_, Argument>> {
        self.all().map(|argument| argument.forwarded().map_or(Cow::Borrowed(argument), Cow::Owned))
    }

    /// The options that the command hands on in lists, as in `-Wp,-Ia,-Ib` and nvcc's `-Xcompiler -Ia,-fPIC`.
    pub fn listed_options(&self) -> Vec<Argument> {
        let lists = self.all().filter(|argument| argument.kind == Kind::Forwarded || argument.option == "-Wp,");
        let lists: Vec<_> = lists.map(|list| list.value.to_string_lossy()).collect();
        parse(lists.iter().flat_map(|list| list.split([',', ' '])), Role::Compiler)
    }

    pub fn options(&self, kind: Kind) -> impl Iterator<Item = Cow<'_, Argument>> {
        self.unwrapped().filter(move |argument| argument.kind == kind)
    }

    pub fn has(&self, kind: Kind) -> bool {
        self.options(kind).next().is_some()
    }

    /// Whether the build system only asks the compiler something, or tries it out.
    pub fn is_probe(&self) -> bool {
        self.is_test() || self.all().any(|argument| argument.kind == Kind::Query)
    }

    /// Whether the build uses the preprocessor alone on one of its own files.
    pub fn only_preprocesses(&self) -> bool {
        !self.is_test() && self.all().any(|argument| matches!(argument.option, "-E" | "--preprocess"))
    }

    fn is_test(&self) -> bool {
        let is_marked =
            |path: &PathBuf| PROBE_MARKS.iter().any(|mark| self.cwd.join(path).to_string_lossy().contains(mark));
        self.inputs.first().is_none_or(is_marked) || self.output.as_ref().is_some_and(is_marked)
    }

    /// Whether another process must read the output before the command can end.
    pub fn writes_to_pipe(&self) -> bool {
        self.output.as_deref().map_or(self.work == Work::Scan && !self.has(Kind::DependencyFile), is_stream)
    }

    /// Whether it compiles a file. A link may do that too.
    pub fn compiles(&self) -> bool {
        let mut endings = self.inputs.iter().filter_map(|input| input.extension()?.to_str());
        self.work != Work::Link || endings.any(|ending| matches!(ending, "c" | "cc" | "cpp" | "cxx" | "cu" | "hip"))
    }

    /// The inputs that pass through the preprocessor of C, C++, CUDA or HIP.
    pub fn sources(&self) -> impl Iterator<Item = &Path> {
        let is_source = |input: &&Path| {
            let ending = input.extension().and_then(OsStr::to_str).unwrap_or_default();
            matches!(ending, "c" | "cc" | "cpp" | "cxx" | "c++" | "C" | "cu" | "hip" | "S" | "s")
                || self.language != Language::Host
        };
        self.inputs.iter().map(PathBuf::as_path).filter(is_source)
    }

    /// The file that the command writes, by `-o` or else by its source's name.
    pub fn object(&self) -> Option<Utf8PathBuf> {
        let default = || Some(Path::new(self.inputs.first()?.file_name()?).with_extension("o"));
        let compiles_only =
            self.all().any(|argument| argument.option == "-c") && !self.all().any(|argument| argument.option == "-S");
        self.output
            .clone()
            .or_else(|| default().filter(|_| compiles_only && self.work == Work::Compile))?
            .try_into()
            .ok()
    }

    /// Where the command lists the headers that it read, if it does.
    pub fn dependency_file(&self) -> Option<Utf8PathBuf> {
        let value = |argument: &Argument| argument.value.to_str().map(str::to_owned);
        let for_preprocessor = self.all().filter(|argument| argument.option == "-Wp,").filter_map(value);
        let mut named = for_preprocessor
            .filter_map(|list| Some(list.strip_prefix("-MD,").or(list.strip_prefix("-MMD,"))?.to_owned()));
        let by_object = || match self.work {
            Work::Scan => self.object(),
            _ => Some(self.object()?.with_extension("d")).filter(|_| self.has(Kind::ListDependencies)),
        };
        self.options(Kind::DependencyFile)
            .last()
            .and_then(|option| value(&option))
            .or_else(|| named.next())
            .map(Into::into)
            .or_else(by_object)
            .filter(|path| !is_stream(path.as_std_path()))
    }

    /// The files that options name for the tool to read, such as response files and linker scripts.
    pub fn named_files(&self) -> Vec<Utf8PathBuf> {
        let is_read = |argument: &&Argument| {
            !matches!(argument.kind, Kind::Positional | Kind::Output | Kind::DependencyFile | Kind::DependencyTarget)
                && !argument.value.as_bytes().starts_with(b"-D")
        };
        let values = self.all().filter(is_read).filter_map(|argument| argument.value.to_str());
        // A program among them is a compiler wrapper, or a part of the toolkit.
        let is_data =
            |path: &Utf8PathBuf| path.metadata().is_ok_and(|file| file.is_file() && !files::is_executable(&file));
        let words = values.flat_map(|value| value.split([',', '=']));
        // An option may hand a response file on, as `-Wa,@FILE` does.
        words.map(|word| Utf8PathBuf::from(word.strip_prefix('@').unwrap_or(word))).filter(is_data).collect()
    }

    /// Whether the object depends on this machine's processor, as with `-march=native`.
    pub fn is_native(&self) -> bool {
        self.all().flat_map(Argument::words).any(|word| word.as_bytes().ends_with(b"=native"))
    }

    /// What a job calls one of the command's files. `dir` is the component's folder.
    pub fn name_of(&self, path: &Path, dir: &str) -> String {
        // `..` is resolved as text, which is good enough for a name, though wrong across a link.
        let mut clean = PathBuf::new();
        for part in self.cwd.join(path).components() {
            if part == Component::ParentDir { _ = clean.pop() } else { clean.push(part) }
        }
        name_in_job(&clean.to_string_lossy(), dir)
    }
}

/// Whether what is written to `path` goes to another process.
pub fn is_stream(path: &Path) -> bool {
    path == "-" || path == "/dev/stdout" || path.metadata().is_ok_and(|file| file.file_type().is_fifo())
}

fn expanded(arguments: &[Argument]) -> impl Iterator<Item = &Argument> {
    let mut stack = vec![arguments.iter()];
    std::iter::from_fn(move || {
        loop {
            let Some(argument) = stack.last_mut()?.next() else {
                stack.pop();
                continue;
            };
            stack.push(argument.contents.iter());
            return Some(argument);
        }
    })
}

fn read_response_files(arguments: &mut [Argument], role: Role, cwd: &Path, depth: usize) {
    for file in arguments.iter_mut().filter(|argument| argument.kind == Kind::ResponseFile && depth > 0) {
        let text = |path: &Path| std::fs::read_to_string(cwd.join(path)).ok();
        let words = if file.option == "@" {
            text(file.value.as_ref()).and_then(|text| shlex::split(&text.replace("\r\n", "\n")))
        } else {
            // If one of nvcc's list is missing, the option stays as it is, and nvcc says so.
            let texts: Option<Vec<_>> =
                file.value.to_string_lossy().split(',').map(|path| text(path.as_ref())).collect();
            texts.map(|texts| quoting::nvcc_file(&texts.join("\n")))
        };
        file.contents = parse(words.unwrap_or_default(), role);
        read_response_files(&mut file.contents, role, cwd, depth - 1);
    }
}

fn without(arguments: Vec<Argument>, is_unwanted: &impl Fn(&Argument) -> bool) -> Vec<Argument> {
    let rest = |argument: Argument| {
        if expanded(&argument.contents).any(is_unwanted) {
            without(argument.contents, is_unwanted)
        } else {
            vec![argument]
        }
    };
    arguments.into_iter().filter(|argument| !is_unwanted(argument)).flat_map(rest).collect()
}

fn parse(words: impl IntoIterator<Item = impl AsRef<OsStr>>, role: Role) -> Vec<Argument> {
    let rows = options::COMMON.iter().chain(if role == Role::Nvcc { options::NVCC } else { &[] });
    let spellings = rows.flat_map(|(kind, form, spellings)| spellings.iter().map(|option| (*kind, *form, *option)));
    let is_count = |text: &[u8]| !text.is_empty() && text.iter().all(u8::is_ascii_digit);
    let (mut words, mut arguments) = (words.into_iter().peekable(), Vec::new());
    while let Some(word) = words.next() {
        let (word, next) = (word.as_ref().as_bytes(), words.peek().map(|next| next.as_ref().as_bytes()));
        let matches = spellings.clone().filter_map(|(kind, form, option)| {
            let rest = word.strip_prefix(option.as_bytes())?;
            let (value, is_separate) = match (form, rest) {
                (Form::Separate | Form::Either, []) => (next?, true),
                (Form::Count, []) => (next.filter(|next| is_count(next))?, true),
                (Form::Count, [b'=', count @ ..] | count) if is_count(count) => (rest, false),
                (Form::Flag, []) | (Form::Joined | Form::Either, _) => (rest, false),
                _ => return None,
            };
            Some((kind, option, value, is_separate))
        });
        let unknown = (if word.starts_with(b"-") { Kind::Other } else { Kind::Positional }, "", word, false);
        let (kind, option, value, is_separate) = matches.max_by_key(|(_, option, ..)| option.len()).unwrap_or(unknown);
        arguments.push(Argument {
            kind,
            option,
            value: OsStr::from_bytes(value).into(),
            is_separate,
            contents: Vec::new(),
        });
        words.next_if(|_| is_separate);
    }
    arguments
}

#[cfg(test)]
#[path = "../../tests/unit/command.rs"]
mod tests;
