//! Replaces a checkout's Git LFS pointers with their files, which are kept beside the repository's mirror.

use camino::Utf8Path;
use git2::Repository;

use super::mirror::Mirror;
use crate::error::{Error, Result};
use crate::sys::env;

pub fn is_used_in(checkout: &Utf8Path) -> bool {
    let Ok(index) = Repository::open(checkout).and_then(|repository| repository.index()) else { return false };
    let paths = index.iter().filter_map(|entry| String::from_utf8(entry.path).ok());
    let mut attributes = paths
        .filter(|path| path.ends_with(".gitattributes"))
        .filter_map(|path| std::fs::read(checkout.join(path)).ok());
    attributes.any(|text| memchr::memmem::find(&text, b"filter=lfs").is_some())
}

pub fn pull(mirror: &Mirror, checkout: &Utf8Path) -> Result<()> {
    if env::program("git-lfs").is_none() {
        return Err(Error::host("git-lfs is not installed"));
    }
    // The build's own git needs the filter too, or it would take each of these files for changed.
    let mut config = Repository::open(checkout)?.config()?;
    config.set_str("filter.lfs.process", "git-lfs filter-process")?;
    config.set_str("filter.lfs.clean", "git-lfs clean -- %f")?;
    config.set_str("lfs.storage", mirror.path.join("lfs").as_str())?;

    let git = mirror.git(mirror.cache.pip.timeout()).cwd(checkout).args([
        "-c",
        &format!("remote.origin.url={}", mirror.url.with_credentials()),
        "lfs",
    ]);
    let run = |args: &[&str]| match git.clone().args(args).capture()? {
        answer if answer.status == 0 => Ok(()),
        answer => Err(Error::failed(format!(
            "git-lfs failed: {}",
            mirror.mask(answer.stderr.lines().next().unwrap_or_default())
        ))),
    };
    if !mirror.cache.offline {
        run(&["fetch", "origin", "HEAD"])?;
    }
    run(&["checkout"])
}
