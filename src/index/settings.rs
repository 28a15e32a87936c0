//! The user's pip settings, which uv and wheelkiln's own downloads must follow too, where uv has none of its own.

use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};
use configparser::ini::Ini;

use super::uv_settings::{Index, Level, UvSettings, is_on};
use crate::model::digest::Digest;
use crate::model::env::Variables;
use crate::model::requirement::{self, Line, file_url_path};
use crate::model::secrets::Secrets;
use crate::model::source::Url;
use crate::sys::process::Process;
use crate::sys::{env, files};

const DEFAULT_INDEX: &str = "https://pypi.org/simple";
/// Starts the constraints that `publish` writes for pip and uv.
pub const SITE_CONSTRAINTS_HEADING: &str = "# Written by wheelkiln publish.";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// pip's options, with uv's variable and key for each.
const FOR_UV: &[(&str, &str, &str)] = &[
    ("trusted-host", "UV_INSECURE_HOST", "allow-insecure-host"),
    ("client-cert", "SSL_CLIENT_CERT", ""),
    ("proxy", "ALL_PROXY", "https-proxy"),
    ("uploaded-prior-to", "UV_EXCLUDE_NEWER", "exclude-newer"),
];
/// These variables would send an installer to another environment than the one that it is told.
const FOREIGN: &[&str] =
    &["PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV", "PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_USER", "UV_PYTHON"];
/// The other options that say where packages come from.
const SOURCE_OPTIONS: &[&str] = &["index-url", "extra-index-url", "no-index", "pre", "cert", "keyring-provider"];

/// Values may hold credentials, so this has no `Debug` and is no part of a plan.
#[derive(Clone, Default)]
pub struct PipSettings {
    options: Variables,
    /// The options that a variable or the environment's own file has set.
    near: Vec<String>,
    pub(super) shell: Variables,
    pub(super) uv: UvSettings,
    /// The variables that stand for the options of a requirements file.
    given: Variables,
    more_constraints: Vec<String>,
}

/// What a requirements file or a project's lock says of where packages come from, and of their versions.
#[derive(Clone, Default)]
pub struct InstallerOptions {
    /// pip's options without their dashes, each with its value.
    pub options: Vec<(String, String)>,
    pub constraints: Vec<String>,
}

impl PipSettings {
    /// The settings of the installers of the environment at `root`, which may have a `pip.conf` of its own.
    pub fn of_environment(shell: &Variables, root: Option<&Utf8Path>) -> Self {
        let read = |(path, level)| Some((std::fs::read_to_string::<Utf8PathBuf>(path).ok()?, level));
        let texts = config_files(shell, root).into_iter().filter_map(read);
        Self { uv: UvSettings::read(shell), ..Self::from_texts(texts, shell) }
    }

    /// The same with `more` over them. As on pip's command line, a list is added to, and any other value is replaced.
    pub fn with(shell: &Variables, root: Option<&Utf8Path>, more: &InstallerOptions) -> Self {
        let (own, mut given) = (Self::of_environment(shell, root), Variables::new());
        for (option, value) in &more.options {
            let name = format!("PIP_{}", option.to_uppercase().replace('-', "_"));
            let (for_uv, separator): (&[_], _) = match option.as_str() {
                "index-url" => (&["UV_DEFAULT_INDEX", "UV_INDEX_URL"], None),
                "extra-index-url" => (&["UV_EXTRA_INDEX_URL"], Some(" ")),
                "trusted-host" => (&["UV_INSECURE_HOST"], Some(" ")),
                "find-links" => (&["UV_FIND_LINKS"], Some(",")),
                _ => (&[], None),
            };
            let for_uv =
                for_uv.iter().filter_map(|name| Some(((*name).to_owned(), shell.get(*name)?.clone(), separator)));
            let for_pip = (name, own.list(option).collect::<Vec<_>>().join(" "), separator.map(|_| " "));
            for (name, before, separator) in for_uv.chain([for_pip]) {
                let list = given.entry(name).or_insert(before);
                *list = separator
                    .filter(|_| !list.is_empty())
                    .map_or(value.clone(), |separator| [list, separator, value].concat());
            }
        }
        let shell = shell.clone().into_iter().chain(given.clone()).collect();
        let settings = if given.is_empty() { own } else { Self::of_environment(&shell, root) };
        Self { given, more_constraints: more.constraints.clone(), ..settings }
    }

