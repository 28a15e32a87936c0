//! Tells a compiler that was killed from a compiler that found an error.

use std::io::Write;

use crate::error::Error;
use crate::sys::process::Captured;

/// How a compiler's driver says that a program below it was killed, or could get no memory.
const SIGNS: &[&str] = &[
    "Killed signal terminated program",
    "Terminated signal terminated program",
    "Killed (program",
    "unable to execute command: Killed",
    "unable to execute command: Terminated",
    "died due to signal 9",
    "died due to signal 15",
    "terminated with signal 9",
    "terminated with signal 15",
    "out of memory",
    "memory exhausted",
    "Cannot allocate memory",
];
const KILL: u8 = 128 + 9;
const TERM: u8 = 128 + 15;
/// ccache exits with this status after any signal. nvcc uses it for errors too.
const ANY_SIGNAL: u8 = 255;

pub fn was_killed(status: u8, messages: &str) -> bool {
    // A message about the source, and the source that it quotes, can hold any words.
    let is_about_source = |line: &str| {
        let has_place = line.split([':', '(', ')']).any(|part| part.parse::<u32>().is_ok());
        has_place || line.starts_with(' ')
    };
    let tells = |line: &str| matches!(line, "Killed" | "Terminated") || SIGNS.iter().any(|sign| line.contains(sign));
    match status {
        0 => false,
        KILL | TERM => true,
        ANY_SIGNAL if !messages.contains("error") => true,
        _ => messages.lines().any(|line| tells(line) && !is_about_source(line)),
    }
}

/// Whether a failed compile says nothing of its source. Trying it another way then would make the output nondeterministic.
pub fn is_accident(answer: &Captured) -> bool {
    (129..ANY_SIGNAL).contains(&answer.status)
        || was_killed(answer.status, &answer.stderr)
        || Error::of_full_disk(&answer.stderr).is_some()
}

/// The first error of a try that another one replaces. Tools that read the log look for "error: ", so that is left out.
pub fn cause(answer: &Captured) -> String {
    answer.stderr.lines().find(|line| line.contains("error")).unwrap_or_default().replace("error: ", "")
}

/// Writes a compiler's messages where the compiler would have, and returns its status.
pub fn pass_on(answer: &Captured) -> u8 {
    if !answer.stderr.is_empty() {
        let _ = writeln!(std::io::stderr(), "{}", answer.stderr);
    }
    answer.status
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_tools_own_words_count() {
        let killed = [
            "g++: fatal error: Killed signal terminated program cc1plus\ncompilation terminated.",
            "clang: error: unable to execute command: Killed",
            "nvcc error   : 'cicc' died due to signal 9 (Kill signal)",
            "collect2: fatal error: ld terminated with signal 9 [Killed]",
            "cc1plus: out of memory allocating 65536 bytes after a total of 1 bytes",
            "Killed",
        ];
        let failed = [
            "a.c:1:2: error: #error out of memory\n    1 | #error out of memory",
            "a.cu(7): error: \"out of memory\"",
            "g++: internal compiler error: Segmentation fault signal terminated program cc1plus",
        ];
        assert!(killed.iter().all(|text| was_killed(1, text) && !was_killed(0, text)));
        assert!(failed.iter().all(|text| !was_killed(1, text)));
        assert!(was_killed(137, "") && was_killed(255, "") && !was_killed(255, "ptxas error   : too much shared data"));
    }
}
