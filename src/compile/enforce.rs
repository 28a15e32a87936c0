//! Puts the build's GPU targets in the place of those that a project has written down.
//!
//! A target that the project does not list for a file is on [`trial`](super::trial), and may end among the [`gaps`](super::gaps).

use std::collections::BTreeSet;
use std::io::Write;

use super::command::{CompilerCommand, Language};
use super::gpu_options::{self, OutputForm};
use super::options::Kind;
use super::trial::{Trial, Unlisted};
use super::wrapper::Wrapper;
use crate::model::arch::{Arch, Gpu};
use crate::model::compiler::Role;
use crate::model::job::Work;
use crate::python::NOTE_MARK;
use crate::sys::env;
use crate::sys::process::Process;
use crate::toolchain::rocm::is_clang;

/// The option by which CMake gives nvcc each of `CMAKE_CUDA_ARCHITECTURES`.
const CMAKE_SPELLING: &str = "--generate-code=";

/// What was done to the targets of a GPU compile or link.
pub struct Retargeted {
    /// The project's own.
    pub listed: BTreeSet<Arch>,
    pub trial: Option<Trial>,
}

/// A build system's test must answer for the options that it was given. But CMake gives every test the project's whole
/// list, so one target that this compiler lacks would fail them all, though it will never be built.
pub fn apply_to_test(command: &mut CompilerCommand, wrapper: &Wrapper) {
    if wrapper.targets.is_empty() || command.inputs.is_empty() {
        return;
    }
    let mut test = gpu_options::with_variables(command);
    // CMake's check of one flag is how a project finds out which targets the compiler has.
    let is_flag_check = test.inputs.iter().any(|input| input.ends_with("src.cu") || input.ends_with("src.hip"));
    let is_from_list = |option: &str| !is_flag_check || matches!(option, CMAKE_SPELLING | "--offload-arch=");
    let mut list = test.clone();
    list.remove(|argument| !is_from_list(argument.option) && gpu_options::is_about_targets(argument));
    let (known, unknown): (Vec<_>, Vec<_>) =
        gpu_options::listed(&list).into_iter().partition(|target| knows(wrapper, target));
    if unknown.is_empty() || !is_for(&test, wrapper, &gpu_options::listed(&list)) {
        return;
    }
    let mut asked = test.clone();
    asked.arguments.retain(|argument| !is_from_list(argument.option) && argument.kind == Kind::GpuCode);
    gpu_options::replace(&mut test, if known.is_empty() { &wrapper.targets } else { &known });
    test.arguments.extend(asked.arguments);
    *command = test;
    // CMake 3.22 looks for these very words, for each target of the list.
    for target in
        unknown.iter().filter(|target| target.gpu() == Gpu::Cuda && command.all().any(|word| word.value == "-v"))
    {
        let _ = writeln!(std::io::stderr(), "wheelkiln: left out -arch compute_{}", target.processor());
    }
}

/// Writes a note that the driver passes on to the user.
pub fn say(note: &str) {
    let _ = writeln!(std::io::stderr(), "{NOTE_MARK}{note}");
}

