use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::think_tags::Tags;

/// What a server wants back with a step's calls. It travels as the signature of the step's reasoning.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Echo {
    /// The reasoning came as `reasoning_content`, and DeepSeek and Kimi refuse its calls without it.
    pub(super) reasoning_content: bool,
    /// How else the reasoning came.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) form: Option<Form>,
    /// OpenRouter's blocks.
    pub(super) reasoning_details: Vec<Map<String, Value>>,
    /// Gemini's thought signatures, by the position of their call. Projection may rewrite ids.
    pub(super) extra_content: BTreeMap<usize, Value>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Form {
    /// The field `reasoning`.
    Reasoning,
    /// The field `reasoning_text`.
    ReasoningText,
    /// Mistral's `thinking` part of the content.
    Part,
    /// In the text, between tags.
    Tags(Tags),
}
