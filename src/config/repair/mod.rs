//! Rewrites legacy spellings in a configuration's text.
//!
//! A rule reads the parsed document and asks for edits. Each edit is made twice: in the text, and in the document.
//! The new text is kept only if it parses to the new document.

mod edit;
mod rules;
mod splice;
mod spots;

use std::fmt;

pub use self::edit::Change;
use self::edit::Edit;
use super::{
    ConfigError, Format, Loader, Warning,
    node::{Kind, Node},
};

/// A configuration's text without its legacy spellings. See [`Config::repair`](super::Config::repair).
#[derive(Clone)]
pub struct Repair {
    text: String,
    changes: Vec<Change>,
    left: Vec<Warning>,
}

impl Repair {
    /// The repaired text. It is the text that was given if there are no changes.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// What was changed.
    pub fn changes(&self) -> &[Change] {
        &self.changes
    }

    /// The changes that are left to the operator, because they could not be made without changing something else.
    pub fn left(&self) -> &[Warning] {
        &self.left
    }
}

/// The text holds secrets, so it is not shown.
impl fmt::Debug for Repair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Repair").field("changes", &self.changes).field("left", &self.left).finish_non_exhaustive()
    }
}

impl Loader {
    /// As [`Config::repair`](super::Config::repair).
    pub fn repair(&self, text: &str, format: Format) -> Result<Repair, ConfigError> {
        let (mark, text) = text.strip_prefix('\u{feff}').map_or(("", text), |rest| ("\u{feff}", rest));
        let mut document = self.parse_node(text, format, None, 0)?;
        let mut repair = Repair { text: text.to_owned(), changes: Vec::new(), left: Vec::new() };
        for rule in rules::ALL {
            let (edits, wanted) = rule(&document);
            if edits.is_empty() {
                continue;
            }
            let mut intended = document.clone();
            let is_possible = edits.iter().all(|edit| edit.apply(&mut intended).is_some());
            let additions = edit::additions(&intended, wanted);
            let is_possible = is_possible && additions.iter().all(|edit| edit.apply(&mut intended).is_some());
            let edited = |text: &str, edits| splice::edited(text, format == Format::Yaml, edits);
            let is_intended = |text: &String| {
                is_possible && self.parse_node(text, format, None, 0).is_ok_and(|it| says_the_same(&it, &intended))
            };
            let changes = edits.iter().chain(&additions).map(Edit::change);
            if let Some(text) = edited(&repair.text, &edits).and_then(|it| edited(&it, &additions)).filter(is_intended)
            {
                (repair.text, document) = (text, intended);
                repair.changes.extend(changes);
            } else {
                repair.left.extend(changes.map(|Change { path, description }| {
                    let message = "left as it is: a YAML anchor, a repeated key or an unusual spelling is in the way";
                    Warning::new(path, message, format!("make the change yourself ({description})"))
                }));
            }
        }
        repair.text.insert_str(0, mark);
        Ok(repair)
    }
}

/// Equality, except that a YAML mapping which has lost its last key reads as null.
fn says_the_same(parsed: &Node, intended: &Node) -> bool {
    match (&parsed.kind, &intended.kind) {
        (Kind::Null, Kind::Object(fields)) => fields.is_empty(),
        (Kind::Object(parsed), Kind::Object(intended)) => {
            let is_there = |(key, node)| parsed.get::<String>(key).is_some_and(|parsed| says_the_same(parsed, node));
            parsed.len() == intended.len() && intended.iter().all(is_there)
        }
        (Kind::List(parsed), Kind::List(intended)) => {
            parsed.len() == intended.len() && parsed.iter().zip(intended).all(|(a, b)| says_the_same(a, b))
        }
        (parsed, intended) => parsed == intended,
    }
}
