//! Replays a trace through the governor's policy and the estimate of the time left. Every figure is simulated.
//!
//! Their files are compiled in here, so that the library need not make them public.
#![expect(dead_code, reason = "only a part of each borrowed file is used")]
#![expect(clippy::print_stdout, reason = "the table is the result")]
#![expect(clippy::cast_precision_loss, clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "a model")]

#[path = "../../../src/error.rs"]
mod error;
#[path = "../../../src/run/estimate.rs"]
mod estimate;
#[path = "../../../src/compile/governor/peaks.rs"]
mod peaks;
#[path = "../../../src/model"]
mod model {
    pub mod budget;
    pub mod costs;
}
#[path = "../../../src/compile/governor/policy.rs"]
mod policy;

use std::collections::BTreeSet;
use std::time::Duration;

use camino::Utf8Path;
use serde::Deserialize;

use self::estimate::Estimate;
use self::model::budget::{Budget, Limits};
use self::model::costs::{Costs, Expected};
use self::policy::{Cost, ExitStatus, Order, Policy, Reading, Rss, Task};

/// Cores and GiB.
const MACHINES: [(usize, u64); 10] =
    [(2, 24), (8, 16), (16, 16), (16, 64), (32, 16), (32, 128), (64, 32), (64, 128), (192, 32), (192, 512)];
/// A trace has only each job's peak. The model reaches it in this many seconds, or half the job's time, and stays.
const RISE: f64 = 2.0;
const READING_PACE: f64 = 0.1;
/// The simulated machine on which the time left is judged is this much slower than the trace's.
const SLOWER: f64 = 1.5;
/// On that machine each job's time is also off by up to this part, in either direction.
const NOISE: f64 = 0.3;

#[derive(Deserialize)]
struct Row {
    work: String,
    cpu_seconds: Option<f64>,
    seconds: f64,
    peak_mib: Option<u64>,
    output: String,
    needs: String,
}

#[derive(Clone)]
struct Job {
    output: String,
    seconds: f64,
    peak: u64,
    /// `None` for a command that passes no launcher.
    task: Option<Task>,
    needs: Vec<usize>,
}

impl Job {
    fn of(row: &Row) -> Result<Self, std::num::ParseIntError> {
        let (seconds, peak) = (row.cpu_seconds.unwrap_or(row.seconds), row.peak_mib.unwrap_or(0) << 20);
        let output = Utf8Path::new(&row.output);
        let kind = format!("{} {:?}", row.work, output.with_extension("").extension());
        let task = row.peak_mib.map(|_| Task {
            families: [format!("{kind} {:?}", output.parent()), kind],
            earlier: Some(Cost { memory: peak, time: Duration::from_secs_f64(seconds) }),
            header: None,
            holds_up_others: row.work == "link",
        });
        Ok(Self {
            output: row.output.clone(),
            seconds,
            peak,
            task,
            needs: row.needs.split_whitespace().map(str::parse).collect::<Result<_, _>>()?,
        })
    }

    fn rise(&self) -> f64 {
        RISE.min(self.seconds / 2.0)
    }

    fn held(&self, elapsed: f64) -> u64 {
        (self.peak as f64 * (elapsed / self.rise()).min(1.0)) as u64
    }
}

/// No schedule is shorter than the work over the cores, the memory's area over the memory, or the longest chain.
fn lower_bound(jobs: &[Job], limits: Limits) -> (f64, &'static str) {
    let governed = || jobs.iter().filter(|job| job.task.is_some());
    let work: f64 = governed().map(|job| job.seconds).sum();
    let area: f64 = governed().map(|job| job.peak as f64 * (job.seconds - job.rise() / 2.0)).sum();
    let mut ends = Vec::new();
    for job in jobs {
        ends.push(job.seconds + job.needs.iter().map(|need| ends[*need]).fold(0.0, f64::max));
    }
    let chain = ends.into_iter().fold(0.0, f64::max);
    let bounds = [(work / limits.cores as f64, "cores"), (area / limits.memory as f64, "memory"), (chain, "chain")];
    bounds.into_iter().fold((0.0, ""), |most, bound| if bound.0 > most.0 { bound } else { most })
}

