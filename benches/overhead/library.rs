//! A turn through the whole library, as a gateway would run it.

use remount::{AgentRunResult, Config, Event, Runtime, Status, TurnRequest, config::Env};
use serde_json::{Value, json};

use crate::{
    Outcome,
    events::MODEL,
    meter::{PROMPT, Subject},
    provider::KEY,
};

/// One model on each of these servers, as the default agent's chain.
pub(crate) fn chain(base_urls: &[String]) -> Value {
    let provider = |url| json!({"baseUrl": url, "api": "openai-completions", "apiKey": KEY, "models": [{"id": MODEL}]});
    let providers = base_urls.iter().enumerate().map(|(at, url)| (format!("p{at}"), provider(url)));
    let refs: Vec<_> = (0..base_urls.len()).map(|at| format!("p{at}/{MODEL}")).collect();
    json!({
        "models": {"providers": Value::from_iter(providers)},
        "agents": {"defaults": {"model": {"primary": refs[0], "fallbacks": refs[1..]}}},
    })
}

pub(crate) fn load(config: Value) -> Outcome<Config> {
    Ok(Config::from_json(config, &Env::default())?)
}

/// Each turn is streamed, in a new session.
pub(crate) struct Streamed {
    pub(crate) runtime: Runtime,
    /// How many attempts each turn must take.
    pub(crate) attempts: usize,
}

impl Streamed {
    pub(crate) fn new(config: Value) -> Outcome<Self> {
        Ok(Self { runtime: Runtime::builder(load(config)?).build()?, attempts: 1 })
    }

    pub(crate) async fn stream(&self, request: TurnRequest, mut on_text: impl FnMut(&str)) -> Outcome<()> {
        let mut turn = self.runtime.stream(request)?;
        while let Some(event) = turn.next().await {
            match event {
                Event::Text(text) => on_text(&text),
                Event::End(result) => self.check(&result)?,
                _ => {}
            }
        }
        Ok(())
    }

    /// A turn that skipped a paused model would do less than the bare loop does.
    pub(crate) fn check(&self, result: &AgentRunResult) -> Outcome<()> {
        let attempts = result.debug_trace.iter().filter(|entry| entry.outcome != remount::AttemptOutcome::Skipped);
        let as_planned = result.status == Status::Success && attempts.count() == self.attempts;
        if as_planned { Ok(()) } else { Err(format!("{result:?}").into()) }
    }
}

impl Subject for Streamed {
    async fn turn(&self, _: usize, on_text: impl FnMut(&str) + Send) -> Outcome<()> {
        self.stream(TurnRequest::new(PROMPT), on_text).await
    }
}
