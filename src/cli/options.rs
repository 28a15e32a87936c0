//! The options that several commands share.

use std::convert::Infallible;
use std::io::Read;
use std::num::NonZeroUsize;

use camino::{Utf8Path, Utf8PathBuf};
use clap::Args;
use encoding_rs_io::DecodeReaderBytes;

use crate::add::NamedFolders;
use crate::error::{Error, Result};
use crate::model::budget::parse_size;
use crate::model::env::is_name;
use crate::model::source::Patch;
use crate::model::tools::Tool;
use crate::resolve::{Changes, Request, Switches};
use crate::sys::{env, files};
use crate::ui::Style;
use crate::workspace::cache;
use crate::workspace::layout::Folders;

/// Options that every command takes.
#[derive(Args)]
#[command(next_help_heading = "Output and folders")]
pub struct Global {
    /// Where wheels and logs go [default: artifacts]
    #[arg(long, global = true, value_name = "DIR", env = "WHEELKILN_OUT", value_parser = path, hide_short_help = true)]
    out: Option<Utf8PathBuf>,
    /// Where sources are built [default: .wheelkiln]
    #[arg(long, global = true, value_name = "DIR", env = "WHEELKILN_WORK", value_parser = path, hide_short_help = true)]
    work: Option<Utf8PathBuf>,
    /// The cache that builds share [default: ~/.cache/wheelkiln]
    #[arg(long, global = true, value_name = "DIR", env = "WHEELKILN_CACHE", value_parser = path, hide_short_help = true)]
    cache: Option<Utf8PathBuf>,
    /// Also take wheels from this cache, which is only read
    #[arg(long, global = true, value_name = "DIR", env = "WHEELKILN_SHARED_CACHE", value_delimiter = ':', value_parser = path)]
    #[arg(hide_short_help = true)]
    shared_cache: Vec<Utf8PathBuf>,
    /// One cell of a matrix or a batch
    #[arg(long, global = true, value_name = "NAME", value_parser = cell, hide_short_help = true)]
    pub cell: Option<String>,
    /// Print JSON on standard output
    #[arg(long, global = true, hide_short_help = true)]
    pub json: bool,
    /// Show every step, and the tools' own output
    #[arg(short, long, global = true)]
    verbose: bool,
    /// Show only results and errors
    #[arg(short, long, global = true, conflicts_with = "verbose", hide_short_help = true)]
    quiet: bool,
}

impl Global {
    /// The folders of the build, or of the cell that `--cell` names.
    pub fn folders(&self) -> Result<Folders> {
        let top = self.top_folders()?;
        Ok(self.cell.as_ref().map_or_else(|| top.clone(), |name| top.cell(name)))
    }

    fn top_folders(&self) -> Result<Folders> {
        let cache = self.cache.clone().or_else(cache::default_folder);
        let cache = cache.ok_or_else(|| {
            Error::host("there is no home folder to keep the cache in").help("name a folder with --cache DIR")
        })?;
        Ok(Folders {
            work: files::resolve(self.work.as_deref().unwrap_or(".wheelkiln".as_ref()))?,
            out: files::resolve(self.out.as_deref().unwrap_or("artifacts".as_ref()))?,
            cache: files::resolve(&cache)?,
            shared: self
                .shared_cache
                .iter()
                .filter(|path| *path != "")
                .map(|path| files::resolve(path))
                .collect::<Result<_>>()?,
            outer: None,
        })
    }

    pub fn named_folders(&self) -> Result<NamedFolders> {
        let [work, out] = [&self.work, &self.out].map(|folder| folder.as_deref().map(files::resolve).transpose());
        Ok(NamedFolders { work: work?, out: out? })
    }

    pub fn style(&self) -> Style {
        Style { json: self.json, verbose: self.verbose, quiet: self.quiet }
    }
}

/// The options of `build`, which `add` takes too.
#[derive(Args, Clone)]
#[expect(clippy::struct_excessive_bools, reason = "these are switches")]
pub struct BuildOptions {
    /// GPU targets, such as gfx803,gfx90a:xnack- or "8.0 8.6+PTX"
    #[arg(long, value_name = "LIST")]
    arch: Vec<String>,
    /// Set one of the profile's variables
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    set: Vec<(String, String)>,
    /// Build once for each value of python, arch or a variable
    #[arg(long, value_name = "NAME=VALUE,...", value_parser = pair, hide_short_help = true)]
    matrix: Vec<(String, String)>,
    /// Only this component and what it needs
    #[arg(long, value_name = "COMPONENT", hide_short_help = true)]
    only: Vec<String>,
    /// Apply this patch to a copy of the package's source
    #[arg(long, value_name = "FILE", value_parser = path, hide_short_help = true)]
    patch: Vec<Utf8PathBuf>,
    /// Install this for the package's build alone
    #[arg(long, value_name = "REQUIREMENT", value_parser = requirement, hide_short_help = true)]
    with: Vec<String>,
    /// Give the package's build back end this setting
    #[arg(short = 'C', long, alias = "config-settings", value_name = "KEY=VALUE", value_parser = pair)]
    #[arg(allow_hyphen_values = true, hide_short_help = true)]
    config_setting: Vec<(String, String)>,
    /// Build the package as it is, and try no fix after a failure
    #[arg(long, hide_short_help = true)]
    no_fix: bool,
    /// Resolve branches and tags again
    #[arg(long, conflicts_with_all = ["offline", "locked"], hide_short_help = true)]
    update: bool,
    /// Take sources and packages as wheelkiln.lock pins them, and fail on any drift from it
    #[arg(long, hide_short_help = true)]
    locked: bool,
    /// Make manylinux wheels with auditwheel
    #[arg(long, hide_short_help = true)]
    repair: bool,
    #[command(flatten)]
    pub host: HostOptions,
}

