//! A uv project, whose `uv sync` removes or replaces any package that its lock does not name.
//!
//! So a built wheel goes into the project's `wheels` folder, and uv names it as the package's source. The options that
//! built it go into `[tool.wheelkiln.packages]`, from which `rebuild` makes it again in a clone.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};
use pep440_rs::Version;
use serde::Deserialize;
use toml::{Table, Value};

use super::added;
use super::options::Options;
use super::spec::Spec;
use crate::error::{Error, Result};
use crate::event::Events;
use crate::model::against::{Against, TORCH};
use crate::model::component::normalise;
use crate::model::requirement::Requirement;
use crate::sys::process::Process;
use crate::sys::{env, files};
use crate::wheel;

const WHEELS: &str = "wheels";
const FORMAT: i64 = 1;

#[derive(Clone)]
pub struct UvProject {
    pub folder: Utf8PathBuf,
    offline: bool,
}

#[derive(Deserialize)]
struct Lock {
    #[serde(default)]
    package: Vec<Locked>,
}

#[derive(Deserialize)]
struct Locked {
    name: String,
    version: Option<String>,
    source: BTreeMap<String, String>,
    #[serde(default)]
    dependencies: Vec<Dependency>,
}

#[derive(Deserialize)]
struct Dependency {
    name: String,
}

impl UvProject {
    /// The project around the current folder.
    pub fn here(offline: bool) -> Option<Self> {
        env::current_dir().ok()?.ancestors().find_map(|folder| Self::at(folder, offline))
    }

    /// The project that the environment at `root` belongs to.
    pub fn of(root: &Utf8Path, offline: bool) -> Option<Self> {
        let root = files::resolve(root).ok()?;
        let is_own = |project: &Self| files::resolve(&project.environment()).is_ok_and(|own| own == root);
        Self::at(files::parent(&root), offline).filter(is_own).or_else(|| Self::here(offline).filter(is_own))
    }

    fn at(folder: &Utf8Path, offline: bool) -> Option<Self> {
        ["uv.lock", "pyproject.toml"]
            .iter()
            .all(|name| folder.join(name).is_file())
            .then(|| Self { folder: folder.to_owned(), offline })
    }

    pub fn environment(&self) -> Utf8PathBuf {
        self.folder.join(env::var("UV_PROJECT_ENVIRONMENT").unwrap_or(".venv".into()))
    }

    fn read<T: serde::de::DeserializeOwned>(&self, name: &str) -> Result<T> {
        let path = self.folder.join(name);
        toml::from_str(&fs_err::read_to_string(&path)?).map_err(|error| {
            Error::input(format!("cannot read {path}")).note(error).help("correct it; `uv lock` writes the lock anew")
        })
    }

    /// The version in the lock, without what a build has added to it.
    pub fn version(&self, name: &str) -> Result<Option<Version>> {
        let versions = self.read::<Lock>("uv.lock")?.package.into_iter().filter(|package| package.name == name);
        Ok(versions.filter_map(|package| package.version?.parse().ok()).max().map(Version::without_local))
    }

    pub fn requires_torch(&self, name: &str) -> Result<bool> {
        let own = self.read::<Lock>("uv.lock")?.package.into_iter().filter(|package| package.name == name);
        Ok(own.flat_map(|package| package.dependencies).any(|dependency| dependency.name == TORCH))
    }

    /// Holds a package of the index to the lock's version, or to the lock's commit if the project takes it from git.
    pub fn pin(&self, spec: &mut Spec) -> Result<()> {
        let (name, lock) = (spec.package.name.clone(), self.read::<Lock>("uv.lock")?);
        let git =
            lock.package.iter().find(|package| package.name == name).and_then(|package| package.source.get("git"));
        let url = git.filter(|_| spec.package.wanted().is_some_and(|wanted| wanted.specifiers().is_empty()));
        if let Some(mut url) = url.and_then(|url| url::Url::parse(url).ok()) {
            let folder = url
                .query_pairs()
                .find(|(key, _)| key == "subdirectory")
                .map(|(_, folder)| format!("#subdirectory={folder}"));
            let commit = url.fragment().unwrap_or("HEAD").to_owned();
            url.set_query(None);
            url.set_fragment(None);
            spec.package = Spec::parse(&format!("{name} @ git+{url}@{commit}{}", folder.unwrap_or_default()))?.package;
        }
        spec.package.preferred = self.version(&name)?;
        Ok(())
    }

