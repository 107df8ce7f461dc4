//! Puts tool calls together from their fragments.

use std::collections::HashMap;

use super::arguments::Arguments;
use crate::vocabulary::{Failure, Reason, ToolCall};

/// Part of a tool call. It is matched to its call by id, then by index, then as the last open one.
///
/// Empty text counts as absent.
#[derive(Debug, Clone, Copy, Default)]
pub struct CallFragment<'a> {
    id: &'a str,
    index: Option<u64>,
    name: &'a str,
    arguments: &'a str,
    whole: bool,
}

impl<'a> CallFragment<'a> {
    /// More of the JSON text of the arguments.
    pub fn partial(arguments: &'a str) -> Self {
        Self { arguments, ..Self::default() }
    }

    /// All of the JSON text of the arguments, in place of any that came before.
    pub fn whole(arguments: &'a str) -> Self {
        Self { arguments, whole: true, ..Self::default() }
    }

    /// Adds the call's id.
    pub fn id(self, id: &'a str) -> Self {
        Self { id, ..self }
    }

    /// Adds the call's position in the reply, if the frame has one.
    pub fn index(self, index: Option<u64>) -> Self {
        Self { index, ..self }
    }

    /// Adds the tool's name.
    pub fn name(self, name: &'a str) -> Self {
        Self { name, ..self }
    }
}

#[derive(Debug, Default)]
pub(super) struct Calls {
    calls: Vec<OpenCall>,
    by_id: HashMap<String, usize>,
    by_index: HashMap<u64, usize>,
    current: usize,
}

#[derive(Debug, Default)]
struct OpenCall {
    id: String,
    index: Option<u64>,
    name: String,
    arguments: Arguments,
}

impl OpenCall {
    /// Whether a fragment without an id starts the next call: it names another tool, or opens other arguments.
    fn is_followed_by(&self, fragment: &CallFragment<'_>) -> bool {
        let opens_other_arguments = || {
            !fragment.whole
                && self.arguments.is_closed_before(fragment.arguments)
                && !self.arguments.is_repeated_by(fragment.arguments)
                // A server that gives ids would give one to the next call.
                && (self.id.is_empty() || !self.arguments.is_restarted_by(fragment.arguments))
        };
        !fragment.name.is_empty() && (!self.name.is_empty() && self.name != fragment.name || opens_other_arguments())
    }
}

impl Calls {
    pub(super) fn len(&self) -> usize {
        self.calls.len()
    }

    pub(super) fn current(&self) -> usize {
        self.current
    }

    /// The id and the tool of the call at this place.
    pub(super) fn names(&self, at: usize) -> (&str, &str) {
        self.calls.get(at).map(|call| (&*call.id, &*call.name)).unwrap_or_default()
    }

    /// Adds a fragment. Returns how many bytes it adds, and the arguments in it that have not come before.
    pub(super) fn add<'f>(&mut self, fragment: CallFragment<'f>) -> (usize, &'f str) {
        let CallFragment { id, index, name, arguments, whole } = fragment;
        if id.is_empty() && name.is_empty() && arguments.is_empty() {
            return (0, "");
        }
        let mut new_bytes = 0;
        self.current = self.find(&fragment).unwrap_or_else(|| {
            self.calls.push(OpenCall { index, ..OpenCall::default() });
            self.by_index.extend(index.map(|index| (index, self.calls.len() - 1)));
            new_bytes += size_of::<OpenCall>();
            self.calls.len() - 1
        });
        let Some(call) = self.calls.get_mut(self.current) else { return (0, "") };
        if call.id.is_empty() && !id.is_empty() {
            call.id = id.into();
            self.by_id.insert(id.into(), self.current);
            new_bytes += id.len();
        }
        if call.name.is_empty() {
            call.name = name.into();
            new_bytes += name.len();
        }
        let preview = call.arguments.new_in(arguments, whole);
        (new_bytes + if whole { call.arguments.replace(arguments) } else { call.arguments.push(arguments) }, preview)
    }

    /// The call that a fragment continues; `None` if it starts one.
    fn find(&self, fragment: &CallFragment<'_>) -> Option<usize> {
        let call_at = |at: &usize| Some((*at, self.calls.get(*at)?));
        let named = !fragment.name.is_empty();
        let by_index = fragment.index.and_then(|index| self.by_index.get(&index)).and_then(call_at);
        if fragment.id.is_empty() {
            let last = || call_at(&self.current).filter(|_| fragment.index.is_none() || !named);
            return by_index.or_else(last).filter(|(_, call)| !call.is_followed_by(fragment)).map(|(at, _)| at);
        }
        match (self.by_id.get(fragment.id).and_then(call_at), by_index) {
            (_, Some((at, call))) if call.id == fragment.id => Some(at),
            // Some servers give all of a step's calls one id.
            (Some((_, call)), _) if named && call.index.zip(fragment.index).is_some_and(|(old, new)| old != new) => {
                None
            }
            (Some((at, _)), _) => Some(at),
            // Some give each fragment a new id, and some give each call the index 0.
            (None, Some((at, call))) if !named || call.name.is_empty() => Some(at),
            (None, _) => None,
        }
    }

    /// Every call, or the failure of the first that is cut off. The gate tells the model of any other slip.
    pub(super) fn complete(self) -> Result<Vec<ToolCall>, Failure> {
        let complete = |(number, call): (usize, OpenCall)| match call.arguments.into_value() {
            Some(arguments) => Ok(ToolCall::new(call.id, call.name, arguments)),
            None => {
                Err(Failure::new(Reason::MalformedOutput, format!("the arguments of tool call {number} are cut off")))
            }
        };
        (1..).zip(self.calls).map(complete).collect()
    }
}
