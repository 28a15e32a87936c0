//! Runs a compiler with slim headers, and after any error again with the full ones.
//!
//! nvcc has its host compiler preprocess the file once for each pass. That compiler is a wrapper too, whose launcher
//! slims the text. Any other compiler is run twice: to preprocess, and to compile. For HIP, the text between those runs
//! is a bundle with a part for each pass.

use camino::{Utf8Path, Utf8PathBuf};

use super::text::without_macros;
use crate::compile::command::{CompilerCommand, Language};
use crate::compile::exit_status;
use crate::compile::gpu_options::{self, OutputForm};
use crate::compile::header::Compiled;
use crate::compile::options::Kind;
use crate::error::Result;
use crate::model::against::TORCH;
use crate::model::arch::Gpu;
use crate::model::compiler::Role;
use crate::model::job::{Header, Work};
use crate::model::packages::KNOWN;
use crate::sys::process::{Captured, Process};
use crate::sys::{env, files};
use crate::toolchain::rocm::is_clang;

/// Asks the launchers below nvcc to slim, and names a file that they create if they have.
const MARK_VARIABLE: &str = "WHEELKILN_SLIMMED";
const NEXT_PART: &str = "\n// __CLANG_OFFLOAD_BUNDLE____START__";
/// With an option that starts like one of these, unused declarations or macros reach the object, or headers are no text.
const UNSUITABLE_OPTIONS: &[&str] =
    &["-fkeep-", "-femit-all", "-fno-eliminate-unused", "-fdirectives-only", "-fpch-", "-g3", "-ggdb3", "-include-pch"];

/// `command` must compile one file, and have no other effects.
pub fn suits(command: &CompilerCommand) -> bool {
    let is_cxx = |path: &std::path::Path| {
        path.extension().is_some_and(|ending| ["cc", "cpp", "cxx"].map(AsRef::as_ref).contains(&ending))
    };
    let is_source = match (command.role, command.language) {
        (Role::Nvcc, Language::Cuda) => true,
        (Role::Compiler, Language::Host) => command.sources().all(is_cxx) && !command.has(Kind::Language),
        (Role::Hipcc | Role::Compiler, Language::Hip) => {
            gpu_options::output_form(command, Gpu::Rocm) == OutputForm::Bundle
        }
        _ => false,
    };
    let is_unsuitable = |word: &str| UNSUITABLE_OPTIONS.iter().any(|start| word.starts_with(start));
    let mut words = command.unwrapped().flat_map(|argument| argument.words());
    is_source
        && command.work == Work::Compile
        && !words.any(|word| word.to_string_lossy().split(',').any(is_unsuitable))
}

pub fn run(compiler: &Process, command: &CompilerCommand, scratch: &Utf8Path) -> Result<Compiled> {
    let attempt = if command.role == Role::Nvcc {
        let mark = scratch.join("slimmed");
        files::remove(&mark)?;
        let outcome = Compiled::without_header(&compiler.clone().env(MARK_VARIABLE, &mark), command)?;
        if !mark.exists() {
            return Ok(outcome);
        }
        Some(outcome.answer)
    } else {
        in_two_runs(compiler, command, &scratch.join("slim.ii"))?
    };
    match attempt {
        None => Compiled::without_header(compiler, command),
        Some(answer) if answer.status == 0 || exit_status::is_accident(&answer) => {
            Ok(Compiled { answer, header: Some(Header::Slim), included: Vec::new() })
        }
        Some(failed) => {
            let mut full = Compiled::without_header(compiler, command)?;
            if full.answer.status == 0 {
                let note =
                    format!("wheelkiln: compiled with torch's full headers, after: {}\n", exit_status::cause(&failed));
                full.answer.stderr.insert_str(0, &note);
            }
            Ok(Compiled { header: Some(Header::Full), ..full })
        }
    }
}

