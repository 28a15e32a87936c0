//! First profiles, for a user to edit.

use camino::Utf8Path;

use super::{builtin, locator};
use crate::error::Result;
use crate::model::source::Source;

const SETTINGS: &str = r#"
[target]
# arch = ["gfx90a"]     # or ["8.0", "8.6+PTX"]
# python = "3.11"

[env]                   # for every component
# USE_SOMETHING = "OFF"
"#;

pub fn for_project(folder: &Utf8Path) -> String {
    let name = locator::component_name(&Source::Path(folder.to_owned())).replace('.', "-");
    format!(
        r#"schema = 1
{SETTINGS}
[component.{name}]
source = {{ path = "." }}
# requires = ["torch==2.6.0"]     # on top of what pyproject.toml asks for
check = {{ imports = true }}      # or a list of modules; add gpu-code = true for a project with kernels
"#
    )
}

pub fn extending(name: &str) -> Result<String> {
    builtin::require(name)?;
    Ok(format!(
        "schema = 1\n# `wheelkiln profiles {name}` prints it. Tables merge by key.\nextends = \"{name}\"\n\n[vars]\n{SETTINGS}"
    ))
}