    /// Later files win, `[install]` wins over `[global]`, and `PIP_*` variables over all.
    fn from_texts(texts: impl Iterator<Item = (String, Level)>, shell: &Variables) -> Self {
        let mut parser = Ini::new();
        parser.set_multiline(true);
        parser.set_inline_comment_symbols(Some(&[]));
        let files: Vec<_> = texts.filter_map(|(text, level)| Some((parser.read(text).ok()?, level))).collect();
        let mut settings = Self { shell: shell.clone(), ..Self::default() };
        for section in ["global", "install"] {
            for (file, level) in &files {
                for (key, value) in file.get(section).into_iter().flatten() {
                    settings.set(key, value.as_deref().unwrap_or_default(), *level);
                }
            }
        }
        for (key, value) in shell.iter().filter_map(|(name, value)| Some((name.strip_prefix("PIP_")?, value))) {
            settings.set(key, value, Level::PipEnvironment);
        }
        settings
    }

    fn set(&mut self, key: &str, value: &str, level: Level) {
        let key = key.to_lowercase().replace('_', "-");
        if !value.trim().is_empty() {
            self.near.extend((level == Level::PipEnvironment).then(|| key.clone()));
            self.options.insert(key, value.to_owned());
        }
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
        self.is_on("no-index") && !self.is_outranked("no-index", true)
    }

    /// Makes pip or uv follow these settings.
    pub fn apply(&self, installer: Process) -> Process {
        installer.without(FOREIGN).envs(&self.given).envs(&self.for_installers())
    }

    /// What an installer needs on top of the shell's variables: these settings under uv's names, except where
    /// uv has its own, and paths that do not depend on where it runs.
    pub fn for_installers(&self) -> Variables {
        let joined = |option| self.list(option).collect::<Vec<_>>().join(" ");
        let mut variables = Variables::new();
        let mut offer = |variable: &str, key: &str, value: String| {
            if !self.shell.contains_key(variable) && self.uv.values(key).next().is_none() {
                variables.insert(variable.to_owned(), value);
            }
        };
        for (option, variable, key) in FOR_UV {
            offer(variable, key, if *option == "client-cert" { self.file(option) } else { joined(option) });
        }
        if self.is_on("pre") {
            offer("UV_PRERELEASE", "prerelease", "allow".into());
        }
        if self.list("keyring-provider").any(|provider| matches!(provider, "import" | "subprocess")) {
            offer("UV_KEYRING_PROVIDER", "keyring-provider", "subprocess".into());
        }
        offer("UV_HTTP_TIMEOUT", "", self.timeout().as_secs().to_string());
        offer("SSL_CERT_FILE", "", self.certificate());

        let indexes = self.pip_indexes();
        let urls = |is_default| indexes.iter().filter(move |index| index.is_default == is_default);
        let urls = |is_default| urls(is_default).map(|index| index.url.as_str()).collect::<Vec<_>>().join(" ");
        offer("UV_INDEX_URL", "", urls(true));
        offer("UV_EXTRA_INDEX_URL", "", urls(false));
        // pip takes the best version of all its indexes. uv would let the first extra one hide the main one.
        if !urls(false).is_empty() && self.uv.indexes.iter().all(|index| index.is_default) {
            offer("UV_INDEX_STRATEGY", "index-strategy", "unsafe-best-match".into());
        }
        if self.uv.indexes.is_empty() && self.options.contains_key("cert") {
            variables.insert("SSL_CERT_FILE".into(), self.certificate());
        }
        variables.insert("UV_FIND_LINKS".into(), self.links_for_uv().join(","));

        // wheelkiln's pip runs in another environment, and so would not find the `pip.conf` of the user's.
        for option in FOR_UV.iter().map(|(option, ..)| option).chain(SOURCE_OPTIONS) {
            if self.near.iter().any(|near| near == option) {
                let value = if option.ends_with("cert") { self.file(option) } else { joined(option) };
                variables.insert(format!("PIP_{}", option.to_uppercase().replace('-', "_")), value);
            }
        }
        // pip splits this value at spaces.
        let as_word = |link: String| {
            if link.contains(' ') { format!("file://{}", link.replace(' ', "%20")) } else { link }
        };
        let links: Vec<_> = self.list("find-links").filter_map(anchored).map(as_word).collect();
        variables.insert("PIP_FIND_LINKS".into(), links.join(" "));
        variables.retain(|_, value| !value.is_empty());
        variables
    }

