//! What asks a provider to cache a prompt: Claude's marks, and OpenAI's key.

use serde::Serialize;
use serde_json::Value;

use crate::{config::Caching, plan::RuntimePlan, vocabulary::Fingerprint};

/// Claude refuses a request with more.
const MOST_MARKS: usize = 4;

/// Has everything up to and including its block cached.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "type", rename = "ephemeral")]
pub(super) struct Mark {
    #[serde(skip_serializing_if = "Option::is_none")]
    ttl: Option<&'static str>,
}

/// A block, a part or a tool that may carry a mark.
#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Markable<T> {
    Plain(T),
    Marked {
        #[serde(flatten)]
        item: T,
        cache_control: Mark,
    },
}

impl<T> Markable<T> {
    pub(super) fn new(item: T, mark: Option<Mark>) -> Self {
        match mark {
            Some(cache_control) => Self::Marked { item, cache_control },
            None => Self::Plain(item),
        }
    }

    /// These items, with the mark on the last.
    pub(super) fn list(items: impl ExactSizeIterator<Item = T>, mark: Option<Mark>) -> Vec<Self> {
        let count = items.len();
        items.enumerate().map(|(at, item)| Self::new(item, mark.filter(|_| at + 1 == count))).collect()
    }
}

/// The marks of one request.
#[derive(Default)]
pub(super) struct Marks {
    /// After the first layer of instructions. Later layers may differ from turn to turn.
    pub(super) instructions: Option<Mark>,
    /// After the last tool, where there are no instructions.
    pub(super) tools: Option<Mark>,
    pub(super) end: Option<Mark>,
}

impl Marks {
    pub(super) fn of(plan: &RuntimePlan) -> Self {
        let mark = match plan.route().caching() {
            Caching::Short => Mark { ttl: None },
            Caching::Long => Mark { ttl: Some("1h") },
            Caching::None | Caching::SessionKey => return Self::default(),
        };
        let param = |name| plan.route().params().get(name).filter(|value| !value.is_null());
        let own_blocks = param("system").and_then(Value::as_array).into_iter().flatten();
        let own: Vec<_> = own_blocks.filter_map(|block| block.get("cache_control")).collect();
        let shared = own.is_empty().then_some(mark);
        let has_instructions = !plan.route().params().contains_key("system") && layers(plan).next().is_some();
        // A mark may not outlast one before it.
        let end = if own.iter().all(|mark| mark["ttl"] == "1h") { mark } else { Mark { ttl: None } };
        Self {
            instructions: shared.filter(|_| has_instructions),
            tools: shared.filter(|_| !has_instructions),
            // The operator's own mark on the whole request follows its end.
            end: (param("cache_control").is_none() && own.len() < MOST_MARKS).then_some(end),
        }
    }

    /// The instructions as one block for each layer, if they get a mark.
    pub(super) fn instructions<'a, T>(
        &self,
        plan: &'a RuntimePlan,
        block: impl Fn(&'a str) -> T,
    ) -> Option<Vec<Markable<T>>> {
        let mut mark = Some(self.instructions?);
        Some(layers(plan).map(|layer| Markable::new(block(layer), mark.take())).collect())
    }
}

/// A blank block is refused.
fn layers(plan: &RuntimePlan) -> impl Iterator<Item = &str> {
    plan.policy().prompt_layers().filter(|layer| !layer.trim().is_empty())
}

/// The `prompt_cache_key`.
pub(super) fn session_key(plan: &RuntimePlan) -> Option<String> {
    (plan.route().caching() == Caching::SessionKey).then(|| session_digest(plan))
}

/// Names the session to a provider. It is a digest, since a session's id often names a person.
pub(super) fn session_digest(plan: &RuntimePlan) -> String {
    let session = plan.policy().session();
    Fingerprint::of(["prompt cache", session.tenant().as_str(), session.id().as_str()]).to_string()
}
