//! Which compiles can be taken from a cache, and what identifies one apart from the files that it includes.

use std::ffi::OsStr;

use camino::{Utf8Path, Utf8PathBuf};
use serde::Serialize;

use super::command::{Argument, CompilerCommand, Language, is_stream};
use super::options::Kind;
use super::paths;
use super::wrapper::Wrapper;
use crate::host::shell;
use crate::model::compiler::Role;
use crate::model::digest::Digest;
use crate::model::env::{EPOCH_VARIABLE, Variables, is_input};
use crate::model::job::Work;
use crate::sys::env;
use crate::sys::hashing::{self, DigestCache};
use crate::sys::observed::State;
use crate::toolchain::programs::identity;
use crate::toolchain::rocm::is_clang;

/// Raise this when the tracer changes what a command gives, since it works below both caches.
const FORMAT: u32 = 1;
/// Raise this instead if only nvcc's objects change, so that users keep all others.
const NVCC_FORMAT: u32 = 1;

/// With an option that starts like one of these, a compile writes other files too, or reads files that it does not list.
const UNTRACKED_OPTIONS: &[&str] = &[
    "--coverage",
    "--keep",
    "--output",
    "--save-temps",
    "--serialize-diagnostics",
    "-MJ",
    "-Wa,-a",
    "-aux-info",
    "-fcallgraph",
    "-fdeps",
    "-fdump",
    "-fmodule",
    "-fopt-info",
    "-fpass-plugin",
    "-fplugin",
    "-fprofile",
    "-fsave",
    "-fstack-usage",
    "-fsyntax-only",
    "-ftest-coverage",
    "-ftime-trace",
    "-gsplit-dwarf",
    "-iwithprefix",
    "-keep",
    "-o",
    "-save-temps",
];
/// Variables by which any compiler changes what it builds. `CPATH` is a part of the command.
const COMPILER_VARIABLES: &[&str] = &[
    "CCC_OVERRIDE_OPTIONS",
    "COMPILER_PATH",
    "CPLUS_INCLUDE_PATH",
    "C_INCLUDE_PATH",
    "GCC_EXEC_PREFIX",
    EPOCH_VARIABLE,
];
/// The same for GPU compilers. Left out of the key, the first of these makes a cache serve another GPU's object.
const GPU_VARIABLES: &[&str] = &[
    "HCC_AMDGPU_TARGET",
    "DEVICE_LIB_PATH",
    "HIPCC_COMPILE_FLAGS_APPEND",
    "HIP_DEVICE_LIB_PATH",
    "HIP_PLATFORM",
    "CUDAFE_FLAGS",
    "NVCC_APPEND_FLAGS",
    "NVCC_CCBIN",
    "NVCC_PREPEND_FLAGS",
    "PTXAS_FLAGS",
];
/// The beginnings of the names of variables that differ from run to run, and that no compiler reads.
const VOLATILE_VARIABLES: &[&str] = &["WHEELKILN_", "LD_PRELOAD", "MAKE", "MFLAGS", "TMPDIR", "OLDPWD", "SHLVL", "_"];

/// A compile whose only effects are one output and its dependency file.
pub struct Cacheable {
    pub source: Utf8PathBuf,
    pub output: Utf8PathBuf,
    /// The same in every work folder.
    pub key: Digest,
}

#[derive(Serialize)]
struct Key {
    format: u32,
    compilers: Vec<String>,
    cwd: String,
    words: Vec<String>,
    cpath: Option<String>,
    variables: Variables,
    named_files: Vec<State>,
    /// The machine, where the object depends on its processor.
    node: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    trial: Option<Digest>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    slims_headers: bool,
}

impl Cacheable {
    /// `trial` stands for what the tracer checks, which may change the object.
    pub fn of(wrapper: &Wrapper, command: &CompilerCommand, trial: Option<Digest>) -> Option<Self> {
        let [source] = &command.inputs[..] else { return None };
        let output = command.object()?;
        let is_file = !is_stream(output.as_std_path()) && output.metadata().ok().is_none_or(|output| output.is_file());
        if command.work == Work::Link || command.sources().count() != 1 || !is_file || has_other_effects(command) {
            return None;
        }
        let cwd = command.cwd.to_string_lossy();
        let key = Key {
            format: if command.role == Role::Nvcc { FORMAT + NVCC_FORMAT } else { FORMAT },
            compilers: compilers(wrapper, command),
            cwd: if names_its_folder(wrapper, command) { cwd.into_owned() } else { paths::hide(&cwd, wrapper.root()) },
            words: command.arguments.iter().flat_map(|argument| words(argument, wrapper.root())).collect(),
            cpath: command.cpath.clone(),
            variables: variables_read(command),
            named_files: command.named_files().iter().map(|path| State::of(path, &DigestCache::default())).collect(),
            node: command.is_native().then(env::node_name),
            trial,
            slims_headers: wrapper.slims_headers,
        };
        Some(Self { source: source.clone().try_into().ok()?, output, key: Digest::of(serde_json::to_vec(&key).ok()?) })
    }
}

