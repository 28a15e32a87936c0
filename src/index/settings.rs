//! The site's pip settings, which uv and wheelkiln's own downloads must follow too.

use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};
use configparser::ini::Ini;

use crate::model::env::Variables;
use crate::model::requirement::{self, Line, file_url_path};
use crate::sys::env;

const DEFAULT_INDEX: &str = "https://pypi.org/simple";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// pip's options, and uv's variables for them.
const FOR_UV: &[(&str, &str)] = &[
    ("index-url", "UV_INDEX_URL"),
    ("extra-index-url", "UV_EXTRA_INDEX_URL"),
    ("trusted-host", "UV_INSECURE_HOST"),
    ("cert", "SSL_CERT_FILE"),
    ("client-cert", "SSL_CLIENT_CERT"),
    ("proxy", "ALL_PROXY"),
];

/// Values may hold credentials, so this has no `Debug` and is no part of a plan.
#[derive(Clone, Default)]
pub struct PipSettings {
    options: Variables,
    shell: Variables,
}

impl PipSettings {
    pub fn read(shell: &Variables) -> Self {
        let files = config_files(shell).into_iter().filter_map(|path| std::fs::read_to_string(path).ok());
        Self::from_texts(files, shell)
    }

    /// Later files win, `[install]` wins over `[global]`, and `PIP_*` variables over all.
    fn from_texts(texts: impl Iterator<Item = String>, shell: &Variables) -> Self {
        let mut parser = Ini::new();
        parser.set_multiline(true);
        parser.set_inline_comment_symbols(Some(&[]));
        let files: Vec<_> = texts.filter_map(|text| parser.read(text).ok()).collect();
        let sections =
            ["global", "install"].into_iter().flat_map(|name| files.iter().filter_map(move |file| file.get(name)));
        let from_files = sections.flatten().filter_map(|(key, value)| Some((key.as_str(), value.as_ref()?)));
        let from_shell = shell.iter().filter_map(|(name, value)| Some((name.strip_prefix("PIP_")?, value)));
        let options = from_files
            .chain(from_shell)
            .filter(|(_, value)| !value.trim().is_empty())
            .map(|(key, value)| (key.to_lowercase().replace('_', "-"), value.clone()));
        Self { options: options.collect(), shell: shell.clone() }
    }

    /// The options under their names, to be searched for secrets.
    pub fn options(&self) -> &Variables {
        &self.options
    }

    /// How long a server may be silent before a download is tried again.
    pub fn timeout(&self) -> Duration {
        let given = ["timeout", "default-timeout"].iter().find_map(|name| self.options.get(*name)?.parse::<f64>().ok());
        given.filter(|seconds| (1.0..=3600.0).contains(seconds)).map_or(DEFAULT_TIMEOUT, Duration::from_secs_f64)
    }

    pub fn no_index(&self) -> bool {
        self.options
            .get("no-index")
            .is_some_and(|value| matches!(value.to_lowercase().as_str(), "1" | "true" | "yes" | "on"))
    }

    /// What an installer needs on top of the shell's variables: these settings under uv's names, except where
    /// the user has set those, and folders of links that do not depend on where it runs.
    pub fn for_installers(&self) -> Variables {
        let links = self.links();
        let joined = |option| self.list(option).collect::<Vec<_>>().join(" ");
        let mut variables: Variables = FOR_UV.iter().map(|(option, name)| ((*name).into(), joined(option))).collect();
        variables.insert("UV_FIND_LINKS".into(), links.join(","));
        variables.retain(|name, _| !self.shell.contains_key(name));
        // pip splits this value at spaces.
        let as_word = |link: &String| {
            if link.contains(' ') { format!("file://{}", link.replace(' ', "%20")) } else { link.clone() }
        };
        variables.insert("PIP_FIND_LINKS".into(), links.iter().map(as_word).collect::<Vec<_>>().join(" "));
        variables.retain(|_, value| !value.is_empty());
        variables
    }

    /// The lines of the site's constraints files, with the files that they name by their full paths.
    pub fn constraints(&self) -> Vec<String> {
        let lines = |file: &str| -> Vec<String> {
            let Some((text, path)) = local_path(file).and_then(|path| Some((std::fs::read(&path).ok()?, path))) else {
                // The installer fetches it, or reports that it is missing.
                return vec![format!("-c {file}")];
            };
            let anchored = |line: String| match Line::parse(&line) {
                Line::File { option, path: inner } => format!("{option} {}", path.with_file_name(inner)),
                _ => line,
            };
            requirement::lines(&text).into_iter().map(anchored).collect()
        };
        self.constraint_files().flat_map(lines).collect()
    }