/// ninja, which keeps a count of commands going, in the trace's order.
struct Ninja {
    room: usize,
    ready: BTreeSet<usize>,
    awaited: Vec<usize>,
    users: Vec<Vec<usize>>,
    left: usize,
}

impl Ninja {
    fn new(jobs: &[Job], count: usize) -> Self {
        let mut users = vec![Vec::new(); jobs.len()];
        for (id, job) in jobs.iter().enumerate() {
            job.needs.iter().for_each(|need| users[*need].push(id));
        }
        let ready = (0..jobs.len()).filter(|id| jobs[*id].needs.is_empty()).collect();
        Self { room: count, ready, awaited: jobs.iter().map(|job| job.needs.len()).collect(), users, left: jobs.len() }
    }

    fn start(&mut self) -> Option<usize> {
        let id = (self.room > 0).then(|| self.ready.pop_first())??;
        self.room -= 1;
        Some(id)
    }

    fn finish(&mut self, id: usize) {
        (self.room, self.left) = (self.room + 1, self.left - 1);
        for user in &self.users[id] {
            self.awaited[*user] -= 1;
            if self.awaited[*user] == 0 {
                self.ready.insert(*user);
            }
        }
    }
}

/// Each job with the time of its end, in that order. `None` if the build passes the memory.
fn replay(
    jobs: &[Job],
    memory: u64,
    count: usize,
    mut policy: Option<Policy>,
    has_history: bool,
) -> Option<Vec<(usize, f64)>> {
    let (mut ninja, mut now, mut ends) = (Ninja::new(jobs, count), 0.0, Vec::new());
    // Each job with the time of its start.
    let mut running: Vec<(usize, f64)> = Vec::new();
    let cost = |id: usize, elapsed| Cost { memory: jobs[id].held(elapsed), time: Duration::from_secs_f64(elapsed) };
    while ninja.left > 0 {
        while let Some(id) = ninja.start() {
            match (&mut policy, jobs[id].task.clone()) {
                (Some(policy), Some(task)) => {
                    policy.arrive(id as u64, Task { earlier: task.earlier.filter(|_| has_history), ..task });
                }
                _ => running.push((id, now)),
            }
        }
        let held: Vec<_> = running.iter().map(|(id, start)| (*id as u64, jobs[*id].held(now - start))).collect();
        if held.iter().map(|(_, held)| held).sum::<u64>() > memory {
            return None;
        }
        if let Some(policy) = &mut policy {
            let jobs = held.into_iter().map(|(id, sum)| (id, Rss { sum, largest: sum })).collect();
            policy.measure(&Reading {
                jobs,
                unmanaged_memory: 0,
                available: u64::MAX,
                neighbours: policy::Neighbours::default(),
            });
            for order in policy.decide() {
                match order {
                    Order::Start(id) => running.push((id as usize, now)),
                    Order::Stop(ticket) => {
                        for (id, start) in running.extract_if(.., |(id, _)| *id as u64 == ticket) {
                            policy.end(ticket, ExitStatus::Killed, cost(id, now - start));
                        }
                    }
                }
            }
        }

        let end = |(id, start): &(usize, f64)| start + jobs[*id].seconds;
        now = running.iter().map(end).fold(now + READING_PACE, f64::min);
        for (id, start) in running.extract_if(.., |job| end(job) <= now) {
            ninja.finish(id);
            ends.push((id, now));
            if let Some(policy) = &mut policy {
                policy.end(id as u64, ExitStatus::Done, cost(id, now - start));
            }
        }
    }
    Some(ends)
}

fn length(ends: &[(usize, f64)]) -> f64 {
    ends.last().map_or(0.0, |(_, end)| *end)
}

fn governed(jobs: &[Job], limits: Limits, has_history: bool) -> Option<Vec<(usize, f64)>> {
    let budget = Budget::new(limits, None, None);
    let policy = Policy::new(budget.jobs, budget.memory, budget.lookahead);
    replay(jobs, limits.memory, budget.lookahead, Some(policy), has_history)
}