/// A digest of every variable that could matter, for what is reused in one work folder only.
pub fn environment() -> Digest {
    let mut variables = env::all();
    variables.retain(|name, _| {
        is_input(name) && !shell::is_incidental(name) && !VOLATILE_VARIABLES.iter().any(|start| name.starts_with(start))
    });
    Digest::of_parts(variables.iter().flat_map(|(name, value)| [name, value]))
}

/// An editable build has no prefix maps, and clang can write ours into the object with the rest of its command.
fn names_its_folder(wrapper: &Wrapper, command: &CompilerCommand) -> bool {
    let records_command = |argument: &Argument| {
        let value = argument.value.to_string_lossy();
        value.ends_with("record-command-line") || (value.ends_with("record-gcc-switches") && is_clang(&wrapper.program))
    };
    wrapper.in_place.is_some() || command.all().any(records_command)
}

fn has_other_effects(command: &CompilerCommand) -> bool {
    if env::var("DEPENDENCIES_OUTPUT").is_some()
        || command.options(Kind::DependencyFile).any(|option| is_stream(option.value.as_ref()))
    {
        return true;
    }
    let is_untracked = |word: &str| UNTRACKED_OPTIONS.iter().any(|start| word.starts_with(start));
    let mut words = command
        .unwrapped()
        .filter(|argument| !matches!(argument.kind, Kind::Output | Kind::ResponseFile))
        .flat_map(|argument| argument.words());
    words.any(|word| {
        let word = word.to_string_lossy();
        // nvcc takes the options for the host's compiler as a list.
        is_untracked(&word) || (command.role == Role::Nvcc && word.split(['=', ',']).any(is_untracked))
    })
}

/// The identities of the compiler, and of the programs that the command or a variable tells it to run.
fn compilers(wrapper: &Wrapper, command: &CompilerCommand) -> Vec<String> {
    let (mut programs, mut of_project) = (Vec::new(), Vec::new());
    // A compiler that another component builds was not there when the plan was made.
    if wrapper.program.starts_with(wrapper.root()) {
        programs.push(wrapper.program.clone());
    }
    let mut named: Vec<_> =
        command.options(Kind::Programs).map(|option| option.value.to_string_lossy().into()).collect();
    if wrapper.role == Role::Hipcc {
        named.extend(env::var("HIP_CLANG_PATH").map(|folder| format!("{folder}/clang++")));
    }
    for path in named.iter().filter_map(|path: &String| Utf8Path::new(path).canonicalize_utf8().ok()) {
        let parts = ["as", "cc1", "cc1plus", "gcc", "specs"].map(|name| path.join(name));
        // The component's other programs are wrappers, of compilers that the wrapper's identity covers.
        if path.starts_with(&wrapper.tree) {
            of_project.extend(parts.iter().chain([&path]).filter_map(|path| hashing::file(path).ok()));
        } else if !path.starts_with(&wrapper.dir) {
            programs.extend(parts.into_iter().chain([path]));
        }
    }
    let others = programs.iter().filter(|path| path.is_file()).map(|path| identity(path));
    let others = others.chain(of_project.iter().map(Digest::to_string));
    // One program may be several compilers, as clang is.
    [wrapper.identity.to_string(), wrapper.name().to_owned()].into_iter().chain(others).collect()
}

/// An object holds neither its own path nor the folder that a prefix map takes out, so those may be in any work folder.
fn words(argument: &Argument, root: &Utf8Path) -> Vec<String> {
    let text = |word: &OsStr| {
        let text = word.as_encoded_bytes().escape_ascii().to_string();
        let is_output = matches!(argument.kind, Kind::Output | Kind::DependencyFile | Kind::DependencyTarget);
        if is_output || text.contains("-prefix-map=") { paths::hide(&text, root) } else { text }
    };
    argument.words().iter().map(|word| text(word)).collect()
}

fn variables_read(command: &CompilerCommand) -> Variables {
    let is_for_gpu = command.role != Role::Compiler || command.language != Language::Host;
    let names = COMPILER_VARIABLES.iter().chain(if is_for_gpu { GPU_VARIABLES } else { &[] });
    names.filter_map(|name| Some(((*name).to_owned(), env::var(name)?))).collect()
}
