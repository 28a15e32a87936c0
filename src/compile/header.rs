//! Compiles a file with the precompiled header that the profile declares for it.
//!
//! The tracer does this below ccache, which sees a plain `-include`. So a cache hit never waits for a header to be made,
//! and no key depends on a precompiled file, whose bytes differ from run to run.
//!
//! A precompiled header outlives the build tree. Like a kept object, it is used again while its [`includes`] are the same.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::SystemTime;

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

use super::command::{Argument, CompilerCommand, Language};
use super::includes::{self, Files};
use super::options::Kind;
use super::preamble::Preamble;
use super::wrapper::Wrapper;
use super::{depfile, exit_status, key};
use crate::error::Result;
use crate::model::compiler::Role;
use crate::model::digest::Digest;
use crate::model::job::{Header, Job, Work};
use crate::model::make::Rule;
use crate::sys::lock::Lock;
use crate::sys::process::{Captured, Process};
use crate::sys::{files, store};

/// An empty file beside precompiled headers, whose time is that of the last compile that asked for them.
const LAST_USE: &str = "last-use";

/// The header that the launcher has chosen for a file, as plain text.
#[derive(Clone, Serialize, Deserialize)]
pub struct Choice {
    pub text: Utf8PathBuf,
    /// Jobs that share a precompiled header have the same key.
    pub key: String,
    ignores: Vec<String>,
    /// How many of the source's first bytes the header stands for.
    preamble: Option<usize>,
}

/// What came of a compile.
pub struct Compiled {
    pub answer: Captured,
    pub header: Option<Header>,
    /// The files that went into the precompiled headers, which the compiler does not list again.
    pub included: Vec<Utf8PathBuf>,
}

impl Compiled {
    pub fn without_header(compiler: &Process, command: &CompilerCommand) -> Result<Self> {
        let answer = compiler.clone().args(command.words()).run_keeping_messages()?;
        Ok(Self { answer, header: None, included: Vec::new() })
    }
}

impl AsRef<Captured> for Compiled {
    fn as_ref(&self) -> &Captured {
        &self.answer
    }
}

/// What went into a precompiled header. It is stored beside it.
#[derive(Serialize, Deserialize)]
struct Inputs {
    files: Files,
    digest: Digest,
}

/// Removes the precompiled headers in `folder` that no compile has asked for since `start`.
pub fn remove_unused(folder: &Utf8Path, start: SystemTime) -> Result<()> {
    let is_unused = |path: &Utf8PathBuf| {
        path.is_dir()
            && path.join(LAST_USE).metadata().and_then(|mark| mark.modified()).ok().is_none_or(|time| time < start)
    };
    files::matching(folder, "*").into_iter().filter(is_unused).try_for_each(files::remove)
}

impl Choice {
    pub fn for_job(wrapper: &Wrapper, command: &CompilerCommand, job: &Job) -> Result<Option<Self>> {
        let [source] = &job.inputs[..] else { return Ok(None) };
        let is_cxx = matches!(Utf8Path::new(source).extension(), Some("cpp" | "cc" | "cxx"));
        let can_use = command.language == Language::Hip || (command.language == Language::Host && is_cxx);
        let top = wrapper.in_place.as_ref().map_or("tree/".to_owned(), |in_place| format!("{}/", in_place.source));
        let in_tree = [source, &job.output].map(|path| path.strip_prefix(&top).unwrap_or(path));
        let group = wrapper.precompile.iter().find(|group| in_tree.iter().any(|path| group.covers(path)));
        let Some(group) = group.filter(|_| can_use && wrapper.role == Role::Compiler && job.work == Work::Compile)
        else {
            return Ok(None);
        };
        let lines: String = group.include.iter().flat_map(|name| ["#include <", name, ">\n"]).collect();
        Self::new(wrapper, command, &lines, &group.ignores).map(Some)
    }

    /// For clang. A file's preamble is the directives before its first code, so the file means what it did.
    pub fn for_preamble(wrapper: &Wrapper, command: &CompilerCommand) -> Result<Option<Self>> {
        let [source] = &command.inputs[..] else { return Ok(None) };
        let Some(preamble) = Preamble::of(&command.cwd.join(source)) else { return Ok(None) };
        Ok(Some(Self { preamble: Some(preamble.length), ..Self::new(wrapper, command, &preamble.text, &[])? }))
    }

