//! The table of rules, and its patterns ready to match.

use std::cell::RefCell;
use std::sync::LazyLock;

use regex::bytes::{RegexSet, RegexSetBuilder};
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::util::{start, syntax};
use regex_automata::{MatchKind, nfa::thompson};
use serde::Deserialize;

/// For the states of an automaton, in each thread.
const CACHE_BYTES: usize = 24 << 20;

pub static TABLE: LazyLock<Table> =
    LazyLock::new(|| toml::from_str(include_str!("rules.toml")).expect("a test reads this table"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Table {
    pub ignore: Vec<String>,
    pub success: Vec<String>,
    pub recovery: Vec<String>,
    #[serde(rename = "rule")]
    pub rules: Vec<Rule>,
    #[serde(rename = "back-end")]
    pub back_ends: Vec<BackEnd>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub kind: String,
    pub advice: String,
    pub patterns: Vec<String>,
    #[serde(default)]
    pub except: Vec<String>,
    #[serde(default)]
    pub with: Vec<String>,
    #[serde(default)]
    pub rank: Rank,
    #[serde(default)]
    pub transient: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rank {
    Exhaustion,
    #[default]
    Known,
    Error,
    Aftermath,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BackEnd {
    pub switch: String,
    pub off: Vec<String>,
    pub why: Vec<String>,
}

/// What a pattern's match says of a line. The numbers are rules' places in the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    Success,
    Recovery,
    Cause(usize),
    Exception(usize),
    Confirmation(usize),
    /// The line is no cause, whatever else it matches.
    Ignored,
}

/// Every pattern in one automaton, so that a line is read once however many rules there are.
pub struct Matcher {
    all: DFA,
    meanings: Vec<Meaning>,
}

thread_local! {
    static STATES: RefCell<Cache> = RefCell::new(MATCHER.all.create_cache());
}

pub static MATCHER: LazyLock<Matcher> = LazyLock::new(|| {
    let by_rule = TABLE.rules.iter().enumerate().flat_map(|(index, rule)| {
        [
            (&rule.patterns, Meaning::Cause(index)),
            (&rule.except, Meaning::Exception(index)),
            (&rule.with, Meaning::Confirmation(index)),
        ]
    });
    let general =
        [(&TABLE.success, Meaning::Success), (&TABLE.recovery, Meaning::Recovery), (&TABLE.ignore, Meaning::Ignored)];
    let (patterns, meanings): (Vec<_>, _) = by_rule
        .chain(general)
        .flat_map(|(patterns, meaning)| patterns.iter().map(move |pattern| (pattern, meaning)))
        .unzip();
    let all = DFA::builder()
        .configure(DFA::config().match_kind(MatchKind::All).cache_capacity(CACHE_BYTES))
        .syntax(syntax::Config::new().unicode(false).utf8(false))
        .thompson(thompson::Config::new().utf8(false))
        .build_many(&patterns);
    Matcher { all: all.expect("a test compiles these patterns"), meanings }
});

impl Matcher {
    pub fn meanings(&self, line: &[u8]) -> Vec<Meaning> {
        let matched = STATES.with_borrow_mut(|states| self.patterns_in(line, states));
        let matched = matched.expect("an automaton that may always clear its cache never gives up");
        let all = || matched.iter().map(|pattern| self.meanings[*pattern]);
        let counts = |meaning: &Meaning| match *meaning {
            Meaning::Cause(rule) => !all().any(|other| other == Meaning::Ignored || other == Meaning::Exception(rule)),
            other => other != Meaning::Ignored,
        };
        all().filter(counts).collect()
    }

    /// Stepped by hand: a `RegexSet` reads a line once to learn whether any pattern matches, and is slower to tell which.
    fn patterns_in(&self, line: &[u8], states: &mut Cache) -> Option<Vec<usize>> {
        let mut found = Vec::new();
        let mut note = |state, states: &Cache| {
            for index in 0..self.all.match_len(states, state) {
                let pattern = self.all.match_pattern(states, state, index).as_usize();
                if let Err(place) = found.binary_search(&pattern) {
                    found.insert(place, pattern);
                }
            }
        };
        let mut state = self.all.start_state(states, &start::Config::new()).ok()?;
        for byte in line {
            state = self.all.next_state(states, state, *byte).ok()?;
            if state.is_match() {
                note(state, states);
            }
        }
        state = self.all.next_eoi_state(states, state).ok()?;
        if state.is_match() {
            note(state, states);
        }
        Some(found)
    }
}

pub fn compile<'a>(patterns: impl IntoIterator<Item = &'a String>) -> RegexSet {
    RegexSetBuilder::new(patterns).unicode(false).build().expect("a test compiles these patterns")
}
