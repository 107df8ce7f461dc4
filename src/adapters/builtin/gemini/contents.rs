//! The conversation as Gemini's `contents`.

use serde::Serialize;
use serde_json::Value;

use super::signature::{FOREIGN_CALL, Owner};
use crate::{
    adapters::builtin::body,
    vocabulary::{Media, Message, Part, Role, ToolResult},
};

#[derive(Serialize)]
pub(super) struct Content<'a> {
    role: &'static str,
    parts: Vec<Signed<'a>>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Signed<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<&'a str>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    thought: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    inline_data: Option<Blob<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    function_call: Option<Call<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    function_response: Option<Response<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thought_signature: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Blob<'a> {
    mime_type: &'a str,
    data: &'a str,
}

#[derive(Serialize)]
struct Call<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a str>,
    name: &'a str,
    args: &'a Value,
}

#[derive(Serialize)]
struct Response<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a str>,
    name: &'a str,
    response: Outcome<'a>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    parts: Vec<Signed<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Outcome<'a> {
    Output(&'a str),
    Error(&'a str),
}

impl<'a> Signed<'a> {
    fn text(text: &'a str, thought_signature: Option<&'a str>) -> Self {
        Self { text: Some(text), thought_signature, ..Self::default() }
    }

    fn file(media: &'a Media) -> Self {
        Self { inline_data: Some(Blob { mime_type: media.mime_type(), data: media.base64() }), ..Self::default() }
    }
}

/// A step's results share one message, which may hold nothing else. `is_early` is for models before Gemini 3.
pub(super) fn of(messages: &[Message], is_early: bool) -> Vec<Content<'_>> {
    let mut contents = Vec::with_capacity(2);
    let mut calling = None;
    for run in messages.chunk_by(|one, next| one.role() == Role::Tool && next.role() == Role::Tool) {
        match run {
            [message] if message.role() == Role::Assistant => {
                calling = Some(message);
                contents.push(Content { role: "model", parts: reply(message, is_early) });
            }
            [message] if message.role() == Role::User => {
                let parts = message.parts().iter().filter_map(|part| match part {
                    Part::Text(text) => Some(Signed::text(text, None)),
                    Part::Media(media) => Some(Signed::file(media)),
                    _ => None,
                });
                contents.push(Content { role: "user", parts: parts.collect() });
            }
            _ => {
                let results = || run.iter().flat_map(Message::results);
                // The projection has put the results in the order of their calls.
                let answers = calling.into_iter().flat_map(Message::calls).zip(results());
                let parts = answers.map(|(call, result)| response(&call.name, result, is_early));
                contents.push(Content { role: "user", parts: parts.collect() });
                let files = results().flat_map(|result| &result.media).filter(|file| !fits_result(file, is_early));
                let mut parts: Vec<_> = files.map(Signed::file).collect();
                if !parts.is_empty() {
                    parts.insert(0, Signed::text("The tool results above came with these files:", None));
                    contents.push(Content { role: "user", parts });
                }
            }
        }
    }
    contents
}

fn fits_result(file: &Media, is_early: bool) -> bool {
    !is_early && matches!(file.mime_type(), "image/png" | "image/jpeg" | "image/webp" | "application/pdf")
}

fn response<'a>(name: &'a str, result: &'a ToolResult, is_early: bool) -> Signed<'a> {
    let response = Response {
        id: (!is_early).then_some(result.call_id.as_str()),
        name,
        response: if result.is_error { Outcome::Error(&result.text) } else { Outcome::Output(&result.text) },
        parts: result.media.iter().filter(|file| fits_result(file, is_early)).map(Signed::file).collect(),
    };
    Signed { function_response: Some(response), ..Signed::default() }
}

fn reply(message: &Message, is_early: bool) -> Vec<Signed<'_>> {
    let kept = body::signed_reasoning(message).filter_map(|(_, kept)| Owner::read(kept));
    let mut of_calls = kept.filter(|(owner, _)| matches!(owner, Owner::Call(_))).peekable();
    let (mut parts, mut of_text, mut calls) = (Vec::with_capacity(message.parts().len()), None, 0);
    for part in message.parts() {
        match part {
            Part::Text(text) => parts.push(Signed::text(text, of_text.take())),
            Part::Reasoning(block) => match block.signature.as_ref().and_then(|kept| Owner::read(kept.as_str())) {
                Some((Owner::Thought, signature)) => {
                    parts.push(Signed { thought: true, ..Signed::text(&block.text, Some(signature)) });
                }
                Some((Owner::Text, signature)) => {
                    parts.extend(of_text.replace(signature).map(|earlier| Signed::text("", Some(earlier))));
                }
                _ => {}
            },
            Part::Call(call) => {
                let own = of_calls.next_if(|(owner, _)| *owner == Owner::Call(calls)).map(|(_, signature)| signature);
                let id = (!is_early).then_some(call.id.as_str());
                parts.push(Signed {
                    function_call: Some(Call { id, name: &call.name, args: &call.arguments }),
                    thought_signature: own.or((calls == 0 && !is_early).then_some(FOREIGN_CALL)),
                    ..Signed::default()
                });
                calls += 1;
            }
            _ => {}
        }
    }
    parts.extend(of_text.map(|signature| Signed::text("", Some(signature))));
    parts
}
