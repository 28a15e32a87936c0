//! Finds where a declaration ends, and what it declares. What is not understood is [`Entity::Unknown`].

use std::ops::Range;

use super::declaration::{Declaration, Entity, OPERATOR};
use super::lexer::Tokens;

/// Words before a name that are no type.
#[rustfmt::skip]
const SPECIFIERS: &[&str] = &[
    "__const", "__extension__", "__inline", "__inline__", "__restrict", "__restrict__", "__thread", "class", "concept",
    "const", "consteval", "constexpr", "constinit", "enum", "explicit", "extern", "final", "friend", "inline", "mutable",
    "static", "struct", "template", "thread_local", "typedef", "typename", "union", "virtual", "volatile",
];
/// Words whose parentheses hold no parameters.
const ATTRIBUTES: &[&str] = &["__asm", "__asm__", "__attribute", "__attribute__", "alignas", "asm", "explicit"];
const COMPUTED_TYPES: &[&str] = &["__decltype", "__typeof", "__typeof__", "decltype", "typeof"];
const BUILT_IN_TYPES: &[&str] =
    &["auto", "bool", "char", "double", "float", "int", "long", "short", "signed", "unsigned", "void"];

/// `class` is the one whose member it is. `None` if it never ends.
pub fn parse<'a>(tokens: &Tokens<'a>, start: usize, class: Option<&str>) -> Option<Declaration<'a>> {
    let blank = Declaration { tokens: start..start, ..Declaration::default() };
    let mut parser = Parser { tokens, class, found: blank, names: 0, class_key: None };
    let end = parser.parse(start)?;
    Some(Declaration { tokens: start..end, ..parser.found })
}

/// Whether the word at `position`, in a list of parameters, is the name of one.
pub fn is_parameter_name(tokens: &Tokens, position: usize) -> bool {
    let previous = tokens.before(position, 1);
    let follows_type = matches!(previous, ">" | "&" | "&&" | "*" | "...")
        || (tokens.is_word(position - 1) && !SPECIFIERS.contains(&previous));
    follows_type && matches!(tokens.text(position + 1), "," | ")" | "=") && tokens.is_word(position)
}

struct Parser<'t, 'a> {
    tokens: &'t Tokens<'a>,
    class: Option<&'t str>,
    found: Declaration<'a>,
    /// How many names the head has had so far, types included. A qualified name counts once.
    names: usize,
    /// `struct`, `enum` or their like.
    class_key: Option<&'a str>,
}

/// The methods that parse return the position after what they have read.
impl Parser<'_, '_> {
    fn parse(&mut self, start: usize) -> Option<usize> {
        let tokens = self.tokens;
        let mut position = start;
        loop {
            let (text, has_parentheses) = (tokens.text(position), tokens.text(position + 1) == "(");
            position = match text {
                "" | ")" | "]" | "}" => return None,
                "(" => return self.function(position),
                "{" | ":" | ";" if self.class_key.is_some() && self.names <= 1 => return self.class_or_enum(position),
                "{" | ":" | ";" | "=" | "," => return self.variable(position),
                "using" => return self.using(position),
                "static_assert" | "_Static_assert" => {
                    self.found.entity = Entity::Assertion;
                    self.found.parameters = position + 2..tokens.after(position + 1) - 1;
                    return self.after_semicolon(position);
                }
                "template" if self.names == 0 => {
                    let first =
                        if self.found.template_head.is_empty() { position } else { self.found.template_head.start };
                    self.found.template_head = first..tokens.after_arguments(position);
                    self.found.template_head.end
                }
                "requires" => self.requires_clause(position),
                "friend" => {
                    self.found.is_friend = true;
                    position + 1
                }
                "class" | "struct" | "union" | "enum" => {
                    self.class_key.get_or_insert(text);
                    position + 1
                }
                // A literal operator is looked up by its suffix.
                OPERATOR if tokens.text(position + 1) == "\"\"" => position + 2,
                OPERATOR => {
                    // The first parentheses of `operator()` are a part of its name.
                    let parameters = (position + 2..tokens.len()).find(|next| tokens.text(*next) == "(")?;
                    self.name(position..parameters)
                }
                _ if !tokens.is_word(position) => tokens.after(position),
                _ if has_parentheses && ATTRIBUTES.contains(&text) => tokens.after(position + 1),
                _ if has_parentheses && COMPUTED_TYPES.contains(&text) => {
                    self.name(position..tokens.after(position + 1))
                }
                _ if SPECIFIERS.contains(&text) => position + 1,
                _ => self.name(position..tokens.after_arguments(position)),
            };
        }
    }

    /// The last name of the head is the one that is declared.
    fn name(&mut self, range: Range<usize>) -> usize {
        let found = &mut self.found;
        let follows_name = found.declarator.end < range.start && self.tokens.text(found.declarator.end) == "::";
        if self.names > 0 && follows_name && !BUILT_IN_TYPES.contains(&found.name) {
            found.qualifiers.push(found.name);
        } else {
            found.qualifiers.clear();
            self.names += 1;
        }
        (found.name, found.declarator) = (self.tokens.text(range.start), range);
        found.declarator.end
    }

    fn using(&mut self, keyword: usize) -> Option<usize> {
        let tokens = self.tokens;
        let stop = tokens.find(keyword, &["=", ";", ",", OPERATOR, "enum", "namespace"])?;
        let (entity, name) = match tokens.text(stop) {
            "=" => (Entity::Alias, keyword + 1),
            ";" => (Entity::Using, stop - 1),
            OPERATOR if tokens.text(stop + 1) != "\"\"" => (Entity::Using, stop),
            _ => return self.after_semicolon(stop),
        };
        self.found.entity = entity;
        self.name(name..name + 1);
        self.after_semicolon(stop)
    }

