//! Local reasoning models open their content with a `<think>` block, or with Gemma's thought channel.
//!
//! Some templates put the opening tag in the prompt, so that the reply has only the closing one. Such reasoning
//! cannot be told from an answer until it ends: it streams as text, and is then taken out of the reply.

use serde::{Deserialize, Serialize};

use crate::{adapters::builtin::Step, config::Thinking};

/// Content with more white space than this in front is taken as text.
const LONGEST_LEAD: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Tags {
    Think,
    Channel,
}

impl Tags {
    const ALL: [Self; 2] = [Self::Think, Self::Channel];

    fn open(self) -> &'static str {
        match self {
            Self::Think => "<think>",
            Self::Channel => "<|channel>thought",
        }
    }

    fn close(self) -> &'static str {
        match self {
            Self::Think => "</think>",
            Self::Channel => "<channel|>",
        }
    }

    /// The content as the model wrote it.
    pub(super) fn around(self, reasoning: &str, text: &str) -> String {
        [self.open(), reasoning, self.close(), text].concat()
    }
}

/// Sorts content into reasoning and text, wherever the deltas cut the tags.
#[derive(Debug, Default)]
pub(in crate::adapters::builtin) struct ThinkTags {
    place: Place,
    /// What could still turn out to be a tag.
    held: String,
    found: Option<Tags>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
enum Place {
    #[default]
    Start,
    Inside(Tags),
    /// In text that a closing tag would show to be reasoning.
    Unopened {
        follows_quote: bool,
    },
    JustAfter,
    Text,
}

impl ThinkTags {
    pub(in crate::adapters::builtin) fn push(&mut self, delta: &str, step: &mut Step) {
        if self.held.is_empty() {
            self.sort(delta, step);
        } else {
            let joined = std::mem::take(&mut self.held) + delta;
            self.sort(&joined, step);
        }
    }

    pub(in crate::adapters::builtin) fn end(&mut self, step: &mut Step) {
        let held = std::mem::take(&mut self.held);
        if matches!(self.place, Place::Inside(_)) { step.reasoning(&held) } else { step.text(&held) }
    }

    /// The tags that the reasoning came between.
    pub(super) fn found(&self) -> Option<Tags> {
        self.found
    }

    fn sort(&mut self, content: &str, step: &mut Step) {
        let next = match self.place {
            Place::Text => return step.text(content),
            Place::Start => self.start(content, step),
            Place::Inside(tags) => self.inside(tags, content, step),
            Place::Unopened { follows_quote } => self.unopened(follows_quote, content, step),
            Place::JustAfter => Some((Place::Text, content.trim_start())).filter(|(_, rest)| !rest.is_empty()),
        };
        if let Some((place, rest)) = next {
            self.place = place;
            self.sort(rest, step);
        }
    }

    fn start<'a>(&mut self, content: &'a str, step: &mut Step) -> Option<(Place, &'a str)> {
        let lead = content.trim_start();
        if let Some((tags, rest)) = Tags::ALL.into_iter().find_map(|tags| Some((tags, lead.strip_prefix(tags.open())?)))
        {
            step.begin_thinking();
            self.found = Some(tags);
            return Some((Place::Inside(tags), rest));
        }
        if content.len() <= LONGEST_LEAD && Tags::ALL.iter().any(|tags| tags.open().starts_with(lead)) {
            self.held.push_str(content);
            return None;
        }
        let plan = step.plan();
        let may_reason = plan.route().quirks.may_think_untagged && plan.thinking() != Some(Thinking::Off);
        Some((
            if may_reason && !step.has_thought() { Place::Unopened { follows_quote: false } } else { Place::Text },
            content,
        ))
    }

    fn inside<'a>(&mut self, tags: Tags, content: &'a str, step: &mut Step) -> Option<(Place, &'a str)> {
        let Some((reasoning, rest)) = content.split_once(tags.close()) else {
            let reasoning = self.hold(content, &[tags.close()]);
            step.reasoning(reasoning);
            return None;
        };
        step.reasoning(reasoning);
        Some((Place::JustAfter, rest))
    }

    /// A tag that is quoted, or that follows an opening one, is part of an answer about such tags.
    fn unopened<'a>(&mut self, follows_quote: bool, content: &'a str, step: &mut Step) -> Option<(Place, &'a str)> {
        let (open, close) = (Tags::Think.open(), Tags::Think.close());
        let is_quote = |text: &str| if text.is_empty() { follows_quote } else { text.ends_with(['`', '"', '\'']) };
        let closed = content.split_once(close);
        if closed.map_or(content, |(before, _)| before).contains(open) || step.has_thought() {
            return Some((Place::Text, content));
        }
        match closed {
            Some((before, _)) if is_quote(before) => Some((Place::Text, content)),
            Some((reasoning, rest)) => {
                step.recast_as_reasoning();
                step.reasoning(reasoning);
                self.found = Some(Tags::Think);
                Some((Place::JustAfter, rest))
            }
            None => {
                let text = self.hold(content, &[open, close]);
                self.place = Place::Unopened { follows_quote: is_quote(text) };
                step.text(text);
                None
            }
        }
    }

    /// Keeps back an ending that could be the start of one of these tags, and returns the rest.
    fn hold<'a>(&mut self, content: &'a str, tags: &[&str]) -> &'a str {
        let tail = content.rfind('<').and_then(|at| content.split_at_checked(at));
        let (rest, held) =
            tail.filter(|(_, tail)| tags.iter().any(|tag| tag.starts_with(tail))).unwrap_or((content, ""));
        self.held.push_str(held);
        rest
    }
}