    fn new(wrapper: &Wrapper, command: &CompilerCommand, lines: &str, ignores: &[String]) -> Result<Self> {
        let text = wrapper.headers.join(format!("{}.h", Digest::of(lines).short()));
        files::write(&text, lines, false)?;
        let options = shared_options(command, None, ignores);
        let key = Digest::of_parts(options.iter().map(|option| option.as_bytes()).chain([text.as_str().as_bytes()]));
        let choice = Self { key: key.short().to_owned(), text, ignores: ignores.to_vec(), preamble: None };
        // A kept object needs no header now, but will when its source is edited.
        fs_err::create_dir_all(choice.folder())?;
        fs_err::File::create(choice.folder().join(LAST_USE))?.file().set_modified(SystemTime::now())?;
        Ok(choice)
    }

    /// Runs `command` with precompiled headers in place of the text, and if that fails, with no header.
    pub fn compile(&self, compiler: &Process, command: &CompilerCommand, root: &Utf8Path) -> Result<Compiled> {
        let (name, mut command) = (self.text.file_name().unwrap_or_default(), command.clone());
        command
            .arguments
            .retain(|argument| argument.option != "-include" || !Path::new(&argument.value).ends_with(name));
        let outcome = Compile { compiler, command: &command, choice: self, root }.with_header()?;
        if outcome.header != Some(Header::Failed) || self.preamble.is_some() {
            return Ok(outcome);
        }

        let cause = exit_status::cause(&outcome.answer);
        let note = format!("wheelkiln: compiling without the precompiled header, after: {cause}\n");
        let mut answer = Compiled::without_header(compiler, &command)?.answer;
        answer.stderr.insert_str(0, &note);
        // A change to the headers may let them work, which would give another object. So they still count as read.
        Ok(Compiled { answer, ..outcome })
    }

    /// Whether `path` is one of the copies of the text that are precompiled. A cache hit has none of them.
    pub fn is_own_copy(&self, path: &Utf8Path) -> bool {
        files::parent(path).ends_with(&self.key)
    }

    /// Where the precompiled headers are.
    fn folder(&self) -> Utf8PathBuf {
        self.text.with_file_name(&self.key)
    }
}

/// The options that a compile has in common with others, and that could change how a header is read.
/// With `target`, the other GPU targets are left out.
fn shared_options(command: &CompilerCommand, target: Option<&str>, ignores: &[String]) -> Vec<OsString> {
    let is_ignored = |word: &str| {
        word.strip_prefix("-D")
            .and_then(|rest| rest.split('=').next())
            .is_some_and(|name| ignores.iter().any(|own| own == name))
    };
    let is_shared = |argument: &&Argument| match argument.kind {
        Kind::Positional => !command.inputs.contains(&argument.value.clone().into()),
        Kind::Other => !is_ignored(&argument.value.to_string_lossy()),
        Kind::OffloadArch => target.is_none_or(|target| argument.value == target),
        Kind::Output | Kind::StopAt(_) | Kind::ListDependencies | Kind::DependencyFile | Kind::DependencyTarget => {
            false
        }
        kind => ![Kind::Language, Kind::UnitId, Kind::Warning, Kind::ForAssembler, Kind::ListForLinker].contains(&kind),
    };
    command.arguments.iter().filter(is_shared).flat_map(Argument::words).collect()
}

/// One run of the compiler's front end over a file. Each pass needs a precompiled header of its own.
#[derive(Clone, Copy)]
enum Pass<'a> {
    Gcc,
    Clang,
    GpuHost,
    /// The device pass for one of several targets, or with `None` for the only target.
    GpuDevice(Option<&'a str>),
}

