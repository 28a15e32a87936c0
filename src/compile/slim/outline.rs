//! The declarations of a translation unit, and the namespaces that they are in.

use std::ops::Range;

use super::declaration::Declaration;
use super::lexer::Tokens;
use super::namespaces::{Namespace, Namespaces};
use super::origin::{Origin, Origins};
use super::parser;

/// A declaration at namespace scope.
pub struct Item<'a> {
    pub declaration: Declaration<'a>,
    pub namespace: Namespace,
    pub origin: Origin,
}

pub struct Outline<'a> {
    pub items: Vec<Item<'a>>,
    pub namespaces: Namespaces<'a>,
}

impl<'a> Outline<'a> {
    /// `None` if the text is not C++.
    pub fn new(tokens: &Tokens<'a>, origins: &Origins) -> Option<Self> {
        let mut outline = Self { items: Vec::new(), namespaces: Namespaces::new() };
        outline.read(tokens, origins, 0..tokens.len(), Namespace::GLOBAL)?;
        outline.namespaces.resolve_directives();
        Some(outline)
    }

    fn read(
        &mut self,
        tokens: &Tokens<'a>,
        origins: &Origins,
        range: Range<usize>,
        namespace: Namespace,
    ) -> Option<()> {
        let mut position = range.start;
        while position < range.end {
            let [first, second, third] = [0, 1, 2].map(|distance| tokens.text(position + distance));
            let opens_namespace = (first == "namespace" && third != "=") || (first, second) == ("inline", "namespace");
            position = if opens_namespace || (first == "extern" && second.starts_with('"') && third == "{") {
                let brace = tokens.find(position, &["{"])?;
                let inner = self.open(tokens, position..brace, namespace);
                self.read(tokens, origins, brace + 1..tokens.after(brace) - 1, inner)?;
                tokens.after(brace)
            } else if first == ";" {
                position + 1
            } else {
                let declaration = parser::parse(tokens, position, None)?;
                let end = declaration.tokens.end;
                // A project's `using namespace torch` would show all of torch to the headers before it.
                if origins.at(position) == Origin::Project && tokens.contains(position..end, &["namespace"]) {
                    self.namespaces.divide_at(position);
                }
                self.note_directives(tokens, position..end, namespace)?;
                if first != "namespace" && second != "namespace" {
                    self.add(declaration, namespace, origins);
                }
                end
            };
        }
        Some(())
    }

    /// `head` is all that comes before the brace.
    fn open(&mut self, tokens: &Tokens<'a>, head: Range<usize>, outer: Namespace) -> Namespace {
        let (mut namespace, mut is_inline) = (outer, false);
        for position in tokens.outermost_in(head) {
            match tokens.text(position) {
                "inline" => is_inline = true,
                "namespace" | "extern" | "__attribute__" => {}
                name if tokens.is_word(position) => namespace = self.namespaces.open(namespace, name, is_inline),
                _ => {}
            }
        }
        namespace
    }

    /// Using-directives and namespace aliases in a function count for the whole namespace around it.
    fn note_directives(&mut self, tokens: &Tokens<'a>, range: Range<usize>, namespace: Namespace) -> Option<()> {
        for keyword in range.filter(|position| tokens.text(*position) == "namespace") {
            let target = tokens.before(tokens.find(keyword, &[";"])?, 1);
            if tokens.before(keyword, 1) == "using" {
                self.namespaces.add_directive(namespace, target);
            } else {
                self.namespaces.add_alias(tokens.text(keyword + 1), target);
            }
        }
        Some(())
    }

    fn add(&mut self, mut declaration: Declaration<'a>, mut namespace: Namespace, origins: &Origins) {
        // `struct std::hash<T>` is in `std`. The qualifiers that are left name classes.
        while let Some(inner) = declaration.qualifiers.first().and_then(|name| self.namespaces.find(namespace, name)) {
            namespace = inner;
            declaration.qualifiers.remove(0);
        }
        let origin = match [declaration.tokens.start, declaration.tokens.end - 1].map(|position| origins.at(position)) {
            [Origin::Library, Origin::Library] => Origin::Library,
            [Origin::Project, _] | [_, Origin::Project] => Origin::Project,
            _ => Origin::Other,
        };
        self.items.push(Item { declaration, namespace, origin });
    }
}
