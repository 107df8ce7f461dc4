//! Edits, and what they do to the parsed document.

use std::{fmt, rc::Rc};

use serde::Serialize;
use serde_json::Value;

use crate::config::{
    node::{Kind, Node},
    report::{abridged, child},
};

/// One change of a [`Repair`](super::Repair).
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Change {
    pub(super) path: String,
    pub(super) description: String,
}

impl Change {
    /// The key that was changed.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// What was done to it.
    pub fn description(&self) -> &str {
        &self.description
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.path, self.description)
    }
}

/// A value of the document, and the way to it.
#[derive(Clone)]
pub(super) struct Place<'a> {
    node: &'a Node,
    /// Keys, and list indexes in decimal.
    steps: Vec<Rc<str>>,
    path: String,
}

pub(super) struct Edit {
    pub(super) steps: Vec<Rc<str>>,
    path: String,
    pub(super) action: Action,
}

pub(super) enum Action {
    /// Replaces the first occurrence in the value.
    Respell {
        from: String,
        to: String,
    },
    /// Replaces the first occurrence in the key. Edits to what is under the key must come first.
    Rename {
        from: String,
        to: String,
    },
    Remove,
    /// Adds keys to an object, or to a null that stands for an empty one.
    Add(Node),
}

impl<'a> Place<'a> {
    pub(super) fn root(node: &'a Node) -> Self {
        Self { node, steps: Vec::new(), path: String::new() }
    }

    pub(super) fn get(&self, key: &str) -> Option<Self> {
        let Kind::Object(fields) = &self.node.kind else { return None };
        Some(self.inner(fields.get(key)?, key, child(&self.path, key)))
    }

    pub(super) fn at(&self, keys: &[&str]) -> Option<Self> {
        keys.iter().try_fold(self.clone(), |place, key| place.get(key))
    }

    /// An object's values, or a list's.
    pub(super) fn children(&self) -> Vec<Self> {
        match &self.node.kind {
            Kind::Object(fields) => fields.keys().filter_map(|key| self.get(key)).collect(),
            Kind::List(items) => {
                let item = |(at, node): (usize, _)| self.inner(node, &at.to_string(), format!("{}[{at}]", self.path));
                items.iter().enumerate().map(item).collect()
            }
            _ => Vec::new(),
        }
    }

    pub(super) fn children_at(&self, keys: &[&str]) -> Vec<Self> {
        self.at(keys).map(|place| place.children()).unwrap_or_default()
    }

    fn inner(&self, node: &'a Node, step: &str, path: String) -> Self {
        Self { node, steps: [self.steps.as_slice(), &[step.into()]].concat(), path }
    }

    pub(super) fn key(&self) -> &str {
        self.steps.last().map_or("", |step| step)
    }

    pub(super) fn text(&self) -> Option<&'a str> {
        match &self.node.kind {
            Kind::Text(text) => Some(text),
            _ => None,
        }
    }

    pub(super) fn edit(&self, action: Action) -> Edit {
        Edit { steps: self.steps.clone(), path: self.path.clone(), action }
    }

    pub(super) fn respell(&self, from: &str, to: &str) -> Edit {
        self.edit(Action::Respell { from: from.into(), to: to.into() })
    }

    pub(super) fn rename(&self, from: &str, to: &str) -> Edit {
        self.edit(Action::Rename { from: from.into(), to: to.into() })
    }
}

impl Edit {
    pub(super) fn apply(&self, document: &mut Node) -> Option<()> {
        let (key, parents) = self.steps.split_last()?;
        let parent = parents.iter().try_fold(document, |node, step| inside(node, step))?;
        match &self.action {
            Action::Respell { from, to } => {
                let Kind::Text(text) = &mut inside(parent, key)?.kind else { return None };
                *text = text.replacen(from, to, 1);
            }
            Action::Rename { from, to } => {
                let node = parent.fields().swap_remove(&**key)?;
                parent.fields().insert(key.replacen(from, to, 1), node).is_none().then_some(())?;
            }
            Action::Remove => drop(parent.fields().swap_remove(&**key)?),
            Action::Add(fields) => inside(parent, key)?.merge(fields.clone()),
        }
        Some(())
    }

    pub(super) fn change(&self) -> Change {
        let description = match &self.action {
            Action::Respell { from, to } | Action::Rename { from, to } => {
                format!("`{}` becomes `{}`", abridged(from), abridged(to))
            }
            Action::Remove => "this ignored key goes".into(),
            Action::Add(fields) => format!("gains `{}`, which the legacy ref implied", members(fields)),
        };
        Change { path: self.path.clone(), description }
    }
}

/// An object's keys and values on one line, as JSON, JSON5 and YAML all read them between braces.
pub(super) fn members(node: &Node) -> String {
    let Kind::Object(fields) = &node.kind else { return String::new() };
    let member = |(key, node): (&String, &Node)| match &node.kind {
        Kind::Text(text) => format!("{}: {}", Value::from(&**key), Value::from(&**text)),
        _ => format!("{}: {{ {} }}", Value::from(&**key), members(node)),
    };
    fields.iter().map(member).collect::<Vec<_>>().join(", ")
}

fn inside<'a>(node: &'a mut Node, step: &str) -> Option<&'a mut Node> {
    match &mut node.kind {
        Kind::Object(fields) => fields.get_mut(step),
        Kind::List(items) => items.get_mut(step.parse::<usize>().ok()?),
        _ => None,
    }
}

/// The edits that add the keys of `wanted` which `document` lacks.
pub(super) fn additions(document: &Node, wanted: Node) -> Vec<Edit> {
    let mut edits = Vec::new();
    let mut pending = vec![(Place::root(document), wanted)];
    while let Some((place, wanted)) = pending.pop() {
        let (Kind::Object(fields), Kind::Object(_) | Kind::Null) = (wanted.kind, &place.node.kind) else { continue };
        let mut absent = Node::default();
        for (key, node) in *fields {
            match place.get(&key) {
                Some(inner) => pending.push((inner, node)),
                None => *absent.entry([key.as_str()]) = node,
            }
        }
        edits.extend((!absent.is_null()).then(|| place.edit(Action::Add(absent))));
    }
    edits
}
