//! Words a rule's advice so that it agrees with the facts in the log.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::subject::Subject;

pub type Facts = BTreeSet<&'static str>;

/// `[if FACT: text]` or `[unless FACT: text]`, with the space before it.
static CLAUSE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)( ?)\[(if|unless) ([\w.-]+): ((?u:[^\]])*)\]").expect("this pattern is valid"));

pub fn of(template: &str, facts: &Facts, subject: Option<&Subject>) -> String {
    let choose = |found: &Captures| {
        let holds = facts.contains(&found[3]) == (&found[2] == "if");
        if holds { [&found[1], &found[4]].concat() } else { String::new() }
    };
    let text = CLAUSE.replace_all(template, choose);
    subject.map_or_else(|| text.trim().replace("{name}", "this name"), |subject| subject.fill_in(text.trim()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::rules::TABLE;

    #[test]
    fn every_fact_that_a_rule_names_is_in_the_table() {
        let in_advice = |advice: &'static str| CLAUSE.captures_iter(advice).map(|found| found[3].to_owned());
        let named: BTreeSet<_> =
            TABLE.rules.iter().flat_map(|rule| in_advice(&rule.advice).chain(rule.without.clone())).collect();
        assert_eq!(named, TABLE.facts.keys().cloned().collect());
    }

    #[test]
    fn a_clause_stays_only_if_its_fact_says_so() {
        let template = "It failed. [unless set: Set it.] [if set: It is set.] Look at {name}.";
        assert_eq!(of(template, &Facts::new(), None), "It failed. Set it. Look at this name.");
        assert_eq!(of(template, &["set"].into(), None), "It failed. It is set. Look at this name.");
    }
}
