//! The files that an index's page, or a folder of `--find-links`, lists for a project.
//!
//! uv chooses a file, but cannot look one up by its digest. This finds the files that a record has pinned.

use std::time::Duration;

use super::http::{self, Response};
use super::settings::PipSettings;
use crate::error::Result;
use crate::model::digest::Digest;
use crate::model::requirement::file_url_path;
use crate::model::source::Url;
use crate::sys::files;

pub struct Link {
    pub url: Url,
    pub sha256: Option<Digest>,
}

/// An index that lacks the project lists nothing. One that refuses is an error, or the next might supply a stranger's package.
pub fn read(settings: &PipSettings, place: &str, timeout: Duration) -> Result<Vec<Link>> {
    let folder = file_url_path(place).unwrap_or_else(|| place.into());
    let local_page =
        url::Url::from_file_path(folder.join("index.html")).ok().filter(|_| folder.join("index.html").is_file());
    if folder.is_dir() && local_page.is_none() {
        let paths = files::matching(&files::resolve(&folder)?, "*");
        let urls = paths.into_iter().filter_map(|path| url::Url::from_file_path(path).ok());
        return Ok(urls.map(|url| Link { url: Url::new(url), sha256: None }).collect());
    }
    let url = Url::new(local_page.as_ref().map_or(place, url::Url::as_str));
    match http::get(settings, &url, timeout)? {
        Response::Found(body, base) => {
            let page = std::io::read_to_string(body).map_err(|error| http::cut_off(&url, error))?;
            Ok(anchors(&page, &base).unwrap_or_default())
        }
        Response::Absent(_) => Ok(Vec::new()),
        Response::Refused(status) => Err(http::refusal(&url, status)),
    }
}

/// Reads a PEP 503 page. Every index and `--find-links` page serves this form, and only some serve PEP 691's JSON.
fn anchors(page: &str, base: &url::Url) -> Option<Vec<Link>> {
    let link = |node: &tl::Node| {
        let attributes = node.as_tag().filter(|tag| tag.name() == "a")?.attributes();
        let mut url = base.join(&attributes.get("href")??.as_utf8_str().replace("&amp;", "&")).ok()?;
        let sha256 = url.fragment().and_then(|fragment| Digest::parse(fragment.strip_prefix("sha256=")?));
        url.set_fragment(None);
        Some(Link { url: Url::new(url), sha256 })
    };
    Some(tl::parse(page, tl::ParserOptions::default()).ok()?.nodes().iter().filter_map(link).collect())
}

#[cfg(test)]
mod tests {
    #[test]
    fn attributes_with_no_value_hide_nothing() {
        let page = r#"<a download href="a.zip">a</a><a href='b.zip?x&amp;y' data-core-metadata data-yanked>b</a>"#;
        let links = super::anchors(page, &"http://index/p/".parse().unwrap()).unwrap();
        let found: Vec<_> = links.iter().map(|link| link.url.with_credentials()).collect();
        assert_eq!(found, ["http://index/p/a.zip", "http://index/p/b.zip?x&y"]);
    }
}
