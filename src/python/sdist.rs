//! Reads the metadata that an sdist has beside its source.

use std::sync::LazyLock;

use camino::Utf8Path;
use regex::Regex;

use crate::model::against::SdistFacts;
use crate::model::requirement::Requirement;
use crate::sys::files;

/// `None` for a source that is no sdist.
pub fn read(project: &Utf8Path) -> Option<SdistFacts> {
    let text = |path: &Utf8Path| Some(String::from_utf8_lossy(&std::fs::read(path).ok()?).into_owned());
    let metadata = text(&project.join("PKG-INFO"))?;
    let headers: Vec<_> =
        metadata.lines().take_while(|line| !line.is_empty()).filter_map(|line| line.split_once(':')).collect();
    let all = |field: &'static str| {
        headers.iter().filter(move |(name, _)| name.eq_ignore_ascii_case(field)).map(|(_, value)| value.trim())
    };

    let mut dependencies: Vec<_> = all("Requires-Dist").map(str::to_owned).collect();
    if dependencies.is_empty() {
        // Before 2023, setuptools listed them only here, above the sections for extras and markers.
        let lists =
            ["*.egg-info/requires.txt", "*/*.egg-info/requires.txt"].map(|pattern| files::matching(project, pattern));
        let list = lists.concat().first().and_then(|path| text(path)).unwrap_or_default();
        let lines = list.lines().map(str::trim).take_while(|line| !line.starts_with('['));
        dependencies.extend(lines.filter(|line| !line.is_empty()).map(str::to_owned));
    }
    dependencies.retain(|line| Requirement::parse(line).condition().evaluate_extras(&[]));

    let mut links: Vec<_> = all("Home-page").chain(all("Project-URL")).chain(all("Download-URL")).collect();
    links.sort_by_key(|link| !["source", "repo", "code"].iter().any(|label| link.to_lowercase().starts_with(label)));
    Some(SdistFacts {
        name: all("Name").next()?.to_owned(),
        version: all("Version").next().unwrap_or_default().to_owned(),
        requires_python: all("Requires-Python").next().map(str::to_owned),
        dependencies,
        repository: links.into_iter().find_map(repository),
    })
}

/// The repository that a link leads into, with the project's folder in it.
fn repository(link: &str) -> Option<String> {
    static LINK: LazyLock<Regex> = LazyLock::new(|| {
        let host = r"(?:www\.)?((?:github\.com|gitlab\.com|codeberg\.org|bitbucket\.org|gitee\.com)/[\w.-]+/[\w.-]+)";
        Regex::new(&format!(r"(?-u)https?://{host}(?:/(?:-/)?tree/[\w.-]+/([\w./-]*\w))?"))
            .expect("this pattern is valid")
    });
    let found = LINK.captures(link)?;
    let folder = found.get(2).map(|folder| format!("#subdirectory={}", folder.as_str())).unwrap_or_default();
    Some(format!("https://{}{folder}", &found[1]))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_link_is_cut_to_its_repository() {
        let cases = [
            ("Source, https://github.com/a/b.git", Some("https://github.com/a/b.git")),
            ("http://www.github.com/a/b/archive/1.0.tar.gz", Some("https://github.com/a/b")),
            (
                "https://gitlab.com/a/b/-/tree/main/bindings/torch/",
                Some("https://gitlab.com/a/b#subdirectory=bindings/torch"),
            ),
            ("https://a.github.io/b/", None),
        ];
        for (link, expected) in cases {
            assert_eq!(super::repository(link).as_deref(), expected);
        }
    }
}
