//! The ways in which a declaration can matter although no lookup finds it.

use std::sync::LazyLock;

use regex::Regex;
use rustc_hash::FxHashSet;

use super::declaration::{Declaration, Entity, OPERATOR};
use super::lexer::Tokens;
use super::origin::Origin;
use super::outline::Outline;

/// With one of these attributes, a definition reaches the object although nothing uses it.
const EMITTING_ATTRIBUTES: &[&str] =
    &["alias", "constant", "constructor", "destructor", "global", "ifunc", "managed", "retain", "used"];
const INLINE: &[&str] = &["__inline", "__inline__", "consteval", "constexpr", "inline", "static"];
/// Parts of the names of keywords, traits and concepts that ask whether an expression is valid.
const QUESTIONS: &[&str] = &[
    "_comparable",
    "concept",
    "declval",
    "detected",
    "invocable",
    "invoke_result",
    "regular",
    "requires",
    "totally_ordered",
];

/// What holds for the whole unit.
#[derive(Default)]
pub struct Effects<'a> {
    /// A method of such a name may override another without saying so.
    pub virtual_names: FxHashSet<&'a str>,
    /// The classes that are instantiated explicitly, and so with all of their methods.
    pub instantiated: FxHashSet<&'a str>,
    /// Whether the project could notice an operator that fits only through a conversion to a type that it never uses.
    pub tests_operators: bool,
    /// Whether the project has a conversion function that is a template.
    pub converts_to_anything: bool,
    /// Whether the library's templates could call the project with types that it never names.
    pub has_generic_callback: bool,
}

impl<'a> Effects<'a> {
    pub fn new(tokens: &Tokens<'a>, outline: &Outline<'a>) -> Self {
        let keywords = (0..tokens.len()).filter(|position| tokens.text(*position) == "virtual");
        let head = |start| (start..tokens.len()).take_while(|next| !matches!(tokens.text(*next), ";" | "{"));
        let parentheses = keywords.flat_map(head).filter(|position| tokens.text(*position) == "(");
        let declarations = outline.items.iter().map(|item| &item.declaration);
        let instances = declarations.filter(|class| class.is_instantiation() && is_emitted(tokens, class));
        let mut effects = Self {
            virtual_names: parentheses.map(|position| tokens.before(position, 1)).collect(),
            instantiated: instances.map(|class| class.name).collect(),
            ..Self::default()
        };
        for item in outline.items.iter().filter(|item| item.origin == Origin::Project) {
            effects.read_templates(tokens, &item.declaration);
            for position in item.declaration.tokens.clone() {
                effects.tests_operators |= may_test_operator(tokens, position);
                effects.has_generic_callback |= is_generic_lambda(tokens, position);
            }
        }
        effects
    }

    fn read_templates(&mut self, tokens: &Tokens, declaration: &Declaration) {
        if declaration.name == OPERATOR && declaration.is_template() {
            // It may be the operator that comes second.
            self.tests_operators = true;
            self.converts_to_anything |= tokens.is_word(declaration.declarator.start + 1);
            self.has_generic_callback |= tokens.text(declaration.declarator.start + 1) == "(";
        }
        for member in &declaration.members {
            self.read_templates(tokens, member);
        }
    }
}

fn may_test_operator(tokens: &Tokens, position: usize) -> bool {
    let is_operator = |position: usize| match tokens.text(position) {
        "<" | ">" | "*" | "&" => tokens.before(position, 1) == ")",
        text => matches!(text, "<<" | "==" | "!=" | "<=" | ">=" | "+" | "-" | "/" | "%" | "|" | "^" | "!" | "~"),
    };
    match tokens.text(position) {
        "decltype" => (position..tokens.after(position + 1)).any(is_operator),
        word => tokens.is_word(position) && QUESTIONS.iter().any(|question| word.contains(question)),
    }
}

/// Whether the captures of such a lambda end at `position`.
fn is_generic_lambda(tokens: &Tokens, position: usize) -> bool {
    let open = position + 1;
    tokens.text(position) == "]"
        && ((tokens.text(open) == "(" && tokens.contains(open..tokens.after(open), &["auto"]))
            || (tokens.text(open) == "<" && matches!(tokens.text(open + 1), "class" | "typename")))
}

/// The qualified names and members in OpenMP's pragmas. The preprocessor leaves a pragma's expressions as text.
pub fn names_in_pragmas<'a>(tokens: &Tokens<'a>) -> impl Iterator<Item = &'a str> {
    static NAME: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?-u)(?:::|\.|->)\s*(\w+)").expect("this pattern is valid"));
    let pragmas = tokens.directives.iter().filter(|directive| directive.text.starts_with("#pragma omp"));
    pragmas.flat_map(|pragma| NAME.captures_iter(pragma.text)).filter_map(|found| Some(found.get(1)?.as_str()))
}

/// Whether a declaration at namespace scope may add code or data to the object although nothing uses it.
pub fn is_emitted(tokens: &Tokens, declaration: &Declaration) -> bool {
    let has = |words| declaration.has_specifier(tokens, words);
    match declaration.entity {
        Entity::Unknown => true,
        _ if declaration.is_instantiation() => !has(&["extern"]),
        _ if declaration.is_template() => false,
        // A method that is defined outside its class may have been declared inline there.
        Entity::Function => {
            let is_external = !declaration.body.is_empty() && !has(INLINE) && declaration.qualifiers.is_empty();
            is_external || is_marked(tokens, declaration)
        }
        Entity::Variable => {
            let is_only_declared = has(&["extern"]) && tokens.text(declaration.declarator.end) == ";";
            // nvcc's code for the host names each variable of the GPU.
            let is_on_gpu = has_attribute(tokens, declaration, &["device"]);
            is_marked(tokens, declaration) || is_on_gpu || !(is_only_declared || has(&["constexpr"]))
        }
        Entity::Class => declaration.members.iter().any(|member| match member.entity {
            Entity::Variable => member.has_specifier(tokens, &["inline"]) && is_emitted(tokens, member),
            Entity::Class => is_emitted(tokens, member),
            _ => is_marked(tokens, member),
        }),
        _ => false,
    }
}

/// Whether it has an attribute that makes the compiler emit it.
pub fn is_marked(tokens: &Tokens, declaration: &Declaration) -> bool {
    !declaration.is_template() && has_attribute(tokens, declaration, EMITTING_ATTRIBUTES)
}

fn has_attribute(tokens: &Tokens, declaration: &Declaration, names: &[&str]) -> bool {
    let is_list = |open: &usize| tokens.before(*open, 1).starts_with("__attribute") || tokens.text(*open) == "[";
    let lists = tokens.outermost_in(declaration.tokens.start..declaration.head_end()).filter(is_list);
    lists
        .flat_map(|open| open..tokens.after(open))
        .any(|position| names.contains(&tokens.text(position).trim_matches('_')))
}
