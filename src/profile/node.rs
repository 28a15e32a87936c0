//! A profile as written: TOML values that remember their file and line.

use std::sync::Arc;

use camino::Utf8PathBuf;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::error::{Error, Place, Result};

/// A profile's file, which is also where its relative paths start.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum File {
    Builtin(String),
    Disk(Utf8PathBuf),
}

#[derive(Clone, Debug)]
pub struct Node {
    pub value: Value,
    pub place: Place,
    pub file: Arc<File>,
}

#[derive(Clone, Debug)]
pub enum Value {
    /// Numbers and booleans keep their spelling, so that `python = 3.10` never becomes 3.1.
    Text(String),
    List(Vec<Node>),
    Table(Vec<Field>),
}

#[derive(Clone, Debug)]
pub struct Field {
    pub key: String,
    pub place: Place,
    pub node: Node,
}

impl Node {
    pub fn parse(text: &str, file: File) -> Result<Self> {
        let name = match &file {
            File::Builtin(name) => format!("the built-in {name}"),
            File::Disk(path) => path.to_string(),
        };
        let place = Place { file: name.into(), text: text.into(), span: 0..0 };
        let root = Self { value: Value::Table(Vec::new()), place, file: Arc::new(file) };
        match DeTable::parse(text) {
            Ok(table) => Ok(Self { value: root.table_value(table.get_ref()), ..root }),
            Err(error) => Err(Error::input(format!("this is not TOML: {}", error.message()))
                .at(&Place { span: error.span().unwrap_or_default(), ..root.place })
                .help("a line is `key = \"text\"`, `key = [\"a\", \"b\"]` or `[table]`; `wheelkiln init` writes an example")),
        }
    }

    fn table_value(&self, table: &DeTable) -> Value {
        let mut fields: Vec<_> = table
            .iter()
            .map(|(key, value)| Field {
                key: key.get_ref().to_string(),
                place: Place { span: key.span(), ..self.place.clone() },
                node: self.child(value),
            })
            .collect();
        fields.sort_by_key(|field| field.place.span.start);
        Value::Table(fields)
    }

    fn child(&self, written: &Spanned<DeValue>) -> Self {
        let value = match written.get_ref() {
            DeValue::String(text) => Value::Text(text.to_string()),
            DeValue::Array(items) => Value::List(items.iter().map(|item| self.child(item)).collect()),
            DeValue::Table(table) => self.table_value(table),
            _ => Value::Text(self.place.text.get(written.span()).unwrap_or_default().to_owned()),
        };
        Self { value, place: Place { span: written.span(), ..self.place.clone() }, file: Arc::clone(&self.file) }
    }

    pub fn error(&self, message: impl Into<String>) -> Error {
        Error::input(message).at(&self.place)
    }

    pub fn text(&self) -> Result<&str> {
        match &self.value {
            Value::Text(text) if text.contains('\0') => {
                Err(self.error("a value cannot hold a NUL character").help("remove it"))
            }
            Value::Text(text) => Ok(text),
            _ => Err(self.error("expected a single value here").help("write it as \"text\"")),
        }
    }

    /// One of a few names, in any letter case.
    pub fn choice<T: Copy>(&self, text: &str, what: &str, names: &[(&str, T)]) -> Result<T> {
        let found = names.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
        found.map(|(_, value)| *value).ok_or_else(|| {
            self.error(format!("`{text}` is not {what}")).suggest(text, names.iter().map(|(name, _)| name))
        })
    }

    /// The items of a list. Anything else is a list of one.
    pub fn items(&self) -> &[Self] {
        match &self.value {
            Value::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    pub fn fields(&self) -> Result<&[Field]> {
        match &self.value {
            Value::Table(fields) => Ok(fields),
            _ => Err(self.error("expected a table here").help("write it as { key = \"value\" }")),
        }
    }

    /// Every text in the value, at any depth.
    pub fn texts(&self) -> Vec<&str> {
        match &self.value {
            Value::Text(text) => vec![text],
            Value::List(items) => items.iter().flat_map(Self::texts).collect(),
            Value::Table(fields) => fields.iter().flat_map(|field| field.node.texts()).collect(),
        }
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.fields().ok()?.iter().find(|field| field.key == key).map(|field| &field.node)
    }
}
