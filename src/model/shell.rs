//! Quoting for POSIX shells.

/// Makes `text` one word that a shell takes literally.
pub fn quote(text: impl AsRef<str>) -> String {
    let text = text.as_ref();
    // shlex would also quote `=` and `,`, which turns most compiler and CMake options into noise.
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "+,-./:=@_".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

pub fn join<W: AsRef<str>>(words: impl IntoIterator<Item = W>) -> String {
    words.into_iter().map(quote).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_shell_reads_back_the_words(words in prop::collection::vec("[ -~\n\té]{0,8}", 0..4)) {
            prop_assert_eq!(shlex::split(&join(&words)), Some(words));
        }
    }
}
