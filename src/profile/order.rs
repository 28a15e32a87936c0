//! Puts components in an order in which they can be built.

use super::node::Field;
use crate::error::{Error, Result};
use crate::model::component::Component;

/// Each component after those that it needs, and otherwise as written. `fields` are their tables.
pub fn by_needs(mut open: Vec<Component>, fields: &[Field]) -> Result<Vec<Component>> {
    let at_needs = |component: &Component, message: String| {
        let needs = fields.iter().find(|field| field.key == component.name).and_then(|field| field.node.get("needs"));
        needs.map_or_else(|| Error::input(&message), |needs| needs.error(&message))
    };
    let names = || fields.iter().map(|field| &field.key);
    for component in &open {
        if let Some(unknown) = component.needs.iter().find(|need| !names().any(|name| name == *need)) {
            return Err(at_needs(component, format!("there is no component `{unknown}`")).suggest(unknown, names()));
        }
    }

    let mut ordered = Vec::new();
    while !open.is_empty() {
        let Some(ready) = open.iter().position(|component| first_open_need(component, &open).is_none()) else {
            let circle = circle(&open);
            let names: Vec<_> = circle.iter().map(|component| component.name.as_str()).collect();
            return Err(at_needs(circle[0], format!("components need each other in a circle: {}", names.join(" -> ")))
                .help("remove one of these `needs`"));
        };
        ordered.push(open.remove(ready));
    }
    Ok(ordered)
}

fn first_open_need<'a>(component: &Component, open: &'a [Component]) -> Option<&'a Component> {
    open.iter().find(|other| component.needs.contains(&other.name))
}

/// Follows needs until one repeats, which must happen when no open component is ready.
fn circle(open: &[Component]) -> Vec<&Component> {
    let mut path: Vec<&Component> = Vec::new();
    for component in std::iter::successors(open.first(), |component| first_open_need(component, open)) {
        let seen = path.iter().position(|earlier| earlier.name == component.name);
        path.push(component);
        if let Some(start) = seen {
            return path.split_off(start);
        }
    }
    path
}
