//! Reads a profile's file and merges in those that it extends.

use camino::Utf8Path;

use super::builtin;
use super::component::SOURCE_KINDS;
use super::node::{File, Node, Value};
use crate::error::{Error, Result};
use crate::sys::files;

const SCHEMA: u32 = 1;

pub fn load(file: &File) -> Result<Node> {
    let mut chain = vec![file.clone()];
    let mut merged = read(file)?;
    let mut extends = merged.get("extends").cloned();
    while let Some(node) = extends {
        let file = parent(&node)?;
        if chain.contains(&file) {
            return Err(node.error("these profiles extend each other in a circle").help("remove one `extends`"));
        }
        let mut parent = read(&file)?;
        extends = parent.get("extends").cloned();
        // What was built with the parent says nothing of the child.
        if let Value::Table(fields) = &mut parent.value {
            fields.retain(|field| field.key != "status");
        }
        merge(&mut parent, merged);
        merged = parent;
        chain.push(file);
    }
    Ok(merged)
}

fn read(file: &File) -> Result<Node> {
    let text = match file {
        File::Builtin(name) => builtin::text(name).unwrap_or_default().to_owned(),
        File::Disk(path) => {
            fs_err::read(path).map_err(|error| error.to_string()).and_then(|bytes| decode(&bytes)).map_err(|cause| {
                Error::input(format!("cannot read the profile {path}"))
                    .note(cause)
                    .help("a profile is a TOML file in UTF-8")
            })?
        }
    };
    let root = Node::parse(&text, file.clone())?;
    if let Some(schema) = root.get("schema") {
        match schema.text()?.parse() {
            Ok(SCHEMA) => {}
            Ok(newer) if newer > SCHEMA => {
                return Err(schema
                    .error(format!("schema {newer} is from a newer wheelkiln"))
                    .help(format!("upgrade wheelkiln: this one reads schema {SCHEMA}")));
            }
            _ => return Err(schema.error("there is no such schema").help(format!("write `schema = {SCHEMA}`"))),
        }
    }
    Ok(root)
}

/// Text as editors save it: UTF-8, or UTF-16 behind a byte-order mark, with either kind of line end.
fn decode(bytes: &[u8]) -> Result<String, String> {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<_> = rest.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16(&units).map_err(|error| error.to_string())
    };
    let text = match bytes {
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xEF, 0xBB, 0xBF, rest @ ..] | rest => String::from_utf8(rest.to_vec()).map_err(|error| error.to_string()),
    };
    Ok(text?.replace("\r\n", "\n"))
}

fn parent(extends: &Node) -> Result<File> {
    let name = extends.text()?;
    if builtin::text(name).is_some() {
        return Ok(File::Builtin(name.to_owned()));
    }
    if let File::Disk(child) = &*extends.file {
        let path = files::resolve(&files::parent(child).join(name))?;
        if path.is_file() {
            return Ok(File::Disk(path));
        }
        if Utf8Path::new(name).extension() == Some("toml") {
            return Err(extends
                .error(format!("there is no profile at {path}"))
                .help("a relative path starts at this profile's folder"));
        }
    }
    Err(extends.error(format!("`{name}` is neither a built-in profile nor a file")).suggest(name, builtin::names()))
}

/// Tables merge by key. Any other value of the child's replaces the parent's.
fn merge(parent: &mut Node, child: Node) {
    match (&mut parent.value, child.value) {
        (Value::Table(inherited), Value::Table(fields)) => {
            for field in fields {
                match inherited.iter_mut().find(|old| old.key == field.key) {
                    Some(old) if field.key == "source" && is_other_kind(&old.node, &field.node) => *old = field,
                    Some(old) => merge(&mut old.node, field.node),
                    None => inherited.push(field),
                }
            }
        }
        (_, value) => *parent = Node { value, ..child },
    }
}

/// A source of another kind has no use for the parent's `ref` or `sha256`.
fn is_other_kind(inherited: &Node, source: &Node) -> bool {
    SOURCE_KINDS.iter().any(|kind| source.get(kind).is_some() && inherited.get(kind).is_none())
}
