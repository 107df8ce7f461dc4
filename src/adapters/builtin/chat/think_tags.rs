//! Local reasoning models open their content with a `<think>` block.

use crate::adapters::builtin::Step;

const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";
/// Content with more white space than this in front is taken as text.
const LONGEST_LEAD: usize = 64;

/// Sorts content into reasoning and text, wherever the deltas cut the tags.
#[derive(Debug, Default)]
pub(in crate::adapters::builtin) struct ThinkTags {
    place: Place,
    /// What could still turn out to be a tag.
    held: String,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
enum Place {
    #[default]
    Start,
    Inside,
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
        if self.place == Place::Inside { step.reasoning(&held) } else { step.text(&held) }
    }

    fn sort(&mut self, content: &str, step: &mut Step) {
        let (next, rest) = match self.place {
            Place::Text => return step.text(content),
            Place::Start => match content.trim_start().strip_prefix(OPEN) {
                Some(rest) => {
                    step.begin_thinking();
                    (Place::Inside, rest)
                }
                None if content.len() <= LONGEST_LEAD && OPEN.starts_with(content.trim_start()) => {
                    return self.held.push_str(content);
                }
                None => (Place::Text, content),
            },
            Place::Inside => {
                let Some((reasoning, rest)) = content.split_once(CLOSE) else {
                    let tail = content.rfind('<').and_then(|at| content.split_at_checked(at));
                    let (reasoning, held) = tail.filter(|(_, tail)| CLOSE.starts_with(tail)).unwrap_or((content, ""));
                    self.held.push_str(held);
                    return step.reasoning(reasoning);
                };
                step.reasoning(reasoning);
                (Place::JustAfter, rest)
            }
            Place::JustAfter if content.trim_start().is_empty() => return,
            Place::JustAfter => (Place::Text, content.trim_start()),
        };
        self.place = next;
        self.sort(rest, step);
    }
}