/// Returns `None` for a command that makes no code for the build's kind of GPU.
pub fn apply(command: &mut CompilerCommand, wrapper: &Wrapper) -> Option<Retargeted> {
    let wanted = &wrapper.targets[..];
    let gpu = wanted.first()?.gpu();
    let mut changed = gpu_options::with_variables(command);
    let mut listed = listed_by_project(&changed, wanted);
    let names_none = !changed.all().any(gpu_options::is_about_targets);
    if changed.role == Role::Hipcc && names_none {
        listed.extend(gpu_options::named_in(&env::var("HCC_AMDGPU_TARGET").unwrap_or_default()));
    }
    if !is_for(&changed, wrapper, &listed) {
        return None;
    }
    // hipcc would warn of the option beside a file that is not HIP, and has the targets from its variable.
    if changed.role == Role::Hipcc && names_none && changed.language == Language::Host && listed.iter().eq(wanted) {
        return Some(Retargeted { listed, trial: None });
    }

    let output_form = gpu_options::output_form(&changed, gpu);
    let output = changed.output.as_ref().or(changed.inputs.first()).and_then(|path| path.file_name());
    let output = output.unwrap_or_default().to_string_lossy();
    let is_named = |own: &Arch| output.contains(&own.processor());
    let mut trial = choose(&listed, wanted, output_form, is_named, |own| knows(wrapper, own));
    let kept = trial.targets();
    let lacking: Vec<_> = wanted.iter().filter(|target| !kept.iter().any(|kept| kept.runs_on(target))).collect();
    if output_form == OutputForm::Single && !lacking.is_empty() && !kept.iter().any(is_named) {
        say(&format!("the compile of {output} takes one target, so it has no code for {}", names(lacking)));
    }
    if !listed.is_empty() && names(&listed) != names(&kept) {
        say(&format!("compiling for {}, where the project asks for {}", names(&kept), names(&listed)));
    }
    gpu_options::replace(&mut changed, &kept);
    *command = changed;
    trial.allows_missing = wrapper.enforcement.as_ref().is_some_and(|enforcement| enforcement.allows_missing);
    let is_tried = !trial.unlisted.is_empty() && command.work != Work::Scan && command.compiles();
    Some(Retargeted { listed, trial: is_tried.then_some(trial) })
}

/// Beside a project's own `-gencode` flags, CMake adds the targets of `CUDAARCHS`, which wheelkiln has set.
fn listed_by_project(command: &CompilerCommand, wanted: &[Arch]) -> BTreeSet<Arch> {
    let [mut by_cmake, mut by_flags] = [command.clone(), command.clone()];
    by_cmake.remove(|argument| argument.kind == Kind::GpuCode && argument.option != CMAKE_SPELLING);
    by_flags.remove(|argument| argument.option == CMAKE_SPELLING);
    let (added, own) = (gpu_options::listed(&by_cmake), gpu_options::listed(&by_flags));
    let is_ours = added.iter().map(Arch::plain).eq(wanted.iter().map(Arch::plain));
    if is_ours && !own.iter().all(Arch::is_specific) { own } else { gpu_options::listed(command) }
}

/// Whether the command makes code for the build's kind of GPU. Every link by nvcc has a device link in it.
fn is_for(command: &CompilerCommand, wrapper: &Wrapper, listed: &BTreeSet<Arch>) -> bool {
    let names_some = command.all().any(gpu_options::is_about_targets);
    let gpu = match (command.role, command.language) {
        (Role::Nvcc, _) if names_some || command.work == Work::Link => Gpu::Cuda,
        (Role::Nvcc, _) if gpu_options::sources(command).next().is_some() => Gpu::Cuda,
        (Role::Nvcc, _) if gpu_options::has_flag(command, &["dlink", "device-link"]) => Gpu::Cuda,
        (Role::Compiler, _) if let Some(own) = listed.first() => own.gpu(),
        (Role::Hipcc, _) | (Role::Compiler, Language::Hip) => Gpu::Rocm,
        (Role::Compiler, Language::Cuda) if is_clang(&wrapper.program) => Gpu::Cuda,
        (Role::Compiler, _) if names_some => return true,
        (Role::Compiler, _) if gpu_options::has_flag(command, &["hip-link"]) && command.work == Work::Link => Gpu::Rocm,
        _ => Gpu::None,
    };
    wrapper.targets.first().is_some_and(|wanted| wanted.gpu() == gpu)
}

