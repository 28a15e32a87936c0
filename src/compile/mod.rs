//! Everything that stands between a build system and a compiler.
//!
//! One compile or link takes this path:
//!
//! 1. The build system runs `c++`, `hipcc` or `nvcc`, and finds a compiler wrapper first on `PATH`. A [`wrapper`] is a
//!    script that starts `wheelkiln --as-launcher`, with its settings on its last line.
//! 2. The [`launcher`] parses the arguments into a [`command::CompilerCommand`], by the table in [`options`]. A probe,
//!    such as `--version` or one of CMake's test programs, goes straight to the real compiler.
//! 3. The functions in [`rewrite`] and [`runpath`] change the command, so that it has the profile's flags, uses one
//!    core, and gives an output that does not depend on the work folder.
//! 4. The launcher asks the [`governor`], a thread of the `wheelkiln build` process, for a lease on a core and on
//!    memory, and waits. The governor may stop the job, and the launcher then runs it again.
//! 5. A link runs at once, and a compile runs through [`ccache`]. On a miss, ccache runs its prefix: [`header`], which
//!    makes and uses a precompiled header, or [`distcc`], or else the compiler itself.
//! 6. The launcher reports the job's time and memory, and passes on the compiler's messages and exit status.
//!
//! A change here must keep three rules:
//!
//! - An object is the same with or without ccache, distcc and the governor. So no rewrite may depend on them.
//! - A wheel from an earlier release is reproduced to the same bytes. So a new rewrite that changes objects needs a
//!   switch in the record, as `Precompile::every_target` has.
//! - A compiler that another compiler starts, such as nvcc's g++, runs under the outer lease. Asking for a second
//!   lease could deadlock.

mod ccache;
mod command;
mod depfile;
mod distcc;
mod exit_status;
pub mod governor;
pub mod header;
pub mod launcher;
mod options;
mod rewrite;
mod runpath;
pub mod wrapper;
