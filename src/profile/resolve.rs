//! Turns the top of a merged profile into a [`Profile`].

use super::node::Node;
use super::template::Templates;
use super::{Profile, component, order};
use crate::error::Result;
use crate::model::arch::{Arch, Gpu};
use crate::model::env::Variables;
use crate::sys::files;

pub fn profile(name: &str, root: &Node, settings: &Variables) -> Result<Profile> {
    let [_, _, description, status, vars, target, env, components] =
        root.keys(["schema", "extends", "description", "status", "vars", "target", "env", "component"])?;
    let templates = Templates::new(vars, settings)?;
    let text = |node: Option<&Node>| node.map(|node| templates.text(node)).transpose();

    let fields = components.map(Node::fields).transpose()?.unwrap_or_default();
    if fields.is_empty() {
        return Err(root
            .error("this profile has nothing to build")
            .help("add a [component.NAME] with a `source`, or `extends`"));
    }
    let components = fields.iter().map(|field| component::read(field, &templates)).collect::<Result<_>>()?;
    let mut profile = Profile {
        name: name.to_owned(),
        description: text(description)?.unwrap_or_default(),
        status: text(status)?,
        env: templates.env(env)?,
        components: order::by_needs(components, fields)?,
        ..Profile::default()
    };
    if let Some(target) = target {
        read_target(target, &templates, &mut profile)?;
    }
    Ok(profile)
}

fn read_target(table: &Node, templates: &Templates, profile: &mut Profile) -> Result<()> {
    let [gpu, arch, python, modules] = table.keys(["gpu", "arch", "python", "modules"])?;
    profile.gpu = gpu.map(|node| node.choice(&templates.text(node)?, "a GPU back end", &Gpu::NAMES)).transpose()?;
    if let Some(node) = arch {
        profile.arch = Arch::parse_list(&templates.list(arch)?.join(",")).map_err(|error| error.at(&node.place))?;
    }
    if let Some(node) = python {
        let python = templates.text(node)?;
        profile.python = Some(match &*node.file {
            super::node::File::Disk(file) if python.contains('/') => files::parent(file).join(python).into(),
            _ => python,
        });
    }
    if let Some(node) = modules.filter(|node| !node.items().is_empty()) {
        return Err(node
            .error("this version of wheelkiln cannot load modules")
            .help("run `module load` first: the search paths that it sets reach the build"));
    }
    Ok(())
}
