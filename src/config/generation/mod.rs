//! The settings that hold for every model of a chain, in no api's words.

mod merge;
mod read;
mod request;
mod spell;

pub(super) use merge::{Layer, merge};
pub(super) use request::remove_tool_choice;
pub(crate) use request::{Asked, ReplySchemas};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::settings::Thinking;

/// How a model is asked to write. `None` leaves a setting to the provider.
///
/// A [`Route`](super::Route) has what its request and its agent's `params` say, less what its api or model refuses.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Generation {
    /// How random the choice of each token is.
    pub temperature: Option<f64>,
    /// The share of probability from which a token is drawn.
    pub top_p: Option<f64>,
    /// The number of tokens from which one is drawn.
    pub top_k: Option<i64>,
    /// The penalty for each earlier use of a token.
    pub frequency_penalty: Option<f64>,
    /// The penalty for a token that has been used at all.
    pub presence_penalty: Option<f64>,
    /// The seed of the sampler.
    pub seed: Option<i64>,
    /// Texts at which the reply ends.
    pub stop: Option<Vec<String>>,
    /// The cap on output tokens.
    pub max_tokens: Option<u32>,
    /// The thinking level, which replaces the turn's.
    pub thinking: Option<Thinking>,
    /// Whether the model is to think even if no level is set anywhere.
    pub thinks: bool,
    /// Whether a tool must or may not be called.
    pub tool_choice: Option<ToolChoice>,
    /// Whether one step may make several calls.
    pub parallel_tool_calls: Option<bool>,
    /// The form of the reply.
    pub format: Option<ReplyFormat>,
}

/// Whether the model must call a tool in the turn's first step.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ToolChoice {
    /// It decides.
    Auto,
    /// It may call none.
    None,
    /// It must call one.
    Any,
    /// It must call this one.
    Named(String),
}

/// A reply that is not free text.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ReplyFormat {
    /// Any JSON object.
    Json,
    /// JSON that fits a schema.
    #[non_exhaustive]
    Schema {
        /// The schema's name, which OpenAI's apis need.
        name: String,
        /// The JSON Schema.
        schema: Value,
        /// OpenAI's switch for holding the model to it.
        strict: Option<bool>,
    },
}

impl Generation {
    /// The level for a turn that has this one.
    pub(crate) fn level(&self, of_turn: Option<Thinking>) -> Option<Thinking> {
        self.thinking.or(of_turn).or(self.thinks.then_some(Thinking::Medium))
    }
}

/// Reads `auto`, `none` or `required`. Any other word is a tool's name.
impl From<&str> for ToolChoice {
    fn from(word: &str) -> Self {
        match word {
            "auto" => Self::Auto,
            "none" => Self::None,
            "required" => Self::Any,
            name => Self::Named(name.into()),
        }
    }
}

impl ToolChoice {
    pub(crate) fn is_forced(&self) -> bool {
        matches!(self, Self::Any | Self::Named(_))
    }
}
