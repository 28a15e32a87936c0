//! Tells from the line markers whose text a token is.

use super::lexer::Tokens;
use crate::model::packages::Headers;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// torch's headers, of which parts may be dropped.
    Library,
    /// The source file, and the headers that it includes without passing through torch's or the system's.
    Project,
    Other,
}

/// Each origin, with the position from which it holds.
pub struct Origins(Vec<(usize, Origin)>);

/// A line such as `# 12 "path" 1 3`.
struct Marker<'a> {
    before: usize,
    path: &'a str,
    flags: &'a str,
}

impl Origins {
    /// `None` if the unit does not include the library.
    pub fn new(tokens: &Tokens, library: &Headers) -> Option<Self> {
        let markers = tokens.directives.iter().filter_map(|directive| {
            let (path, flags) = directive.text.strip_prefix("# ")?.split_once('"')?.1.rsplit_once('"')?;
            Some(Marker { before: directive.before, path, flags })
        });
        let root = markers.clone().find_map(|marker| marker.path.strip_suffix(&library.landmark))?;
        let source = markers.clone().next()?.path;
        let is_library = |path: &str| {
            let folder = path.strip_prefix(root).and_then(|inside| inside.split('/').next());
            library.folders.iter().any(|own| Some(own.as_str()) == folder)
        };

        let (mut changes, mut includers) = (vec![(0, Origin::Project)], Vec::new());
        for Marker { before, path, flags } in markers {
            let (is_entry, is_return, is_system) = (flags.contains('1'), flags.contains('2'), flags.contains('3'));
            if is_entry {
                includers.push(changes.last()?.1);
            } else if is_return {
                includers.pop();
            }
            let is_projects_header = !is_system && !path.starts_with('<') && includers.last() == Some(&Origin::Project);
            let origin = if path != source && is_library(path) {
                Origin::Library
            } else if path == source || is_projects_header {
                Origin::Project
            } else {
                Origin::Other
            };
            changes.push((before, origin));
        }
        Some(Self(changes))
    }

    pub fn at(&self, position: usize) -> Origin {
        self.0[self.0.partition_point(|(start, _)| *start <= position) - 1].1
    }
}
