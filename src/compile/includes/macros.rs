//! Tells whether `__has_include` may be asked for a name that a macro puts together, and so for any file.
//!
//! Libraries wrap the operator in macros of their own. So the name may be built in one file and passed on in another.

use rustc_hash::{FxHashMap, FxHashSet};

const OPERATORS: [&str; 2] = ["__has_include", "__has_include_next"];

/// How one file's conditions and macros call the operator, and each macro.
#[derive(Default)]
pub struct Calls {
    of_operator: Uses,
    of_macros: FxHashMap<String, Uses>,
}

#[derive(Default)]
struct Uses {
    /// Whether some operand is neither spelt out nor passed on whole.
    has_built_operand: bool,
    /// The macros that pass their own operand on to this one.
    wrappers: Vec<String>,
}

impl Calls {
    /// `directive` is an `if`, `elif` or `define`, without its `#`.
    pub fn add(&mut self, directive: &str) {
        let directive = directive.replace('\\', "");
        let (name, parameters, body) = definition(&directive).unwrap_or(("", Vec::new(), &directive));
        // A macro that is only another name for a macro passes everything on.
        if let Some(original) = body.split('/').next().map(str::trim).filter(|text| is_identifier(text)) {
            self.uses(original).wrappers.push(name.to_owned());
        }
        for (callee, operand) in calls(body) {
            if parameters.contains(&operand) {
                self.uses(callee).wrappers.push(name.to_owned());
            } else if !is_spelt_out(operand, &parameters) {
                self.uses(callee).has_built_operand = true;
            }
        }
    }

    fn uses(&mut self, name: &str) -> &mut Uses {
        if OPERATORS.contains(&name) {
            &mut self.of_operator
        } else {
            self.of_macros.entry(name.to_owned()).or_default()
        }
    }
}

/// Follows the operator's wrappers through all the files of a compile.
pub fn build_names<'a>(files: &(impl Iterator<Item = &'a Calls> + Clone)) -> bool {
    let mut pending: Vec<_> = files.clone().map(|calls| &calls.of_operator).collect();
    let mut seen = FxHashSet::default();
    while let Some(uses) = pending.pop() {
        if uses.has_built_operand {
            return true;
        }
        for wrapper in uses.wrappers.iter().filter(|wrapper| seen.insert(*wrapper)) {
            pending.extend(files.clone().filter_map(|calls| calls.of_macros.get(wrapper)));
        }
    }
    false
}

/// A macro's name, parameters and body.
fn definition(directive: &str) -> Option<(&str, Vec<&str>, &str)> {
    let text = directive.strip_prefix("define")?.trim_start();
    let (name, rest) = text.split_at(text.find(is_boundary).unwrap_or(text.len()));
    let Some((list, body)) = rest.strip_prefix('(').and_then(|rest| rest.split_once(')')) else {
        return Some((name, Vec::new(), rest));
    };
    Some((name, identifiers(list).chain(["__VA_ARGS__"]).collect(), body))
}

/// Each name that is called, with the text up to the next closing parenthesis.
fn calls(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.match_indices('(').filter_map(|(start, _)| {
        let callee = text[..start].trim_end().rsplit(is_boundary).next().filter(|callee| !callee.is_empty())?;
        Some((callee, text[start + 1..].split(')').next()?.trim()))
    })
}

/// The preprocessor replaces a parameter between angle brackets, but not between quotes.
fn is_spelt_out(operand: &str, parameters: &[&str]) -> bool {
    let between = |open, close| operand.strip_prefix(open)?.strip_suffix(close).filter(|name| !name.contains(','));
    between('"', '"').is_some()
        || between('<', '>').is_some_and(|name| identifiers(name).all(|word| !parameters.contains(&word)))
}

fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    text.split(is_boundary).filter(|word| !word.is_empty())
}

fn is_identifier(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit()) && !text.contains(is_boundary)
}

fn is_boundary(character: char) -> bool {
    !character.is_ascii_alphanumeric() && character != '_'
}

#[cfg(test)]
mod tests {
    use super::super::contents::Contents;
    use super::*;

    #[test]
    fn a_name_is_built_unless_it_is_spelt_out_or_passed_on() {
        let wrapper = "#define HAS(x) __has_include(x)";
        let cases: [(&[&str], bool); 16] = [
            (&["#if defined(__has_include) && __has_include (<a.h>)"], false),
            (&["#define HAS_A __has_include_next(\"a.h\")"], false),
            (&["#define __has_include(...) 0"], false),
            (&["#define A_AND(x) (__has_include(<a.h>) && x)"], false),
            (&[wrapper, "#if HAS(<a.h>) && OTHER(NAME(a))"], false),
            (&[wrapper, "#define A(x) B(x) || HAS(x)", "#define B(x) A(x)"], false),
            (&["#define HAS(x) __has_include(<x.h>)"], true),
            (&["#define HAS(x) \\\n __has_include(#x)"], true),
            (&["#elif __has_include(<a.h>) || __has_include(NAME(a))"], true),
            (&["#if __has_include(NAME)"], true),
            (&["#define HAS_A(x) __has_include(NAME)"], true),
            (&[wrapper, "#if HAS(NAME(a))"], true),
            (&["#define HAS_NAMED(x) HAS(<x.h>)", wrapper], true),
            (&[wrapper, "#define ANY(...) HAS( \\\r\n __VA_ARGS__)", "#if ANY(<a.h>)"], false),
            (&[wrapper, "#define ANY(...) HAS(__VA_ARGS__)", "#if ANY(NAME(a))"], true),
            (&["#define HAS __has_include // Shorter.", "#if!HAS(NAME(a))"], true),
        ];
        for (texts, is_built) in cases {
            let files: Vec<_> = texts.iter().map(|text| Contents::of(text.as_bytes()).calls).collect();
            assert_eq!(build_names(&files.iter()), is_built, "{texts:?}");
        }
    }
}