/// `None` if the file has nothing to drop, or cannot be preprocessed.
fn in_two_runs(compiler: &Process, command: &CompilerCommand, text: &Utf8Path) -> Result<Option<Captured>> {
    let mut preprocess = command.clone();
    preprocess.remove(|argument| matches!(argument.kind, Kind::Output | Kind::StopAt(_)));
    // Both would be derived from the name of the output.
    if let Some(rules) = command.dependency_file().filter(|_| command.has(Kind::ListDependencies)) {
        preprocess.append(["-MF", rules.as_str()]);
        let target = command.object().filter(|_| !command.has(Kind::DependencyTarget));
        preprocess.append(target.iter().flat_map(|object| ["-MQ", object.as_str()]));
    }
    let is_clang =
        command.role == Role::Hipcc || Utf8Path::from_path(compiler.program().as_ref()).is_some_and(is_clang);
    preprocess.append(is_clang.then_some("-dD"));
    let first = compiler.clone().args(preprocess.words()).args(["-E", "-o", text.as_str()]).output()?;
    if first.status != 0 || !slim_in_place(text)? {
        return Ok(None);
    }

    let mut compile = command.clone();
    compile.remove(|argument| {
        let is_source = command.inputs.iter().any(|input| *input == argument.value);
        let lists = matches!(argument.kind, Kind::ListDependencies | Kind::DependencyFile | Kind::DependencyTarget);
        is_source || lists || matches!(argument.kind, Kind::Include | Kind::Output) || argument.option == "-Wp,"
    });
    compile.append(command.object().iter().flat_map(|object| ["-o", object.as_str()]));
    if command.language == Language::Hip {
        // The first makes hipcc add its options for HIP.
        compile.append(["-x", "hip", "-x", "hip-cpp-output"]);
    }
    compile.append(is_clang.then_some("-Qunused-arguments"));
    // The first run has listed the headers.
    let compiler = compiler.clone().without(&["CC_PRINT_HEADERS", "SUNPRO_DEPENDENCIES"]);
    let second = compiler.args(compile.words()).args([text]).run_keeping_messages()?;
    Ok(Some(Captured { stderr: [first.stderr, second.stderr].join("\n").trim().to_owned(), ..second }))
}

/// A run of the preprocessor for one of nvcc's passes.
pub struct Pass {
    output: Utf8PathBuf,
    mark: Utf8PathBuf,
}

impl Pass {
    /// `None` unless the tracer has asked for slim headers, and `command` is such a run.
    pub fn of(command: &CompilerCommand) -> Option<Self> {
        let (mark, output) = (env::var(MARK_VARIABLE)?.into(), Utf8PathBuf::try_from(command.output.clone()?).ok()?);
        (command.only_preprocesses() && output.extension() == Some("ii")).then_some(Self { output, mark })
    }

    pub fn run(&self, preprocessor: &Process) -> Result<u8> {
        let answer = preprocessor.run_keeping_messages()?;
        if answer.status == 0 && slim_in_place(&self.output)? {
            fs_err::write(&self.mark, "")?;
        }
        Ok(exit_status::pass_on(&answer))
    }
}

/// Returns whether the file has changed.
fn slim_in_place(path: &Utf8Path) -> Result<bool> {
    let Ok(text) = String::from_utf8(fs_err::read(path)?) else { return Ok(false) };
    let Some(text) = without_macros(&text) else { return Ok(false) };
    let starts = text.match_indices(NEXT_PART).map(|(start, _)| start + 1);
    let bounds: Vec<_> = [0].into_iter().chain(starts).chain([text.len()]).collect();
    let parts = bounds.windows(2).map(|pair| &text[pair[0]..pair[1]]);
    let parts: Vec<_> = parts.map(|part| (part, super::slim(part, &KNOWN.package[TORCH].extensions.headers))).collect();
    if parts.iter().all(|(_, slim)| slim.is_none()) {
        return Ok(false);
    }
    fs_err::write(path, parts.iter().map(|(whole, slim)| slim.as_deref().unwrap_or(whole)).collect::<String>())?;
    Ok(true)
}
