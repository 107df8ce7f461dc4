//! One attempt on a server: it opens the thread, runs the turn, and cleans up after any other end.

use std::{path::PathBuf, time::Duration};

use semver::Version;
use serde::{Serialize, de::IgnoredAny};
use tokio::time::timeout;

use super::{
    calls::Calls,
    connection::{Pending, ThreadEvents},
    items::{self, Input},
    native::EnabledTools,
    protocol::{OnThread, OnTurn, Started},
    server::{HangCheck, IdleThread, Server},
    settings::Settings,
    stream::{Progress, Stream},
    support::strict_schema,
    tools::Names,
};
use crate::{
    adapters::{
        programs::process::{INTERRUPT_GRACE, Lease},
        wire::responses::Item,
    },
    harness::Attempt,
    vocabulary::{Failure, Fingerprint, Message},
};

/// Earlier versions may never start a turn that has no input, so they are given [`CONTINUE_PROMPT`].
const TAKES_EMPTY_INPUT: Version = Version::new(0, 145, 0);
/// The oldest version that is known to tell when a reply ends, and to ask for all its calls at once.
const TELLS_REPLY_ENDS: Version = Version::new(0, 177, 0);
const CONTINUE_PROMPT: &str = "Carry on from the last message above.";
const INTERRUPT_AGAIN: Duration = Duration::from_millis(50);

/// Unless it has finished well, dropping it interrupts its turn and unloads its thread.
pub(super) struct Run(Option<State>);

struct State {
    server: Lease<Server>,
    attempt: Attempt,
    /// The last request, whose reply may yet name a thread or turn to clean up.
    pending: Option<Pending>,
    thread: Option<String>,
    turn: Option<String>,
    events: Option<ThreadEvents>,
    progress: Progress,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ThreadStart<'a> {
    #[serde(flatten)]
    settings: &'a Settings<'a>,
    /// They show each call as it is written, and the end of each reply. They also echo all that the thread is
    /// sent, and a line past the limit would end every thread on the server.
    experimental_raw_events: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Inject<'a> {
    thread_id: &'a str,
    items: Vec<Item<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct TurnStart<'a> {
    thread_id: &'a str,
    input: Vec<Input<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    environments: Option<[(); 0]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_schema: Option<&'a serde_json::Value>,
}

impl Run {
    pub(super) fn new(server: Lease<Server>, attempt: Attempt) -> Self {
        let progress = Progress::default();
        Self(Some(State { server, attempt, pending: None, thread: None, turn: None, events: None, progress }))
    }

    /// `folder` is where the thread works if it has no business in the workspace.
    pub(super) async fn finish(mut self, folder: PathBuf) -> Result<(), Failure> {
        let Some(state) = &mut self.0 else { return Ok(()) };
        let outcome = state.run(folder).await;
        if outcome.is_ok() {
            self.0 = None;
        }
        outcome
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        let Some(state) = self.0.take() else { return };
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return state.server.process().begin_stop() };
        let (linger, hang_check) =
            (state.attempt.linger(), (!state.progress.is_over).then(|| state.server.begin_hang_check()));
        runtime.spawn(async move {
            state.clean_up(hang_check).await;
            drop(linger);
        });
    }
}

impl State {
    async fn run(&mut self, folder: PathBuf) -> Result<(), Failure> {
        let (attempt, connection) = (self.attempt.clone(), self.server.connection.clone());
        let (plan, limits) = (attempt.plan(), attempt.plan().policy().limits());
        let (enabled, info) = (EnabledTools::of(plan, folder), self.server.info().await?);
        let needs_input = info.version < TAKES_EMPTY_INPUT;
        let calls = Calls::new(&attempt, info.version >= TELLS_REPLY_ENDS);
        // A fresh server is the only way to see a login that has been made since.
        let settings = Settings::new(plan, &enabled, info);
        let settings = settings.inspect_err(|_| self.server.retire())?;
        let shape = settings.shape(plan);
        let (thread_id, unseen) = &match self.resume(shape).await? {
            Some(resumed) => resumed,
            None => {
                let messages = attempt.messages();
                let experimental_raw_events = items::fit_in_lines(&messages, limits.event_bytes);
                (self.start_thread(ThreadStart { settings: &settings, experimental_raw_events }).await?, messages)
            }
        };

        let (items, mut input) = items::split(unseen, Names::of(plan), limits.event_bytes);
        let is_prompt_at_risk = input.is_empty() && items::ends_in_long_prompt(unseen);
        if input.is_empty() && needs_input {
            input.push(Input::Text { text: CONTINUE_PROMPT });
        }
        if !items.is_empty() {
            let injection = connection.request("thread/inject_items", Inject { thread_id, items });
            self.pending.insert(injection).result::<IgnoredAny>().await?;
        }
        // Each piece of text comes twice, as a delta and in its item.
        let backlog_bytes = limits.reply_bytes.saturating_mul(2).max(limits.event_bytes);
        let events = self.events.insert(connection.listen(thread_id, backlog_bytes));
        let output_schema = strict_schema(plan.route());
        let start = TurnStart { thread_id, input, environments: settings.environments, output_schema };
        let request = connection.request("turn/start", start);
        let request = self.pending.insert(request);
        let turn = self.turn.insert(request.result::<Started>().await?.turn.ok_or_else(|| request.unknown_shape())?.id);
        let (attempt, connection, enabled, progress) = (&attempt, &*connection, &enabled, &mut self.progress);
        Stream { attempt, connection, enabled, thread: thread_id, turn, is_prompt_at_risk, progress }
            .follow(events, calls)
            .await?;

        attempt.bind_thread(thread_id);
        let thread = IdleThread { id: thread_id.clone(), shape, tokens: self.progress.tokens };
        self.server.keep_thread(plan.policy().session(), thread);
        Ok(())
    }

