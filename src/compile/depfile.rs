//! Keeps the dependency file of a compile with a precompiled header true.

use std::collections::BTreeSet;

use camino::Utf8Path;

use crate::error::Result;
use crate::model::make::Rule;
use crate::sys::files;

/// In an object's rule, replaces a precompiled header with the files that went into it.
pub fn absorb(object_rule: &Utf8Path, header_rule: &Utf8Path) -> Result<()> {
    let (own, header) = (fs_err::read_to_string(object_rule)?, fs_err::read_to_string(header_rule)?);
    let Rule { target, mut needs, rest } = Rule::parse(&own);
    needs.extend(Rule::parse(&header).needs);
    let (folder, mut seen) = (files::parent(header_rule).file_name().unwrap_or_default(), BTreeSet::new());
    needs.retain(|need| !need.contains(folder) && seen.insert(need.clone()));
    Ok(fs_err::write(object_rule, format!("{target}: {}\n{rest}", needs.join(" \\\n ")))?)
}
