//! `[tool.uv.sources]`, which says where a project's requirements come from if not from the index.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};
use toml::Value;

use crate::error::{Error, Result};
use crate::model::component::normalise;
use crate::model::requirement::{Requirement, package_of};
use crate::sys::files;

/// How deep below a workspace's top its members are looked for.
const MEMBER_PATTERNS: [&str; 4] = ["", "*/", "*/*/", "*/*/*/"];

pub struct UvSources<'a> {
    root: &'a Utf8Path,
    /// The folder that `root` is a copy of, from which a path may lead out of the source.
    original: &'a Utf8Path,
    /// By package: the folder of the pyproject.toml that names it, and its entries.
    entries: BTreeMap<String, (&'a Utf8Path, Vec<Value>)>,
}

impl<'a> UvSources<'a> {
    /// Reads the table of the project in `folder`, and that of a workspace above it within `root`.
    pub fn read(root: &'a Utf8Path, original: &'a Utf8Path, folder: &'a Utf8Path) -> Self {
        let mut entries = BTreeMap::new();
        for owner in folder.ancestors().take_while(|owner| owner.starts_with(root)) {
            let Some(uv) = pyproject(owner).and_then(|table| Some(table.get("tool")?.get("uv")?.clone())) else {
                continue;
            };
            let table = uv
                .get("sources")
                .and_then(Value::as_table)
                .filter(|_| owner == folder || uv.get("workspace").is_some());
            for (name, value) in table.into_iter().flatten() {
                let list = value.as_array().cloned().unwrap_or_else(|| vec![value.clone()]);
                entries.entry(normalise(name)).or_insert((owner, list));
            }
        }
        Self { root, original, entries }
    }

    /// The lines that stand for `requirement`, or `None` if it stays as it is.
    pub fn redirect(&self, requirement: &str) -> Result<Option<Vec<String>>> {
        let Requirement { name, extras, marker: own_marker, .. } = Requirement::parse(requirement);
        let Some((name, (owner, entries))) = name.and_then(|name| self.entries.get_key_value(&name)) else {
            return Ok(None);
        };
        let extras = extras.map(|extras| format!("[{extras}]")).unwrap_or_default();
        let mut lines = Vec::new();
        for entry in entries.iter().filter(|entry| entry.get("extra").or(entry.get("group")).is_none()) {
            let Some(url) = self.url(name, owner, entry)? else { continue };
            let markers: Vec<_> =
                own_marker.into_iter().chain(text(entry, "marker")).map(|marker| format!("({marker})")).collect();
            let marker = if markers.is_empty() { String::new() } else { format!(" ; {}", markers.join(" and ")) };
            lines.push(format!("{name}{extras} @ {url}{marker}"));
        }
        // Where no entry's marker holds, the index is asked.
        let is_conditional = entries.iter().any(|entry| entry.get("marker").is_some());
        Ok((!lines.is_empty())
            .then(|| lines.into_iter().chain(is_conditional.then(|| requirement.to_owned())).collect()))
    }

    /// The name of the index that is set for this requirement alone, which pip's options cannot express.
    pub fn index_of(&self, requirement: &str) -> Option<&str> {
        self.entries.get(&package_of(requirement)?)?.1.iter().find_map(|entry| text(entry, "index"))
    }

    fn url(&self, name: &str, owner: &Utf8Path, entry: &Value) -> Result<Option<String>> {
        let fragment = text(entry, "subdirectory").map(|folder| format!("#subdirectory={folder}")).unwrap_or_default();
        if let Some(git) = text(entry, "git") {
            let reference =
                ["rev", "tag", "branch"].iter().find_map(|key| text(entry, key)).map(|name| format!("@{name}"));
            return Ok(Some(format!(
                "git+{}{}{fragment}",
                git.trim_start_matches("git+"),
                reference.unwrap_or_default()
            )));
        }
        let path = match (text(entry, "path"), entry.get("workspace")) {
            (Some(path), _) => {
                let inside = Some(files::resolve(&owner.join(path))?).filter(|path| path.starts_with(self.root));
                let from_original = || self.original.join(owner.strip_prefix(self.root).unwrap_or(owner)).join(path);
                Some(inside.map_or_else(|| files::resolve(&from_original()), Ok)?).filter(|path| path.exists())
            }
            (None, Some(_)) => self.member(name),
            (None, None) => return Ok(text(entry, "url").map(|url| format!("{url}{fragment}"))),
        };
        let url = path.and_then(|path| url::Url::from_file_path(path).ok()).ok_or_else(|| {
            Error::input(format!("[tool.uv.sources] takes {name} from a folder that is not in the source"))
        })?;
        Ok(Some(url.into()))
    }

    fn member(&self, name: &str) -> Option<Utf8PathBuf> {
        let found =
            MEMBER_PATTERNS.iter().flat_map(|pattern| files::matching(self.root, &format!("{pattern}pyproject.toml")));
        let name_of = |folder: &Utf8Path| Some(normalise(text(pyproject(folder)?.get("project")?, "name")?));
        found.map(|file| files::parent(&file).to_owned()).find(|folder| name_of(folder).as_deref() == Some(name))
    }
}

fn pyproject(folder: &Utf8Path) -> Option<toml::Table> {
    std::fs::read_to_string(folder.join("pyproject.toml")).ok()?.parse().ok()
}

fn text<'a>(table: &'a Value, key: &str) -> Option<&'a str> {
    table.get(key)?.as_str()
}