    fn class_or_enum(&mut self, stop: usize) -> Option<usize> {
        let tokens = self.tokens;
        let mut end = tokens.find(stop, &["{", ";"])?;
        let entity = if self.class_key == Some("enum") { Entity::Enum } else { Entity::Class };
        if tokens.text(end) == "{" {
            self.found.body = end..tokens.after(end);
            end = self.found.body.end;
        }
        // What follows the braces declares a variable or an alias too.
        if tokens.text(end) == ";" && (self.names == 1 || entity == Entity::Enum) {
            self.found.entity = entity;
        }
        if self.found.entity == Entity::Class && !self.found.body.is_empty() {
            self.members()?;
        }
        self.after_semicolon(end)
    }

    fn members(&mut self) -> Option<()> {
        let mut position = self.found.body.start + 1;
        while position + 1 < self.found.body.end {
            if matches!(self.tokens.text(position), "public" | "protected" | "private" | ":" | ";") {
                position += 1;
            } else {
                let member = parse(self.tokens, position, Some(self.found.name))?;
                position = member.tokens.end;
                self.found.members.push(member);
            }
        }
        Some(())
    }

    fn variable(&mut self, stop: usize) -> Option<usize> {
        let tokens = self.tokens;
        if tokens.text(stop) == "{" && !matches!(tokens.text(tokens.after(stop)), ";" | ",") {
            return Some(tokens.after(stop));
        }
        let has_type = self.names > 1 || self.found.has_specifier(tokens, &["concept"]);
        if has_type && tokens.text(tokens.find(stop, &[",", ";"])?) == ";" {
            let is_alias = self.found.has_specifier(tokens, &["typedef"]);
            self.found.entity = if is_alias { Entity::Alias } else { Entity::Variable };
        }
        self.after_semicolon(stop)
    }

    fn function(&mut self, open: usize) -> Option<usize> {
        let tokens = self.tokens;
        let close = tokens.after(open);
        let mut stop = tokens.find(close, &["{", ":", ";", "=", ",", "try", "requires"])?;
        if tokens.text(stop) == "requires" {
            stop = self.requires_clause(stop);
        }
        let ends_plainly = !matches!(tokens.text(stop), "," | "try");
        let is_in_declarator =
            tokens.text(close) == "(" || (tokens.text(close) == "[" && tokens.text(close + 1) != "[");
        if self.found.declarator.end == open && ends_plainly && !is_in_declarator && self.is_named(open) {
            if self.has_parameters(open, stop) {
                self.found.entity = Entity::Function;
                self.found.parameters = open + 1..close - 1;
            } else if self.found.has_specifier(tokens, &["constexpr"]) {
                self.found.entity = Entity::Variable;
            }
        }
        if matches!(tokens.text(stop), ";" | "=" | ",") {
            return self.after_semicolon(stop);
        }
        // Braces after a name initialise a member.
        let is_body = |brace: &usize| *brace == stop || matches!(tokens.before(*brace, 1), ")" | "}" | "..." | "try");
        let body = tokens.outermost(stop).filter(|position| tokens.text(*position) == "{").find(is_body)?;
        self.found.body = stop..tokens.after(body);
        Some(self.found.body.end)
    }

    /// In `T (name);` and `T (*name)();` the word before the parentheses is only a type.
    fn is_named(&self, open: usize) -> bool {
        let (tokens, found) = (self.tokens, &self.found);
        let is_constructor = self.class.or(found.qualifiers.last().copied()) == Some(found.name);
        let is_deduction_guide = tokens.text(tokens.after(open)) == "->";
        let has_type = self.names > 1 && !BUILT_IN_TYPES.contains(&found.name);
        (has_type || is_constructor || is_deduction_guide || found.name == OPERATOR)
            && !found.has_specifier(tokens, &["typedef"])
    }

    /// `T name(x);` may define a variable.
    fn has_parameters(&self, open: usize, stop: usize) -> bool {
        let (tokens, found) = (self.tokens, &self.found);
        let declares_parameter = |position: usize| {
            let (text, next) = (tokens.text(position), tokens.text(position + 1));
            let is_type = (BUILT_IN_TYPES.contains(&text) && next != "(")
                || (matches!(text, "&" | "&&" | "*") && matches!(next, "," | ")"));
            text == "const" || is_type || is_parameter_name(tokens, position)
        };
        self.class.is_some()
            || found.name == OPERATOR
            || tokens.text(open + 1) == ")"
            || (stop, tokens.text(stop)) != (tokens.after(open), ";")
            || found.has_specifier(tokens, &["__attribute__", "extern", "template", "void"])
            || tokens.outermost(open + 1).any(declares_parameter)
    }

    /// A clause is primary expressions that `&&` and `||` join.
    fn requires_clause(&self, keyword: usize) -> usize {
        let tokens = self.tokens;
        let mut position = keyword;
        loop {
            position += 1;
            position = match tokens.text(position) {
                "requires" => tokens.find(position, &["{"]).map_or(position + 1, |brace| tokens.after(brace)),
                "::" | "template" => continue,
                "(" => tokens.after(position),
                _ => tokens.after_arguments(position),
            };
            if !matches!(tokens.text(position), "&&" | "||" | "::") {
                return position;
            }
        }
    }

    fn after_semicolon(&self, start: usize) -> Option<usize> {
        Some(self.tokens.find(start, &[";"])? + 1)
    }
}
