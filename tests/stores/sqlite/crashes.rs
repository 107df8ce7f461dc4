//! Whole turns, in a process that is killed again and again.

use std::{
    collections::{BTreeMap, HashSet},
    fs,
    io::Write,
    path::{Path, PathBuf},
    time::Duration,
};

use remount::{
    Config, Message, Reason, Role, Runtime, Status, ToolCall, TurnRequest,
    builtin::Builtin,
    config::Env,
    store::{SqliteStore, Store},
    testing::{ProviderRequest, Reply, ScriptedProvider},
    tool::{Invocation, ToolOutput, ToolSpec},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Home,
    child::{self, Child},
};
use crate::support::transcript;

const STORES: u64 = 10;
const KILLS_PER_STORE: u64 = 20;
const TOOL_STEPS: usize = 2;
const TURNS_PER_SESSION: usize = 4;

#[derive(Serialize, Deserialize)]
struct Job {
    database: PathBuf,
    provider: Value,
    /// The first is a retry, if the last process was killed in it.
    turns: std::ops::Range<usize>,
}

#[derive(Serialize, Deserialize)]
enum Progress {
    Opening,
    Open,
    Answered(Vec<Message>),
    RefusedAsDuplicate,
}

fn session_of(turn: usize) -> String {
    format!("session {}", turn / TURNS_PER_SESSION)
}

/// The tools' effects: a line for each run.
fn effects(database: &Path) -> PathBuf {
    database.with_file_name("effects")
}

/// Asks for each step that has no result since the prompt, so a turn that starts over repeats its steps.
fn model(request: &ProviderRequest) -> Reply {
    let prompt = request.user_texts().last().and_then(|text| text.lines().last()).unwrap().to_owned();
    let messages = request.body()["messages"].as_array().unwrap();
    let since_prompt = messages.iter().rev().take_while(|message| message["role"] != "user");
    match since_prompt.filter(|message| message["role"] == "tool").count() {
        TOOL_STEPS => Reply::text(format!("{prompt} is done")),
        step => Reply::call("act", json!({"effect": format!("{prompt} step {step}")})),
    }
}

async fn run_turns(job: Job) {
    let tell = |progress| child::tell(&serde_json::to_string::<Progress>(&progress).unwrap());
    let config = json!({"providers": {"a": job.provider}, "agents": {"defaults": {"model": "a/m"}}});
    let builder = Runtime::builder(Config::from_json(config, &Env::default()).unwrap()).builtin(Builtin::new());
    let effects = effects(&job.database);
    let act = move |call: Invocation| {
        let line = format!("{}\n", call.arguments()["effect"].as_str().unwrap());
        fs::File::options().create(true).append(true).open(&effects).unwrap().write_all(line.as_bytes()).unwrap();
        async {
            tokio::time::sleep(Duration::from_millis(1)).await;
            Ok(ToolOutput::text("acted"))
        }
    };

    tell(Progress::Opening);
    let store = SqliteStore::open(&job.database).await.unwrap();
    let runtime =
        builder.store(store).tool(ToolSpec::new("act", "Acts.", json!({"type": "object"})), act).build().unwrap();
    tell(Progress::Open);
    for turn in job.turns {
        let request =
            TurnRequest::new(format!("turn {turn}")).session(session_of(turn)).idempotency_key(turn.to_string());
        let result = runtime.run(request).await.unwrap();
        let result = result.first_result.clone().map_or(result, |first| *first);
        tell(match (result.status, result.stop_reason) {
            (Status::Success, _) | (_, Some(Reason::OutcomeUnknown)) => Progress::Answered(result.messages),
            (_, Some(Reason::Duplicate)) => Progress::RefusedAsDuplicate,
            _ => panic!("turn {turn} failed: {result:?}"),
        });
    }
}

#[tokio::test]
async fn sigkill_loses_nothing_and_repeats_no_tool() {
    if let Some(job) = child::input() {
        return run_turns(serde_json::from_str(&job).unwrap()).await;
    }
    let provider = ScriptedProvider::answering(model).unwrap();
    let mut tally = BTreeMap::new();
    for seed in 0..STORES {
        let home = Home::new();
        let ends = kill_repeatedly(&home, &provider, &mut fastrand::Rng::with_seed(seed)).await;
        for outcome in audit(&home, &ends).await {
            *tally.entry(outcome).or_insert(0) += 1;
        }
    }
    println!("{} kills: {tally:#?}", STORES * KILLS_PER_STORE);
    assert!(tally.len() > 1, "no kill interrupted a turn");
}

