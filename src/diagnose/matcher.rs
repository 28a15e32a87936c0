//! Every pattern of the table in one automaton, so that a line is read once however many rules there are.

use std::cell::RefCell;
use std::sync::LazyLock;

use regex_automata::hybrid::LazyStateID;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::util::{start, syntax};
use regex_automata::{MatchKind, nfa::thompson};

use super::rules::{Rank, Shape, TABLE, rule};

/// The memory that each thread may use for the automaton's states.
const CACHE_BYTES: usize = 24 << 20;
/// Each step through a line waits for memory, and the processor can wait for several lines at once.
const SIDE_BY_SIDE: usize = 4;

static MATCHER: LazyLock<Matcher> = LazyLock::new(|| Matcher::new(CACHE_BYTES));

thread_local! {
    static STATES: RefCell<Cache> = RefCell::new(MATCHER.all.create_cache());
}

/// What a pattern's match says of a line. The numbers are rules' places in the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    Success,
    Recovery,
    Cause(usize),
    /// The line names a subject of this shape, whose owners are its causes.
    Shape(Shape),
    Exception(usize),
    Confirmation(usize),
    /// The line shows the fact of this name.
    Fact(&'static str),
    /// The line is no cause, whatever else it matches.
    Ignored,
}

pub fn meanings(line: &[u8]) -> Vec<Meaning> {
    STATES.with_borrow_mut(|states| MATCHER.read_one(line, states))
}

/// Matches many lines at once, which is faster than one by one.
pub fn meanings_of_each(lines: &[&[u8]]) -> Vec<Vec<Meaning>> {
    STATES.with_borrow_mut(|states| MATCHER.read_many(lines, states))
}

struct Matcher {
    all: DFA,
    /// What each pattern means, by its index.
    meanings: Vec<Meaning>,
}

impl Matcher {
    fn new(cache_bytes: usize) -> Self {
        let by_rule = TABLE.rules.iter().enumerate().flat_map(|(index, rule)| {
            [
                (&rule.patterns, Meaning::Cause(index)),
                (&rule.except, Meaning::Exception(index)),
                (&rule.with, Meaning::Confirmation(index)),
            ]
        });
        let general = [
            (&TABLE.success, Meaning::Success),
            (&TABLE.recovery, Meaning::Recovery),
            (&TABLE.ignore, Meaning::Ignored),
        ];
        let (patterns, meanings): (Vec<_>, _) = by_rule
            .chain(general)
            .chain(TABLE.shapes.iter().map(|(shape, patterns)| (patterns, Meaning::Shape(*shape))))
            .chain(TABLE.facts.iter().map(|(name, patterns)| (patterns, Meaning::Fact(name))))
            .flat_map(|(patterns, meaning)| patterns.iter().map(move |pattern| (&pattern.0, meaning)))
            .unzip();
        let all = DFA::builder()
            .configure(
                DFA::config().match_kind(MatchKind::All).cache_capacity(cache_bytes).skip_cache_capacity_check(true),
            )
            .syntax(syntax::Config::new().unicode(false).utf8(false))
            .thompson(thompson::Config::new().utf8(false))
            .build_many(&patterns);
        Self { all: all.expect("a test compiles these patterns"), meanings }
    }

    fn read_one(&self, line: &[u8], states: &mut Cache) -> Vec<Meaning> {
        let [matched] =
            self.patterns_in([line], states).expect("an automaton that may always clear its cache never gives up");
        self.weigh(&matched)
    }

    fn read_many(&self, lines: &[&[u8]], states: &mut Cache) -> Vec<Vec<Meaning>> {
        let mut by_length: Vec<_> = (0..lines.len()).collect();
        by_length.sort_unstable_by_key(|index| lines[*index].len());
        let mut meanings = vec![Vec::new(); lines.len()];
        for group in by_length.chunks(SIDE_BY_SIDE) {
            let together = <[usize; SIDE_BY_SIDE]>::try_from(group)
                .ok()
                .and_then(|group| self.patterns_in(group.map(|index| lines[index]), states));
            for (lane, &index) in group.iter().enumerate() {
                meanings[index] = match &together {
                    Some(matched) => self.weigh(&matched[lane]),
                    None => self.read_one(lines[index], states),
                };
            }
        }
        meanings
    }

