use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What a model is told about a tool, and how the runtime may run it. It holds no way to run it.
///
/// ```
/// use std::time::Duration;
/// use remount::tool::ToolSpec;
///
/// let schema = serde_json::json!({"type": "object"});
/// let search = ToolSpec::new("search", "Searches the logs.", schema).read_only().timeout(Duration::from_secs(20));
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ToolSpec {
    name: Arc<str>,
    description: Arc<str>,
    parameters: Arc<Value>,
    effect: Effect,
    parallel: Option<bool>,
    timeout: Option<Duration>,
}

/// What running a call does to the world, from the least to the most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Effect {
    ReadOnly,
    Idempotent,
    /// A host tool that must not run twice.
    Action,
    /// A harness's own tool, which only that harness can continue from.
    NativeAction,
}

impl ToolSpec {
    /// Describes a tool whose arguments follow the JSON Schema `parameters`.
    pub fn new(name: &str, description: &str, parameters: Value) -> Self {
        let (name, description, parameters) = (name.into(), description.into(), Arc::new(parameters));
        Self { name, description, parameters, effect: Effect::Action, parallel: None, timeout: None }
    }

    /// Says that the tool changes nothing. Its calls are no actions, and run [beside each other](Self::parallel).
    #[must_use]
    pub fn read_only(self) -> Self {
        Self { effect: Effect::ReadOnly, ..self }
    }

    /// Says that running a call again under the same id does no harm, so a model that takes over may repeat it.
    #[must_use]
    pub fn idempotent(self) -> Self {
        Self { effect: Effect::Idempotent, ..self }
    }

    /// Says whether its calls may run beside others of their step that also may. By default only those of a
    /// read-only tool do, and the rest run one at a time, in the order that the model wrote them.
    #[must_use]
    pub fn parallel(self, parallel: bool) -> Self {
        Self { parallel: Some(parallel), ..self }
    }

    /// Stops a call after this long. The model is told, and the turn goes on.
    #[must_use]
    pub fn timeout(self, limit: Duration) -> Self {
        Self { timeout: Some(limit), ..self }
    }

    /// The name that the model calls.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What the tool does, for the model.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// The JSON Schema of the arguments.
    pub fn parameters(&self) -> &Value {
        &self.parameters
    }

    /// Whether the tool has said that it changes nothing.
    pub fn is_read_only(&self) -> bool {
        self.effect == Effect::ReadOnly
    }

    pub(crate) fn with_parameters(&self, parameters: Value) -> Self {
        Self { parameters: Arc::new(parameters), ..self.clone() }
    }

    pub(crate) fn effect(&self) -> Effect {
        self.effect
    }

    pub(crate) fn is_parallel(&self) -> bool {
        self.parallel.unwrap_or(self.is_read_only())
    }

    pub(crate) fn time_limit(&self) -> Option<Duration> {
        self.timeout
    }
}
