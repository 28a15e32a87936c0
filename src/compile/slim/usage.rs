//! Decides which of the library's declarations the rest of the unit may use.
//!
//! A declaration is kept if a lookup in kept code could find it, and its own lookups then count too.

use std::borrow::Cow;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::declaration::{Declaration, Entity, OPERATOR};
use super::effects::{Effects, is_emitted, is_marked, names_in_pragmas};
use super::lexer::Tokens;
use super::lookups::{Context, END, Lookups, Reaches};
use super::namespaces::{Namespace, Searched};
use super::operands::{IsAlive, Operands};
use super::origin::Origin;
use super::outline::{Item, Outline};
use super::scan::{Reach, Scan};

/// What range-based `for` and structured bindings call.
const IMPLICIT_CALLS: [&str; 3] = ["begin", "end", "get"];

/// The declarations and members that can be dropped, in the order of the text.
pub fn unused<'a>(tokens: &Tokens<'a>, outline: &Outline<'a>) -> Vec<Range<usize>> {
    let mut lookups = Lookups::new(tokens, &outline.namespaces);
    for item in outline.items.iter().filter(|item| item.origin == Origin::Library) {
        lookups.watch(&item.declaration, Some(item.namespace));
    }
    for name in IMPLICIT_CALLS {
        lookups.add_implicit_call(name, &Searched::default(), END);
    }
    names_in_pragmas(tokens).for_each(|name| lookups.add_unknown_call(name));
    let (operands, effects) = (Operands::new(tokens, outline), Effects::new(tokens, outline));
    let mut usage = Usage { tokens, outline, operands, effects, lookups, kept: Kept::default(), has_changed: true };
    while std::mem::take(&mut usage.has_changed) {
        // Most lookups go backwards, so few rounds are needed in this order.
        outline.items.iter().rev().for_each(|item| usage.visit(item));
    }

    let mut unused = Vec::new();
    for item in &outline.items {
        usage.kept.collect_others(&item.declaration, &mut unused);
    }
    unused
}

struct Usage<'t, 'a> {
    tokens: &'t Tokens<'a>,
    outline: &'t Outline<'a>,
    operands: Operands<'t, 'a>,
    effects: Effects<'a>,
    lookups: Lookups<'t, 'a>,
    kept: Kept<'a>,
    /// Whether this round has kept more than the last, or with a longer reach.
    has_changed: bool,
}