    /// What these patterns mean together.
    fn weigh(&self, matched: &[usize]) -> Vec<Meaning> {
        let all = || matched.iter().map(|pattern| self.meanings[*pattern]);
        let is_ignored = all().any(|meaning| meaning == Meaning::Ignored);
        let passes_on =
            || all().any(|meaning| matches!(meaning, Meaning::Cause(index) if rule(index).rank == Rank::Aftermath));
        let counts = |meaning: &Meaning| match *meaning {
            Meaning::Cause(index) if rule(index).is_catch_all() => !is_ignored && !passes_on(),
            Meaning::Cause(_) | Meaning::Shape(_) => !is_ignored,
            other => other != Meaning::Ignored,
        };
        all().filter(counts).collect()
    }

    /// Stepped by hand: a `RegexSet` reads a line once to learn whether any pattern matches, and is slower to tell which.
    /// `None` if a step in one line cleared the cache, which voids the states of the others.
    fn patterns_in<const N: usize>(&self, lines: [&[u8]; N], states: &mut Cache) -> Option<[Vec<usize>; N]> {
        let mut current = [self.all.start_state(states, &start::Config::new()).ok()?; N];
        let mut matched = [const { Vec::new() }; N];
        let clears = states.clear_count();
        let (mut offset, longest) = (0, lines.iter().map(|line| line.len()).max()?);
        while offset <= longest {
            (offset, current) = self.skip_uneventful(lines, offset, current, states);
            for (lane, line) in lines.iter().enumerate() {
                let next = match line.get(offset) {
                    Some(byte) => self.all.next_state(states, current[lane], *byte),
                    None if offset == line.len() => self.all.next_eoi_state(states, current[lane]),
                    None => continue,
                };
                current[lane] = next.ok().filter(|_| N == 1 || states.clear_count() == clears)?;
                if current[lane].is_match() {
                    self.add_patterns(current[lane], states, &mut matched[lane]);
                }
            }
            offset += 1;
        }
        Some(matched)
    }

    /// Steps through all lines until one ends, or is about to match or to need a new state.
    fn skip_uneventful<const N: usize>(
        &self,
        lines: [&[u8]; N],
        mut offset: usize,
        mut current: [LazyStateID; N],
        states: &Cache,
    ) -> (usize, [LazyStateID; N]) {
        let are_plain = |ids: &[LazyStateID; N]| !ids.iter().any(LazyStateID::is_tagged);
        let shortest = lines.iter().map(|line| line.len()).min().filter(|_| are_plain(&current)).unwrap_or(0);
        let lines = lines.map(|line| &line[..shortest]);
        while offset < shortest {
            let next =
                std::array::from_fn(|lane| self.all.next_state_untagged(states, current[lane], lines[lane][offset]));
            if !are_plain(&next) {
                break;
            }
            (offset, current) = (offset + 1, next);
        }
        (offset, current)
    }

    #[cold]
    fn add_patterns(&self, state: LazyStateID, states: &Cache, matched: &mut Vec<usize>) {
        for index in 0..self.all.match_len(states, state) {
            let pattern = self.all.match_pattern(states, state, index).as_usize();
            if let Err(place) = matched.binary_search(&pattern) {
                matched.insert(place, pattern);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_mean_the_same_together_as_alone_even_when_the_cache_overflows() {
        let log = "c++: fatal error: Killed signal terminated program cc1plus\n\n[1/9] Building a.o\n\
                   a.c:1:2: warning: no space left on device\nld: cannot find -lz\nninja: build stopped: subcommand failed.\n\
                   Successfully built a\nKilled\nerror: No space left on device";
        let lines: Vec<_> = log.lines().map(str::as_bytes).collect();
        let alone: Vec<_> = lines.iter().map(|line| meanings(line)).collect();
        assert!(alone.iter().any(Vec::is_empty) && !alone[0].is_empty());
        assert_eq!(meanings_of_each(&lines), alone);

        let cramped = Matcher::new(0);
        let mut states = cramped.all.create_cache();
        assert_eq!(cramped.read_many(&lines, &mut states), alone);
        assert!(states.clear_count() > 0);
    }
}
