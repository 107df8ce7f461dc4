//! Claude Code's arguments and environment.

use serde::Serialize;

use super::{native, protocol};
use crate::{
    adapters::programs::process::{Launch, Program, Supervisor},
    config::{AuthHeader, FactSource, Limits, Route, Thinking},
    plan::RuntimePlan,
    vocabulary::{Failure, Secret},
};

pub(super) const LABEL: &str = "Claude Code";
const OFFICIAL_ENDPOINT: &str = "https://api.anthropic.com";

const ARGS: &[&str] = &[
    "--print",
    "--input-format=stream-json",
    "--output-format=stream-json",
    "--verbose",
    "--include-partial-messages",
    "--permission-prompt-tool=stdio",
    "--setting-sources=",
    "--strict-mcp-config",
    "--disable-slash-commands",
    "--no-session-persistence",
];

/// A timer that never fires: the runtime's own decide. JavaScript takes no larger number.
const FOREVER_MS: &str = "2147483647";

const FIXED: &[(&str, &str)] = &[
    // Only the executor retries, compacts or changes model.
    ("CLAUDE_CODE_MAX_RETRIES", "0"),
    ("CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK", "1"),
    ("CLAUDE_CODE_DISABLE_REPLAYED_THINKING_PROBE", "1"),
    ("CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS", "1"),
    ("CLAUDE_CODE_DISABLE_REFUSAL_RETRY", "1"),
    ("CLAUDE_CODE_DISABLE_REFUSAL_FALLBACK", "1"),
    ("CLAUDE_CODE_DISABLE_MODEL_ACCESS_FALLBACK", "1"),
    ("CLAUDE_CODE_DISABLE_LEGACY_MODEL_REMAP", "1"),
    ("DISABLE_COMPACT", "1"),
    ("API_TIMEOUT_MS", FOREVER_MS),
    // The model sees the transcript, and nothing that a prompt's words or the folder's files pull in.
    ("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1"),
    ("CLAUDE_CODE_DISABLE_ULTRATHINK", "1"),
    ("CLAUDE_CODE_DISABLE_CLAUDE_MDS", "1"),
    ("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1"),
    // Every tool is in the first request, and a call's result is its real outcome, however late or long.
    ("ENABLE_TOOL_SEARCH", "false"),
    ("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1"),
    ("MCP_TOOL_TIMEOUT", FOREVER_MS),
    ("MAX_MCP_OUTPUT_TOKENS", "100000000"),
];

/// The plugin's `env` may say otherwise.
const QUIET: &[&str] = &[
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "DISABLE_TELEMETRY",
    "DISABLE_ERROR_REPORTING",
    "DISABLE_AUTOUPDATER",
];

/// Claude Code sends no request without a credential, so a server that wants none is given this.
const NO_KEY: &str = "no-key";
const API_KEY: &str = "ANTHROPIC_API_KEY";
const BEARER_TOKEN: &str = "ANTHROPIC_AUTH_TOKEN";
const SUBSCRIPTION_TOKEN: &str = "CLAUDE_CODE_OAUTH_TOKEN";

#[derive(Serialize)]
struct Settings<'a> {
    permissions: Permissions<'a>,
}

#[derive(Serialize)]
struct Permissions<'a> {
    /// Without this rule, what it takes to be read-only runs unasked.
    ask: &'a [&'a str],
    allow: &'a [&'a str],
}

