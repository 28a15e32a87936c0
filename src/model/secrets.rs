//! Finds tokens and passwords among a run's settings, to keep them out of records and logs.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use super::digest::Digest;
use super::env::{Origin, Variable, Variables, is_name};
use super::input::Inputs;
use super::shell;

const NAME_PARTS: &[&str] = &[
    "TOKEN",
    "PASSWORD",
    "PASSWD",
    "SECRET",
    "KEY",
    "APIKEY",
    "SIGNATURE",
    "CREDENTIAL",
    "CREDENTIALS",
    "CREDS",
    "COOKIE",
    "AUTHORIZATION",
];
/// These are too common to count anywhere but at the end of a longer name.
const LAST_WORDS: &[&str] = &["PAT", "AUTH", "PASS", "PASSPHRASE", "PWD"];
/// These count at the end of a word too, as in `PGPASSWORD`.
const ENDINGS: &[&str] = &["PASSWORD", "SECRET", "TOKEN"];
/// A value that starts like this is a secret under any name.
const SECRET_STARTS: &[&str] = &["Bearer ", "Basic ", "ghp_", "ghs_", "github_pat_", "glpat-", "pypi-AgE"];
/// In an option, a `KEY` after one of these words is that of a table, and no secret.
const TABLE_KEYS: &[&str] = &["CACHE", "SORT", "HASH", "MAP", "PRIMARY", "FOREIGN", "DISPATCH", "LOOKUP", "INDEX"];
/// Replaces a secret in a record.
pub const PLACEHOLDER: &str = "<wheelkiln:secret>";
/// A shorter value is not masked, since it would also be found in ordinary text.
const SHORTEST: usize = 8;

/// The values to hide, each with its setting's name. This type has no `Debug`, so that they cannot be printed by accident.
#[derive(Clone, Default)]
pub struct Secrets(BTreeMap<String, Option<String>>);

impl Secrets {
    pub fn among<'a>(settings: impl IntoIterator<Item = (&'a String, &'a String)>) -> Self {
        let mut found = BTreeMap::new();
        for (name, value) in settings {
            if is_secret(name, value) && !is_path(value) {
                found.insert(value.clone(), Some(name.clone()));
            }
            // An option may define one, as in `-DAPI_TOKEN=VALUE`.
            for (inner, value) in value.split_whitespace().filter_map(|word| word.split_once('=')) {
                let value = value.trim_matches(['"', '\'', '\\']);
                // CMake lets a type follow the name.
                let inner = inner.split(':').next().unwrap_or(inner);
                let inner = inner.strip_prefix("-D").unwrap_or(inner);
                if is_secret(inner, value) && !is_table_key(inner) && !is_path(value) && !value.starts_with('$') {
                    found.entry(value.to_owned()).or_default();
                }
            }
            for password in credentials(value).filter_map(|range| value[range].rsplit(':').next()) {
                found.entry(password.to_owned()).or_default();
            }
        }
        found.retain(|secret, _| secret.len() >= SHORTEST);
        Self(found)
    }

    /// The secrets among a command line's `NAME=VALUE` and `--option=NAME=VALUE` words, and among `exported`.
    pub fn in_arguments(words: &[String], exported: &Variables) -> Self {
        let mut given: Variables =
            words.iter().filter_map(|word| setting_in(word)).map(|(name, value)| (name.into(), value.into())).collect();
        // A signed URL has its secret somewhere in its query, under any name.
        let queries =
            words.iter().filter_map(|word| word.split_once("://")?.1.split_once('?')?.1.split(['#', ' ']).next());
        given
            .extend(queries.zip(1..).map(|(query, number)| (format!("WHEELKILN_SECRET_QUERY_{number}"), query.into())));
        Self::among(exported.iter().chain(&given))
    }

    /// Replaces the secrets, and the credentials in any URL, with stars. The text keeps its length.
    pub fn mask(&self, text: &str) -> String {
        let mut masked = text.to_owned();
        for range in self.ranges(text) {
            masked.replace_range(range.clone(), &"*".repeat(range.len()));
        }
        masked
    }

    /// Whether a variable must stay out of files. Only what a user gave is searched, since a secret may be a common word.
    pub fn withholds(&self, name: &str, Variable { value, origin }: &Variable) -> bool {
        let is_given = matches!(origin, Origin::Profile | Origin::Component | Origin::CommandLine);
        is_secret(name, value) || (is_given && !self.ranges(value).is_empty())
    }

    /// Replaces each value that holds a secret with its digest, which still tells whether it has changed.
    pub fn conceal(&self, mut values: Inputs) -> Inputs {
        for value in values.values_mut().filter(|value| !self.ranges(value).is_empty()) {
            *value = Digest::of(&value).to_string();
        }
        values
    }

    /// Quotes a word for a shell, with a variable in place of each secret. `needed` gathers those variables.
    pub fn quote(&self, word: &str, needed: &mut Variables) -> String {
        let setting = setting_in(word).filter(|(name, value)| is_secret(name, value));
        let whole = setting.map(|(_, value)| word.len() - value.len()..word.len());
        let (mut parts, mut done) = (Vec::new(), 0);
        for range in whole.map_or_else(|| self.ranges(word), |range| vec![range]) {
            if range.start < done {
                done = done.max(range.end);
                continue;
            }
            let secret = &word[range.clone()];
            let known = setting.map(|(name, _)| name).or(self.0.get(secret).and_then(Option::as_deref));
            let name = (known.filter(|name| is_name(name)).map(str::to_owned).into_iter())
                .chain((1..=needed.len() + 1).map(|number| format!("WHEELKILN_SECRET_{number}")))
                .find(|name| needed.get(name).is_none_or(|value| value == secret))
                .expect("there are more names than variables");
            parts.extend([shell::quote(&word[done..range.start]), format!("\"${{{name}:?}}\"")]);
            needed.insert(name, secret.to_owned());
            done = range.end;
        }
        parts.push(shell::quote(&word[done..]));
        parts.retain(|part| part != "''" || word.is_empty());
        parts.concat()
    }

    /// Replaces the secrets alone, and leaves URLs as they are.
    pub fn replace(&self, text: &str) -> String {
        self.0.keys().fold(text.to_owned(), |text, secret| text.replace(secret, PLACEHOLDER))
    }

    /// Where the secrets are, from the text's start on. Of those that start at the same place, the longest is first.
    fn ranges(&self, text: &str) -> Vec<Range<usize>> {
        let known = self.0.keys().flat_map(|secret| text.match_indices(secret).map(|(at, _)| at..at + secret.len()));
        let mut ranges: Vec<_> = known.chain(credentials(text)).chain(in_queries(text)).collect();
        ranges.sort_by_key(|range| (range.start, Reverse(range.end)));
        ranges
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
        self.replace(&text)
    }
}