#[derive(Default)]
struct Kept<'a> {
    /// By their first positions.
    declarations: FxHashMap<usize, Reach>,
    names: FxHashSet<(Namespace, &'a str)>,
    /// Functions that were declared without a body, which may follow later.
    prototypes: FxHashSet<(Namespace, &'a str)>,
    /// With the name of their class. That name itself stands for what is kept with every class.
    members: FxHashSet<(Namespace, &'a str, &'a str)>,
    complete_types: FxHashSet<(Namespace, &'a str)>,
    /// The namespaces that have a type, and so can be those of a call's arguments.
    associated: Searched,
}

impl<'a> Kept<'a> {
    fn note(&mut self, declaration: &Declaration<'a>, namespace: Namespace, class: Option<&'a str>) {
        let (name, is_free) = (declaration.name, class.is_none() || declaration.is_friend);
        self.names.extend(is_free.then_some((namespace, name)));
        self.members.extend(class.map(|class| (namespace, class, name)));
        let is_defined = !declaration.body.is_empty();
        if declaration.entity == Entity::Function && is_free && !is_defined {
            self.prototypes.insert((namespace, name));
        } else if declaration.is_type() {
            self.associated.insert(namespace);
            self.members.extend(is_defined.then_some((namespace, name, name)));
            self.complete_types.extend((is_defined && is_free).then_some((namespace, name)));
        }
    }

    fn collect_others(&self, declaration: &Declaration, others: &mut Vec<Range<usize>>) {
        if self.declarations.contains_key(&declaration.tokens.start) {
            declaration.members.iter().for_each(|member| self.collect_others(member, others));
        } else {
            others.push(declaration.tokens.clone());
        }
    }
}

/// The methods named `reach_...` give the reach with which a declaration is found, or `None` if it can be dropped.
/// It is 0 for one that must stay although nothing finds it.
impl<'a> Usage<'_, 'a> {
    fn visit(&mut self, item: &Item<'a>) {
        let reach = match item.origin {
            Origin::Library => self.reach_of_item(item),
            _ if self.kept.declarations.contains_key(&item.declaration.tokens.start) => None,
            _ => Some(0),
        };
        let Some(reach) = reach else { return };
        let (namespaces, is_in_project) = (&self.outline.namespaces, item.origin == Origin::Project);
        let mut searched = Cow::Borrowed(namespaces.searched_from(item.namespace, item.declaration.tokens.start));
        if is_in_project {
            // A member's definition sees the namespace of its class, which the project may name through an alias.
            for qualifier in &item.declaration.qualifiers {
                let of_class = self.lookups.of(qualifier).namespaces();
                let named = namespaces.searched_through(qualifier).into_iter().flatten().copied();
                searched.to_mut().extend(of_class.chain(named).flat_map(|place| namespaces.searched_from(place, END)));
            }
        }
        let context = Context {
            searched: &searched,
            hidden: &[],
            methods: &FxHashSet::default(),
            is_in_class: is_in_project || !item.declaration.qualifiers.is_empty(),
            is_in_template: false,
            is_in_project,
            is_parameter_type: false,
        };
        self.keep(item, &item.declaration, None, context, reach);
    }

    fn reach_of_item(&self, item: &Item<'a>) -> Option<usize> {
        let Item { declaration, namespace, .. } = item;
        let (name, start, kept) = (declaration.name, declaration.tokens.start, &self.kept);
        let is_alive = |Item { declaration, namespace, .. }: &Item| {
            kept.complete_types.contains(&(*namespace, declaration.name))
                || self.lookups.of(declaration.name).in_namespace(*namespace) > start
        };
        // A specialisation is used only as far as there are values of its types.
        let by_operands = || {
            let operands = self.operands.of_specialisation(item);
            let reaches = operands.iter().flatten().map(|class| self.lookups.of(class.declaration.name).as_value);
            operands.iter().all(|operand| operand.iter().copied().any(is_alive)).then(|| reaches.max().unwrap_or(END))
        };
        let reach = match declaration.qualifiers[..] {
            _ if declaration.entity == Entity::Assertion => by_operands().map(|_| 0),
            [outer @ class] | [outer, .., class] => {
                let is_method = declaration.entity == Entity::Function && name != OPERATOR;
                let is_declared = kept.members.contains(&(*namespace, class, if is_method { name } else { class }));
                (is_declared || !self.operands.is_class(outer, *namespace)).then(|| self.lookups.of(name).as_member)
            }
            [] if declaration.is_specialisation() => {
                kept.names.contains(&(*namespace, name)).then(by_operands).flatten()
            }
            [] => self.reach_by_name(item, &is_alive),
        };
        reach.or_else(|| is_emitted(self.tokens, declaration).then_some(0))
    }

    fn reach_by_name(&self, item: &Item<'a>, is_alive: IsAlive) -> Option<usize> {
        let Item { declaration, namespace, .. } = item;
        let (name, start, entity) = (declaration.name, declaration.tokens.start, declaration.entity);
        let Reaches { by_arguments, as_value, is_called_by_project, is_named, with_list, .. } = *self.lookups.of(name);
        // The library's and the system's own calls do not rely on a conversion to a type that the unit never uses.
        let may_convert = if name == OPERATOR { self.effects.tests_operators } else { is_called_by_project };
        let fits = || may_convert || self.operands.has_any(item, is_alive);

        let mut reach =
            declaration.names(self.tokens).map(|name| self.lookups.of(name).in_namespace(*namespace)).max()?;
        let is_found_by_arguments = matches!(entity, Entity::Function | Entity::Using)
            && by_arguments > reach.max(start)
            && self.kept.associated.contains(namespace)
            && fits();
        if is_found_by_arguments {
            reach = by_arguments;
        }
        let is_definition = !declaration.body.is_empty() && self.kept.prototypes.contains(&(*namespace, name));
        let can_call = || self.effects.converts_to_anything || self.operands.can_call(item, is_alive);
        let is_viable = || match entity {
            Entity::Function if name == OPERATOR => fits() && can_call(),
            Entity::Function => is_named || with_list > 0 || can_call(),
            _ => true,
        };
        let is_needed = (reach > start || is_definition) && is_viable();
        is_needed.then_some(if entity == Entity::Class { reach.min(as_value) } else { reach })
    }

    /// Only a method that is not virtual, and that is only called by its name, can be dropped.
    fn reach_of_member(&self, item: &Item, member: &Declaration, class: &str, reach_of_class: usize) -> Option<usize> {
        if member.is_friend {
            return Some(0);
        }
        if item.origin != Origin::Library
            || [OPERATOR, class].contains(&member.name)
            || member.entity == Entity::Unknown
        {
            return Some(reach_of_class);
        }
        let reach = self.lookups.of(member.name).as_member;
        let is_needed = member.entity != Entity::Function
            || reach > member.tokens.start
            || self.effects.virtual_names.contains(member.name)
            || self.effects.instantiated.contains(item.declaration.name)
            || is_marked(self.tokens, member);
        is_needed.then_some(reach.min(reach_of_class))
    }

    /// `declaration` is that of `item`, or a member of `class` in it.
    fn keep(
        &mut self,
        item: &Item,
        declaration: &Declaration<'a>,
        class: Option<&'a str>,
        mut context: Context,
        found: usize,
    ) {
        let has_auto_parameter = self.tokens.contains(declaration.parameters.clone(), &["auto"]);
        context.is_in_template |=
            declaration.is_template() || has_auto_parameter || declaration.entity == Entity::Unknown;
        let own = if context.is_in_project { END } else { item.declaration.tokens.end };
        let Reaches { with_arguments, with_list, .. } = *self.lookups.of(declaration.name);
        let is_special = class.is_some_and(|class| [OPERATOR, class].contains(&declaration.name));
        let (calls, lists) = match declaration.name {
            _ if is_special => (END, END),
            OPERATOR => (END, 0),
            _ => (with_arguments, with_list),
        };
        let shows_body =
            declaration.deduces_result(self.tokens) || (context.is_in_template && self.effects.has_generic_callback);
        let up_to = |limit: usize| own.max(found.min(limit));
        let body = if shows_body { up_to(END) } else { own };
        let reach = Reach { own, passed: up_to(END), parameters: up_to(calls), lists: up_to(lists), body };
        let last = self.kept.declarations.insert(declaration.tokens.start, reach);
        if last.is_none() {
            self.kept.note(declaration, item.namespace, class);
        }
        if last != Some(reach) {
            self.has_changed = true;
            Scan { tokens: self.tokens, lookups: &mut self.lookups, context, reach }.run(declaration, class.is_some());
        }

        let context = Context { is_in_class: true, methods: &declaration.methods().collect(), ..context };
        for member in &declaration.members {
            if let Some(found) = self.reach_of_member(item, member, declaration.name, reach.passed) {
                self.keep(item, member, Some(declaration.name), context, found);
            }
        }
    }
}
