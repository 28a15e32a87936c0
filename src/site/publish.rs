//! Copies wheels into a site. It reads no other wheel there, and a reader never sees a link before its file.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use camino::{Utf8Path, Utf8PathBuf};
use pep440_rs::Version;

use super::catalogue::{CATALOGUE, Catalogue, Index};
use super::modules;
use crate::error::{Error, Result};
use crate::event::Events;
use crate::index::SITE_CONSTRAINTS_HEADING;
use crate::model::against::TORCH;
use crate::model::component::{is_name, normalise};
use crate::model::digest::Digest;
use crate::model::requirement::{self, package_of};
use crate::sys::claim::Claim;
use crate::sys::files::{self, Partial};
use crate::sys::{hashing, store};
use crate::wheel::{self, inspect::inspect};

const PAGE: &str = "index.html";

pub struct Published {
    pub path: Utf8PathBuf,
    pub sha256: Digest,
    /// The name of the module that gives installers its index.
    pub module: String,
    pub is_new: bool,
    from: Utf8PathBuf,
    index: Index,
}

/// Either all wheels are refused, or all are published.
pub fn publish(site: &Utf8Path, wheels: &[Utf8PathBuf], events: &Events) -> Result<Vec<Published>> {
    if let Some(odd) = site.as_str().chars().find(|c| c.is_whitespace() || "#?%\"$`\\{}[]".contains(*c)) {
        return Err(Error::input(format!("{site} cannot be a site, with `{}` in its path", odd.escape_debug()))
            .help("choose another folder: pip and uv get its path in lists of URLs"));
    }
    let mut planned = wheels.iter().map(|wheel| plan(site, wheel)).collect::<Result<Vec<_>>>()?;
    let waiting = |node: &str| events.note(format!("waiting for another publish, on {node}"));
    let _claim = Claim::acquire(&site.join(".claims"), waiting)?;
    let mut catalogue = store::load::<Catalogue>(&site.join(CATALOGUE))?.unwrap_or_default();

    let mut digests = BTreeMap::new();
    for one in &mut planned {
        one.is_new = !one.path.exists() && !digests.contains_key(&one.path);
        if one.path.exists() {
            digests.insert(one.path.clone(), hashing::file(&one.path)?);
        }
        if *digests.entry(one.path.clone()).or_insert(one.sha256.clone()) != one.sha256 {
            return Err(Error::input(format!("{} would replace another wheel of that name in the site", one.from))
                .note(format!("that is {}; nothing was published", one.path))
                .help("give the new one another version: installers keep a wheel that has the same name, and locks hold its hash"));
        }
    }
    for one in &planned {
        add(site, one)?;
        if catalogue.indexes.iter().all(|known| known.path != one.index.path) {
            catalogue.indexes.push(one.index.clone());
        }
    }
    catalogue.indexes.sort_by(|one, other| one.path.cmp(&other.path));
    modules::write(site, &catalogue.indexes)?;
    store::save(&site.join(CATALOGUE), &catalogue).map(|()| planned)
}

fn plan(site: &Utf8Path, wheel: &Utf8Path) -> Result<Published> {
    wheel::check_shape(wheel)?;
    let record = wheel::record_in(wheel)?.ok_or_else(|| {
        Error::input(format!("{wheel} has no record, so its torch and its targets are not known"))
            .help("publish the wheels that wheelkiln has built")
    })?;
    let (name, index) = (wheel::file_name(wheel), Index::of(&record));
    let scratch = tempfile::tempdir()?;
    let contents = inspect(wheel, &crate::sys::env::utf8(scratch.path().to_owned())?)?;
    let odd_name = (!is_name(&name.replace(['+', '!'], "_"))).then(|| "its name has odd characters".to_owned());
    if let Some(fault) = odd_name.as_ref().or(contents.faults.first()) {
        return Err(Error::input(format!("{wheel} is damaged"))
            .note(fault.escape_debug())
            .help("copy or build it again"));
    }
    Ok(Published {
        path: site.join(&index.path).join(normalise(wheel::name_and_version(wheel).0)).join(name),
        sha256: hashing::file(wheel)?,
        module: format!("{}/{}", modules::NAME, index.path),
        is_new: true,
        from: wheel.to_owned(),
        index,
    })
}

