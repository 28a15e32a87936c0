//! Finds the library's types that an operator, a function or a specialisation is for.
//!
//! Nobody names an operator or a specialisation, so they are kept with those types.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::declaration::{Declaration, Entity};
use super::lexer::Tokens;
use super::namespaces::Namespace;
use super::origin::Origin;
use super::outline::{Item, Outline};
use super::parser::is_parameter_name;

/// Whether the unit may have a value of the type that an item declares.
pub type IsAlive<'f> = &'f dyn Fn(&Item) -> bool;

/// How far into a type to look.
#[derive(Clone, Copy, PartialEq)]
enum Depth {
    Outermost,
    /// Its template arguments too.
    Arguments,
}

/// The declarations of the library's classes and enums that one name may mean.
pub type Operand<'t, 'a> = Vec<&'t Item<'a>>;

pub struct Operands<'t, 'a> {
    tokens: &'t Tokens<'a>,
    outline: &'t Outline<'a>,
    /// What a name in a type may mean.
    by_name: FxHashMap<&'a str, Vec<&'t Item<'a>>>,
}

impl<'t, 'a> Operands<'t, 'a> {
    pub fn new(tokens: &'t Tokens<'a>, outline: &'t Outline<'a>) -> Self {
        let mut by_name = FxHashMap::<_, Vec<_>>::default();
        for item in outline.items.iter().filter(|item| !item.declaration.is_specialisation()) {
            if item.declaration.entity != Entity::Function {
                by_name.entry(item.declaration.name).or_default().push(item);
            }
        }
        Self { tokens, outline, by_name }
    }

    pub fn is_class(&self, name: &str, namespace: Namespace) -> bool {
        self.by_name
            .get(name)
            .into_iter()
            .flatten()
            .any(|item| item.declaration.is_type() && item.namespace == namespace)
    }

    /// The types without which a specialisation, or an assertion, does not matter.
    pub fn of_specialisation(&self, item: &Item<'a>) -> Vec<Operand<'t, 'a>> {
        let Declaration { declarator, parameters, entity, .. } = &item.declaration;
        let mut types = Vec::new();
        if *entity == Entity::Assertion {
            let words = parameters.clone().map(|position| self.meanings(position, item));
            types.extend(words.filter(|meanings| are_library_types(meanings)));
        } else {
            for range in self.required(&item.declaration).chain(Some(declarator.start + 2..declarator.end)) {
                self.collect(range, item, Depth::Arguments, &mut types);
            }
        }
        types
    }

    /// Whether the unit has one of the types in a function's parameters, as it must for a call with no conversion.
    pub fn has_any(&self, item: &Item<'a>, is_alive: IsAlive) -> bool {
        let mut types = Vec::new();
        for parameter in self.required(&item.declaration) {
            self.collect(parameter, item, Depth::Arguments, &mut types);
        }
        types.is_empty() || types.iter().flatten().any(|meaning| is_alive(meaning))
    }

    /// Whether the unit can make an argument for each of a function's parameters, short of a list in braces.
    pub fn can_call(&self, item: &Item<'a>, is_alive: IsAlive) -> bool {
        self.required(&item.declaration).all(|parameter| {
            let has = |word| self.tokens.contains(parameter.clone(), &[word]);
            // No temporary binds to a plain reference.
            let may_convert = has("const") || !has("&");
            self.class_of(parameter, item).is_none_or(|class| {
                class.iter().any(|one| is_alive(one) || (may_convert && self.converts(one, is_alive)))
            })
        })
    }

