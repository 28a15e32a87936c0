//! Gives a request its downloaded tools: first the helpers, which fetching may need, and then the toolchain.

use std::sync::Arc;

use crate::doctor::toolchain::{Asked, wanted};
use crate::error::{Error, Lack, Result};
use crate::event::Events;
use crate::index::PipSettings;
use crate::model::component::Component;
use crate::model::tools::{HELPERS, Tool, ToolRequest, Toolchain};
use crate::provision::{self, Store};
use crate::python::interpreter;
use crate::resolve::request::{Purpose, Request};
use crate::resolve::{Provisioned, resolve};
use crate::source::Cache;
use crate::sys::env;
use crate::toolchain::downloaded::Downloaded;
use crate::wheel::publish;
use crate::workspace::cache::CacheUse;
use crate::workspace::layout::{PYTHONS, TOOLCHAINS};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Download,
    /// Takes what the cache has, and says what is still to be downloaded.
    Look,
}

struct Provisioner<'a> {
    request: Request,
    found: Provisioned,
    mode: Mode,
    events: &'a Events,
}

/// `read_source` completes the request with what a package's source tells, on which the toolchain depends.
pub fn provide(
    request: &Request,
    mode: Mode,
    read_source: impl FnOnce(&Request) -> Result<Request>,
    events: &Events,
) -> Result<Request> {
    if request.provisioned.is_some() {
        return read_source(request);
    }
    let asked = asked(request)?;
    let of_record =
        request.record.as_ref().and_then(|record| record.provisioned.clone()).filter(|_| request.tools.is_empty());
    let (pinned, is_asked) = (of_record.or(locked(request, &asked)?), asked.provision || !asked.tools.is_empty());
    if !is_asked && pinned.is_none() {
        return read_source(request);
    }
    let mut own = Provisioner { request: request.clone(), found: Provisioned::default(), mode, events };
    if let Some(pins) = pinned.as_ref().filter(|pins| !is_asked && provision::find(&own.store(), pins).is_none()) {
        return Err(Error::host(format!(
            "{} was built with tools that the cache does not have: {pins}",
            request.profile.name()
        ))
        .lacks(Lack::Toolchain)
        .help("give --provision, which downloads exactly those"));
    }
    own.helpers(pinned.as_ref())?;
    own.request = read_source(&own.request())?;
    own.found.toolchain = match &pinned {
        Some(pins) => own.install(pins)?,
        None => own.choose(&asked)?,
    };
    if let Some(toolchain) = own.found.toolchain.as_ref().filter(|toolchain| toolchain.pins.uses(Tool::Python)) {
        own.request.python = Some(toolchain.python().into());
    }
    if !own.found.pending.is_empty() {
        events.note(format!("`fetch` or `build` will download: {}", own.found.pending.join("; ")));
        events.note("until then, nothing is known of whether those tools exist and work");
        // The host's own tools stand in for now, and what is wrong with them does not count.
        own.request.switches.force = true;
    }
    Ok(own.request())
}

/// For `install`, which copies the libraries that the wheels need from the toolchain that built them.
pub fn restore(request: &Request, pins: Option<&Toolchain>, events: &Events) -> Result<Request> {
    let is_asked = request.switches.provision || !asked(request)?.tools.is_empty();
    let mode = if is_asked { Mode::Download } else { Mode::Look };
    let mut own = Provisioner { request: request.clone(), found: Provisioned::default(), mode, events };
    // The build's options need not be repeated, so any uv that was downloaded will do.
    own.found.helpers = provision::with_program(&own.store(), "uv");
    if is_asked && own.found.helpers.is_none() {
        own.helpers(None)?;
    }
    own.found.toolchain = pins.map(|pins| own.install(pins)).transpose()?.flatten();
    if let Some(pins) = pins.filter(|_| own.found.toolchain.is_none()) {
        events.note(format!("the cache no longer has {pins}; if a wheel lacks a library of theirs, give --provision"));
    }
    Ok(own.request())
}

/// `--tool` comes before the profile's table, and so do `--toolkit` and `--python`.
fn asked(request: &Request) -> Result<Asked> {
    let (settings, provision) = (request.profile_settings()?, request.switches.provision);
    let is_toolkit = |tool: &Tool| matches!(tool, Tool::Cuda | Tool::Rocm);
    if let Some(tool) = request.tools.keys().find(|tool| is_toolkit(tool) && request.toolkit.is_some()) {
        return Err(
            Error::input(format!("--tool {tool} and --toolkit both choose the toolkit")).help("leave one of them out")
        );
    }
    if request.tools.contains_key(&Tool::Python)
        && (request.against.is_some() || (request.python.is_some() && request.record.is_none()))
    {
        return Err(Error::input("--tool python cannot replace the Python of --python or of an environment")
            .help("leave it out"));
    }
    let mut tools = settings.tools;
    tools.retain(|tool, _| {
        let is_replaced = match tool {
            Tool::Cuda | Tool::Rocm => request.toolkit.is_some(),
            Tool::Python => request.python.is_some(),
            _ => false,
        };
        !is_replaced && (provision || !settings.tools_are_optional)
    });
    tools.extend(request.tools.clone());
    Ok(Asked { tools, provision, keeps_toolkit: request.toolkit.is_some() })
}

