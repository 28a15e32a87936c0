//! Gives nvcc's compile of a CUDA file to clang, for `add -e --clang-cuda`.
//!
//! clang can precompile the file's [preamble](super::header::Choice::for_preamble), which nvcc cannot.

use std::ffi::OsString;

use super::command::{Argument, CompilerCommand, Language};
use super::options::Kind;
use super::wrapper::Wrapper;
use super::{enforce, gpu_options, quoting};
use crate::model::compiler::Role;
use crate::model::digest::Digest;
use crate::model::job::Work;
use crate::sys::{env, files};

/// Options that start like these turn on what clang always has, or only concern nvcc's messages.
const NEEDLESS: &[&str] =
    &["diag-", "disable-warnings", "expt-", "extended-lambda", "forward-unknown-", "resource-usage", "verbose", "w"];
/// Options of the host's compiler that mean the same to clang. With `-fopenmp` it would need another runtime.
#[rustfmt::skip]
const SHARED: &[&str] = &[
    "-D", "-I", "-O", "-U", "-W", "-fPIC", "-fexceptions", "-ffast-math", "-fno-omit-", "-fno-strict-", "-fpic",
    "-fstack-protector", "-fvisibility", "-fwrapv", "-g", "-march=", "-mavx", "-mfma", "-msse", "-pthread", "-std=", "-w",
];
/// clang includes this in every file, so an empty one stands in where the toolkit has no cuRAND.
const CURAND_HEADER: &str = "curand_mtgp32_kernel.h";
const FAST_MATH: [&str; 3] = ["-ffp-contract=fast", "-fgpu-flush-denormals-to-zero", "-fcuda-approx-transcendentals"];

/// Makes `wrapper` and `command` those of clang, where that was asked for. Returns whether it has.
pub fn replace_nvcc(wrapper: &mut Wrapper, command: &mut CompilerCommand) -> crate::error::Result<bool> {
    let Some(clang) = wrapper.in_place.as_ref().and_then(|in_place| in_place.cuda_clang.clone()) else {
        return Ok(false);
    };
    if (command.role, command.language, command.work) != (Role::Nvcc, Language::Cuda, Work::Compile) {
        return Ok(false);
    }
    let words = match translate(command) {
        Ok(words) => words,
        Err(option) => {
            enforce::say(&format!("nvcc compiles the files that have the option {option}"));
            return Ok(false);
        }
    };
    let mut new = CompilerCommand::parse(&words, Role::Compiler, &command.cwd);
    // nvcc optimises GPU code whatever -O says.
    new.append(["-Xarch_device", "-O3"].map(String::from).into_iter().chain(clang.flags));
    new.append(env::var("CUDA_HOME").map(|toolkit| format!("--cuda-path={toolkit}")));
    let last_resort = wrapper.headers.join("clang-cuda");
    files::write(&last_resort.join(CURAND_HEADER), "", false)?;
    new.append(["-idirafter", last_resort.as_str()]);
    gpu_options::replace(&mut new, &Vec::from_iter(gpu_options::listed(command)));
    new.spelt_out.clone_from(&command.spelt_out);
    *command = new;
    wrapper.identity = Digest::of_parts([wrapper.identity.as_str(), &clang.identity]);
    (wrapper.role, wrapper.program) = (Role::Compiler, clang.program);
    Ok(true)
}

/// The error is an option for which clang has no equal.
fn translate(command: &CompilerCommand) -> Result<Vec<OsString>, String> {
    let mut words = Vec::new();
    for argument in command.all() {
        let unknown = || argument.words().join(" ".as_ref()).display().to_string();
        words.extend(for_clang(argument).ok_or_else(unknown)?.into_iter().map(OsString::from));
    }
    Ok(words)
}