/// Returns how each turn ended for its caller: with these messages, or refused after five resumes.
async fn kill_repeatedly(
    home: &Home,
    provider: &ScriptedProvider,
    random: &mut fastrand::Rng,
) -> Vec<Option<Vec<Message>>> {
    let mut ends = Vec::new();
    for life in 0..=KILLS_PER_STORE {
        // The last process is left to finish the turn that was interrupted.
        let is_last = life == KILLS_PER_STORE;
        let turns = ends.len()..if is_last { ends.len() + 1 } else { usize::MAX };
        let job = Job { database: home.path(), provider: provider.entry("openai-completions"), turns };
        let mut child = Child::spawn(&serde_json::to_string(&job).unwrap());

        // Counting reports spreads the kills alike on slow and fast machines. The first falls on creating the file.
        let kill_after = if life == 0 { 1 } else { random.usize(1..=4) };
        let delay = Duration::from_micros(random.u64(0..25_000));
        let mut reports = 0;
        while let Some(report) = child.hear().await {
            match serde_json::from_str(&report) {
                Ok(Progress::Answered(messages)) => ends.push(Some(messages)),
                Ok(Progress::RefusedAsDuplicate) => ends.push(None),
                // The kill can cut a report short, and then the caller has not heard it.
                Ok(Progress::Opening | Progress::Open) | Err(_) => {}
            }
            reports += 1;
            if reports == kill_after && !is_last {
                std::thread::sleep(delay);
                child.signal(rustix::process::Signal::KILL);
            }
        }
        let status = child.process.wait().await.unwrap();
        assert_eq!(status.code(), is_last.then_some(0), "the process failed by itself");
    }
    ends
}

/// Compares the store with what callers were told and what tools did. Returns a label for each turn.
async fn audit(home: &Home, ends: &[Option<Vec<Message>>]) -> Vec<&'static str> {
    let integrity: String = home.sql().query_row("PRAGMA integrity_check", [], |row| row.get(0)).unwrap();
    assert_eq!(integrity, "ok");
    let effects = fs::read_to_string(effects(&home.path())).unwrap();
    let mut ran = HashSet::new();
    effects.lines().for_each(|effect| assert!(ran.insert(effect), "{effect} ran twice"));

    let store = SqliteStore::open(home.path()).await.unwrap();
    let mut labels = Vec::new();
    for (turn, end) in ends.iter().enumerate() {
        let found = store.read(&session_of(turn).into(), transcript()).await;
        let history = found.unwrap().messages;
        let turns = history.chunk_by(|_, next| next.role() != Role::User);
        let [stored] = turns.filter(|messages| messages[0].text() == format!("turn {turn}")).collect::<Vec<_>>()[..]
        else {
            panic!("the prompt of turn {turn} is not stored exactly once: {history:#?}");
        };
        let calls: Vec<&ToolCall> = stored.iter().flat_map(Message::calls).collect();
        let ran_here = calls.iter().filter(|call| ran.remove(call.arguments["effect"].as_str().unwrap())).count();
        let results = stored.iter().flat_map(Message::results).filter(|result| !result.is_error).count();
        assert!(results <= ran_here, "turn {turn} has a result of a tool that never ran");

        labels.push(match end {
            Some(acknowledged) if results == TOOL_STEPS => {
                assert_eq!((stored, ran_here), (&acknowledged[..], TOOL_STEPS), "turn {turn}");
                "answered"
            }
            Some(acknowledged) => {
                assert!(stored == acknowledged && ran_here <= results + 1, "turn {turn} acted in doubt: {stored:#?}");
                "answered, with an unknown outcome"
            }
            None if calls.is_empty() => panic!("turn {turn} was refused, though it had not acted"),
            None => "closed after five resumes",
        });
    }
    assert!(ran.is_empty(), "these ran without being journalled: {ran:?}");
    labels
}