impl Pass<'_> {
    /// Tells the passes' files apart.
    fn number(self) -> u8 {
        match self {
            Self::Gcc => 0,
            Self::Clang => 1,
            Self::GpuHost => 2,
            Self::GpuDevice(_) => 3,
        }
    }

    fn precompiled(self, header: &Utf8Path) -> Utf8PathBuf {
        header.with_extension(if matches!(self, Self::Gcc) { "h.gch" } else { "h.pch" })
    }

    fn options_to_make(self, language: Language) -> Vec<&'static str> {
        // Without the second, clang would refuse the header in the next tree, where generated files have new times.
        const CLANG: [&str; 4] = ["-Xclang", "-fpch-instantiate-templates", "-Xclang", "-fno-pch-timestamp"];
        const EMIT: [&str; 3] = ["-S", "-Xclang", "-emit-pch"];
        let gpu = if language == Language::Cuda { "cuda" } else { "hip" };
        match self {
            Self::Gcc => vec!["-x", "c++-header"],
            Self::Clang => [&["-x", "c++-header"][..], &CLANG].concat(),
            Self::GpuHost => [&["-x", gpu, "--cuda-host-only"][..], &EMIT, &CLANG].concat(),
            Self::GpuDevice(_) => [&["-x", gpu, "--cuda-device-only", "-emit-llvm"][..], &EMIT, &CLANG].concat(),
        }
    }

    /// The options that make this pass list the files that it read in `rule`.
    fn options_to_list(self, rule: &str) -> Vec<&str> {
        match self {
            // Newer drivers hand `-MD` to the host's pass alone.
            Self::GpuDevice(_) => ["-dependency-file", rule, "-MT", "header", "-sys-header-deps"]
                .into_iter()
                .flat_map(|option| ["-Xclang", option])
                .collect(),
            _ => vec!["-MD", "-MT", "header", "-MF", rule],
        }
    }

    /// Both compilers look beside an included file for its precompiled form.
    fn options_to_use(self, header: &Path) -> Vec<OsString> {
        let only_for = match self {
            Self::Gcc | Self::Clang => None,
            Self::GpuHost => Some("-Xarch_host".into()),
            Self::GpuDevice(target) => Some(format!("-Xarch_{}", target.unwrap_or("device")).into()),
        };
        let mut include = OsString::from("-include");
        include.push(header);
        only_for.into_iter().chain([include]).collect()
    }
}

struct Compile<'a> {
    compiler: &'a Process,
    command: &'a CompilerCommand,
    choice: &'a Choice,
    root: &'a Utf8Path,
}

/// How a compile came by one pass's precompiled header.
enum Obtained {
    Kept(Files),
    Made(Files),
    Failed(Captured),
}

