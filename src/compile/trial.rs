//! Compiles a file for targets that its project does not list, and finds out whether its kernels survive that.
//!
//! This runs in the tracer, so it is within the job's lease, and both caches keep its result with the object.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use camino::Utf8Path;
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::command::{Argument, CompilerCommand};
use super::gaps::{Cause, Gap};
use super::header::Compiled;
use super::kernels::{self, Function};
use super::options::Kind;
use super::{exit_status, gpu_options};
use crate::error::{Error, Result};
use crate::model::arch::{Arch, Gpu};
use crate::model::compiler::Role;
use crate::model::digest::Digest;
use crate::model::job::Work;
use crate::model::record;
use crate::python::NOTE_MARK;
use crate::sys::process::{Captured, Process};

/// Libraries in such folders test for every GPU, which would make each file that includes them look suspect.
const VENDORED: &[&str] =
    &["3rdparty", "_deps", "composable_kernel", "cutlass", "extern", "external", "site-packages", "third_party"];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Trial {
    /// The targets that the project lists too.
    pub listed: Vec<Arch>,
    pub unlisted: Vec<Unlisted>,
    /// Whether a target stays although it leaves a kernel empty.
    pub allows_missing: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unlisted {
    pub target: Arch,
    /// The nearest target that the project lists.
    pub reference: Arch,
    /// The reference in a form that runs on the target, if it has one.
    pub fallback: Option<Arch>,
}

/// What a trial needs of the tracer.
pub struct Bench<'a> {
    pub compiler: &'a Process,
    /// Runs a command as the job's real compile.
    pub compile: &'a dyn Fn(&CompilerCommand) -> Result<Compiled>,
    /// The files that the compiles so far have read.
    pub files_read: &'a dyn Fn() -> Vec<String>,
    pub project: &'a Utf8Path,
    pub scratch: &'a Utf8Path,
}

impl Trial {
    pub fn digest(&self) -> Digest {
        Digest::of(record::to_json(self))
    }

    pub fn targets(&self) -> Vec<Arch> {
        sorted(self.listed.iter().chain(self.unlisted.iter().map(|unlisted| &unlisted.target)))
    }

    /// `command` has all of the [`Self::targets`]. The result has none that is among the gaps, so that a launch there fails loudly.
    pub fn run(&self, command: &CompilerCommand, bench: &Bench) -> Result<(Compiled, Vec<Gap>)> {
        let compile_for = |targets: &[Arch]| {
            let mut command = command.clone();
            gpu_options::replace(&mut command, targets);
            (bench.compile)(&command)
        };
        let first = (bench.compile)(command)?;
        if was_killed(&first.answer) {
            return Ok((first, Vec::new()));
        }

        let (mut kept, mut gaps, mut notes) = (self.listed.clone(), Vec::new(), Vec::new());
        for unlisted in &self.unlisted {
            let Unlisted { target, fallback, .. } = unlisted;
            let error = match first_error(&first.answer) {
                Some(_) if self.targets().len() > 1 => {
                    first_error(&alive(compile_for(std::slice::from_ref(target))?.answer)?)
                }
                error => error,
            };
            let cause = match error {
                Some(line) => Some(Cause::Error(line)),
                None => bench.lost_kernel(command, unlisted)?.map(Cause::Empty),
            };
            match (cause, fallback) {
                (None, _) => kept.push(target.clone()),
                (Some(_), Some(fallback)) => {
                    let file = command.inputs.first().and_then(|input| input.file_name()).unwrap_or_default().display();
                    notes.push(format!(
                        "{NOTE_MARK}{file} is not written for {target}, so it keeps {fallback}, which runs there"
                    ));
                    kept.push(fallback.clone());
                }
                (Some(cause), None) => {
                    if self.allows_missing && matches!(cause, Cause::Empty(_)) {
                        kept.push(target.clone());
                    }
                    gaps.push(Gap { target: target.clone(), cause });
                }
            }
        }
        if kept.is_empty() {
            kept.extend(self.unlisted.iter().map(|unlisted| unlisted.reference.clone()));
        }
        let kept = sorted(&kept);
        if kept == self.targets() {
            return Ok((first, gaps));
        }

        let mut second = compile_for(&kept)?;
        if second.answer.status == 0 || was_killed(&second.answer) {
            notes.push(std::mem::take(&mut second.answer.stderr));
            second.answer.stderr = notes.join("\n");
            Ok((second, gaps))
        } else if first.answer.status != 0 || gaps.is_empty() {
            Ok((if first.answer.status == 0 { second } else { first }, Vec::new()))
        } else {
            // This compiler does not know the project's own target.
            Ok(((bench.compile)(command)?, gaps))
        }
    }
}

