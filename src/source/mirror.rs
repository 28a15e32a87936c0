//! The cache's bare repository for one URL, and the fetches into it.
//!
//! The `git` program does the network's part, since credential helpers, `insteadOf` and proxies live there.

use std::time::Duration;

use camino::Utf8PathBuf;
use git2::{Oid, Repository};

use super::cache::{Cache, GIT};
use crate::error::{Error, Kind, Result};
use crate::model::digest::Digest;
use crate::model::source::Url;
use crate::sys::claim::Claim;
use crate::sys::files;
use crate::sys::process::Process;

const FETCHED_REF: &str = "refs/wheelkiln/fetched";
/// Set inside a git hook, they would point git at the user's repository.
const REPOSITORY_VARIABLES: &[&str] =
    &["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"];
const NO_SUCH_REF: &[&str] = &["couldn't find remote ref", "not our ref", "unadvertised object", "no such remote ref"];
const NO_SUCH_REPOSITORY: &[&str] = &[
    "does not appear to be a git repository",
    "not found",
    "authentication failed",
    "could not read username",
    "permission denied",
    "not allowed",
];

/// Exists once a commit has arrived whole, and keeps it from being collected.
pub fn commit_ref(commit: Oid) -> String {
    format!("refs/wheelkiln/commits/{commit}")
}

/// Filed under its commit, since a tag can move.
pub fn tag_ref(commit: Oid, name: &str) -> String {
    format!("refs/wheelkiln/tags/{commit}/{name}")
}

/// What came of a `git fetch` that reached its server.
#[derive(PartialEq, Eq)]
enum Answer {
    Fetched,
    NoSuchRef,
    /// The server is plain HTTP.
    CannotBeShallow,
}

pub struct Mirror<'a> {
    pub cache: &'a Cache,
    pub url: &'a Url,
    pub path: Utf8PathBuf,
}

impl<'a> Mirror<'a> {
    pub fn of(cache: &'a Cache, url: &'a Url) -> Self {
        Self { cache, url, path: cache.root.join(GIT).join(Digest::of(url.to_string()).short()) }
    }

    pub fn open(&self) -> Result<Repository> {
        Ok(Repository::open_bare(&self.path)?)
    }