    async fn start_thread(&mut self, start: ThreadStart<'_>) -> Result<String, Failure> {
        let request = self.pending.insert(self.server.connection.request("thread/start", start));
        let thread = request.result::<Started>().await?.thread.ok_or_else(|| request.unknown_shape())?;
        Ok(self.thread.insert(thread.id).clone())
    }

    /// The session's thread and the messages that it missed, if it can be carried on. Any other is unloaded.
    async fn resume(&mut self, shape: Fingerprint) -> Result<Option<(String, Vec<Message>)>, Failure> {
        let bound = self.attempt.resume_thread().await?;
        let Some(idle) = self.server.take_thread(self.attempt.plan().policy().session()) else { return Ok(None) };
        let line_bytes = self.attempt.plan().policy().limits().event_bytes;
        let bound = bound.filter(|bound| items::fit_in_lines(&bound.missed, line_bytes));
        let Some(bound) = bound.filter(|bound| bound.handle == idle.id && idle.shape == shape) else {
            self.server.unload_thread(&idle.id);
            return Ok(None);
        };
        self.progress.tokens = idle.tokens;
        Ok(Some((self.thread.insert(idle.id).clone(), bound.missed)))
    }

    /// `hang_check` is held until it is known whether the server still answers.
    async fn clean_up(mut self, hang_check: Option<HangCheck>) {
        let process = self.server.process().clone();
        if timeout(INTERRUPT_GRACE, self.interrupt()).await.is_err() {
            // Other threads may be well, and this one can start nothing without the gate.
            self.server.retire();
            if self.progress.actions.any_running() {
                process.stop_for("was stopped, since it did not end a command when told to");
            }
        } else if let Some(thread) = self.thread.as_ref().filter(|_| process.is_running()) {
            // It holds a prompt that the next attempt would show again.
            return self.server.unload_thread(thread);
        }
        drop((self, hang_check));
        if !process.is_running() {
            process.ended().await;
        }
    }

    /// Returns when the turn and its commands have stopped, or the server has.
    async fn interrupt(&mut self) -> Option<()> {
        if let Some(request) = self.pending.as_mut().filter(|request| !request.is_answered()) {
            let Started { thread, turn } = request.answer().await.ok()?.ok()?;
            self.thread = self.thread.take().or(thread.map(|thread| thread.id));
            self.turn = turn.map(|turn| turn.id);
        }
        let (connection, thread_id, turn_id) = (&self.server.connection, self.thread.as_ref()?, self.turn.as_ref()?);
        let (events, progress) = (self.events.as_mut()?, &mut self.progress);
        while !progress.is_over {
            let mut request = connection.request("turn/interrupt", OnTurn { thread_id, turn_id });
            if request.answer::<IgnoredAny>().await.ok()?.is_ok() {
                break;
            }
            // It is turned down both after the turn's end and just before its start.
            while !progress.is_over
                && let Ok(event) = timeout(INTERRUPT_AGAIN, events.next()).await
            {
                progress.note(&event.ok()?);
            }
        }
        if progress.actions.any_running() {
            connection.request("thread/backgroundTerminals/clean", OnThread { thread_id });
        }
        while progress.actions.any_running() {
            progress.note(&events.next().await.ok()?);
        }
        Some(())
    }
}
