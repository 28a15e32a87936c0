//! A site's module files, in Lua for Lmod and in Tcl for Environment Modules.

use std::collections::BTreeSet;

use camino::Utf8Path;

use super::catalogue::Index;
use crate::error::Result;
use crate::sys::files;

pub const NAME: &str = "kernels";
pub const CONSTRAINTS: &str = "constraints.txt";
pub const KEEP_TORCH: &str = "keep-torch.txt";
/// The default of each folder of modules. Without it, both systems would load the last GPU's without a word.
const CHOOSE: &str = "choose";

pub fn write(site: &Utf8Path, indexes: &[Index]) -> Result<()> {
    let top = site.join("modules");
    for Index { path, torch, .. } in indexes {
        let fill = |template: &str| {
            let text = template.replace("@INDEX@", site.join(path).as_str()).replace("@NAME@", NAME);
            text.replace("@TORCH@", torch.as_deref().unwrap_or_default())
        };
        files::write(&top.join(format!("{NAME}/{path}")), fill(include_str!("module.tcl")), false)?;
        files::write(&top.join(format!("{NAME}/{path}.lua")), fill(include_str!("module.lua")), false)?;
    }
    let names: Vec<_> = indexes.iter().map(|index| format!("{NAME}/{}", index.path)).collect();
    let folders: BTreeSet<_> = names.iter().filter_map(|name| Some(name.rsplit_once('/')?.0)).chain([NAME]).collect();
    for folder in folders {
        let below: Vec<_> =
            names.iter().map(String::as_str).filter(|name| name.starts_with(&format!("{folder}/"))).collect();
        let message = format!("name the module for your torch and your GPU: {}", below.join(", "));
        let (file, default) =
            (top.join(folder).join(CHOOSE), format!("#%Module\nmodule-version {folder}/{CHOOSE} default\n"));
        files::write(&file, format!("#%Module\nif {{[module-info mode load]}} {{ error {{{message}}} }}\n"), false)?;
        files::write(
            &file.with_extension("lua"),
            format!("if mode() == \"load\" then LmodError(\"{message}\") end\n"),
            false,
        )?;
        files::write(&top.join(folder).join(".modulerc"), default, false)?;
    }
    Ok(())
}
