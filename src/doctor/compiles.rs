//! Whether this host can compile what a component needs: C++, a Python extension, kernels, and the listed libraries.

use camino::Utf8Path;

use super::findings::Findings;
use crate::diagnose;
use crate::error::{Error, Lack, Result};
use crate::model::against::TORCH;
use crate::model::arch::Arch;
use crate::model::component::Component;
use crate::model::feature::Feature;
use crate::model::packages::KNOWN;
use crate::model::source::Builder;
use crate::model::system::{self, SystemPackage};
use crate::model::text::printable;
use crate::model::tools::Tool;
use crate::plan;
use crate::resolve::{BuildEnv, Resolved};
use crate::sys::files;
use crate::toolchain::Toolkit;
use crate::toolchain::probe::{Probe, Prober};
use crate::workspace::layout::PROBE_RESULTS;

const PROGRAM: &str = "#include <cstdio>\nint main() { return std::puts(\"\") < 0; }\n";
/// It takes the symbols that gcc 9 to 13 have each added to libstdc++ and that most C++ code uses. So the import shows
/// whether Python finds a library that is new enough.
const EXTENSION: &str = r#"#include <Python.h>
#include <condition_variable>
#include <iostream>
#include <sstream>
void since_gcc_9() { std::ostringstream stream; }
int* since_gcc_11(std::size_t count) { return std::allocator<int>().allocate(count); }
void since_gcc_12(std::condition_variable& change, std::unique_lock<std::mutex>& lock) { change.wait(lock); }
void since_gcc_13() { std::cout << std::string("a").replace(0, 1, "b"); }
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "probe"};
PyMODINIT_FUNC PyInit_probe() { return PyModule_Create(&definition); }
"#;
const KERNEL: &str = "#include <cmath>\n__global__ void probe(float* x) { x[threadIdx.x] = sinf(*x); }\n";

pub fn examine(build: &Resolved, component: &Component, findings: &mut Findings) -> Result<()> {
    let compilers = &build.compilers[&component.name];
    let toolkit = build.toolkit.as_ref().map(Toolkit::identity).unwrap_or_default();
    let toolchain = format!("{}; {toolkit}; {}", compilers.identity, build.python.version);
    let env = plan::environment::for_probe(build, component);
    let results = build.folders.cache.join(PROBE_RESULTS);
    let prober = Prober { results, may_write: true, env: &env, toolchain: &toolchain };
    let mut exam = Exam { build, component, compiler: compilers.cxx.clone(), prober, findings };

    // A script may well compile nothing.
    let needs_compiler = component.builder != Some(Builder::Script)
        || !component.host.libraries.is_empty()
        || component.features.iter().any(|feature| !feature.libraries.is_empty());
    let has_compiler = !needs_compiler || exam.compiler_works()?;
    if has_compiler {
        exam.chosen_c_compiler(&compilers.cc)?;
        exam.python_extension()?;
        exam.kernels()?;
    }
    component.host.libraries.iter().try_for_each(|name| exam.library(name, None, has_compiler))?;
    for feature in component.features.iter().filter(|feature| feature.is_required) {
        feature.libraries.iter().try_for_each(|name| exam.library(name, Some(feature), has_compiler))?;
    }
    Ok(())
}

/// The libraries that the host must have for a component.
pub fn libraries(build: &Resolved, component: &Component) -> Vec<String> {
    let of_features =
        component.features.iter().filter(|feature| feature.is_required).flat_map(|feature| &feature.libraries);
    component
        .host
        .libraries
        .iter()
        .chain(of_features)
        .filter(|name| !comes_with_torch(build, component, name))
        .cloned()
        .collect()
}

