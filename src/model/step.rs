//! A step as data. `plan`, the script, the journal and the run all read this one value.

use std::collections::BTreeMap;
use std::fmt;

use camino::Utf8PathBuf;
use serde::{Deserialize, Serialize, Serializer};

use super::arch::Arch;
use super::component::Download;
use super::env::Environment;
use super::input::{Input, Inputs};
use super::record::{Pin, Record};
use super::shell;
use super::source::{Edit, Remote, Source};

/// The steps that a component can have, in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    Fetch,
    Source,
    /// Only in `fetch`.
    Packages,
    Environment,
    Prepare,
    Hipify,
    Build,
    Repack,
    Check,
    Publish,
    /// Only in `install`.
    Install,
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct StepId {
    pub component: String,
    #[serde(rename = "step")]
    pub phase: Phase,
}

impl fmt::Display for StepId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.component, self.phase)
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Step {
    #[serde(flatten)]
    pub id: StepId,
    pub actions: Vec<Action>,
    pub inputs: Inputs,
    /// Earlier steps whose results are inputs too, under these names.
    pub after: BTreeMap<Input, StepId>,
    pub output: Output,
    /// Folders that are kept when the step is resumed or rolled back, and removed before any other run.
    pub reuses: Vec<Utf8PathBuf>,
    /// Files, and folders of wheels, that the step reads though its commands do not name them.
    #[serde(skip)]
    pub reads: Vec<Utf8PathBuf>,
    /// What only the fetched source can tell.
    pub unknown: Option<String>,
}

impl Step {
    pub fn new(component: &str, phase: Phase, output: Output) -> Self {
        Self {
            id: StepId { component: component.to_owned(), phase },
            actions: Vec::new(),
            inputs: Inputs::new(),
            after: BTreeMap::new(),
            output,
            reuses: Vec::new(),
            reads: Vec::new(),
            unknown: None,
        }
    }

    pub fn input(&mut self, input: Input, value: impl fmt::Display) {
        self.inputs.insert(input, value.to_string());
    }

    pub fn commands(&self) -> impl Iterator<Item = &Command> {
        self.actions.iter().filter_map(|action| match action {
            Action::Run(command) => Some(command),
            _ => None,
        })
    }
}

/// What a step leaves behind. Its digest is the step's result.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Output {
    /// A commit or a file in the cache.
    Cached { source: Remote },
    /// A state of the source.
    Tree { path: Utf8PathBuf },
    /// A Python environment.
    Venv { path: Utf8PathBuf },
    /// Wheels, installed files or both.
    Products { wheels: Utf8PathBuf, prefix: Utf8PathBuf },
    /// An editable wheel, and files in the user's own folder. The step always runs, and keeps its folders while its inputs stay.
    InPlace { wheels: Utf8PathBuf },
    /// Copies of `wheels` in the output folder.
    Published { wheels: Utf8PathBuf, out: Utf8PathBuf },
    /// A check leaves nothing.
    Nothing,
    /// Something outside the work folder that cannot be checked, so the step always runs.
    Elsewhere,
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "action", rename_all = "kebab-case")]
pub enum Action {
    /// Brings a source into the cache, in the state that a lock or record pins, if any.
    Fetch { source: Remote, pin: Option<Pin> },
    /// Puts a file that upstream would download in the source.
    Download { tree: Utf8PathBuf, download: Download },
    /// Puts a source's files, or a ready wheel, in a new folder.
    Unpack { source: Source, into: Utf8PathBuf },
    /// Replaces text in a file of the source.
    Edit { tree: Utf8PathBuf, edit: Edit },
    /// Replaces a folder with a copy of another.
    Copy { from: Utf8PathBuf, to: Utf8PathBuf },
    /// Copies the source into the build tree. What a stopped build has added there stays.
    Sync { from: Utf8PathBuf, to: Utf8PathBuf },
    /// Removes the wheels and staged files that an earlier build left.
    ClearOutputs { source: Utf8PathBuf, tree: Utf8PathBuf },
    /// Leaves an empty folder.
    Empty { path: Utf8PathBuf },
    /// Writes a file, which keeps its time if it is right already.
    Write { path: Utf8PathBuf, text: String, executable: bool },
    /// Writes a compiler wrapper. `plan --json` shows it as the file that it is.
    #[serde(rename = "write")]
    Wrapper {
        path: Utf8PathBuf,
        text: String,
        executable: bool,
        /// The real compiler, which a plain script calls with no launcher.
        #[serde(skip)]
        compiler: Utf8PathBuf,
    },
    /// Holds the place of actions that only the fetched source can tell. `build` plans again before it gets here.
    Deferred {
        /// What works for any Python project, for a plain script, which cannot plan again.
        #[serde(skip)]
        generic: Vec<Self>,
    },
    /// Makes or replaces a symbolic link.
    Link { path: Utf8PathBuf, target: Utf8PathBuf },
    /// Links in `into` each header or library that one of the folders `from` has, and `own` lacks.
    LinkMissing { own: Utf8PathBuf, from: Vec<Utf8PathBuf>, into: Utf8PathBuf },
    /// Runs a command, and fails if the command does.
    Run(Command),
    /// Takes the wheels that a build made, and checks that they can be read.
    Collect { from: Utf8PathBuf, to: Utf8PathBuf, required: bool },
    /// Writes wheels again, so that their bytes depend on nothing but their files.
    Repack {
        from: Utf8PathBuf,
        to: Utf8PathBuf,
        /// This host's folders, which are removed from each `RUNPATH`.
        local: Vec<Utf8PathBuf>,
        #[serde(skip)]
        record: Option<Box<DraftRecord>>,
    },
    /// Looks for machine code for each target. Unless it is `required`, a project with no kernels passes.
    CheckGpuCode { wheels: Utf8PathBuf, arch: Vec<Arch>, required: bool },
    /// Tells the user something.
    Note { message: String },
    /// Swaps files into an environment, as the file `changes` lists them. The transaction stays open until the step ends.
    Commit { environment: Utf8PathBuf, changes: Utf8PathBuf },
    /// Renames a file or folder, if that is possible.
    Move { from: Utf8PathBuf, to: Utf8PathBuf },
    /// Copies wheels into the output folder, and their record into its lock.
    Publish { wheels: Utf8PathBuf, out: Utf8PathBuf },
}