impl Compile<'_> {
    fn with_header(&self) -> Result<Compiled> {
        let (mut outcome, mut options, mut rules, mut included) = (Header::Used, Vec::new(), Vec::new(), Vec::new());
        for pass in self.passes() {
            let header = self.header_for(pass);
            match self.obtain(&header, pass)? {
                Obtained::Kept(files) => included.extend(files.paths()),
                Obtained::Made(files) => {
                    included.extend(files.paths());
                    outcome = Header::Made;
                }
                Obtained::Failed(answer) => {
                    return Ok(Compiled { header: Some(blame(&answer, Header::Made)), answer, included });
                }
            }
            options.extend(pass.options_to_use(&self.as_argument(&header)));
            rules.push(header.with_extension("d"));
        }
        let skip = self.choice.preamble.map(|length| format!("-preamble-bytes={length},1"));
        options.extend(skip.into_iter().flat_map(|skip| ["-Xclang".into(), skip.into()]));
        let answer = self.compiler.clone().args(options).args(self.command.words()).output()?;
        if answer.status != 0 {
            return Ok(Compiled { header: Some(blame(&answer, outcome)), answer, included });
        }
        // The compiler does not list what a precompiled header included, and ninja must know.
        if let Some(own) = self.command.dependency_file().filter(|own| own.is_file()) {
            rules.iter().try_for_each(|rule| depfile::absorb(&own, rule))?;
        }
        Ok(Compiled { answer, header: Some(outcome), included })
    }

    fn passes(&self) -> Vec<Pass<'_>> {
        let options = self.command.arguments.iter().filter(|argument| argument.kind == Kind::OffloadArch);
        let mut targets: Vec<_> = options.filter_map(|option| option.value.to_str()).collect();
        let real = std::fs::canonicalize(self.compiler.program()).unwrap_or_default();
        match self.command.language {
            Language::Hip | Language::Cuda if targets.len() == 1 => vec![Pass::GpuHost, Pass::GpuDevice(None)],
            Language::Hip | Language::Cuda => {
                targets.sort_unstable();
                targets.dedup();
                targets.into_iter().map(|target| Pass::GpuDevice(Some(target))).chain([Pass::GpuHost]).collect()
            }
            Language::Host if real.file_name().is_some_and(|name| name.to_string_lossy().contains("clang")) => {
                vec![Pass::Clang]
            }
            Language::Host => vec![Pass::Gcc],
        }
    }

    /// The options with which this pass reads the header.
    fn options_for(&self, pass: Pass) -> Vec<OsString> {
        shared_options(
            self.command,
            if let Pass::GpuDevice(target) = pass { target } else { None },
            &self.choice.ignores,
        )
    }

    /// A copy of the header for this pass and this set of options.
    fn header_for(&self, pass: Pass) -> Utf8PathBuf {
        let options = self.options_for(pass);
        let environment = key::environment();
        let key = [self.compiler.program(), self.command.cwd.as_os_str(), environment.as_str().as_ref()]
            .into_iter()
            .chain(options.iter().map(OsString::as_os_str));
        let key = Digest::of_parts(key.map(OsStr::as_bytes));
        self.choice.folder().join(format!("{}-{}.h", key.short(), pass.number()))
    }

    fn obtain(&self, header: &Utf8Path, pass: Pass) -> Result<Obtained> {
        if let Some(files) = self.inputs_if_current(header, pass)? {
            return Ok(Obtained::Kept(files));
        }
        // The mark of a failure is kept in the build's temporary folder, so that the next build tries again.
        let failure = std::env::temp_dir().join(Digest::of(header.as_str()).short());
        let _lock = Lock::acquire(&header.with_extension("lock"), || {})?;
        if let Ok(stderr) = std::fs::read_to_string(&failure) {
            return Ok(Obtained::Failed(Captured { status: 1, stderr, ..Captured::default() }));
        }
        // Another compile may have made it while this one waited.
        if let Some(files) = self.inputs_if_current(header, pass)? {
            return Ok(Obtained::Kept(files));
        }
        let obtained = self.make(header, pass)?;
        if let Obtained::Failed(answer) = &obtained
            && blame(answer, Header::Made) == Header::Failed
        {
            fs_err::write(failure, &answer.stderr)?;
        }
        Ok(obtained)
    }

    fn inputs_if_current(&self, header: &Utf8Path, pass: Pass) -> Result<Option<Files>> {
        let Some(inputs) = store::load::<Inputs>(&header.with_extension("json"))? else { return Ok(None) };
        let is_current = pass.precompiled(header).is_file()
            && includes::scan(self.command, &inputs.files, self.root)?.digest == inputs.digest;
        Ok(is_current.then_some(inputs.files))
    }

    /// The old header stays until the new one is whole, since another compile may be about to read it.
    fn make(&self, header: &Utf8Path, pass: Pass) -> Result<Obtained> {
        let [inputs, rule, partial] = ["json", "d", "partial"].map(|ending| header.with_extension(ending));
        files::remove(&inputs)?;
        files::write(header, fs_err::read(&self.choice.text)?, false)?;
        let answer = self
            .compiler
            .clone()
            .args(self.options_for(pass))
            .args(pass.options_to_make(self.command.language))
            .args([self.as_argument(header)])
            .args(pass.options_to_list(rule.as_str()))
            .args(["-w", "-o", partial.as_str()])
            .output()?;
        if answer.status != 0 {
            return Ok(Obtained::Failed(answer));
        }
        fs_err::rename(partial, pass.precompiled(header))?;
        let read = Rule::all_paths(&fs_err::read_to_string(rule)?).into_iter().map(Utf8PathBuf::from);
        let mut files: Files = read.filter(|path| !self.choice.is_own_copy(path)).collect();
        let digest = includes::scan_new(self.command, &mut files, self.root)?.digest;
        store::save(&inputs, &Inputs { files: files.clone(), digest })?;
        Ok(Obtained::Made(files))
    }

    fn as_argument(&self, header: &Utf8Path) -> std::path::PathBuf {
        pathdiff::diff_paths(header, &self.command.cwd).unwrap_or_else(|| header.into())
    }
}

/// Whether a failed compile counts against the header.
fn blame(answer: &Captured, otherwise: Header) -> Header {
    if exit_status::is_accident(answer) { otherwise } else { Header::Failed }
}