    /// The folder of the uv project that the command was given in.
    pub fn uv_project(&self) -> Option<&Utf8Path> {
        self.uv.project.as_deref()
    }

    /// Whether uv gathers the versions of several indexes. It then passes over one that refuses it, and says nothing.
    pub fn merges_indexes(&self) -> bool {
        self.for_uv("UV_INDEX_STRATEGY", "index-strategy").is_some_and(|strategy| strategy != "first-index")
    }

    /// The value that uv will have for a setting, from wherever it comes.
    pub(super) fn for_uv(&self, variable: &str, key: &str) -> Option<String> {
        let from_files = || Some(self.uv.values(key).collect::<Vec<_>>().join(" "));
        let value = self.for_installers().remove(variable).or_else(|| self.shell.get(variable).cloned());
        value.filter(|value| !value.is_empty()).or_else(from_files).filter(|value| !value.is_empty())
    }

    /// The indexes in the order in which uv asks them.
    pub fn indexes(&self) -> Vec<Index> {
        if self.no_index() || self.uv.no_index() {
            return Vec::new();
        }
        let mut all = [self.pip_indexes(), self.uv.indexes.clone()].concat();
        all.push(Index::of(DEFAULT_INDEX, true, Level::PipFile));
        all.sort_by_key(|index| (index.is_default, std::cmp::Reverse(index.level)));
        all.truncate(all.iter().filter(|index| !index.is_default).count() + 1);
        all
    }

    /// Tells apart settings under which a requirement may mean different files. A new password changes nothing.
    pub fn identity(&self) -> Digest {
        let places = self.listings("", None).into_iter().map(|place| Url::new(place).to_string());
        Digest::of_parts(places.chain(self.constraints()))
    }

    /// Hides these settings' secrets in an installer's message.
    pub fn mask(&self, text: &str) -> String {
        Secrets::among(self.shell.iter().chain(&self.options)).mask(text)
    }

    /// The file of authorities that pip trusts in place of its own, or an empty text.
    pub(super) fn certificate(&self) -> String {
        let bundles = ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"].into_iter().filter_map(|name| self.shell.get(name));
        self.options.get("cert").into_iter().chain(bundles).find_map(|path| anchored(path)).unwrap_or_default()
    }

    fn pip_indexes(&self) -> Vec<Index> {
        let mut indexes = Vec::new();
        for (option, is_default) in [("extra-index-url", false), ("index-url", true)] {
            if !self.is_outranked(option, is_default) {
                let urls = self.list(option).map(|url| anchored(url).unwrap_or_else(|| url.to_owned()));
                indexes.extend(urls.map(|url| Index::of(&url, is_default, self.level(option))));
            }
        }
        indexes
    }

    /// Whether uv has an index of this kind from a nearer place than pip's option. A default index of its own also
    /// silences the extra ones in pip's general files.
    fn is_outranked(&self, option: &str, is_default: bool) -> bool {
        let level = self.level(option);
        let is_own = |index: &Index| self.list("index-url").all(|url| url != index.url);
        let replaces = |index: &Index| {
            index.is_default == is_default || (index.is_default && level == Level::PipFile && is_own(index))
        };
        self.uv.indexes.iter().any(|index| index.level > level && replaces(index))
    }

    fn level(&self, option: &str) -> Level {
        if self.near.iter().any(|near| near == option) { Level::PipEnvironment } else { Level::PipFile }
    }

    /// The lines of the site's constraints files, with the files that they name by their full paths.
    pub fn constraints(&self) -> Vec<String> {
        let lines = |file: &str| -> Vec<String> {
            let Some((text, path)) = local_path(file).and_then(|path| Some((std::fs::read(&path).ok()?, path))) else {
                // The installer fetches it, or reports that it is missing.
                return vec![format!("-c {file}")];
            };
            // These name the wheels of one site, and would rule out every sdist.
            if text.starts_with(SITE_CONSTRAINTS_HEADING.as_bytes()) {
                return Vec::new();
            }
            let with_full_path = |line: String| match Line::parse(&line) {
                Line::File { option, path: inner } => format!("{option} {}", path.with_file_name(inner)),
                _ => line,
            };
            requirement::lines(&text).into_iter().map(with_full_path).collect()
        };
        self.constraint_files().flat_map(lines).chain(self.more_constraints.clone()).collect()
    }

