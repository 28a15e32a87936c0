//! A uv project, whose `uv sync` removes or replaces any package that its lock does not name.
//!
//! So a built wheel goes into the project's `wheels` folder, and uv names it as the package's source. The options that
//! built it go into `[tool.wheelkiln.packages]`, from which `rebuild` makes it again in a clone.

mod lock;
mod pyproject;

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};

use self::lock::Lock;
use self::pyproject::Pyproject;
use super::added;
use super::options::Options;
use crate::error::{Error, Result};
use crate::event::Events;
use crate::model::against::{Against, TORCH};
use crate::model::component::normalise;
use crate::sys::process::Process;
use crate::sys::{env, files};
use crate::wheel;

const WHEELS: &str = "wheels";

#[derive(Clone)]
pub struct UvProject {
    pub folder: Utf8PathBuf,
    offline: bool,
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

    pub fn lock(&self) -> Result<Lock> {
        Lock::read(&self.folder)
    }

    /// The packages that `add` has saved here, with their options.
    pub fn saved(&self, lock: &Lock) -> Result<BTreeMap<String, Options>> {
        let mut saved = Pyproject::read(&self.folder)?.options()?;
        // `uv remove` leaves that table as it is.
        saved.retain(|name, _| lock.has(name));
        Ok(saved)
    }

    /// Installs what the lock has, except the packages in `built`, if the environment lacks its torch or is not there.
    pub fn complete_environment(&self, built: &[String], events: &Events) -> Result<()> {
        let (root, lock) = (self.environment(), self.lock()?);
        let has_torch = !files::matching(&root, "lib/*/site-packages/torch-*.dist-info").is_empty();
        if root.join("bin/python").exists() && (has_torch || lock.version(TORCH).is_none()) {
            return Ok(());
        }
        events.note(format!("uv first installs the project's other packages in {root}"));
        let skipped =
            [built, &lock.lost_wheels()].concat().into_iter().map(|name| format!("--no-install-package={name}"));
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
            let (member, list, requirement) = pyproject::listed_in(&members, &name, &place)?;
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
            if outcome.as_ref().is_err_and(is_for_other_python)
                && Pyproject::read(&self.folder)?.limit_lock(against, events)?
            {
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
        Pyproject::read(&self.folder)?.write_options(options)?;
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
        let (here, top) = (env::current_dir()?, files::resolve(&self.folder)?);
        let mut all: Vec<_> = self.lock()?.folders().filter_map(|folder| files::resolve(&folder).ok()).collect();
        all.retain(|folder| folder.starts_with(&top) && folder.join("pyproject.toml").is_file());
        let around = all.iter().filter(|folder| here.starts_with(folder)).max_by_key(|folder| folder.as_str().len());
        all.insert(0, around.cloned().unwrap_or(top));
        Ok(all)
    }

    /// Installs what the lock has as the dependencies of `names`. `uv sync` leaves out those of an extra, a group or a member.
    pub fn install_dependencies(&self, lock: &Lock, names: &[String], against: &Against) -> Result<()> {
        let needed: Vec<_> =
            names.iter().flat_map(|name| lock.dependencies(name)).map(|name| format!("{name}==")).collect();
        let mut lines = lock.constraints(against, names);
        lines.retain(|line| needed.iter().any(|start| line.starts_with(start)));
        if lines.is_empty() {
            return Ok(());
        }
        lines.extend(against.packages.get(TORCH).map(|version| format!("{TORCH}=={version}")));
        let words = ["pip".into(), "install".into(), format!("--python={}", against.python())];
        self.uv(&self.folder, words.into_iter().chain(lines)).map(drop)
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
