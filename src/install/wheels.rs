//! The checked wheels of one component, as `install` and `add` take them.

use camino::Utf8PathBuf;

use crate::error::{Error, Result};
use crate::model::component::Component;
use crate::model::feature::Feature;
use crate::model::record::{Built, LockFile};
use crate::model::source::Source;
use crate::python;
use crate::run::Session;
use crate::sys::files;
use crate::wheel::{self, publish};
use crate::workspace::layout::Folders;

pub struct Wheels<'a> {
    pub component: &'a Component,
    pub paths: Vec<Utf8PathBuf>,
    /// Whether the component has installed files into its prefix.
    pub has_prefix: bool,
    /// The features that were on when the wheels were checked.
    pub features: Vec<Feature>,
}

pub fn read_lock(folders: &Folders) -> Result<LockFile> {
    let lock = publish::read_lock(&folders.out.join(publish::LOCK))?;
    lock.ok_or_else(|| not_built(format!("nothing has been published in {}", folders.out)))
}

impl<'a> Wheels<'a> {
    /// Each component's wheels in the output folder. Fails unless they are whole and were built against each other.
    pub fn published(session: &Session<'a>) -> Result<Vec<Self>> {
        let lock = read_lock(&session.build.folders)?;
        session.build.profile.components.iter().map(|component| Self::in_lock(session, component, &lock)).collect()
    }

    /// The wheel that points at the folder of an editable build.
    pub fn editable(folders: &Folders, component: &'a Component) -> Self {
        let paths = wheel::list(&folders.component(&component.name).wheels());
        Self { component, paths, has_prefix: false, features: Vec::new() }
    }

    fn in_lock(session: &Session, component: &'a Component, lock: &LockFile) -> Result<Self> {
        let (name, folders) = (&component.name, &session.build.folders);
        let is_published = |component: &Component| matches!(component.source, Source::Published(_));
        // Another profile may have taken the published package under the same name since.
        let record =
            lock.record(name).filter(|record| is_published(component) || !is_published(&record.component.recipe));
        let record = record.ok_or_else(|| {
            not_built(format!("{name} has not been built"))
                .note("or what it was built against has changed since, or another profile's has replaced it")
        })?;
        let is_stale =
            |need: &&Built| lock.record(&need.recipe.name).is_some_and(|now| now.component.wheels != need.wheels);
        if let Some(need) = record.needs.iter().find(is_stale) {
            return Err(not_built(format!("{name} was built against another {} than is there now", need.recipe.name)));
        }
        let built = &record.component;
        let mut paths = Vec::new();
        for (file, sha256) in &built.wheels {
            let path = folders.out.join(file);
            if !path.is_file() || session.fingerprints.digests.digest(&path)? != *sha256 {
                return Err(not_built(format!("{path} is missing, or is not the wheel that was built")));
            }
            paths.push(path);
        }
        let has_prefix = !files::matching(&folders.component(name).prefix(), "*").is_empty();
        if paths.is_empty() && built.recipe.compiles() && !has_prefix {
            return Err(not_built(format!("the files of {name} are no longer in {}", folders.work)));
        }

        let found = python::found_features(&folders.component(name).features());
        let features =
            component.features.iter().filter(|feature| found.get(&feature.name) == Some(&true)).cloned().collect();
        Ok(Self { component, paths, has_prefix, features })
    }
}

fn not_built(message: String) -> Error {
    Error::input(message).help("run `wheelkiln build` first; give `install` the same --out, --work, --set and --only")
}
