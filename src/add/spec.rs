//! The packages that the user names, on the command line or in a requirements file.

use camino::Utf8Path;

use crate::error::{Error, Result};
use crate::model::against::{Against, TORCH};
use crate::model::requirement::{self, Line};
use crate::profile::Package;

pub struct Spec {
    pub text: String,
    pub package: Package,
    pub is_editable: bool,
    is_from_file: bool,
}

impl Spec {
    pub fn parse(text: &str) -> Result<Self> {
        Ok(Self { text: text.to_owned(), package: Package::parse(text)?, is_editable: false, is_from_file: false })
    }

    pub fn parse_editable(text: &str) -> Result<Self> {
        // After -e, a bare name is a folder's.
        let spec = Self::parse(&if text.contains(['/', '~']) { text.to_owned() } else { format!("./{text}") })?;
        if !spec.package.is_folder() {
            return Err(Error::input(format!("-e takes a folder, and `{text}` is none"))
                .help("clone or unpack it, and name that folder"));
        }
        Ok(Self { text: text.to_owned(), is_editable: true, ..spec })
    }

    pub fn read_file(file: &Utf8Path) -> Result<Vec<Self>> {
        let bytes = fs_err::read(file).map_err(|error| {
            Error::input(format!("cannot read {file}")).note(error).help("give -r a requirements file")
        })?;
        let parse = |line: String| match Line::parse(&line) {
            Line::Editable(folder) => Self::parse_editable(folder),
            Line::Package(_) if !line.contains(" --") => Ok(Self { is_from_file: true, ..Self::parse(&line)? }),
            _ => Err(Error::input(format!("{file} has an option that `add` does not take: {line}"))
                .help("keep one package on each line, and name an index in pip's own settings")),
        };
        requirement::lines(&bytes).into_iter().map(parse).collect()
    }

    pub fn reason_to_skip(&self, against: &Against) -> Option<&'static str> {
        if self.is_from_file && self.package.name == TORCH {
            return Some("`add` builds against the environment's torch");
        }
        against.is_excluded(&self.text).then_some("its marker is false here")
    }
}
