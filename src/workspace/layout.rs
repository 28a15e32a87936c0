//! Where everything is kept. Users' work folders hold this layout, so it is a stored format.

use camino::{Utf8Path, Utf8PathBuf};

use crate::model::arch::Target;
use crate::model::digest::Digest;
use crate::model::step::StepId;

/// The compiler cache's name in the cache folder.
pub const COMPILER_CACHE: &str = "ccache-v1";

/// Where the cache folder keeps the doctor's results.
pub const PROBE_RESULTS: &str = "probes-v1";

/// Where the cache folder keeps what each file cost.
pub const HISTORY: &str = "history-v1";

/// Where the cache folder keeps the wheels that `fetch` gathers.
pub const PACKAGES: &str = "packages-v1";

/// Where the cache folder keeps the interpreters that uv downloads.
pub const PYTHONS: &str = "python-v1";

/// Where the cache folder keeps the wheels that `add` has built, by their inputs.
pub const WHEELS: &str = "wheels-v1";
/// Where the cache folder keeps the work and output folders of `add`.
pub const ADDED: &str = "add-v1";

/// Where the cache folder keeps the fixes that each package has needed.
pub const FIXES: &str = "fixes-v1";

/// Where the cache folder keeps downloaded toolchains.
pub const TOOLCHAINS: &str = "toolchains-v1";

/// The folders of a build. Their paths are absolute and free of links.
#[derive(Clone, Debug, Default)]
pub struct Folders {
    pub work: Utf8PathBuf,
    pub out: Utf8PathBuf,
    pub cache: Utf8PathBuf,
    /// Other people's caches, which are only read.
    pub shared: Vec<Utf8PathBuf>,
    /// For a cell of a matrix, the folders that the user named.
    pub outer: Option<Box<Self>>,
}

impl Folders {
    /// The work, output and cache folders as the user named them.
    pub fn all(&self) -> [&Utf8Path; 3] {
        let top = self.outer.as_deref().unwrap_or(self);
        [&top.work, &top.out, &top.cache]
    }

    pub fn cells(&self) -> Utf8PathBuf {
        self.work.join("cells")
    }

    pub fn cell(&self, name: &str) -> Self {
        let (work, out) = (self.cells().join(name), self.out.join(name));
        Self { work, out, outer: Some(Box::new(self.clone())), ..self.clone() }
    }

    /// The Slurm job that was last submitted for this folder.
    pub fn job(&self) -> Utf8PathBuf {
        self.work.join("job.json")
    }

    /// Marks the work folder as wheelkiln's, and states its format.
    pub fn marker(&self) -> Utf8PathBuf {
        self.work.join("wheelkiln-work.json")
    }

    pub fn lock(&self) -> Utf8PathBuf {
        self.work.join("claims")
    }

    pub fn digests(&self) -> Utf8PathBuf {
        self.work.join("digests.json")
    }

    /// A link to this program, so that the compiler wrappers keep working when the program moves.
    pub fn launcher(&self) -> Utf8PathBuf {
        self.work.join("launcher")
    }

    /// The work folder of a plain script, which starts afresh and must not take a real build's files with it.
    pub fn for_scripts(&self) -> Utf8PathBuf {
        self.work.join("script")
    }

    pub fn components(&self) -> Utf8PathBuf {
        self.work.join("components")
    }

    pub fn component(&self, component: &str) -> ComponentDir {
        ComponentDir(self.components().join(component))
    }

    /// Each list of GPU targets has its own history, since the targets change what a file costs.
    pub fn history(&self, target: &Target) -> Utf8PathBuf {
        self.cache.join(HISTORY).join(Digest::of(target.to_string()).short())
    }

    /// The lists of what a step read outside the work folder.
    pub fn reads(&self, step: &StepId) -> Utf8PathBuf {
        self.component(&step.component).0.join(format!("reads/{}", step.phase))
    }

    /// The objects that a step's compiles have made.
    pub fn objects(&self, step: &StepId) -> Utf8PathBuf {
        self.component(&step.component).0.join(format!("objects/{}", step.phase))
    }