    /// The files and folders of this host that decide what an installer takes.
    pub fn local_files(&self) -> Vec<Utf8PathBuf> {
        self.constraint_files().chain(self.list("find-links")).filter_map(local_path).collect()
    }

    fn constraint_files(&self) -> impl Iterator<Item = &str> {
        self.list("constraint")
            .chain(self.shell.get("UV_CONSTRAINT").into_iter().flat_map(|files| files.split_whitespace()))
    }

    /// The `find-links`, without the folders that do not exist. pip ignores those, but uv fails.
    fn links(&self) -> Vec<String> {
        let folder = |link: &str| Utf8Path::new(link).canonicalize_utf8().ok().map(String::from);
        self.list("find-links")
            .filter_map(|link| if link.contains("://") { Some(link.into()) } else { folder(link) })
            .collect()
    }

    /// The pages and folders that may list a project's files. `first` is an index that comes before the site's.
    pub fn listings(&self, project: &str, first: Option<&str>) -> Vec<String> {
        let from_uv =
            ["UV_DEFAULT_INDEX", "UV_INDEX_URL"].iter().find_map(|name| self.shell.get(*name).map(String::as_str));
        let main = self.list("index-url").next().or(from_uv).unwrap_or(DEFAULT_INDEX);
        let page = |index: &str| format!("{}/{project}/", index.trim_end_matches('/'));
        let mut places: Vec<_> =
            first.map(page).into_iter().chain(self.list("find-links").map(str::to_owned)).collect();
        if !self.no_index() {
            places.extend([main].into_iter().chain(self.list("extra-index-url")).map(page));
        }
        places
    }

    fn list(&self, option: &str) -> impl Iterator<Item = &str> {
        self.options.get(option).into_iter().flat_map(|values| values.split_whitespace())
    }
}

fn local_path(place: &str) -> Option<Utf8PathBuf> {
    file_url_path(place).unwrap_or_else(|| place.into()).canonicalize_utf8().ok()
}

/// pip's configuration files, in the order in which pip reads them.
fn config_files(shell: &Variables) -> Vec<Utf8PathBuf> {
    let chosen = shell.get("PIP_CONFIG_FILE").map(Utf8PathBuf::from);
    if chosen.as_ref().is_some_and(|path| path == "/dev/null") {
        return Vec::new();
    }
    let system = shell.get("XDG_CONFIG_DIRS").map_or("/etc/xdg", String::as_str).split(':');
    let mut files: Vec<Utf8PathBuf> = system.map(|folder| format!("{folder}/pip/pip.conf").into()).collect();
    files.push("/etc/pip.conf".into());
    if !chosen.as_ref().is_some_and(|path| path.exists()) {
        files.extend(shell.get("HOME").map(|home| format!("{home}/.pip/pip.conf").into()));
        files.extend(env::xdg_folder("XDG_CONFIG_HOME", ".config").map(|folder| folder.join("pip/pip.conf")));
    }
    files.extend(chosen);
    files
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pips_settings_reach_uv_unless_uv_has_its_own() {
        let texts = [
            "[global]\nindex-url = https://system\ncert = /a.pem\n[install]\ntrusted-host = one\n",
            "[global]\nindex_url = https://u:p#w@user\ntrusted-host = two\nextra-index-url =\n  https://x\n  https://y\n",
        ];
        let shell = [("PIP_FIND_LINKS", "/ /absent https://z"), ("SSL_CERT_FILE", "/b.pem")];
        let shell = shell.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
        let for_uv = PipSettings::from_texts(texts.into_iter().map(str::to_owned), &shell).for_installers();
        let expected = [
            ("PIP_FIND_LINKS", "/ https://z"),
            ("UV_EXTRA_INDEX_URL", "https://x https://y"),
            ("UV_FIND_LINKS", "/,https://z"),
            ("UV_INDEX_URL", "https://u:p#w@user"),
            ("UV_INSECURE_HOST", "one"),
        ];
        assert_eq!(for_uv.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect::<Vec<_>>(), expected);
    }
}
