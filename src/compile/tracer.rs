//! Runs the real compiler, and [reports](super::report) which files it read.
//!
//! The tracer is a process of its own, since it runs below ccache. It takes its command from a file that the launcher
//! wrote, and not from the arguments that ccache gives it.

use std::ffi::OsString;
use std::io::Write;

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

use super::command::{Argument, CompilerCommand};
use super::header::{self, Compiled};
use super::options::Kind;
use super::paths::{self, PrefixMaps};
use super::report::Report;
use super::slim;
use super::trial::{Bench, Trial};
use super::wrapper::TRACER_FLAG;
use crate::error::{Error, Result};
use crate::model::compiler::Role;
use crate::model::make::{self, Rule};
use crate::sys::process::Process;
use crate::sys::{env, files};
use crate::toolchain::rocm::is_clang;

const FOLDER_VARIABLE: &str = "WHEELKILN_TRACER";

/// What the launcher tells the tracer.
#[derive(Serialize, Deserialize)]
pub struct Task {
    pub compiler: Utf8PathBuf,
    pub role: Role,
    pub words: Vec<OsString>,
    /// The folder of the components.
    pub root: Utf8PathBuf,
    pub maps: PrefixMaps,
    pub header: Option<header::Choice>,
    pub slims_headers: bool,
    /// The path of distcc, for a compile that goes to a server.
    pub distcc: Option<String>,
    /// With the top of the project's own files.
    pub trial: Option<(Trial, Utf8PathBuf)>,
}

/// The temporary folder in which a launcher, its tracer and the compiler leave files for each other.
pub struct Exchange {
    path: Utf8PathBuf,
    _owned: Option<tempfile::TempDir>,
}

impl Exchange {
    pub fn new(task: &Task) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let exchange = Self { path: env::utf8(folder.path().canonicalize()?)?, _owned: Some(folder) };
        fs_err::write(exchange.task(), serde_json::to_vec(task).map_err(std::io::Error::from)?)?;
        Ok(exchange)
    }

    /// `process` is the tracer, or ccache in front of it.
    pub fn hand_to(&self, process: Process) -> Process {
        process.env(FOLDER_VARIABLE, &self.path)
    }

    /// If the tracer has not run, the output came from ccache.
    pub fn has_run(&self) -> bool {
        self.started().exists()
    }

    /// The dependency file for ccache.
    pub fn rule(&self) -> Utf8PathBuf {
        self.path.join("ccache.d")
    }

    fn task(&self) -> Utf8PathBuf {
        self.path.join("task.json")
    }

    fn started(&self) -> Utf8PathBuf {
        self.path.join("started")
    }
}

/// `args` are those of ccache's fixed command, or none.
pub fn main(args: &[OsString]) -> Result<u8> {
    let misuse = || Error::input(format!("{TRACER_FLAG} is for wheelkiln's own use"));
    // ccache asks for a preprocessor only where it has given up on its manifest. After a failure it compiles plainly.
    if args.iter().any(|arg| arg == "-E") {
        return Ok(1);
    }
    let exchange = Exchange { path: env::var(FOLDER_VARIABLE).ok_or_else(misuse)?.into(), _owned: None };
    let task: Task = serde_json::from_slice(&fs_err::read(exchange.task())?).map_err(|_| misuse())?;
    fs_err::write(exchange.started(), "")?;

    let mut command = CompilerCommand::parse(&task.words, task.role, &std::env::current_dir()?);
    list_system_headers(&mut command);
    let lists = Lists::new(&exchange.path, &command)?;
    let compiler = lists.ask(match &task.distcc {
        Some(distcc) => Process::new(distcc).args([&task.compiler]),
        None => Process::new(&task.compiler),
    });
    let compile = |command: &CompilerCommand| {
        task.maps.apply(compiler.clone(), command, |compiler, command| {
            compile_with_paths_as_written(&task, compiler, command, &exchange.path)
        })
    };
    let (outcome, gaps) = match &task.trial {
        Some((trial, project)) => {
            let files_read = &|| lists.read(&command);
            let bench = Bench { compiler: &compiler, compile: &compile, files_read, project, scratch: &exchange.path };
            trial.run(&command, &bench)?
        }
        None => (compile(&command)?, Vec::new()),
    };

    let mut report = report(&task, &command, &lists, &outcome)?;
    report.gaps = gaps;
    if !args.is_empty() {
        let needs: Vec<_> = report.files.paths().map(|path| make::escape(path.as_str())).collect();
        fs_err::write(exchange.rule(), format!("object: {}\n", needs.join(" ")))?;
    }
    std::io::stderr().write_all(format!("{}{report}\n", outcome.answer.stderr).as_bytes())?;
    Ok(outcome.answer.status)
}

