//! The governor's policy: which jobs start, and which must stop.
//!
//! The build system asks for many more jobs than there are cores, so the policy has a choice. It knows nothing of
//! sockets, processes or the clock. The caller reports arrivals ([`Policy::arrive`]), memory readings
//! ([`Policy::measure`]) and exits ([`Policy::end`]), and then carries out the orders of [`Policy::decide`].
//!
//! **Starting.** A job starts when a core is free and its expected peak fits beside those of the running jobs. The peak
//! is taken from the job's history, else from similar jobs in this build (`need`). The waiting job with the lowest
//! [`Rank`] becomes the head of the queue. If the head does not fit yet, lighter jobs are backfilled, as in Slurm,
//! but only into memory that the head will not need (`choose`). Rather than leave a core idle, a job with no history
//! also starts if the lightest similar job would fit. That overcommits on purpose.
//!
//! **Stopping.** Forecasts can be wrong. When the running jobs together pass the limit, the youngest are stopped and
//! wait again, now with a known peak (`make_room`). A job that was killed from outside is tried again with more room.
//!
//! **Other builds.** A job must also fit beside the expected peaks of the host's other builds, the [`Neighbours`].
//! When the host runs short, the build with the oldest job keeps its jobs, and the others stop theirs.
//!
//! A change must keep these guarantees, which `properties.rs` tests:
//!
//! - With a true history, jobs never pass the budget together, and none is stopped.
//! - The build makes progress. With nothing running on the host, the head of the build that has waited longest
//!   always starts, and the host's oldest job is never stopped to make room.
//! - No job starves. After `patience` other starts it outranks every newer job, and once it is the head, at most
//!   `patience` jobs are backfilled past it.
//!
//! `scripts/bench/run DIR replay` shows what a change does to the time of a real build's trace.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::peaks::{Families, Peaks};

/// Left free below the limit, for what jobs can take between two readings.
const MARGIN: u64 = 96 << 20;
/// The same for each job, where many run.
const MARGIN_PER_JOB: u64 = 32 << 20;
/// For a job like none that has ended so far.
const FIRST_GUESS: u64 = 512 << 20;
/// After this many stops a job keeps its age, so that in the end it is the oldest, which is never stopped.
const STOPS_BEFORE_SENIORITY: u32 = 2;
/// The second try gets half of the memory, and the third all of it.
const TRIES: u32 = 3;

/// Tickets rise in the order of arrival.
pub type Ticket = u64;

#[derive(Clone, Copy, Debug)]
pub struct Cost {
    pub memory: u64,
    pub time: Duration,
}

#[derive(Clone, Debug)]
pub struct Task {
    pub families: Families,
    /// What it cost in an earlier build.
    pub earlier: Option<Cost>,
    /// Names the precompiled header that it needs.
    pub header: Option<String>,
    /// Other jobs cannot be asked for until it is done, as with a link.
    pub holds_up_others: bool,
}

/// The resident memory of a job's processes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rss {
    pub sum: u64,
    pub largest: u64,
}

pub struct Reading {
    pub jobs: Vec<(Ticket, Rss)>,
    /// What the build's other workers hold.
    pub unmanaged_memory: u64,
    /// What the host and the control group could still give.
    pub available: u64,
    pub neighbours: Neighbours,
}

/// What one build needs of the host's memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Demand {
    /// The count of running jobs.
    pub jobs: usize,
    pub held: u64,
    /// What those jobs are expected to take on top, or with none running, what the next one needs.
    pub wanted: u64,
}

/// The other builds that draw on the same memory.
#[derive(Clone, Copy, Debug, Default)]
pub struct Neighbours {
    jobs: usize,
    held: u64,
    /// What they will give back if memory runs short.
    held_by_younger: u64,
    /// What must be left free for them.
    reserved: u64,
    has_older_job: bool,
}

impl Neighbours {
    pub fn add(&mut self, Demand { jobs, held, wanted }: Demand, goes_first: bool) {
        self.jobs = self.jobs.saturating_add(jobs);
        self.held = self.held.saturating_add(held);
        self.held_by_younger = self.held_by_younger.saturating_add(if goes_first { 0 } else { held });
        self.reserved = self.reserved.saturating_add(if goes_first || jobs > 0 { wanted } else { 0 });
        self.has_older_job |= goes_first && jobs > 0;
    }

