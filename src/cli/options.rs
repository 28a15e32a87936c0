//! The options that several commands share.

use std::num::NonZeroUsize;

use camino::Utf8PathBuf;
use clap::Args;

use crate::error::{Error, Result};
use crate::model::budget::parse_size;
use crate::model::env::is_name;
use crate::plan::layout::Folders;
use crate::run::request::Request;
use crate::sys::{env, files};
use crate::ui::Style;

/// Options that every command takes.
#[derive(Args)]
#[command(next_help_heading = "Folders and output")]
pub struct Global {
    /// Where wheels and logs go
    #[arg(long, global = true, value_name = "DIR", env = "WHEELKILN_OUT", default_value = "artifacts")]
    out: Utf8PathBuf,
    /// Where sources are built
    #[arg(long, global = true, value_name = "DIR", env = "WHEELKILN_WORK", default_value = ".wheelkiln")]
    work: Utf8PathBuf,
    /// The cache that builds share [default: ~/.cache/wheelkiln]
    #[arg(long, global = true, value_name = "DIR", env = "WHEELKILN_CACHE")]
    cache: Option<Utf8PathBuf>,
    /// Print JSON on standard output
    #[arg(long, global = true)]
    pub json: bool,
    /// Show the tools' own output too
    #[arg(short, long, global = true)]
    verbose: bool,
    /// Show only results and errors
    #[arg(short, long, global = true, conflicts_with = "verbose")]
    quiet: bool,
}

impl Global {
    pub fn folders(&self) -> Result<Folders> {
        let cache = self.cache.clone().or_else(|| Some(env::xdg_folder("XDG_CACHE_HOME", ".cache")?.join("wheelkiln")));
        let cache = cache.ok_or_else(|| {
            Error::host("there is no home folder to keep the cache in").help("name a folder with --cache DIR")
        })?;
        Ok(Folders {
            work: files::resolve(&self.work)?,
            out: files::resolve(&self.out)?,
            cache: files::resolve(&cache)?,
        })
    }

    pub fn style(&self) -> Style {
        Style { json: self.json, verbose: self.verbose, quiet: self.quiet }
    }
}

/// What to build, and how.
#[derive(Args)]
#[expect(clippy::struct_excessive_bools, reason = "these are switches")]
pub struct Selection {
    /// A built-in name, a TOML file, or a project's folder, sdist or git URL[@REF] [default: ./wheelkiln.toml, else hello]
    profile: Option<String>,
    /// GPU targets, such as gfx803,gfx90a:xnack- or "8.0 8.6+PTX"
    #[arg(long, value_name = "LIST")]
    arch: Vec<String>,
    /// The interpreter to build for
    #[arg(long, value_name = "VERSION|PATH")]
    python: Option<String>,
    /// The folder of ROCm or CUDA [default: searched for]
    #[arg(long, value_name = "DIR")]
    toolkit: Option<Utf8PathBuf>,
    /// Set one of the profile's variables
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    set: Vec<(String, String)>,
    /// Give the build steps an environment variable, over the profile's
    #[arg(long, value_name = "NAME=VALUE", value_parser = variable)]
    env: Vec<(String, String)>,
    /// Take a component's source from a folder, an archive, a ready wheel or a git URL
    #[arg(long, value_name = "COMPONENT=PATH|URL[@REF]", value_parser = pair)]
    source: Vec<(String, String)>,
    /// Only this component and what it needs
    #[arg(long, value_name = "COMPONENT")]
    only: Vec<String>,
    /// Compiles at the same time [default: the cores that this process may use]
    #[arg(short, long, value_name = "N", value_parser = count)]
    jobs: Option<NonZeroUsize>,
    /// The memory that the compiles may hold together, such as 16G [default: what this process is allowed]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    memory: Option<u64>,
    /// Resolve branches and tags again
    #[arg(long, conflicts_with = "offline")]
    update: bool,
    /// Use no network
    #[arg(long)]
    offline: bool,
    /// Do not use ccache
    #[arg(long)]
    no_compiler_cache: bool,
    /// Let ninja and make go on past a failed file, so that one pass shows every fault
    #[arg(short, long)]
    keep_going: bool,
    /// Build even though the doctor finds problems
    #[arg(long)]
    force: bool,
}

impl Selection {
    pub fn request(self, global: &Global) -> Result<Request> {
        Ok(Request {
            profile: self.profile,
            arch: (!self.arch.is_empty()).then(|| self.arch.join(",")),
            python: self.python,
            toolkit: self.toolkit,
            settings: self.set.into_iter().collect(),
            env: self.env.into_iter().collect(),
            sources: self.source.into_iter().collect(),
            only: self.only,
            jobs: self.jobs,
            memory: self.memory,
            folders: global.folders()?,
            update: self.update,
            offline: self.offline,
            compiler_cache: !self.no_compiler_cache,
            keep_going: self.keep_going,
            force: self.force,
        })
    }
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("write a name, then `=`, then its value")?;
    Ok((name.to_owned(), value.to_owned()))
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    Some(pair(text)?)
        .filter(|(name, _)| is_name(name))
        .ok_or("a variable's name has only letters, digits and underscores")
}

fn count(text: &str) -> Result<NonZeroUsize, &'static str> {
    text.parse().map_err(|_| "give a whole number above zero")
}
