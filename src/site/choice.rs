//! Finds the wheel in a site that fits an environment and its GPUs.

use pep440_rs::Version;
use serde::Deserialize;

use super::catalogue::{CATALOGUE, Catalogue, FORMAT, Index};
use crate::error::{Error, Result};
use crate::index::http::{self, Response};
use crate::index::listing::{self, Link};
use crate::model::against::{Against, TORCH};
use crate::model::arch::{Arch, Gpu, Target};
use crate::model::source::{Url, WantedVersion};
use crate::source::Cache;
use crate::sys::files;
use crate::wheel;

pub struct Wanted<'a> {
    pub name: &'a str,
    pub version: &'a WantedVersion,
    pub preferred: Option<&'a Version>,
    pub against: &'a Against,
    /// `None` where no GPU is in sight and none was named. An empty list asks for the CPU.
    pub arch: Option<Vec<Arch>>,
}

pub struct Found {
    pub link: Link,
    pub target: Target,
}

/// `site` is a folder or a URL: that of a whole site, or of one of its indexes.
pub fn find(cache: &Cache, site: &str, wanted: &Wanted) -> Result<Option<Found>> {
    let base = if site.contains("://") { site.trim_end_matches('/').to_owned() } else { files::url_of(site.as_ref())? };
    let mut indexes = catalogue(cache, &base)?.indexes;
    indexes.retain(|index| wanted.fits(index));
    // With no GPU to go by, only a site that leaves no choice can be used.
    if wanted.arch.is_none() && indexes.len() > 1 {
        return Ok(None);
    }
    let mut candidates = Vec::new();
    for index in indexes {
        let page = format!("{base}/{}/{}/", index.path, wanted.name);
        for link in cache.with_retries(|timeout| listing::read(&cache.pip, &page, timeout))? {
            if let Some(version) = wanted.version_of(&link) {
                let rank = (wanted.preferred == Some(&version), version, std::cmp::Reverse(index.target.arch.len()));
                candidates.push((rank, Found { link, target: index.target.clone() }));
            }
        }
    }
    Ok(candidates.into_iter().max_by(|(one, _), (other, _)| one.cmp(other)).map(|(_, found)| found))
}

fn catalogue(cache: &Cache, base: &str) -> Result<Catalogue> {
    #[derive(Deserialize)]
    struct Stored {
        format: u32,
        #[serde(flatten)]
        catalogue: Catalogue,
    }
    let url = Url::new(format!("{base}/{CATALOGUE}"));
    let no_site = |cause: String| {
        Error::input(format!("there is no site at {}", Url::new(base)))
            .note(cause)
            .help("give --site or WHEELKILN_SITE a folder that `wheelkiln publish` has written, or its URL")
    };
    match cache.with_retries(|timeout| http::get(&cache.pip, &url, timeout))? {
        Response::Found(body, _) => match serde_json::from_reader(std::io::BufReader::new(body)) {
            Ok(Stored { format: ..=FORMAT, catalogue }) => Ok(catalogue),
            Ok(_) => Err(Error::input(format!("{url} is from a newer wheelkiln")).help("upgrade wheelkiln")),
            Err(error) => Err(no_site(error.to_string())),
        },
        Response::Absent(cause) => Err(no_site(cause)),
        Response::Refused(status) => Err(http::refusal(&url, status)),
    }
}

impl Wanted<'_> {
    fn fits(&self, Index { torch, target, .. }: &Index) -> bool {
        let has_torch = torch.as_ref().is_none_or(|own| self.against.packages.get(TORCH) == Some(own));
        let has_targets = match &self.arch {
            Some(arch) if arch.is_empty() => target.gpu == Gpu::None,
            Some(arch) => arch.iter().all(|wanted| target.arch.iter().any(|held| held.serves(wanted))),
            None => torch.is_none() || self.against.torch.as_ref().is_some_and(|own| own.gpu == target.gpu),
        };
        has_torch && has_targets
    }

    /// The public version of a wheel that was asked for, and that this Python can load.
    fn version_of(&self, link: &Link) -> Option<Version> {
        let file = percent_encoding::percent_decode_str(link.url.file_name()).decode_utf8().ok()?;
        let version =
            wheel::name_and_version(file.as_ref().as_ref()).1.parse().ok().filter(|own| self.version.admits(own))?;
        let [platform, abi, python] = file.strip_suffix(".whl")?.rsplit('-').take(3).collect::<Vec<_>>()[..] else {
            return None;
        };
        // As in `cpython-313t-x86_64-linux-gnu`.
        let own = self.against.abi.split('-').nth(1)?;
        let minor = |tag: &str| tag.strip_prefix('3')?.parse::<u32>().ok();
        let loads = match abi {
            "none" => python.contains("py3") || python == format!("cp{own}"),
            "abi3" => minor(own) >= Some(minor(python.strip_prefix("cp")?)?),
            _ => abi == format!("cp{own}"),
        };
        (loads && (platform == "any" || platform.ends_with(std::env::consts::ARCH)))
            .then(|| Version::without_local(version))
    }
}
