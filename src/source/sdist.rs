//! Finds a release's sdist on the site's package index.
//!
//! `pip download` would do it too, but runs the project's build back end just to read its metadata.

use pep440_rs::Version;

use super::cache::Cache;
use super::download;
use crate::error::{Error, Result};
use crate::index::listing::{self, Link};
use crate::model::component::normalise;
use crate::model::digest::Digest;
use crate::model::source::{Url, WantedVersion};

pub fn fetch(cache: &Cache, name: &str, wanted: &WantedVersion, pin: Option<&Digest>) -> Result<Digest> {
    let project = normalise(name);
    let mut releases = Vec::new();
    for place in cache.pip.listings(&project, None) {
        let links = links(cache, &place)?.into_iter();
        releases.extend(links.filter_map(|link| Some((version_of(link.url.file_name(), &project)?, link))));
    }
    releases.sort_by(|(first, _), (second, _)| second.cmp(first));

    let pinned = releases.iter().find(|(_, link)| pin.is_some() && link.sha256.as_ref() == pin);
    let fitting = releases.iter().find(|(version, link)| wanted.admits(version, link.yanked));
    let Some((_, link)) = pinned.or(fitting) else {
        let newest: Vec<_> = releases.iter().take(5).map(|(version, _)| version.to_string()).collect();
        let versions = Option::from(wanted.clone()).unwrap_or("at all".to_owned());
        let error = Error::input(format!("the package index has no sdist of {name} {versions}"));
        return Err(if newest.is_empty() {
            error.help("check the name; many projects publish only wheels, and must be built from git")
        } else {
            error.help(format!("its newest are {}", newest.join(", ")))
        });
    };
    download::fetch(cache, &link.url, pin.or(link.sha256.as_ref()))
}

/// Where an index has this file of a project. `first` is an index that comes before the site's.
pub fn locate(cache: &Cache, project: &str, file: &str, first: Option<&str>) -> Result<Url> {
    for place in cache.pip.listings(project, first) {
        let mut links = links(cache, &place)?.into_iter();
        if let Some(link) = links.find(|link| link.url.file_name().replace("%2B", "+") == file) {
            return Ok(link.url);
        }
    }
    Err(Error::host(format!("the package index does not have {file}"))
        .help("name an index that has it in pip's settings"))
}

fn links(cache: &Cache, place: &str) -> Result<Vec<Link>> {
    cache.with_retries(|timeout| listing::read(place, timeout))
}

fn version_of(file: &str, project: &str) -> Option<Version> {
    let stem = [".tar.gz", ".zip", ".tar.bz2", ".tar.xz"].iter().find_map(|ending| file.strip_suffix(ending))?;
    let (name, version) = stem.rsplit_once('-')?;
    version.replace("%2B", "+").parse().ok().filter(|_| normalise(name) == project)
}