/// Whether the compiler has this target at all.
fn knows(wrapper: &Wrapper, target: &Arch) -> bool {
    let name = target.processor();
    let options = match (wrapper.role, target.gpu()) {
        (Role::Nvcc, _) => format!("--dryrun -x cu -arch=compute_{name}"),
        (_, Gpu::Cuda) => format!("-### -x cuda --cuda-gpu-arch=sm_{name}"),
        _ => format!("-### -x hip --offload-arch={name}"),
    };
    let question = Process::new(&wrapper.program).args(options.split(' ')).args(["-c", "/dev/null"]);
    let question =
        question.without(&["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "HIPCC_COMPILE_FLAGS_APPEND", "HIP_CLANG_PATH"]);
    let is_refusal = |line: &str| (line.contains("error:") || line.contains("nvcc fatal")) && line.contains(&name);
    !question.output().is_ok_and(|answer| answer.stderr.lines().any(is_refusal))
}

/// The targets of one command. `is_named` tells whether its output is named after a target, as in a loop over a list.
fn choose(
    listed: &BTreeSet<Arch>,
    wanted: &[Arch],
    output_form: OutputForm,
    is_named: impl Fn(&Arch) -> bool,
    is_known: impl Fn(&Arch) -> bool,
) -> Trial {
    let mut trial = Trial::default();
    let is_of_use = |own: &&Arch| match output_form {
        OutputForm::Bundle => false,
        OutputForm::Portable => wanted.iter().all(|target| own.runs_on(target) || own.precedes(target)),
        OutputForm::Single => wanted.iter().any(|target| own.runs_on(target)) || is_named(own),
    };
    if let Some(own) = listed.iter().filter(is_of_use).find(|own| is_known(own)) {
        trial.listed.push(own.clone());
        return trial;
    }
    for target in wanted.iter().take(if output_form == OutputForm::Bundle { usize::MAX } else { 1 }) {
        // A file that names `sm_90a` or `sm_100f` uses instructions that the plain target lacks.
        let specific: Vec<_> = listed.iter().filter(|own| own.is_specific() && own.runs_on(&target.plain())).collect();
        let is_listed = listed.iter().any(|own| !own.is_specific() && own.plain() == target.plain());
        let has_specific = !specific.is_empty();
        trial.listed.extend(specific.into_iter().cloned());
        if has_specific && !is_listed && !target.is_specific() {
            continue;
        }
        match nearest(listed, target).filter(|_| !is_listed && !has_specific) {
            None => trial.listed.push(target.clone()),
            Some(reference) => {
                let fallback = if reference.runs_on(&target.plain()) && !target.has_ptx() {
                    Some(reference.clone())
                } else {
                    (reference.precedes(target) && output_form != OutputForm::Single).then(|| reference.with_ptx())
                };
                trial.unlisted.push(Unlisted { target: target.clone(), reference: reference.clone(), fallback });
            }
        }
    }
    trial
}

/// The listed target whose code is most likely what the source means for `target`.
fn nearest<'a>(listed: &'a BTreeSet<Arch>, target: &Arch) -> Option<&'a Arch> {
    if target.gpu() == Gpu::Cuda {
        return listed.iter().rfind(|own| own.precedes(target)).or(listed.first());
    }
    let name = target.processor();
    listed.iter().max_by_key(|own| own.processor().bytes().zip(name.bytes()).take_while(|(a, b)| a == b).count())
}