/// The options that describe this host. `reproduce` takes them too.
#[derive(Args, Clone)]
#[expect(clippy::struct_excessive_bools, reason = "these are switches")]
pub struct HostOptions {
    /// Build against this environment's Python, torch and other packages; `build` takes several
    #[arg(long, value_name = "VENV", value_parser = path, conflicts_with = "python", hide_short_help = true)]
    pub against: Vec<Utf8PathBuf>,
    /// The interpreter to build for
    #[arg(long, value_name = "VERSION|PATH", value_parser = |text: &str| path(text).map(String::from), hide_short_help = true)]
    python: Option<String>,
    /// The folder of ROCm or CUDA [default: searched for]
    #[arg(long, value_name = "DIR", value_parser = path, hide_short_help = true)]
    toolkit: Option<Utf8PathBuf>,
    /// Download this version of gcc, clang, glibc, cuda, cudnn, nccl, rocm or python, and build with it
    #[arg(long, value_name = "NAME=VERSION", value_parser = pair, value_delimiter = ',', hide_short_help = true)]
    tool: Vec<(String, String)>,
    /// Download the tools and libraries that this host lacks
    #[arg(long)]
    provision: bool,
    /// Load this module, with Lmod or Environment Modules
    #[arg(long, value_name = "NAME", hide_short_help = true)]
    module: Vec<String>,
    /// Give the build steps an environment variable, over the profile's; with no value, this shell's
    #[arg(long, value_name = "NAME[=VALUE]", value_parser = variable, hide_short_help = true)]
    env: Vec<(String, String)>,
    /// Take a component's source from a folder, an archive, a ready wheel or a git URL
    #[arg(long, value_name = "COMPONENT=PATH|URL[@REF]", value_parser = pair, hide_short_help = true)]
    source: Vec<(String, String)>,
    /// Compiles at the same time [default: all cores]
    #[arg(short, long, value_name = "N", value_parser = count)]
    jobs: Option<NonZeroUsize>,
    /// The memory that the compiles may hold together, such as 16G [default: what this process is allowed]
    #[arg(long, value_name = "SIZE", value_parser = parse_size, hide_short_help = true)]
    memory: Option<u64>,
    /// Send C and C++ compiles to these servers too, written as in `DISTCC_HOSTS`
    #[arg(long, value_name = "HOSTS", hide_short_help = true)]
    distcc: Option<String>,
    /// Use no network
    #[arg(long, hide_short_help = true)]
    offline: bool,
    /// Do not use ccache
    #[arg(long, hide_short_help = true)]
    no_compiler_cache: bool,
    /// Let ninja and make continue past a failed file, so that one pass shows every fault
    #[arg(short, long, hide_short_help = true)]
    keep_going: bool,
    /// Build even though the doctor finds problems, or a target would lack kernels
    #[arg(long, hide_short_help = true)]
    force: bool,
}

impl BuildOptions {
    pub fn request(self, global: &Global) -> Result<Request> {
        let axis = |(name, values): (String, String)| {
            (name, values.split(',').map(str::trim).filter(|value| !value.is_empty()).map(str::to_owned).collect())
        };
        let base = self.host.request(global)?;
        Ok(Request {
            arch: (!self.arch.is_empty()).then(|| self.arch.join(",")),
            settings: self.set.into_iter().collect(),
            matrix: self.matrix.into_iter().map(axis).collect(),
            only: self.only,
            changes: Changes {
                patches: self.patch.iter().map(|path| read_patch(path)).collect::<Result<_>>()?,
                requires: self.with,
                settings: self.config_setting.iter().map(|(key, value)| format!("{key}={value}")).collect(),
            },
            switches: Switches {
                update: self.update,
                locked: self.locked,
                repair: self.repair,
                no_fix: self.no_fix,
                ..base.switches
            },
            ..base
        })
    }

