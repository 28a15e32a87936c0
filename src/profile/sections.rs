//! Reads the top-level tables of a merged document.

use super::node::{Field, File, Node};
use super::table::Table;
use super::template::Templates;
use super::{choice, component, keys, order};
use crate::error::{Error, Result};
use crate::model::arch::{Arch, Gpu};
use crate::model::profile::{Install, Profile, ProfileSettings};
use crate::model::tools::Tool;
use crate::sys::files;

/// There is a limit because each component takes a thread while it is built.
const MOST_COMPONENTS: usize = 256;

pub fn settings(root: &Node, templates: &Templates) -> Result<ProfileSettings> {
    let (target, matrix) = (settled(root, "target", templates)?, settled(root, "matrix", templates)?);
    let (target, matrix) = (Table { node: target.as_ref(), templates }, Table { node: matrix.as_ref(), templates });
    let path = |key: &str| -> Result<Option<String>> {
        Ok(target.get(key).zip(target.list(key)?.pop()).map(|(node, text)| match &*node.file {
            File::Disk(file) if text.contains('/') => files::parent(file).join(text).into(),
            _ => text,
        }))
    };
    let arch = Arch::parse_list(&target.list("arch")?.join(","));
    let axis = |field: &Field| Ok((field.key.clone(), matrix.list(&field.key)?));
    let toolchain = settled(root, "toolchain", templates)?;
    let toolchain = Table { node: toolchain.as_ref(), templates };
    let tool =
        |(name, _): &(&str, Tool)| toolchain.parsed(name, |version| Tool::with_version(name, &version)).transpose();
    Ok(ProfileSettings {
        gpu: target.choice("gpu", "a GPU back end", &Gpu::NAMES)?,
        arch: arch.map_err(|error| error.at(&target.get("arch").unwrap_or(root).place))?,
        python: path("python")?,
        toolkit: path("toolkit")?.map(Into::into),
        modules: target.names("modules")?,
        tools: Tool::NAMES.iter().filter_map(tool).collect::<Result<_>>()?,
        tools_are_optional: toolchain.flag("optional")?.unwrap_or(false),
        matrix: fields(matrix.node)?.iter().map(axis).collect::<Result<_>>()?,
    })
}

pub fn profile(name: &str, root: &Node, templates: &Templates) -> Result<Profile> {
    refuse(settled(root, "refuse", templates)?.as_ref(), templates)?;
    let settled = choice::settle(root, keys::PROFILE, templates)?;
    let top = Table { node: settled.as_ref(), templates };
    let (declared, chosen) = (fields(root.get("component"))?, fields(top.get("component"))?);
    if chosen.is_empty() {
        return Err(root
            .error("this profile has nothing to build")
            .help("add a [component.NAME] with a `source`, or `extends`"));
    }
    if let Some(extra) = chosen.get(MOST_COMPONENTS) {
        let error = Error::input(format!("a profile can have {MOST_COMPONENTS} components")).at(&extra.place);
        return Err(error.help("split it in two"));
    }

    let mut components = chosen.iter().map(|field| component::read(field, templates)).collect::<Result<Vec<_>>>()?;
    let has = |fields: &[Field], name: &String| fields.iter().any(|field| field.key == *name);
    for component in &mut components {
        component.needs.retain(|need| has(chosen, need) || !has(declared, need));
    }
    let install = top.table("install");
    Ok(Profile {
        name: name.to_owned(),
        description: top.text("description")?.unwrap_or_default(),
        status: top.text("status")?,
        env: top.env()?,
        components: order::by_needs(components, chosen)?,
        install: Install { requires: install.requirements("requires")?, checks: install.commands("checks")? },
    })
}

/// Fails with the first rule whose condition holds.
fn refuse(rules: Option<&Node>, templates: &Templates) -> Result<()> {
    let Some(rule) = fields(rules)?.first() else { return Ok(()) };
    let table = Table { node: Some(&rule.node), templates };
    let message = table.text("message")?.unwrap_or_else(|| format!("the profile's rule `{}` refuses this", rule.key));
    Err(Error::input(message).help(table.text("help")?.unwrap_or("change a variable with --set".into())))
}

fn settled(root: &Node, key: &str, templates: &Templates) -> Result<Option<Node>> {
    root.get(key).zip(keys::PROFILE.of(key)).map_or(Ok(None), |(node, shape)| choice::settle(node, shape, templates))
}

pub fn fields(table: Option<&Node>) -> Result<&[Field]> {
    table.map_or(Ok(&[]), Node::fields)
}
