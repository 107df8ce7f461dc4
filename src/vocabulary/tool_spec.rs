use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Fingerprint;

/// Providers take names of this many letters, digits, `_` and `-`.
const LONGEST_NAME: usize = 64;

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
    /// The name that the host gave, if models are shown another.
    own_name: Option<Arc<str>>,
    group: Option<Arc<str>>,
    description: Arc<str>,
    parameters: Option<Arc<Value>>,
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
        Self::named(name, description).with_parameters(parameters)
    }

    /// Describes a tool that has [its own schema](crate::tool::Tool::parameters), as a typed one does, or no arguments.
    pub fn named(name: &str, description: &str) -> Self {
        Self {
            name: name.into(),
            own_name: None,
            group: None,
            description: description.into(),
            parameters: None,
            effect: Effect::Action,
            parallel: None,
            timeout: None,
        }
    }

    /// Puts the tool in a group, by whose name a policy can allow, deny or ask about all of its tools.
    #[must_use]
    pub fn group(self, name: &str) -> Self {
        Self { group: Some(name.into()), ..self }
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
        static NO_ARGUMENTS: LazyLock<Value> =
            LazyLock::new(|| serde_json::json!({"type": "object", "properties": {}}));
        self.parameters.as_deref().unwrap_or_else(|| &NO_ARGUMENTS)
    }

    /// Whether the tool has said that it changes nothing.
    pub fn is_read_only(&self) -> bool {
        self.effect == Effect::ReadOnly
    }

    pub(crate) fn with_parameters(&self, parameters: Value) -> Self {
        Self { parameters: Some(Arc::new(parameters)), ..self.clone() }
    }

    pub(crate) fn or_parameters(self, of_tool: impl FnOnce() -> Option<Value>) -> Self {
        Self { parameters: self.parameters.or_else(|| of_tool().map(Arc::new)), ..self }
    }

    /// The name that the host gave.
    pub(crate) fn own_name(&self) -> &str {
        self.own_name.as_deref().unwrap_or(&self.name)
    }

    /// The same tool, shown to models under a name that providers take. Policy knows it by both.
    #[cfg(feature = "mcp")]
    pub(crate) fn shown_as(self, name: &str) -> Self {
        Self { own_name: Some(self.own_name().into()), name: name.into(), ..self }
    }

    pub(crate) fn group_name(&self) -> Option<&str> {
        self.group.as_deref()
    }

    /// The same tool under a name that providers take, if it lacks one or its name `is_taken`.
    pub(crate) fn renamed(&self, is_taken: bool) -> Option<Self> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
        let own = self.own_name();
        let fits = (1..=LONGEST_NAME).contains(&own.len()) && own.is_ascii();
        if !is_taken && (self.own_name.is_some() || fits && own.chars().all(is_plain)) {
            return None;
        }
        let mut name: String = own.chars().take(LONGEST_NAME).map(|c| if is_plain(c) { c } else { '_' }).collect();
        // What is left of such a name may be all that is left of another, so a digest tells them apart.
        if is_taken || !fits {
            let [a, b, c, d, ..] = Fingerprint::of([own]).to_bytes();
            name = format!("{name:.55}_{:08x}", u32::from_be_bytes([a, b, c, d]));
        }
        Some(Self { name: name.into(), own_name: Some(own.into()), ..self.clone() })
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
