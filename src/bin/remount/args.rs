//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum, ValueHint, builder::NonEmptyStringValueParser as NonEmpty};
use remount::Reason;

const EXAMPLES: &str = "\
Examples:
  remount run --model ollama/llama3.2 \"hi\"
  remount run --session work --tools read,exec \"Why does the build fail?\"
  remount route test --fail openai/gpt-5.5=rate_limit
  remount doctor --probe

Exit status: 0 success, 1 failed, 2 bad usage or configuration, 3 partial, 130 interrupted.
RUST_LOG sets what is logged to stderr; agents/harness=debug shows each selection.";

/// Runs agent turns that survive the failure of a harness, a key or a model.
#[derive(Debug, Parser)]
#[command(name = "remount", version, after_help = EXAMPLES, max_term_width = 110)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    #[command(flatten)]
    pub(crate) common: Common,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Options for every command")]
pub(crate) struct Common {
    /// The configuration, as JSON, JSON5 or YAML
    ///
    /// [default: $REMOUNT_CONFIG, $OPENCLAW_CONFIG_PATH, or ~/.openclaw/openclaw.json if it exists]
    #[arg(long, global = true, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(crate) config: Option<PathBuf>,
    /// Where sessions and pauses are kept: a folder, or a postgres://, redis:// or rediss:// URL
    ///
    /// [default: $REMOUNT_STATE, $XDG_STATE_HOME/remount, or ~/.local/state/remount]
    #[arg(long, global = true, value_name = "DIR|URL", value_hint = ValueHint::DirPath)]
    pub(crate) state: Option<PathBuf>,
    /// Whose sessions these are, on a gateway's state [default: default]
    #[arg(long, global = true, value_name = "ID", value_parser = NonEmpty::new())]
    pub(crate) tenant: Option<String>,
    /// Print one JSON document, and stream nothing
    #[arg(long, global = true)]
    pub(crate) json: bool,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Run one turn
    Run(Run),
    /// List the turns that wait to go on
    Turns,
    /// Continue a conversation's unfinished turn
    Resume(Resume),
    /// Predict a turn without running it
    #[command(subcommand)]
    Route(Route),
    /// Show the runtimes that can drive a model
    #[command(subcommand)]
    Harness(Harness),
    /// Show what is known of models, and where each fact comes from
    Models(Models),
    /// Show the next turn's model and runtime, overrides and pauses
    Status(Status),
    /// List, show or forget conversations
    #[command(subcommand)]
    Session(Session),
    /// Manage the pauses of failing keys and models
    #[command(subcommand)]
    Cooldown(Cooldown),
    /// Check the configuration and the harnesses' programs
    Doctor(Doctor),
    /// Print the configuration's JSON Schema, for editors
    Schema,
    /// Print a completion script for a shell
    Completions {
        /// The shell to complete in
        shell: clap_complete::Shell,
    },
}

#[derive(Debug, Args)]
pub(crate) struct Run {
    /// What to ask, or - to read it from stdin
    pub(crate) prompt: String,
    /// Continue this conversation [default: start a new one]
    #[arg(long, value_name = "ID", value_parser = NonEmpty::new())]
    pub(crate) session: Option<String>,
    /// Run as this agent of the configuration
    #[arg(long, value_name = "ID")]
    pub(crate) agent: Option<String>,
    /// Use this provider/model or alias in place of the configured chain
    #[arg(long, value_name = "REF")]
    pub(crate) model: Option<String>,
    /// Fall back to this model, in place of the configured fallbacks; may be repeated
    #[arg(long, value_name = "REF")]
    pub(crate) fallback: Vec<String>,
    /// Make a repeat of this request in the same session replay its result, be refused if it acted, or continue it
    #[arg(long, value_name = "KEY", requires = "session", value_parser = NonEmpty::new())]
    pub(crate) idempotency_key: Option<String>,
    /// Stop before the next model request once the turn has cost this many US dollars
    #[arg(long, value_name = "DOLLARS", value_parser = dollars)]
    pub(crate) max_cost: Option<f64>,
    /// Attach a PNG, JPEG, GIF or WebP image; may be repeated
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(crate) image: Vec<PathBuf>,
    /// Ask for an answer that fits the JSON Schema in this file, and print it as JSON
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(crate) schema: Option<PathBuf>,
    /// Whether the first step must call a tool: auto, none, required, or a tool's name
    #[arg(long, value_name = "CHOICE", value_parser = NonEmpty::new())]
    pub(crate) tool_choice: Option<String>,
    #[command(flatten)]
    pub(crate) tooling: Tooling,
}

