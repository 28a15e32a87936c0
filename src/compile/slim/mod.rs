//! Drops from a preprocessed file the parts of torch's headers that it does not use.
//!
//! Parsing those headers is most of an extension's compile, and nvcc does it three times. The real preprocessor still
//! reads all of them, so every macro, `__has_include` and dependency is what it would be. Only declarations go, and
//! only those that no lookup in the remaining code could find:
//!
//! 1. The [`lexer`] splits the text, and its line markers tell each token's [`origin`].
//! 2. The [`outline`] lists each [`declaration`] with its place in the [`namespaces`].
//! 3. [`usage`] starts from all that is not the library's, and follows its [`lookups`]. What nobody names is kept by
//!    its [`operands`] or its [`effects`].
//! 4. The [`text`] is written again without the rest.
//!
//! None of this knows types, so every doubt keeps a declaration. After any error, [`compile`] uses the full headers.
//! A change to what is dropped must raise `FORMAT` in [`key`](super::key).

pub mod compile;
mod declaration;
mod effects;
mod lexer;
mod lookups;
mod namespaces;
mod operands;
mod origin;
mod outline;
mod parser;
mod scan;
mod text;
mod usage;

use crate::model::packages::Headers;

/// `None` if `source` does not include the library, or is not understood.
fn slim(source: &str, library: &Headers) -> Option<String> {
    // Most files of a project are decided here, before they are split.
    memchr::memmem::find(source.as_bytes(), library.landmark.as_bytes())?;
    let tokens = lexer::Tokens::new(source)?;
    let outline = outline::Outline::new(&tokens, &origin::Origins::new(&tokens, library)?)?;
    Some(text::without(&tokens, &usage::unused(&tokens, &outline)))
}

#[cfg(test)]
#[path = "../../../tests/unit/slim.rs"]
mod tests;
