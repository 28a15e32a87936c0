//! The profile for a package that is built against an environment: one of `profiles/packages/`, or the user's own.

use camino::{Utf8Path, Utf8PathBuf};
use pep440_rs::Version;

use super::locator::{self, Located};
use super::node::{File, Node, Value};
use super::{builtin, document};
use crate::error::{Error, Result};
use crate::model::against::{PackageFacts, TORCH};
use crate::model::component::{Component, fits_name, normalise};
use crate::model::env::EPOCH_VARIABLE;
use crate::model::requirement::{Requirement, Supplier, redacted};
use crate::model::source::{Remote, Source, WantedVersion};
use crate::sys::env;

/// These profiles call their one component so, and it gets the package's name.
const PLACEHOLDER: &str = "package";

#[derive(Clone)]
pub struct Package {
    /// The name of its component. Unless `is_named`, it is only taken from a folder's or a file's.
    pub name: String,
    /// Whether the user has said which package this is.
    is_named: bool,
    located: Located,
    /// The extras whose requirements are installed too, between commas.
    pub extras: Option<String>,
    /// The release to take, if it is one of those asked for and fits the environment.
    pub preferred: Option<Version>,
    /// The digests that its file may have. With none, any will do.
    pub hashes: Vec<String>,
    /// `None` until the source has been read.
    pub facts: Option<PackageFacts>,
}

impl Package {
    /// Reads what pip would take: a requirement, a folder, an archive or a URL. A marker is left to the caller.
    pub fn parse(spec: &str) -> Result<Self> {
        let requirement = Requirement::parse(spec);
        // As for pip, a bare name is the index's package even beside a folder of that name.
        let is_path = |path: &str| path.contains(['.', '/']) && Utf8Path::new(path).exists();
        if is_path(spec.trim()) {
            return locator::locate(spec).map(Self::at);
        }
        let located = match requirement.from {
            Supplier::Place(place) => locator::locate(place)?,
            Supplier::Index(specifiers) => {
                let written = spec.trim().split(|c| !fits_name(c)).next().unwrap_or_default();
                if specifiers.is_empty() && (is_path(written) || locator::file_stem(written).is_some()) {
                    locator::locate(written)?
                } else {
                    let specifiers = specifiers.parse().map_err(|error: pep440_rs::VersionSpecifiersParseError| {
                        Error::input(format!("`{}` has no valid version", redacted(spec)))
                            .note(redacted(&error.to_string()))
                            .help("write it as for pip")
                    })?;
                    let version = WantedVersion::of_specifiers(&specifiers);
                    let sdist = Remote::Sdist { name: normalise(written), version };
                    Located { source: Source::Remote(sdist), subfolder: None }
                }
            }
        };
        let mut package = Self::at(located);
        package.extras = requirement.extras.map(|extras| extras.replace(' ', ""));
        if let (Some(name), Supplier::Place(_)) = (requirement.name, requirement.from) {
            (package.name, package.is_named) = (name, true);
        }
        Ok(package)
    }

    pub fn at(located: Located) -> Self {
        let (name, is_named) = match &located.source {
            Source::Remote(Remote::Sdist { name, .. }) => (normalise(name), true),
            source => (label(locator::file_name(source)), false),
        };
        Self { name, is_named, located, extras: None, preferred: None, hashes: Vec::new(), facts: None }
    }

    /// The versions that were asked for, unless a source was named instead.
    pub fn wanted(&self) -> Option<&WantedVersion> {
        if let Source::Remote(Remote::Sdist { version, .. }) = &self.located.source { Some(version) } else { None }
    }

    /// Fails if the source, which calls itself `found`, is another package than the one that was asked for.
    pub fn check_name(&self, source: &Source, found: &str) -> Result<()> {
        // The user's own profile may give a name of theirs to any source.
        let is_alias = self.wanted().is_some() && !matches!(source, Source::Remote(Remote::Sdist { .. }));
        if !self.is_named || is_alias || normalise(found) == self.name {
            return Ok(());
        }
        Err(Error::input(format!(
            "{} was asked for, and its source is the package {}",
            self.name,
            found.escape_debug()
        ))
        .help("correct the name, or the source"))
    }

    pub fn with_facts(self, facts: PackageFacts) -> Self {
        Self { facts: Some(facts), ..self }
    }

    /// Where it comes from, however that was spelt.
    pub fn place(&self) -> String {
        let Located { source, subfolder } = &self.located;
        subfolder.as_ref().map_or_else(|| source.to_string(), |subfolder| format!("{source}#{subfolder}"))
    }

    pub fn source(&self) -> &Source {
        &self.located.source
    }

    /// The same package, as a wheel that is ready.
    pub fn as_wheel(&self, path: Utf8PathBuf) -> Self {
        Self { located: Located { source: Source::Path(path), subfolder: None }, facts: None, ..self.clone() }
    }

