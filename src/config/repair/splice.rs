//! What edits do to the text. One that finds no place is passed over, and the caller's check then fails.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

use super::{
    edit::{Action, Edit, members},
    spots::{Spot, locate},
};
use crate::config::node::{Kind, Node};

type Splice = (Range<usize>, String);

/// The first group is a comment. The rest steps over JSON5's strings.
static JSON5_COMMENT: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"(//[^\r\n]*|/\*(?s:.*?)\*/)|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"#).ok());
static YAML_COMMENT: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\s(#[^\r\n]*)").ok());

struct Source<'a> {
    text: &'a str,
    is_yaml: bool,
    newline: &'static str,
}

pub(super) fn edited(text: &str, is_yaml: bool, edits: &[Edit]) -> Option<String> {
    let mut spots = edits.iter().map(|edit| (edit.steps.clone(), None)).collect();
    locate(text, is_yaml, &mut spots);
    let source = Source { text, is_yaml, newline: if text.contains("\r\n") { "\r\n" } else { "\n" } };
    let splices = |edit: &Edit| {
        let spot = spots.get(&edit.steps)?.as_ref()?;
        match &edit.action {
            Action::Respell { from, to } => Some(vec![source.replace(&spot.value, from, to)?]),
            Action::Rename { from, to } => Some(vec![source.replace(&spot.key, from, to)?]),
            Action::Remove => source.remove(spot),
            Action::Add(fields) => Some(vec![source.add(spot, fields)?]),
        }
    };
    let mut splices: Vec<_> = edits.iter().filter_map(splices).flatten().collect();
    splices.sort_by_key(|(range, _)| range.start);
    let (mut edited, mut done) = (String::new(), 0);
    for (range, replacement) in splices {
        edited.extend([text.get(done..range.start)?, &replacement]);
        done = range.end;
    }
    Some(edited + text.get(done..)?)
}

impl Source<'_> {
    fn replace(&self, span: &Range<usize>, from: &str, to: &str) -> Option<Splice> {
        let written = self.text.get(span.clone())?;
        // Some JSON writers escape every slash.
        let mut spellings = ["/", "\\/"].into_iter().map(|slash| (from.replace('/', slash), to.replace('/', slash)));
        let (from, to) = spellings.find(|(from, _)| written.contains(from))?;
        Some((span.clone(), written.replacen(&from, &to, 1)))
    }

    /// The comments inside the value take its place.
    fn remove(&self, spot: &Spot) -> Option<Vec<Splice>> {
        let (mut start, comma) = (spot.key.start, self.comma_at(spot.value.end));
        let end = comma.map_or(spot.value.end, |comma| comma + 1);
        let comment = if self.is_yaml { &YAML_COMMENT } else { &JSON5_COMMENT }.as_ref()?;
        let comments = comment.captures_iter(self.text.get(start..end)?).filter_map(|found| found.get(1));
        let mut kept: Vec<_> = comments.map(|comment| comment.as_str()).collect();
        let (before, after) = (self.text.get(..start)?.trim_end_matches([' ', '\t']), self.text.get(end..)?);
        let rest = after.trim_start_matches([' ', '\t']);
        let (mut end, ends_line) = (self.text.len() - rest.len(), rest.is_empty() || rest.starts_with(['\r', '\n']));
        if !kept.is_empty() {
            kept.extend((!ends_line).then_some(""));
        } else if ends_line {
            start = before.strip_suffix(self.newline).unwrap_or(before).len();
        } else if rest.starts_with('}') {
            (start, end) = (before.len(), self.text.len() - after.len());
        }
        let line_break = if kept.is_empty() { String::new() } else { self.line_break_at(spot.key.start)? };
        // Plain JSON has no comma after its last key.
        let last_comma = spot.previous.filter(|_| comma.is_none()).and_then(|end| self.comma_at(end));
        Some(
            last_comma
                .map(|at| (at..at + 1, String::new()))
                .into_iter()
                .chain([(start..end, kept.join(&line_break))])
                .collect(),
        )
    }

    /// The new keys come first in their object.
    fn add(&self, spot: &Spot, fields: &Node) -> Option<Splice> {
        let (written, added) = (self.text.get(spot.value.clone())?, members(fields));
        let opening = if written.starts_with('{') { spot.value.start + 1 } else { spot.key.end };
        let before_first = self.text.get(opening..spot.first_key.unwrap_or(self.text.len()))?;
        let line_end = before_first.find(['\r', '\n']).map(|length| opening + length);
        let (at, text) = match (written.starts_with('{'), spot.first_key, line_end) {
            _ if matches!(written, "null" | "~") => return Some((spot.value.clone(), format!("{{ {added} }}"))),
            (true, None, _) => (opening, format!(" {added} ")),
            (true, Some(first), None) => (first, format!("{added}, ")),
            (true, Some(first), Some(end)) => (end, format!("{}{added},", self.line_break_at(first)?)),
            (false, Some(first), end) => (end?, block(fields, &self.line_break_at(first)?)),
            (false, None, end) => {
                (end.unwrap_or(self.text.len()), block(fields, &(self.line_break_at(spot.key.start)? + "  ")))
            }
        };
        Some((at..at, text))
    }

    fn comma_at(&self, at: usize) -> Option<usize> {
        let rest = self.text.get(at..)?.trim_start();
        rest.starts_with(',').then(|| self.text.len() - rest.len())
    }

    /// What starts a new line that is indented as the one with this place.
    fn line_break_at(&self, at: usize) -> Option<String> {
        let line = self.text.get(..at)?.rsplit('\n').next()?;
        Some(format!("{}{}", self.newline, line.strip_suffix(line.trim_start())?))
    }
}

/// Lines of YAML, each after a `line_break`.
fn block(node: &Node, line_break: &str) -> String {
    let line = |(key, node): (&String, _)| {
        let is_plain = key.chars().all(|c| c.is_ascii_alphanumeric() || "/.-_".contains(c));
        let key = if is_plain { key.clone() } else { serde_json::Value::from(&**key).to_string() };
        format!("{line_break}{key}:{}", block(node, &format!("{line_break}  ")))
    };
    match &node.kind {
        Kind::Object(fields) => fields.iter().map(line).collect(),
        Kind::Text(runtime) => format!(" {runtime}"),
        _ => String::new(),
    }
}
