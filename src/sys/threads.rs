//! Thread pools of a given size. rayon's global pool would ignore the build's budget.

use rayon::{ThreadPool, ThreadPoolBuilder};

pub fn pool(threads: usize) -> std::io::Result<ThreadPool> {
    ThreadPoolBuilder::new().num_threads(threads).build().map_err(std::io::Error::other)
}
