//! Compilers and GPU toolkits: where they are, whether they work, and the layout and variables that builds expect.

pub mod clang;
pub mod clang_probe;
pub mod compilers;
pub mod cuda;
pub mod downloaded;
pub mod host_libraries;
pub mod layout;
pub mod probe;
pub mod programs;
pub mod rocm;
mod rocm_sdk;
mod toolkit;

pub use self::toolkit::{Toolkit, arch_variables, target_variables};
