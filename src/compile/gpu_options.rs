//! Reads and writes GPU targets in the spellings of nvcc, hipcc and clang.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use super::command::{Argument, CompilerCommand, Language};
use super::options::Kind;
use super::quoting;
use crate::model::arch::{Arch, Gpu};
use crate::model::compiler::Role;
use crate::model::job::Work;
use crate::sys::env;

/// What a command writes, which decides how many targets it can take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputForm {
    /// Code for any number of targets.
    Bundle,
    /// PTX or another intermediate form for one target. It serves later GPUs too.
    Portable,
    /// Machine code for one target.
    Single,
}

pub fn output_form(command: &CompilerCommand, gpu: Gpu) -> OutputForm {
    let has = |names: &[&str]| has_flag(command, names);
    if command.role == Role::Nvcc {
        let takes_cubin = command.inputs.iter().any(|input| input.extension().is_some_and(|ending| ending == "cubin"));
        return if has(&["ptx", "optix-ir", "ltoir"]) {
            OutputForm::Portable
        } else if has(&["cubin"]) || takes_cubin {
            OutputForm::Single
        } else {
            OutputForm::Bundle
        };
    }
    let is_device_only = has(&["cuda-device-only", "offload-device-only", "genco"]);
    match (gpu, has(&["S", "emit-llvm"])) {
        _ if !is_device_only || has(&["gpu-bundle-output"]) => OutputForm::Bundle,
        (Gpu::Cuda, true) => OutputForm::Portable,
        (Gpu::Rocm, false) if !has(&["no-gpu-bundle-output"]) => OutputForm::Bundle,
        _ => OutputForm::Single,
    }
}

/// `names` have no dashes in front, since many options take one or two.
pub fn has_flag(command: &CompilerCommand, names: &[&str]) -> bool {
    let mut words = command.all().filter(|argument| !argument.is_separate).flat_map(Argument::words);
    words.any(|word| {
        let name = word.to_str().and_then(|word| word.strip_prefix('-')).unwrap_or_default();
        names.contains(&name.trim_start_matches('-'))
    })
}

/// The inputs that are compiled for a GPU.
pub fn sources(command: &CompilerCommand) -> impl Iterator<Item = &Path> {
    command.sources().filter(|source| match (source.extension().and_then(|ending| ending.to_str()), command.role) {
        _ if command.has(Kind::Language) => command.language != Language::Host,
        (Some("cu" | "hip"), _) => true,
        (ending, role) => role == Role::Hipcc && ending != Some("c"),
    })
}

pub fn is_about_targets(argument: &Argument) -> bool {
    matches!(argument.kind, Kind::GpuCode | Kind::OffloadArch | Kind::NoOffloadArch | Kind::DeviceLto)
}

/// The command with the options from the compiler's variables in it, where those bear on its targets.
pub fn with_variables(command: &CompilerCommand) -> CompilerCommand {
    let (before, after): (&[_], &[_]) = match command.role {
        Role::Nvcc => (&["NVCC_PREPEND_FLAGS"], &["NVCC_APPEND_FLAGS"]),
        Role::Hipcc if command.work != Work::Link => (&["HIPCC_COMPILE_FLAGS_APPEND"], &[]),
        Role::Hipcc if command.compiles() => (&["HIPCC_COMPILE_FLAGS_APPEND", "HIPCC_LINK_FLAGS_APPEND"], &[]),
        Role::Hipcc => (&["HIPCC_LINK_FLAGS_APPEND"], &[]),
        _ => return command.clone(),
    };
    let mut spelt_out = Vec::new();
    let mut words_of = |names: &[&'static str]| {
        let mut all = Vec::new();
        for (name, text) in names.iter().filter_map(|name| Some((*name, env::var(name)?))) {
            let words =
                if command.role == Role::Nvcc { Some(quoting::nvcc_variable(&text)) } else { shlex::split(&text) };
            let words: Vec<_> = words.into_iter().flatten().map(OsString::from).collect();
            let alone = CompilerCommand::parse(&words, command.role, &command.cwd);
            if alone.all().any(is_about_targets) || alone.work != Work::Link {
                spelt_out.push(name);
                all.extend(words);
            }
        }
        all
    };
    let words = [words_of(before), command.words(), words_of(after)].concat();
    if spelt_out.is_empty() {
        return command.clone();
    }
    CompilerCommand { spelt_out, ..CompilerCommand::parse(&words, command.role, &command.cwd) }
}

