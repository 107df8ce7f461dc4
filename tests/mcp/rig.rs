use std::{fs, path::PathBuf, time::Duration};

use remount::{
    AgentRunResult, Config, Runtime, RuntimeBuilder, Status, ToolResult, TurnRequest,
    config::Env,
    mcp::{McpServer, McpServerBuilder},
    testing::{Script, ScriptedHarness},
    tool::ToolSource,
};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::fake::Fake;

const SITE: &str = "FAKE_SITE";
/// Any test will do that begins by making a site.
const SERVER_ARGS: [&str; 3] = ["--exact", "tools::every_page_is_offered_under_the_servers_name", "--nocapture"];

/// The folder of one fake server.
pub(crate) struct Site(TempDir);

impl Site {
    /// In a copy of the test program that was started as a server, this serves and never returns.
    pub(crate) fn new(mode: &str) -> Self {
        if let Some(folder) = std::env::var_os(SITE) {
            Fake(folder.into()).serve_stdio();
        }
        let site = Self(TempDir::new().unwrap());
        site.set("mode", mode);
        site
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    pub(crate) fn set(&self, file: &str, text: impl ToString) {
        fs::write(self.path("new"), text.to_string()).unwrap();
        fs::rename(self.path("new"), self.path(file)).unwrap();
    }

    pub(crate) fn stdio(&self) -> McpServerBuilder {
        let program = std::env::current_exe().unwrap();
        McpServer::stdio("s", program).args(SERVER_ARGS).env(SITE, self.path("").display().to_string())
    }

    pub(crate) fn url(&self) -> String {
        Fake(self.path("")).serve_http()
    }

    pub(crate) fn http(&self) -> McpServerBuilder {
        McpServer::http("s", self.url())
    }

    /// A fresh site and its server, for each transport.
    pub(crate) fn both(mode: &str) -> [(Self, McpServerBuilder); 2] {
        [Self::stdio, Self::http].map(|server| {
            let site = Self::new(mode);
            let server = server(&site);
            (site, server)
        })
    }

    /// Its entry for `mcp.servers`.
    pub(crate) fn entry(&self) -> Value {
        json!({"command": std::env::current_exe().unwrap(), "args": SERVER_ARGS, "env": {SITE: self.path("")}})
    }

    /// The rest of each line of the server's log that starts with `start`.
    pub(crate) fn heard(&self, start: &str) -> Vec<String> {
        let log = fs::read_to_string(self.path("log")).unwrap_or_default();
        log.lines().filter_map(|line| Some(line.strip_prefix(start)?.trim().to_owned())).collect()
    }

    pub(crate) fn starts(&self) -> usize {
        self.heard("start").len()
    }

    pub(crate) fn running(&self) -> usize {
        self.heard("start").iter().filter(|pid| is_running(pid)).count()
    }
}

pub(crate) fn is_running(pid: &str) -> bool {
    let state = std::process::Command::new("ps").args(["-o", "stat=", "-p", pid.trim()]).output().unwrap().stdout;
    state.trim_ascii().first().is_some_and(|state| *state != b'Z')
}

pub(crate) fn built(server: McpServerBuilder) -> McpServer {
    server.build(&Env::default()).unwrap()
}

/// A configuration with one model, and these further sections.
pub(crate) fn config(mut sections: Value, env: &Env) -> Config {
    sections["agents"]["defaults"]["model"] = json!({"primary": "ollama/a", "fallbacks": ["ollama/b"]});
    Config::from_json(sections, env).unwrap()
}

/// A model that makes the calls listed in its prompt, one after another, and answers with the tools on offer.
pub(crate) fn obedient() -> ScriptedHarness {
    ScriptedHarness::from_fn("pi", |seen| {
        let calls: Vec<(String, Value)> = serde_json::from_str(&seen.messages.last().unwrap().text()).unwrap();
        let script = calls.into_iter().fold(Script::new(), |script, (tool, arguments)| script.call(&tool, arguments));
        script.text(json!(seen.tools).to_string())
    })
}

pub(crate) fn builder(sections: Value) -> RuntimeBuilder {
    Runtime::builder(config(sections, &Env::default())).builtin(obedient())
}

pub(crate) fn runtime(server: impl ToolSource) -> Runtime {
    builder(json!({})).tools(server).build().unwrap()
}

pub(crate) fn calling(tool: &str, arguments: Value) -> TurnRequest {
    TurnRequest::new(json!([[tool, arguments]]).to_string())
}

pub(crate) fn results(turn: &AgentRunResult) -> Vec<ToolResult> {
    turn.messages.iter().flat_map(|message| message.results().cloned()).collect()
}

/// Runs a turn with this one call.
pub(crate) async fn call(runtime: &Runtime, tool: &str, arguments: Value) -> ToolResult {
    let turn = runtime.run(calling(tool, arguments)).await.unwrap();
    results(&turn).pop().unwrap_or_else(|| panic!("no result in {turn:#?}"))
}

/// Runs a turn without calls, and returns the tools that it was offered and its warnings.
pub(crate) async fn offer(runtime: &Runtime) -> (Vec<String>, String) {
    offer_to(runtime, TurnRequest::new("[]")).await
}

pub(crate) async fn offer_to(runtime: &Runtime, request: TurnRequest) -> (Vec<String>, String) {
    let turn = runtime.run(request).await.unwrap();
    assert_eq!(turn.status, Status::Success, "{turn:#?}");
    let mut tools: Vec<String> = serde_json::from_str(&turn.final_response).unwrap();
    tools.sort();
    (tools, turn.warnings.join("\n"))
}

#[track_caller]
pub(crate) fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in {text:?}");
}

/// Another process has no clock that a test could pause.
pub(crate) async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let poll = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    assert!(tokio::time::timeout(Duration::from_secs(60), poll).await.is_ok(), "timed out waiting until {what}");
}
