//! Reads the raw types out of a [`Node`].
//!
//! A deserializer of our own sees each struct's field names and each value's path. So this one place expands
//! `${NAME}`, nests dotted keys, treats null as unset, spots misspelt keys, and words errors without quoting values.

use std::{fmt, mem, sync::Arc, vec};

use serde::{
    de::{self, DeserializeOwned, DeserializeSeed, Deserializer, IntoDeserializer, Visitor},
    forward_to_deserialize_any,
};

use super::{
    ConfigError,
    loading::Loading,
    node::{Fields, Kind, Node, Origin},
    report::{child, nearest},
};

/// The newtype whose text is handed over unexpanded.
const TEMPLATE: &str = "Template";
/// The enum whose variant follows from the shape of the value.
const TEXT_OR: &str = "TextOr";
/// The newtype whose value is left unread.
const ASIDE: &str = "Aside";
/// The newtype that may be negative.
const PRICE: &str = "Price";

pub(super) fn read<T: DeserializeOwned>(node: Node, path: &str, loading: &mut Loading) -> Result<T, ConfigError> {
    Reader { node, path: path.to_owned(), loading }.read(std::marker::PhantomData).map_err(|error| error.0)
}

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
struct Error(#[from] ConfigError);

impl de::Error for Error {
    fn custom<T: fmt::Display>(cause: T) -> Self {
        Self(ConfigError::new(cause.to_string()))
    }

    fn unknown_field(key: &str, known: &'static [&'static str]) -> Self {
        match nearest(key, known.iter().copied()) {
            Some(meant) => Self::custom(format_args!("unknown key; did you mean `{meant}`?")),
            None => Self::custom(format_args!("unknown key; expected one of {}", known.join(", "))),
        }
    }

    fn unknown_variant(word: &str, known: &'static [&'static str]) -> Self {
        // Anything longer than a word may be a key that was pasted into the wrong place.
        let is_word = word.len() <= 16 && word.chars().all(|c| c.is_ascii_alphabetic() || c == '-' || c == '_');
        let found = if is_word { format!(", found `{word}`") } else { String::new() };
        Self::custom(format_args!("expected one of {}{found}", known.join(", ")))
    }

    fn missing_field(key: &'static str) -> Self {
        Self::custom(format_args!("`{key}` is missing"))
    }
}

struct Reader<'a> {
    node: Node,
    path: String,
    loading: &'a mut Loading,
}

impl Reader<'_> {
    fn read<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        let (path, origin) = (self.path.clone(), self.node.origin.clone());
        seed.deserialize(self).map_err(|error| locate(error, &path, origin.as_ref()))
    }

    fn mismatch(&self, expected: &str) -> Error {
        de::Error::custom(format_args!("expected {expected}, found {}", self.node.kind.describe()))
    }

    fn is_yaml(&self) -> bool {
        self.node.origin.as_ref().is_some_and(|origin| origin.is_yaml)
    }

    fn template(&mut self) -> Result<String, Error> {
        let is_yaml = self.is_yaml();
        match &mut self.node.kind {
            Kind::Text(text) => Ok(mem::take(text)),
            Kind::Number(number) if is_yaml && !number.is_f64() => Ok(number.to_string()),
            Kind::Bool(value) if is_yaml => Ok(value.to_string()),
            Kind::Number(_) | Kind::Bool(_) => Err(self.mismatch("text in quotes")),
            _ => Err(self.mismatch("text")),
        }
    }

    fn text(&mut self) -> Result<String, Error> {
        let template = self.template()?;
        let expansion = self.loading.expand(&template)?;
        // A request would be refused for such a param.
        if let Some(name) = expansion.unset
            && !(self.path.contains(".params.") && self.loading.confine_unset(&name, &self.path))
        {
            let message = format!("{name} is not set, so `${{{name}}}` stays as it is");
            self.loading.findings.warn(&self.path, message, format!("set {name}"));
        }
        Ok(expansion.text)
    }

    /// A variable is always text, so `"${RETRIES}"` may stand for a number or a switch.
    fn variable(&mut self) -> Result<Option<String>, Error> {
        let Kind::Text(template) = &self.node.kind else { return Ok(None) };
        let expansion = self.loading.expand(template)?;
        match expansion.unset {
            // The model is disabled, so any value will do that is both a number and a switch.
            Some(name) if self.loading.confine_unset(&name, &self.path) => Ok(Some("1".into())),
            Some(name) => Err(de::Error::custom(format_args!("{name} is not set"))),
            None => Ok((!expansion.used.is_empty()).then(|| expansion.text.trim().to_owned())),
        }
    }

    fn amount(&mut self) -> Result<Option<f64>, Error> {
        let number = match &self.node.kind {
            Kind::Number(number) => number.as_f64(),
            Kind::Text(text) if !text.contains("${") => text.trim().parse().ok().filter(|it: &f64| it.is_finite()),
            _ => self.variable()?.and_then(|text| text.parse().ok()),
        };
        Ok(number.filter(|number| *number >= 0.0))
    }

    /// Casts from this saturate, so an absurdly large count is the largest one.
    fn count(&mut self) -> Result<f64, Error> {
        self.amount()?
            .filter(|number| number.fract() == 0.0)
            .ok_or_else(|| self.mismatch("a whole number of 0 or more"))
    }

    fn visit_fields<'de, V: Visitor<'de>>(self, known: &'static [&'static str], visitor: V) -> Result<V::Value, Error> {
        let Kind::Object(fields) = self.node.kind else { return Err(self.mismatch("an object")) };
        let mut fields = nest_dotted_keys(*fields, known);
        fields.retain(|_, node| !node.is_null());
        visitor.visit_map(Entries::new(fields, known, self.path, self.loading))
    }
}

