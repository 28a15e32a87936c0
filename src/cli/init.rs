//! `wheelkiln init`

use camino::Utf8Path;
use clap::Args;

use crate::error::{Error, Result};
use crate::profile::{DEFAULT_FILE, starter};
use crate::sys::{env, files};
use crate::ui;

#[derive(Args)]
pub struct Init {
    /// The built-in profile to extend [default: the project in this folder, else hello]
    profile: Option<String>,
}

impl Init {
    pub fn run(self) -> Result<()> {
        let path = Utf8Path::new(DEFAULT_FILE);
        if path.symlink_metadata().is_ok() {
            return Err(Error::input(format!("{path} is already there")).help("edit it, or move it away first"));
        }
        let folder = env::current_dir()?;
        let is_project =
            ["pyproject.toml", "setup.py", "CMakeLists.txt"].iter().any(|name| folder.join(name).is_file());
        let text = match self.profile {
            None if is_project => starter::for_project(&folder),
            name => starter::extending(name.as_deref().unwrap_or("hello"))?,
        };
        files::write(path, text, false)?;
        ui::result(path);
        Ok(())
    }
}
