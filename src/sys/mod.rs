//! The only place that spawns, signals, locks, writes atomically and reads the process's environment.

pub mod claim;
pub mod decompress;
pub mod env;
pub mod files;
pub mod guard;
pub mod hashing;
pub mod lock;
pub mod observed;
pub mod offline;
pub mod opens;
pub mod process;
pub mod process_tree;
pub mod read_only;
pub mod search;
pub mod signal;
pub mod stamp;
pub mod store;
pub mod threads;
pub mod tree;
