//! Settles a profile's conditions and its tables by version.

use super::keys::Shape;
use super::node::{Field, Node, Value};
use super::template::{Templates, matches};
use crate::error::Result;

/// What is left of a value. `None` if its `when` does not hold.
pub fn settle(node: &Node, shape: Shape, templates: &Templates) -> Result<Option<Node>> {
    let value = match &node.value {
        Value::Text(_) => return Ok(Some(node.clone())),
        Value::List(items) => {
            let mut kept = Vec::new();
            for item in items {
                kept.extend(settle(item, shape, templates)?.iter().flat_map(Node::items).cloned());
            }
            Value::List(kept)
        }
        Value::Table(fields) => {
            if shape.takes_conditions() {
                if !node.get("when").map_or(Ok(true), |when| templates.flag(when))? {
                    return Ok(None);
                }
                let chosen = node.get("by").map(|by| branch(by, fields, templates)).transpose()?;
                if let Some(inner) = chosen.or(node.get("value")) {
                    return settle(inner, shape, templates);
                }
            }
            let mut kept = Vec::new();
            for field in fields {
                if let Some(shape) = shape.of(&field.key) {
                    kept.extend(settle(&field.node, shape, templates)?.map(|node| Field { node, ..field.clone() }));
                }
            }
            Value::Table(kept)
        }
    };
    Ok(Some(Node { value, place: node.place.clone(), file: node.file.clone() }))
}

/// The first entry that the value of `by` matches, else the one called `else`.
fn branch<'a>(by: &Node, fields: &'a [Field], templates: &Templates) -> Result<&'a Node> {
    let value = templates.text(by)?;
    let entries = || fields.iter().filter(|field| !matches!(field.key.as_str(), "by" | "when"));
    let found = entries().find(|field| matches(&value, &field.key)).or(entries().find(|field| field.key == "else"));
    found.map(|field| &field.node).ok_or_else(|| {
        let known: Vec<_> = entries().map(|field| field.key.as_str()).collect();
        by.error(format!("this profile knows no setting for `{value}`"))
            .help(format!("with --set, choose from: {}", known.join(", ")))
    })
}
