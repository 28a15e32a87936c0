//! Finds the cause of a failure in any build log, in one pass and in constant memory.
//!
//! [`matcher`] tells which of the [`rules`]' patterns each [`line`] matches. Most diagnostics have a common shape, such
//! as "this header is missing", and their [`subject`] decides which rule owns them. [`scan`] keeps each rule's first
//! line, and ranks them at the end. The facts that the log shows then decide on the wording of the [`advice`].

mod advice;
mod back_end;
mod batches;
mod cause;
mod line;
mod matcher;
mod remedy;
mod rules;
mod scan;
mod subject;

use std::io::{self, BufRead};

pub use self::back_end::BackEndWatch;
pub use self::cause::{Cause, Diagnosis};
use self::scan::Scan;
pub use self::scan::Success;

pub fn read(log: impl BufRead) -> io::Result<Diagnosis> {
    read_with(log, Success::Counts)
}

pub fn read_with(log: impl BufRead, success: Success) -> io::Result<Diagnosis> {
    let mut scan = Scan::new(success);
    batches::each_line(log, |line, meanings| scan.take(line, meanings))?;
    Ok(scan.finish())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_cause_is_found_at_its_line_among_any_bytes(
            before in prop::collection::vec(prop::sample::select(b"\n\n\r\x1b[0m \xff\xe2#1:a".to_vec()), 0..300),
            after in prop::collection::vec(any::<u8>(), 0..300),
        ) {
            let cause = b"c++: \x1b[01;31mfatal error: \x1b[mKilled signal terminated program cc1plus";
            let found = read(&[&before[..], b"\n", cause, b"\r\n", &after].concat()[..]).unwrap().causes;
            prop_assert_eq!(found[0].kind, "oom");
            prop_assert_eq!(found[0].line_number, before.split(|byte| *byte == b'\n').count() as u64 + 1);
            prop_assert_eq!(&found[0].line, "c++: fatal error: Killed signal terminated program cc1plus");
        }
    }

    /// Every line of every sample.
    fn sample_lines() -> Vec<String> {
        let files = glob::glob(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/failures/*")).unwrap().flatten();
        let logs = files.filter(|path| path.extension().is_some_and(|ending| ending == "log" || ending == "txt"));
        let texts = logs.map(|path| std::fs::read_to_string(path).unwrap().replace("\\n", "\n"));
        let log_of = |line: &str| line.split_once('\t').map_or(line, |(_, log)| log).to_owned();
        texts.flat_map(|text| text.lines().map(log_of).collect::<Vec<_>>()).collect()
    }

    #[test]
    fn every_pattern_and_every_list_of_names_has_a_sample() {
        let (lines, table) = (sample_lines(), &*rules::TABLE);
        let of_rules = table.rules.iter().flat_map(|rule| [&rule.patterns, &rule.except, &rule.with]);
        let patterns = [&table.ignore, &table.success, &table.recovery]
            .into_iter()
            .chain(table.shapes.values())
            .chain(table.facts.values())
            .chain(of_rules);
        let mut unreached = Vec::new();
        for pattern in patterns.flatten() {
            let matcher = rules::compile(std::slice::from_ref(pattern));
            unreached.extend((!lines.iter().any(|line| matcher.is_match(line.as_bytes()))).then(|| pattern.0.clone()));
        }
        for shape in table.shapes.keys() {
            let subjects = lines.iter().filter_map(|line| subject::Subject::read(*shape, line.as_bytes()));
            let reached: Vec<_> = subjects.flat_map(|subject| subject.owners().collect::<Vec<_>>()).collect();
            let owners = table
                .rules
                .iter()
                .enumerate()
                .filter(|(index, rule)| rule.owns.contains_key(shape) && !reached.contains(index));
            unreached.extend(owners.map(|(_, rule)| format!("{}: {shape:?}", rule.kind)));
        }
        assert!(!lines.is_empty() && unreached.is_empty(), "{unreached:#?}");
    }
}
