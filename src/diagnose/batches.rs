//! Matches a log's lines on several threads, since the patterns take most of the time.

use std::collections::VecDeque;
use std::io::{self, BufRead};
use std::sync::mpsc;

use super::line::{Line, Lines};
use super::matcher::{self, Meaning};

/// Each has an automaton of its own, and beyond these the reading thread sets the pace.
const MOST_THREADS: usize = 3;
const BATCH_BYTES: usize = 1 << 18;
const BATCH_LINES: usize = 4096;
/// A longer line's memory is not used again, or a log of long lines would fill every batch with them.
const LONGEST_REUSED: usize = 512;

/// Hands each line to `take` in order, with what it means. `take` returns a line that it no longer needs.
pub fn each_line(log: impl BufRead, mut take: impl FnMut(Line, &[Meaning]) -> Line) -> io::Result<()> {
    let (mut lines, mut spare) = (Lines::new(log), Vec::new());
    // Most logs end within one batch, and another thread would have to build up an automaton for it.
    for (line, meanings) in matched(fill(&mut lines, &mut spare)?) {
        take(line, &meanings);
    }
    let mut batch = fill(&mut lines, &mut spare)?;
    if batch.is_empty() {
        return Ok(());
    }
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
    std::thread::scope(|scope| {
        let start_worker = |_| {
            let ((to_worker, batches), (answers, from_worker)) = (mpsc::channel(), mpsc::channel());
            scope.spawn(move || {
                for batch in batches {
                    // After an error of reading nobody waits for it.
                    let _ = answers.send(matched(batch));
                }
            });
            (to_worker, from_worker)
        };
        let workers: Vec<_> = (0..threads).map(start_worker).collect();

        let mut awaited = VecDeque::new();
        for (to_worker, from_worker) in workers.iter().cycle() {
            let has_ended = batch.is_empty();
            to_worker.send(batch).expect("a worker runs until its channel is closed");
            awaited.push_back(from_worker);
            let left_in_flight = if has_ended { 0 } else { 2 * threads };
            for from_worker in awaited.drain(..awaited.len().saturating_sub(left_in_flight)) {
                let done = from_worker.recv().into_iter().flatten().map(|(line, meanings)| take(line, &meanings));
                spare.extend(done.filter(|line| line.text.capacity() <= LONGEST_REUSED));
            }
            if has_ended {
                break;
            }
            batch = fill(&mut lines, &mut spare)?;
        }
        Ok(())
    })
}

fn matched(batch: Vec<Line>) -> impl Iterator<Item = (Line, Vec<Meaning>)> {
    let texts: Vec<_> = batch.iter().map(|line| &line.text[..]).collect();
    let meanings = matcher::meanings_of_each(&texts);
    batch.into_iter().zip(meanings)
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
