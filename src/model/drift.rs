//! Names what differs between two records.

use std::collections::BTreeMap;

use serde_json::Value;

use super::record::Record;

/// Longer values are scripts and patches, which would bury the name.
const LONGEST_SHOWN: usize = 90;

pub struct Drift {
    /// The field of the record, or of one of its components, in which the difference lies.
    pub field: String,
    /// Such as `torch: packages.numpy.version was "1.26.4", and is "2.0.0"`.
    pub message: String,
}

/// Each value as JSON, by its full name and its top field.
type Leaves = BTreeMap<(String, String), String>;

pub fn between(old: &Record, new: &Record) -> Vec<Drift> {
    let (old, new) = (leaves(old), leaves(new));
    let describe = |key @ (name, field): &(String, String)| {
        let message = match (old.get(key), new.get(key)) {
            (Some(old), Some(new)) if old == new => return None,
            (Some(old), Some(new)) if old.len().max(new.len()) <= LONGEST_SHOWN => {
                format!("{name} was {old}, and is {new}")
            }
            (Some(_), Some(_)) => format!("{name} has changed"),
            (Some(_), None) => format!("{name} is gone"),
            (None, _) => format!("{name} is new"),
        };
        Some(Drift { field: field.clone(), message })
    };
    old.keys().chain(new.keys().filter(|key| !old.contains_key(*key))).filter_map(describe).collect()
}

pub fn messages(old: &Record, new: &Record) -> Vec<String> {
    between(old, new).into_iter().map(|drift| drift.message).collect()
}

fn leaves(record: &Record) -> Leaves {
    let components = record.all().map(|built| (format!("{}: ", built.recipe.name), serde_json::json!(built)));
    let mut found = Leaves::new();
    for (owner, fields) in components.chain([(String::new(), record.settings())]) {
        for (field, value) in fields.as_object().into_iter().flatten() {
            gather(format!("{owner}{field}"), field, value, &mut found);
        }
    }
    found
}

fn gather(name: String, field: &str, value: &Value, found: &mut Leaves) {
    if let Value::Object(fields) = value {
        fields.iter().for_each(|(key, value)| gather(format!("{name}.{}", key.escape_debug()), field, value, found));
    } else {
        found.insert((name, field.to_owned()), value.to_string());
    }
}
