//! Fetches the sdist that uv chooses, or the file that a record has pinned.

use super::cache::Cache;
use super::download;
use crate::error::{Error, Result};
use crate::index::choice::{self, Choice};
use crate::index::listing::{self, Link};
use crate::model::component::normalise;
use crate::model::digest::Digest;
use crate::model::requirement::file_url_path;
use crate::model::source::{Url, WantedVersion};
use crate::sys::hashing;

pub fn fetch(cache: &Cache, name: &str, wanted: &WantedVersion, pin: Option<&Digest>) -> Result<Digest> {
    let project = normalise(name);
    if let Some(pin) = pin
        && let Some(url) = find(cache, &project, None, |link| digest(link, &project).as_ref() == Some(pin))?
    {
        return download::fetch(cache, &url, Some(pin));
    }
    let Choice { file, version, passed_over, for_later_python } =
        choice::sdist(&cache.uv()?, name, wanted, &cache.constraints)?;
    if let Some(newest) = passed_over {
        cache.events.note(format!("{name} {newest} has no sdist, and the newest release that has one is {version}"));
    }
    if let Some(newest) = for_later_python {
        cache
            .events
            .note(format!("{name} {newest} needs a later Python, and the newest release for this one is {version}"));
    }
    let listed = file.sha256();
    match pin.or(listed.as_ref()) {
        Some(digest) if download::cached(cache, digest.as_str()).is_some() => Ok(digest.clone()),
        expected => download::fetch(cache, &file.url(), expected),
    }
}

/// Where an index has this file of a project. `first` is an index that comes before the user's.
pub fn locate(cache: &Cache, project: &str, file: &str, first: Option<&str>) -> Result<Url> {
    find(cache, project, first, |link| link.url.file_name().replace("%2B", "+") == file)?.ok_or_else(|| {
        Error::host(format!("the package index does not have {file}"))
            .help("name an index that has it in pip's settings")
    })
}

fn find(cache: &Cache, project: &str, first: Option<&str>, is_it: impl Fn(&Link) -> bool) -> Result<Option<Url>> {
    for place in cache.pip.listings(project, first) {
        let links = cache.with_retries(|timeout| listing::read(&cache.pip, &place, timeout))?;
        if let Some(link) = links.into_iter().find(&is_it) {
            return Ok(Some(link.url));
        }
    }
    Ok(None)
}

/// A folder lists no digests, so the project's files in it are read.
fn digest(link: &Link, project: &str) -> Option<Digest> {
    let path = file_url_path(link.url.with_credentials());
    let own =
        path.filter(|path| path.extension() != Some("whl") && normalise(link.url.file_name()).starts_with(project));
    link.sha256.clone().or_else(|| hashing::file(&own?).ok())
}
