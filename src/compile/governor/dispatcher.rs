//! Joins the policy to real jobs: it measures their processes, stops them, and tells what came of each.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use camino::{Utf8Path, Utf8PathBuf};
use nix::sys::signal::Signal;

use super::history::History;
use super::neighbours::Board;
use super::news::{Inbox, News};
use super::policy::{Cost, ExitStatus, Order, Outcome, Policy, Reading, Rss, Task, Ticket};
use super::protocol::{Reply, Report, Request};
use super::remote::Remote;
use super::unmanaged::Unmanaged;
use crate::error::Error;
use crate::model::budget::Budget;
use crate::model::costs::Costs;
use crate::model::job::{Compile, Interruption, Job, Usage, Work};
use crate::sys::env;
use crate::sys::guard::GRACE;
use crate::sys::lock::hold;
use crate::sys::process_tree::{self, ProcessTree, Sample};

/// Readings come often enough that jobs which all grow by this many bytes a second cannot pass the limit unseen.
const FASTEST_GROWTH: u64 = 2 << 30;
const SHORTEST_PAUSE: Duration = Duration::from_millis(15);
/// The shortest time between two looks at the unmanaged processes, and between two memory events.
const ROUND: Duration = Duration::from_millis(100);
/// While only admitted jobs work, far below the limit, a pause is up to this many times as long as a reading.
const PAUSE_PER_READING: u32 = 1000;
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const SAVING_PACE: Duration = Duration::from_mins(1);

pub struct GovernorOptions {
    pub budget: Budget,
    pub servers: Vec<crate::model::server::Server>,
    /// Where the costs of files are kept from build to build.
    pub history: Utf8PathBuf,
    /// The costs that the profile states, by component.
    pub costs: HashMap<String, Arc<Costs>>,
    /// Reads the memory that the host could still give.
    pub available: Box<dyn Fn() -> u64 + Send>,
    /// Names that memory, which builds with the same name share.
    pub pool: String,
}

enum State {
    Waiting,
    Running,
    Stopping(Instant),
    /// The job runs on this distcc server, and the policy does not know of it.
    Remote(String),
}

impl State {
    /// Whether the job has processes on this machine.
    fn is_local(&self) -> bool {
        matches!(self, Self::Running | Self::Stopping(_))
    }
}

pub struct Dispatcher {
    settings: GovernorOptions,
    inbox: Inbox,
    policy: Policy,
    jobs: HashMap<Ticket, (Request, State)>,
    /// When each job first started on this machine.
    first_starts: HashMap<Ticket, Duration>,
    board: Board,
    remote: Remote,
    history: Arc<Mutex<History>>,
    processes: ProcessTree,
    unmanaged: Unmanaged,
    /// The memory that the unmanaged processes held when they were last looked at.
    unmanaged_memory: u64,
    /// The peak since the last memory event.
    most_used: u64,
    next_reading: Instant,
    next_round: Instant,
    next_saving: Instant,
}

impl Dispatcher {
    pub fn new(settings: GovernorOptions, history: Arc<Mutex<History>>, inbox: Inbox) -> Self {
        let (budget, now) = (settings.budget, Instant::now());
        Self {
            policy: Policy::new(budget.jobs, budget.memory, budget.lookahead),
            unmanaged: Unmanaged::new(budget.unwatched_jobs),
            remote: Remote::new(&settings.servers),
            jobs: HashMap::new(),
            first_starts: HashMap::new(),
            board: Board::new(&settings.pool),
            processes: ProcessTree::default(),
            unmanaged_memory: 0,
            most_used: 0,
            next_reading: now + ROUND,
            next_round: now,
            next_saving: now + SAVING_PACE,
            settings,
            history,
            inbox,
        }
    }

    pub fn time_to_next_reading(&self) -> Duration {
        self.next_reading.saturating_duration_since(Instant::now())
    }

    pub fn arrive(&mut self, ticket: Ticket, request: Request) {
        let expected = hold(&self.history).expect(&request);
        let task = Task {
            families: families(&request),
            // The policy starts the longest first, and what waits for a job is a part of its length.
            earlier: expected
                .map(|cost| Cost { memory: cost.memory, time: cost.time.saturating_add(cost.chain_after) }),
            header: request.header.clone(),
            holds_up_others: request.job.work != Work::Compile,
        };
        self.policy.arrive(ticket, task);
        self.jobs.insert(ticket, (request, State::Waiting));
    }

