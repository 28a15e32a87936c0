//! `wheelkiln diff`

use camino::Utf8PathBuf;
use clap::Args;

use super::options::Global;
use crate::error::{Error, Result};
use crate::sys::env;
use crate::ui;
use crate::wheel::diff;

#[derive(Args)]
pub struct Diff {
    #[arg(value_name = "A.whl")]
    first: Utf8PathBuf,
    #[arg(value_name = "B.whl")]
    second: Utf8PathBuf,
}

impl Diff {
    pub fn run(self, global: &Global) -> Result<()> {
        let difference = diff::compare([&self.first, &self.second], &env::temporary_folder()?)?;
        if global.json {
            ui::result_json(&difference);
        } else {
            ui::diff::print(&difference);
        }
        if difference.same { Ok(()) } else { Err(Error::failed("the wheels differ")) }
    }
}