    /// The arguments that give another process the same options, once the sources have been fetched.
    pub fn arguments(&self) -> Vec<String> {
        // The structs are taken apart, so that a new option cannot be forgotten here.
        let BuildOptions {
            arch,
            set,
            matrix,
            only,
            patch,
            with,
            config_setting,
            no_fix,
            update: _,
            locked,
            repair,
            host,
        } = self;
        let HostOptions {
            against,
            python,
            toolkit,
            tool,
            provision,
            module,
            env,
            source,
            jobs,
            memory,
            distcc,
            offline: _,
            no_compiler_cache,
            keep_going,
            force,
        } = host;
        let pairs = |pairs: &[(String, String)]| pairs.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let options: [(_, Vec<String>); 17] = [
            ("against", against.iter().map(Utf8PathBuf::to_string).collect()),
            ("arch", arch.clone()),
            ("set", pairs(set)),
            ("matrix", pairs(matrix)),
            ("only", only.clone()),
            ("patch", patch.iter().map(Utf8PathBuf::to_string).collect()),
            ("with", with.clone()),
            ("config-setting", pairs(config_setting)),
            ("python", python.iter().cloned().collect()),
            ("toolkit", toolkit.iter().map(Utf8PathBuf::to_string).collect()),
            ("tool", pairs(tool)),
            ("module", module.clone()),
            ("env", pairs(env)),
            ("source", pairs(source)),
            ("jobs", jobs.iter().map(NonZeroUsize::to_string).collect()),
            ("memory", memory.iter().map(|bytes| format!("{}K", bytes.div_ceil(1024))).collect()),
            ("distcc", distcc.iter().cloned().collect()),
        ];
        let switches = [
            ("locked", locked),
            ("repair", repair),
            ("no-fix", no_fix),
            ("provision", provision),
            ("no-compiler-cache", no_compiler_cache),
            ("keep-going", keep_going),
            ("force", force),
        ];
        let options = options
            .into_iter()
            .flat_map(|(name, values)| values.into_iter().map(move |value| format!("--{name}={value}")));
        let switches = switches.into_iter().filter(|(_, is_on)| **is_on).map(|(name, _)| format!("--{name}"));
        options.chain(switches).collect()
    }
}

impl HostOptions {
    pub fn request(self, global: &Global) -> Result<Request> {
        if self.against.len() > 1 {
            return Err(Error::input("this command works on one environment").help("give --against once"));
        }
        Ok(Request {
            against: self.against.into_iter().next(),
            python: self.python,
            toolkit: self.toolkit,
            tools: self.tool.iter().map(|(name, version)| Tool::with_version(name, version)).collect::<Result<_>>()?,
            modules: self.module,
            env: self.env.into_iter().collect(),
            sources: self.source.into_iter().collect(),
            jobs: self.jobs,
            memory: self.memory,
            distcc: self.distcc,
            folders: global.top_folders()?,
            switches: Switches {
                offline: self.offline,
                provision: self.provision,
                keep_going: self.keep_going,
                force: self.force,
                no_compiler_cache: self.no_compiler_cache,
                ..Switches::default()
            },
            ..Request::default()
        })
    }
}

/// A shell leaves the `~` in `--out=~/wheels` as it is.
#[expect(clippy::unnecessary_wraps, reason = "clap's signature")]
pub fn path(text: &str) -> Result<Utf8PathBuf, Infallible> {
    Ok(env::expand_home(text).into())
}

fn read_patch(path: &Utf8Path) -> Result<Patch> {
    let mut text = String::new();
    let read = fs_err::File::open(path).and_then(|file| DecodeReaderBytes::new(file).read_to_string(&mut text));
    read.map_err(|error| {
        Error::input(format!("cannot read the patch {path}")).note(error).help("give --patch a diff, as text")
    })?;
    Ok(Patch::as_saved(path.file_name().unwrap_or_default(), &text))
}

fn requirement(text: &str) -> Result<String, &'static str> {
    let is_option = text.trim().is_empty() || text.trim().starts_with('-') || text.contains('\n');
    if is_option { Err("write one requirement, as in 'setuptools<70'") } else { Ok(text.trim().to_owned()) }
}

fn cell(text: &str) -> Result<String, &'static str> {
    Some(text.to_owned())
        .filter(|name| crate::model::component::is_name(name))
        .ok_or("`wheelkiln status` lists the cells")
}

pub fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("write a name, then `=`, then its value")?;
    Ok((name.to_owned(), env::expand_home(value)))
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    let exported =
        || Ok::<_, &str>((text.to_owned(), env::var(text).ok_or("export it, or write `=` and its value after it")?));
    Some(if is_name(text) { exported()? } else { pair(text)? })
        .filter(|(name, _)| is_name(name))
        .ok_or("a variable's name has only letters, digits and underscores")
}

fn count(text: &str) -> Result<NonZeroUsize, &'static str> {
    text.parse().map_err(|_| "give a whole number above zero")
}
