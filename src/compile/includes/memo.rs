//! Remembers what was worked out from a file or folder, for as long as that stays unchanged.

use std::sync::{Arc, Mutex, OnceLock};

use rustc_hash::FxHashMap;

use crate::sys::lock::hold;
use crate::sys::stamp::Stamp;

pub struct Memo<T> {
    known: Mutex<FxHashMap<Stamp, T>>,
    /// Threads that ask for the same one wait for the first.
    pending: Mutex<FxHashMap<Stamp, Arc<OnceLock<T>>>>,
}

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self { known: Mutex::default(), pending: Mutex::default() }
    }
}

impl<T: Clone> Memo<T> {
    pub fn get(&self, stamp: Stamp, read: impl FnOnce() -> T) -> T {
        if let Some(known) = hold(&self.known).get(&stamp) {
            return known.clone();
        }
        if !stamp.is_settled() {
            return read();
        }
        let slot = Arc::clone(hold(&self.pending).entry(stamp).or_default());
        let value = slot.get_or_init(read).clone();
        hold(&self.known).insert(stamp, value.clone());
        hold(&self.pending).remove(&stamp);
        value
    }

    /// `read` is given an index into `stamps`. Lookups in a row are quick, since their waits for memory overlap.
    pub fn get_all(&self, stamps: &[Stamp], read: impl Fn(usize) -> T) -> Vec<T> {
        let known = hold(&self.known);
        let found: Vec<_> = stamps.iter().map(|stamp| known.get(stamp)).collect();
        let values: Vec<_> = found.into_iter().map(Option::<&T>::cloned).collect();
        drop(known);
        let or_read =
            |(index, value): (usize, Option<T>)| value.unwrap_or_else(|| self.get(stamps[index], || read(index)));
        values.into_iter().enumerate().map(or_read).collect()
    }
}
