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
    let starts: Vec<_> = memchr::memmem::find_iter(&text, &edit.find).collect();
    if starts.is_empty() {
        return Err(
            no_match(format!("an edit of {} matches nothing", edit.file)).note(format!("looked for: {}", edit.find))
        );
    }

    let mut edited = Vec::with_capacity(text.len());
    let mut copied = 0;
    for start in starts {
        edited.extend(&text[copied..start]);
        edited.extend(edit.replace.as_bytes());
        copied = start + edit.find.len();
    }
    edited.extend(&text[copied..]);
    files::write(&path, edited, files::is_executable(&fs_err::metadata(&path)?))
}
