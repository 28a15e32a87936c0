//! uv's own settings. uv reads them itself; wheelkiln needs only those that outrank pip's or that a download uses.

use camino::{Utf8Path, Utf8PathBuf};
use toml::{Table, Value};

use crate::model::env::Variables;
use crate::sys::env;

/// Where a setting was made. The nearer one is the greater, and wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    PipFile,
    UvFile,
    /// A `PIP_*` variable, or the environment's own `pip.conf`.
    PipEnvironment,
    UvProject,
    UvVariable,
}

#[derive(Clone)]
pub struct Index {
    pub name: Option<String>,
    pub url: String,
    pub is_default: bool,
    /// It serves only the packages that a project assigns to it, or its refusals are to be ignored.
    pub is_optional: bool,
    pub level: Level,
}

#[derive(Clone, Default)]
pub struct UvSettings {
    /// In the order in which uv asks them, but for the default one.
    pub indexes: Vec<Index>,
    /// The folder whose `uv.toml` or `pyproject.toml` applies.
    pub project: Option<Utf8PathBuf>,
    /// The nearest first.
    tables: Vec<Table>,
}

impl UvSettings {
    pub fn read(shell: &Variables) -> Self {
        let mut settings = Self::default();
        let variables =
            [("UV_DEFAULT_INDEX", true), ("UV_INDEX", false), ("UV_EXTRA_INDEX_URL", false), ("UV_INDEX_URL", true)];
        for (variable, is_default) in variables {
            let words = shell.get(variable).into_iter().flat_map(|value| value.split_whitespace());
            settings.indexes.extend(words.map(|word| Index::of(word, is_default, Level::UvVariable)));
        }
        if let Some(file) = shell.get("UV_CONFIG_FILE") {
            settings.add(table(file.as_ref()), Level::UvProject);
        } else if !shell.get("UV_NO_CONFIG").is_some_and(|value| is_on(value)) {
            if let Some((folder, table)) = project(shell) {
                settings.project = Some(folder);
                settings.add(Some(table), Level::UvProject);
            }
            let user = env::xdg_folder("XDG_CONFIG_HOME", ".config");
            settings.add(user.and_then(|folder| table(&folder.join("uv/uv.toml"))), Level::UvFile);
            let mut system = shell.get("XDG_CONFIG_DIRS").map_or("/etc/xdg", String::as_str).split(':').chain(["/etc"]);
            settings.add(system.find_map(|folder| table(&Utf8Path::new(folder).join("uv/uv.toml"))), Level::UvFile);
        }
        settings
    }

    /// The values that the files give a key.
    pub fn values<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a str> {
        self.tables.iter().flat_map(move |table| texts(table, key))
    }

    pub fn no_index(&self) -> bool {
        self.tables.iter().find_map(|table| table.get("no-index")?.as_bool()).unwrap_or_default()
    }

    fn add(&mut self, file: Option<Table>, level: Level) {
        let Some(file) = file else { return };
        for table in file.get("pip").and_then(Value::as_table).cloned().into_iter().chain([file]) {
            let listed = table.get("index").and_then(Value::as_array).into_iter().flatten();
            self.indexes.extend(listed.filter_map(|entry| Index::of_entry(entry, level)));
            self.indexes.extend(texts(&table, "extra-index-url").map(|url| Index::of(url, false, level)));
            self.indexes.extend(texts(&table, "index-url").map(|url| Index::of(url, true, level)));
            self.tables.push(table);
        }
    }
}

impl Index {
    /// Reads `URL` or `NAME=URL`.
    pub fn of(text: &str, is_default: bool, level: Level) -> Self {
        let (name, url) = match text.split_once('=') {
            Some((name, url)) if !name.contains([':', '/']) => (Some(name.to_owned()), url),
            _ => (None, text),
        };
        Self { name, url: url.to_owned(), is_default, is_optional: false, level }
    }

    fn of_entry(entry: &Value, level: Level) -> Option<Self> {
        let is_set = |key| entry.get(key).and_then(Value::as_bool).unwrap_or_default();
        Some(Self {
            name: entry.get("name").and_then(Value::as_str).map(str::to_owned),
            url: entry.get("url")?.as_str()?.to_owned(),
            is_default: is_set("default"),
            is_optional: is_set("explicit") || entry.get("ignore-error-codes").is_some(),
            level,
        })
    }
}

pub fn is_on(value: &str) -> bool {
    matches!(value.to_lowercase().as_str(), "1" | "true" | "yes" | "on")
}

/// The root of the workspace around the current folder, or else the nearest folder with settings.
fn project(shell: &Variables) -> Option<(Utf8PathBuf, Table)> {
    let start = env::current_dir().ok()?.join(shell.get("UV_PROJECT").map_or("", String::as_str));
    let declared =
        |folder: &Utf8Path| table(&folder.join("pyproject.toml"))?.get("tool")?.get("uv")?.as_table().cloned();
    let root = start.ancestors().find(|folder| declared(folder).is_some_and(|table| table.contains_key("workspace")));
    let own =
        |folder: &Utf8Path| Some((folder.to_owned(), table(&folder.join("uv.toml")).or_else(|| declared(folder))?));
    root.unwrap_or(&start).ancestors().find_map(own)
}

/// uv itself reports a file that cannot be read.
fn table(file: &Utf8Path) -> Option<Table> {
    std::fs::read_to_string(file).ok()?.parse().ok()
}

fn texts<'a>(table: &'a Table, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let values = |value: &'a Value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    table.get(key).into_iter().flat_map(values).filter_map(Value::as_str)
}
