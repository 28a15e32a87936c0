//! The Python environment in which a component is built.

use crate::model::against::{Against, Installed, Torch};
use crate::model::requirement::{Requirement, Supplier};

#[derive(Clone, Copy)]
pub enum BuildEnv<'a> {
    /// A new environment that holds only the component's requirements.
    Own,
    /// A layer over the user's environment, which is only read.
    Over(&'a Against),
    /// A layer over the packages that a record took from a user's environment, installed again.
    Restored(&'a Installed),
}

impl<'a> BuildEnv<'a> {
    pub fn is_layer(self) -> bool {
        !matches!(self, Self::Own)
    }

    /// The packages below the layer.
    pub fn packages(self) -> &'a Installed {
        static NONE: Installed = Installed::new();
        match self {
            Self::Own => &NONE,
            Self::Over(against) => &against.packages,
            Self::Restored(packages) => packages,
        }
    }

    /// The user's own torch.
    pub fn torch(self) -> Option<&'a Torch> {
        if let Self::Over(against) = self { against.torch.as_ref() } else { None }
    }

    /// The version below the layer, if the requirement `line` applies and excludes it.
    pub fn clash(self, line: &str) -> Option<&'a str> {
        let requirement = Requirement::parse(line);
        let applies = match self {
            Self::Over(against) => requirement.condition().evaluate(&against.markers, &[]),
            _ => requirement.marker.is_none(),
        };
        let (Some(name), Supplier::Index(range), true) = (requirement.name, requirement.from, applies) else {
            return None;
        };
        let range: pep440_rs::VersionSpecifiers = range.parse().ok()?;
        let installed = self.packages().get(&name)?;
        (!range.contains(&installed.parse().ok()?)).then_some(installed)
    }
}
