//! The JSON text of one call's arguments. Servers send it in pieces, and some send it again, or all of it so far.

use serde::de::IgnoredAny;
use serde_json::{Deserializer, Map, Value};

const EMPTY: &str = "{}";

#[derive(Debug, Default)]
pub(super) struct Arguments {
    /// Every piece, joined.
    text: String,
    /// Where a piece began with `{`, and so may have begun the arguments again.
    openings: Vec<usize>,
    /// The text came whole, and gives way to pieces.
    is_whole: bool,
}

impl Arguments {
    /// Adds a piece, and returns how many bytes were new.
    pub(super) fn push(&mut self, piece: &str) -> usize {
        if self.is_whole && !piece.is_empty() {
            *self = Self::default();
        }
        if piece.starts_with('{') {
            self.openings.push(self.text.len());
        }
        self.text.push_str(piece);
        piece.len()
    }

    /// Takes the whole text, unless it is a blank in place of what has come. Returns how many bytes were new.
    pub(super) fn replace(&mut self, whole: &str) -> usize {
        let before = self.text.len();
        if !whole.is_empty() && (before == 0 || whole != EMPTY) {
            *self = Self { text: whole.into(), openings: Vec::new(), is_whole: true };
        }
        self.text.len().saturating_sub(before)
    }

    /// The part of `piece` that has not come before, for a preview. `is_whole` says that it is all of the text.
    pub(super) fn new_in<'p>(&self, piece: &'p str, is_whole: bool) -> &'p str {
        let latest = self.openings.last().and_then(|at| self.text.get(*at..));
        let after_repeat = piece.strip_prefix(&self.text).or_else(|| piece.strip_prefix(latest?));
        match after_repeat {
            // Some servers open every call with this, whatever follows.
            _ if piece == EMPTY && self.text.is_empty() => "",
            _ if self.text == EMPTY => {
                if piece == EMPTY {
                    ""
                } else {
                    piece
                }
            }
            Some(rest) if is_whole || piece.starts_with('{') => rest,
            _ if is_whole => "",
            _ => piece,
        }
    }

    /// Whether `piece` opens an object just where one has closed.
    pub(super) fn is_closed_before(&self, piece: &str) -> bool {
        self.text.ends_with('}') && piece.starts_with('{')
    }

    /// Whether `piece` holds again all that has come, or the last piece that opened an object.
    pub(super) fn is_repeated_by(&self, piece: &str) -> bool {
        let latest = self.openings.last().and_then(|at| self.text.get(*at..));
        piece.starts_with(&self.text) || latest.is_some_and(|latest| piece.starts_with(latest))
    }

    /// Whether `piece` follows a bare `{}`, or begins the same text again.
    pub(super) fn is_restarted_by(&self, piece: &str) -> bool {
        self.text == EMPTY || self.text.starts_with(piece)
    }

    /// The arguments, as a string if they are whole but not JSON. `None` if they are cut off.
    pub(super) fn into_value(self) -> Option<Value> {
        self.parse().or_else(|| (!is_cut_off(self.since_last_restart())).then(|| self.text.into()))
    }

    /// The pieces as they join; failing that, the one value that they repeat.
    fn parse(&self) -> Option<Value> {
        match self.text.trim() {
            "" | "null" => Some(Map::new().into()),
            text => (serde_json::from_str(text).ok())
                .or_else(|| repeated_value(text))
                .or_else(|| repeated_value(self.since_last_restart())),
        }
    }

    /// The text without the beginnings that a later piece sent again.
    fn since_last_restart(&self) -> &str {
        let mut start = 0;
        for &at in &self.openings {
            if let (Some(earlier), Some(rest)) = (self.text.get(start..at), self.text.get(at..))
                && (earlier == EMPTY || rest.starts_with(earlier))
            {
                start = at;
            }
        }
        self.text.get(start..).unwrap_or_default()
    }
}

/// Whether `text` ends inside a value. Past a slip in the syntax, only an object that never closes shows that.
fn is_cut_off(text: &str) -> bool {
    let fault = Deserializer::from_str(text).into_iter::<IgnoredAny>().find_map(Result::err);
    fault.is_some_and(|fault| fault.is_eof()) || text.trim_start().starts_with('{') && !text.contains('}')
}

/// The object that `text` repeats, among any empty ones. `None` if one is cut off, or if two differ.
fn repeated_value(text: &str) -> Option<Value> {
    let mut meant = Map::new();
    for object in Deserializer::from_str(text).into_iter::<Map<String, Value>>() {
        match object.ok()? {
            object if meant.is_empty() => meant = object,
            object if object.is_empty() || object == meant => {}
            _ => return None,
        }
    }
    Some(meant.into())
}
