//! `wheelkiln install`

use camino::Utf8PathBuf;
use clap::Args;

use super::cells;
use super::follow::follow_to_end;
use super::options::{Global, path};
use super::selection::Selection;
use crate::error::{Error, Result};
use crate::install;
use crate::sys::files;

#[derive(Args)]
pub struct Install {
    #[command(flatten)]
    selection: Selection,
    /// The environment to make or update
    #[arg(long, value_name = "VENV", value_parser = path)]
    into: Utf8PathBuf,
}

impl Install {
    pub fn run(self, global: &Global) -> Result<()> {
        let (draft, venv) = (cells::one(global, self.selection)?, files::resolve(&self.into)?);
        if let Some(other) = draft.against.as_ref().filter(|against| against.root != venv) {
            return Err(Error::input(format!("the wheels were checked against {}, and not {venv}", other.root))
                .help("give --into the same environment, or leave out --against"));
        }
        let folders = draft.request.folders.clone();
        follow_to_end(global, &folders, |_| {}, move |events| install::from_lock(draft, &venv, events))
    }
}
