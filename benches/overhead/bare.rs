//! The least that a client can do: one pooled reqwest client, a typed request, and borrowed, typed chunks.

use std::borrow::Cow;

use reqwest::{
    Client, Response, Url,
    header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue},
};
use serde::{Deserialize, Serialize};

use crate::{
    Outcome,
    events::MODEL,
    meter::{PROMPT, Subject},
    provider::KEY,
};

#[derive(Serialize)]
struct Request<'a, M> {
    model: &'a str,
    messages: &'a [M],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    tools: &'a [serde_json::Value],
    stream: bool,
    stream_options: StreamOptions,
}

#[derive(Serialize)]
struct Message<'a> {
    role: &'a str,
    content: &'a str,
}

#[derive(Serialize)]
struct StreamOptions {
    include_usage: bool,
}

#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    choices: Vec<Choice<'a>>,
    usage: Option<Usage>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    #[serde(borrow)]
    delta: Delta<'a>,
    finish_reason: Option<&'a str>,
}

#[derive(Deserialize)]
struct Delta<'a> {
    #[serde(borrow, default)]
    content: Cow<'a, str>,
    #[serde(default)]
    tool_calls: Vec<Call>,
}

/// The provider sends each call whole.
#[derive(Serialize, Deserialize)]
pub(crate) struct Call {
    pub(crate) id: String,
    r#type: String,
    pub(crate) function: Function,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Function {
    name: String,
    pub(crate) arguments: String,
}

#[derive(Deserialize)]
struct Usage {
    completion_tokens: u64,
}

pub(crate) fn client() -> Outcome<Client> {
    Ok(Client::builder().no_proxy().tls_certs_only([]).build()?)
}

pub(crate) struct Bare {
    client: Client,
    /// Tried in order, until one answers.
    urls: Vec<Url>,
    authorization: HeaderValue,
}

impl Bare {
    pub(crate) fn new(base_urls: &[String]) -> Outcome<Self> {
        Ok(Self {
            client: client()?,
            urls: base_urls.iter().map(|base| format!("{base}/chat/completions").parse()).collect::<Result<_, _>>()?,
            authorization: format!("Bearer {KEY}").parse()?,
        })
    }

    pub(crate) async fn send(&self, messages: &[impl Serialize], tools: &[serde_json::Value]) -> Outcome<Response> {
        for url in &self.urls {
            let stream_options = StreamOptions { include_usage: true };
            let body = serde_json::to_vec(&Request { model: MODEL, messages, tools, stream: true, stream_options })?;
            let request = self.client.post(url.clone()).header(AUTHORIZATION, self.authorization.clone());
            let request = request.header(CONTENT_TYPE, HeaderValue::from_static("application/json"));
            let response = request.body(body).send().await?;
            if response.status().is_success() {
                return Ok(response);
            }
            // Read, or the connection could not be used again.
            response.bytes().await?;
        }
        Err("nobody answered".into())
    }
}

impl Subject for Bare {
    async fn turn(&self, _: usize, on_text: impl FnMut(&str) + Send) -> Outcome<()> {
        read(self.send(&[Message { role: "user", content: PROMPT }], &[]).await?, on_text).await.map(drop)
    }
}

/// Reads a reply to its end, and returns its call if it has one.
pub(crate) async fn read(mut response: Response, mut on_text: impl FnMut(&str)) -> Outcome<Option<Call>> {
    let mut call = None;
    let (mut unread, mut reply, mut finished, mut tokens) = (Vec::new(), String::new(), false, 0);
    while let Some(bytes) = response.chunk().await? {
        unread.extend_from_slice(&bytes);
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', &unread) {
            let data = unread[start..end].strip_prefix(b"data: ").filter(|data| *data != b"[DONE]");
            start = end + 1;
            let Some(data) = data else { continue };
            let chunk: Chunk<'_> = serde_json::from_slice(data)?;
            tokens = chunk.usage.map_or(tokens, |usage| usage.completion_tokens);
            if let Some(mut choice) = chunk.choices.into_iter().next() {
                call = choice.delta.tool_calls.pop().or(call);
                on_text(&choice.delta.content);
                reply.push_str(&choice.delta.content);
                finished |= choice.finish_reason.is_some();
            }
        }
        unread.drain(..start);
    }
    if finished && tokens > 0 && (call.is_some() || !reply.is_empty()) {
        Ok(call)
    } else {
        Err("the stream was cut".into())
    }
}
