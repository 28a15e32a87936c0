//! The packages that the user names, on the command line or in a requirements file.

use camino::Utf8Path;
use pep508_rs::MarkerTree;

use crate::error::{Error, Result};
use crate::model::against::{Against, TORCH};
use crate::model::requirement::{self, Line, Requirement, redacted};
use crate::profile::Package;

pub struct Spec {
    /// What the user wrote, without its secrets.
    pub text: String,
    pub package: Package,
    pub is_editable: bool,
    is_from_file: bool,
    condition: MarkerTree,
}

impl Spec {
    pub fn parse(text: &str) -> Result<Self> {
        let (package, condition) = (Package::parse(text)?, Requirement::parse(text).condition());
        Ok(Self { text: redacted(text), package, is_editable: false, is_from_file: false, condition })
    }

    pub fn parse_editable(text: &str) -> Result<Self> {
        // After -e, a bare name is a folder's.
        let spec = Self::parse(&if text.contains(['/', '~']) { text.to_owned() } else { format!("./{text}") })?;
        if !spec.package.is_folder() {
            return Err(Error::input(format!("-e takes a folder, and `{}` is none", redacted(text)))
                .help("clone or unpack it, and name that folder"));
        }
        Ok(Self { text: redacted(text), is_editable: true, ..spec })
    }

    pub fn read_file(file: &Utf8Path) -> Result<Vec<Self>> {
        let bytes = fs_err::read(file).map_err(|error| {
            Error::input(format!("cannot read {file}")).note(error).help("give -r a requirements file")
        })?;
        let parse = |line: String| match Line::parse(&line) {
            Line::Editable(folder) => Self::parse_editable(folder),
            Line::Package(_) if !line.contains(" --") => Ok(Self { is_from_file: true, ..Self::parse(&line)? }),
            _ => Err(Error::input(format!("{file} has an option that `add` does not take: {}", redacted(&line)))
                .help("keep one package on each line, and name an index in pip's own settings")),
        };
        requirement::lines(&bytes).into_iter().map(parse).collect()
    }

    /// Packages are added one by one, so a second requirement would silently replace what the first has chosen.
    pub fn refuse_conflicts(specs: &[Self], against: &Against) -> Result<()> {
        let wanted: Vec<_> = specs.iter().filter(|spec| spec.reason_to_skip(against).is_none()).collect();
        for (index, spec) in wanted.iter().enumerate() {
            let conflicts = |other: &&&Self| spec.package.is_other_version_of(&other.package);
            if let Some(other) = wanted[..index].iter().find(conflicts) {
                return Err(Error::input(format!("`{}` and `{}` name the same package", other.text, spec.text))
                    .help("write them as one requirement, with a comma between the versions"));
            }
        }
        Ok(())
    }

    pub fn reason_to_skip(&self, against: &Against) -> Option<&'static str> {
        if self.is_from_file && self.package.name == TORCH {
            return Some("`add` builds against the environment's torch");
        }
        let applies = self.condition.evaluate(&against.markers, &[]);
        (!applies).then_some("its marker is false here")
    }
}