    /// The requirement that names it from any folder, without credentials. `commit` takes the place of a git ref.
    pub fn spec(&self, commit: Option<&str>) -> String {
        let extras = self.extras.as_ref().map(|extras| format!("[{extras}]")).unwrap_or_default();
        let folder =
            self.located.subfolder.as_ref().map(|folder| format!("#subdirectory={folder}")).unwrap_or_default();
        let place = match &self.located.source {
            Source::Remote(Remote::Sdist { name, version }) => {
                return format!("{name}{extras}{}", version.specifiers());
            }
            Source::Remote(Remote::Git { url, reference }) => {
                let reference = commit.or(reference.as_deref()).map(|name| format!("@{name}")).unwrap_or_default();
                let scheme = if url.with_credentials().starts_with('/') { "git+file://" } else { "git+" };
                format!("{scheme}{url}{reference}{folder}")
            }
            other => format!("{other}{folder}"),
        };
        if self.is_named { format!("{}{extras} @ {place}", self.name) } else { place + &extras }
    }

    /// The project's folder in its source.
    pub fn subfolder(&self) -> &Utf8Path {
        self.located.subfolder.as_deref().unwrap_or("".as_ref())
    }

    /// Whether both come from the index under one name, with different versions.
    pub fn is_other_version_of(&self, other: &Self) -> bool {
        match (&self.located.source, &other.located.source) {
            (
                Source::Remote(Remote::Sdist { name, version }),
                Source::Remote(Remote::Sdist { name: same, version: own }),
            ) => name == same && version != own,
            _ => false,
        }
    }

    pub fn is_folder(&self) -> bool {
        matches!(&self.located.source, Source::Path(path) if path.is_dir())
    }

    /// Until the source tells, a package is taken to extend torch wherever there is one.
    pub(super) fn document(&self, has_torch: bool) -> Result<Node> {
        let declared = self.facts.as_ref().and_then(|facts| facts.name.as_deref()).map(normalise);
        // A repository's name says nothing of a project in one of its folders.
        let is_likely = declared.is_none() && self.located.subfolder.is_none();
        let name = if self.is_named || is_likely { Some(self.name.clone()) } else { declared };
        let extends_torch = self.facts.as_ref().map_or(has_torch, |facts| facts.extends_torch);
        let general = || File::Builtin(format!("packages/{}", if extends_torch { "torch-extension" } else { "any" }));
        let mut root = document::load(&name.and_then(|name| own_file(&name)).unwrap_or_else(general))?;
        if let Value::Table(sections) = &mut root.value {
            for section in sections.iter_mut().filter(|section| section.key == "component") {
                if let Value::Table(components) = &mut section.node.value {
                    components
                        .iter_mut()
                        .filter(|field| field.key == PLACEHOLDER)
                        .for_each(|field| field.key.clone_from(&self.name));
                }
            }
        }
        Ok(root)
    }

    /// Gives the component what its profile cannot know.
    pub(super) fn complete(&self, component: &mut Component) {
        // A profile has a source of its own where the index has none, or another project of that name.
        if self.wanted().is_none() || matches!(component.source, Source::Published(_)) {
            (component.source, component.subfolder) = (self.located.source.clone(), self.located.subfolder.clone());
        }
        if self.facts.as_ref().is_some_and(|facts| facts.no_simd_with_epoch) {
            component.env.entry(EPOCH_VARIABLE.to_owned()).or_default();
        }
    }
}

/// A name for the package in a file, folder or repository: all that comes before a version.
fn label(file: &str) -> String {
    let stem = locator::file_stem(file);
    let words: Vec<_> =
        stem.unwrap_or(file).split(|c| c == '-' || !fits_name(c)).filter(|word| !word.is_empty()).collect();
    let is_version = |word: &str| word.starts_with(|c: char| c.is_ascii_digit()) && word.parse::<Version>().is_ok();
    let end = if Utf8Path::new(file).extension() == Some("whl") {
        Some(1)
    } else {
        // A plain number is a version only at the end of an archive's name. `flash-attn-4` is a package.
        let last = words.len().checked_sub(1).filter(|last| stem.is_some() && is_version(words[*last]));
        words.iter().position(|word| word.contains('.') && is_version(word)).or(last)
    };
    match normalise(&words.iter().take(end.unwrap_or(words.len())).copied().collect::<Vec<_>>().join("-")) {
        name if name.is_empty() => "project".to_owned(),
        // Projects keep their bindings in a folder such as `bindings/torch`.
        name if name == TORCH && stem.is_none() => format!("{TORCH}-project"),
        name => name,
    }
}

fn own_file(name: &str) -> Option<File> {
    let users = env::xdg_folder("XDG_CONFIG_HOME", ".config")
        .map(|folder| folder.join(format!("wheelkiln/packages/{name}.toml")));
    let built_in = Some(format!("packages/{name}")).filter(|path| builtin::text(path).is_some());
    users.filter(|path| path.is_file()).map(File::Disk).or(built_in.map(File::Builtin))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_is_cut_only_at_a_version() {
        let cases = [
            ("torch-2dtm", "torch-2dtm"),
            ("flash-attn-4", "flash-attn-4"),
            ("flash_attn_4-1.0b2.tar.gz", "flash-attn-4"),
            ("e3nn-2-3.zip", "e3nn-2"),
            ("DeepSpeed-0.17.1", "deepspeed"),
            ("torch-2.6.0-1-cp311-cp311-linux_x86_64.whl", "torch"),
            ("torch", "torch-project"),
            ("1.0.tar.gz", "project"),
        ];
        for (file, name) in cases {
            assert_eq!(super::label(file), name);
        }
    }
}
