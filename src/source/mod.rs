//! Brings sources into the shared cache, and from there into a work folder.

mod archive;
mod cache;
pub mod download;
pub mod edit;
pub mod folder;
mod git;
mod history;
mod leftovers;
mod lfs;
mod mirror;
pub mod sdist;
mod submodules;
mod tags;
mod times;

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

pub use self::archive::unpack_file;
use self::cache::PINS;
pub use self::cache::{CACHE_FOLDERS, Cache, FILES};
pub use self::git::extras_of;
use crate::error::{Error, Kind, Result};
use crate::model::component::Download;
use crate::model::digest::Digest;
use crate::model::record::Pin;
use crate::model::source::{Remote, Source};
use crate::sys::{files, store};

/// What a source's name stood for when it was last fetched.
#[derive(Serialize, Deserialize)]
struct LastPin {
    pin: String,
}

pub fn holds(cache: &Cache, remote: &Remote, pin: &str) -> bool {
    match remote {
        Remote::Git { url, .. } => git::holds(cache, url, pin),
        Remote::File { .. } | Remote::Sdist { .. } => download::cached(cache, pin).is_some(),
    }
}

/// Fetches the state that `pin` names, or else the current one, and returns its pin.
pub fn fetch(cache: &Cache, remote: &Remote, pin: Option<&str>) -> Result<String> {
    let is_current = pin.is_none();
    let known = match (pin, remote) {
        (Some(pin), _) => Some(pin.to_owned()),
        (None, Remote::File { sha256: Some(sha256), .. }) => Some(sha256.to_string()),
        (None, _) if cache.offline => last_pin(cache, remote)?,
        (None, _) => None,
    };
    if let Some(known) = known.filter(|known| holds(cache, remote, known)) {
        return Ok(known);
    }
    if cache.offline {
        return Err(Error::failed(format!("{remote} is not in the cache, and --offline forbids fetching it"))
            .help("run `wheelkiln fetch` with the same arguments where there is a network"));
    }
    let digest = pin.and_then(Digest::parse);
    let pin = match remote {
        Remote::Git { url, reference } => git::fetch(cache, url, reference.as_deref(), pin)?,
        Remote::File { url, sha256 } => download::fetch(cache, url, sha256.as_ref().or(digest.as_ref()))?.to_string(),
        Remote::Sdist { name, version } => sdist::fetch(cache, name, version, digest.as_ref())?.to_string(),
    };
    // An earlier state that was asked for is not what the name stands for now.
    if is_current {
        save_pin(cache, remote, &pin)?;
    }
    Ok(pin)
}

/// Whether `--offline` would find it.
pub fn is_fetched(cache: &Cache, source: &Source) -> Result<bool> {
    let Source::Remote(remote) = source else { return Ok(true) };
    Ok(last_pin(cache, remote)?.is_some_and(|pin| holds(cache, remote, &pin)))
}

/// The files that hold a source's last pin: under today's index settings, and under any.
fn pin_files(cache: &Cache, remote: &Remote) -> [Utf8PathBuf; 2] {
    let settings = matches!(remote, Remote::Sdist { .. }).then(|| cache.pip.identity().to_string());
    [settings.unwrap_or_default(), String::new()]
        .map(|settings| cache.root.join(PINS).join(Digest::of(remote.key() + &settings).short()))
}

fn last_pin(cache: &Cache, remote: &Remote) -> Result<Option<String>> {
    let [own, any] = pin_files(cache, remote);
    if let Some(LastPin { pin }) = store::load(&own)? {
        return Ok(Some(pin));
    }
    // A machine with no network often lacks the settings of the one that fetched.
    let other = store::load::<LastPin>(&any)?.map(|last| last.pin);
    if other.is_some() {
        cache.events.note(format!("{remote} is taken as it was last fetched, which was under other index settings"));
    }
    Ok(other)
}

