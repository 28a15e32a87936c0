//! Chooses and downloads the tools that a build asks for or lacks: compilers, GPU toolkits, libraries and Python.
//!
//! [`choice`] decides what is needed. [`prefix`] keeps toolchains in the cache, and solves nothing itself: [`conda`] asks
//! micromamba, and [`pip`] asks uv.

mod channel;
mod choice;
mod conda;
mod cuda;
mod pip;
mod prefix;
mod provisioner;
mod rocm;
mod store;

pub use self::provisioner::{Mode, Provisioner};
