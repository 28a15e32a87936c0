//! The one table of options for gcc, clang, hipcc, nvcc and ld.
//!
//! An option needs a row only if the launcher acts on it, or if its value could be taken for an input file.

use Form::{Count, Either, Flag, Joined, Separate};

use crate::model::job::Work;

/// How an option takes its value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// It takes none.
    Flag,
    /// `-Wl,VALUE`
    Joined,
    /// `-o VALUE`
    Separate,
    /// `-IVALUE` or `-I VALUE`
    Either,
    /// `-t4`, `-t=4` or `-t 4`, and not `-time`.
    Count,
}

/// What an argument means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A word that is no option. It is an input if it names a file.
    Positional,
    Output,
    /// Names a file that holds more arguments.
    ResponseFile,
    /// Stops before linking.
    StopAt(Work),
    /// Makes the compiler answer a question, or act as a filter.
    Query,
    Language,
    /// The version of C or C++.
    Standard,
    /// A header, or a folder of headers.
    Include,
    /// Asks for a dependency file.
    ListDependencies,
    DependencyFile,
    /// The target of the rule in the dependency file.
    DependencyTarget,
    /// A GPU target of hipcc or clang.
    OffloadArch,
    /// Takes back such a target.
    NoOffloadArch,
    /// GPU targets of nvcc.
    GpuCode,
    /// nvcc's link-time optimisation of GPU code.
    DeviceLto,
    /// Chooses what kind of link nvcc does.
    LinkStage,
    Threads,
    Debug,
    LinkTimeOptimisation,
    /// Profiling, sanitisers and plugins.
    Instrumentation,
    /// Makes a file's generated names unique.
    UnitId,
    Warning,
    /// Its value is an option for another pass or compiler.
    Forwarded,
    /// A program that the compiler runs, or a folder of such programs.
    Programs,
    ForAssembler,
    ForLinker,
    /// Options for the linker, between commas.
    ListForLinker,
    Other,
}

/// What the options mean, their form, and their spellings. Of the spellings that match a word, the longest counts.
pub type Row = (Kind, Form, &'static [&'static str]);

pub const COMMON: &[Row] = &[
    (Kind::Output, Separate, &["-o"]),
    (Kind::ResponseFile, Joined, &["@"]),
    (Kind::StopAt(Work::Compile), Flag, &["-c", "-S", "-dc", "--compile", "--device-c"]),
    (Kind::StopAt(Work::Scan), Flag, &["-M", "-MM"]),
    (Kind::Query, Flag, &["-", "-E", "-###", "--dryrun"]),
    (Kind::Language, Either, &["-x"]),
    (Kind::Standard, Joined, &["-std="]),
    (Kind::Include, Either, &["-I", "-include", "-iquote", "-isystem", "-isystem="]),
    (Kind::Include, Separate, &["--include-directory"]),
    (Kind::Include, Joined, &["--include-directory="]),
    (Kind::ListDependencies, Flag, &["-MD", "-MMD", "-MP", "--generate-dependencies-with-compile"]),
    (Kind::DependencyFile, Either, &["-MF"]),
    (Kind::DependencyFile, Separate, &["--dependency-output"]),
    (Kind::DependencyTarget, Either, &["-MT", "-MQ"]),
    (Kind::OffloadArch, Joined, &["--offload-arch=", "--amdgpu-target=", "--cuda-gpu-arch="]),
    (Kind::NoOffloadArch, Joined, &["--no-offload-arch=", "--no-cuda-gpu-arch="]),
    (Kind::Threads, Count, &["-parallel-jobs", "--offload-jobs"]),
    (Kind::Debug, Joined, &["-g"]),
    (Kind::LinkTimeOptimisation, Joined, &["-flto"]),
    (Kind::Instrumentation, Joined, &["--coverage", "-fplugin", "-fprofile", "-fsanitize"]),
    (Kind::UnitId, Joined, &["-cuid=", "-frandom-seed="]),
    (Kind::Warning, Joined, &["-W"]),
    (Kind::Forwarded, Separate, &["--compiler-options", "-Xarch_device", "-Xarch_host", "-Xclang", "-Xcompiler"]),
    (Kind::Forwarded, Separate, &["-Xassembler", "-Xcudafe", "-Xfatbin", "-Xpreprocessor", "-Xptxas", "-mllvm"]),
    (Kind::Programs, Either, &["-B"]),
    (Kind::ForAssembler, Joined, &["-Wa,"]),
    (Kind::ForLinker, Separate, &["-Xlinker"]),
    (Kind::ListForLinker, Joined, &["-Wl,"]),
    (Kind::Other, Joined, &["-Wp,", "-gen"]),
    (Kind::Other, Separate, &["-D", "-L", "-U", "--param", "--sysroot", "-gencode"]),
    (Kind::Other, Either, &["-idirafter"]),
    (Kind::Other, Joined, &["--sysroot="]),
    (Kind::Other, Separate, &["-imacros", "-include-pch", "-isysroot", "-target"]),
    (Kind::Other, Separate, &["-plugin", "-rpath", "-soname", "-z"]),
];

/// Spellings that mean something else to the other tools.
pub const NVCC: &[Row] = &[
    (Kind::Threads, Count, &["-t", "--threads"]),
    (Kind::ResponseFile, Separate, &["-optf", "--options-file"]),
    (Kind::ResponseFile, Joined, &["-optf=", "--options-file="]),
    (Kind::Output, Separate, &["--output-file"]),
    (Kind::Output, Joined, &["-o=", "--output-file="]),
    (Kind::Query, Flag, &["--preprocess", "-dryrun"]),
    (Kind::DeviceLto, Flag, &["-dlto", "--dlink-time-opt", "-lto", "--lto"]),
    (Kind::LinkStage, Flag, &["-dlink", "--device-link", "-lib", "--lib", "-link", "--link", "-run", "--run"]),
    (Kind::StopAt(Work::Scan), Flag, &["--generate-dependencies", "--generate-nonsystem-dependencies"]),
    (Kind::StopAt(Work::Compile), Flag, &["-dw", "--device-w", "-optix-ir", "--optix-ir", "-ltoir", "--ltoir"]),
    (Kind::StopAt(Work::Compile), Flag, &["-cuda", "--cuda"]),
    (Kind::StopAt(Work::Compile), Flag, &["-cubin", "--cubin", "-fatbin", "--fatbin", "-ptx", "--ptx"]),
    (Kind::Language, Separate, &["--x"]),
    (Kind::Language, Joined, &["-x=", "--x="]),
    (Kind::Include, Separate, &["--include-path", "--pre-include", "--system-include"]),
    (Kind::Include, Joined, &["-I=", "--include-path=", "--system-include="]),
    (Kind::Forwarded, Joined, &["-Xcompiler=", "--compiler-options="]),
    (Kind::Programs, Separate, &["-ccbin", "--compiler-bindir"]),
    (Kind::Programs, Joined, &["-ccbin=", "--compiler-bindir="]),
    (Kind::GpuCode, Separate, &["-gencode", "--generate-code", "-arch", "--gpu-architecture", "-code", "--gpu-code"]),
    (
        Kind::GpuCode,
        Joined,
        &["-gencode=", "--generate-code=", "-arch=", "--gpu-architecture=", "-code=", "--gpu-code="],
    ),
    (Kind::Standard, Joined, &["--std="]),
    (Kind::Standard, Separate, &["-std", "--std"]),
];
