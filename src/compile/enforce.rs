//! Puts the build's GPU targets and C++ standard in the place of those that a project has written down.

use std::collections::BTreeSet;
use std::io::Write;

use super::command::{CompilerCommand, Language};
use super::options::Kind;
use super::wrapper::Wrapper;
use crate::model::arch::{Arch, Gpu};
use crate::model::compiler::Role;
use crate::python::NOTE_MARK;

pub fn apply(command: &mut CompilerCommand, wrapper: &Wrapper) {
    let notes = [targets(command, &wrapper.targets), wrapper.cxx_standard.and_then(|oldest| standard(command, oldest))];
    for note in notes.into_iter().flatten() {
        let _ = writeln!(std::io::stderr(), "{NOTE_MARK}{note}");
    }
}

/// Returns a note if the command asked for other targets.
fn targets(command: &mut CompilerCommand, wanted: &[Arch]) -> Option<String> {
    let kind = if command.role == Role::Nvcc { Kind::GpuCode } else { Kind::OffloadArch };
    let values: Vec<_> = command
        .arguments
        .iter()
        .filter(|argument| argument.kind == kind)
        .map(|argument| argument.value.to_string_lossy())
        .collect();
    let is_gpu_compiler = (command.role == Role::Nvcc) == (wanted.first()?.gpu() == Gpu::Cuda);
    if !is_gpu_compiler || (values.is_empty() && command.language == Language::Host) {
        return None;
    }
    let words = values.iter().flat_map(|value| value.split(['=', ',', '[', ']', '"', '\\']));
    let own: BTreeSet<Arch> = words.filter_map(|word| word.replace("compute_", "sm_").parse().ok()).collect();
    let kept = if kind == Kind::GpuCode { nvidia_targets(&own, wanted) } else { wanted.to_vec() };
    if kept.is_empty() {
        return None;
    }
    command.arguments.retain(|argument| argument.kind != kind);
    command.append(kept.iter().map(Arch::as_compiler_option));
    let with_ptx = kept.iter().filter(|arch| matches!(arch, Arch::Nvidia { ptx: true, .. }));
    command.append(with_ptx.map(|arch| format!("-gencode=arch=compute_{0},code=compute_{0}", arch.processor())));
    let names = |targets: &mut dyn Iterator<Item = &Arch>| targets.map(Arch::short).collect::<Vec<_>>().join(", ");
    let (before, after) = (names(&mut own.iter()), names(&mut kept.iter()));
    (!own.is_empty() && before != after).then(|| format!("compiling for {after}, where the project asks for {before}"))
}

/// A file that names `sm_90a`, or one later chip alone, uses that chip's own instructions. An empty result leaves it as it is.
fn nvidia_targets(own: &BTreeSet<Arch>, wanted: &[Arch]) -> Vec<Arch> {
    let parts =
        |arch: &Arch| if let Arch::Nvidia { number, suffix, .. } = arch { (*number, *suffix) } else { (0, None) };
    let is_special = !own.is_empty() && own.iter().all(|arch| parts(arch).1.is_some());
    let mut kept = Vec::new();
    for arch in wanted {
        let (number, suffix) = parts(arch);
        let suits = |other: &&Arch| match parts(other) {
            (own, Some('f')) => own / 10 == number / 10 && own <= number,
            (own, letter) => own == number && letter.is_some(),
        };
        let special: Vec<_> = own.iter().filter(suits).cloned().collect();
        let is_too_old = own.len() == 1 && own.iter().all(|only| parts(only).0 > number.max(80));
        if special.is_empty() && !is_special && !is_too_old || own.contains(arch) || (suffix.is_some() && !is_special) {
            kept.push(arch.clone());
        }
        kept.extend(special);
    }
    kept.sort();
    kept.dedup();
    kept
}

/// Returns a note if the command asked for an older standard.
fn standard(command: &mut CompilerCommand, oldest: u32) -> Option<String> {
    let mut note = None;
    for argument in command.arguments.iter_mut().filter(|argument| argument.kind == Kind::Standard) {
        let own = argument.value.to_string_lossy().into_owned();
        let Some((dialect, name)) = own.split_once("++") else { continue };
        let year = match name {
            "98" | "03" | "0x" => 3,
            "1y" => 14,
            "1z" => 17,
            _ => name.parse().unwrap_or(oldest),
        };
        if year < oldest {
            argument.value = format!("{dialect}++{oldest}").into();
            note = Some(format!("compiling as C++{oldest}, which its headers need, where the project asks for {own}"));
        }
    }
    note
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rewritten(role: Role, line: &str, wanted: &str) -> String {
        let words: Vec<_> = line.split(' ').map(Into::into).collect();
        let mut command = CompilerCommand::parse(&words, role, "/".as_ref());
        targets(&mut command, &Arch::parse_list(wanted).unwrap());
        standard(&mut command, 20);
        command.words().join(" ".as_ref()).to_string_lossy().replace("-gencode=arch=compute_", "")
    }

    #[test]
    fn a_projects_list_gives_way_and_a_files_own_needs_do_not() {
        let cases = [
            (
                "-gencode arch=compute_75,code=sm_75 -gencode=arch=compute_90,code=[compute_90,sm_90]",
                "8.6",
                "86,code=sm_86",
            ),
            ("-arch=native --std c++17", "8.0+PTX", "--std c++20 80,code=sm_80 80,code=compute_80"),
            ("-arch sm_90a", "8.0 9.0", "90a,code=sm_90a"),
            ("-arch sm_90a", "8.0", "-arch sm_90a"),
            ("-arch=sm_89", "8.0 9.0", "90,code=sm_90"),
            ("-arch=sm_80 --generate-code=arch=compute_90a,code=sm_90a", "9.0", "90a,code=sm_90a"),
            ("-arch=sm_100f", "10.3", "100f,code=sm_100f"),
            ("-x cu -std=c++23", "7.5", "-x cu -std=c++23 75,code=sm_75"),
        ];
        for (line, wanted, expected) in cases {
            assert_eq!(rewritten(Role::Nvcc, line, wanted), expected);
        }
        assert_eq!(
            rewritten(Role::Hipcc, "--offload-arch=native -std=gnu++14", "gfx803"),
            "-std=gnu++20 --offload-arch=gfx803"
        );
        assert_eq!(rewritten(Role::Compiler, "-std=c11", "gfx803"), "-std=c11");
    }
}
