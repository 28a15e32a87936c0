//! Starts pip or uv with the site's settings, which are no part of a plan.

use std::io::Write;

use camino::Utf8Path;
use tempfile::{NamedTempFile, TempDir};

use crate::error::Result;
use crate::index::Uv;
use crate::model::component::normalise;
use crate::model::requirement::package_of;
use crate::resolve::Resolved;
use crate::sys::process::Process;
use crate::sys::{env, files};
use crate::wheel;

/// Files that the installer reads, and that are removed when this is dropped.
#[derive(Default)]
pub struct Temporaries {
    links: Vec<TempDir>,
    constraints: Option<NamedTempFile>,
}

pub fn process(build: &Resolved, argv: &[String], cwd: &Utf8Path, temporaries: &mut Temporaries) -> Result<Process> {
    let is_uv = build.programs.uv.as_ref().is_some_and(|uv| *uv == argv[0]);
    let is_wheel = |word: &str| Utf8Path::new(word).extension() == Some("whl") && word.starts_with('/');
    let mut words = argv[1..].to_vec();
    // uv takes a `#` in a wheel's path for the start of a URL's fragment, however it is escaped.
    for word in words.iter_mut().filter(|word| is_uv && is_wheel(word) && word.contains(['#', '%', '?'])) {
        let folder = tempfile::tempdir()?;
        let link = env::utf8(folder.path().join(wheel::file_name(word.as_ref())))?;
        files::link(&link, word.as_ref())?;
        temporaries.links.push(folder);
        *word = link.into();
    }
    let process = build.pip.apply(Process::new(&argv[0]).args(words));
    let mut process = process.env("TMPDIR", tempfile::env::temp_dir());
    // The work folder of a package is elsewhere, so uv would not find the settings of the user's project.
    if let (Some(project), Some(_)) = (build.pip.uv_project(), &build.package) {
        process = process.env("UV_PROJECT", project);
    }
    let has = |word: &str| argv.iter().any(|own| own == word);
    if is_uv && build.pip.merges_indexes() && has("install") && !has("--no-index") && !has("--no-deps") {
        // An index that refuses the user refuses every name.
        Uv::new(argv[0].as_ref(), &build.pip, Some(&build.python.executable))?.require_access("setuptools")?;
    }

    let mut constraints = build.pip.constraints();
    if constraints.is_empty() || !argv.iter().take(3).any(|word| word == "pip") {
        return Ok(process);
    }
    // The site may pin another version of the very package that has been built.
    let given = argv.iter().filter(|word| is_wheel(word));
    let given: Vec<_> = given.map(|path| normalise(wheel::name_and_version(path.as_ref()).0)).collect();
    constraints.retain(|line| package_of(line).is_none_or(|name| !given.contains(&name)));
    let file = temporaries.constraints.insert(NamedTempFile::new_in(cwd)?);
    writeln!(file, "{}", constraints.join("\n"))?;
    // Both tools split a path at spaces, and uv drops its variable for any `-c` on its command line.
    Ok(match (is_uv, url::Url::from_file_path(file.path())) {
        (false, Ok(url)) => process.env("PIP_CONSTRAINT", url.as_str()),
        _ => process.args(["-c".as_ref(), file.path().file_name().unwrap_or_default()]),
    })
}
