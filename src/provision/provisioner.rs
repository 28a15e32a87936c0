//! Gives a build its downloaded tools: first uv, git, make and ccache, which fetching may need, then Python and the toolchain.

use super::choice::{self, Asked};
use super::prefix;
use super::store::Store;
use crate::error::{Error, Lack, Result};
use crate::event::Events;
use crate::model::component::Component;
use crate::model::tools::{HELPERS, Tool, ToolRequest, Toolchain};
use crate::python::interpreter::{Interpreter, conda_specs};
use crate::resolve::{self, Draft, Provisioned, Survey, Switches};
use crate::source::Cache;
use crate::sys::env;
use crate::toolchain::downloaded::Downloaded;
use crate::workspace::cache::CacheUse;
use crate::workspace::layout::{Folders, PYTHONS, TOOLCHAINS};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Download,
    /// Downloads nothing: uses the tools in the cache, and lists the rest as pending.
    DryRun,
}

pub struct Provisioner {
    pub tools: Provisioned,
    asked: Asked,
    /// The toolchain of the record or the lock.
    pinned: Option<Toolchain>,
    store: Store,
    folders: Folders,
    switches: Switches,
    mode: Mode,
}

impl Provisioner {
    /// Downloads the helper programs, if a toolchain is asked for or pinned. A pinned one must be cached or asked for.
    pub fn with_helpers(draft: &Draft, mode: Mode, events: &Events) -> Result<Self> {
        let mut provisioner = Self::new(draft, mode, events)?;
        provisioner.pinned = match &draft.record {
            Some(record) if draft.request.tools.is_empty() => record.provisioned.clone(),
            _ => locked(draft, &provisioner.asked)?,
        };
        if let Some(pins) = &provisioner.pinned
            && !provisioner.is_download_requested()
            && prefix::find(&provisioner.store, pins).is_none()
        {
            let name = draft.profile.name();
            return Err(Error::host(format!("{name} was built with tools that the cache does not have: {pins}"))
                .lacks(Lack::Toolchain)
                .help("give --provision, which downloads exactly those"));
        }
        provisioner.tools.planned = match &provisioner.pinned {
            Some(pins) => pins.usage.tools.iter().filter_map(|tool| Some((*tool, pins.version(*tool)?))).collect(),
            None => provisioner.asked.tools.clone(),
        };
        if provisioner.is_download_requested() || provisioner.pinned.is_some() {
            provisioner.download_helpers(draft)?;
        }
        Ok(provisioner)
    }

    /// Finds the toolchain that built the wheels, or downloads it if asked, so that `install` can copy its libraries.
    pub fn restore(draft: &Draft, pins: Option<&Toolchain>, events: &Events) -> Result<Self> {
        let mut provisioner = Self::new(draft, Mode::Download, events)?;
        // `install` may be run without the build's `--provision`, so any uv in the cache will do.
        provisioner.use_helpers(prefix::with_program(&provisioner.store, "uv"));
        if provisioner.is_download_requested() && provisioner.tools.helpers.is_none() {
            provisioner.download_helpers(draft)?;
        }
        if let Some(pins) = pins {
            provisioner.tools.toolchain = if provisioner.is_download_requested() {
                provisioner.install(pins)?
            } else {
                prefix::find(&provisioner.store, pins)
            };
            if provisioner.tools.toolchain.is_none() {
                events.note(format!(
                    "the cache no longer has {pins}; if a wheel lacks one of its libraries, give --provision"
                ));
            }
        }
        Ok(provisioner)
    }

    fn new(draft: &Draft, mode: Mode, events: &Events) -> Result<Self> {
        let (folders, switches) = (draft.request.folders.clone(), draft.request.switches);
        let files =
            Cache { root: folders.cache.join(TOOLCHAINS), ..Provisioned::default().source_cache(draft, events) };
        let store = Store { files, uv: "uv".into(), python: draft.against.as_ref().map(|against| against.python()) };
        Ok(Self { tools: Provisioned::default(), asked: asked(draft)?, pinned: None, store, folders, switches, mode })
    }

