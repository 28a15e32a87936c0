//! Records how far into the unit each of the library's names is looked up.
//!
//! A lookup finds only what is declared before it. So the *reach* of a name is the last position from which it is
//! looked up, and a declaration that starts after its name's reach cannot be found.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::declaration::Declaration;
use super::lexer::Tokens;
use super::namespaces::{Namespace, Namespaces, Searched};

/// The reach of a lookup that may happen at the end of the unit, where templates are instantiated.
pub const END: usize = usize::MAX;

/// The reaches of one name, by the kind of lookup.
#[derive(Default)]
pub struct Reaches {
    /// For each namespace in which the library declares the name.
    in_namespaces: Vec<(Namespace, usize)>,
    /// As anything but a parameter's type, of which a caller needs no more than its definition.
    pub as_value: usize,
    pub as_member: usize,
    /// In a call of any kind that has arguments.
    pub with_arguments: usize,
    /// In a call of any kind that has a list in braces.
    pub with_list: usize,
    /// As a call's unqualified name, which is also looked up in the namespaces of its arguments.
    pub by_arguments: usize,
    pub is_called_by_project: bool,
    /// Whether it is found other than in a call, as for its address. Any overload may then be meant.
    pub is_named: bool,
}

impl Reaches {
    pub fn in_namespace(&self, namespace: Namespace) -> usize {
        self.in_namespaces.iter().find(|(own, _)| *own == namespace).map_or(0, |(_, reach)| *reach)
    }

    pub fn namespaces(&self) -> impl Iterator<Item = Namespace> {
        self.in_namespaces.iter().map(|(namespace, _)| *namespace)
    }

    fn search(&mut self, searched: &Searched, reach: usize) {
        for (_, own) in self.in_namespaces.iter_mut().filter(|(namespace, _)| searched.contains(namespace)) {
            raise(own, reach);
        }
    }
}

/// The surroundings of a piece of code.
#[derive(Clone, Copy)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent")]
pub struct Context<'c> {
    /// Where its unqualified names are looked up.
    pub searched: &'c Searched,
    /// Parameters, which hide other things of their names.
    pub hidden: &'c [&'c str],
    /// The methods of the class around it, which hide the functions of any namespace.
    pub methods: &'c FxHashSet<&'c str>,
    pub is_in_class: bool,
    pub is_parameter_type: bool,
    pub is_in_template: bool,
    pub is_in_project: bool,
}

pub struct Lookups<'t, 'a> {
    tokens: &'t Tokens<'a>,
    namespaces: &'t Namespaces<'a>,
    names: FxHashMap<&'a str, Reaches>,
    unwatched: Reaches,
}

impl<'t, 'a> Lookups<'t, 'a> {
    pub fn new(tokens: &'t Tokens<'a>, namespaces: &'t Namespaces<'a>) -> Self {
        Self { tokens, namespaces, names: FxHashMap::default(), unwatched: Reaches::default() }
    }

    /// Only lookups of the names that such declarations and their members declare are recorded.
    pub fn watch(&mut self, declaration: &Declaration<'a>, namespace: Option<Namespace>) {
        for name in declaration.names(self.tokens) {
            let reaches = self.names.entry(name).or_default();
            let new = namespace.filter(|namespace| !reaches.namespaces().any(|own| own == *namespace));
            reaches.in_namespaces.extend(new.map(|namespace| (namespace, 0)));
        }
        for member in &declaration.members {
            self.watch(member, None);
        }
    }

    pub fn of(&self, name: &str) -> &Reaches {
        self.names.get(name).unwrap_or(&self.unwatched)
    }

    /// Records a use in a pragma, of which nothing but the name is known.
    pub fn add_unknown_call(&mut self, name: &str) {
        if let Some(reaches) = self.names.get_mut(name) {
            reaches.in_namespaces.iter_mut().for_each(|(_, reach)| *reach = END);
            (reaches.as_value, reaches.as_member, reaches.with_arguments, reaches.is_named) = (END, END, END, true);
        }
    }

