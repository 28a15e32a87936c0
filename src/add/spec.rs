//! A package that the user names, on the command line or in a requirements file.

use pep508_rs::MarkerTree;

use crate::error::{Error, Result};
use crate::model::against::Against;
use crate::model::requirement::{Requirement, redacted};
use crate::profile::Package;
use crate::resolve::BuildKind;

#[derive(Clone)]
pub struct Spec {
    /// What the user wrote, without its secrets.
    pub text: String,
    /// The same with them, for another process.
    pub line: String,
    pub package: Package,
    pub kind: BuildKind,
    /// The `--config-settings` of its line.
    pub settings: Vec<String>,
    pub(super) condition: MarkerTree,
}

impl Spec {
    pub fn parse(text: &str) -> Result<Self> {
        let (package, condition) = (Package::parse(text)?, Requirement::parse(text).condition());
        Ok(Self {
            text: redacted(text),
            line: text.to_owned(),
            package,
            kind: BuildKind::Wheel,
            settings: Vec::new(),
            condition,
        })
    }

    pub fn parse_editable(text: &str) -> Result<Self> {
        // After -e, a bare name is a folder's.
        let spec = Self::parse(&if text.contains(['/', '~']) { text.to_owned() } else { format!("./{text}") })?;
        if !spec.package.is_folder() {
            return Err(Error::input(format!("-e takes a folder, and `{}` is none", redacted(text)))
                .help("clone or unpack it, and name that folder"));
        }
        Ok(Self { text: redacted(text), kind: BuildKind::Editable { debug: false, clang_cuda: false }, ..spec })
    }

    /// Packages are added one by one, so a second requirement would silently replace what the first has chosen.
    pub fn refuse_conflicts(specs: &[Self], against: &Against) -> Result<()> {
        let wanted: Vec<_> = specs.iter().filter(|spec| spec.applies(against)).collect();
        for (index, spec) in wanted.iter().enumerate() {
            let conflicts = |other: &&&Self| spec.package.is_other_version_of(&other.package);
            if let Some(other) = wanted[..index].iter().find(conflicts) {
                return Err(Error::input(format!("`{}` and `{}` name the same package", other.text, spec.text))
                    .help("write them as one requirement, with a comma between the versions"));
            }
        }
        Ok(())
    }

    pub fn applies(&self, against: &Against) -> bool {
        self.condition.evaluate(&against.markers, &[])
    }
}
