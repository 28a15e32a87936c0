//! Placeholders for what differs from one host or user to the next, so that a record holds none of it.

use super::shell;

pub const WORK: &str = "<wheelkiln:work>";
pub const TOOLKIT: &str = "<wheelkiln:toolkit>";
const HOME: &str = "<wheelkiln:home>";
const USER: &str = "<wheelkiln:user>";

/// What the placeholders stand for here.
#[derive(Clone, Default)]
pub struct Places {
    pub work: String,
    pub toolkit: String,
    pub home: Option<String>,
    pub user: Option<String>,
}

impl Places {
    /// In shell code, templates leave the folders' placeholders outside any quotes.
    pub fn fill(&self, text: &str, is_shell: bool) -> String {
        let word = |path: &String| if is_shell { shell::quote(path) } else { path.clone() };
        text.replace(WORK, &word(&self.work))
            .replace(TOOLKIT, &word(&self.toolkit))
            .replace(HOME, self.home.as_deref().unwrap_or("/nonexistent"))
            .replace(USER, self.user.as_deref().unwrap_or("nobody"))
    }

    /// Replaces the home folder, and the user's name where it is a folder in a full path.
    pub fn hide(&self, text: &str) -> String {
        let mut text = text.to_owned();
        if let Some(home) = &self.home {
            let starts_path =
                |before: &str| matches!(before, "" | "file://") || (before.starts_with('-') && !before.contains('/'));
            text = replace_folder(&text, home, HOME, starts_path);
        }
        if let Some(user) = &self.user {
            // The system's own folders are the same for everyone, whatever a user is called.
            let is_in_path = |before: &str| {
                let path = if before.starts_with('-') { before.trim_start_matches(|c| c != '/') } else { before };
                path.starts_with('/') && !path.starts_with("/opt") && !path.starts_with("/usr")
            };
            text = replace_folder(&text, &format!("/{user}"), &format!("/{USER}"), is_in_path);
        }
        text
    }
}

/// `may_follow` is given the part of the word that comes before a match.
fn replace_folder(text: &str, folder: &str, placeholder: &str, may_follow: impl Fn(&str) -> bool) -> String {
    let (mut result, mut copied) = (String::new(), 0);
    for (start, _) in text.match_indices(folder) {
        let end = start + folder.len();
        let word =
            text[..start].rsplit([' ', '\n', '=', ',', ';', '(', '<', '>', '"', '\'']).next().unwrap_or_default();
        let before = if word.contains("://") { word } else { word.rsplit(':').next().unwrap_or(word) };
        let follows_placeholder =
            [WORK, TOOLKIT, HOME].iter().any(|known| text[..start - word.len()].ends_with(known)) && before == word;
        if may_follow(before) && !follows_placeholder && !text[end..].starts_with(super::component::fits_name) {
            result.extend([&text[copied..start], placeholder]);
            copied = end;
        }
    }
    result + &text[copied..]
}

/// Quotes `text` as one word, but for the folders' placeholders, which are quoted as they are filled in.
pub fn quote_around(text: &str) -> String {
    let Some((placeholder, (before, after))) =
        [WORK, TOOLKIT].into_iter().find_map(|placeholder| Some((placeholder, text.split_once(placeholder)?)))
    else {
        return shell::quote(text);
    };
    let part = |text: &str| if text.is_empty() { String::new() } else { quote_around(text) };
    format!("{}{placeholder}{}", part(before), part(after))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn places() -> Places {
        Places { work: "/a b".into(), toolkit: "/t".into(), home: Some("/home/ann".into()), user: Some("ann".into()) }
    }

    #[test]
    fn hides_only_whole_folders_and_restores_them() {
        for (text, hidden) in [
            ("-I/home/ann/x:/home/ann", "-I<wheelkiln:home>/x:<wheelkiln:home>"),
            ("file:///home/ann/repo", "file://<wheelkiln:home>/repo"),
            ("A=/scratch/ann/lib", "A=/scratch/<wheelkiln:user>/lib"),
            ("pkg/home/ann/f /opt/ann/lib", "pkg/home/ann/f /opt/ann/lib"),
            ("/home/anna https://host/ann/repo", "/home/anna https://host/ann/repo"),
        ] {
            assert_eq!(places().hide(text), hidden);
            assert_eq!(places().fill(hidden, false), text);
        }
    }

    #[test]
    fn a_folder_in_shell_code_stays_in_its_word() {
        let word = places().fill(&quote_around(&format!("it's {WORK}/x {TOOLKIT}")), true);
        assert_eq!(shlex::split(&word).unwrap(), ["it's /a b/x /t"]);
    }
}
