//! Reads the short forms in which a command line names a profile or a source.

use camino::{Utf8Path, Utf8PathBuf};

use super::builtin;
use super::node::File;
use crate::error::{Error, Result};
use crate::model::component::{fits_name, is_inside};
use crate::model::digest::Digest;
use crate::model::requirement::{Requirement, Supplier, redacted};
use crate::model::source::{Remote, Source, Url};
use crate::sys::{env, files};

pub const DEFAULT_FILE: &str = "wheelkiln.toml";

const FILE_ENDINGS: &[&str] = &[".tar.gz", ".tgz", ".tar.xz", ".txz", ".tar.bz2", ".tbz2", ".tar", ".zip", ".whl"];

pub enum Named {
    Profile(File),
    Project(Located),
}

/// A source, and the folder in it that `#subdirectory=` names.
#[derive(Clone)]
pub struct Located {
    pub source: Source,
    pub subfolder: Option<Utf8PathBuf>,
}

pub fn profile(argument: &str) -> Result<Named> {
    if builtin::text(argument).is_some() {
        return Ok(Named::Profile(File::Builtin(argument.to_owned())));
    }
    let expanded = env::expand_home(argument);
    let path = Utf8Path::new(&expanded);
    let file = if path.is_dir() { path.join(DEFAULT_FILE) } else { path.to_owned() };
    if file.is_file() && file_stem(argument).is_none() {
        return Ok(Named::Profile(File::Disk(files::resolve(&file)?)));
    }
    locate(argument).map(Named::Project).map_err(|error| {
        if argument.contains(['/', '.', '@']) {
            error
        } else {
            Error::input(format!("`{argument}` is not a built-in profile, a file or a folder"))
                .suggest(argument, builtin::names())
        }
    })
}

pub fn names_profile(argument: &str) -> bool {
    matches!(profile(argument), Ok(Named::Profile(_)))
}

/// Reads a source as pip takes it, with an optional `NAME @` before a URL, and `#subdirectory=` or `#sha256=` after it.
pub fn locate(argument: &str) -> Result<Located> {
    let argument = env::expand_home(argument.trim());
    let place = match Requirement::parse(&argument) {
        Requirement { name: Some(_), from: Supplier::Place(url), .. } if url.contains("://") => url,
        _ => &argument,
    };
    let has_fragment = |(_, fragment): &(&str, &str)| fragment.contains('=') && !Utf8Path::new(place).exists();
    let (place, fragment) = place.split_once('#').filter(has_fragment).unwrap_or((place, ""));
    let parameter = |name: &str| {
        url::form_urlencoded::parse(fragment.as_bytes()).find(|(key, _)| key == name).map(|(_, value)| value)
    };
    let subfolder = parameter("subdirectory").map(|folder| Utf8PathBuf::from(folder.trim_end_matches('/')));
    if let Some(outside) = subfolder.as_ref().filter(|folder| !is_inside(folder)) {
        return Err(Error::input(format!("the subdirectory {outside} is outside the source"))
            .help("give it from the top of the source, with no `..`"));
    }
    Ok(Located { source: source(place, parameter("sha256").as_deref())?, subfolder })
}

/// Reads `PATH`, `PATH@REF`, `URL[@REF]` or `NAME==VERSION`.
fn source(argument: &str, sha256: Option<&str>) -> Result<Source> {
    // pip takes a `file:` URL with no `git+` for a plain folder.
    let is_plain_folder = |path: &std::path::PathBuf| path.is_dir() && git2::Repository::open(path).is_err();
    let folder = argument
        .starts_with("file:")
        .then(|| url::Url::parse(argument).ok()?.to_file_path().ok().filter(is_plain_folder))
        .flatten();
    let path = folder.map_or_else(|| Ok(argument.into()), env::utf8)?;
    if path.exists() {
        return Ok(Source::Path(files::resolve(&path)?));
    }
    if is_url(argument) && file_stem(Url::new(argument).file_name()).is_some() {
        return Ok(Source::Remote(Remote::File { url: Url::new(argument), sha256: sha256.map(digest).transpose()? }));
    }
    let (location, reference) = split_reference(argument);
    if is_url(location) {
        return git(location.strip_prefix("git+").unwrap_or(location), reference).map(Source::Remote);
    }
    if reference.is_some() && Utf8Path::new(location).is_dir() {
        return git(files::resolve(Utf8Path::new(location))?.as_str(), reference).map(Source::Remote);
    }
    sdist(argument).filter(|_| argument.contains("==")).map(Source::Remote).ok_or_else(|| {
        Error::input(format!("there is no file or folder at {}", redacted(argument)))
            .help("give a path that exists, a git URL as URL@REF, or an sdist as NAME==VERSION")
    })
}

