//! Holds an answer to what the request asked: a call first, or JSON that fits a schema.

use crate::{
    config::ToolChoice,
    plan::RuntimePlan,
    vocabulary::{Failure, Reason},
};

/// How an attempt's answers have fallen short. Each way is sent back once.
#[derive(Debug, Default)]
pub(super) struct Misses {
    no_call: bool,
    wrong_output: bool,
}

impl Misses {
    /// What to tell the model if `answer` will not do. `Err` if it has been told before.
    pub(super) fn review(&mut self, plan: &RuntimePlan, answer: &str) -> Result<Option<String>, Failure> {
        if let Some(choice) = plan.tool_choice().filter(|choice| choice.is_forced()) {
            let tool = if let ToolChoice::Named(name) = choice { name } else { "a tool" };
            if std::mem::replace(&mut self.no_call, true) {
                return Err(Failure::new(
                    Reason::ToolFailures,
                    format!("the model twice answered without calling {tool}"),
                ));
            }
            return Ok(Some(format!("That answer was not shown to the user. You must call {tool} first.")));
        }
        let Some(Err(why)) = plan.policy().output.as_ref().map(|output| output.read(answer)) else { return Ok(None) };
        if std::mem::replace(&mut self.wrong_output, true) {
            return Err(Failure::new(
                Reason::MalformedOutput,
                format!("the answer twice missed the output schema: {why}"),
            ));
        }
        Ok(Some(format!(
            "That answer does not fit the JSON Schema that you were given: {why}. Give the whole answer again, as JSON alone."
        )))
    }
}