#[derive(Debug, Args)]
pub(crate) struct Resume {
    /// The session's id
    #[arg(value_parser = NonEmpty::new())]
    pub(crate) session: String,
    /// Let this pending call run; may be repeated
    #[arg(long, value_name = "CALL_ID")]
    pub(crate) approve: Vec<String>,
    /// Refuse this pending call; may be repeated
    #[arg(long, value_name = "CALL_ID")]
    pub(crate) deny: Vec<String>,
    #[command(flatten)]
    pub(crate) tooling: Tooling,
}

#[derive(Debug, Args)]
pub(crate) struct Tooling {
    /// The folder that tools work in [default: the agent's workspace, or the current folder]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub(crate) workspace: Option<PathBuf>,
    /// The tools to offer, separated by commas [default: none]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub(crate) tools: Vec<ToolName>,
    /// The tools whose calls need approval: it is asked for at a terminal, and otherwise the turn is left open
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub(crate) ask: Vec<ToolName>,
    /// Let exec see this environment variable, although it looks like a credential; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = NonEmpty::new())]
    pub(crate) pass_env: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum ToolName {
    /// Read a text file in the workspace
    Read,
    /// Write a file in the workspace
    Write,
    /// Run any shell command as you, starting in the workspace; left out under a configured sandbox
    Exec,
    /// The tools of the servers in `mcp.servers`
    #[cfg_attr(not(feature = "mcp"), value(skip))]
    Mcp,
}

impl ToolName {
    /// Its name in tool policy.
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Exec => "exec",
            Self::Mcp => "bundle-mcp",
        }
    }
}

#[derive(Debug, Subcommand)]
pub(crate) enum Route {
    /// Show which harness each model gets, and what a turn would try; nothing is started or sent
    Test(RouteTest),
}

#[derive(Debug, Args)]
pub(crate) struct RouteTest {
    /// Test this provider/model or alias in place of the configured chain; the primary keeps its fallbacks
    #[arg(value_name = "REF")]
    pub(crate) model: Option<String>,
    /// Test this agent of the configuration
    #[arg(long, value_name = "ID")]
    pub(crate) agent: Option<String>,
    /// Test the next turn of this conversation
    #[arg(long, value_name = "ID")]
    pub(crate) session: Option<String>,
    /// Suppose that a model fails, as in openai/gpt-5.5=rate_limit, or a harness, as in codex=timeout; may be repeated
    #[arg(long, value_name = "REF=REASON", value_parser = supposition)]
    pub(crate) fail: Vec<(String, Reason)>,
    /// Also show what each plugin answers for a model that is bound to none
    #[arg(long)]
    pub(crate) detail: bool,
}

fn supposition(text: &str) -> Result<(String, Reason), String> {
    let (model, reason) = text.rsplit_once('=').ok_or("expected REF=REASON, such as openai/gpt-5.5=rate_limit")?;
    Ok((model.into(), reason.parse().map_err(|unknown| format!("{unknown}"))?))
}

#[derive(Debug, Subcommand)]
pub(crate) enum Harness {
    /// List the harnesses, whether each is available, and the models bound to it
    List {
        /// Also show aliases, native tools, keys and retry counts
        #[arg(long)]
        detail: bool,
    },
}

#[derive(Debug, Args)]
pub(crate) struct Models {
    /// A provider/model or alias; it need not be configured [default: the configured models]
    #[arg(value_name = "REF")]
    pub(crate) models: Vec<String>,
    /// Show them as this agent of the configuration sees them
    #[arg(long, value_name = "ID")]
    pub(crate) agent: Option<String>,
}

#[derive(Debug, Args)]
pub(crate) struct Status {
    /// Include this conversation's overrides
    #[arg(long, value_name = "ID")]
    pub(crate) session: Option<String>,
    /// Show this agent of the configuration
    #[arg(long, value_name = "ID")]
    pub(crate) agent: Option<String>,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Session {
    /// List the conversations
    List,
    /// Print the transcript
    Show {
        /// The session's id
        id: String,
    },
    /// Forget the transcript, the overrides and the harnesses' native threads
    Reset {
        /// The session's id
        id: String,
    },
}

#[derive(Debug, Subcommand)]
pub(crate) enum Cooldown {
    /// End all pauses, and bring the sessions that were waiting for one back to their primary
    ///
    /// A session that fell back from a model without a pause keeps to its fallback for the first
    /// failover.cooldownMs step, and one whose harness failed to log in avoids it for failover.skipTtlMs.
    Clear,
}

#[derive(Debug, Args)]
pub(crate) struct Doctor {
    /// Repair legacy spellings in the file, keeping its comments, and leave a backup beside it
    #[arg(long)]
    pub(crate) fix: bool,
    /// Try a prompt, a tool round and a takeover on each candidate; this uses tokens
    #[arg(long)]
    pub(crate) probe: bool,
}

/// A path need not be Unicode, so it is not read through [`Env`].
pub(crate) fn path_in(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|dollars: &f64| dollars.is_finite() && *dollars > 0.0)
        .ok_or("expected a number above zero, such as 0.50")
}
