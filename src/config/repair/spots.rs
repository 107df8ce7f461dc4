//! Where the values that edits name stand in a text that is known to parse.

use std::{collections::HashMap, ops::Range, rc::Rc};

use jsonc_parser::{ast::Value, common::Ranged};
use serde_saphyr::granit_parser::{Event, Parser};

#[derive(Clone, Default)]
pub(super) struct Spot {
    /// Empty in a list.
    pub(super) key: Range<usize>,
    pub(super) value: Range<usize>,
    /// Where the value before it in its object ends.
    pub(super) previous: Option<usize>,
    /// Where its own first key starts.
    pub(super) first_key: Option<usize>,
}

/// By the steps to each value. What a YAML alias or merge key brings in has no spot.
pub(super) type Spots = HashMap<Vec<Rc<str>>, Option<Spot>>;

/// Fills in those of `spots` that the text has.
pub(super) fn locate(text: &str, is_yaml: bool, spots: &mut Spots) {
    let mut walk = Walk { text, steps: Vec::new(), spots };
    if is_yaml {
        let events = Parser::new_from_str(text).map_while(Result::ok);
        let events =
            events.filter(|(event, _)| !matches!(event, Event::StreamStart { .. } | Event::DocumentStart { .. }));
        let _ =
            walk.yaml(&mut events.map(|(event, span)| (event, span.byte_range().unwrap_or_default())), Spot::default());
    } else if let Ok(parsed) = jsonc_parser::parse_to_ast(text, &Default::default(), &Default::default()) {
        parsed.value.iter().for_each(|value| walk.json(value, Spot::default()));
    }
}

struct Walk<'a> {
    text: &'a str,
    steps: Vec<Rc<str>>,
    spots: &'a mut Spots,
}

impl Walk<'_> {
    fn json(&mut self, value: &Value<'_>, mut spot: Spot) {
        let mut previous = None;
        for member in value.as_object().iter().flat_map(|object| &object.properties) {
            let key = member.name.start()..member.name.end();
            spot.first_key.get_or_insert(key.start);
            self.inside(member.name.as_str(), |walk| {
                walk.json(&member.value, Spot { key, previous, ..Spot::default() })
            });
            previous = Some(member.value.end());
        }
        for (at, item) in value.as_array().iter().flat_map(|list| &list.elements).enumerate() {
            self.inside(&at.to_string(), |walk| walk.json(item, Spot::default()));
        }
        self.found(Spot { value: value.start()..value.end(), ..spot });
    }

    /// Reads a value and gives its end, or gives `Err` with the place where a collection closes instead.
    fn yaml<'t>(
        &mut self,
        events: &mut impl Iterator<Item = (Event<'t>, Range<usize>)>,
        mut spot: Spot,
    ) -> Result<usize, usize> {
        let (event, Range { start, end }) = events.next().ok_or(self.text.len())?;
        let (mut last, mut at) = (None, 0);
        let written = self.text.get(start..end).unwrap_or_default();
        let closed = loop {
            let item = match &event {
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => return Err(start),
                Event::SequenceStart { .. } => self.inside(&at.to_string(), |walk| walk.yaml(events, Spot::default())),
                Event::MappingStart { .. } => match events.next().ok_or(self.text.len())? {
                    (Event::Scalar { value: name, .. }, key) => {
                        spot.first_key.get_or_insert(key.start);
                        self.inside(&name, |walk| walk.yaml(events, Spot { key, previous: last, ..Spot::default() }))
                    }
                    (_, close) => Err(close.start),
                },
                // The value is left out, and ends with its key's colon.
                Event::Scalar { value, .. }
                    if matches!(&**value, "" | "~") && !matches!(written, "~" | "''" | "\"\"") =>
                {
                    break spot.key.end + 1;
                }
                _ => break start + written.trim_end().len(),
            };
            match item {
                Ok(end) => (last, at) = (Some(end), at + 1),
                Err(bracket) if written.starts_with(['{', '[']) => break bracket + 1,
                Err(_) => break last.unwrap_or(end),
            }
        };
        self.found(Spot { value: start.min(closed)..closed, ..spot });
        Ok(closed)
    }

    fn inside<T>(&mut self, step: &str, read: impl FnOnce(&mut Self) -> T) -> T {
        self.steps.push(step.into());
        let read = read(self);
        self.steps.pop();
        read
    }

    fn found(&mut self, spot: Spot) {
        if let Some(wanted) = self.spots.get_mut(&self.steps) {
            *wanted = Some(spot);
        }
    }
}