/// The costs that a profile would ship. As in a real build, a job's rank counts the chain of commands after it.
fn add_costs(jobs: &mut [Job]) -> Costs {
    let (mut after, mut costs) = (vec![0.0_f64; jobs.len()], Costs::new());
    for (id, job) in jobs.iter_mut().enumerate().rev() {
        for need in &job.needs {
            after[*need] = after[*need].max(job.seconds + after[id]);
        }
        if let Some(Task { earlier: Some(earlier), .. }) = &mut job.task {
            let chain_after = Duration::from_secs_f64(after[id]);
            costs.insert(job.output.clone(), Expected { time: earlier.time, memory: earlier.memory, chain_after });
            earlier.time += chain_after;
        }
    }
    costs
}

/// The lowest and highest ratio of the estimated to the true time left, from a tenth of the time to nine tenths.
fn estimate_range(jobs: &[Job], costs: &Costs, limits: Limits) -> Option<(f64, f64)> {
    let mut jobs = jobs.to_vec();
    for (id, job) in jobs.iter_mut().enumerate() {
        // Multiples of the golden ratio spread evenly, and are the same in every run.
        let chance = (id as f64 * 0.618_033_988_75).fract();
        job.seconds *= SLOWER * (1.0 + NOISE * (2.0 * chance - 1.0));
    }
    let ends = governed(&jobs, limits, true)?;
    let mut estimate = Estimate::new(costs.clone(), Budget::new(limits, None, None));
    let (total, mut range) = (length(&ends), (f64::MAX, 0.0_f64));
    let mut starts: Vec<_> = ends.iter().map(|(id, end)| (*id, end - jobs[*id].seconds)).collect();
    starts.sort_by(|first, second| first.1.total_cmp(&second.1));
    let mut starts = starts.into_iter().peekable();
    for (done, (id, now)) in (1..).zip(&ends) {
        while let Some((id, start)) = starts.next_if(|(_, start)| start <= now) {
            estimate.started(jobs[id].output.clone(), start);
        }
        if jobs[*id].task.is_some() {
            estimate.ended(&jobs[*id].output, Some(jobs[*id].seconds));
        }
        if (0.1..0.9).contains(&(now / total)) {
            let ratio = estimate.time_left(jobs.len() as u64 - done, *now)?.as_secs_f64() / (total - now);
            range = (range.0.min(ratio), range.1.max(ratio));
        }
    }
    Some(range)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args().nth(1).ok_or("give the trace's CSV file")?;
    let mut jobs = Vec::new();
    for row in csv::Reader::from_path(path)?.deserialize() {
        jobs.push(Job::of(&row?)?);
    }
    let costs = add_costs(&mut jobs);
    println!("simulated, from {} commands; times are multiples of the lower bound\n", jobs.len());
    println!("| Cores | GiB | Lower bound | With costs | Without | Best fixed count | Time left, over the true |");
    println!("|---|---|---|---|---|---|---|");
    for (cores, gib) in MACHINES {
        let limits = Limits { cores, memory: gib << 30 };
        let (bound, by) = lower_bound(&jobs, limits);
        let [with, without] = [true, false].map(|has_history| {
            let ends = governed(&jobs, limits, has_history);
            ends.map_or("passed the memory".into(), |ends| format!("{:.2}", length(&ends) / bound))
        });
        let fixed =
            (1..=cores).filter_map(|count| Some((length(&replay(&jobs, limits.memory, count, None, false)?), count)));
        let (seconds, count) = fixed.min_by(|a, b| a.0.total_cmp(&b.0)).ok_or("a job does not fit alone")?;
        let (low, high) = estimate_range(&jobs, &costs, limits).ok_or("there was no estimate")?;
        let fixed = format!("{:.2} at {count}", seconds / bound);
        println!("| {cores} | {gib} | {bound:.0} s, by {by} | {with} | {without} | {fixed} | {low:.2} to {high:.2} |");
    }
    Ok(())
}