fn locate(error: Error, path: &str, origin: Option<&Arc<Origin>>) -> Error {
    Error(error.0.at(path).in_file(origin.and_then(|origin| origin.file.as_deref())))
}

/// Turns `"embeddedHarness.fallback": x` into `embeddedHarness: {fallback: x}`.
fn nest_dotted_keys(fields: Fields, known: &[&str]) -> Fields {
    let is_dotted = |key: &str| key.split_once('.').is_some_and(|(head, _)| known.contains(&head));
    if !fields.keys().any(|key| is_dotted(key)) {
        return fields;
    }
    let (dotted, plain): (Fields, Fields) = fields.into_iter().partition(|(key, _)| is_dotted(key));
    let mut object = Node::from(Kind::Object(Box::new(plain)));
    for (key, node) in dotted {
        object.entry(key.splitn(8, '.')).merge(node);
    }
    mem::take(object.fields())
}

impl<'de> Deserializer<'de> for Reader<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Error> {
        match self.node.kind {
            Kind::Null => visitor.visit_unit(),
            Kind::Tagged => Err(self.mismatch("a plain value")),
            Kind::Bool(value) => visitor.visit_bool(value),
            Kind::Number(number) => number.deserialize_any(visitor).map_err(de::Error::custom),
            // Most plugins in a shared file are the host's, and so are their variables.
            Kind::Text(text) if self.path.starts_with("plugins.") => {
                visitor.visit_string(self.loading.expand(&text)?.text)
            }
            Kind::Text(_) => visitor.visit_string(self.text()?),
            Kind::List(items) => {
                let items = items.into_iter().enumerate();
                visitor.visit_seq(Items { items, keeps_nulls: true, parent: self.path, loading: self.loading })
            }
            Kind::Object(fields) => visitor.visit_map(Entries::new(*fields, &[], self.path, self.loading)),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Error> {
        let word = match (self.variable()?, &self.node.kind) {
            (_, Kind::Bool(value)) => return visitor.visit_bool(*value),
            (Some(value), _) => value,
            (None, Kind::Text(word)) if self.is_yaml() => word.clone(),
            _ => String::new(),
        };
        match word.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => visitor.visit_bool(true),
            "false" | "no" | "off" | "0" => visitor.visit_bool(false),
            _ => Err(self.mismatch("true or false")),
        }
    }