    /// Whether any of them runs a job, or has waited longer for room.
    pub fn are_busy(self) -> bool {
        self.jobs > 0 || self.reserved > 0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Start(Ticket),
    Stop(Ticket),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExitStatus {
    Done,
    /// Done, at a cost that says nothing of the file.
    Cached,
    Failed,
    Killed,
}

/// What becomes of a job whose process has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Over,
    /// It was stopped to make room, and waits again.
    Stopped,
    /// It was killed from outside, and waits again.
    Killed,
    /// It outgrew the whole budget.
    TooLarge,
    /// It was killed in every try.
    OutOfTries,
}

struct Entry {
    ticket: Ticket,
    task: Task,
    /// The count of starts when it last began to wait.
    queued_at: u64,
    /// Lower is older.
    seniority: u64,
    held: Rss,
    /// The most that it has held, and the longest that it has run, in any try.
    reached: Cost,
    stops: u32,
    kills: u32,
    /// Set once it has been told to stop.
    stop_reason: Option<Outcome>,
}

impl Entry {
    fn is_untried(&self) -> bool {
        self.task.earlier.is_none() && self.stops + self.kills == 0
    }
}

/// Lower goes first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Overdue(Ticket),
    HoldsUpOthers(Ticket),
    /// It needs more than one core's share of the memory, and so light jobs beside it.
    Heavy(Reverse<Duration>),
    Light(Reverse<Duration>),
    /// Scattered, since heavy files are often neighbours, and one that is found late has nothing to run beside it.
    Untried(u64),
    /// It would only wait for the job that makes its header.
    BehindHeader(Ticket),
}

/// The job that starts next. Others pass it only where that does not delay it.
#[derive(Clone, Copy)]
struct Head {
    ticket: Ticket,
    since: u64,
}

pub struct Policy {
    cores: usize,
    budget: u64,
    /// How many others may start while a job waits, before it goes first.
    patience: u64,
    unmanaged_memory: u64,
    /// What the running jobs held at the last reading, and what was free then.
    host_limit: u64,
    available: u64,
    neighbours: Neighbours,
    starts: u64,
    waiting: BTreeMap<Ticket, Entry>,
    /// The oldest is first.
    running: Vec<Entry>,
    head: Option<Head>,
    peaks: Peaks,
    headers_made: HashSet<String>,
}

impl Policy {
    /// `lookahead` is how many jobs upstream asks for at once.
    pub fn new(cores: usize, budget: u64, lookahead: usize) -> Self {
        Self {
            cores,
            budget,
            patience: 4 * lookahead as u64,
            unmanaged_memory: 0,
            host_limit: u64::MAX,
            available: u64::MAX,
            neighbours: Neighbours::default(),
            starts: 0,
            waiting: BTreeMap::new(),
            running: Vec::new(),
            head: None,
            peaks: Peaks::default(),
            headers_made: HashSet::new(),
        }
    }

    /// The budget, or less while other programs hold the memory.
    pub fn limit(&self) -> u64 {
        self.budget.saturating_sub(self.unmanaged_memory).min(self.host_limit)
    }

    pub fn demand(&self) -> Demand {
        let growth = self.running.iter().map(|entry| self.need(entry).saturating_sub(entry.held.sum)).sum();
        let next = self.head.and_then(|head| self.waiting.get(&head.ticket)).filter(|_| self.running.is_empty());
        let wanted = next.map_or(growth, |entry| self.need(entry).min(self.budget));
        Demand { jobs: self.running.len(), held: self.used(), wanted }
    }

    /// What the running jobs held at the last reading.
    pub fn used(&self) -> u64 {
        self.running.iter().map(|entry| entry.held.sum).sum()
    }

    pub fn arrive(&mut self, ticket: Ticket, task: Task) {
        let reached = Cost { memory: 0, time: Duration::ZERO };
        let (queued_at, held) = (self.starts, Rss::default());
        let entry =
            Entry { ticket, task, queued_at, seniority: 0, held, reached, stops: 0, kills: 0, stop_reason: None };
        self.waiting.insert(ticket, entry);
    }

    /// Forgets a job, running or waiting.
    pub fn leave(&mut self, ticket: Ticket) {
        self.waiting.remove(&ticket);
        self.running.retain(|entry| entry.ticket != ticket);
    }