/// Each file is replaced in one move, and after those that it names. So running it again completes a stopped one.
fn add(site: &Utf8Path, Published { path, sha256, from, index, .. }: &Published) -> Result<()> {
    let (folder, project) = (site.join(&index.path), files::parent(path));
    if !path.exists() {
        let mut partial = Partial::new(project, false)?;
        if hashing::copy(fs_err::File::open(from)?, partial.file())? != *sha256 {
            return Err(Error::failed(format!("{from} changed while it was published")).help("publish it again"));
        }
        partial.file().sync_all()?;
        partial.commit(path)?;
    }
    let (file, name) = (wheel::file_name(path), project.file_name().unwrap_or_default());
    let href = file.replace('+', "%2B").replace('!', "%21");
    add_link(project, &format!("<a href=\"{href}#sha256={sha256}\">{file}</a><br>"))?;
    add_link(&folder, &format!("<a href=\"{name}/\">{name}</a><br>"))?;

    let file = folder.join(modules::CONSTRAINTS);
    let mut lines = BTreeSet::from_iter(requirement::lines(&files::read_if_there(&file)?.unwrap_or_default()));
    lines.retain(|line| package_of(line).is_some_and(|other| other != name));
    lines.extend(pins(name, &wheel::list(project)));
    lines.extend(index.torch.iter().map(|version| format!("{TORCH}=={version}")));
    files::write(
        &file,
        lines.iter().fold(format!("{SITE_CONSTRAINTS_HEADING}\n"), |text, line| text + line + "\n"),
        false,
    )?;
    // torch has no sdist, so with this line only the one that is installed can serve.
    let keep_torch =
        format!("{SITE_CONSTRAINTS_HEADING} Installing a wheel must not replace your torch.\n--no-binary {TORCH}\n");
    files::write(&folder.join(modules::KEEP_TORCH), keep_torch, false)?;
    store::save(&folder.join(CATALOGUE), &Catalogue { indexes: vec![Index { path: ".".into(), ..index.clone() }] })
}

/// The newest wheel for each Python. Without a pin, pip takes a newer public release, and neither installer replaces another GPU's wheel.
fn pins(name: &str, wheels: &[Utf8PathBuf]) -> Vec<String> {
    let mut newest = BTreeMap::<Option<String>, Version>::new();
    for path in wheels {
        let Ok(version) = wheel::name_and_version(path).1.parse::<Version>() else { continue };
        let python = wheel::python_version(path).map(|python| python.trim_end_matches('t').to_owned());
        let own = newest.entry(python).or_insert(version.clone());
        *own = version.max(own.clone());
    }
    let for_any = newest.remove(&None);
    newest.retain(|_, version| for_any.as_ref().is_none_or(|other| *version > *other));
    let markers =
        |sign: &str| newest.keys().flatten().map(|own| format!("python_version {sign} '{own}'")).collect::<Vec<_>>();
    let mut lines: Vec<_> =
        newest.values().zip(markers("==")).map(|(own, marker)| format!("{name}=={own} ; {marker}")).collect();
    let others = if newest.is_empty() { String::new() } else { format!(" ; {}", markers("!=").join(" and ")) };
    lines.extend(for_any.map(|version| format!("{name}=={version}{others}")));
    lines
}

/// A page has one link on each line.
fn add_link(folder: &Utf8Path, link: &str) -> Result<()> {
    let old = String::from_utf8_lossy(&files::read_if_there(&folder.join(PAGE))?.unwrap_or_default()).into_owned();
    let is_there = |line: &&str| {
        let name = line.split(['>', '<']).nth(2).filter(|_| line.starts_with("<a "));
        name.is_some_and(|name| folder.join(name).exists() && !link.contains(&format!(">{name}<")))
    };
    let links: BTreeSet<_> = old.lines().filter(is_there).chain([link]).collect();
    let mut page = "<!DOCTYPE html>\n".to_owned();
    for line in links {
        _ = writeln!(page, "{line}");
    }
    files::write(&folder.join(PAGE), page, false)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_python_is_held_to_its_newest_wheel() {
        let of = |stems: &[&str]| {
            pins("a", &stems.iter().map(|stem| format!("a-{stem}-any.whl").into()).collect::<Vec<_>>())
        };
        assert_eq!(of(&["1-py3-none", "2-py3-none", "1-cp311-cp311"]), ["a==2"]);
        assert_eq!(
            of(&["1-cp39-abi3", "2-cp311-cp311", "3-cp311-cp311"]),
            ["a==3 ; python_version == '3.11'", "a==1 ; python_version != '3.11'"]
        );
    }
}