/// `scheme://...`, or ssh's short form `[user@]host:path`.
pub fn is_url(text: &str) -> bool {
    text.split_once(':').is_some_and(|(before, _)| !before.is_empty() && !before.contains('/'))
}

/// Splits at the last `@` of the path. An `@` before the path ends a user's name.
fn split_reference(argument: &str) -> (&str, Option<String>) {
    let path_start = match argument.split_once("://") {
        Some((scheme, rest)) => scheme.len() + 3 + rest.find('/').unwrap_or(rest.len()),
        None if is_url(argument) => argument.find(':').unwrap_or(0),
        None => 0,
    };
    match argument[path_start..].rfind('@').map(|at| path_start + at) {
        Some(at) => (&argument[..at], Some(argument[at + 1..].to_owned())),
        None => (argument, None),
    }
}

pub fn git(url: &str, reference: Option<String>) -> Result<Remote> {
    if let Some(name) = &reference
        && (name.starts_with(['-', '+']) || !git2::Reference::is_valid_name(&format!("refs/heads/{name}")))
    {
        return Err(Error::input(format!(
            "`{}` cannot name a git branch, tag or commit",
            name.split('?').next().unwrap_or_default()
        ))
        .help("give a name such as main or v2.6.0, or a commit's id"));
    }
    Ok(Remote::Git { url: Url::new(url), reference })
}

pub fn sdist(requirement: &str) -> Option<Remote> {
    let (name, version) =
        requirement.split_once("==").map_or((requirement, None), |(name, version)| (name, Some(version.trim())));
    let name = name.trim();
    let is_version = |version: &str| version.parse::<pep440_rs::Version>().is_ok();
    (!name.is_empty() && name.chars().all(fits_name) && version.is_none_or(is_version))
        .then(|| Remote::Sdist { name: name.to_owned(), version: version.map(str::to_owned).into() })
}

pub fn digest(text: &str) -> Result<Digest> {
    Digest::parse(text).ok_or_else(|| {
        Error::input(format!("`{text}` is not a SHA-256 digest"))
            .help("give the 64 digits that `sha256sum FILE` prints")
    })
}

/// The name of an archive or wheel without its ending.
pub fn file_stem(name: &str) -> Option<&str> {
    FILE_ENDINGS.iter().find_map(|ending| name.strip_suffix(ending))
}

/// The last part of a source's path or URL.
pub fn file_name(source: &Source) -> &str {
    match source {
        Source::Path(path) => path.file_name().unwrap_or_default(),
        Source::Remote(Remote::Git { url, .. } | Remote::File { url, .. }) => url.file_name().trim_end_matches(".git"),
        Source::Remote(Remote::Sdist { name, .. }) => name,
        Source::Embedded(_) | Source::Published(_) => "",
    }
}

/// What to call the component of a project that has no profile: its file's name, less the version. Locks hold this name.
pub fn component_name(source: &Source) -> String {
    let file = file_name(source);
    let words = file_stem(file).unwrap_or(file).split(|c| c == '-' || !fits_name(c)).filter(|word| !word.is_empty());
    let name = words.take_while(|word| !word.starts_with(|c: char| c.is_ascii_digit())).collect::<Vec<_>>().join("-");
    match name.trim_start_matches(['.', '-']) {
        "" => "project".to_owned(),
        name => name.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ref_is_told_from_a_users_name() {
        let cases = [
            ("https://me:pw@example.org/a/b.git@release/2.6", "https://example.org/a/b.git@release/2.6", "b"),
            ("https://token@example.org/a/b", "https://example.org/a/b", "b"),
            ("git@example.org:a/flash-attention.git", "git@example.org:a/flash-attention.git", "flash-attention"),
            ("git+ssh://git@example.org/b@v1", "ssh://git@example.org/b@v1", "b"),
            (
                "https://example.org/Pillow-SIMD-9.5.0.tar.gz",
                "https://example.org/Pillow-SIMD-9.5.0.tar.gz",
                "Pillow-SIMD",
            ),
            ("horovod==0.28.1", "horovod==0.28.1", "horovod"),
        ];
        for (typed, shown, name) in cases {
            let found = locate(typed).unwrap().source;
            assert_eq!((found.to_string().as_str(), component_name(&found).as_str()), (shown, name));
        }
        assert_eq!(split_reference("git@example.org:b@v1"), ("git@example.org:b", Some("v1".into())));
        assert_eq!(split_reference("ssh://git@example.org/b"), ("ssh://git@example.org/b", None));
    }
}
