//! Takes a package's wheel from a site, in place of a build.

use camino::Utf8PathBuf;

use crate::error::{Error, Result};
use crate::event::Events;
use crate::host;
use crate::model::arch::{Arch, Gpu};
use crate::resolve::{BuildKind, Draft, Provisioned};
use crate::site::{self, Found, Wanted};
use crate::source::download;
use crate::sys::env;

/// `None` also where the user has asked for a build of their own, as with a patch or a setting.
pub fn find(draft: &Draft, events: &Events) -> Result<Option<Found>> {
    let (request, switches) = (&draft.request, draft.request.switches);
    let (Some(package), Some(against)) = (&draft.profile.package, &draft.against) else { return Ok(None) };
    let has_settings = !(request.settings.is_empty() && request.env.is_empty() && request.sources.is_empty());
    let is_own = has_settings || !request.changes.is_empty() || switches.update || switches.locked || switches.repair;
    let is_plain = !is_own && draft.kind == BuildKind::Wheel && package.hashes.is_empty() && !request.sites.is_empty();
    let Some(version) = package.wanted().filter(|_| is_plain) else { return Ok(None) };

    let mut arch = targets(draft)?;
    arch.iter_mut().filter(|arch| !arch.is_empty()).for_each(|arch| arch.extend_from_slice(&draft.kept_targets));
    let wanted = Wanted { name: &package.name, version, preferred: package.preferred.as_ref(), against, arch };
    let cache = Provisioned::default().source_cache(draft, events);
    let is_reachable = |site: &&String| !switches.offline || !site.starts_with("http");
    request.sites.iter().filter(is_reachable).find_map(|site| site::find(&cache, site, &wanted).transpose()).transpose()
}

/// Brings the wheel into the cache, and fails unless it has the digest that the site lists.
pub fn fetch(draft: &Draft, Found { link, .. }: &Found, events: &Events) -> Result<Utf8PathBuf> {
    let (cache, url) = (Provisioned::default().source_cache(draft, events), &link.url);
    let damaged = |error: Error| error.help("tell the site's owner; --update builds the package from source instead");
    let digest =
        link.sha256.as_ref().ok_or_else(|| damaged(Error::failed(format!("the site lists no digest for {url}"))))?;
    if download::verified(&cache, digest.as_str())?.is_none() {
        download::fetch(&cache, url, Some(digest)).map_err(damaged)?;
    }
    download::cached(&cache, digest.as_str())
        .ok_or_else(|| damaged(Error::failed(format!("{url} has gone from the cache"))))
}

/// The targets that the user has named, or else this machine's. `None` if there are neither.
pub fn targets(draft: &Draft) -> Result<Option<Vec<Arch>>> {
    let (kinds, variables): (&[_], &[_]) = match draft.torch().map(|torch| torch.gpu) {
        Some(Gpu::Cuda) => (&[Gpu::Cuda], &["TORCH_CUDA_ARCH_LIST"]),
        Some(Gpu::Rocm) => (&[Gpu::Rocm], &["PYTORCH_ROCM_ARCH"]),
        _ => (&[Gpu::Cuda, Gpu::Rocm], &["PYTORCH_ROCM_ARCH", "TORCH_CUDA_ARCH_LIST"]),
    };
    let exported = || variables.iter().filter_map(|name| env::var(name)).find(|list| !list.trim().is_empty());
    match draft.request.arch.clone().or_else(exported) {
        Some(list) if list.eq_ignore_ascii_case("cpu") => Ok(Some(Vec::new())),
        Some(list) => Arch::parse_some(&list).map(Some),
        None => Ok(kinds.iter().map(|gpu| host::gpus::find(*gpu)).find(|found| !found.is_empty())),
    }
}
