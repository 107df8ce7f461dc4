use std::{fmt, ops::Add};

use serde::{Deserialize, Serialize};

use super::ModelRef;

/// Token counts, as the provider reported them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Usage {
    /// Input tokens, cached ones included.
    pub prompt: u64,
    /// Output tokens, reasoning included.
    pub completion: u64,
    /// The part of `prompt` that was read from the provider's cache.
    pub cached: u64,
    /// The part of `prompt` that was written to the provider's cache.
    pub cache_write: u64,
    /// The part of `completion` that was reasoning.
    pub reasoning: u64,
}

impl Usage {
    /// These totals, with nothing cached.
    pub fn new(prompt: u64, completion: u64) -> Self {
        Self { prompt, completion, ..Self::default() }
    }
}

impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            prompt: self.prompt.saturating_add(other.prompt),
            completion: self.completion.saturating_add(other.completion),
            cached: self.cached.saturating_add(other.cached),
            cache_write: self.cache_write.saturating_add(other.cache_write),
            reasoning: self.reasoning.saturating_add(other.reasoning),
        }
    }
}

/// An amount of US dollars, exact to a billionth. In JSON it is a plain number.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "f64", into = "f64")]
pub struct Dollars(u64);

impl Dollars {
    /// The amount as a number.
    pub fn as_f64(self) -> f64 {
        self.0 as f64 / 1e9
    }
}

/// A negative amount, or one that is no number, is zero.
impl From<f64> for Dollars {
    fn from(dollars: f64) -> Self {
        Self((dollars * 1e9).round() as u64)
    }
}

impl From<Dollars> for f64 {
    fn from(dollars: Dollars) -> Self {
        dollars.as_f64()
    }
}

impl Add for Dollars {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl fmt::Display for Dollars {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "${}", self.as_f64())
    }
}

/// The tokens of some model requests, and their cost if all their prices are known.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Bill {
    pub(crate) usage: Usage,
    pub(crate) cost: Option<Dollars>,
}

impl Bill {
    pub(crate) fn add_to(self, total: &mut Option<Self>) {
        *total = Some(total.map_or(self, |total| Self {
            usage: total.usage + self.usage,
            cost: total.cost.zip(self.cost).map(|(total, cost)| total + cost),
        }));
    }
}

/// What one model request used.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct StepUsage {
    /// The model that was asked.
    pub model: ModelRef,
    /// The tokens.
    pub usage: Usage,
    /// Their cost; `None` if the model's price is unknown.
    pub cost_usd: Option<Dollars>,
}

/// What a turn has used so far, over all its attempts and summaries.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Spend {
    /// The model requests that reported usage.
    pub steps: usize,
    /// Their tokens.
    pub usage: Usage,
    /// The cost of those whose price is known.
    pub cost_usd: Dollars,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) lacks_a_price: bool,
}
