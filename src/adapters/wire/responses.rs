//! The items of OpenAI's Responses API, for the built-in and Codex.

use std::{borrow::Cow, fmt};

use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::vocabulary::{Failure, Media, Message, Part, Reason, Role, ToolResult};

/// Stands as the signature of reasoning that came as plain content, and goes back so.
pub(crate) const PLAIN_REASONING: &str = "plain";

/// Items have no `id`: with one, the server would look for an item that it was told not to store.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Item<'a> {
    Message {
        role: &'static str,
        content: Vec<Content<'a>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        phase: Option<&'static str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        status: Option<&'static str>,
    },
    Reasoning {
        summary: Vec<Content<'a>>,
        encrypted_content: &'a str,
    },
    /// From a server that does not encrypt its reasoning.
    #[serde(rename = "reasoning")]
    PlainReasoning {
        summary: [(); 0],
        content: [Content<'a>; 1],
    },
    FunctionCall {
        call_id: &'a str,
        name: Cow<'a, str>,
        arguments: AsString<&'a Value>,
        #[serde(skip_serializing_if = "Option::is_none")]
        status: Option<&'static str>,
    },
    FunctionCallOutput {
        call_id: &'a str,
        output: Output<'a>,
    },
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Content<'a> {
    InputText { text: &'a str },
    InputImage { image_url: AsString<DataUrl<'a>>, detail: &'static str },
    InputFile { filename: &'a str, file_data: AsString<DataUrl<'a>> },
    OutputText { text: &'a str },
    SummaryText { text: &'a str },
    ReasoningText { text: &'a str },
}

#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum Output<'a> {
    Text(&'a str),
    Parts(Vec<Content<'a>>),
}

/// Projected messages as items. `with_phases` tells commentary from a final answer.
pub(crate) fn items(messages: &[Message], with_phases: bool) -> Vec<Item<'_>> {
    let mut items = Vec::with_capacity(messages.len());
    for message in messages {
        match message.role() {
            Role::Assistant => assistant(message, with_phases, &mut items),
            Role::Tool => items.extend(message.results().map(output)),
            _ => items.push(user(message)),
        }
    }
    items
}

fn assistant<'a>(message: &'a Message, with_phase: bool, items: &mut Vec<Item<'a>>) {
    let phase = with_phase.then(|| if message.calls().next().is_some() { "commentary" } else { "final_answer" });
    items.extend(message.parts().iter().filter_map(|part| match part {
        Part::Reasoning(block) if block.signature.as_ref().is_some_and(|it| it.as_str() == PLAIN_REASONING) => {
            Some(plain_reasoning(&block.text))
        }
        Part::Reasoning(block) => Some(Item::Reasoning {
            encrypted_content: block.signature.as_ref()?.as_str(),
            summary:
                (!block.text.is_empty()).then_some(Content::SummaryText { text: &block.text }).into_iter().collect(),
        }),
        Part::Text(text) => {
            Some(Item::Message { role: "assistant", content: vec![Content::OutputText { text }], phase, status: None })
        }
        Part::Call(call) => Some(Item::FunctionCall {
            call_id: call.id.as_str(),
            name: call.name.as_str().into(),
            arguments: AsString(&call.arguments),
            status: None,
        }),
        _ => None,
    }));
}

pub(crate) fn plain_reasoning(text: &str) -> Item<'_> {
    Item::PlainReasoning { summary: [], content: [Content::ReasoningText { text }] }
}

fn user(message: &Message) -> Item<'_> {
    let content = message.parts().iter().filter_map(|part| match part {
        Part::Text(text) => Some(Content::InputText { text }),
        Part::Media(media) => Some(file(media)),
        _ => None,
    });
    Item::Message { role: "user", content: content.collect(), phase: None, status: None }
}

fn output(result: &ToolResult) -> Item<'_> {
    let output = if result.media.is_empty() {
        Output::Text(&result.text)
    } else {
        Output::Parts(
            [Content::InputText { text: &result.text }].into_iter().chain(result.media.iter().map(file)).collect(),
        )
    };
    Item::FunctionCallOutput { call_id: result.call_id.as_str(), output }
}

fn file(media: &Media) -> Content<'_> {
    let url = AsString(DataUrl(media));
    if media.is_image() {
        Content::InputImage { image_url: url, detail: "auto" }
    } else {
        Content::InputFile { filename: pdf_name(media), file_data: url }
    }
}

/// Reads the words in which Codex, also behind ACP, reports a response that ended as `incomplete`.
pub(crate) fn incomplete_response(message: &str) -> Option<Failure> {
    let reason = match message.split_once("Incomplete response returned, reason: ")?.1 {
        cause if cause.starts_with("max_output_tokens") => Reason::OutputLimit,
        cause if cause.starts_with("content_filter") => Reason::ContentPolicy,
        _ => Reason::StreamCut,
    };
    Some(Failure::new(reason, message).relayed())
}

/// Serialises as a string without first being copied into one.
pub(crate) struct AsString<T>(pub(crate) T);

impl<T: fmt::Display> Serialize for AsString<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

/// Projection leaves only images and PDFs. OpenAI wants a name with a PDF, and reads the type from its ending.
pub(crate) fn pdf_name(media: &Media) -> &str {
    media.name().filter(|name| name.ends_with(".pdf") && name.len() <= 255).unwrap_or("document.pdf")
}

pub(crate) struct DataUrl<'a>(pub(crate) &'a Media);

impl fmt::Display for DataUrl<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "data:{};base64,{}", self.0.mime_type(), self.0.base64())
    }
}
