//! Records the lookups of one declaration, each part with the reach that is due to it.
//!
//! Code also comes by types that it never names, as the results of calls. So a declaration's interface *passes on* the
//! reach with which it was found, and a class that was only declared before it is complete for its users.

use rustc_hash::FxHashSet;

use super::declaration::{Declaration, Entity, OPERATOR};
use super::lexer::Tokens;
use super::lookups::{Context, Lookups};
use super::parser::is_parameter_name;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Reach {
    /// For what it needs itself, as in its body. A member sees all of its class.
    pub own: usize,
    /// For what its users get from it.
    pub passed: usize,
    /// For the types of its parameters, to which a caller's arguments may be converted.
    pub parameters: usize,
    /// For what those types are made of in turn, as by a list in braces.
    pub lists: usize,
    /// For its body, whose types a deduced result or a generic callback may get.
    pub body: usize,
}

pub struct Scan<'s, 't, 'a> {
    pub tokens: &'t Tokens<'a>,
    pub lookups: &'s mut Lookups<'t, 'a>,
    pub context: Context<'s>,
    pub reach: Reach,
}

impl<'a> Scan<'_, '_, 'a> {
    /// The members of a class are left to the caller.
    pub fn run(mut self, declaration: &Declaration<'a>, is_member: bool) {
        let Declaration { tokens: whole, declarator, body, entity, .. } = declaration;
        let (context, Reach { own, passed, .. }) = (self.context, self.reach);
        self.lookups.add_implicit_call(OPERATOR, context.searched, own);
        if matches!(entity, Entity::Unknown | Entity::Assertion) || declarator.is_empty() {
            // It may be a class with a base, or a member's definition.
            let is_in_class = context.is_in_class || self.tokens.contains(whole.clone(), &[":", "::"]);
            return self.lookups.add(whole.clone(), Context { is_in_class, ..context }, passed);
        }

        self.lookups.add(whole.start..declarator.start, context, passed);
        // A redeclaration or a specialisation needs the first declaration, and `struct T;` in a class may be one.
        if *entity == Entity::Using {
            self.lookups.add_declared(declarator.start, context, passed);
        } else if !is_member || declaration.is_friend || *entity == Entity::Class {
            self.lookups.add_declared(declarator.start, context, own);
        }
        // A conversion function has its result in its name.
        let of_name = if declaration.name == OPERATOR { passed } else { own };
        self.lookups.add(declarator.start + 1..declarator.end, context, of_name);
        if *entity == Entity::Function {
            return self.function(declaration);
        }
        self.lookups.add(declarator.end..declaration.head_end(), context, passed);
        if *entity == Entity::Enum {
            self.lookups.add(body.clone(), context, own);
        }
    }

    fn function(&mut self, function: &Declaration<'a>) {
        let (tokens, Declaration { parameters, body, .. }) = (self.tokens, function);
        let hidden = self.parameters(function);
        let mut context = Context { hidden: &hidden, ..self.context };
        self.lookups.add(parameters.end..function.head_end(), context, self.reach.passed);

        let has = |words| tokens.contains(body.clone(), words);
        let no_methods = FxHashSet::default();
        context.is_in_class |= has(&["class", "struct"]);
        // A using-declaration in a block hides the methods in turn.
        if context.is_in_project || has(&["using"]) {
            context.methods = &no_methods;
        }
        self.lookups.add(body.clone(), context, self.reach.body);
    }

    /// Returns their names. The project's own code is never taken to hide a name.
    fn parameters(&mut self, function: &Declaration<'a>) -> Vec<&'a str> {
        let (tokens, context, mut names) = (self.tokens, self.context, Vec::new());
        if context.is_in_project {
            self.lookups.add(function.parameters.clone(), context, self.reach.own);
            return names;
        }
        for parameter in function.each_parameter(tokens) {
            let default = tokens.find(parameter.start, &["=", ","]).unwrap_or(parameter.end);
            let is_named = is_parameter_name(tokens, default - 1);
            let of_type = parameter.start..default - usize::from(is_named);
            names.extend(is_named.then(|| tokens.text(default - 1)));
            // The caller needs no more than the definition of the parameter's class, unless it gives a list.
            let of_class = Context { is_parameter_type: true, ..context };
            for outer in tokens.outermost_in(of_type.clone()) {
                self.lookups.add(outer..outer + 1, of_class, self.reach.parameters);
                let inner = outer + 1..tokens.after_arguments(outer).max(tokens.after(outer));
                self.lookups.add(inner, context, self.reach.parameters);
            }
            self.lookups.add(of_type, context, self.reach.lists);
            self.lookups.add(default..parameter.end, context, self.reach.own);
        }
        names
    }
}
