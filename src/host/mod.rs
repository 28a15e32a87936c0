//! Facts about this machine: cores, memory, GPUs, the batch job, modules and the shell. Nothing here changes it.

pub mod batch;
pub mod gpus;
pub mod limits;
pub mod modules;
pub mod shell;
