//! `-r`: sorts the lines of a requirements file into those that wheelkiln builds and those that uv installs.

mod checkout;
mod file;
mod installer;

use pep440_rs::{Version, VersionSpecifiers};

use self::file::Entry;
pub use self::file::Requirements;
use super::{Spec, added, from_site};
use crate::build;
use crate::error::Result;
use crate::event::Events;
use crate::index::Uv;
use crate::model::against::{Against, TORCH};
use crate::model::requirement::{Requirement, Supplier, redacted};
use crate::model::source::{Remote, Source};
use crate::resolve::{Draft, Provisioned, Request};
use crate::source::Cache;
use crate::sys::env;

struct Sorter<'a> {
    file: &'a Requirements,
    /// It has no package yet.
    draft: Draft,
    against: &'a Against,
    cache: Cache,
    events: &'a Events,
}

/// The lines that have something to compile, whatever the environment has of them.
pub fn to_build(file: &Requirements, request: &Request, against: &Against, events: &Events) -> Result<Vec<Spec>> {
    let sorter = Sorter::new(file, request, against, events);
    let mut specs: Vec<Spec> = Vec::new();
    for entry in sorter.entries().filter(|entry| !entry.is_editable && !is_torch(entry)) {
        let spec = sorter.spec_to_build(entry)?;
        specs.extend(spec.filter(|spec| specs.iter().all(|earlier| earlier.text != spec.text)));
    }
    Ok(specs)
}

/// Has uv install the other lines, and returns those that are left to build. `named` are being built anyway.
pub fn install_others(
    file: &Requirements,
    named: &[Spec],
    request: &Request,
    against: &Against,
    events: &Events,
) -> Result<Vec<Spec>> {
    let (sorter, added) = (Sorter::new(file, request, against, events), added::all(against)?);
    let stale: Vec<_> = added::stale(&added, against, &[]).into_iter().map(|(name, _)| name).collect();
    let (mut specs, mut others, mut met) = (Vec::new(), Vec::new(), Vec::new());
    for entry in sorter.entries() {
        let (text, Requirement { name, extras, from, .. }) =
            (redacted(&entry.requirement), Requirement::parse(&entry.requirement));
        let installed = name.as_ref().filter(|name| !stale.contains(name)).and_then(|name| against.packages.get(name));
        let is_met = installed.is_some_and(|version| meets(version, from));
        if let (true, Some(version)) = (is_torch(entry), installed) {
            if !is_met {
                events.note(format!(
                    "`{text}` is not met: the environment has torch {version}, and `add` never replaces it. \
                     The other lines are installed for that torch; to have the file's, install it first"
                ));
            }
        } else if named.iter().any(|spec| Some(&spec.package.name) == name.as_ref()) {
            events.note(format!("`{text}` is passed over, since the command names that package too"));
        } else if entry.is_editable {
            specs.push(Spec {
                settings: entry.settings.clone(),
                ..checkout::editable(&entry.requirement, against, &sorter.cache)?
            });
        } else if is_met && !(request.switches.update && name.is_some_and(|name| added.contains_key(&name))) {
            met.push(text);
            // What its extras require may still be missing.
            others.extend(extras.map(|_| entry));
        } else if let Some(spec) = sorter.spec_to_build(entry)? {
            specs.retain(|earlier: &Spec| earlier.text != spec.text);
            specs.push(spec);
        } else {
            others.push(entry);
        }
    }
    if !met.is_empty() {
        events.note(format!("these lines are met already: {}", met.join(", ")));
    }
    let mut built: Vec<_> = named.iter().chain(&specs).map(|spec| spec.package.name.clone()).collect();
    // A package that uv cannot build in isolation may be a dependency too, which no line names.
    while let Some(spec) =
        installer::install(file, &others, against, &sorter.cache, request.switches.no_deps, &built, &added)?
    {
        events.note(format!("uv cannot build {}, so wheelkiln does", spec.text));
        others.retain(|entry| Requirement::parse(&entry.requirement).name.as_ref() != Some(&spec.package.name));
        built.push(spec.package.name.clone());
        specs.insert(0, spec);
    }
    Ok(specs)
}

fn is_torch(entry: &Entry) -> bool {
    Requirement::parse(&entry.requirement).name.as_deref() == Some(TORCH)
}

/// A line with a URL is never met by a version alone.
fn meets(installed: &str, wanted: Supplier) -> bool {
    let Supplier::Index(range) = wanted else { return false };
    range
        .parse::<VersionSpecifiers>()
        .ok()
        .zip(installed.parse::<Version>().ok())
        .is_some_and(|(range, own)| range.contains(&own))
}

impl<'a> Sorter<'a> {
    fn new(file: &'a Requirements, request: &Request, against: &'a Against, events: &'a Events) -> Self {
        file.notes.iter().for_each(|note| events.note(note));
        let draft = Draft { request: request.clone(), against: Some(against.clone().into()), ..Draft::default() };
        let cache = Provisioned::default().source_cache(&draft, events);
        Self { file, draft, against, cache, events }
    }