    pub fn tag<'n>(&self, commit: Oid, name: Option<&'n str>) -> Option<&'n str> {
        name.filter(|name| self.open().is_ok_and(|repository| repository.refname_to_id(&tag_ref(commit, name)).is_ok()))
    }

    pub fn fetch(&self, name: &str, is_from_user: bool) -> Result<Oid> {
        let _claim = self.claim()?;
        match self.fetch_claimed(name, is_from_user) {
            Err(error) if error.kind == Kind::Failed && self.fails_fsck() => {
                self.cache.events.note(format!("the cache's copy of {} is damaged, and is fetched again", self.url));
                files::remove(&self.path)?;
                self.fetch_claimed(name, is_from_user)
            }
            outcome => outcome,
        }
    }

    fn fails_fsck(&self) -> bool {
        let answer = self
            .git(self.cache.pip.timeout())
            .args(["--git-dir", self.path.as_str(), "fsck", "--no-dangling"])
            .capture();
        answer.is_ok_and(|answer| (1..=128).contains(&answer.status))
    }

    fn fetch_claimed(&self, name: &str, is_from_user: bool) -> Result<Oid> {
        let repository = Repository::init_bare(&self.path)?;
        let could_be_commit = name.len() >= 7 && name.chars().all(|c| c.is_ascii_hexdigit());
        if could_be_commit && let Ok(commit) = repository.refname_to_id(&format!("refs/wheelkiln/commits/{name}")) {
            return Ok(commit);
        }

        let (mut fetched, refspec) = (FETCHED_REF, format!("+{name}:{FETCHED_REF}"));
        let fetch = |options: &[&str], refspecs: &[&str]| self.git_fetch(options, refspecs, is_from_user);
        let answer = match fetch(&["--depth=1"], &[&refspec])? {
            // A short id cannot be asked for, and some servers hand out only what a branch or tag points at.
            Answer::NoSuchRef | Answer::CannotBeShallow if could_be_commit => {
                fetched = name;
                let depth: &[&str] = if self.path.join("shallow").exists() { &["--unshallow"] } else { &[] };
                fetch(depth, &["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"])?
            }
            Answer::CannotBeShallow => fetch(&[], &[&refspec])?,
            answer => answer,
        };
        if answer != Answer::Fetched {
            return Err(self.no_such_ref(name));
        }
        let repository = self.open()?;
        let object = repository.revparse_single(fetched).map_err(|_| self.no_such_ref(name))?;
        let commit = object.peel_to_commit()?.id();
        let fetch_head = std::fs::read_to_string(self.path.join("FETCH_HEAD")).unwrap_or_default();
        if fetch_head.contains(&format!("tag '{name}' of")) {
            repository.reference(&tag_ref(commit, name), object.id(), true, "")?;
        }
        repository.reference(&commit_ref(commit), commit, true, "")?;
        Ok(commit)
    }

    /// Fetches a commit's ancestors and all tags. Unless the tags must be `current`, a history that is there will do.
    pub fn fetch_history(&self, commit: Oid, current: bool) -> Result<()> {
        const TAGS: &str = "+refs/tags/*:refs/tags/*";
        let mark = format!("refs/wheelkiln/histories/{commit}");
        match self.open()?.refname_to_id(&mark) {
            Ok(_) if self.cache.offline || !current => return Ok(()),
            Err(_) if self.cache.offline => {
                return Err(Error::failed(format!(
                    "the history of {} is not in the cache, and --offline forbids fetching it",
                    self.url
                ))
                .help("run `wheelkiln fetch` with the same arguments where there is a network"));
            }
            _ => {}
        }
        let _claim = self.claim()?;
        let options: &[&str] =
            if self.path.join("shallow").exists() { &["--prune", "--unshallow"] } else { &["--prune"] };
        if self.git_fetch(options, &[TAGS, &commit.to_string()], true)? != Answer::Fetched {
            self.git_fetch(options, &[TAGS, "+refs/heads/*:refs/heads/*"], true)?;
        }
        Ok(self.open()?.reference(&mark, commit, true, "").map(drop)?)
    }

    pub fn git(&self, timeout: Duration) -> Process {
        let stall = format!("http.lowSpeedTime={}", timeout.as_secs());
        Process::new(&self.cache.git)
            .args(["-c", "http.lowSpeedLimit=1", "-c", &stall])
            .without(REPOSITORY_VARIABLES)
            .env("LC_ALL", "C")
    }

    /// Takes the URL's credentials out of git's messages.
    pub fn mask(&self, text: &str) -> String {
        text.replace(self.url.with_credentials(), &self.url.to_string())
    }

    fn claim(&self) -> Result<Claim> {
        let waiting = |_: &str| self.cache.events.note(format!("waiting for another fetch of {}", self.url));
        Claim::acquire(&self.path.with_extension("claims"), waiting)
    }

    fn git_fetch(&self, options: &[&str], refspecs: &[&str], is_from_user: bool) -> Result<Answer> {
        let git = |timeout| {
            self.git(timeout)
                .args(["--git-dir", self.path.as_str(), "-c", "gc.auto=0", "-c", "maintenance.auto=false"])
                // git reports the progress of a transfer only where it keeps the pack.
                .args(["-c", "fetch.unpackLimit=1", "fetch", "--progress", "--no-tags", "--no-recurse-submodules"])
                .args(options)
                .args(["--", self.url.with_credentials()])
                .args(refspecs)
                .env("GIT_PROTOCOL_FROM_USER", if is_from_user { "1" } else { "0" })
        };
        self.cache.with_retries(|timeout| {
            // This process holds the repository, so any of git's own locks are a killed fetch's.
            for stale in ["*.lock", "refs/**/*.lock"].iter().flat_map(|pattern| files::matching(&self.path, pattern)) {
                files::remove(stale)?;
            }
            // This catches a stall over ssh, and leaves time to type a password. Plain HTTP reports no progress.
            let answer = git(timeout).capture_unless_silent(
                if options.contains(&"--depth=1") || options.contains(&"--unshallow") {
                    timeout * 4
                } else {
                    Duration::MAX
                },
            )?;
            if answer.status == 0 { Ok(Answer::Fetched) } else { self.explain(&answer.stderr) }
        })
    }

    fn explain(&self, stderr: &str) -> Result<Answer> {
        let messages: Vec<_> = stderr
            .lines()
            .filter_map(|line| line.rsplit('\r').next())
            .filter(|line| !line.contains(", done."))
            .collect();
        let stderr = self.mask(&messages.join("\n"));
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| stderr.to_lowercase().contains(phrase));
        if let Some(full) = Error::of_full_disk(&stderr) {
            Err(full)
        } else if says(NO_SUCH_REF) {
            Ok(Answer::NoSuchRef)
        } else if says(&["dumb http"]) {
            Ok(Answer::CannotBeShallow)
        } else if says(NO_SUCH_REPOSITORY) {
            Err(Error::input(format!("cannot read the git repository {}", self.url))
                .note(stderr)
                .help("check the URL, and that `git ls-remote URL` works"))
        } else {
            Err(Error::failed(format!("cannot fetch {}", self.url)).note(stderr).help(
                "check the network and its proxy, or take the source from elsewhere with --source COMPONENT=PATH",
            ))
        }
    }

    fn no_such_ref(&self, name: &str) -> Error {
        Error::input(format!("{} has no branch, tag or commit `{name}`", self.url))
            .help(format!("`git ls-remote {}` lists its branches and tags", self.url))
    }
}