    /// The lock's version of each package that the environment has yet to get, except those that are being built.
    pub fn constraints(&self, against: &Against, built: &[String]) -> Result<Vec<String>> {
        let all = self.read::<Lock>("uv.lock")?.package;
        // A lock may have another version for each platform.
        let is_alone = |own: &&Locked| all.iter().filter(|other| other.name == own.name).count() == 1;
        let is_open = |own: &&Locked| !against.packages.contains_key(&own.name) && !built.contains(&own.name);
        let from_index = all.iter().filter(|own| own.source.contains_key("registry")).filter(is_open).filter(is_alone);
        Ok(from_index.filter_map(|own| Some(format!("{}=={}", own.name, own.version.as_ref()?))).collect())
    }

    /// The packages that `add` has saved here, with their options.
    pub fn saved(&self) -> Result<BTreeMap<String, Options>> {
        let document: Table = self.read("pyproject.toml")?;
        let Some(table) = document.get("tool").and_then(|tool| tool.get("wheelkiln")) else {
            return Ok(BTreeMap::new());
        };
        if table.get("format").and_then(Value::as_integer) > Some(FORMAT) {
            return Err(Error::input("[tool.wheelkiln] is from a newer wheelkiln").help("upgrade wheelkiln"));
        }
        let mut saved: BTreeMap<_, Options> = table
            .get("packages")
            .cloned()
            .map(Value::try_into)
            .transpose()
            .map_err(|error| {
                Error::input(format!("cannot read [tool.wheelkiln] in {}/pyproject.toml", self.folder))
                    .note(error)
                    .help("correct it")
            })?
            .unwrap_or_default();
        // `uv remove` leaves that table as it is.
        let lock = self.read::<Lock>("uv.lock")?;
        saved.retain(|name, _| lock.package.iter().any(|package| package.name == *name));
        for options in saved.values_mut().filter(|options| options.spec.starts_with("./")) {
            options.spec = format!("{}/{}", self.folder, &options.spec[2..]);
        }
        Ok(saved)
    }

    /// The packages whose wheels the lock names by a path that leads nowhere, as in a new clone.
    pub fn lost_wheels(&self) -> Result<Vec<String>> {
        let is_lost = |own: &Locked| own.source.get("path").is_some_and(|path| !self.folder.join(path).exists());
        Ok(self.read::<Lock>("uv.lock")?.package.into_iter().filter(is_lost).map(|package| package.name).collect())
    }

    /// Installs what the lock has, except the packages in `built`, if the environment lacks its torch or is not there.
    pub fn complete_environment(&self, built: &[String], events: &Events) -> Result<()> {
        let root = self.environment();
        let has_torch = !files::matching(&root, "lib/*/site-packages/torch-*.dist-info").is_empty();
        if root.join("bin/python").exists() && (has_torch || self.version(TORCH)?.is_none()) {
            return Ok(());
        }
        events.note(format!("uv first installs the project's other packages in {root}"));
        let skipped =
            [built, &self.lost_wheels()?].concat().into_iter().map(|name| format!("--no-install-package={name}"));
        self.uv(&self.folder, ["sync", "--frozen", "--inexact"].map(String::from).into_iter().chain(skipped)).map(drop)
    }