    pub fn measure(&mut self, reading: &Reading) {
        for (ticket, held) in &reading.jobs {
            if let Some(entry) = self.running.iter_mut().find(|entry| entry.ticket == *ticket) {
                entry.held = *held;
                entry.reached.memory = entry.reached.memory.max(held.sum);
            }
        }
        (self.available, self.neighbours) = (reading.available, reading.neighbours);
        self.unmanaged_memory = reading.unmanaged_memory;
        self.host_limit = self.used().saturating_add(reading.available);
    }

    /// Returns the job's outcome, and the most memory that it was seen to hold.
    pub fn end(&mut self, ticket: Ticket, exit_status: ExitStatus, cost: Cost) -> (Outcome, u64) {
        let Some(index) = self.running.iter().position(|entry| entry.ticket == ticket) else {
            return (Outcome::Over, cost.memory);
        };
        let mut entry = self.running.remove(index);
        let peak = entry.reached.memory.max(cost.memory);
        let outcome = match (exit_status, entry.stop_reason) {
            (ExitStatus::Done | ExitStatus::Cached, _) | (ExitStatus::Failed, None) => Outcome::Over,
            (_, Some(stop_reason)) => stop_reason,
            (ExitStatus::Killed, None) if entry.kills + 1 == TRIES => Outcome::OutOfTries,
            (ExitStatus::Killed, None) => Outcome::Killed,
        };
        if exit_status == ExitStatus::Done {
            self.peaks.learn(&entry.task.families, peak);
        }
        match outcome {
            Outcome::Stopped => entry.stops += 1,
            Outcome::Killed => entry.kills += 1,
            Outcome::Over | Outcome::TooLarge | Outcome::OutOfTries => {
                self.headers_made.extend(entry.task.header);
                return (outcome, peak);
            }
        }
        let reached = Cost { memory: peak, time: entry.reached.time.max(cost.time) };
        self.waiting.insert(
            ticket,
            Entry { queued_at: self.starts, held: Rss::default(), reached, stop_reason: None, ..entry },
        );
        (outcome, peak)
    }

    /// What to do now. Call it after any change.
    pub fn decide(&mut self) -> Vec<Order> {
        let mut orders = self.make_room();
        while let Some(mut entry) = self.choose().and_then(|ticket| self.waiting.remove(&ticket)) {
            orders.push(Order::Start(entry.ticket));
            self.starts += 1;
            if entry.stops < STOPS_BEFORE_SENIORITY {
                entry.seniority = self.starts;
            }
            self.running.insert(self.running.partition_point(|other| other.seniority < entry.seniority), entry);
        }
        orders
    }

    /// The most that jobs may hold together.
    fn ceiling(&self) -> u64 {
        self.budget_ceiling().min(self.host_ceiling())
    }

    fn budget_ceiling(&self) -> u64 {
        less_margin(self.budget.saturating_sub(self.unmanaged_memory), self.running.len())
    }

    /// The margin is that of all builds' jobs, since all of them grow between two readings.
    fn host_ceiling(&self) -> u64 {
        let Neighbours { jobs, held, .. } = self.neighbours;
        less_margin(self.host_limit.saturating_add(held), self.running.len().saturating_add(jobs)).saturating_sub(held)
    }

    fn make_room(&mut self) -> Vec<Order> {
        let Neighbours { held, held_by_younger, has_older_job, .. } = self.neighbours;
        let host_ceiling = self.host_ceiling().saturating_add(held_by_younger);
        let (ceiling, mut orders) = (self.budget_ceiling().min(host_ceiling), Vec::new());
        // A control group's limit is never seen to be passed: the kernel kills first.
        let is_exhausted = self.running.len() == 1 && self.available.saturating_add(held) < MARGIN / 2;
        let most_for_one = if is_exhausted { self.budget / 4 * 3 } else { self.budget };
        let mut kept = 0;
        for (index, entry) in self.running.iter_mut().filter(|entry| entry.stop_reason.is_none()).enumerate() {
            kept += entry.held.sum;
            // Not by the sum, which counts what a linker's forks share many times.
            if entry.held.largest > most_for_one {
                entry.stop_reason = Some(Outcome::TooLarge);
            } else if (index > 0 && kept > ceiling) || (has_older_job && kept > host_ceiling) {
                entry.stop_reason = Some(Outcome::Stopped);
            }
            if entry.stop_reason.is_some() {
                kept -= entry.held.sum;
                orders.push(Order::Stop(entry.ticket));
            }
        }
        orders
    }

