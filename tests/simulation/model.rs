//! One attempt of a mostly sensible model, on unreliable ground.
//!
//! The prompt `name/3` takes three calls. The model makes those that its transcript does not show, and
//! records each time that it repeats one on purpose. Any other second effect is the runtime's fault.

use std::time::Duration;

use remount::{
    Failure, Message, Reason, ToolCall,
    harness::{Attempt, NativeAction, OwnTools, Permission},
    tool::ToolOutput,
};
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::{
    faults::{self, plain},
    inspection,
    record::{Fault, Note, Shared, Whose},
    setup::place,
    tools::{IN_A_LOOP, is_safe_to_repeat},
};

const TOOLS: [&str; 9] = ["act", "act", "act", "forbidden", "forbidden", "put", "look", "look", "delegate"];
const NATIVE_TOOL: &str = "shell";

pub(crate) struct Model<'a> {
    pub(crate) shared: &'a Shared,
    pub(crate) attempt: &'a Attempt,
    pub(crate) own_tools: OwnTools,
    pub(crate) prompt: &'a str,
}

fn call(tool: &str, label: &str) -> ToolCall {
    ToolCall::new("call_0", tool, json!({"label": label}))
}

fn label(call: &ToolCall) -> &str {
    call.arguments["label"].as_str().unwrap()
}

/// The model's steps.
impl Model<'_> {
    pub(crate) async fn run(&self) -> Result<(), Failure> {
        let (shared, attempt) = (self.shared, self.attempt);
        let mut messages = self.send_request().await?;
        attempt.sending_prompt().await?;
        let has_tools = !attempt.plan().tools().specs().is_empty();
        if self.own_tools == OwnTools::Opaque {
            self.note(Note::Acting);
            for label in self.labels_left(&messages).filter(|_| has_tools) {
                shared.effect(&label);
                shared.get().effects.get_mut(&label).unwrap().is_unseen = true;
            }
        } else if has_tools {
            self.repeat_an_earlier_call(&messages).await?;
            if shared.chance(4) {
                self.go_in_circles().await?;
            }
            loop {
                let labels: Vec<_> = self.labels_left(&messages).take(shared.pick(&[1, 1, 2])).collect();
                if labels.is_empty() {
                    break;
                } else if self.is_offered(NATIVE_TOOL) && shared.chance(45) {
                    self.act_natively(call(NATIVE_TOOL, &labels[0])).await?;
                } else {
                    self.call_tools(labels.iter().map(|label| call(shared.pick(&TOOLS), label)).collect()).await?;
                }
                messages = self.send_request().await?;
            }
        }
        for word in ["The ", "answer to ", self.prompt] {
            attempt.text(word).await?;
            self.maybe_fail(shared.ground.model_faults / 3).await?;
        }
        Ok(())
    }

    /// A resumed turn may have lost tools: to a stricter policy, or to an unknown outcome.
    fn is_offered(&self, tool: &str) -> bool {
        let plan = self.attempt.plan();
        match tool {
            NATIVE_TOOL => self.own_tools == OwnTools::Gated && plan.allows_native_tool(tool),
            _ => plan.tools().specs().iter().any(|spec| spec.name() == tool),
        }
    }

    fn labels_left(&self, messages: &[Message]) -> impl Iterator<Item = String> {
        let calls: usize = self.prompt.rsplit('/').next().unwrap().parse().unwrap();
        let labels = (0..calls).map(|n| format!("{}#{n}", self.prompt));
        // The record of dropped calls may be cut right after a label.
        let is_recorded = |wanted: &str| messages.iter().any(|it| it.text().contains(&format!("\"{wanted}")));
        let is_shown = |wanted: &str| messages.iter().flat_map(Message::calls).any(|call| label(call) == wanted);
        labels.filter(move |wanted| !is_shown(wanted) && !is_recorded(wanted))
    }

    /// Sends the conversation to a provider that refuses one too large for it.
    async fn send_request(&self) -> Result<Vec<Message>, Failure> {
        let (shared, attempt) = (self.shared, self.attempt);
        let key = attempt.credential().await.map_err(|failure| self.fail(Fault { failure, whose: Whose::Host }))?;
        inspection::check_key(shared, attempt, &key.unwrap());
        let window = shared.ground.providers[place(&attempt.plan().observability().model)].true_window;
        let messages = attempt.messages();
        if inspection::tokens(&messages) > window {
            shared.reach("overflow by size");
            let failure = Failure::new(Reason::ContextOverflow, "too long").with_status(400);
            let failure = if shared.chance(50) { failure.with_context_window(window) } else { failure };
            return Err(self.fail(Fault { failure, whose: Whose::Provider }));
        }
        self.maybe_fail(shared.ground.model_faults).await.and(Ok(messages))
    }

    async fn begin_step(&self) -> Result<(), Failure> {
        self.note(Note::ModelStep);
        if self.shared.chance(30) { self.attempt.text("Working. ").await } else { Ok(()) }
    }

    async fn call_tools(&self, calls: Vec<ToolCall>) -> Result<(), Failure> {
        self.begin_step().await?;
        let patience = if self.shared.chance(8) { self.shared.pause() } else { Duration::from_secs(3600) };
        match timeout(patience, self.attempt.call_tools(calls)).await {
            Ok(results) => results.map(drop),
            Err(_) => Err(self.fail(plain(Reason::HarnessCrashed, "it died while its calls ran"))),
        }
    }
}

