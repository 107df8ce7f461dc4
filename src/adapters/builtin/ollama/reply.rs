use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    adapters::builtin::{
        CallFragment, Decoded, Decoder, Finish, Frame, MalformedFrame, Step,
        chat::ThinkTags,
        json::{self, Text},
        placement,
    },
    plan::RuntimePlan,
    vocabulary::{Failure, Reason, Usage},
};

/// Ollama signs nothing. This marks thinking as the model's own, which alone goes back with its calls.
const OWN: &str = "ollama";
/// The server stops within a few tokens of the end of its window.
const SLACK: u64 = 8;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Line<'a> {
    #[serde(borrow)]
    message: Option<Delta<'a>>,
    done: Option<bool>,
    done_reason: Text<'a>,
    prompt_eval_count: Option<u64>,
    eval_count: Option<u64>,
    error: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Delta<'a> {
    #[serde(borrow)]
    content: Text<'a>,
    thinking: Text<'a>,
    tool_calls: Option<Vec<Call<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Call<'a> {
    #[serde(borrow)]
    id: Text<'a>,
    function: Function<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Function<'a> {
    #[serde(borrow)]
    name: Text<'a>,
    arguments: Option<&'a RawValue>,
}

#[derive(Default)]
pub(super) struct OllamaDecoder {
    think_tags: ThinkTags,
    has_thought: bool,
    calls: u64,
}

impl Decoder for OllamaDecoder {
    fn frame(&mut self, frame: Frame<'_>, step: &mut Step) -> Result<Decoded, MalformedFrame> {
        let line: Line<'_> = serde_json::from_str(frame.data)?;
        if line.error.is_some() && json::is_error(frame.data) {
            return Ok(Decoded::ProviderError);
        }
        if let Some(delta) = &line.message {
            self.has_thought |= !delta.thinking.is_empty();
            step.reasoning(&delta.thinking);
            self.think_tags.push(&delta.content, step);
            for Call { id, function } in delta.tool_calls.iter().flatten() {
                let arguments = json::arguments(function.arguments)?;
                step.call(CallFragment::whole(&arguments).id(id).index(Some(self.calls)).name(&function.name));
                self.calls += 1;
            }
        }
        if line.done == Some(true) {
            let usage = Usage::new(line.prompt_eval_count.unwrap_or(0), line.eval_count.unwrap_or(0));
            if line.prompt_eval_count.or(line.eval_count).is_some() {
                step.usage(usage);
            }
            match filled_window(step.plan(), usage).filter(|_| *line.done_reason == *"length") {
                Some(overflow) => step.finish(Finish::Failed(overflow)),
                None => step.finish_with(&line.done_reason),
            }
            step.close();
        }
        Ok(if line.message.is_some() || line.done.is_some() { Decoded::Understood } else { Decoded::Unfamiliar })
    }

    fn end(&mut self, step: &mut Step) {
        self.think_tags.end(step);
        if self.has_thought && step.has_calls() {
            step.sign_reasoning(OWN);
        }
    }
}

/// Ollama says `length` at the end of its window too. Its own windows are multiples of 1,024.
fn filled_window(plan: &RuntimePlan, usage: Usage) -> Option<Failure> {
    let reach = usage.prompt.saturating_add(usage.completion).saturating_add(SLACK);
    let whole = reach / 1024 * 1024;
    let told = plan.route().context_window().filter(|window| reach >= u64::from(*window));
    let window = told.or(u32::try_from(whole).ok().filter(|_| whole > 0 && reach - whole <= 2 * SLACK))?;
    placement::output_cap(plan).is_none_or(|cap| usage.completion < cap).then(|| {
        let detail = format!("the reply reached the end of the window of {window} tokens (num_ctx)");
        Failure::new(Reason::ContextOverflow, detail).with_context_window(window).relayed()
    })
}
