//! Gives each call a usable id, and puts its result right after it.

use std::collections::{HashMap, HashSet, VecDeque};

use super::{content, rules::Rules};
use crate::vocabulary::{CallId, Fingerprint, Message, Part, Role, ToolResult};

enum Slot {
    Filled(Message),
    /// The place of the result of the call that has this projected id.
    Awaiting(CallId),
}

/// The unanswered calls of one stored id, all from the latest message that used it.
struct Open {
    /// Tells messages apart: the slot of the one that made the calls.
    owner: usize,
    first: Option<usize>,
    /// Only a message that repeats an id has more than one.
    rest: VecDeque<usize>,
}

/// Also says whether every call had its result.
pub(super) fn pair<'m>(
    history: impl Iterator<Item = &'m Message>,
    ids: &mut Ids,
    rules: &Rules<'_>,
) -> (Vec<Message>, bool) {
    let mut slots = Vec::with_capacity(history.size_hint().0);
    let mut open: HashMap<&CallId, Open> = HashMap::new();
    for message in history {
        for result in message.results() {
            let at = open.get_mut(&result.call_id).and_then(|open| open.first.take().or_else(|| open.rest.pop_front()));
            if let Some(slot) = at.and_then(|at| slots.get_mut(at))
                && let Slot::Awaiting(id) = slot
            {
                *slot = Slot::Filled(content::answer(message, result, id, rules));
            }
        }
        match message.role() {
            Role::User => slots.extend(content::user(message, rules).map(Slot::Filled)),
            Role::Assistant => {
                let Some(projected) = content::assistant(message, rules, |id| ids.assign(id, rules)) else {
                    continue;
                };
                let owner = slots.len();
                if projected.calls().next().is_none() {
                    slots.push(Slot::Filled(projected));
                    continue;
                }
                slots.push(Slot::Filled(projected.clone()));
                for (stored, call) in message.calls().zip(projected.calls()) {
                    match open.get_mut(&stored.id).filter(|open| open.owner == owner) {
                        Some(open) => open.rest.push_back(slots.len()),
                        None => _ = open.insert(&stored.id, Open { owner, first: Some(slots.len()), rest: [].into() }),
                    }
                    slots.push(Slot::Awaiting(call.id.clone()));
                }
            }
            Role::Tool => {}
        }
    }
    let is_answered = slots.iter().all(|slot| matches!(slot, Slot::Filled(_)));
    let fill = |slot| match slot {
        Slot::Filled(message) => message,
        Slot::Awaiting(id) => Message::new(Role::Tool, [Part::Result(ToolResult::outcome_unknown(&id))]),
    };
    (slots.into_iter().map(fill).collect(), is_answered)
}

/// Hands out ids that depend only on the calls before them.
#[derive(Default)]
pub(super) struct Ids {
    taken: HashSet<CallId>,
    /// How many replacements were derived from each stored id.
    derived: HashMap<CallId, u64>,
}

impl Ids {
    fn assign(&mut self, stored: &CallId, rules: &Rules<'_>) -> CallId {
        if rules.takes_id(stored.as_str()) && self.taken.insert(stored.clone()) {
            return stored.clone();
        }
        let count = self.derived.entry(stored.clone()).or_default();
        loop {
            *count += 1;
            let id = derive(stored, *count);
            if self.taken.insert(id.clone()) {
                return id;
            }
        }
    }
}

/// Nine letters and digits, which every provider takes.
fn derive(stored: &CallId, count: u64) -> CallId {
    const DIGITS: &[u8; 62] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    let digest = Fingerprint::of([stored.as_str().as_bytes(), &count.to_be_bytes()]).to_bytes();
    digest.iter().take(9).map(|byte| char::from(DIGITS[usize::from(*byte) % DIGITS.len()])).collect::<String>().into()
}
