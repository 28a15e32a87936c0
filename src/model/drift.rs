//! Names what differs between two records.

use std::collections::BTreeMap;

use serde_json::Value;

use super::record::Record;

/// Longer values are scripts and patches, which would bury the name.
const LONGEST_SHOWN: usize = 90;

/// A line for each difference, such as `torch: packages.numpy.version was "1.26.4", and is "2.0.0"`.
pub fn between(old: &Record, new: &Record) -> Vec<String> {
    let (old, new) = (leaves(old), leaves(new));
    let names = old.keys().chain(new.keys().filter(|name| !old.contains_key(*name)));
    let describe = |name: &String| match (old.get(name), new.get(name)) {
        (Some(old), Some(new)) if old == new => None,
        (Some(old), Some(new)) if old.len().max(new.len()) <= LONGEST_SHOWN => {
            Some(format!("{name} was {old}, and is {new}"))
        }
        (Some(_), Some(_)) => Some(format!("{name} has changed")),
        (Some(_), None) => Some(format!("{name} is gone")),
        (None, _) => Some(format!("{name} is new")),
    };
    names.filter_map(describe).collect()
}

fn leaves(record: &Record) -> BTreeMap<String, String> {
    let mut found = BTreeMap::new();
    gather("", &record.settings(), &mut found);
    for built in record.all() {
        gather(&format!("{}: ", built.recipe.name), &serde_json::json!(built), &mut found);
    }
    found
}

fn gather(path: &str, value: &Value, found: &mut BTreeMap<String, String>) {
    let Value::Object(fields) = value else {
        found.insert(path.to_owned(), value.to_string());
        return;
    };
    let separator = if path.is_empty() || path.ends_with(' ') { "" } else { "." };
    for (key, value) in fields {
        gather(&format!("{path}{separator}{}", key.escape_debug()), value, found);
    }
}
