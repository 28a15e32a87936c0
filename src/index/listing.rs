//! The files that an index's page, or a folder of `--find-links`, lists for a project.

use std::io::Read;
use std::time::Duration;

use camino::Utf8Path;

use super::http::{self, Response};
use crate::error::Result;
use crate::model::digest::Digest;
use crate::model::source::Url;
use crate::sys::files;

pub struct Link {
    pub url: Url,
    pub sha256: Option<Digest>,
    pub yanked: bool,
}

/// An index that lacks the project lists nothing. One that refuses is an error, or the next might supply a stranger's package.
pub fn read(place: &str, timeout: Duration) -> Result<Vec<Link>> {
    let folder = Utf8Path::new(place.strip_prefix("file://").unwrap_or(place));
    if folder.is_dir() {
        let paths = files::matching(&files::resolve(folder)?, "*");
        let urls = paths.into_iter().filter_map(|path| url::Url::from_file_path(path).ok());
        return Ok(urls.map(|url| Link { url: Url::new(url), sha256: None, yanked: false }).collect());
    }
    let url = Url::new(place);
    let mut page = String::new();
    match http::get(&url, timeout)? {
        Response::Found(mut body) => body.read_to_string(&mut page).map_err(|error| http::cut_off(&url, error))?,
        Response::Absent(_) => return Ok(Vec::new()),
        Response::Refused(status) => return Err(http::refusal(&url, status)),
    };
    Ok(url::Url::parse(place).ok().and_then(|base| anchors(&page, &base)).unwrap_or_default())
}

/// Reads a PEP 503 page. Every index and `--find-links` page serves this form, and only some serve PEP 691's JSON.
fn anchors(page: &str, base: &url::Url) -> Option<Vec<Link>> {
    let link = |node: &tl::Node| {
        let attributes = node.as_tag().filter(|tag| tag.name() == "a")?.attributes();
        let mut url = base.join(&attributes.get("href")??.as_utf8_str().replace("&amp;", "&")).ok()?;
        let sha256 = url.fragment().and_then(|fragment| Digest::parse(fragment.strip_prefix("sha256=")?));
        url.set_fragment(None);
        Some(Link { url: Url::new(url), sha256, yanked: attributes.contains("data-yanked") })
    };
    Some(tl::parse(page, tl::ParserOptions::default()).ok()?.nodes().iter().filter_map(link).collect())
}

#[cfg(test)]
mod tests {
    #[test]
    fn attributes_with_no_value_hide_nothing() {
        let page = r#"<a download href="a.zip">a</a><a href='b.zip?x&amp;y' data-core-metadata data-yanked>b</a>"#;
        let links = super::anchors(page, &"http://index/p/".parse().unwrap()).unwrap();
        let found: Vec<_> = links.iter().map(|link| (link.url.with_credentials(), link.yanked)).collect();
        assert_eq!(found, [("http://index/p/a.zip", false), ("http://index/p/b.zip?x&y", true)]);
    }
}