    /// Whether a class has a constructor that converts from a type that the unit has. `class` may only declare it.
    fn converts(&self, class: &Item<'a>, is_alive: IsAlive) -> bool {
        let (tokens, name) = (self.tokens, class.declaration.name);
        let converts = |class: &Item<'a>, member: &Declaration| match member.entity {
            Entity::Function if member.name == name && !is_always_explicit(tokens, member) => {
                let Some(first) = member.each_parameter(tokens).next() else { return false };
                // A conversion never takes a second one.
                let is_possible = |source: Operand| member.is_template() || source.iter().any(|one| is_alive(one));
                self.required(member).count() <= 1 && self.class_of(first, class).is_none_or(is_possible)
            }
            // It may inherit constructors.
            Entity::Using => [member.name, ">"].contains(&tokens.before(member.declarator.start, 2)),
            _ => false,
        };
        let mut same = self.by_name[name].iter().filter(|other| other.namespace == class.namespace);
        same.any(|class| class.declaration.members.iter().any(|member| converts(class, member)))
    }

    /// The parameters that need an argument.
    fn required(&self, function: &Declaration) -> impl Iterator<Item = Range<usize>> {
        let is_optional = |parameter: &Range<usize>| self.tokens.contains(parameter.clone(), &["=", "..."]);
        function.each_parameter(self.tokens).filter(move |parameter| !is_optional(parameter))
    }

    /// The library's type that a parameter has, or refers to.
    fn class_of(&self, parameter: Range<usize>, item: &Item<'a>) -> Option<Operand<'t, 'a>> {
        let mut types = Vec::new();
        self.collect(parameter, item, Depth::Outermost, &mut types);
        types.pop()
    }

    /// Leaves out what deduction would not look at, as in `enable_if_t<!is_same_v<T, Tensor>>`.
    fn collect(&self, range: Range<usize>, item: &Item<'a>, depth: Depth, found: &mut Vec<Operand<'t, 'a>>) {
        let tokens = self.tokens;
        let positions = tokens.outermost_in(range);
        // A null pointer fits any pointer.
        if depth == Depth::Outermost
            && positions.clone().any(|position| matches!(tokens.text(position), "*" | "[" | "("))
        {
            return;
        }
        for position in positions {
            let end = tokens.after_arguments(position);
            let is_other = matches!(tokens.text(end), "(" | "{")
                || is_parameter_name(tokens, position)
                || tokens.contains(item.declaration.template_head.clone(), &[tokens.text(position)]);
            let meanings = if is_other { Vec::new() } else { self.meanings(position, item) };
            if tokens.text(end) == "::" {
                // A member may be an alias of anything, but a nested type needs its class.
                let mut members = meanings.iter().flat_map(|class| &class.declaration.members);
                let is_nested = members.any(|member| member.name == tokens.text(end + 1) && member.is_type());
                found.extend(
                    (depth == Depth::Arguments && is_nested && are_library_types(&meanings)).then_some(meanings),
                );
            } else if let [alias] = meanings[..]
                && tokens.before(alias.declaration.declarator.start, 1) == "using"
            {
                self.collect(alias.declaration.declarator.end..alias.declaration.tokens.end, alias, depth, found);
            } else if !meanings.is_empty() && meanings.iter().all(|item| item.declaration.is_type()) {
                if depth == Depth::Arguments {
                    self.collect(position + 2..end - 1, item, depth, found);
                }
                found.extend(are_library_types(&meanings).then_some(meanings));
            }
        }
    }

    /// The declarations that the word at `position`, in `item`, may name. Empty for a member.
    fn meanings(&self, position: usize, item: &Item) -> Vec<&'t Item<'a>> {
        let (tokens, namespaces) = (self.tokens, &self.outline.namespaces);
        let searched = match tokens.before(position, 1) {
            "::" => namespaces.searched_through(tokens.before(position, 2)),
            _ => Some(namespaces.searched_from(item.namespace, position)),
        };
        let all = self.by_name.get(tokens.text(position)).into_iter().flatten().copied();
        let mut meanings = Vec::new();
        for found in all.filter(|found| searched.is_some_and(|searched| searched.contains(&found.namespace))) {
            match found.declaration.entity {
                _ if found.declaration.tokens.end > position => {}
                Entity::Using => meanings.extend(self.meanings(found.declaration.declarator.start, found)),
                _ => meanings.push(found),
            }
        }
        meanings
    }
}

fn is_always_explicit(tokens: &Tokens, constructor: &Declaration) -> bool {
    let mut head = constructor.tokens.start..constructor.declarator.start;
    head.any(|position| tokens.text(position) == "explicit" && tokens.text(position + 1) != "(")
}

fn are_library_types(meanings: &[&Item]) -> bool {
    !meanings.is_empty() && meanings.iter().all(|item| item.declaration.is_type() && item.origin == Origin::Library)
}