    /// The files and folders of this host that decide what an installer takes.
    pub fn local_files(&self) -> Vec<Utf8PathBuf> {
        self.constraint_files().chain(self.list("find-links")).filter_map(local_path).collect()
    }

    fn constraint_files(&self) -> impl Iterator<Item = &str> {
        self.list("constraint")
            .chain(self.shell.get("UV_CONSTRAINT").into_iter().flat_map(|files| files.split_whitespace()))
    }

    fn links_for_uv(&self) -> Vec<String> {
        match self.shell.get("UV_FIND_LINKS") {
            Some(own) => own.split(',').map(|link| anchored(link).unwrap_or_else(|| link.to_owned())).collect(),
            // pip ignores a folder that does not exist, but uv fails.
            None => self.list("find-links").filter_map(anchored).collect(),
        }
    }

    /// The folders and pages of `find-links`.
    pub(super) fn links(&self) -> Vec<String> {
        self.links_for_uv().into_iter().chain(self.uv.values("find-links").map(str::to_owned)).collect()
    }

    /// The pages and folders that may list a project's files. `first` is an index that comes before the user's.
    pub fn listings(&self, project: &str, first: Option<&str>) -> Vec<String> {
        let page = |index: &str| format!("{}/{project}/", index.trim_end_matches('/'));
        let indexes = self.indexes().into_iter().map(|index| page(&index.url));
        first.map(page).into_iter().chain(self.links()).chain(indexes).collect()
    }

    /// Whether a project's files can come from nowhere but the public index.
    pub fn has_only_pypi(&self, project: &str) -> bool {
        let lacks_it =
            |folder: Utf8PathBuf| folder.is_dir() && files::matching(&folder, &format!("{project}-*")).is_empty();
        matches!(&self.indexes()[..], [only] if only.url.trim_end_matches('/') == DEFAULT_INDEX)
            && self.links().iter().all(|place| local_path(place).is_some_and(lacks_it))
    }

    fn is_on(&self, option: &str) -> bool {
        self.options.get(option).is_some_and(|value| is_on(value))
    }

    fn file(&self, option: &str) -> String {
        self.options.get(option).and_then(|path| anchored(path)).unwrap_or_default()
    }

    fn list(&self, option: &str) -> impl Iterator<Item = &str> {
        self.options.get(option).into_iter().flat_map(|values| values.split_whitespace())
    }
}

/// A URL as it is, or the full form of a path that exists.
fn anchored(place: &str) -> Option<String> {
    if place.contains("://") { Some(place.to_owned()) } else { local_path(place).map(String::from) }
}

fn local_path(place: &str) -> Option<Utf8PathBuf> {
    file_url_path(place).unwrap_or_else(|| env::expand_home(place).into()).canonicalize_utf8().ok()
}

/// pip's configuration files, in the order in which pip reads them.
fn config_files(shell: &Variables, root: Option<&Utf8Path>) -> Vec<(Utf8PathBuf, Level)> {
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
    let own = root.map(|root| (root.join("pip.conf"), Level::PipEnvironment));
    let general = |path| (path, Level::PipFile);
    files.into_iter().map(general).chain(own).chain(chosen.map(general)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pips_settings_reach_uv_unless_uv_has_its_own() {
        let texts = [
            "[global]\nindex-url = https://system\ncert = /dev/null\n[install]\ntrusted-host = one\n",
            "[global]\nindex_url = https://u:p#w@user\ntrusted-host = two\nextra-index-url =\n  https://x\n  https://y\n",
        ];
        let shell = [("PIP_FIND_LINKS", "/ /absent https://z"), ("UV_INDEX_STRATEGY", "first-index")];
        let shell = shell.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
        let for_uv = PipSettings::from_texts(texts.into_iter().map(|text| (text.to_owned(), Level::PipFile)), &shell)
            .for_installers();
        let expected = [
            ("PIP_FIND_LINKS", "/ https://z"),
            ("SSL_CERT_FILE", "/dev/null"),
            ("UV_EXTRA_INDEX_URL", "https://x https://y"),
            ("UV_FIND_LINKS", "/,https://z"),
            ("UV_HTTP_TIMEOUT", "30"),
            ("UV_INDEX_URL", "https://u:p#w@user"),
            ("UV_INSECURE_HOST", "one"),
        ];
        assert_eq!(for_uv.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect::<Vec<_>>(), expected);
    }
}