/// A read-only cache that holds the source already is of use all the same.
fn save_pin(cache: &Cache, remote: &Remote, pin: &str) -> Result<()> {
    let mut writable = pin_files(cache, remote).into_iter().filter(|file| files::is_writable(files::parent(file)));
    writable.try_for_each(|file| store::save(&file, &LastPin { pin: pin.to_owned() }))
}

/// Fetches the state that a record holds, wherever its ref points now.
pub fn fetch_recorded(cache: &Cache, remote: &Remote, pin: &Pin) -> Result<String> {
    let state = fetch(cache, remote, Some(&pin.state))?;
    if let (Remote::Git { url, reference: Some(name) }, true) = (remote, pin.is_tag) {
        git::remember_tag(cache, url, name, &state)?;
    }
    Ok(state)
}

pub fn describe(cache: &Cache, remote: &Remote, state: String) -> Result<Pin> {
    let (is_tag, submodules) = match remote {
        Remote::Git { url, reference } => git::describe(cache, url, reference.as_deref(), &state)?,
        Remote::File { .. } | Remote::Sdist { .. } => Default::default(),
    };
    Ok(Pin { state, is_tag, submodules, ..Pin::default() })
}

/// Puts a fetched source's files in a new folder.
pub fn unpack(cache: &Cache, remote: &Remote, pin: &str, into: &Utf8Path) -> Result<()> {
    let Remote::Git { url, reference } = remote else {
        return unpack_file(&sound_file(cache, remote, pin)?, into);
    };
    let check_out = || git::check_out(cache, url, reference.as_deref(), pin, into);
    match check_out() {
        Err(error) if error.kind == Kind::Failed && !cache.offline && git::is_damaged(cache, url, pin) => {
            let described = describe(cache, remote, pin.to_owned());
            cache.events.note(format!("the cache's copy of {url} is damaged, and is fetched again"));
            git::discard(cache, url, pin)?;
            fetch_recorded(cache, remote, &described.unwrap_or(Pin { state: pin.to_owned(), ..Pin::default() }))?;
            check_out()
        }
        outcome => outcome,
    }
}

/// Adds to an unpacked git source what its commit does not hold. `project` is the folder in it that is built.
pub fn complete(
    cache: &Cache,
    remote: &Remote,
    pinned: Option<&Pin>,
    tree: &Utf8Path,
    project: &Utf8Path,
) -> Result<()> {
    let Remote::Git { url, reference } = remote else { return Ok(()) };
    git::complete(cache, url, reference.as_deref(), pinned, [tree, project])
}

/// Puts a file that upstream would download in its place in `tree`.
pub fn supply(cache: &Cache, download: &Download, tree: &Utf8Path) -> Result<()> {
    let remote = Remote::File { url: download.url.clone(), sha256: Some(download.sha256.clone()) };
    let file = sound_file(cache, &remote, &fetch(cache, &remote, None)?)?;
    let to = files::resolve(&tree.join(&download.to))?;
    if !to.starts_with(tree) {
        return Err(Error::input(format!("{} leads out of the source", download.to)).help("choose another `to`"));
    }
    fs_err::create_dir_all(files::parent(&to))?;
    files::remove(&to)?;
    Ok(fs_err::copy(file, to).map(drop)?)
}

fn sound_file(cache: &Cache, remote: &Remote, pin: &str) -> Result<Utf8PathBuf> {
    if let Some(file) = download::verified(cache, pin)? {
        return Ok(file);
    }
    cache.events.note(format!("the cache's copy of {remote} is damaged, and is fetched again"));
    download::discard(cache, pin)?;
    download::verified(cache, &fetch(cache, remote, Some(pin))?)?.ok_or_else(|| {
        Error::host(format!("{} does not keep what is written to it", cache.root)).help("choose another with --cache")
    })
}

impl From<git2::Error> for Error {
    fn from(error: git2::Error) -> Self {
        Self::of_full_disk(error.message()).unwrap_or_else(|| {
            Self::failed(format!("cannot read a git repository: {}", error.message()))
                .help("if it is one of the cache's, `wheelkiln clean --all` empties the cache")
        })
    }
}
