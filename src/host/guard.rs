use std::time::Duration;

use async_trait::async_trait;
use regex::RegexSet;
use serde_json::Value;

use super::Invocation;

/// The host's answer to a tool call or a fallback.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// Go ahead.
    Allow,
    /// Do not, for this reason.
    Deny(String),
    /// Suspend the turn until somebody [decides](crate::Session::approve) on this call. After a week it is denied.
    ///
    /// Only a call of the host's own tool can wait in the store. For anything else this is a denial.
    Ask,
    /// As [`Ask`](Self::Ask), with this long to decide.
    AskWithin(Duration),
}

/// Checks every call that policy allows, a harness's native actions included.
///
/// To ask a person for approval, answer [`Verdict::Ask`]. For a [native](Invocation::is_native) action, wait for
/// their answer here: the wait counts against the turn's deadline only. Every guard is asked again before an
/// approved call runs. Any `Fn(Invocation) -> impl Future<Output = Verdict>` is a guard.
#[async_trait]
pub trait ToolGuard: Send + Sync + 'static {
    /// Whether the call may run. The model is told the reason for a denial.
    async fn check(&self, invocation: Invocation) -> Verdict;
}

#[async_trait]
impl<F, Fut> ToolGuard for F
where
    F: Fn(Invocation) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Verdict> + Send,
{
    async fn check(&self, invocation: Invocation) -> Verdict {
        self(invocation).await
    }
}

/// A guard that refuses calls with a string, anywhere in their arguments, that matches a pattern.
///
/// ```
/// let guard = remount::tool::DenyPatterns::new([r"\brm\s+-rf\b", r"/etc/shadow"])?;
/// # Ok::<(), remount::tool::InvalidPattern>(())
/// ```
#[derive(Debug, Clone)]
pub struct DenyPatterns(RegexSet);

/// A pattern is not a regular expression.
#[derive(Debug, Clone, thiserror::Error)]
#[error("invalid deny pattern: {0}")]
pub struct InvalidPattern(String);

impl DenyPatterns {
    /// Compiles these regular expressions. Matching takes linear time.
    pub fn new(patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, InvalidPattern> {
        RegexSet::new(patterns).map(Self).map_err(|error| InvalidPattern(error.to_string()))
    }

    fn matches(&self, value: &Value) -> bool {
        match value {
            Value::String(text) => self.0.is_match(text),
            Value::Array(items) => {
                // A command is often given as a list of words.
                let words: Vec<_> = items.iter().filter_map(Value::as_str).collect();
                (words.len() > 1 && self.0.is_match(&words.join(" "))) || items.iter().any(|item| self.matches(item))
            }
            Value::Object(fields) => fields.values().any(|field| self.matches(field)),
            Value::Null | Value::Bool(_) | Value::Number(_) => false,
        }
    }
}

#[async_trait]
impl ToolGuard for DenyPatterns {
    async fn check(&self, invocation: Invocation) -> Verdict {
        if self.matches(invocation.arguments()) {
            Verdict::Deny("its arguments match a forbidden pattern".into())
        } else {
            Verdict::Allow
        }
    }
}
