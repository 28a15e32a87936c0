//! One declaration, as far as its tokens alone tell what it is.

use std::ops::Range;

use super::lexer::Tokens;

/// The name of every operator and conversion function.
pub const OPERATOR: &str = "operator";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Entity {
    Class,
    Enum,
    /// `typedef`, or `using` with `=`.
    Alias,
    /// A using-declaration.
    Using,
    Function,
    Variable,
    Assertion,
    #[default]
    Unknown,
}

/// Its ranges are of positions, and are empty for a part that it lacks.
#[derive(Default)]
pub struct Declaration<'a> {
    pub entity: Entity,
    pub tokens: Range<usize>,
    pub name: &'a str,
    /// The name, with its template arguments.
    pub declarator: Range<usize>,
    /// The classes and namespaces in front of the name.
    pub qualifiers: Vec<&'a str>,
    /// All of `template <...>`.
    pub template_head: Range<usize>,
    /// Without the parentheses.
    pub parameters: Range<usize>,
    /// That of a constructor starts with its initialisers.
    pub body: Range<usize>,
    pub members: Vec<Self>,
    pub is_friend: bool,
}

impl<'a> Declaration<'a> {
    /// Whether it has template parameters, which `template <>` has not.
    pub fn is_template(&self) -> bool {
        self.template_head.len() > 3
    }

    /// Whether it starts with a bare `template`.
    pub fn is_instantiation(&self) -> bool {
        self.template_head.len() == 1
    }

    /// Whether it specialises or instantiates a template.
    pub fn is_specialisation(&self) -> bool {
        let has_arguments = self.declarator.len() > 1 && self.name != OPERATOR;
        has_arguments || !(self.template_head.is_empty() || self.is_template())
    }

    pub fn deduces_result(&self, tokens: &Tokens) -> bool {
        let has_auto = self.entity == Entity::Function
            && !self.body.is_empty()
            && self.has_specifier(tokens, &["auto", "decltype"]);
        has_auto && !tokens.contains(self.parameters.end..self.body.start, &["->"])
    }

    /// Where its body starts, or else where it ends.
    pub fn head_end(&self) -> usize {
        if self.body.is_empty() { self.tokens.end } else { self.body.start }
    }

    pub fn is_type(&self) -> bool {
        matches!(self.entity, Entity::Class | Entity::Enum)
    }

    /// The names that it declares in its scope, which for a plain enum are those of its values too.
    pub fn names(&self, tokens: &Tokens<'a>) -> impl Iterator<Item = &'a str> {
        let has_values = self.entity == Entity::Enum && !self.has_specifier(tokens, &["class", "struct"]);
        let body = if has_values { self.body.clone() } else { 0..0 };
        let values = body.filter(|position| matches!(tokens.before(*position, 1), "{" | ","));
        values.map(|position| tokens.text(position)).chain([self.name])
    }

    /// The names of a class's methods, without its constructors.
    pub fn methods(&self) -> impl Iterator<Item = &'a str> {
        let functions = self.members.iter().filter(|member| member.entity == Entity::Function && !member.is_friend);
        functions.map(|method| method.name).filter(|name| *name != self.name)
    }

    pub fn each_parameter(&self, tokens: &Tokens) -> impl Iterator<Item = Range<usize>> {
        let Range { mut start, end } = self.parameters;
        std::iter::from_fn(move || {
            let parameter = (start < end).then(|| start..tokens.find(start, &[","]).unwrap_or(end))?;
            start = parameter.end + 1;
            Some(parameter)
        })
    }

    /// Whether one of `words` comes before the name.
    pub fn has_specifier(&self, tokens: &Tokens, words: &[&str]) -> bool {
        let head = tokens.outermost_in(self.tokens.start..self.declarator.start);
        head.map(|position| tokens.text(position)).any(|word| words.contains(&word))
    }
}
