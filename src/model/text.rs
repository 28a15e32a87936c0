//! Text from outside, made safe to show.

/// Short enough for a message, and with nothing that a terminal would act on.
pub fn printable(line: &str) -> String {
    const LONGEST: usize = 400;
    let text = line.chars().map(|c| if c.is_control() { ' ' } else { c }).take(LONGEST);
    text.collect::<String>().trim_end().to_owned()
}
