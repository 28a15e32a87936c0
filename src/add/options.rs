//! The options that a package was added with, which `rebuild` gives it again. They are a stored format.

use camino::Utf8PathBuf;
use serde::{Deserialize, Serialize};

use super::spec::Spec;
use crate::error::{Error, Result};
use crate::model::arch::{Arch, Gpu};
use crate::model::env::{Origin, Variable, Variables};
use crate::model::record::Record;
use crate::model::source::{Remote, Source};
use crate::model::tools::Tool;
use crate::profile::{Located, Package};
use crate::resolve::{BuildKind, Changes, Draft, Request, Resolved, Switches};
use crate::sys::env;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
#[expect(clippy::struct_excessive_bools, reason = "these are switches")]
pub struct Options {
    /// Empty if the source is not known.
    pub spec: String,
    /// The targets that it was built for. It is empty for a package that was built for no GPU.
    pub arch: Vec<Arch>,
    cpu_only: bool,
    /// The wheel's URL, if it came from a site.
    pub site_wheel: Option<String>,
    pub toolkit: Option<Utf8PathBuf>,
    tools: Variables,
    modules: Vec<String>,
    set: Variables,
    env: Variables,
    /// The variables of `--env` whose values must not be stored. They are taken from the shell again.
    secrets: Vec<String>,
    #[serde(flatten)]
    changes: Changes,
    pub editable: bool,
    debug: bool,
    clang_cuda: bool,
    no_deps: bool,
    no_fix: bool,
    force: bool,
    repair: bool,
    provision: bool,
}

impl Options {
    /// `package` is the one that the user named, whichever wheel has taken its place.
    pub fn of(draft: &Draft, package: &Package, build: &Resolved) -> Self {
        let Request { arch, toolkit, tools, modules, settings, env, changes, switches, .. } = &draft.request;
        // The build's own also hold the exported variables that the project has read.
        let env: Variables = build.overrides.clone().into_iter().chain(env.clone()).collect();
        let holds_secret = |(name, value): &(String, String)| {
            build.secrets.withholds(name, &Variable { value: value.clone(), origin: Origin::CommandLine })
        };
        let (secret, plain): (Variables, _) = env.into_iter().partition(holds_secret);
        let commit = build.fetched(build.component(&build.profile.name)).map(|pin| pin.state.as_str());
        Self {
            spec: package.spec(commit),
            arch: build.target.arch.clone(),
            cpu_only: arch.is_some() && build.target.gpu == Gpu::None,
            site_wheel: None,
            toolkit: toolkit.as_ref().and(build.toolkit.as_ref()).map(|toolkit| toolkit.root().to_owned()),
            tools: tools.iter().map(|(tool, version)| (tool.to_string(), version.to_string())).collect(),
            modules: modules.clone(),
            set: settings.clone(),
            env: plain,
            secrets: secret.into_keys().collect(),
            changes: changes.clone(),
            editable: build.kind.is_editable(),
            debug: matches!(build.kind, BuildKind::Editable { debug: true, .. }),
            clang_cuda: matches!(build.kind, BuildKind::Editable { clang_cuda: true, .. }),
            no_deps: switches.no_deps,
            no_fix: switches.no_fix,
            force: switches.force,
            repair: switches.repair,
            provision: switches.provision,
        }
    }

    /// For a wheel that came as a dependency, or through another installer.
    pub fn of_record(record: &Record) -> Self {
        let (built, recipe) = (&record.component, &record.component.recipe);
        let source = match recipe.source.clone() {
            Source::Remote(Remote::Sdist { name, .. }) => {
                Some(Source::Remote(Remote::Sdist { name, version: None.into() }))
            }
            source @ Source::Remote(_) => Some(source),
            _ => None,
        };
        let package = source.map(|source| Package::at(Located { source, subfolder: recipe.subfolder.clone() }));
        Self {
            spec: package.map(|package| package.spec(Some(&built.source.state))).unwrap_or_default(),
            arch: record.target.arch.clone(),
            env: record.overrides.clone(),
            changes: Changes { patches: recipe.patches.clone(), ..Changes::default() },
            force: recipe.enforced.allows_missing_kernels,
            ..Self::default()
        }
    }

    /// The spec and the request that add it again. What the user gives `now` wins.
    pub fn restore(&self, name: &str, now: &Request) -> Result<(Spec, Request)> {
        if self.spec.is_empty() {
            return Err(
                Error::input(format!("the source of {name} is not known")).help("add it again by its folder or URL")
            );
        }
        let mut spec = Spec::parse(&self.spec)?;
        if self.editable {
            spec.kind = BuildKind::Editable { debug: self.debug, clang_cuda: self.clang_cuda };
        }
        let secret = |variable: &String| {
            let absent =
                || Error::input(format!("{name} was added with the secret {variable}")).help("export it again");
            Ok((variable.clone(), now.env.get(variable).cloned().or_else(|| env::var(variable)).ok_or_else(absent)?))
        };
        let secrets = self.secrets.iter().map(secret).collect::<Result<Variables>>()?;
        let tools = self.tools.iter().map(|(tool, version)| Tool::with_version(tool, version));
        let own_arch = self.arch.iter().map(Arch::to_string).collect::<Vec<_>>().join(",");
        let request = Request {
            arch: self.cpu_only.then(|| "cpu".into()).or(Some(own_arch).filter(|list| !list.is_empty())),
            toolkit: now.toolkit.clone().or(self.toolkit.clone().filter(|folder| folder.is_dir())),
            tools: tools.chain(now.tools.clone().into_iter().map(Ok)).collect::<Result<_>>()?,
            modules: if now.modules.is_empty() { self.modules.clone() } else { now.modules.clone() },
            settings: self.set.clone(),
            env: self.env.clone().into_iter().chain(secrets).chain(now.env.clone()).collect(),
            changes: self.changes.clone(),
            switches: Switches {
                no_deps: self.no_deps,
                no_fix: self.no_fix,
                repair: self.repair,
                force: self.force || now.switches.force,
                provision: self.provision || now.switches.provision,
                ..now.switches
            },
            ..now.clone()
        };
        Ok((spec, request))
    }
}