    /// Installs what `pyproject.toml` asks for now. uv cannot lock another torch while the wheels in `built` require the old one.
    pub fn follow_pyproject(&self, built: &[String], dry_run: bool) -> Result<Vec<String>> {
        let overrides = tempfile::NamedTempFile::new()?;
        fs_err::write(
            &overrides,
            built.iter().flat_map(|name| [name, "; sys_platform == 'never'\n"]).collect::<String>(),
        )?;
        let (python, overrides) = (self.environment().join("bin/python"), env::utf8(overrides.path().to_owned())?);
        let words =
            ["pip", "install", "--python", python.as_str(), "-r", "pyproject.toml", "--overrides", overrides.as_str()];
        let said = self.uv(&self.folder, words.into_iter().chain(dry_run.then_some("--dry-run")).map(String::from))?;
        Ok(said.lines().filter_map(|line| line.strip_prefix(" + ")).map(str::to_owned).collect())
    }

    /// Makes the wheels in `staging` the sources of their packages. All go to uv at once, since they must agree on torch.
    pub fn save(&self, staging: &Utf8Path, against: &Against, events: &Events) -> Result<()> {
        let (added, wheels) = (added::all(against)?, wheel::list(staging));
        let (mut additions, mut options, mut changed) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new(), Vec::new());
        let (members, mut upgrades) = (self.members()?, Vec::new());
        for wheel in &wheels {
            let name = normalise(wheel::name_and_version(wheel).0);
            let own = added.get(&name).map(|added| added.note.options.clone()).unwrap_or_default();
            let place =
                own.site_wheel.clone().unwrap_or_else(|| self.folder.join(WHEELS).join(wheel::file_name(wheel)).into());
            if own.site_wheel.is_none() {
                files::write(place.as_ref(), fs_err::read(wheel)?, false)?;
                changed.push(format!("{WHEELS}/{}", wheel::file_name(wheel)));
            }
            let (member, list, requirement) = listed_in(&members, &name, &place)?;
            additions.entry((member, list)).or_default().push(requirement);
            // The same name may have other bytes now.
            upgrades.push(name.clone());
            upgrades.extend(added.get(&name).into_iter().flat_map(|added| added.pins(against)));
            options.insert(name, own);
        }
        if options.is_empty() {
            return Ok(());
        }
        let count = additions.len();
        for (number, ((member, list), requirements)) in (1..).zip(additions) {
            let anew = upgrades.iter().map(|package| format!("--upgrade-package={package}"));
            let mode = if number == count { "--no-sync" } else { "--frozen" };
            let words = ["add", mode].map(String::from).into_iter().chain(list).chain(anew).chain(requirements);
            let words: Vec<_> = words.collect();
            let mut outcome = self.uv(&member, words.iter().cloned());
            let is_for_other_python =
                |error: &Error| error.notes.iter().any(|note| note.contains("Python version tag"));
            if outcome.as_ref().is_err_and(is_for_other_python) && self.lock_only(against, events)? {
                outcome = self.uv(&member, words.into_iter());
            }
            outcome.map_err(|error| error.note("the package is installed, but the next `uv sync` will undo that"))?;
            changed.push(member.strip_prefix(&self.folder).unwrap_or(&member).join("pyproject.toml").into());
        }
        let lock = fs_err::read_to_string(self.folder.join("uv.lock"))?;
        for old in wheel::list(&self.folder.join(WHEELS)) {
            let is_named = lock.contains(wheel::file_name(&old));
            if !is_named && options.contains_key(&normalise(wheel::name_and_version(&old).0)) {
                files::remove(&old)?;
                changed.push(format!("{WHEELS}/{} (removed)", wheel::file_name(&old)));
            }
        }
        self.write_options(options)?;
        changed.extend(["pyproject.toml", "uv.lock"].map(String::from));
        changed.sort_by_key(|path| (!path.starts_with(WHEELS), path.clone()));
        changed.dedup();
        events.note(format!(
            "changed in the uv project {}, so that `uv sync` keeps the build: {}",
            self.folder,
            changed.join(", ")
        ));
        Ok(())
    }

    /// The folders of the workspace's members. The first is the one that the command was given in, or else the project's own.
    fn members(&self) -> Result<Vec<Utf8PathBuf>> {
        let lock = self.read::<Lock>("uv.lock")?;
        let folders = lock.package.iter().filter_map(|own| own.source.get("editable").or(own.source.get("virtual")));
        let (here, top) = (env::current_dir()?, files::resolve(&self.folder)?);
        let mut all: Vec<_> = folders.filter_map(|folder| files::resolve(&top.join(folder)).ok()).collect();
        all.retain(|folder| folder.starts_with(&top) && folder.join("pyproject.toml").is_file());
        let around = all.iter().filter(|folder| here.starts_with(folder)).max_by_key(|folder| folder.as_str().len());
        all.insert(0, around.cloned().unwrap_or(top));
        Ok(all)
    }

    /// Installs what the lock has as the dependencies of `names`. `uv sync` leaves out those of an extra, a group or a member.
    pub fn install_dependencies(&self, names: &[String], against: &Against) -> Result<()> {
        let packages = self.read::<Lock>("uv.lock")?.package.into_iter().filter(|own| names.contains(&own.name));
        let needed: Vec<_> = packages.flat_map(|own| own.dependencies).map(|own| format!("{}==", own.name)).collect();
        let mut lines = self.constraints(against, names)?;
        lines.retain(|line| needed.iter().any(|start| line.starts_with(start)));
        if lines.is_empty() {
            return Ok(());
        }
        lines.extend(against.packages.get(TORCH).map(|version| format!("{TORCH}=={version}")));
        let words = ["pip".into(), "install".into(), format!("--python={}", against.python())];
        self.uv(&self.folder, words.into_iter().chain(lines)).map(drop)
    }

    fn editable_document(&self) -> Result<(Utf8PathBuf, toml_edit::DocumentMut)> {
        let path = self.folder.join("pyproject.toml");
        let unreadable = |error| Error::input(format!("cannot change {path}")).note(error).help("correct it");
        let document = fs_err::read_to_string(&path)?.parse::<toml_edit::DocumentMut>().map_err(unreadable)?;
        Ok((path, document))
    }

    /// A lock that differs by Python needs a wheel for each. Returns false if the project has limits of its own, which stay.
    fn lock_only(&self, against: &Against, events: &Events) -> Result<bool> {
        const START: &str = "python_version == '";
        let (path, mut document) = self.editable_document()?;
        let settings = table_in(table_in(document.as_item_mut(), "tool"), "uv");
        let is_ours = |list: &toml_edit::Array| {
            list.len() == 1
                && list
                    .iter()
                    .filter_map(|own| own.as_str())
                    .any(|own| own.starts_with(START) && !own.contains(" and "))
        };
        if settings.get("environments").is_some_and(|list| !list.as_array().is_some_and(is_ours)) {
            return Ok(false);
        }
        let python = against.markers.python_version();
        settings["environments"] = toml_edit::value(toml_edit::Array::from_iter([format!("{START}{python}'")]));
        events.note(format!("the wheel is for Python {python}, so `tool.uv.environments` now limits the lock to that"));
        Ok(fs_err::write(path, document.to_string()).map(|()| true)?)
    }

    fn write_options(&self, packages: BTreeMap<String, Options>) -> Result<()> {
        let (path, mut document) = self.editable_document()?;
        for (name, mut options) in packages {
            // These would name folders of this host.
            options.toolkit = None;
            options.spec = options.spec.replace(&format!("{}/", self.folder), "./");
            let mut own = Table::try_from(options).expect("options always serialise");
            own.retain(|_, value| !is_default(value));
            let text =
                toml::to_string(&Table::from_iter([(name.clone(), own.into())])).expect("a table always serialises");
            let mut parsed: toml_edit::DocumentMut = text.parse().expect("a table that was just written parses");
            let settings = table_in(table_in(document.as_item_mut(), "tool"), "wheelkiln");
            settings["format"] = toml_edit::value(FORMAT);
            table_in(settings, "packages")[&name] = without_positions(parsed.remove(&name).unwrap_or_default());
        }
        Ok(fs_err::write(&path, document.to_string())?)
    }

    /// Returns what uv has said.
    fn uv(&self, cwd: &Utf8Path, words: impl Iterator<Item = String>) -> Result<String> {
        let program = env::program("uv").ok_or_else(|| {
            Error::host(format!("{} is a uv project, and there is no uv on PATH", self.folder))
                .help("install uv, or give --no-save")
        })?;
        let words: Vec<_> = words.chain(self.offline.then(|| "--offline".into())).collect();
        let answer =
            Process::new(program).args(&words).cwd(cwd).without(&["VIRTUAL_ENV"]).env("NO_COLOR", "1").capture()?;
        if answer.status != 0 {
            return Err(Error::failed(format!("`uv {}` failed in {cwd}", words[0])).note(&answer.stderr).help(
                "correct the project's requirements, and run this again; `wheelkiln rebuild` renews all of its wheels",
            ));
        }
        Ok(answer.stderr)
    }
}

