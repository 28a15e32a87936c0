//! Reads and edits `pyproject.toml`, with its comments and layout kept. uv itself writes the requirements.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};
use toml::{Table, Value};
use toml_edit::{Array, DocumentMut, Item};

use crate::add::options::Options;
use crate::error::{Error, Result};
use crate::event::Events;
use crate::model::against::Against;
use crate::model::requirement::{Requirement, package_of};

const FILE: &str = "pyproject.toml";
const FORMAT: i64 = 1;
/// Follows a value that wheelkiln has written, and may write again.
const MARK: &str = " # Set by wheelkiln, whose wheels serve one Python.";

pub struct Pyproject {
    folder: Utf8PathBuf,
    document: DocumentMut,
}

impl Pyproject {
    pub fn read(folder: &Utf8Path) -> Result<Self> {
        let document = fs_err::read_to_string(folder.join(FILE))?.parse().map_err(|error| unreadable(folder, error))?;
        Ok(Self { folder: folder.to_owned(), document })
    }

    fn save(&self) -> Result<()> {
        Ok(fs_err::write(self.folder.join(FILE), self.document.to_string())?)
    }

    fn values(&self) -> Result<Value> {
        self.document.to_string().parse::<Table>().map(Value::from).map_err(|error| unreadable(&self.folder, error))
    }

    fn settings_of(&mut self, tool: &str) -> &mut Item {
        table_in(table_in(self.document.as_item_mut(), "tool"), tool)
    }

    pub fn options(&self) -> Result<BTreeMap<String, Options>> {
        let values = self.values()?;
        if at(&values, &["tool", "wheelkiln", "format"]).and_then(Value::as_integer) > Some(FORMAT) {
            return Err(Error::input("[tool.wheelkiln] is from a newer wheelkiln").help("upgrade wheelkiln"));
        }
        let Some(packages) = at(&values, &["tool", "wheelkiln", "packages"]) else { return Ok(BTreeMap::new()) };
        let mut saved: BTreeMap<_, Options> = packages.clone().try_into().map_err(|error| {
            Error::input(format!("cannot read [tool.wheelkiln] in {}/{FILE}", self.folder))
                .note(error)
                .help("correct it")
        })?;
        for options in saved.values_mut().filter(|options| options.spec.starts_with("./")) {
            options.spec = format!("{}/{}", self.folder, &options.spec[2..]);
        }
        Ok(saved)
    }

    pub fn write_options(mut self, packages: BTreeMap<String, Options>) -> Result<()> {
        for (name, mut options) in packages {
            // These would name folders of this host.
            options.toolkit = None;
            options.spec = options.spec.replace(&format!("{}/", self.folder), "./");
            let mut own = Table::try_from(options).expect("options always serialise");
            own.retain(|_, value| !is_default(value));
            let text =
                toml::to_string(&Table::from_iter([(name.clone(), own.into())])).expect("a table always serialises");
            let mut parsed: DocumentMut = text.parse().expect("a table that was just written parses");
            let settings = self.settings_of("wheelkiln");
            settings["format"] = toml_edit::value(FORMAT);
            table_in(settings, "packages")[&name] = without_positions(parsed.remove(&name).unwrap_or_default());
        }
        self.save()
    }

    /// A lock that differs by Python needs a wheel for each. Returns false if the project has limits of its own, which stay.
    pub fn limit_lock(mut self, against: &Against, events: &Events) -> Result<bool> {
        let settings = self.settings_of("uv");
        let is_ours = |list: &Item| list.as_value().and_then(|list| list.decor().suffix()?.as_str()) == Some(MARK);
        if !settings.get("environments").is_none_or(is_ours) {
            return Ok(false);
        }
        let python = against.markers.python_version();
        let list = toml_edit::Value::from(Array::from_iter([format!("python_version == '{python}'")]));
        // An inline table cannot hold a comment.
        settings["environments"] = list.decorated(" ", if settings.is_table() { MARK } else { "" }).into();
        events.note(format!("the wheel is for Python {python}, so `tool.uv.environments` now limits the lock to that"));
        self.save().map(|()| true)
    }

    /// uv's options for the list that has the package, and the package's line there.
    fn listing(&self, name: &str) -> Result<Option<(Vec<String>, String)>> {
        let values = self.values()?;
        let named = |option: &'static str, path: &[&str]| {
            let lists = at(&values, path).and_then(Value::as_table).into_iter().flatten();
            lists.map(move |(list, lines)| (vec![format!("{option}={list}")], lines))
        };
        let main = at(&values, &["project", "dependencies"]).map(|lines| (Vec::new(), lines));
        let mut lists = main
            .into_iter()
            .chain(named("--optional", &["project", "optional-dependencies"]))
            .chain(named("--group", &["dependency-groups"]));
        Ok(lists.find_map(|(list, lines)| {
            let mut lines = lines.as_array()?.iter().filter_map(Value::as_str);
            Some((list, lines.find(|line| package_of(line).as_deref() == Some(name))?.to_owned()))
        }))
    }
}

/// The member that lists the package, uv's options for that list, and the package's new line there.
pub fn listed_in(members: &[Utf8PathBuf], name: &str, place: &str) -> Result<(Utf8PathBuf, Vec<String>, String)> {
    let line = |member: &Utf8Path, extras: Option<&str>, marker: Option<&str>| {
        let inside = pathdiff::diff_paths(place, member).filter(|_| place.starts_with('/'));
        let place = inside.map_or(place.to_owned(), |path| format!("./{}", path.display()));
        let extras = extras.map(|extras| format!("[{extras}]")).unwrap_or_default();
        format!("{name}{extras} @ {place}{}", marker.map(|marker| format!(" ; {marker}")).unwrap_or_default())
    };
    for member in members {
        if let Some((list, old)) = Pyproject::read(member)?.listing(name)? {
            let Requirement { extras, marker, .. } = Requirement::parse(&old);
            return Ok((member.clone(), list, line(member, extras, marker)));
        }
    }
    // With this marker, a colleague on another system can still sync the rest.
    Ok((members[0].clone(), Vec::new(), line(&members[0], None, Some("sys_platform == 'linux'"))))
}

fn unreadable(folder: &Utf8Path, error: impl std::fmt::Display) -> Error {
    Error::input(format!("cannot read {folder}/{FILE}")).note(error).help("correct it")
}

fn at<'a>(values: &'a Value, path: &[&str]) -> Option<&'a Value> {
    path.iter().try_fold(values, |table, key| table.get(key))
}

fn is_default(value: &Value) -> bool {
    value.as_bool() == Some(false)
        || value.as_array().is_some_and(Vec::is_empty)
        || value.as_table().is_some_and(Table::is_empty)
}

/// The table under `key`, which gets no heading of its own while it holds only tables.
fn table_in<'a>(parent: &'a mut Item, key: &str) -> &'a mut Item {
    let mut new = toml_edit::Table::new();
    new.set_implicit(true);
    parent[key].or_insert(new.into())
}

/// A table that was parsed on its own would otherwise be written at the top of the file.
fn without_positions(item: Item) -> Item {
    let Ok(table) = item.into_table() else { return Item::None };
    table
        .into_iter()
        .filter_map(|(key, item)| Some((key, item.into_value().ok()?)))
        .collect::<toml_edit::Table>()
        .into()
}