    /// Records a call that the compiler makes up, as for an operator or a range-based `for`.
    pub fn add_implicit_call(&mut self, name: &str, searched: &Searched, reach: usize) {
        if let Some(reaches) = self.names.get_mut(name) {
            reaches.search(searched, reach);
            (reaches.as_member, reaches.by_arguments) = (END, END);
        }
    }

    /// Records the lookup of the name that a declaration declares, which is no call.
    pub fn add_declared(&mut self, position: usize, context: Context, reach: usize) {
        if self.tokens.before(position, 1) == "::" {
            self.add(position..position + 1, Context { is_in_template: false, ..context }, reach);
        } else if let Some(reaches) = self.names.get_mut(self.tokens.text(position)) {
            reaches.search(context.searched, reach);
        }
    }

    /// Records every lookup that the code in `range` may make.
    pub fn add(&mut self, range: Range<usize>, context: Context, reach: usize) {
        let tokens = self.tokens;
        for position in range.filter(|position| tokens.is_word(*position)) {
            self.add_word(position, context, reach);
        }
    }

    fn add_word(&mut self, position: usize, context: Context, reach: usize) {
        let (tokens, name, next) = (self.tokens, self.tokens.text(position), self.tokens.text(position + 1));
        let Some(reaches) = self.names.get_mut(name) else { return };
        let dependent_reach = if context.is_in_template { END } else { reach };
        let open = tokens.after_arguments(position);
        let is_call = tokens.text(open) == "(";
        let has_arguments = is_call && tokens.text(open + 1) != ")";
        if !context.is_parameter_type {
            raise(&mut reaches.as_value, reach);
        }
        if has_arguments {
            raise(&mut reaches.with_arguments, dependent_reach);
        }
        if is_call && reaches.with_list < dependent_reach && has_list(tokens, open) {
            reaches.with_list = dependent_reach;
        }

        let start = match (tokens.before(position, 2), tokens.before(position, 1)) {
            (_, "template") => position - 1,
            ("operator", "\"\"") => position - 2,
            _ => position,
        };
        let searched = match tokens.before(start, 1) {
            "::" => {
                let qualifier = tokens.before(start, 2);
                // Any other namespace may share its name with a class.
                if qualifier != "std" {
                    raise(&mut reaches.as_member, dependent_reach);
                }
                let global = self.namespaces.searched_from(Namespace::GLOBAL, position);
                self.namespaces.searched_through(qualifier).unwrap_or(global)
            }
            access @ ("." | "->") => {
                // A member template of a dependent type needs the keyword.
                raise(&mut reaches.as_member, if next == "<" && start == position { reach } else { dependent_reach });
                // It may also be a base class, or a trailing return type.
                if next != "::" && (access == "." || next == "(") {
                    return;
                }
                context.searched
            }
            _ if next != "::" && context.hidden.contains(&name) => return,
            _ if next == "(" && context.methods.contains(name) => return raise(&mut reaches.as_member, reach),
            _ => {
                if context.is_in_class {
                    raise(&mut reaches.as_member, reach);
                }
                if has_arguments {
                    raise(&mut reaches.by_arguments, dependent_reach);
                    reaches.is_called_by_project |= context.is_in_project;
                }
                context.searched
            }
        };
        reaches.search(searched, reach);
        reaches.is_named |= !is_call && reaches.namespaces().any(|namespace| searched.contains(&namespace));
    }
}

/// Whether one of a call's arguments is a list in braces.
fn has_list(tokens: &Tokens, open: usize) -> bool {
    (open..tokens.after(open)).any(|brace| tokens.text(brace) == "{" && matches!(tokens.before(brace, 1), "(" | ","))
}

fn raise(reach: &mut usize, other: usize) {
    *reach = other.max(*reach);
}