    pub fn leave(&mut self, ticket: Ticket) {
        self.first_starts.remove(&ticket);
        self.policy.leave(ticket);
        if let Some((_, State::Remote(server))) = self.jobs.remove(&ticket) {
            self.remote.give_back(&server, false);
        }
    }

    /// Forgets the jobs of a component that have not started, and returns them.
    pub fn dismiss(&mut self, component: &str) -> Vec<Ticket> {
        let waits =
            |(request, state): &(Request, State)| request.component == component && matches!(state, State::Waiting);
        let tickets: Vec<_> = self.jobs.iter().filter(|(_, job)| waits(job)).map(|(ticket, _)| *ticket).collect();
        for ticket in &tickets {
            self.leave(*ticket);
        }
        tickets
    }

    pub fn end(&mut self, ticket: Ticket, Report { usage, was_killed }: Report) -> Reply {
        let request = match self.jobs.remove(&ticket) {
            Some((request, State::Remote(server))) => {
                if self.remote.give_back(&server, was_killed) {
                    self.inbox.post(Some(&request.component), News::ServerFailed(server.clone()));
                }
                return self.come_back(ticket, request, usage, server);
            }
            Some((request, _)) => request,
            None => return Reply::Over,
        };
        let exit_status = match usage.status {
            0 if usage.cached => ExitStatus::Cached,
            0 => ExitStatus::Done,
            _ if was_killed => ExitStatus::Killed,
            _ => ExitStatus::Failed,
        };
        let time = Duration::try_from_secs_f64(usage.seconds).unwrap_or_default();
        let (outcome, memory) = self.policy.end(ticket, exit_status, Cost { memory: usage.peak_memory, time });
        if exit_status == ExitStatus::Done {
            hold(&self.history).record(&request, Cost { memory, time });
        }

        let compile = just_ended(&request, usage, None);
        let news = match outcome {
            Outcome::Over => News::Ended(compile),
            Outcome::Stopped => News::Requeued(compile, Interruption::Stopped),
            Outcome::Killed => News::Requeued(compile, Interruption::Killed),
            Outcome::TooLarge | Outcome::OutOfTries => News::Fatal(self.explain(&request, outcome, memory)),
        };
        self.inbox.post(Some(&request.component), news);
        if matches!(outcome, Outcome::Stopped | Outcome::Killed) {
            self.jobs.insert(ticket, (request, State::Waiting));
            return Reply::Again;
        }
        Reply::Over
    }

    /// Even a compile error is tried again here, since it may be the server's own.
    fn come_back(&mut self, ticket: Ticket, request: Request, usage: Usage, server: String) -> Reply {
        let compile = just_ended(&request, usage, Some(server));
        if usage.status == 0 {
            self.inbox.post(Some(&request.component), News::Ended(compile));
            return Reply::Over;
        }
        self.inbox.post(Some(&request.component), News::Requeued(compile, Interruption::Remote));
        self.arrive(ticket, Request { may_be_remote: false, ..request });
        Reply::Again
    }

    /// Takes a reading if one is due, stops what must stop, and returns the jobs that may start, each with its server.
    pub fn decide(&mut self) -> Vec<(Ticket, Option<String>)> {
        let (now, mut starting) = (Instant::now(), Vec::new());
        let is_due = now >= self.next_reading;
        if is_due {
            self.measure(now);
        }
        for order in self.policy.decide() {
            let (ticket, state) = match order {
                Order::Start(ticket) => {
                    starting.push((ticket, None));
                    self.first_starts.entry(ticket).or_insert_with(env::now);
                    (ticket, State::Running)
                }
                Order::Stop(ticket) => (ticket, State::Stopping(now)),
            };
            self.jobs.entry(ticket).and_modify(|job| job.1 = state);
        }
        let waiting = self
            .jobs
            .iter_mut()
            .filter(|(_, (request, state))| request.may_be_remote && matches!(state, State::Waiting));
        for ((ticket, (_, state)), server) in waiting.zip(std::iter::from_fn(|| self.remote.take())) {
            self.policy.leave(*ticket);
            *state = State::Remote(server.clone());
            starting.push((*ticket, Some(server)));
        }
        for (request, _) in starting.iter().filter_map(|(ticket, _)| self.jobs.get(ticket)) {
            self.inbox.post(Some(&request.component), News::Started(request.job.output.clone()));
        }
        let demand = self.policy.demand();
        if is_due || !starting.is_empty() || demand.jobs == 0 {
            let running = self.jobs.iter().filter(|(_, (_, state))| state.is_local());
            self.board.post(demand, running.filter_map(|(ticket, _)| self.first_starts.get(ticket)).min().copied());
        }
        // Signals are sent only after a fresh reading, so that process ids cannot have been reused.
        if is_due {
            self.signal_stopping();
        }
        starting
    }

