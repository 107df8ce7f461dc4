use remount::{
    Config, Failure, HarnessId, Runtime, RuntimeBuilder, ToolCall, Usage, async_trait,
    config::Env,
    harness::{AgentHarness, Attempt, RouteFacts, Support},
    tool::{Invocation, ToolOutput, ToolSpec},
};
use serde_json::{Value, json};

/// A runtime whose chain is the model `m` of each provider, with a tool `echo` and a tool `hang`.
pub(crate) fn builder(providers: &[(&str, Value)]) -> RuntimeBuilder {
    let chain: Vec<_> = providers.iter().map(|(id, _)| format!("{id}/m")).collect();
    let document = json!({
        "providers": Value::from_iter(providers.iter().cloned()),
        "agents": {"defaults": {"model": {"primary": chain[0], "fallbacks": chain[1..]}}},
    });
    Runtime::builder(Config::from_json(document, &Env::default()).unwrap())
        .tool(ToolSpec::new("echo", "", json!({"type": "object"})), |call: Invocation| async move {
            drop(tracing::info_span!("inside the tool"));
            Ok(ToolOutput::text(format!("echoed {}", call.arguments())))
        })
        .tool(ToolSpec::new("hang", "", json!({"type": "object"})), |_| std::future::pending())
}

/// A provider entry that no request goes to.
pub(crate) fn bound(harness: &str, fallback: &str) -> Value {
    json!({
        "baseUrl": "http://127.0.0.1:9/v1",
        "api": "openai-completions",
        "models": [{"id": "m"}],
        "agentRuntime": harness,
        "embeddedHarness": {"fallback": fallback, "retryCount": 0},
    })
}

/// A runtime whose turn has two requests, which cost a quarter and half of a dollar if the price is known.
pub(crate) fn two_requests(is_priced: bool) -> RuntimeBuilder {
    let mut entry = bound("ext", "none");
    if is_priced {
        entry["models"][0]["cost"] = json!({"input": 1000, "output": 10_000});
    }
    builder(&[("a", entry)]).harness(harness("ext", |attempt: Attempt| async move {
        attempt.add_usage(Usage::new(150, 10));
        attempt.call_tools(call("echo")).await?;
        attempt.add_usage(Usage::new(300, 20));
        attempt.text("Done.").await
    }))
}

pub(crate) fn call(tool: &str) -> Vec<ToolCall> {
    vec![ToolCall::new("", tool, json!({}))]
}

/// A harness that runs a closure.
pub(crate) struct Scripted<F>(&'static str, F);

pub(crate) fn harness<F, Run>(id: &'static str, run: F) -> Scripted<F>
where
    F: Fn(Attempt) -> Run,
    Run: Future<Output = Result<(), Failure>>,
{
    Scripted(id, run)
}

#[async_trait]
impl<F, Run> AgentHarness for Scripted<F>
where
    F: Fn(Attempt) -> Run + Send + Sync + 'static,
    Run: Future<Output = Result<(), Failure>> + Send,
{
    fn id(&self) -> HarnessId {
        self.0.into()
    }

    fn label(&self) -> &str {
        self.0
    }

    fn supports(&self, route: &RouteFacts<'_>) -> Support {
        if route.is_explicit() || self.0 == "pi" { Support::Priority(0) } else { Support::no("it must be bound") }
    }

    async fn run_attempt(&self, attempt: Attempt) -> Result<(), Failure> {
        (self.1)(attempt).await
    }
}

/// A harness that does what the prompt says: fails for that reason, or else answers.
pub(crate) fn obedient(id: &'static str) -> impl AgentHarness {
    harness(id, move |attempt: Attempt| async move {
        match attempt.messages().last().unwrap().text().parse() {
            Ok(reason) if id != "pi" => Err(Failure::new(reason, "as asked")),
            _ => attempt.text("Fine.").await,
        }
    })
}
