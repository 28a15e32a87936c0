//! A profile's text edits.

use camino::Utf8Path;

use crate::error::{Error, Result};
use crate::model::source::Edit;
use crate::sys::files;

/// Unless it is optional, an edit that matches nothing is an error: it was written for another version of the source.
pub fn apply(tree: &Utf8Path, edit: &Edit) -> Result<()> {
    let help = "the source is not the one that this edit was written for: correct the edit or remove it";
    let no_match = |error: Error| if edit.is_optional { Ok(()) } else { Err(error.help(help)) };
    let path = tree.join(&edit.file).canonicalize_utf8().ok().filter(|path| path.starts_with(tree) && path.is_file());
    let Some(path) = path else {
        return no_match(Error::failed(format!("cannot edit {}: the source has no such file", edit.file)));
    };
    let text = fs_err::read(&path)?;
    let matcher = edit.matcher().map_err(|error| Error::failed(error.to_string()).help(help))?;
    if !matcher.is_match(&text) {
        let error = Error::failed(format!("an edit of {} matches nothing", edit.file));
        return no_match(error.note(format!("looked for: {}", edit.find)));
    }

    let edited = matcher.replace_all(&text, regex::bytes::NoExpand(edit.replace.as_bytes()));
    files::write(&path, edited, files::is_executable(&fs_err::metadata(&path)?))
}
