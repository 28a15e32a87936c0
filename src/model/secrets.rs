//! Finds tokens and passwords among a run's settings, to keep them out of records and logs.

use std::ops::Range;

const NAME_PARTS: &[&str] =
    &["TOKEN", "PASSWORD", "PASSWD", "SECRET", "KEY", "APIKEY", "SIGNATURE", "CREDENTIAL", "CREDENTIALS"];
/// Replaces a secret in a record.
pub const PLACEHOLDER: &str = "<wheelkiln:secret>";
/// A shorter value is not masked, since it would also be found in ordinary text.
const SHORTEST: usize = 8;

/// The values to hide. This type has no `Debug`, so that they cannot be printed by accident.
#[derive(Clone, Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    pub fn among<'a>(settings: impl IntoIterator<Item = (&'a String, &'a String)>) -> Self {
        let mut found = Vec::new();
        for (name, value) in settings {
            if is_secret_name(name) && !value.starts_with('/') {
                found.push(value.as_str());
            }
            for range in credentials(value) {
                found.extend(value[range].rsplit(':').next());
            }
        }
        Self(found.into_iter().filter(|secret| secret.len() >= SHORTEST).map(str::to_owned).collect())
    }

    /// Replaces the secrets, and the credentials in any URL, with stars. The text keeps its length.
    pub fn mask(&self, text: &str) -> String {
        let known = self.0.iter().flat_map(|secret| text.match_indices(secret).map(|(at, _)| at..at + secret.len()));
        let mut masked = text.to_owned();
        for range in known.chain(credentials(text)).chain(in_queries(text)) {
            masked.replace_range(range.clone(), &"*".repeat(range.len()));
        }
        masked
    }

    /// Leaves URLs in a form that works without their credentials.
    pub fn remove(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for range in credentials(&text).collect::<Vec<_>>().into_iter().rev() {
            // The `@` stays behind an ssh user.
            let is_whole = text[..range.start].ends_with("://");
            text.replace_range(range.start..range.end + usize::from(is_whole), "");
        }
        for range in in_queries(&text).collect::<Vec<_>>().into_iter().rev() {
            text.replace_range(range, PLACEHOLDER);
        }
        self.0.iter().fold(text, |text, secret| text.replace(secret, PLACEHOLDER))
    }
}

pub fn is_secret_name(name: &str) -> bool {
    name.split(['_', '-']).any(|part| NAME_PARTS.iter().any(|known| known.eq_ignore_ascii_case(part)))
}

/// What URLs have before the `@` of their host. An ssh user is part of the address.
fn credentials(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices("://").filter_map(|(end, _)| {
        let start = end + 3;
        let authority = text[start..].split(['/', '"', '\'', '\n', ' ']).next()?;
        let own = &authority[..authority.rfind('@')?];
        let user = if text[..end].ends_with("ssh") { own.find(':')? } else { 0 };
        Some(start + user..start + own.len())
    })
}

/// The values of a query's parameters with a secret's name.
fn in_queries(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices(['?', '&']).filter_map(|(mark, _)| {
        let (name, value) = text[mark + 1..].split(['?', '&', '#', '"', '\'', '\n', ' ']).next()?.split_once('=')?;
        let start = mark + name.len() + 2;
        (is_secret_name(name) && value.len() >= SHORTEST && !value.starts_with('$'))
            .then_some(start..start + value.len())
    })
}
