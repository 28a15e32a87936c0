//! Matches a log's lines on several threads, since the patterns take most of the time.

use std::io::{self, BufRead};

use rayon::prelude::*;

use super::line::{Line, Lines};
use super::matcher::{self, Meaning};
use crate::sys::threads;

/// Each thread builds an automaton of its own, and beyond this many the reading thread sets the pace.
const MOST_THREADS: usize = 3;
const BATCH_BYTES: usize = 1 << 20;
const BATCH_LINES: usize = 1 << 14;
const LINES_PER_TASK: usize = 512;
/// A longer line's buffer is not reused, or a log of long lines would fill every batch with large buffers.
const LONGEST_REUSED: usize = 512;

/// Hands each line to `take` in order, with what it means. `take` returns a line that it no longer needs.
pub fn each_line(log: impl BufRead, mut take: impl FnMut(Line, &[Meaning]) -> Line) -> io::Result<()> {
    let (mut lines, mut spare) = (Lines::new(log), Vec::new());
    // Most logs end within one batch, which is not worth another thread's automaton.
    let mut done = fill(&mut lines, &mut spare)?;
    let (mut meanings, mut batch) = (matched(&done), fill(&mut lines, &mut spare)?);
    if !batch.is_empty() {
        let pool = threads::pool(std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS))?;
        while !batch.is_empty() {
            let earlier = done.into_iter().zip(std::mem::take(&mut meanings));
            // The pool matches one batch while this thread hands on the batch before it and reads the next.
            let next = pool.in_place_scope(|scope| {
                scope.spawn(|_| meanings = batch.par_chunks(LINES_PER_TASK).flat_map_iter(matched).collect());
                let used = earlier.map(|(line, meanings)| take(line, &meanings));
                spare.extend(used.filter(|line| line.text.capacity() <= LONGEST_REUSED));
                fill(&mut lines, &mut spare)
            })?;
            (done, batch) = (batch, next);
        }
    }
    done.into_iter().zip(meanings).for_each(|(line, meanings)| drop(take(line, &meanings)));
    Ok(())
}

fn matched(lines: &[Line]) -> Vec<Vec<Meaning>> {
    matcher::meanings_of_each(&lines.iter().map(|line| &line.text[..]).collect::<Vec<_>>())
}

fn fill(lines: &mut Lines<impl BufRead>, spare: &mut Vec<Line>) -> io::Result<Vec<Line>> {
    let (mut batch, mut bytes) = (Vec::new(), 0);
    while bytes < BATCH_BYTES && batch.len() < BATCH_LINES {
        let mut line = spare.pop().unwrap_or_default();
        if !lines.read(&mut line)? {
            break;
        }
        bytes += line.text.len();
        batch.push(line);
    }
    Ok(batch)
}