    fn measure(&mut self, now: Instant) {
        self.processes.refresh();
        let started = self.jobs.iter().filter(|(_, (_, state))| state.is_local());
        let jobs: Vec<_> = started.map(|(ticket, (request, _))| (*ticket, self.held_by(request.pid))).collect();
        let is_round = now >= self.next_round;
        if is_round || self.unmanaged.any_paused() {
            let launchers: HashSet<_> = self.jobs.values().map(|(request, _)| request.pid).collect();
            self.unmanaged_memory = self.unmanaged.hold(&self.processes.oldest_below(std::process::id(), &launchers));
        }
        let neighbours = self.board.read();
        let is_calm = !jobs.is_empty() && self.unmanaged_memory == 0 && !neighbours.are_busy();
        self.policy.measure(&Reading {
            jobs,
            unmanaged_memory: self.unmanaged_memory,
            available: (self.settings.available)(),
            neighbours,
        });

        let (used, limit) = (self.policy.used(), self.policy.limit());
        self.most_used = self.most_used.max(used + self.unmanaged_memory);
        if is_round {
            self.next_round = now + ROUND;
            let used = std::mem::take(&mut self.most_used);
            if used > 0 {
                self.inbox.post(None, News::Memory { used, limit: limit + self.unmanaged_memory });
            }
        }
        if now >= self.next_saving {
            self.next_saving = now + SAVING_PACE;
            hold(&self.history).save();
        }
        let growth_per_milli = (FASTEST_GROWTH / 1000).saturating_mul(self.settings.budget.jobs as u64);
        let time_to_limit = Duration::from_millis(limit.saturating_sub(used) / growth_per_milli);
        let reading = now.elapsed();
        let longest = if is_calm { (reading * PAUSE_PER_READING).clamp(ROUND, LONGEST_PAUSE) } else { ROUND };
        // On a large host a reading takes long enough to cost a whole core.
        self.next_reading = Instant::now() + time_to_limit.clamp(SHORTEST_PAUSE, longest).max(reading);
    }

    fn held_by(&self, launcher: u32) -> Rss {
        let samples = self.processes.below(launcher).into_iter().chain([launcher]).filter_map(Sample::of);
        samples.fold(Rss::default(), |held, sample| Rss {
            sum: held.sum + sample.resident,
            largest: held.largest.max(sample.resident),
        })
    }

    /// Parents go first, so that none takes its child's end for a failure of the file.
    fn signal_stopping(&self) {
        for (request, state) in self.jobs.values() {
            if let State::Stopping(since) = state {
                let signal = if since.elapsed() > GRACE { Signal::SIGKILL } else { Signal::SIGTERM };
                self.processes.below(request.pid).into_iter().for_each(|pid| process_tree::signal(pid, signal));
            }
        }
    }

    fn explain(&self, request: &Request, outcome: Outcome, reached: u64) -> Error {
        let (name, budget) = (request.job.name(), ByteSize(self.settings.budget.memory));
        let error = Error::failed(match outcome {
            Outcome::TooLarge => format!("{name} does not fit in the budget of {budget}, even alone"),
            _ => format!("{name} was killed in every try, even alone in the budget of {budget}"),
        });
        let needs = match hold(&self.history).recall(request).filter(|earlier| earlier.memory > reached) {
            Some(earlier) => format!("it needed {} in an earlier build", ByteSize(earlier.memory)),
            None => format!("it had reached {}, and needs more", ByteSize(reached)),
        };
        error.note(needs).help(
            "(oom) raise --memory, or the job's or container's limit, or add swap; \
             fewer GPU targets and no debug information also need less",
        )
    }
}

impl Drop for Dispatcher {
    fn drop(&mut self) {
        hold(&self.history).save();
    }
}

fn just_ended(request: &Request, usage: Usage, server: Option<String>) -> Compile {
    let now = env::now().as_secs_f64();
    Compile { job: request.job.clone(), started: now - usage.seconds, server, usage }
}

fn families(Request { component, job, .. }: &Request) -> [String; 2] {
    let Job { work, tool, .. } = job;
    let path = Utf8Path::new(job.name());
    let kind = format!("{component} {work:?} {tool} {}", path.extension().unwrap_or_default());
    [format!("{kind} {}", path.parent().unwrap_or(path)), kind]
}
