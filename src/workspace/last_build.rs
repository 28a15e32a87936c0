//! The folder and environment of a component's last build, for `shell`, `install` and the choice of compiler.

use camino::Utf8PathBuf;
use serde::{Deserialize, Serialize};

use super::layout::ComponentDir;
use crate::error::Result;
use crate::model::env::Variables;
use crate::sys::store;

#[derive(Serialize, Deserialize)]
pub struct LastBuild {
    pub cwd: Utf8PathBuf,
    pub env: Variables,
    /// The names of the variables that are left out since they hold secrets.
    #[serde(default)]
    pub withheld: Vec<String>,
    /// The toolkit's folder, in which `install` finds the libraries that the wheel was linked with.
    #[serde(default)]
    pub toolkit: Option<Utf8PathBuf>,
    /// Whether the profile or `--set` asked for gcc or clang, and did not leave that to `auto`.
    #[serde(default)]
    pub compiler_was_chosen: bool,
}

impl LastBuild {
    pub fn load(dir: &ComponentDir) -> Result<Option<Self>> {
        store::load(&dir.shell())
    }

    pub fn used_gcc_by_default(&self) -> bool {
        let mut compilers = ["CC", "CXX"].iter().filter_map(|name| self.env.get(*name));
        !self.compiler_was_chosen && !compilers.any(|command| command.contains("clang"))
    }
}