/// The member that lists the package, uv's options for that list, and the package's new line there.
fn listed_in(members: &[Utf8PathBuf], name: &str, place: &str) -> Result<(Utf8PathBuf, Vec<String>, String)> {
    let line = |member: &Utf8Path, (extras, marker): (String, String)| {
        let inside = pathdiff::diff_paths(place, member).filter(|_| place.starts_with('/'));
        format!("{name}{extras} @ {}{marker}", inside.map_or(place.to_owned(), |path| format!("./{}", path.display())))
    };
    for member in members {
        if let Some((list, extras, marker)) = listing(member, name)? {
            return Ok((member.clone(), list, line(member, (extras, marker))));
        }
    }
    // With this marker, a colleague on another system can still sync the rest.
    Ok((members[0].clone(), Vec::new(), line(&members[0], (String::new(), " ; sys_platform == 'linux'".into()))))
}

/// uv's options for the member's list that has the package, and the extras and marker of its line.
fn listing(member: &Utf8Path, name: &str) -> Result<Option<(Vec<String>, String, String)>> {
    let document =
        Value::from(fs_err::read_to_string(member.join("pyproject.toml"))?.parse::<Table>().unwrap_or_default());
    let at = |path: &[&str]| path.iter().try_fold(&document, |table, key| table.get(key));
    let named = |option: &'static str, path: &[&str]| {
        at(path)
            .and_then(Value::as_table)
            .into_iter()
            .flatten()
            .map(move |(list, lines)| (vec![format!("{option}={list}")], lines))
    };
    let main = at(&["project", "dependencies"]).map(|lines| (Vec::new(), lines));
    let lists = main
        .into_iter()
        .chain(named("--optional", &["project", "optional-dependencies"]))
        .chain(named("--group", &["dependency-groups"]));
    let mut lines = lists.flat_map(|(list, lines)| {
        lines
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .map(move |line| (list.clone(), Requirement::parse(line)))
    });
    Ok(lines.find(|(_, line)| line.name.as_deref() == Some(name)).map(|(list, line)| {
        let extras = line.extras.map(|extras| format!("[{extras}]")).unwrap_or_default();
        (list, extras, line.marker.map(|marker| format!(" ; {marker}")).unwrap_or_default())
    }))
}

fn is_default(value: &Value) -> bool {
    value.as_bool() == Some(false)
        || value.as_array().is_some_and(Vec::is_empty)
        || value.as_table().is_some_and(Table::is_empty)
}

/// The table under `key`, which gets no heading of its own while it holds only tables.
fn table_in<'a>(parent: &'a mut toml_edit::Item, key: &str) -> &'a mut toml_edit::Item {
    let mut new = toml_edit::Table::new();
    new.set_implicit(true);
    parent[key].or_insert(new.into())
}

/// A table that was parsed on its own would otherwise be written at the top of the file.
fn without_positions(item: toml_edit::Item) -> toml_edit::Item {
    let Ok(table) = item.into_table() else { return toml_edit::Item::None };
    table
        .into_iter()
        .filter_map(|(key, item)| Some((key, item.into_value().ok()?)))
        .collect::<toml_edit::Table>()
        .into()
}
