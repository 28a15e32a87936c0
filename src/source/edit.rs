//! A profile's text edits.

use camino::Utf8Path;

use crate::error::{Error, Result};
use crate::model::source::Edit;
use crate::sys::files;

/// An edit that matches nothing is an error: it was written for another version of the source.
pub fn apply(tree: &Utf8Path, edit: &Edit) -> Result<()> {
    let no_match = |message: String| {
        Error::failed(message)
            .help("the source is not the one that this edit was written for: correct the edit or remove it")
    };
    let path = tree.join(&edit.file).canonicalize_utf8().ok().filter(|path| path.starts_with(tree) && path.is_file());
    let path = path.ok_or_else(|| no_match(format!("cannot edit {}: the source has no such file", edit.file)))?;
    let text = fs_err::read(&path)?;
    let matcher = edit.matcher().map_err(|error| no_match(error.to_string()))?;
    if !matcher.is_match(&text) {
        return Err(
            no_match(format!("an edit of {} matches nothing", edit.file)).note(format!("looked for: {}", edit.find))
        );
    }

    let edited = matcher.replace_all(&text, regex::bytes::NoExpand(edit.replace.as_bytes()));
    files::write(&path, edited, files::is_executable(&fs_err::metadata(&path)?))
}
