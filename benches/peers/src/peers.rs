//! The other libraries, each set up once and used as its documentation shows.

use futures::StreamExt;
use genai::{
    ModelIden, ServiceTarget,
    adapter::AdapterKind,
    chat::{ChatMessage, ChatOptions, ChatRequest, ChatStreamEvent, Tool, ToolResponse},
    resolver::{AuthData, Endpoint},
};
use rig::{
    agent::{Agent, AgentBuilder, MultiTurnStreamItem},
    message::{Message, ToolName},
    providers::openai::OpenAIConfig,
    streaming::{Item, StreamEvent},
    tool::{DynamicTool, ToolOutput},
};

use crate::{
    Outcome,
    bare::client,
    events::MODEL,
    meter::{PROMPT, Subject},
    provider::KEY,
    working::{history, instructions, run_tool, tools},
};

pub(crate) struct Genai {
    client: genai::Client,
    target: ServiceTarget,
}

impl Genai {
    pub(crate) fn new(base_url: &str) -> Outcome<Self> {
        // The bare loop and remount keep the reply and its usage too.
        let options =
            ChatOptions::default().with_capture_content(true).with_capture_usage(true).with_capture_tool_calls(true);
        Ok(Self {
            client: genai::Client::builder().with_reqwest(client()?).with_chat_options(options).build()?,
            target: ServiceTarget {
                model: ModelIden::from_static(AdapterKind::OpenAI, MODEL),
                endpoint: Endpoint::from_owned(format!("{base_url}/")),
                auth: AuthData::from_single(KEY),
            },
        })
    }
}

impl Subject for Genai {
    async fn turn(&self, _: usize, mut on_text: impl FnMut(&str) + Send) -> Outcome<()> {
        let request = ChatRequest::new(vec![ChatMessage::user(PROMPT)]);
        let mut stream = self.client.exec_chat_stream(self.target.clone(), request, None).await?.stream;
        while let Some(event) = stream.next().await {
            if let ChatStreamEvent::Chunk(chunk) = event? {
                on_text(&chunk.content);
            }
        }
        Ok(())
    }
}

/// genai has no tool loop, and takes each request by value.
pub(crate) struct GenaiWorking {
    genai: Genai,
    earlier: ChatRequest,
}

impl GenaiWorking {
    pub(crate) fn new(base_url: &str, messages: usize) -> Outcome<Self> {
        let message = |(is_user, text)| if is_user { ChatMessage::user(text) } else { ChatMessage::assistant(text) };
        let tools = tools().map(|(name, about, schema)| Tool::new(name).with_description(about).with_schema(schema));
        let earlier = ChatRequest::new(history(messages).map(message).collect());
        Ok(Self { genai: Genai::new(base_url)?, earlier: earlier.with_system(instructions()).with_tools(tools) })
    }
}

impl Subject for GenaiWorking {
    async fn turn(&self, _: usize, mut on_text: impl FnMut(&str) + Send) -> Outcome<()> {
        let (Genai { client, target }, mut own) = (&self.genai, vec![ChatMessage::user(PROMPT)]);
        loop {
            let request = self.earlier.clone().append_messages(own.clone());
            let mut stream = client.exec_chat_stream(target.clone(), request, None).await?.stream;
            let mut calls = Vec::new();
            while let Some(event) = stream.next().await {
                match event? {
                    ChatStreamEvent::Chunk(chunk) => on_text(&chunk.content),
                    ChatStreamEvent::End(end) => calls = end.captured_into_tool_calls().unwrap_or_default(),
                    _ => {}
                }
            }
            let Some(call) = calls.first() else { return Ok(()) };
            let result = ToolResponse::new(call.call_id.clone(), run_tool(&call.fn_arguments));
            own.extend([calls.into(), result.into()]);
        }
    }
}

pub(crate) struct Rig {
    agent: Agent,
    history: Vec<Message>,
}

impl Rig {
    pub(crate) fn new(base_url: &str) -> Outcome<Self> {
        Ok(Self { agent: Self::builder(base_url)?.build(), history: Vec::new() })
    }

    pub(crate) fn working(base_url: &str, messages: usize) -> Outcome<Self> {
        let tool = |(name, about, schema): (String, String, _)| {
            Ok(DynamicTool::new(ToolName::new(name)?, about, schema, |arguments| {
                Box::pin(async move { Ok(ToolOutput::text(run_tool(&arguments))) })
            }))
        };
        let builder = Self::builder(base_url)?.preamble(instructions()).default_max_turns(100);
        let message = |(is_user, text)| if is_user { Message::user(text) } else { Message::assistant(text) };
        Ok(Self {
            agent: builder.dynamic_tools(tools().map(tool).collect::<Outcome<_>>()?).build(),
            history: history(messages).map(message).collect(),
        })
    }

    fn builder(base_url: &str) -> Outcome<AgentBuilder> {
        let http = rig::http_client::ReqwestClient::from(client()?);
        Ok(AgentBuilder::new(OpenAIConfig::new(KEY).with_base_url(base_url).connect(http).chat(MODEL)))
    }
}

impl Subject for Rig {
    async fn turn(&self, _: usize, mut on_text: impl FnMut(&str) + Send) -> Outcome<()> {
        let mut stream = self.agent.prompt(PROMPT).history(self.history.clone()).stream();
        while let Some(item) = stream.next().await {
            if let MultiTurnStreamItem::StreamAssistantItem(Item::Event(StreamEvent::Text { text, .. })) = item? {
                on_text(&text);
            }
        }
        Ok(())
    }
}