impl Bench<'_> {
    fn lost_kernel(&self, command: &CompilerCommand, unlisted: &Unlisted) -> Result<Option<String>> {
        let Unlisted { target, reference, fallback } = unlisted;
        // A look costs two more runs of the front end. An older NVIDIA GPU always gets one, as any header may rule it out.
        let is_older = target.gpu() == Gpu::Cuda && fallback.is_none();
        if !is_older && !self.any_own_file(command, |text| tells_apart(text, reference, target)) {
            return Ok(None);
        }
        for source in gpu_options::sources(command) {
            let Some(tried) = self.functions(command, source, target)? else { continue };
            let lost = match &self.functions(command, source, reference)? {
                Some(reference) => kernels::first_lost(reference, &tried).map(|lost| lost.name.clone()),
                // A compiler that does not know the project's target leaves nothing to compare with.
                None if self.any_own_file(command, |text| tells_apart(text, reference, target)) => {
                    kernels::first_idle(&tried).map(|idle| idle.name.clone())
                }
                None => None,
            };
            if lost.is_some() {
                return Ok(lost);
            }
        }
        Ok(None)
    }

    fn any_own_file(&self, command: &CompilerCommand, is_so: impl Fn(&str) -> bool) -> bool {
        let project = self.project.canonicalize().unwrap_or_default();
        let is_own = |path: &Path| {
            let inside = path.strip_prefix(&project);
            inside.is_ok_and(|inside| !VENDORED.iter().any(|folder| inside.iter().any(|part| part == *folder)))
        };
        let headers = (self.files_read)().into_iter().filter_map(|path| command.cwd.join(path).canonicalize().ok());
        let mut paths = command.sources().map(|path| command.cwd.join(path)).chain(headers.filter(|path| is_own(path)));
        paths.any(|path| std::fs::read(path).is_ok_and(|text| is_so(&String::from_utf8_lossy(&text))))
    }

    /// `None` if the source cannot be compiled for the target.
    fn functions(&self, command: &CompilerCommand, source: &Path, target: &Arch) -> Result<Option<Vec<Function>>> {
        let output = self.scratch.join("kernels.txt");
        let mut probe = command.clone();
        probe
            .remove(|argument| decides_output(argument) || command.inputs.iter().any(|input| *input == argument.value));
        probe.append(match (command.role, target.gpu()) {
            (Role::Nvcc, _) if gpu_options::has_flag(command, &["dc", "device-c"]) => &["-ptx", "-rdc=true"][..],
            (Role::Nvcc, _) => &["-ptx"],
            (_, Gpu::Cuda) => &["--cuda-device-only", "-S", "-O2"],
            _ => &["--cuda-device-only", "-S", "-O2", "-emit-llvm"],
        });
        probe.inputs = vec![source.to_owned()];
        probe.work = Work::Compile;
        gpu_options::replace(&mut probe, std::slice::from_ref(target));
        let process = self.compiler.clone().args(probe.words()).args(["-w", "-o", output.as_str()]).args([source]);
        if alive(process.output()?)?.status != 0 {
            return Ok(None);
        }
        Ok(Some(kernels::read(&String::from_utf8_lossy(&fs_err::read(output)?), target.gpu())))
    }
}

/// Without optimisation, as under `-G`, an empty kernel still stores its arguments.
fn decides_output(argument: &Argument) -> bool {
    const OTHERS: [&str; 4] = ["-G", "--device-debug", "--genco", "--gpu-bundle-output"];
    matches!(
        argument.kind,
        Kind::Output
            | Kind::StopAt(_)
            | Kind::LinkStage
            | Kind::DeviceLto
            | Kind::ListDependencies
            | Kind::DependencyFile
            | Kind::DependencyTarget
    ) || OTHERS.iter().any(|other| argument.value == *other)
}

/// Whether this source may be read differently for the two targets.
fn tells_apart(text: &str, first: &Arch, second: &Arch) -> bool {
    static COMPARISON: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"__CUDA_ARCH__[\s)]*([<>=!]=?)[\s(]*(\w+)|[<>=][\s(]*__CUDA_ARCH__|__CUDA_ARCH_(LIST|FEAT|SPEC|FAM)|NV_IS_EXACTLY")
            .expect("this pattern is valid")
    });
    let (Arch::Nvidia { number: first, .. }, Arch::Nvidia { number: second, .. }) = (first, second) else {
        return ["__gfx", "__GFX", "__AMDGCN_WAVEFRONT", "__amdgcn_processor"].iter().any(|name| text.contains(name));
    };
    COMPARISON.captures_iter(text).any(|found| {
        let Some(limit) = found.get(2).and_then(|limit| limit.as_str().parse::<u32>().ok()) else { return true };
        let outcome = |number: u32| match &found[1] {
            "<" | ">=" => number * 10 < limit,
            ">" | "<=" => number * 10 > limit,
            _ => number * 10 == limit,
        };
        outcome(*first) != outcome(*second)
    })
}

fn first_error(answer: &Captured) -> Option<String> {
    let line = answer.stderr.lines().find(|line| line.contains("error") || line.contains("fatal"));
    (answer.status != 0).then(|| line.unwrap_or("the compiler failed").trim().to_owned())
}

fn was_killed(answer: &Captured) -> bool {
    exit_status::was_killed(answer.status, &answer.stderr)
}

/// A compiler that was killed has said nothing about the source.
fn alive(answer: Captured) -> Result<Captured> {
    if was_killed(&answer) {
        return Err(Error::failed(format!("the compiler was killed while it tried a target\n{}", answer.stderr)));
    }
    Ok(answer)
}

fn sorted<'a>(targets: impl IntoIterator<Item = &'a Arch>) -> Vec<Arch> {
    targets.into_iter().cloned().collect::<BTreeSet<_>>().into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_test_that_the_targets_pass_differently_is_suspect() {
        let cases = [
            ("#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800", "80", "86", false),
            ("#if (__CUDA_ARCH__ < 800)", "80", "120", false),
            ("#if __CUDA_ARCH__ == 800", "80", "86", true),
            ("#if __CUDA_ARCH__ >= 800 && __CUDA_ARCH__ <= 890", "80", "90", true),
            ("#if __CUDA_ARCH__ < NEWEST", "80", "86", true),
            ("#if 900 > __CUDA_ARCH__", "80", "90", true),
            ("#ifdef __gfx90a__", "gfx90a", "gfx942", true),
            ("#ifdef __HIP_DEVICE_COMPILE__", "gfx90a", "gfx942", false),
        ];
        for (text, first, second, expected) in cases {
            assert_eq!(tells_apart(text, &first.parse().unwrap(), &second.parse().unwrap()), expected, "{text}");
        }
    }
}
