//! Finds the credentials that uv would send to an address. uv leaves them out of the URLs that it reports.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use url::Url;

use super::settings::PipSettings;
use super::uv_settings::Index;
use crate::sys::process::Process;

pub const HELP: &str = "give a user name and a password or token that it accepts, in its URL or in ~/.netrc";

struct Login {
    user: String,
    password: String,
}

/// The `Authorization` header for `address`, to which a request for `first` has led.
pub fn configured(settings: &PipSettings, address: &Url, first: &Url) -> Option<String> {
    let typed = [address, first].into_iter().filter(|url| url.origin() == address.origin()).find_map(in_url);
    let login = typed.or_else(|| of_index(settings, address));
    if login.as_ref().is_some_and(|login| !login.password.is_empty()) {
        return login.map(|login| login.header());
    }
    let fits = |found: &Login| login.as_ref().is_none_or(|login| login.user == found.user);
    of_netrc(settings, address).filter(fits).or(login).map(|login| login.header())
}

/// The header from what `uv auth login` or keyring has stored. Both are slow to ask, so they wait for a refusal.
pub fn stored(settings: &PipSettings, address: &Url) -> Option<String> {
    of_uv(address).or_else(|| of_keyring(settings, address).map(|login| login.header()))
}

impl Login {
    fn header(&self) -> String {
        format!("Basic {}", STANDARD.encode(format!("{}:{}", self.user, self.password)))
    }
}

fn in_url(url: &Url) -> Option<Login> {
    let decoded = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    let login = Login { user: decoded(url.username()), password: decoded(url.password().unwrap_or_default()) };
    (!login.user.is_empty() || !login.password.is_empty()).then_some(login)
}

/// The login of the index on the same server whose path has the most in common with the address.
fn of_index(settings: &PipSettings, address: &Url) -> Option<Login> {
    let named = |index: &Index| {
        let name = index.name.as_ref()?.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let [user, password] =
            ["USERNAME", "PASSWORD"].map(|part| settings.shell.get(&format!("UV_INDEX_{name}_{part}")));
        user.or(password)?;
        Some(Login { user: user.cloned().unwrap_or_default(), password: password.cloned().unwrap_or_default() })
    };
    let indexes =
        settings.indexes().into_iter().chain(settings.uv.indexes.clone()).map(|index| (named(&index), index.url));
    let places = indexes.chain(settings.links().into_iter().map(|link| (None, link)));
    let logins = places.filter_map(|(named, place)| {
        let url = Url::parse(&place).ok().filter(|url| url.origin() == address.origin())?;
        let shared =
            url.path().split('/').zip(address.path().split('/')).take_while(|(own, other)| own == other).count();
        Some((shared, named.or_else(|| in_url(&url))?))
    });
    logins.min_by_key(|(shared, _)| std::cmp::Reverse(*shared)).map(|(_, login)| login)
}

fn of_netrc(settings: &PipSettings, address: &Url) -> Option<Login> {
    let at_home = || Some(format!("{}/.netrc", settings.shell.get("HOME")?));
    let text = std::fs::read_to_string(settings.shell.get("NETRC").cloned().or_else(at_home)?).ok()?;
    in_netrc(&text, address.host_str()?)
}

fn in_netrc(text: &str, host: &str) -> Option<Login> {
    let pattern = regex::Regex::new(r#""((?:[^"\\]|\\.)*)"|[^ \t\r\n]+"#).ok()?;
    let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    let unquoted =
        |word: regex::Captures| word.get(1).map_or(word[0].to_owned(), |inner| inner.as_str().replace("\\\"", "\""));
    let mut words = lines.flat_map(|line| pattern.captures_iter(line)).map(unquoted);
    // The entry for every other machine has no name.
    let mut entries: Vec<(String, Login)> = Vec::new();
    let blank = || Login { user: String::new(), password: String::new() };
    while let Some(word) = words.next() {
        match (word.as_str(), entries.last_mut()) {
            ("machine", _) => entries.push((words.next()?, blank())),
            ("default", _) => entries.push((String::new(), blank())),
            ("login" | "user", Some((_, login))) => login.user = words.next()?,
            ("password", Some((_, login))) => login.password = words.next()?,
            _ => {}
        }
    }
    let place = [host, ""].iter().find_map(|name| entries.iter().rposition(|(machine, _)| machine == name))?;
    Some(entries.swap_remove(place).1)
}

fn of_uv(address: &Url) -> Option<String> {
    // The request goes by a variable, since other users can read a command line.
    let helper = Process::new("sh").args(["-c", r#"printf %s "$REQUEST" | uv auth helper --protocol=bazel get"#]);
    let answer = helper.env("REQUEST", serde_json::json!({ "uri": address.as_str() }).to_string()).probe()?;
    let answer: serde_json::Value = serde_json::from_str(&answer).ok()?;
    Some(answer["headers"]["Authorization"][0].as_str()?.to_owned())
}

/// keyring has a password under an index's URL or under its host, for the user that the index's URL names.
fn of_keyring(settings: &PipSettings, address: &Url) -> Option<Login> {
    settings.for_uv("UV_KEYRING_PROVIDER", "keyring-provider").filter(|provider| provider.starts_with("subprocess"))?;
    let user = in_url(address).or_else(|| of_index(settings, address))?.user;
    let indexes = settings.indexes().into_iter().filter_map(|index| Url::parse(&index.url).ok());
    let own = indexes.filter(|url| url.origin() == address.origin());
    let urls = own.map(|url| format!("{}{}", url.origin().ascii_serialization(), url.path()));
    let mut services = urls.chain([address[url::Position::BeforeHost..url::Position::AfterPort].to_owned()]);
    let password = services.find_map(|service| Process::new("keyring").args(["get", &service, &user]).probe())?;
    Some(Login { user, password })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_netrc_is_read_in_each_of_its_forms() {
        let text = "# machine a login no\r\ndefault login all password any\nmachine a\n  login me\n  password \"two words\"\n\
                    machine b login machine password it's#1";
        for (host, expected) in [("a", "me:two words"), ("b", "machine:it's#1"), ("c", "all:any")] {
            let login = super::in_netrc(text, host).unwrap();
            assert_eq!(format!("{}:{}", login.user, login.password), expected);
        }
    }
}