/// Headers in the system's folders can change too, and `-MMD` would leave them out.
fn list_system_headers(command: &mut CompilerCommand) {
    let spell_out = |argument: Argument| {
        if argument.contents.iter().any(leaves_out_system_headers) { argument.contents } else { vec![argument] }
    };
    command.arguments = std::mem::take(&mut command.arguments).into_iter().flat_map(spell_out).collect();
    for argument in command.arguments.iter_mut().filter(|argument| leaves_out_system_headers(argument)) {
        if argument.option == "-MMD" {
            argument.option = "-MD";
        } else {
            argument.value = argument.value.to_string_lossy().replace("-MMD", "-MD").into();
        }
    }
}

fn leaves_out_system_headers(argument: &Argument) -> bool {
    let is_list = argument.kind == Kind::Forwarded || argument.option == "-Wp,";
    argument.option == "-MMD" || (is_list && argument.value.to_string_lossy().split(',').any(|word| word == "-MMD"))
}

/// gcc lists a system header by its real path if that is shorter. A link on the way could then be pointed elsewhere unseen.
fn compile_with_paths_as_written(
    task: &Task,
    compiler: &Process,
    command: &CompilerCommand,
    scratch: &Utf8Path,
) -> Result<Compiled> {
    const OPTION: &str = "-fno-canonical-system-headers";
    let compile = |command: &CompilerCommand| match &task.header {
        Some(choice) => choice.compile(compiler, command, &task.root),
        None if task.slims_headers => slim::compile::run(compiler, command, scratch),
        None => Compiled::without_header(compiler, command),
    };
    if task.role == Role::Hipcc || is_clang(&task.compiler) {
        return compile(command);
    }
    let mut for_gcc = command.clone();
    for_gcc.prepend([if task.role == Role::Nvcc { format!("-Xcompiler={OPTION}") } else { OPTION.to_owned() }]);
    let outcome = compile(&for_gcc)?;
    // Any other compiler may stand behind a name such as `cc`.
    if outcome.answer.status != 0 && outcome.answer.stderr.contains(OPTION) { compile(command) } else { Ok(outcome) }
}

fn report(task: &Task, command: &CompilerCommand, lists: &Lists, outcome: &Compiled) -> Result<Report> {
    let mut read = Vec::new();
    if outcome.answer.status == 0 {
        read.extend(lists.read(command).into_iter().map(Utf8PathBuf::from).chain(outcome.included.iter().cloned()));
        read.retain(|path| !task.header.as_ref().is_some_and(|choice| choice.is_own_copy(path)));
    }
    // nvcc's passes include each other's intermediate files, which are gone when it ends.
    if task.role == Role::Nvcc {
        read.retain(|path| path.exists());
    }
    let sources: Vec<_> = command.sources().filter_map(Utf8Path::from_path).collect();
    // An unknown compiler lists nothing, and so does clang for a file that includes nothing.
    let includes_nothing = |path: &&Utf8Path| std::fs::read_to_string(path).is_ok_and(|text| !text.contains("include"));
    let is_listed = outcome.answer.status == 0 && (!read.is_empty() || sources.iter().all(includes_nothing));
    read.extend(sources.into_iter().map(Utf8Path::to_owned));

    // A hit in another work folder must be checked against that folder's files.
    let shorten = |path: Utf8PathBuf| {
        let short = paths::relative(path.as_std_path(), task.root.as_std_path(), &command.cwd);
        short.and_then(|short| short.try_into().ok()).unwrap_or(path)
    };
    Report::new(command, &task.root, read.into_iter().map(shorten).collect(), is_listed, outcome.header)
}

/// Files to which gcc and clang append the headers that they read, in every pass of a GPU compile too.
/// Variables ask for them, so the command line stays as it is.
struct Lists {
    of_gcc: Utf8PathBuf,
    of_clang: Utf8PathBuf,
}

impl Lists {
    fn new(folder: &Utf8Path, command: &CompilerCommand) -> Result<Self> {
        // gcc cuts its path at a space, and the part that it shares with the current folder may hold one.
        let relative = pathdiff::diff_paths(folder, &command.cwd).filter(|_| folder.as_str().contains(' '));
        let for_gcc = relative.map_or_else(|| Ok(folder.to_owned()), env::utf8)?;
        Ok(Self { of_gcc: for_gcc.join("gcc.d"), of_clang: folder.join("clang.txt") })
    }

    fn ask(&self, compiler: Process) -> Process {
        let compiler = compiler.env("CC_PRINT_HEADERS", "1").env("CC_PRINT_HEADERS_FILE", &self.of_clang);
        if self.of_gcc.as_str().contains(' ') { compiler } else { compiler.env("SUNPRO_DEPENDENCIES", &self.of_gcc) }
    }

    /// gcc ignores its variable where the command has a dependency file of its own.
    fn read(&self, command: &CompilerCommand) -> Vec<String> {
        let text = |path: &Utf8Path| {
            String::from_utf8_lossy(&files::read_if_there(path).ok().flatten().unwrap_or_default()).into_owned()
        };
        let rules = command.dependency_file().into_iter().chain([self.of_gcc.clone()]);
        let mut paths: Vec<_> = rules.flat_map(|path| Rule::all_paths(&text(&path))).collect();
        paths.extend(text(&self.of_clang).lines().map(str::to_owned));
        paths
    }
}