fn for_clang(argument: &Argument) -> Option<Vec<String>> {
    let (option, value) = (argument.option.trim_end_matches('='), argument.value.to_str()?);
    let with_value = |option: &str| vec![option.to_owned(), value.to_owned()];
    let list = || quoting::nvcc_variable(&value.replace(',', " ")).into_iter().map(|word| word.replace('\'', ""));
    Some(match (argument.kind, option) {
        (Kind::GpuCode | Kind::Programs | Kind::ResponseFile | Kind::Threads | Kind::Warning, _)
        | (Kind::Forwarded, "-Xcudafe" | "-Xfatbin") => Vec::new(),
        (Kind::Positional, _) => vec![value.into()],
        (Kind::StopAt(_), "-c" | "--compile") => vec!["-c".into()],
        (Kind::Output, _) => with_value("-o"),
        (Kind::Language, _) => vec!["-x".into(), "cuda".into()],
        (Kind::Standard, _) => vec![format!("-std={value}")],
        (Kind::Debug, _) => vec![format!("-g{value}")],
        (Kind::Include, "-isystem" | "--system-include") => each("-isystem", value),
        (Kind::Include, "-include" | "--pre-include") => each("-include", value),
        (Kind::Include, _) => each("-I", value),
        (Kind::ListDependencies, _) => vec!["-MD".into()],
        (Kind::DependencyFile, _) => with_value("-MF"),
        (Kind::DependencyTarget, _) => with_value(option),
        (Kind::Other, "-D" | "-U") => each(option, value),
        (Kind::Forwarded, "-Xcompiler" | "--compiler-options") => list()
            .map(|word| SHARED.iter().any(|start| word.starts_with(start)).then_some(word))
            .collect::<Option<_>>()?,
        (Kind::Forwarded, "-Xptxas") => each("-Xcuda-ptxas", &value.replace(' ', ",")),
        (Kind::Other, "") => match value.trim_start_matches('-') {
            name if name.starts_with(['D', 'U']) => each(&value[..2], &value[2..]),
            name if name.starts_with('O') => vec![value.into()],
            "use_fast_math" => FAST_MATH.map(String::from).into(),
            "lineinfo" | "generate-line-info" => vec!["-gline-tables-only".into()],
            name if name.starts_with("ptxas-options=") => each("-Xcuda-ptxas", name.split_once('=')?.1),
            name if NEEDLESS.iter().any(|start| name.starts_with(start)) => Vec::new(),
            _ => return None,
        },
        _ => return None,
    })
}

/// nvcc takes a list between commas, where a comma that is escaped or in quotes is text.
fn each(option: &str, list: &str) -> Vec<String> {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let values = list.split(|letter| {
        let is_separator = letter == ',' && !is_quoted && !is_escaped;
        (is_quoted, is_escaped) = (is_quoted != (letter == '"'), letter == '\\');
        is_separator
    });
    values.flat_map(|value| [option.to_owned(), value.replace("\\,", ",")]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn translated(line: &str) -> Result<String, String> {
        let words: Vec<_> = shlex::split(line).unwrap().into_iter().map(OsString::from).collect();
        let words = translate(&CompilerCommand::parse(&words, Role::Nvcc, "/".as_ref()))?;
        Ok(words.join(" ".as_ref()).into_string().unwrap())
    }

    #[test]
    fn torchs_command_is_translated_and_an_unknown_option_is_named() {
        let command = "--generate-dependencies-with-compile --dependency-output k.d -I/t -c k.cu -o k.o -DA=1,B \
            --expt-relaxed-constexpr --compiler-options \"'-fPIC'\" -Xcompiler=-O2,-pthread -arch=sm_80 -std=c++17";
        assert_eq!(
            translated(command).unwrap(),
            "-MD -MF k.d -I /t -c k.cu -o k.o -D A=1 -D B -fPIC -O2 -pthread -std=c++17"
        );
        assert_eq!(translated("-c k.cu -rdc=true").unwrap_err(), "-rdc=true");
        assert_eq!(translated("-Xcompiler -fopenmp").unwrap_err(), "-Xcompiler -fopenmp");
    }
}