    fn deserialize_u32<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_u32(self.count()? as u32)
    }

    fn deserialize_u64<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_u64(self.count()? as u64)
    }

    fn deserialize_f64<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_f64(self.amount()?.ok_or_else(|| self.mismatch("a number of 0 or more"))?)
    }

    fn deserialize_string<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_string(self.text()?)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(mut self, name: &str, visitor: V) -> Result<V::Value, Error> {
        match name {
            TEMPLATE => visitor.visit_newtype_struct(self.template()?.into_deserializer()),
            ASIDE => {
                let place = self.loading.set_aside.len();
                self.loading.set_aside.push(self.node);
                visitor.visit_newtype_struct(place.into_deserializer())
            }
            // Catalogues write a negative price for a router, whose price varies.
            PRICE if matches!(&self.node.kind, Kind::Number(price) if price.as_f64() < Some(0.0)) => {
                visitor.visit_newtype_struct(().into_deserializer())
            }
            _ => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let Kind::List(items) = self.node.kind else { return Err(self.mismatch("a list")) };
        let items = items.into_iter().enumerate();
        visitor.visit_seq(Items { items, keeps_nulls: false, parent: self.path, loading: self.loading })
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.visit_fields(&[], visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &str,
        known: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.visit_fields(known, visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(mut self, name: &str, words: &[&str], visitor: V) -> Result<V::Value, Error> {
        if name != TEXT_OR {
            if let (Kind::Text(template), Some(any)) = (&self.node.kind, words.first())
                && let Some(name) = self.loading.expand(template)?.unset
                && self.loading.confine_unset(&name, &self.path)
            {
                return visitor.visit_enum((*any).into_deserializer());
            }
            return visitor.visit_enum(self.text()?.trim().to_ascii_lowercase().into_deserializer());
        }
        let variant = match &self.node.kind {
            Kind::Object(_) => "Object",
            Kind::List(_) => return Err(self.mismatch("text or an object")),
            _ => "Text",
        };
        visitor.visit_enum(de::value::MapAccessDeserializer::new(Variant(variant, Some(self))))
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 f32 char str bytes byte_buf unit unit_struct tuple tuple_struct identifier
    }
}

struct Entries<'a> {
    fields: indexmap::map::IntoIter<String, Node>,
    /// The keys of the struct that is being read; none for a map.
    known: &'static [&'static str],
    next: (String, Node),
    parent: String,
    loading: &'a mut Loading,
}

impl<'a> Entries<'a> {
    fn new(fields: Fields, known: &'static [&'static str], parent: String, loading: &'a mut Loading) -> Self {
        Self { fields: fields.into_iter(), known, next: Default::default(), parent, loading }
    }
}

impl<'de> de::MapAccess<'de> for Entries<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        let Some((key, node)) = self.fields.next() else { return Ok(None) };
        let Self { parent, known, loading, .. } = self;
        let is_unknown = !known.is_empty() && !known.contains(&key.as_str());
        // A slip such as `apiKey=sk-...` makes the secret a part of the key.
        let name = if is_unknown { key.split([':', '=']).next().unwrap_or_default() } else { &key };
        let path = child(parent, name);
        let read = match key.as_str() {
            "$include" => Err(de::Error::custom("only a configuration that is loaded from a file can include others")),
            key => seed.deserialize(key.into_deserializer()),
        };
        let read = read.map_err(|error| locate(error, &path, node.origin.as_ref()))?;
        if is_unknown {
            match nearest(name, known.iter().copied()) {
                Some(meant) => loading.findings.misspelt(&path, meant),
                None if parent.is_empty() => {}
                None => loading.findings.unused_keys.push(path.clone()),
            }
        }
        self.next = (path, node);
        Ok(Some(read))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let (path, node) = mem::take(&mut self.next);
        Reader { node, path, loading: self.loading }.read(seed)
    }
}

struct Items<'a> {
    items: std::iter::Enumerate<vec::IntoIter<Node>>,
    keeps_nulls: bool,
    parent: String,
    loading: &'a mut Loading,
}

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        for (index, node) in &mut self.items {
            let path = format!("{}[{index}]", self.parent);
            if self.keeps_nulls || !node.is_null() {
                return Reader { node, path, loading: self.loading }.read(seed).map(Some);
            }
            self.loading.null_items.extend(self.parent.ends_with(".models").then_some(path));
        }
        Ok(None)
    }
}

/// Presents a value as `{variant: value}`, which is how serde expects an enum.
struct Variant<'a>(&'static str, Option<Reader<'a>>);

impl<'de> de::MapAccess<'de> for Variant<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.1.as_ref().map(|_| seed.deserialize(self.0.into_deserializer())).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self.1.take().ok_or_else(|| <Error as de::Error>::custom("the value was read twice"))?)
    }
}
