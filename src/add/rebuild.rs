//! Finds the packages of an environment or a uv project that must be built again, and the options for each.

use camino::Utf8Path;
use pep440_rs::Version;

use super::added;
use super::options::Options;
use super::spec::Spec;
use super::uv_project::UvProject;
use crate::error::Result;
use crate::event::Events;
use crate::host;
use crate::model::against::{Against, TORCH};
use crate::model::arch::Arch;
use crate::python::environment;
use crate::resolve::Request;

pub struct Outdated {
    pub name: String,
    pub reason: String,
    options: Options,
    /// The release that it had.
    version: Option<Version>,
}

/// In the order in which to build them. Unless it is a `dry_run`, a uv project's other packages are brought up to date first.
pub fn outdated(
    root: &Utf8Path,
    project: Option<&UvProject>,
    targets: &[Arch],
    dry_run: bool,
    events: &Events,
) -> Result<Vec<Outdated>> {
    let Some(project) = project else { return in_environment(&environment::examine(root)?, targets) };
    let lock = project.lock()?;
    let saved = project.saved(&lock)?;
    let names: Vec<_> = saved.keys().cloned().collect();
    if !dry_run {
        project.complete_environment(&names, events)?;
    }
    let mut changes = Vec::new();
    if environment::is_one(root) && !saved.is_empty() {
        changes = project.follow_pyproject(&names, dry_run)?;
    }
    if !changes.is_empty() {
        let verb = if dry_run { "would first install" } else { "has installed" };
        events.note(format!("uv {verb} what pyproject.toml asks for now: {}", changes.join(", ")));
    }

    let against = environment::is_one(root).then(|| environment::examine(root)).transpose()?;
    let mut outdated =
        against.as_ref().map(|against| in_environment(against, targets)).transpose()?.unwrap_or_default();
    let (lost, next_torch) = (lock.lost_wheels(), changes.iter().find(|line| line.starts_with(&format!("{TORCH}=="))));
    let locked_torch = lock.version(TORCH);
    let installed_torch = against.as_ref().and_then(|against| against.torch.as_ref()?.release.parse::<Version>().ok());
    for (name, options) in saved {
        let version = lock.version(&name);
        let needs_torch = lock.dependencies(&name).any(|dependency| dependency == TORCH);
        let reason = match (next_torch, &locked_torch, &installed_torch) {
            _ if let Some(position) = outdated.iter().position(|own| own.name == name) => {
                // uv installs a wheel without the options that it was built with.
                let previous = std::mem::replace(&mut outdated[position].options, options);
                (outdated[position].options.arch, outdated[position].options.toolkit) =
                    (previous.arch, previous.toolkit);
                continue;
            }
            _ if lost.contains(&name) => "the project lacks its wheel".to_owned(),
            (Some(torch), ..) if needs_torch && dry_run => format!("the project now asks for {torch}"),
            (_, Some(then), Some(now)) if needs_torch && then != now => {
                format!("its wheel is for torch {then}, and the environment has {now}")
            }
            _ => continue,
        };
        outdated.push(Outdated { name, reason, options, version });
    }
    if let Some(against) = against.filter(|_| !dry_run) {
        project.install_dependencies(
            &lock,
            &outdated.iter().map(|own| own.name.clone()).collect::<Vec<_>>(),
            &against,
        )?;
    }
    Ok(outdated)
}

fn in_environment(against: &Against, targets: &[Arch]) -> Result<Vec<Outdated>> {
    let all = added::all(against)?;
    let describe = |(name, reason): (String, String)| {
        let (added, mut options) = (&all[&name], all[&name].note.options.clone());
        let gpus = options.arch.first().map(|own| host::gpus::find(own.gpu())).unwrap_or_default();
        options.arch.extend(added.lacks(&[&gpus, targets].concat()).into_iter().cloned());
        // A torch for another platform, or for another major version of CUDA, rules the old choices out.
        if let Some((then, now)) = added.note.torch.as_ref().zip(against.torch.as_ref()) {
            options
                .toolkit
                .take_if(|_| (then.gpu, then.toolkit.map(|own| own.0)) != (now.gpu, now.toolkit.map(|own| own.0)));
            options.arch.retain(|own| own.gpu() == now.gpu);
            if options.arch.is_empty() {
                options.arch.extend(targets.iter().filter(|own| own.gpu() == now.gpu).cloned());
            }
        }
        Outdated { version: added.version.clone().map(Version::without_local), name, reason, options }
    };
    Ok(added::stale(&all, against, targets).into_iter().map(describe).collect())
}

impl Outdated {
    /// What adds it again. `now` holds the options of `rebuild` itself.
    pub fn request(&self, now: &Request) -> Result<(Spec, Request)> {
        let (mut spec, request) = self.options.restore(&self.name, now)?;
        spec.package.preferred.clone_from(&self.version);
        Ok((spec, request))
    }
}
