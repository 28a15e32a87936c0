//! `wheelkiln init`

use camino::{Utf8Path, Utf8PathBuf};
use clap::Args;

use crate::error::{Error, Result};
use crate::profile::{DEFAULT_FILE, profile_match, starter};
use crate::sys::{env, files};
use crate::ui;
use crate::wheel::foreign;

#[derive(Args)]
pub struct Init {
    /// The built-in profile to extend [default: the project in this folder, else hello]
    profile: Option<String>,
    /// Write the closest profile for this wheel, which wheelkiln need not have built
    #[arg(long, value_name = "WHEEL", conflicts_with = "profile")]
    from: Option<Utf8PathBuf>,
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
        let text = match (self.from, self.profile) {
            (Some(wheel), _) => profile_match::profile(&foreign::hints(&wheel, &env::temporary_folder()?)?),
            (None, None) if is_project => starter::for_project(&folder),
            (None, name) => starter::extending(name.as_deref().unwrap_or("hello"))?,
        };
        files::write(path, text, false)?;
        ui::result(path);
        Ok(())
    }
}
