//! Fills `{{ variables }}` into a profile's values.

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, UndefinedBehavior};

use super::node::Node;
use crate::error::{Error, Result};
use crate::model::env::{self, Variables};
use crate::model::shell;

pub struct Templates {
    plain: Environment<'static>,
    quoting: Environment<'static>,
    variables: Variables,
}

impl Templates {
    /// Reads `[vars]`, where a value may use other variables. What `--set` gives is taken as it is.
    pub fn new(table: Option<&Node>, settings: &Variables) -> Result<Self> {
        let fields = table.map(Node::fields).transpose()?.unwrap_or_default();
        let names = || fields.iter().map(|field| &field.key);
        if let Some(unknown) = settings.keys().find(|name| !names().any(|known| known == *name)) {
            return Err(Error::input(format!("--set names `{unknown}`, which is no variable of this profile"))
                .suggest(unknown, names()));
        }

        let mut templates = Self::with(settings.clone());
        let mut open: Vec<_> = fields.iter().filter(|field| !settings.contains_key(&field.key)).collect();
        while let Some(first) = open.first() {
            let waits =
                |node: &Node| templates.used_by(node).iter().any(|name| open.iter().any(|field| field.key == *name));
            let Some(ready) = open.iter().position(|field| !waits(&field.node)) else {
                return Err(first
                    .node
                    .error("these variables use each other in a circle")
                    .help("give one of them a plain value"));
            };
            let field = open.remove(ready);
            let value = templates.text(&field.node)?;
            templates.variables.insert(field.key.clone(), value);
        }
        Ok(templates)
    }

    fn with(variables: Variables) -> Self {
        let mut plain = Environment::new();
        plain.set_undefined_behavior(UndefinedBehavior::Strict);
        // The usual comment mark would take bash's `${#list[@]}` for the start of a comment.
        let syntax = SyntaxConfig::builder().keep_trailing_newline(true).comment_delimiters("{##", "##}").build();
        plain.set_syntax(syntax.expect("these delimiters are valid"));
        let mut quoting = plain.clone();
        quoting.set_formatter(|out, _, value| Ok(out.write_str(&shell::quote(value.to_string()))?));
        Self { plain, quoting, variables }
    }

    pub fn text(&self, node: &Node) -> Result<String> {
        self.render(&self.plain, node)
    }

    /// Shell code, in which each variable becomes one literal word.
    pub fn shell(&self, node: &Node) -> Result<String> {
        self.render(&self.quoting, node)
    }

    pub fn flag(&self, node: &Node) -> Result<bool> {
        node.choice(&self.text(node)?, "true or false", &[("true", true), ("false", false)])
    }

    pub fn list(&self, node: Option<&Node>) -> Result<Vec<String>> {
        node.map_or(&[][..], Node::items).iter().map(|item| self.text(item)).collect()
    }

    /// A table of environment variables.
    pub fn env(&self, table: Option<&Node>) -> Result<Variables> {
        let mut variables = Variables::new();
        for field in table.map(Node::fields).transpose()?.unwrap_or_default() {
            if !env::is_name(&field.key) {
                return Err(Error::input(format!("`{}` cannot name an environment variable", field.key))
                    .at(&field.place)
                    .help("use letters, digits and underscores"));
            }
            variables.insert(field.key.clone(), self.text(&field.node)?);
        }
        Ok(variables)
    }

    fn used_by(&self, node: &Node) -> Vec<String> {
        let template = node.text().ok().and_then(|text| self.plain.template_from_str(text).ok());
        template.map(|template| template.undeclared_variables(false).into_iter().collect()).unwrap_or_default()
    }

    fn render(&self, engine: &Environment<'static>, node: &Node) -> Result<String> {
        engine.render_str(node.text()?, self.variables.clone()).map_err(|error| {
            match self.used_by(node).into_iter().filter(|name| !self.variables.contains_key(name)).min() {
                Some(name) if self.variables.is_empty() => {
                    node.error(format!("unknown variable `{name}`")).help("define it in [vars]")
                }
                Some(name) => node.error(format!("unknown variable `{name}`")).suggest(&name, self.variables.keys()),
                None => node
                    .error(format!(
                        "cannot fill in this value: {}",
                        error.detail().map_or_else(|| error.kind().to_string(), str::to_owned)
                    ))
                    .help("write a variable as {{ name }}, and literal braces between {% raw %} and {% endraw %}"),
            }
        })
    }
}