/// The targets that the command names. For nvcc those are the virtual ones, which decide how the source is read.
pub fn listed(command: &CompilerCommand) -> BTreeSet<Arch> {
    // Of several `-arch`, the last counts.
    let is_arch =
        |argument: &Argument| argument.option.starts_with("-arch") || argument.option.contains("architecture");
    let last_arch = command.all().filter(|argument| is_arch(argument)).last();
    let mut targets = BTreeSet::new();
    for argument in command.all().filter(|argument| !is_arch(argument)).chain(last_arch) {
        let value = argument.value.to_string_lossy();
        match argument.kind {
            Kind::GpuCode if is_arch(argument) => targets.extend(named_in(&value)),
            Kind::GpuCode => {
                targets.extend(value.split("arch=").skip(1).filter_map(|rest| named_in(rest).next()));
            }
            Kind::OffloadArch => targets.extend(named_in(&value)),
            Kind::NoOffloadArch if value == "all" => targets.clear(),
            Kind::NoOffloadArch => named_in(&value).for_each(|target| _ = targets.remove(&target)),
            _ => {}
        }
    }
    targets
}

pub fn named_in(text: &str) -> impl Iterator<Item = Arch> {
    let words = text.split(['=', ',', '[', ']', '"', '\\']);
    words.filter_map(|word| word.replace("compute_", "sm_").replace("lto_", "sm_").parse().ok())
}

/// Makes `targets` the command's only ones. An [`OutputForm`] for one target takes the first.
pub fn replace(command: &mut CompilerCommand, targets: &[Arch]) {
    let Some(first) = targets.first() else { return };
    let output_form = output_form(command, first.gpu());
    let targets = if output_form == OutputForm::Bundle { targets } else { &targets[..1] };
    let names_lto =
        |argument: &Argument| argument.kind == Kind::GpuCode && argument.value.to_string_lossy().contains("lto_");
    let compiles = sources(command).next().is_some();
    let has_dlto = compiles && command.has(Kind::DeviceLto);
    let keeps_ir = compiles && (command.all().any(names_lto) || (has_dlto && command.work != Work::Link));
    command.remove(|argument| is_about_targets(argument) && argument.kind != Kind::DeviceLto);

    if command.role != Role::Nvcc {
        let option = if first.gpu() == Gpu::Cuda { "--cuda-gpu-arch=sm_" } else { "--offload-arch=" };
        let name = |target: &Arch| if target.gpu() == Gpu::Cuda { target.processor() } else { target.to_string() };
        return command.append(targets.iter().map(|target| format!("{option}{}", name(target))));
    }
    // A compile with `-dlto` takes only `-arch`. For several targets, `code=lto_80` asks for the same intermediate form.
    if has_dlto && targets.len() == 1 {
        return command.append([format!("-arch=sm_{}", first.processor())]);
    }
    if has_dlto {
        command.remove(|argument| argument.kind == Kind::DeviceLto);
    }
    if has_dlto || keeps_ir {
        command.append(["-rdc=true"]);
    }
    for target in targets {
        let is_bundle = output_form == OutputForm::Bundle;
        let forms = [
            ("sm", output_form != OutputForm::Portable),
            ("lto", is_bundle && keeps_ir),
            ("compute", output_form == OutputForm::Portable || (is_bundle && target.has_ptx())),
        ];
        let name = target.processor();
        let forms = forms.into_iter().filter(|(_, is_made)| *is_made);
        command.append(forms.map(|(form, _)| format!("-gencode=arch=compute_{name},code={form}_{name}")));
    }
}
