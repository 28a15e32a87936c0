//! Everything that stands between a build system and a compiler.
//!
//! One compile or link takes this path:
//!
//! 1. The build system runs `c++`, `hipcc` or `nvcc`, and finds a compiler wrapper first on `PATH`. A [`wrapper`] is a
//!    script that starts `wheelkiln --as-launcher`, with its settings on its last line.
//! 2. The [`launcher`] parses the arguments into a [`command::CompilerCommand`], by the table in [`options`]. A probe,
//!    such as `--version` or one of CMake's test programs, goes straight to the real compiler.
//! 3. The functions in [`rewrite`] and [`runpath`] change the command, so that it has the profile's flags, uses one
//!    core, and gives an output that does not depend on the work folder. [`enforce`] gives it the build's GPU targets,
//!    and [`dialect`] torch's C++ standard and ABI.
//! 4. If an earlier run made this object under the same [`key`] and from the same [`includes`], the launcher takes it
//!    from the kept [`objects`], and goes on at 8.
//! 5. The launcher asks the [`governor`], a thread of the `wheelkiln build` process, for a lease on a core and on
//!    memory, and waits. The governor may stop the job, and the launcher then runs it again.
//! 6. A link runs at once, and a compile is looked up in [`ccache`]. On a miss, ccache runs the [`tracer`], which runs
//!    the compiler with the prefix maps of [`paths`], with a precompiled [`header`] or [`slim`] ones, or through [`distcc`].
//!    ccache stores the tracer's [`report`] of what was read too. A hit whose report no longer holds is compiled again.
//! 7. The launcher reports the job's time and memory to the governor, and keeps the object.
//! 8. The launcher lists the libraries and other files that the job read [`outside`] the work folder, as the scanner of
//!    includes has done for its headers. It then passes on the job's messages and exit status.
//!
//! A change here must keep two rules:
//!
//! - An object is the same with or without ccache, distcc and the governor. So no rewrite may depend on them.
//! - A compiler that another compiler starts, such as nvcc's g++, runs under the outer lease. Asking for a second
//!   lease could deadlock.

mod ccache;
mod clang_cuda;
mod command;
pub mod database;
mod depfile;
mod dialect;
mod distcc;
mod enforce;
mod exit_status;
pub mod gaps;
pub mod governor;
mod gpu_options;
pub mod header;
pub mod includes;
mod kernels;
mod key;
pub mod launcher;
pub mod objects;
mod options;
pub mod outside;
mod paths;
mod preamble;
mod quoting;
mod report;
mod rewrite;
mod runpath;
mod slim;
pub mod tracer;
mod trial;
pub mod wrapper;
