//! Keeps a GPU compiler to the one core that its lease is for.

use std::ffi::OsString;

use crate::model::launch::Role;

/// Without these options the targets of a file are compiled one after the other, to the same result.
pub fn single(args: &[OsString], role: Role) -> Vec<OsString> {
    let is_nvcc = role == Role::Nvcc;
    let with_count: &[&str] =
        if is_nvcc { &["--threads=", "-t=", "-t"] } else { &["-parallel-jobs=", "--offload-jobs="] };
    let is_count = |text: &str| text.parse::<u32>().is_ok();
    let (mut kept, mut rest) = (Vec::new(), args.iter().peekable());
    while let Some(arg) = rest.next() {
        let text = arg.to_str().unwrap_or_default();
        let is_threads = with_count.iter().any(|option| text.strip_prefix(option).is_some_and(is_count))
            || (is_nvcc
                && matches!(text, "--threads" | "-t")
                && rest.next_if(|next| next.to_str().is_some_and(is_count)).is_some());
        if !is_threads {
            kept.push(arg.clone());
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_goes_and_nothing_else() {
        let left = |line: &str, role| single(&line.split(' ').map(OsString::from).collect::<Vec<_>>(), role);
        assert_eq!(left("--threads 4 -c -t8 --threads=0 -t 2 -time a.csv", Role::Nvcc), ["-c", "-time", "a.csv"]);
        assert_eq!(left("-parallel-jobs=4 --offload-jobs=2 -t 2", Role::Compiler), ["-t", "2"]);
    }
}
