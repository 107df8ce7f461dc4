//! Puts a model where a fallback finds itself: in the middle of a tool loop that another model began.

use remount::{
    Api, Failure, Message, Part, Role, ToolCall, ToolResult,
    builtin::{Builtin, Decoder, WireProtocol, WireRequest},
    plan::RuntimePlan,
};
use serde_json::json;

/// Every tool profile allows this name.
pub(super) const TOOL: &str = "session_status";
pub(super) const TOOL_RESULT: &str = "It works.";

/// Sends what a bundled protocol sends, with another model's step after the prompt.
struct AfterForeignCall(&'static dyn WireProtocol);

impl WireProtocol for AfterForeignCall {
    fn encode(&self, plan: &RuntimePlan, messages: &[Message]) -> Result<WireRequest, Failure> {
        // It has no reasoning and no signature, and an id in Claude's form.
        let id = "toolu_01A09q90qw90lq917835lq9";
        let step = [
            Message::new(Role::Assistant, [Part::Call(ToolCall::new(id, TOOL, json!({})))]),
            Message::new(Role::Tool, [Part::Result(ToolResult::new(id, TOOL_RESULT))]),
        ];
        let history = messages.iter().take(1).chain(&step).chain(messages.iter().skip(1));
        self.0.encode(plan, &plan.transcript().project(history))
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        self.0.decoder()
    }
}

/// The built-in harness, taking over on each of these apis.
pub(super) fn builtin<'a>(apis: impl Iterator<Item = &'a Api>) -> Builtin {
    let bundled = apis.filter_map(|api| Some((api.clone(), Builtin::bundled(api.clone())?)));
    bundled.fold(Builtin::new(), |builtin, (api, protocol)| builtin.with_protocol(api, AfterForeignCall(protocol)))
}