/// What the lock pins, if the build is held to one. A named tool that it does not have is a drift.
fn locked(request: &Request, asked: &Asked) -> Result<Option<Toolchain>> {
    let lock =
        request.locked.then(|| publish::read_lock(&request.folders.out.join(publish::LOCK))).transpose()?.flatten();
    let record =
        lock.as_ref().and_then(|lock| request.profile.component_names().into_iter().find_map(|name| lock.record(name)));
    let Some(record) = record else { return Ok(None) };
    for (tool, named) in asked.tools.iter().filter(|(tool, _)| tool.gpu().is_none_or(|gpu| gpu == record.target.gpu)) {
        let own = record.provisioned.as_ref().filter(|pins| pins.uses(*tool)).and_then(|pins| pins.version(*tool));
        if !own.as_ref().is_some_and(|own| own.release().iter().zip(named.release()).all(|(own, named)| own == named)) {
            let own = own.map_or("no downloaded one".to_owned(), |version| version.to_string());
            return Err(Error::failed(format!(
                "this build has drifted from its lock: {tool} is {named}, and the lock has {own}"
            ))
            .help("undo the change, or build without --locked to write a new lock"));
        }
    }
    Ok(record.provisioned.clone())
}

impl Provisioner<'_> {
    fn request(&self) -> Request {
        Request { provisioned: Some(Arc::new(self.found.clone())), ..self.request.clone() }
    }

    fn store(&self) -> Store {
        let files = Cache {
            root: self.request.folders.cache.join(TOOLCHAINS),
            offline: self.request.switches.offline,
            git: "git".into(),
            pip: PipSettings::read(&env::all()),
            events: self.events.clone(),
        };
        let helpers = self.found.helpers.as_ref();
        let uv = helpers.map(|helpers| helpers.programs().join("uv")).filter(|uv| uv.exists()).unwrap_or("uv".into());
        let python = self.request.against.as_ref().map(|against| against.python());
        Store { files, uv, python: python.or(helpers.map(Downloaded::python).filter(|python| python.exists())) }
    }

    /// uv comes with any toolchain, since Debian's Python cannot make an environment, and pip's differ from host to host.
    fn helpers(&mut self, recorded: Option<&Toolchain>) -> Result<()> {
        let request = &self.request;
        let needs_git = || {
            let build = resolve(&Request { only_looks: true, ..request.clone() }, Purpose::Fetch, &Events::unheard());
            build.map_or(true, |build| build.profile.components.iter().any(Component::needs_git))
        };
        let is_wanted = |name: &&str| match *name {
            "uv" => true,
            "git" => request.switches.provision && needs_git(),
            _ => request.switches.provision,
        };
        let lacking = HELPERS.into_iter().filter(|name| env::program(name).is_none()).filter(is_wanted);
        let mut wanted = ToolRequest { conda: lacking.map(str::to_owned).collect(), ..ToolRequest::default() };
        // A record names the very version of Python, which need not have been a part of its toolchain.
        let needs_python = request.record.is_some()
            && request.against.is_none()
            && !recorded.is_some_and(|pins| pins.uses(Tool::Python));
        let python = request.python.as_ref().filter(|version| {
            needs_python
                && request.switches.provision
                && interpreter::is_version(version)
                && request.interpreters.find(Some(version), &request.folders.cache.join(PYTHONS)).is_err()
        });
        wanted.conda.extend(python.map(|version| format!("python={version}")));
        let has_python = python.is_some();
        self.found.helpers = self.obtain(&wanted)?;
        if let Some(helpers) = self.found.helpers.as_ref().filter(|_| has_python) {
            self.request.python = Some(helpers.python().into());
        }
        Ok(())
    }

    fn choose(&mut self, asked: &Asked) -> Result<Option<Downloaded>> {
        let mut on_host = Request { only_looks: true, ..self.request() };
        on_host.switches.force = true;
        let wanted = wanted(resolve(&on_host, Purpose::Build, &Events::unheard())?, asked)?;
        for tool in self.request.tools.keys().filter(|tool| !wanted.usage.tools.contains(tool)) {
            self.events
                .note(format!("this build does not use {tool}, so it is not downloaded; --arch names GPU targets"));
        }
        self.obtain(&wanted)
    }

    fn obtain(&mut self, wanted: &ToolRequest) -> Result<Option<Downloaded>> {
        if wanted.is_empty() {
            return Ok(None);
        }
        let (store, update) = (self.store(), self.request.switches.update && self.mode == Mode::Download);
        let pins = match provision::solved(&store, wanted)?.filter(|_| !update) {
            Some(pins) => pins,
            None if self.mode == Mode::Look => {
                self.found.pending.push(wanted.to_string());
                return Ok(None);
            }
            None => {
                CacheUse::begin(&self.request.folders).and_then(|_in_use| provision::solve(&store, wanted, update))?
            }
        };
        self.install(&pins)
    }

    fn install(&mut self, pins: &Toolchain) -> Result<Option<Downloaded>> {
        let store = self.store();
        match provision::find(&store, pins) {
            None if self.mode == Mode::Look => {
                self.found.pending.push(pins.to_string());
                Ok(None)
            }
            None => {
                CacheUse::begin(&self.request.folders).and_then(|_in_use| provision::install(&store, pins)).map(Some)
            }
            found => Ok(found),
        }
    }
}