    /// Exists while a step's folders may hold half-written files, so that it cannot be resumed.
    pub fn dirty(&self, step: &StepId) -> Utf8PathBuf {
        self.component(&step.component).0.join(format!("{}.dirty", step.phase))
    }

    /// Exists while a step's folders hold files of other inputs: until they are removed, or a rollback has passed its check.
    pub fn unchecked(&self, step: &StepId) -> Utf8PathBuf {
        self.component(&step.component).0.join(format!("{}.unchecked", step.phase))
    }

    pub fn timeline(&self) -> Utf8PathBuf {
        self.out.join("reports/timeline.html")
    }

    pub fn log(&self, step: &StepId) -> Utf8PathBuf {
        self.out.join("logs").join(&step.component).join(format!("{}.log", step.phase))
    }
}

/// One component's part of the work folder.
#[derive(Clone, Debug)]
pub struct ComponentDir(pub Utf8PathBuf);

macro_rules! places {
    ($($(#[$doc:meta])* $method:ident = $name:literal,)*) => {
        impl ComponentDir {
            $($(#[$doc])* pub fn $method(&self) -> Utf8PathBuf { self.0.join($name) })*
        }
    };
}

places! {
    /// The source with its patches and edits.
    source = "source",
    /// The source after the profile's commands.
    prepared = "prepared",
    /// The source after hipify.
    hipified = "hipified",
    /// The copy in which upstream builds.
    tree = "tree",
    /// The build folder, where the builder lets wheelkiln choose one.
    build = "build",
    /// The targets that the project lists for each GPU file, and those that it lacks. They last as long as its objects.
    listings = "build/.wheelkiln-targets",
    /// When the build first opened each file of its source.
    history = "history.json",
    /// Exists once a rollback has failed its check. It goes with the kept objects, when a setting changes.
    never_roll_back = "objects/build/never-roll-back",
    venv = "venv",
    /// Links to the packages of the environment that the build is against.
    against = "against",
    /// Stands in for that environment in a reproduction.
    restored = "restored",
    /// What that environment lacks of what the wheel requires.
    missing = "missing.txt",
    /// The options of `add`, on their way into the package's `.dist-info`.
    note = "added.json",
    /// The compiler wrappers.
    wrappers = "bin",
    /// The GPU toolkit, laid out as upstream expects it.
    toolkit = "toolkit",
    /// Links to the libraries that the needed components' wheels load.
    libraries = "libraries",
    /// Precompiled headers.
    headers = "headers",
    /// An editable build's entries for `compile_commands.json`.
    commands = "commands",
    /// Patches and helper scripts.
    helpers = "helpers",
    temporary = "tmp",
    /// Wheels as the build left them.
    built = "built",
    /// Wheels as they are published, and their record.
    wheels = "wheels",
    /// The environment of auditwheel, and what goes in and comes out.
    repair = "repair",
    /// Where `fetch` and `install` make what they need for a moment.
    scratch = "scratch",
    prefix = "prefix",
    /// What CMake would have installed outside the prefix, below its full path.
    outside = "outside",
    /// The environment in which the wheels are tried.
    check = "check",
    /// What the check gives the installer. After a failure, it tells which dependency must be built.
    offered = "check/offered",
    /// The wheels that `add` has built for the component's dependencies, and a folder of libraries for any that needs one.
    dependencies = "dependencies",
    /// An empty file. hatchling would otherwise apply the work folder's `.gitignore` to the source, and pack nothing.
    gitignore = ".gitignore",
    /// Which features the last check found on and off.
    features = "features.json",
    /// The targets for which the last check found machine code, one on each line.
    gpu_code = "gpu-code.txt",
    /// What was read from a package's source to choose its profile.
    package = "package.json",
    /// The files from which the running command has imported modules.
    imports = "imports.txt",
    journal = "journal.json",
    /// The last build's folder and environment, for `wheelkiln shell`.
    shell = "shell.json",
    trace = "trace.jsonl",
}