    /// Downloads the toolchain that is pinned, or else the one that the survey calls for.
    pub fn obtain_toolchain(mut self, draft: &Draft, survey: &mut Survey) -> Result<Provisioned> {
        let mut wanted = ToolRequest::default();
        if self.pinned.is_none() && self.is_download_requested() {
            wanted = self.choose(draft, survey)?;
            for tool in draft.request.tools.keys().filter(|tool| !wanted.usage.tools.contains(tool)) {
                self.store
                    .note(format!("this build does not use {tool}, so it is not downloaded; --arch names GPU targets"));
            }
        }
        let includes_python =
            self.pinned.as_ref().map_or(&wanted.usage, |pins| &pins.usage).tools.contains(&Tool::Python);
        if !includes_python {
            self.download_python(draft, survey)?;
        }
        self.tools.toolchain = match self.pinned.take() {
            Some(pins) => self.install(&pins)?,
            None => self.obtain(&wanted)?,
        };
        if includes_python {
            self.tools.python = self.tools.toolchain.as_ref().map(Downloaded::python);
        }
        if !self.tools.pending.is_empty() {
            self.store.note(format!("`fetch` or `build` will download: {}", self.tools.pending.join("; ")));
            self.store.note("until then, those tools cannot be checked".into());
        }
        Ok(self.tools)
    }

    /// Leaves in `survey` the build as it will be with the chosen versions, and fails before any download if they conflict.
    fn choose(&mut self, draft: &Draft, survey: &mut Survey) -> Result<ToolRequest> {
        let (mut wanted, planned) = choice::wanted(survey, &self.asked)?;
        if planned != self.tools.planned {
            self.tools.planned = planned;
            let before = std::mem::replace(survey, Survey::of(draft, survey.purpose, &self.tools)?);
            // The toolkit decides the default torch, and that torch may need other libraries.
            if survey.build.profile.torch() != before.build.profile.torch() {
                self.asked.tools.extend(self.tools.planned.get(&Tool::Cuda).map(|cuda| (Tool::Cuda, cuda.clone())));
                (wanted, self.tools.planned) = choice::wanted(survey, &self.asked)?;
                *survey = Survey::of(draft, survey.purpose, &self.tools)?;
            }
        }
        if self.mode == Mode::Download && !wanted.is_empty() {
            survey.check_versions(draft)?;
        }
        Ok(wanted)
    }

    /// Gets the version of Python that the survey has not found, for a build whose toolchain has none.
    pub fn download_python(&mut self, draft: &Draft, survey: &mut Survey) -> Result<()> {
        let Some(version) = survey.found.absent_python.clone() else { return Ok(()) };
        // A record names an exact patch version, and conda-forge has every one.
        if draft.record.is_some() && self.switches.provision {
            let wanted = ToolRequest { conda: conda_specs(&version).into_iter().collect(), ..ToolRequest::default() };
            self.tools.python = self.obtain(&wanted)?.as_ref().map(Downloaded::python);
            self.store.python.clone_from(&self.tools.python);
            return Ok(());
        }
        let (Some(uv), false) = (env::program(self.store.uv.as_str()), self.switches.offline) else { return Ok(()) };
        let mut outcome = format!("`wheelkiln fetch` and `build` will ask uv to download Python {version}");
        if self.mode == Mode::Download {
            self.store.note(format!("this host has no Python {version}, so uv is asked for it"));
            let folder = self.folders.cache.join(PYTHONS);
            let downloaded = Interpreter::download(&uv, &version, &folder);
            match downloaded.and_then(|()| draft.interpreters.find(Some(&version), &folder)) {
                Ok(python) => self.tools.python = Some(python.executable),
                Err(error) if error.is_stop() => return Err(error),
                Err(error) => outcome = error.to_string(),
            }
        }
        for (error, _) in survey.found.lacks.iter_mut().filter(|(error, _)| error.lack == Some(Lack::Python)) {
            *error = error.clone().note(&outcome);
        }
        Ok(())
    }

    fn is_download_requested(&self) -> bool {
        self.asked.provision || !self.asked.tools.is_empty()
    }