/// A published torch brings the headers of CUDA's libraries along, and one that was built from source does not.
fn comes_with_torch(build: &Resolved, component: &Component, library: &str) -> bool {
    let folders = &KNOWN.package[TORCH].extensions.cuda_packages;
    let is_installed = match build.env(component) {
        BuildEnv::Own => false,
        BuildEnv::Over(against) => against.packages.keys().any(|name| name.starts_with(&format!("nvidia-{library}"))),
        // A record lists only the packages that the build used.
        BuildEnv::Restored(_) => true,
    };
    is_installed
        && component.extends_torch()
        && folders.iter().any(|folder| folder.split('/').any(|part| part == library))
}

struct Exam<'a> {
    build: &'a Resolved,
    component: &'a Component,
    /// The C++ compiler with the options that `CXX` gives it. Empty if there is none.
    compiler: Vec<String>,
    prober: Prober<'a>,
    findings: &'a mut Findings,
}

impl Exam<'_> {
    fn compiler_works(&mut self) -> Result<bool> {
        if self.compiler.is_empty() {
            // A compiler that was chosen and is missing has been reported already.
            if !self.prober.env.contains_key("CXX") && !self.prober.env.contains_key("CC") {
                self.findings.refuse(
                    Error::host("there is no C++ compiler on PATH")
                        .lacks(Lack::Compiler)
                        .help("install one, or name one with --env CXX=COMPILER"),
                );
            }
            return Ok(false);
        }
        let probe = Probe::new("probe.cpp", PROGRAM, vec![self.compile(&["probe.cpp", "-o", "probe"])]);
        self.require(&probe, &format!("{} cannot build a C++ program", self.compiler[0]), Lack::Compiler)
    }

    /// The default C compiler comes with the C++ compiler, and needs no probe of its own.
    fn chosen_c_compiler(&mut self, compiler: &[String]) -> Result<()> {
        if let Some(program) = compiler
            .first()
            .filter(|_| self.prober.env.contains_key("CC") && self.component.builder != Some(Builder::Script))
        {
            let commands = vec![self.command(compiler, "CFLAGS", &["probe.c", "-o", "probe"])];
            let probe = Probe::new("probe.c", "int main(void) { return 0; }\n", commands);
            self.require(&probe, &format!("{program} cannot build a C program"), Lack::Compiler)?;
        }
        Ok(())
    }

    fn python_extension(&mut self) -> Result<()> {
        let python = &self.build.python;
        let Some(headers) = python.headers.as_ref().filter(|_| !self.component.builder.is_some_and(Builder::installs))
        else {
            return Ok(());
        };
        let commands = vec![
            self.compile(&["-shared", "-fPIC", "-I", headers.as_str(), "probe.cpp", "-o", "probe.so"]),
            [python.executable.as_str(), "-S", "-c", "import probe"].map(str::to_owned).into(),
        ];
        let what = format!("an extension for Python {} cannot be built and imported", python.version);
        self.require(&Probe::new("probe.cpp", EXTENSION, commands), &what, Lack::PythonHeaders).map(drop)
    }

    /// Compiles for all targets at once. If that fails, each target is tried alone to tell which ones fail.
    fn kernels(&mut self) -> Result<()> {
        let (Some(toolkit), arch) = (&self.build.toolkit, &self.build.target.arch[..]) else { return Ok(()) };
        if arch.is_empty() || self.prober.failure(&self.kernel(toolkit, arch))?.is_none() {
            return Ok(());
        }
        let (mut failing, mut said) = (Vec::new(), None);
        for one in arch.chunks(1) {
            if let Some(output) = self.prober.failure(&self.kernel(toolkit, one))? {
                failing.push(one[0].to_string());
                said.get_or_insert(output);
            }
        }
        let (compiler, lack) =
            if matches!(toolkit, Toolkit::Rocm(_)) { ("hipcc", Lack::Rocm) } else { ("nvcc", Lack::Cuda) };
        match said {
            Some(said) => self.findings.refuse(explain(
                &format!("{compiler} cannot compile a kernel for {}", failing.join(", ")),
                &said,
                lack,
            )),
            None => drop(self.require(
                &self.kernel(toolkit, arch),
                &format!("{compiler} cannot compile for these targets together"),
                lack,
            )?),
        }
        Ok(())
    }

    fn kernel(&self, toolkit: &Toolkit, arch: &[Arch]) -> Probe {
        let targets = arch.iter().map(Arch::as_compiler_option);
        match toolkit {
            Toolkit::Rocm(rocm) => {
                let compiler = [rocm.root.join("bin/hipcc").into()].into_iter().chain(targets);
                Probe::compile("probe.hip", &format!("#include <hip/hip_runtime.h>\n{KERNEL}"), compiler)
            }
            Toolkit::Cuda(cuda) => {
                let host = self.compiler.first().into_iter().flat_map(|host| ["-ccbin".to_owned(), host.clone()]);
                cuda.probe(KERNEL, host.chain(targets))
            }
        }
    }

    fn library(&mut self, name: &str, feature: Option<&Feature>, has_compiler: bool) -> Result<()> {
        if comes_with_torch(self.build, self.component, name) {
            return Ok(());
        }
        let package = if name.contains('.') { None } else { Some(system::library(name)?) };
        // Only ROCm's own libraries have no conda package.
        if self.build.provisioned.awaited(Tool::Rocm).is_some() && package.is_some_and(|known| known.conda.is_none()) {
            return Ok(());
        }
        let mut missing = Error::host(format!("{} needs {name}, which was not found", self.component.name))
            .lacks(Lack::Library(name.to_owned()));
        missing = feature
            .and_then(|feature| feature.without.as_ref())
            .into_iter()
            .fold(missing, |error, without| error.note(format!("without it, {without}")));
        let waiver = feature
            .and_then(|feature| feature.option(false))
            .map(|option| format!("; {option} does without"))
            .unwrap_or_default();
        if let Some((package, cmake)) = package.and_then(|package| Some((package, package.cmake.as_ref()?))) {
            if let Some(Toolkit::Rocm(rocm)) = &self.build.toolkit {
                if !self.has_cmake_package(&rocm.root, cmake) {
                    let help =
                        format!("install it (from AMD's repository, rocm-hip-sdk has all of ROCm's libraries){waiver}");
                    self.findings.refuse(missing.help(help));
                } else if let Some(folder) = &package.kernels {
                    self.warn_of_missing_kernels(&rocm.root, name, folder);
                }
            }
        } else if has_compiler && let Some(said) = self.library_failure(name, package)? {
            let line = first_cause(&said).map(|cause| printable(&cause.line)).unwrap_or_default();
            let help = format!("install it, or put its folders on CPATH, LIBRARY_PATH and CMAKE_PREFIX_PATH{waiver}");
            self.findings.refuse(missing.note(line).help(help));
        }
        Ok(())
    }

    /// What the compiler says, if neither the library nor any that stands in for it can be used.
    fn library_failure(&self, name: &str, package: Option<&SystemPackage>) -> Result<Option<String>> {
        let header = package.map_or(Some(name), |package| package.header.as_deref());
        // `jpeglib.h` must follow `stdio.h`.
        let source = format!("{PROGRAM}{}", header.map(|header| format!("#include <{header}>\n")).unwrap_or_default());
        let mut command = self.compile(&["probe.cpp", "-o", "probe"]);
        let toolkit = self.build.toolkit.iter();
        command.extend(toolkit.clone().flat_map(Toolkit::headers).map(|folder| format!("-I{folder}")));
        command.extend(toolkit.flat_map(Toolkit::run_time_libraries).map(|folder| format!("-L{folder}")));
        if let Some(Toolkit::Cuda(cuda)) = &self.build.toolkit {
            command.push(format!("-L{}/stubs", cuda.libraries));
        }
        let roots = package.iter().flat_map(|package| &package.roots).filter_map(|name| self.prober.env.get(name));
        for root in roots.flat_map(|list| list.split(':')) {
            command.extend([format!("-I{root}"), format!("-I{root}/include")]);
            command.extend(["lib", "lib64", "mkl/lib", "lib/intel64"].map(|folder| format!("-L{root}/{folder}")));
        }
        let attempt = |library: Option<&String>| {
            let command = command.iter().cloned().chain(library.map(|library| format!("-l{library}"))).collect();
            self.prober.failure(&Probe::new("probe.cpp", &source, vec![command]))
        };
        let mut said = attempt(package.and_then(|package| package.link.as_ref()))?;
        for other in package.iter().flat_map(|package| &package.or_link) {
            if said.is_some() && attempt(Some(other))?.is_none() {
                said = None;
            }
        }
        Ok(said)
    }

    fn has_cmake_package(&self, root: &Utf8Path, name: &str) -> bool {
        let others =
            self.prober.env.get("CMAKE_PREFIX_PATH").into_iter().flat_map(|path| path.split(':')).map(Utf8Path::new);
        let places = [
            format!("lib*/cmake/{name}"),
            format!("lib/*-linux-*/cmake/{name}"),
            format!("share/cmake/{name}"),
            format!("share/{name}/cmake"),
            format!("{name}/lib/cmake/{name}"),
        ];
        others.chain([root]).any(|prefix| places.iter().any(|place| !files::matching(prefix, place).is_empty()))
    }

    /// This is only a warning: the library is needed at run time, perhaps on another machine.
    fn warn_of_missing_kernels(&mut self, root: &Utf8Path, name: &str, folder: &str) {
        let held = ["lib*", "lib/*-linux-*"]
            .map(|libraries| files::matching(root, &format!("{libraries}/{folder}/*gfx*")))
            .concat();
        for arch in &self.build.target.arch {
            let processor = arch.processor();
            if !held.is_empty()
                && !held.iter().any(|file| file.file_name().is_some_and(|file| file.contains(&processor)))
            {
                self.findings.warn(format!("this host's {name} has no kernels for {processor}: the wheel will build, but needs another {name} to run there"));
            }
        }
    }

    fn compile(&self, args: &[&str]) -> Vec<String> {
        self.command(&self.compiler, "CXXFLAGS", args)
    }

    /// A probe gets the build's own options. Warnings are turned off, since they are meant for the project's code.
    fn command(&self, compiler: &[String], own_flags: &str, args: &[&str]) -> Vec<String> {
        let flags = |name| self.prober.env.get(name).and_then(|flags| shlex::split(flags)).unwrap_or_default();
        let rest =
            ["-w", "-MD", "-MF", "probe.d", "-Wl,-Map=probe.map"].iter().chain(args).map(|arg| (*arg).to_owned());
        [compiler.to_vec(), flags("CPPFLAGS"), flags(own_flags), rest.collect(), flags("LDFLAGS")].concat()
    }

    fn require(&mut self, probe: &Probe, what: &str, lack: Lack) -> Result<bool> {
        let failure = self.prober.failure(probe)?;
        if let Some(said) = &failure {
            self.findings.refuse(explain(what, said, lack));
        }
        Ok(failure.is_none())
    }
}

fn first_cause(said: &str) -> Option<diagnose::Cause> {
    diagnose::read(said.as_bytes()).ok()?.causes.into_iter().next()
}

/// A probe fails as a build would, so the same rules know the fix. `lack` is for when they do not.
fn explain(what: &str, said: &str, lack: Lack) -> Error {
    let error = Error::host(what);
    match first_cause(said) {
        Some(cause) if cause.is_known() => {
            let lack = if cause.kind == "python-headers" { Lack::PythonHeaders } else { Lack::WorkingTool };
            error.note(printable(&cause.line)).lacks(lack).help(cause.advice.clone())
        }
        cause => {
            let line =
                cause.as_ref().map_or_else(|| said.trim().lines().next().unwrap_or_default(), |cause| &cause.line);
            error.note(printable(line)).lacks(lack).help("repair or reinstall it, or choose another")
        }
    }
}
