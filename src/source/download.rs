//! Downloads files into the cache, where each is kept under its digest.

use std::io::Read;
use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};
use pep440_rs::Version;

use super::cache::{Cache, FILES};
use crate::error::{Error, Kind, Result};
use crate::index::http::{self, Response};
use crate::model::digest::Digest;
use crate::model::source::{Remote, Source, Url};
use crate::sys::files::{self, Partial};
use crate::sys::hashing;

pub fn fetch(cache: &Cache, url: &Url, expected: Option<&Digest>) -> Result<Digest> {
    let folder = cache.root.join(FILES);
    cache.with_retries(|timeout| {
        let mut partial = Partial::new(&folder, false)?;
        let digest = hashing::copy(open(cache, url, timeout)?, partial.file())
            .map_err(|error| if error.kind == Kind::Failed { http::cut_off(url, error) } else { error })?;
        if let Some(expected) = expected.filter(|expected| **expected != digest) {
            return Err(Error::failed(format!("{url} does not have the expected checksum"))
                .note(format!("expected sha256 {expected}\nreceived sha256 {digest}"))
                .help("if the file was replaced on purpose, and you trust the new one, correct `sha256`"));
        }
        let name = percent_encoding::percent_decode_str(url.file_name()).decode_utf8_lossy().replace('/', "_");
        let entry = folder.join(digest.as_str());
        fs_err::create_dir_all(&entry)?;
        partial.commit(&entry.join(if name.trim_matches('.').is_empty() { "download" } else { &name }))?;
        Ok(digest)
    })
}

/// Moves a file that has this digest into the cache.
pub fn adopt(cache: &Cache, file: &Utf8Path, digest: &Digest) -> Result<()> {
    let entry = cache.root.join(FILES).join(digest.as_str());
    fs_err::create_dir_all(&entry)?;
    Ok(fs_err::rename(file, entry.join(file.file_name().unwrap_or_default()))?)
}

pub fn cached(cache: &Cache, pin: &str) -> Option<Utf8PathBuf> {
    files::matching(&cache.root.join(FILES).join(pin), "*").pop()
}

/// The version in the name of an sdist that has been fetched from an index.
pub fn release(cache: &Cache, source: &Source, pin: &str) -> Option<Version> {
    let Source::Remote(Remote::Sdist { .. }) = source else { return None };
    let file = cached(cache, pin)?;
    file.file_stem()?.trim_end_matches(".tar").rsplit('-').next()?.parse().ok()
}

/// The cached file, if its contents are the same as when it arrived.
pub fn verified(cache: &Cache, pin: &str) -> Result<Option<Utf8PathBuf>> {
    let Some(file) = cached(cache, pin) else { return Ok(None) };
    Ok((hashing::file(&file)?.as_str() == pin).then_some(file))
}

pub fn discard(cache: &Cache, pin: &str) -> Result<()> {
    files::remove(cache.root.join(FILES).join(pin))
}

fn open(cache: &Cache, url: &Url, timeout: Duration) -> Result<Box<dyn Read>> {
    match http::get(&cache.pip, url, timeout)? {
        Response::Found(body, _) => Ok(body),
        Response::Absent(cause) => {
            Err(Error::input(format!("cannot download {url}")).note(cause).help("check the URL, and your access to it"))
        }
        Response::Refused(status) => Err(http::refusal(url, status)),
    }
}
