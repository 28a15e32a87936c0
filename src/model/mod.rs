//! The words that the other modules share. Nothing here does I/O.

pub mod arch;
pub mod budget;
pub mod compile;
pub mod digest;
pub mod env;
pub mod launch;
pub mod make;
pub mod shell;
pub mod source;
pub mod step;