impl Action {
    pub fn write(path: Utf8PathBuf, text: impl Into<String>) -> Self {
        Self::Write { path, text: text.into(), executable: false }
    }

    /// Writes a program that hands its arguments to the shell command `command`.
    pub fn script(path: Utf8PathBuf, command: &str) -> Self {
        Self::Write { path, text: format!("#!/bin/sh\nexec {command} \"$@\"\n"), executable: true }
    }

    /// Calls `change` on each command that this action may run.
    pub fn change_commands(&mut self, change: &impl Fn(&mut Command)) {
        match self {
            Self::Run(command) => change(command),
            Self::Deferred { generic } => generic.iter_mut().for_each(|action| action.change_commands(change)),
            _ => {}
        }
    }
}

/// A record as far as a plan knows it, and where the rest is found once the component is built.
#[derive(Clone, Debug)]
pub struct DraftRecord {
    pub record: Record,
    /// The source as it is fetched.
    pub remote: Option<Remote>,
    /// Programs to ask for their versions, under their names in the record.
    pub tools: BTreeMap<String, Utf8PathBuf>,
    /// The components that this component needs, in build order.
    pub needs: Vec<String>,
    /// The wheel was given, and stays as it is.
    pub is_given: bool,
}

#[derive(Clone, Debug)]
pub enum Arg {
    Text(String),
    /// Every wheel in a folder; their names are known only once they are built.
    WheelsIn(Utf8PathBuf),
}

impl<T: AsRef<str>> From<T> for Arg {
    fn from(text: T) -> Self {
        Self::Text(text.as_ref().to_owned())
    }
}

impl Serialize for Arg {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Text(text) => serializer.serialize_str(text),
            Self::WheelsIn(folder) => serializer.collect_str(&format_args!("{folder}/*.whl")),
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Command {
    pub argv: Vec<Arg>,
    pub cwd: Utf8PathBuf,
    /// The whole environment. `None` stands for the site's environment, with its proxies and credentials, which is never shown.
    pub env: Option<Environment>,
    /// Whether the site's proxies are added to `env` when the command runs.
    pub proxies: bool,
    /// Whether the step goes on if the command fails.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub may_fail: bool,
    /// Whether all that it does is configure the tree, so that a kept tree can do without it.
    #[serde(skip)]
    pub configures: bool,
    /// What to try when the command fails.
    #[serde(skip)]
    pub help: Option<String>,
    /// Is run after a failure. If it fails too, that is the cause.
    #[serde(skip)]
    pub suspect: Option<Box<Self>>,
}

impl Command {
    pub fn new<A: Into<Arg>>(argv: impl IntoIterator<Item = A>, cwd: impl Into<Utf8PathBuf>) -> Self {
        Self {
            argv: argv.into_iter().map(Into::into).collect(),
            cwd: cwd.into(),
            env: None,
            proxies: false,
            may_fail: false,
            configures: false,
            help: None,
            suspect: None,
        }
    }

    pub fn args<A: Into<Arg>>(mut self, args: impl IntoIterator<Item = A>) -> Self {
        self.argv.extend(args.into_iter().map(Into::into));
        self
    }

    /// The arguments as a line that a shell can run.
    pub fn to_line(&self, mut quote: impl FnMut(&str) -> String) -> String {
        let words = self.argv.iter().map(|arg| match arg {
            Arg::Text(text) => quote(text),
            Arg::WheelsIn(folder) => format!("{}/*.whl", quote(folder.as_str())),
        });
        words.collect::<Vec<_>>().join(" ")
    }

    pub fn env(self, env: &Environment) -> Self {
        Self { env: Some(env.clone()), ..self }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.to_line(|word| shell::quote(word)))
    }
}