    fn entries(&self) -> impl Iterator<Item = &'a Entry> {
        self.file.lines.iter().filter(|entry| {
            let applies = Requirement::parse(&entry.requirement).condition().evaluate(&self.against.markers, &[]);
            if !applies {
                self.events
                    .note(format!("`{}` is passed over, since its marker is false here", redacted(&entry.requirement)));
            }
            applies
        })
    }

    /// Files that include each other often name a package twice, and it must then meet both lines.
    fn with_all_ranges(&self, entry: &Entry) -> String {
        let own = Requirement::parse(&entry.requirement);
        let lines = self.file.lines.iter().map(|line| Requirement::parse(&line.requirement));
        let namesakes =
            lines.filter(|line| line.name == own.name && line.condition().evaluate(&self.against.markers, &[]));
        let mut ranges: Vec<_> = namesakes
            .filter_map(|line| if let Supplier::Index(range) = line.from { Some(range) } else { None })
            .collect();
        let (Some(name), Supplier::Index(_), 2..) = (&own.name, own.from, ranges.len()) else {
            return entry.requirement.clone();
        };
        ranges.retain(|range| !range.is_empty());
        format!("{name}{}{}", own.extras.map(|extras| format!("[{extras}]")).unwrap_or_default(), ranges.join(","))
    }

    /// `None` for a line that is the installer's.
    fn spec_to_build(&self, entry: &Entry) -> Result<Option<Spec>> {
        let mut spec = Spec { settings: entry.settings.clone(), ..Spec::parse(&self.with_all_ranges(entry))? };
        spec.package.hashes =
            entry.hashes.iter().filter_map(|hash| Some(hash.strip_prefix("sha256:")?.to_owned())).collect();
        let names = |option: &str| {
            let mut lists = self.file.formats.iter().filter_map(|line| line.strip_prefix(option));
            lists.any(|list| {
                list.split([' ', '=', ','])
                    .any(|word| word == ":all:" || crate::model::component::normalise(word) == spec.package.name)
            })
        };
        if spec.package.source().is_wheel() || is_torch(entry) || (names("--only-binary") && !names("--no-binary")) {
            return Ok(None);
        }
        if let Source::Remote(Remote::Sdist { name, version }) = spec.package.source() {
            let draft = self.draft.clone().with_package(spec.package.clone())?;
            if from_site::find(&draft, self.events)?.is_some() {
                return Ok(Some(spec));
            }
            let requirement = format!("{name}{}", version.specifiers());
            let has_sdist = self.cache.offline && crate::source::is_fetched(&self.cache, spec.package.source())?;
            if !has_sdist
                && !names("--no-binary")
                && (self.cache.offline || self.is_served_by_wheel(name, &requirement)?)
            {
                return Ok(None);
            }
        }
        let scratch = tempfile::tempdir()?;
        let mut draft = self.draft.clone();
        draft.request.folders.work = env::utf8(scratch.path().to_owned())?;
        draft.request.switches.adding = None;
        let facts = build::inspect(draft.with_package(spec.package.clone())?, self.events)?;
        let compiles = facts.is_some_and(|facts| facts.has_native_code || facts.extends_torch);
        Ok((compiles || !spec.settings.is_empty()).then_some(spec))
    }

    /// Whether the installer would take a wheel that suits this torch, or has nothing to do with it.
    fn is_served_by_wheel(&self, name: &str, requirement: &str) -> Result<bool> {
        let uv: Uv = self.cache.uv()?;
        // uv says better why nothing meets the line.
        let Ok(lock) = uv.solve(requirement, &self.cache.pip.constraints(), &["--no-deps"])? else { return Ok(true) };
        let Some(package) = lock.packages.into_iter().find(|package| package.name == name) else { return Ok(true) };
        let is_pure = package.wheels.iter().any(|wheel| wheel.url().file_name().ends_with("-any.whl"));
        if package.wheels.is_empty() || package.sdist.is_none() || is_pure || package.version.contains('+') {
            return Ok(!package.wheels.is_empty());
        }
        // A compiled wheel that takes any torch was built for only one of them.
        let without_torch = uv.solve(
            &format!("{name}=={}", package.version),
            &[format!("{TORCH}==0+absent")],
            &["--only-binary", ":all:"],
        )?;
        Ok(without_torch.err().is_none_or(|reason| {
            let requirement = reason.split_once(&format!(" depends on {TORCH}")).map(|(_, rest)| rest);
            requirement.is_none_or(|rest| {
                rest.split(' ')
                    .next()
                    .is_some_and(|range| range.contains("==") || range.starts_with(char::is_alphanumeric))
            })
        }))
    }
}
