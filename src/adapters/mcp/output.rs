//! From a server's result to a tool's output.

use rmcp::model::{ContentBlock, ResourceContents, ServerResult};
use serde::Deserialize;
use serde_json::Value;

use crate::{host::ToolOutput, vocabulary::Media};

/// A result that `rmcp` could not read whole, as when one block is of a newer kind.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Odd {
    content: Option<Vec<Value>>,
    structured_content: Option<Value>,
    is_error: Option<bool>,
}

/// `None` if the answer does not say what became of the call.
pub(super) fn of(result: ServerResult) -> Option<ToolOutput> {
    let (blocks, structured, is_error): (Vec<_>, _, _) = match result {
        ServerResult::CallToolResult(result) => {
            (result.content.into_iter().map(Some).collect(), result.structured_content, result.is_error)
        }
        ServerResult::CustomResult(result) => {
            let odd: Odd = serde_json::from_value(result.0).ok()?;
            let blocks = odd.content?.into_iter().map(|block| serde_json::from_value(block).ok());
            (blocks.collect(), odd.structured_content, odd.is_error)
        }
        ServerResult::EmptyResult(_) | ServerResult::TaskAckResult(_) => Default::default(),
        ServerResult::InputRequiredResult(_) => {
            return Some(ToolOutput::error("The tool stopped to ask for input, which cannot be given here."));
        }
        _ => return None,
    };
    let structured = structured.filter(|data| !data.is_null() && !repeats(data, &blocks));
    let mut output = ToolOutput { is_error: is_error == Some(true), ..ToolOutput::default() };
    let mut texts = Vec::new();
    for block in blocks {
        match part(block) {
            Part::Text(text) => texts.push(text),
            Part::File(file) => output.media.push(file),
        }
    }
    texts.extend(structured.map(|data| data.to_string()));
    output.text = texts.join("\n");
    Some(output)
}

/// Whether structured content only says again what the blocks say, as the protocol advises.
fn repeats(data: &Value, blocks: &[Option<ContentBlock>]) -> bool {
    let says = |block: &ContentBlock, data: &Value| match block {
        ContentBlock::Text(text) if *data == text.text => true,
        ContentBlock::Text(text) if serde_json::from_str::<Value>(&text.text).is_ok_and(|text| text == *data) => true,
        _ => serde_json::to_value(block).is_ok_and(|block| block == *data),
    };
    let blocks: Vec<_> = blocks.iter().flatten().collect();
    // The official SDKs put a plain result under one key, and give each item of a list a block.
    let only = data.as_object().filter(|fields| fields.len() == 1);
    let wrapped = only.and_then(|fields| fields.get("result").or(fields.get("content")));
    let items = wrapped.and_then(Value::as_array).filter(|items| !blocks.is_empty() && items.len() == blocks.len());
    blocks.iter().any(|block| says(block, data) || wrapped.is_some_and(|data| says(block, data)))
        || items.is_some_and(|items| items.iter().zip(&blocks).all(|(item, block)| says(block, item)))
}

enum Part {
    Text(String),
    File(Media),
}

fn part(block: Option<ContentBlock>) -> Part {
    let file =
        |file: Option<Media>| file.map_or_else(|| Part::Text("[A damaged file is not shown.]".into()), Part::File);
    match block {
        Some(ContentBlock::Text(block)) => Part::Text(block.text),
        Some(ContentBlock::Image(block)) => file(Media::from_base64(&block.mime_type, &block.data)),
        Some(ContentBlock::Audio(block)) => file(Media::from_base64(&block.mime_type, &block.data)),
        Some(ContentBlock::ResourceLink(link)) => {
            let about = link.description.map(|about| format!(": {about}")).unwrap_or_default();
            Part::Text(format!("[Resource {} at {}{about}]", link.name, link.uri))
        }
        Some(ContentBlock::Resource(block)) => match block.resource {
            ResourceContents::TextResourceContents { uri, text, .. } => Part::Text(format!("[Resource {uri}]\n{text}")),
            ResourceContents::BlobResourceContents { uri, mime_type, blob, .. } => {
                let name = uri.split(['?', '#']).next().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
                let media = Media::from_base64(mime_type.as_deref().unwrap_or("application/octet-stream"), &blob);
                file(media.map(|media| media.named(name)))
            }
            _ => part(None),
        },
        _ => Part::Text("[Content of an unknown kind is not shown.]".into()),
    }
}
