//! `-e git+URL#egg=NAME`, which pip clones into the environment's `src` folder.

use crate::add::Spec;
use crate::error::{Error, Result};
use crate::model::against::Against;
use crate::model::component::{fits_name, normalise};
use crate::model::source::{Remote, Source};
use crate::source::Cache;
use crate::sys::process::Process;
use crate::sys::{env, files};

/// A clone that is there already stays as it is, since it may hold the user's work.
pub fn editable(text: &str, against: &Against, cache: &Cache) -> Result<Spec> {
    let package = text.contains("git+").then(|| Spec::parse(text)).transpose()?.map(|spec| spec.package);
    let Some((package, Source::Remote(Remote::Git { url, reference }))) =
        package.as_ref().map(|own| (own, own.source()))
    else {
        return Spec::parse_editable(text);
    };
    let egg = text.split_once("egg=").and_then(|(_, rest)| rest.split(|c| !fits_name(c)).next()).map(normalise);
    let folder = against.root.join("src").join(egg.filter(|name| !name.is_empty()).unwrap_or(package.name.clone()));
    if folder.exists() {
        cache
            .events
            .note(format!("{folder} is there already, so it is built as it is; remove it to clone {url} again"));
    } else {
        fs_err::create_dir_all(files::parent(&folder))?;
        let scratch = tempfile::tempdir_in(files::parent(&folder))?;
        let clone = env::utf8(scratch.path().join("clone"))?;
        let commands = [
            vec!["clone", "--quiet", "--", url.with_credentials(), clone.as_str()],
            vec!["-C", clone.as_str(), "checkout", "--quiet", reference.as_deref().unwrap_or("HEAD"), "--"],
            vec!["-C", clone.as_str(), "submodule", "update", "--quiet", "--init", "--recursive"],
        ];
        for words in commands {
            let answer = Process::new(&cache.git).args(words).env("GIT_TERMINAL_PROMPT", "0").capture()?;
            if answer.status != 0 {
                let said = answer.stderr.replace(url.with_credentials(), &url.to_string());
                return Err(Error::failed(format!("cannot clone {url}"))
                    .note(said)
                    .help("check the URL, its ref, and your access"));
            }
        }
        fs_err::rename(clone, &folder)?;
    }
    Spec::parse_editable(folder.join(package.subfolder()).as_str())
}