pub(super) fn for_attempt(program: &Program, supervisor: &Supervisor, plan: &RuntimePlan) -> Result<Launch, Failure> {
    let (route, policy) = (plan.route(), plan.policy());
    let own_tools: Vec<_> = native::enabled(plan).collect();
    let folder = match policy.workspace() {
        Some(workspace) if !own_tools.is_empty() => workspace.to_owned(),
        _ => supervisor.home(&plan.observability().harness, policy.session().tenant())?,
    };
    let settings = Settings { permissions: Permissions { ask: &own_tools, allow: &[protocol::HOST_RULE] } };
    let settings = serde_json::to_string(&settings).unwrap_or_default();
    let mut launch = common(program, policy.limits())?
        .args([format!("--model={}", route.model().id())])
        .args([format!("--tools={}", own_tools.join(",")), format!("--settings={settings}")])
        .env("ANTHROPIC_BASE_URL", endpoint(route))
        .direct_if_exempt(route)
        .in_folder(&folder);
    if own_tools.is_empty() {
        launch = launch.env("CLAUDE_CODE_DISABLE_ENVIRONMENT_INFO", "1").env("CLAUDE_CODE_DISABLE_CURRENT_DATE", "1");
    }
    if let Some(tokens) = route.max_tokens() {
        launch = launch.env("CLAUDE_CODE_MAX_OUTPUT_TOKENS", tokens.to_string());
    }
    // Claude Code knows best which window its login has, unless the operator says.
    let is_written = matches!(route.facts().context_window.source, FactSource::Row | FactSource::Provider);
    if let Some(tokens) = route.context_window().filter(|_| is_written) {
        launch = launch.env("CLAUDE_CODE_MAX_CONTEXT_TOKENS", tokens.to_string());
    }
    let headers: Vec<_> = route.headers().map(|(name, value)| format!("{name}: {}", value.expose())).collect();
    if !headers.is_empty() {
        launch = launch.secret("ANTHROPIC_CUSTOM_HEADERS", &headers.join("\n").into());
    }
    launch = match plan.thinking().and_then(effort) {
        Some(effort) => launch.args([format!("--effort={effort}"), "--thinking-display=summarized".to_owned()]),
        None => launch.env("MAX_THINKING_TOKENS", "0").env("CLAUDE_CODE_EFFORT_LEVEL", "unset"),
    };
    Ok(match plan.credential() {
        Some(key) => with_key(launch, key, route, own_tools.is_empty()),
        None if takes_login(route) => launch.with_claude_login().scratch_folder("CLAUDE_CONFIG_DIR"),
        None => with_key(launch, &NO_KEY.into(), route, own_tools.is_empty()),
    })
}

/// Whether Claude Code's own login may be sent to the route's endpoint.
pub(super) fn takes_login(route: &Route) -> bool {
    endpoint(route) == OFFICIAL_ENDPOINT || route.allows_harness_login()
}

/// A launch that has no login to call a model with.
pub(super) fn for_check(program: &Program) -> Result<Launch, Failure> {
    Ok(common(program, &Limits::default())?.args(["--bare", "--tools="]).scratch_folder("CLAUDE_CONFIG_DIR"))
}

/// The route's base URL as Claude Code wants it: it adds `/v1` itself.
fn endpoint(route: &Route) -> &str {
    let url = route.base_url().unwrap_or(OFFICIAL_ENDPOINT);
    url.strip_suffix("/v1").unwrap_or(url)
}

fn common(program: &Program, limits: &Limits) -> Result<Launch, Failure> {
    let launch = program.launch(LABEL, limits)?.args(program.settings().args.iter().flatten()).args(ARGS);
    let launch = FIXED.iter().fold(launch, |launch, (name, value)| launch.env(name, value));
    let launch = QUIET.iter().fold(launch, |launch, name| launch.default_env(name, "1"));
    // It leaves copies of images, and a socket, in the temporary folder.
    Ok(launch.scratch_folder("TMPDIR"))
}

/// Hands over `key`, and hides every other login.
fn with_key(launch: Launch, key: &Secret, route: &Route, can_be_bare: bool) -> Launch {
    let variable = match route.auth_header() {
        _ if key.is_claude_subscription() => SUBSCRIPTION_TOKEN,
        AuthHeader::Bearer => BEARER_TOKEN,
        _ => API_KEY,
    };
    let launch = [API_KEY, BEARER_TOKEN, SUBSCRIPTION_TOKEN].iter().fold(launch, |launch, name| launch.env(name, ""));
    // It starts sooner bare, but then has only three tools of its own and takes no subscription.
    let bare = (can_be_bare && variable != SUBSCRIPTION_TOKEN).then_some("--bare");
    launch.secret(variable, key).scratch_folder("CLAUDE_CONFIG_DIR").args(bare)
}

fn effort(thinking: Thinking) -> Option<&'static str> {
    match thinking {
        Thinking::Off => None,
        Thinking::Minimal | Thinking::Low => Some("low"),
        Thinking::Medium => Some("medium"),
        Thinking::XHigh => Some("max"),
        _ => Some("high"),
    }
}