    /// The waiting job that may start now, if any.
    fn choose(&mut self) -> Option<Ticket> {
        if self.running.len() >= self.cores || self.running.iter().any(|entry| entry.stop_reason.is_some()) {
            return None;
        }
        let head = match self.head.filter(|head| self.waiting.contains_key(&head.ticket)) {
            Some(head) => head,
            None => Head { ticket: self.first(|_| true)?, since: self.starts },
        };
        let claims: Vec<u64> = self.running.iter().map(|entry| self.need(entry)).collect();
        let on_host = self.host_ceiling().saturating_sub(self.neighbours.reserved);
        let free = self.budget_ceiling().min(on_host).saturating_sub(claims.iter().sum());
        // A core that would idle is worth a try at a file that may turn out light.
        let may_fit = |entry: &Entry, gap| entry.is_untried() && self.peaks.least(&entry.task.families) <= gap;
        let entry = &self.waiting[&head.ticket];
        let wanted = self.need(entry);

        let starts_alone = claims.is_empty() && (!self.neighbours.are_busy() || wanted.min(self.budget) <= on_host);
        let chosen = if starts_alone || wanted <= free || may_fit(entry, free) {
            Some(head.ticket)
        } else if self.starts - head.since < self.patience {
            let gap = free.min(spare(free, &claims, wanted));
            self.first(|entry| self.need(entry) <= gap).or_else(|| self.first(|entry| may_fit(entry, gap)))
        } else {
            None
        };
        self.head = Some(head).filter(|head| chosen != Some(head.ticket));
        chosen
    }

    fn first(&self, is_eligible: impl Fn(&Entry) -> bool) -> Option<Ticket> {
        let in_use = self.running.iter().filter_map(|entry| entry.task.header.as_ref());
        let being_made: HashSet<_> = in_use.filter(|header| !self.headers_made.contains(*header)).collect();
        let eligible = self.waiting.values().filter(|entry| is_eligible(entry));
        Some(eligible.min_by_key(|entry| self.rank(entry, &being_made))?.ticket)
    }

    fn rank(&self, entry: &Entry, being_made: &HashSet<&String>) -> Rank {
        /// 2^64 over the golden ratio, whose multiples spread evenly.
        const SCATTER: u64 = 0x9e37_79b9_7f4a_7c15;
        let time = Reverse(entry.task.earlier.unwrap_or(entry.reached).time);
        if self.starts - entry.queued_at >= self.patience {
            Rank::Overdue(entry.ticket)
        } else if entry.task.holds_up_others {
            Rank::HoldsUpOthers(entry.ticket)
        } else if entry.task.header.as_ref().is_some_and(|header| being_made.contains(header)) {
            Rank::BehindHeader(entry.ticket)
        } else if entry.is_untried() {
            Rank::Untried(entry.ticket.wrapping_mul(SCATTER))
        } else if self.need(entry) > self.ceiling() / self.cores as u64 {
            Rank::Heavy(time)
        } else {
            Rank::Light(time)
        }
    }

    /// The memory that a job is expected to need at its peak.
    fn need(&self, entry: &Entry) -> u64 {
        let reached = entry.reached.memory;
        let expected = match entry.task.earlier {
            Some(earlier) if reached <= earlier.memory + earlier.memory / 10 => earlier.memory,
            _ => self
                .peaks
                .expect(&entry.task.families, reached)
                .unwrap_or_else(|| FIRST_GUESS.min(self.budget / 4).max(reached + reached / 4)),
        };
        let after_kills = match entry.kills {
            0 => 0,
            1 => self.ceiling() / 2,
            _ => self.budget,
        };
        expected.max(reached).max(after_kills)
    }
}

/// What is left over when just enough of the oldest jobs have ended for `wanted` to fit.
fn spare(mut free: u64, claims: &[u64], wanted: u64) -> u64 {
    let enough = claims.iter().find_map(|claim| {
        free += claim;
        free.checked_sub(wanted)
    });
    enough.unwrap_or(0)
}

fn less_margin(limit: u64, jobs: usize) -> u64 {
    let for_each = MARGIN_PER_JOB.saturating_mul(jobs as u64).min(limit / 4);
    limit - MARGIN.min(limit / 8).max(limit / 32).max(for_each)
}
