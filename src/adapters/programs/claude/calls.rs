//! Takes the model's tool calls through the gate, whether the host runs them or Claude Code does.

use std::collections::HashMap;

use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;

use super::{
    native,
    protocol::{Block, Content, Decision, HOST_PREFIX},
};
use crate::{
    adapters::programs::slips::unrunnable,
    harness::{Attempt, ModelStep, NativeAction, Permission},
    host::ToolOutput,
    vocabulary::{Failure, Reason, ToolCall, ToolResult},
};

/// The field that holds a call's arguments when they are not JSON.
const UNPARSED: &str = "__unparsedToolInput";

#[derive(Deserialize)]
struct Unparsed {
    /// Only the beginning, if they are long.
    raw: String,
    len: usize,
}

pub(super) struct Calls<'a> {
    attempt: &'a Attempt,
    /// Those that have not been to the gate.
    waiting: Vec<Use>,
    /// Results that Claude Code has yet to ask for, by the model's id.
    results: HashMap<String, ToolResult>,
    running: HashMap<String, NativeAction>,
    /// Held while any are waiting, so that the calls of one reply count as one step.
    step: Option<ModelStep>,
}

/// A `tool_use` block.
struct Use {
    call: ToolCall,
    runner: Runner,
    is_cut_off: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Runner {
    Host,
    Native,
    /// Claude Code tells the model that it cannot be run.
    Nobody,
}

impl<'a> Calls<'a> {
    pub(super) fn new(attempt: &'a Attempt) -> Self {
        Self { attempt, waiting: Vec::new(), results: HashMap::new(), running: HashMap::new(), step: None }
    }

    pub(super) fn begin_reply(&mut self) {
        self.results.clear();
    }

    pub(super) fn add(&mut self, id: String, name: String, input: Value) -> Result<(), Failure> {
        self.step.get_or_insert_with(|| self.attempt.model_step());
        self.waiting.push(self.identify(id, name, input));
        self.attempt.mark_call()
    }

    /// Ends the step after its last call. `Err` if the model must not be asked again.
    fn end_step(&mut self) -> Result<(), Failure> {
        if self.waiting.is_empty() {
            self.step = None;
        }
        self.attempt.progress(0)
    }

    /// How many have not been to the gate.
    pub(super) fn waiting(&self) -> usize {
        self.waiting.len()
    }

    pub(super) fn are_done(&self) -> bool {
        self.waiting.is_empty() && self.running.is_empty()
    }

    /// The tool of a call whose arguments are cut off. If the reply `is_capped`, any that are not JSON are.
    pub(super) fn cut_off(&self, is_capped: bool) -> Option<&str> {
        let is_cut = |used: &&Use| used.is_cut_off || is_capped && used.call.arguments.is_string();
        self.waiting.iter().find(is_cut).map(|used| &*used.call.name)
    }

    /// Runs the host's tool for the call `id`, unless its step has run. `None` if the model made no such call.
    pub(super) async fn result_of(&mut self, id: &str) -> Result<Option<ToolResult>, Failure> {
        if self.waiting.iter().any(|used| used.call.id == id && used.runner != Runner::Native) {
            self.through_gate(id).await?;
        }
        Ok(self.results.remove(id))
    }

    fn identify(&self, id: String, name: String, input: Value) -> Use {
        let plan = self.attempt.plan();
        let (input, is_cut_off) = match Unparsed::deserialize(&input[UNPARSED]) {
            Ok(Unparsed { raw, len }) => {
                let ends_early = serde_json::from_str::<IgnoredAny>(&raw).is_err_and(|fault| fault.is_eof());
                let is_cut_off = ends_early && raw.len() >= len;
                (raw.into(), is_cut_off)
            }
            Err(_) => (input, false),
        };
        let native = native::policy_name(plan, &name).filter(|_| input.is_object());
        let (name, runner) = match (name.strip_prefix(HOST_PREFIX), native) {
            (Some(host), _) if self.offers(host) && input.is_object() => (host.to_owned(), Runner::Host),
            (Some(host), _) => (host.to_owned(), Runner::Nobody),
            (None, Some(native)) => (native.to_owned(), Runner::Native),
            (None, None) => (name, Runner::Nobody),
        };
        Use { call: ToolCall::new(id, name, input), runner, is_cut_off }
    }

