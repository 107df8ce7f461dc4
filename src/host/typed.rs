//! Tools whose arguments and results are Rust types.

use std::marker::PhantomData;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{Invocation, Tool, ToolOutput};
use crate::{plan::schema_of, vocabulary::HostError};

/// Makes a tool of a function that takes its arguments as a type.
///
/// The type gives the tool its schema, with the fields' doc comments. Arguments that it does not accept go back to
/// the model as a mistake, and the function is not called.
///
/// ```
/// use remount::tool::{Invocation, ToolSpec, typed};
/// use remount::{Config, HostError, Runtime};
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Refund {
///     /// The number on the receipt.
///     order: u32,
/// }
///
/// async fn refund(Refund { order }: Refund, _: Invocation) -> Result<String, HostError> {
///     Ok(format!("Order {order} is refunded."))
/// }
///
/// let builder = Runtime::builder(Config::default()).tool(ToolSpec::named("refund", "Refunds an order."), typed(refund));
/// ```
pub fn typed<A, F, Fut, R>(function: F) -> impl Tool
where
    A: DeserializeOwned + JsonSchema + Send + 'static,
    F: Fn(A, Invocation) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<R, HostError>> + Send,
    R: IntoToolOutput,
{
    Typed { function, arguments: PhantomData }
}

/// What a [`typed`] tool may return: a [`ToolOutput`], text, or anything that serialises, which goes as JSON.
pub trait IntoToolOutput {
    /// What the model is shown.
    fn into_tool_output(self) -> Result<ToolOutput, HostError>;
}

impl IntoToolOutput for ToolOutput {
    fn into_tool_output(self) -> Result<ToolOutput, HostError> {
        Ok(self)
    }
}

impl<T: Serialize> IntoToolOutput for T {
    fn into_tool_output(self) -> Result<ToolOutput, HostError> {
        let json =
            serde_json::to_string(&self).map_err(|error| format!("The tool ran, but its result is lost: {error}"))?;
        Ok(ToolOutput::text(serde_json::from_str(&json).unwrap_or(json)))
    }
}

struct Typed<A, F> {
    function: F,
    arguments: PhantomData<fn(A)>,
}

#[async_trait]
impl<A, F, Fut, R> Tool for Typed<A, F>
where
    A: DeserializeOwned + JsonSchema + Send + 'static,
    F: Fn(A, Invocation) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<R, HostError>> + Send,
    R: IntoToolOutput,
{
    async fn call(&self, invocation: Invocation) -> Result<ToolOutput, HostError> {
        let arguments = invocation.parse()?;
        (self.function)(arguments, invocation).await?.into_tool_output()
    }

    fn parameters(&self) -> Option<Value> {
        Some(schema_of::<A>())
    }

    fn check(&self, arguments: &Value) -> Result<(), String> {
        crate::plan::check_type::<A>(arguments)
    }
}