fn names<'a>(targets: impl IntoIterator<Item = &'a Arch>) -> String {
    targets.into_iter().map(Arch::short).collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rewritten line, with each `-gencode` cut to its code, and the references of the targets on trial. This nvcc lacks 3.5.
    fn rewritten(role: Role, line: &str, wanted: &str) -> (String, String) {
        let folder = tempfile::tempdir().unwrap();
        let files = [
            ("k.cu", ""),
            ("k.o", ""),
            ("outer", "-O3 -optf=inner\r\n"),
            ("inner", "-arch sm_70"),
            ("rsp", "--offload-arch=gfx900"),
        ];
        for (name, text) in files {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        let words: Vec<_> = line.split(' ').map(Into::into).collect();
        let (mut command, wanted) =
            (CompilerCommand::parse(&words, role, folder.path()), Arch::parse_list(wanted).unwrap());
        let output_form = gpu_options::output_form(&command, wanted[0].gpu());
        let is_named = |own: &Arch| line.contains(&format!("k{}", own.processor()));
        let trial =
            choose(&listed_by_project(&command, &wanted), &wanted, output_form, is_named, |own| own.short() != "sm35");
        gpu_options::replace(&mut command, &trial.targets());
        let line = command.words().join(" ".as_ref()).to_string_lossy().into_owned();
        let line = regex::Regex::new(r"-gencode=arch=\w+,code=").unwrap().replace_all(&line, "").into_owned();
        (line, names(trial.unlisted.iter().map(|unlisted| &unlisted.reference)))
    }

    #[test]
    fn nvcc_gets_the_wanted_targets_in_a_form_that_it_takes() {
        let cases = [
            (
                "-gencode arch=compute_75,code=sm_75 --generate-code=arch=compute_90,code=[compute_90,sm_90]",
                "8.6",
                "sm_86",
                "sm75",
            ),
            (
                "--generate-code=arch=compute_75,code=[sm_75] -gencode arch=compute_80,code=sm_80",
                "7.5",
                "sm_75",
                "sm80",
            ),
            ("-arch=native", "8.0+PTX", "sm_80 compute_80", ""),
            ("--gpu-architecture compute_80 --gpu-code=sm_80,sm_86", "8.0", "sm_80", ""),
            ("-arch=sm_70 -arch=sm_89", "8.0 9.0", "sm_80 sm_90", "sm89, sm89"),
            ("--options-file=outer", "8.0", "-O3 sm_80", "sm70"),
            ("-optf k.o,inner", "7.0", "sm_70", ""),
            ("-arch sm_90a", "8.0 9.0", "sm_80 sm_90a", "sm90a"),
            ("-arch=sm_80 -gencode=arch=compute_90a,code=sm_90a", "9.0 12.0", "sm_90a sm_120", "sm80"),
            ("-arch=sm_90", "9.0a", "sm_90a", ""),
            ("-arch=sm_100f", "10.0 10.3", "sm_100f", ""),
            ("-gencode arch=compute_100f,code=sm_103", "10.3", "sm_100f", ""),
            ("-arch=sm_100f", "10.0a", "sm_100a sm_100f", ""),
            ("-arch=sm_80 -dlto -dc k.cu", "8.0", "-dlto -dc k.cu -arch=sm_80", ""),
            ("-arch=sm_80 -dlto -c k.cu", "8.0 9.0", "-c k.cu -rdc=true sm_80 lto_80 sm_90 lto_90", "sm80"),
            ("-arch=lto_80 -dc k.cu", "8.0", "-dc k.cu -rdc=true sm_80 lto_80", ""),
            ("-dlto -dlink k.o", "8.0 9.0", "-dlto -dlink k.o sm_80 sm_90", ""),
            ("--dlink-time-opt -shared k.cu", "8.0 9.0", "-shared k.cu -rdc=true sm_80 sm_90", ""),
            ("-arch=compute_75 -ptx", "8.0 9.0", "-ptx compute_75", ""),
            ("-arch=compute_35 --ptx", "8.0 9.0", "--ptx compute_80", "sm35"),
            ("-arch=sm_86 -optix-ir", "8.0 9.0", "-optix-ir compute_80", "sm86"),
            ("-arch=sm_90 -cubin", "8.0 9.0", "-cubin sm_90", ""),
            ("-arch=sm_75 -cubin", "8.0+PTX 9.0", "-cubin sm_80", "sm75"),
            ("-arch=sm_75 -cubin -o k75.cubin", "8.0", "-cubin -o k75.cubin sm_75", ""),
        ];
        for (line, wanted, expected, references) in cases {
            assert_eq!(rewritten(Role::Nvcc, line, wanted), (expected.into(), references.into()), "{line}");
        }
    }

    #[test]
    fn hipcc_and_clang_get_the_wanted_targets_in_every_spelling() {
        let cases = [
            ("--offload-arch=native", "gfx803", "--offload-arch=gfx803", ""),
            ("--amdgpu-target=gfx1030,gfx906", "gfx90a:xnack-", "--offload-arch=gfx90a:xnack-", "gfx906"),
            ("--offload-arch=gfx90a:xnack+", "gfx90a", "--offload-arch=gfx90a", ""),
            ("@rsp --cuda-gpu-arch=gfx906 --no-offload-arch=gfx906", "gfx906", "--offload-arch=gfx906", "gfx900"),
            ("--cuda-device-only -S", "gfx900 gfx906", "--cuda-device-only -S --offload-arch=gfx900", ""),
            ("--genco", "gfx900 gfx906", "--genco --offload-arch=gfx900 --offload-arch=gfx906", ""),
            ("--offload-arch=sm_70", "8.0+PTX", "--cuda-gpu-arch=sm_80", "sm70"),
        ];
        for (line, wanted, expected, references) in cases {
            assert_eq!(rewritten(Role::Compiler, line, wanted), (expected.into(), references.into()), "{line}");
        }
    }
}
