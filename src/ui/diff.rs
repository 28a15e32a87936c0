//! Shows how two wheels differ.

use super::output::result;
use crate::model::text::printable;
use crate::wheel::diff::{Difference, FileDifference};

const MOST_SHOWN: usize = 20;

pub fn print(difference: &Difference) {
    if difference.same {
        return result("the wheels are the same bytes");
    }
    print_list("only in the first", &difference.only_in_first);
    print_list("only in the second", &difference.only_in_second);
    print_list("files that differ", &difference.files.iter().map(describe).collect::<Vec<_>>());
    print_list("the records differ", &difference.record);
    for (index, cause) in difference.causes.iter().enumerate() {
        let label = if index == 0 { "likely cause" } else { "also" };
        result(format_args!("{label}: {}\n  {}", cause.title(), printable(&cause.evidence)));
    }
}

fn describe(file: &FileDifference) -> String {
    if file.sections.is_empty() { file.path.clone() } else { format!("{}, in {}", file.path, file.sections.join(" ")) }
}

pub fn print_list(title: &str, lines: &[String]) {
    if !lines.is_empty() {
        result(format_args!("{title}:"));
    }
    for line in lines.iter().take(MOST_SHOWN) {
        result(format_args!("  {}", printable(line)));
    }
    if lines.len() > MOST_SHOWN {
        result(format_args!("  and {} more, which --json lists", lines.len() - MOST_SHOWN));
    }
}