    /// The name under which the host knows the tool that Claude Code calls `name`.
    pub(super) fn host_name(&self, name: &str) -> String {
        name.strip_prefix(HOST_PREFIX).or_else(|| native::policy_name(self.attempt.plan(), name)).unwrap_or(name).into()
    }

    fn offers(&self, name: &str) -> bool {
        self.attempt.plan().tools().specs().iter().any(|tool| tool.name() == name)
    }

    fn take_call(&mut self, id: &str) -> Option<Use> {
        let at = self.waiting.iter().position(|used| used.call.id == id)?;
        Some(self.waiting.remove(at))
    }

    /// Passes the call `id` to the gate, together with the rest of its step unless a native tool
    /// must keep its place among them.
    async fn through_gate(&mut self, id: &str) -> Result<(), Failure> {
        let step = match self.waiting.iter().any(|used| used.runner == Runner::Native) {
            true => self.take_call(id).into_iter().collect(),
            false => std::mem::take(&mut self.waiting),
        };
        let ids: Vec<_> = step.iter().map(|used| used.call.id.to_string()).collect();
        let calls = step.into_iter().map(|Use { call, runner, .. }| match runner {
            Runner::Nobody => unrunnable(self.attempt.plan(), call),
            Runner::Host | Runner::Native => call,
        });
        let results = self.attempt.call_tools(calls.collect()).await?;
        self.results.extend(ids.into_iter().zip(results));
        self.end_step()
    }

    pub(super) async fn permit(&mut self, id: String, name: String, input: Value) -> Result<Decision, Failure> {
        let Use { call, runner, .. } = self.identify(id.clone(), name, input);
        match runner {
            Runner::Host => return Ok(Decision::Allow),
            Runner::Nobody => return Ok(Decision::Deny { message: format!("There is no tool named {}.", call.name) }),
            Runner::Native => drop(self.take_call(&id)),
        }
        let permission = self.attempt.ask_native(call).await?;
        self.end_step()?;
        Ok(match permission {
            Permission::Granted(action) => {
                self.running.insert(id, action);
                Decision::Allow
            }
            Permission::Refused(message) => Decision::Deny { message },
        })
    }

    pub(super) async fn note_results(&mut self, content: Content) -> Result<(), Failure> {
        for block in content.into_blocks() {
            let Block::ToolResult { tool_use_id: id, content, is_error } = block else { continue };
            let text = content.map(Content::into_text).unwrap_or_default();
            let output = if is_error { ToolOutput::error(text) } else { ToolOutput::text(text) };
            if let Some(action) = self.running.remove(&id) {
                action.finish(output).await?;
            } else if let Some(used) = self.waiting.iter_mut().find(|used| used.call.id == *id) {
                if used.runner != Runner::Native {
                    used.runner = Runner::Nobody;
                    self.through_gate(&id).await?;
                } else if let Some(used) = self.take_call(&id) {
                    self.unasked(used.call, output).await?;
                }
            }
        }
        Ok(())
    }

    /// A native call has a result although the gate was not asked. An error is its own check of the input.
    async fn unasked(&mut self, call: ToolCall, output: ToolOutput) -> Result<(), Failure> {
        let detail = format!("Claude Code ran its {} tool without asking", call.name);
        let ran = !output.is_error;
        self.attempt.report_native(call).await?.finish(output).await?;
        if ran { Err(Failure::new(Reason::HarnessUnsupported, detail)) } else { self.end_step() }
    }
}