    /// uv comes with any toolchain, since Debian's Python has no venv module, and pip's environments differ between hosts.
    fn download_helpers(&mut self, draft: &Draft) -> Result<()> {
        let mut wanted = ToolRequest::default();
        for name in HELPERS.into_iter().filter(|name| env::program(name).is_none()) {
            let is_needed = name != "git" || resolve::outline(draft)?.components.iter().any(Component::needs_git);
            if name == "uv" || (self.switches.provision && is_needed) {
                wanted.conda.insert(name.to_owned());
            }
        }
        let helpers = self.obtain(&wanted)?;
        self.use_helpers(helpers);
        Ok(())
    }

    fn use_helpers(&mut self, helpers: Option<Downloaded>) {
        if let Some(uv) = helpers.as_ref().map(|helpers| helpers.programs().join("uv")).filter(|uv| uv.exists()) {
            self.store.uv = uv;
        }
        self.tools.helpers = helpers;
    }

    fn obtain(&mut self, wanted: &ToolRequest) -> Result<Option<Downloaded>> {
        if wanted.is_empty() {
            return Ok(None);
        }
        let update = self.switches.update && self.mode == Mode::Download;
        let pins = match prefix::solved(&self.store, wanted)? {
            Some(pins) if !update => pins,
            _ if self.mode == Mode::DryRun => {
                self.tools.pending.push(wanted.to_string());
                return Ok(None);
            }
            _ => CacheUse::begin(&self.folders).and_then(|_in_use| prefix::solve(&self.store, wanted, update))?,
        };
        self.install(&pins)
    }

    fn install(&mut self, pins: &Toolchain) -> Result<Option<Downloaded>> {
        match prefix::find(&self.store, pins) {
            None if self.mode == Mode::DryRun => {
                self.tools.pending.push(pins.to_string());
                Ok(None)
            }
            None => CacheUse::begin(&self.folders).and_then(|_in_use| prefix::install(&self.store, pins)).map(Some),
            found => Ok(found),
        }
    }
}

/// `--tool`, `--toolkit` and `--python` override the profile's `[toolchain]`.
fn asked(draft: &Draft) -> Result<Asked> {
    let request = &draft.request;
    let (settings, provision) = (draft.profile_settings()?, request.switches.provision);
    let is_toolkit = |tool: &Tool| matches!(tool, Tool::Cuda | Tool::Rocm);
    if let Some(tool) = request.tools.keys().find(|tool| is_toolkit(tool) && request.toolkit.is_some()) {
        return Err(
            Error::input(format!("--tool {tool} and --toolkit both choose the toolkit")).help("leave one of them out")
        );
    }
    if request.tools.contains_key(&Tool::Python)
        && (request.against.is_some() || (request.python.is_some() && draft.record.is_none()))
    {
        return Err(Error::input("--tool python cannot replace the Python of --python or of an environment")
            .help("leave it out"));
    }
    let mut tools = settings.tools;
    tools.retain(|tool, _| {
        let is_replaced = match tool {
            Tool::Cuda | Tool::Rocm => request.toolkit.is_some(),
            Tool::Python => request.python.is_some() || request.against.is_some(),
            _ => false,
        };
        !is_replaced && (provision || !settings.tools_are_optional)
    });
    tools.extend(request.tools.clone());
    Ok(Asked { tools, provision })
}

/// The lock's toolchain, under `--locked`. Fails if a requested tool is not in it, or has another version.
fn locked(draft: &Draft, asked: &Asked) -> Result<Option<Toolchain>> {
    let Some(lock) = draft.lock()? else { return Ok(None) };
    let record = draft.profile.component_names().into_iter().find_map(|name| lock.record(name));
    let Some(record) = record else { return Ok(None) };
    for (tool, named) in asked.tools.iter().filter(|(tool, _)| tool.gpu().is_none_or(|gpu| gpu == record.target.gpu)) {
        let locked = record.provisioned.as_ref().filter(|pins| pins.uses(*tool)).and_then(|pins| pins.version(*tool));
        if !locked
            .as_ref()
            .is_some_and(|locked| locked.release().iter().zip(named.release()).all(|(locked, named)| locked == named))
        {
            let locked = locked.map_or("no downloaded one".to_owned(), |version| version.to_string());
            return Err(Error::failed(format!(
                "this build has drifted from its lock: {tool} is {named}, and the lock has {locked}"
            ))
            .help("undo the change, or build without --locked to write a new lock"));
        }
    }
    Ok(record.provisioned.clone())
}