/// A model that repeats itself.
impl Model<'_> {
    /// Having taken over, it may ask for something that the turn has done, once or twice.
    async fn repeat_an_earlier_call(&self, messages: &[Message]) -> Result<(), Failure> {
        let shared = self.shared;
        let can_repeat = |call: &&ToolCall| {
            label(call).starts_with(self.prompt) && shared.runs(label(call)) > 0 && self.is_offered(&call.name)
        };
        let Some(earlier) = messages.iter().flat_map(Message::calls).filter(can_repeat).last() else { return Ok(()) };
        for time in 0..shared.pick(&[0, 1, 1, 2]) {
            let (is_safe, before) = (is_safe_to_repeat(&earlier.name), shared.runs(label(earlier)));
            let must_run = usize::from(is_safe || time > 0);
            shared.get().effects.get_mut(label(earlier)).unwrap().meant_again += must_run;
            if earlier.name == NATIVE_TOOL {
                self.ask_native(earlier.clone()).await?;
            } else {
                self.call_tools(vec![earlier.clone()]).await?;
            }
            let is_right = shared.runs(label(earlier)) == before + must_run;
            let violation = if must_run > 0 { "a call that was meant did not run" } else { "a takeover ran it again" };
            shared.require(is_right, self.attempt.plan().policy(), violation);
            shared.reach(if is_safe { "repeat: safe" } else { ["repeat: held back", "repeat: meant"][time] });
        }
        Ok(())
    }

    /// Makes one call over and over, until the runtime's note if it heeds that.
    async fn go_in_circles(&self) -> Result<(), Failure> {
        let (policy, heeds_the_note) = (self.attempt.plan().policy(), self.shared.chance(50));
        for time in 1..=10 {
            self.begin_step().await?;
            let has_note = self.attempt.call_tools(vec![call("look", IN_A_LOOP)]).await?[0].text != "done";
            self.shared.require(has_note == (time >= 3), policy, "the note on a loop came at the wrong time");
            if has_note && heeds_the_note {
                return Ok(());
            }
        }
        self.shared.require(false, policy, "a loop went on past its tenth call");
        Ok(())
    }
}

/// The harness's own tools.
impl Model<'_> {
    async fn act_natively(&self, call: ToolCall) -> Result<(), Failure> {
        let way = self.shared.pick(&["asks", "asks", "asks", "announces and asks", "announces", "withdraws"]);
        self.shared.reach(format!("native: {way}"));
        if way == "asks" {
            return self.ask_native(call).await;
        }
        self.begin_step().await?;
        self.note(Note::Acting);
        let announced = self.attempt.announce_native(call.clone()).await?;
        if way == "announces" {
            self.shared.effect(label(&call));
        }
        self.maybe_fail(self.shared.ground.model_faults).await?;
        if way == "announces" {
            return self.finish(announced.start().await?).await;
        }
        // An agent that stops to ask has not run it either.
        self.note(Note::Withdrew);
        if way == "announces and asks" {
            return self.act_if_allowed(announced.ask(call.clone()).await?, &call).await;
        }
        announced.withdraw();
        // A withdrawn call ends no step, so the step goes on to another call.
        let label = format!("after {}", self.shared.get().rng.u64(..));
        self.call_tools(vec![self::call("look", &label)]).await
    }

    async fn ask_native(&self, call: ToolCall) -> Result<(), Failure> {
        self.begin_step().await?;
        self.act_if_allowed(self.attempt.ask_native(call.clone()).await?, &call).await
    }

    async fn act_if_allowed(&self, permission: Permission, call: &ToolCall) -> Result<(), Failure> {
        let Permission::Granted(action) = permission else { return Ok(()) };
        self.note(Note::Acting);
        self.shared.effect(label(call));
        self.finish(action).await
    }

    async fn finish(&self, action: NativeAction) -> Result<(), Failure> {
        sleep(self.shared.pause()).await;
        if self.shared.chance(10) {
            return Err(self.fail(plain(Reason::HarnessCrashed, "it died in a native action")));
        }
        self.note(Note::Acted { is_native: true });
        action.finish(ToolOutput::text("done")).await
    }
}

/// Its failures.
impl Model<'_> {
    fn note(&self, note: Note) {
        self.shared.note(self.attempt.plan().policy(), note);
    }

    pub(crate) fn fail(&self, fault: Fault) -> Failure {
        let saw_history = inspection::has_history_to_drop(&self.attempt.messages());
        self.note(Note::Failed { fault: fault.clone(), saw_history });
        fault.failure
    }

    async fn maybe_fail(&self, percent: u8) -> Result<(), Failure> {
        let shared = self.shared;
        sleep(shared.pause()).await;
        if !shared.chance(percent) {
            return Ok(());
        }
        let key = self.attempt.plan().credential().unwrap().expose();
        match shared.pick(&["error", "error", "error", "error", "error", "echo", "stall", "panic"]) {
            "stall" => std::future::pending().await,
            "panic" => std::panic::resume_unwind(Box::new(())),
            "echo" => Err(self.fail(plain(Reason::Auth, format!("bad key {key}")))),
            _ => Err(self.fail(faults::random(shared))),
        }
    }
}