pub fn is_secret_name(name: &str) -> bool {
    let upper = name.to_uppercase();
    let has_last_word = upper.rsplit_once(['_', '-']).is_some_and(|(_, last)| LAST_WORDS.contains(&last));
    name.split(['_', '-']).any(is_secret_word) || has_last_word || ENDINGS.iter().any(|ending| upper.ends_with(ending))
}

/// `MAX_TOKEN_LEN=128` and `USE_KEY_CACHE=ON` are plain settings, but `PIN_KEY=1234` is a secret.
pub fn is_secret(name: &str, value: &str) -> bool {
    let is_number = value.len() < SHORTEST && value.parse::<f64>().is_ok();
    let is_switch = ["on", "off", "true", "false", "yes", "no", "0", "1", ""].contains(&value.to_lowercase().as_str());
    let ends_in_secret_word = name.rsplit(['_', '-']).next().is_some_and(is_secret_word);
    (is_secret_name(name) && !is_switch && (!is_number || ends_in_secret_word))
        || SECRET_STARTS.iter().any(|start| value.starts_with(start))
}

fn is_table_key(name: &str) -> bool {
    let mut words = name.rsplit(['_', '-']).map(str::to_uppercase);
    words.next().is_some_and(|last| last == "KEY")
        && words.next().is_some_and(|kind| TABLE_KEYS.contains(&kind.as_str()))
}

/// A variable such as `SSL_KEY` may only name a secret's file. A secret in base64 can start with a slash too, but it is
/// long, mixes the cases, and has no dot, dash or underscore.
fn is_path(value: &str) -> bool {
    let has = |is_kind: fn(&char) -> bool| value.chars().any(|c| is_kind(&c));
    let is_base64 = value.len() >= 20
        && value.chars().all(|c| c.is_ascii_alphanumeric() || "/+=".contains(c))
        && has(char::is_ascii_uppercase)
        && has(char::is_ascii_lowercase);
    value.starts_with('/') && !is_base64
}

fn is_secret_word(word: &str) -> bool {
    NAME_PARTS.iter().any(|known| known.eq_ignore_ascii_case(word))
}

fn setting_in(word: &str) -> Option<(&str, &str)> {
    let setting = if word.starts_with("--") { word.split_once('=')?.1 } else { word };
    setting.split_once('=').filter(|(name, _)| name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)))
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
