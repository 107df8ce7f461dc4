//! Actions that a harness runs with tools of its own.

use std::sync::Arc;

use super::passage::{Entry, Passage, Review};
use crate::{
    harness::{
        attempt::{Acting, AttemptState},
        manifest::OwnTools,
        spans::ToolSpan,
    },
    host::ToolOutput,
    plan::nesting,
    vocabulary::{Effect, Failure, ToolCall},
};

/// The gate's answer to [`Attempt::ask_native`](crate::harness::Attempt::ask_native).
#[derive(Debug)]
pub enum Permission {
    /// The action is journalled and may run.
    Granted(NativeAction),
    /// It must not run. The text is for the model.
    Refused(String),
}

/// A native action that has started. If it is dropped unfinished, its outcome is unknown and
/// nothing may follow a failure of the attempt.
#[derive(Debug)]
#[must_use = "an action that is not finished has an unknown outcome"]
pub struct NativeAction {
    passage: Passage,
    acting: Acting,
    span: ToolSpan,
}

impl NativeAction {
    /// Journals the action's result, after the host's middleware.
    pub async fn finish(self, output: ToolOutput) -> Result<(), Failure> {
        let Self { passage, acting, span } = self;
        let attempt = passage.attempt().clone();
        let finish = async move {
            passage.finish(output, span).await?;
            acting.finish().await
        };
        attempt.life.journalled(Box::pin(finish)).await
    }
}

/// A native action that a harness has spoken of, and may yet ask about. It is in the journal: if it is
/// dropped, its outcome is unknown. The output timers run on.
#[derive(Debug)]
#[must_use = "an action that is not finished or withdrawn has an unknown outcome"]
pub struct AnnouncedAction(Passage);

impl AnnouncedAction {
    /// Asks whether it may run, as `call`, which may say more than the announcement did.
    pub async fn ask(self, call: ToolCall) -> Result<Permission, Failure> {
        let attempt = self.0.attempt().clone();
        if self.0.is(&call) {
            return decide(self.0, true).await;
        }
        self.0.withdraw("The agent stopped here to ask for permission.");
        ask_native(&attempt, call).await
    }

    /// Says that it has started without asking.
    pub async fn start(self) -> Result<NativeAction, Failure> {
        let acting = self.0.attempt().start_acting()?;
        // It is too late to refuse it, but it may be the call that a tool choice asked for.
        let _ = self.0.ruled_out_by_choice();
        let span = self.0.report_start().await;
        Ok(NativeAction { passage: self.0, acting, span })
    }

    /// Says that the harness has given it up without starting it.
    pub fn withdraw(self) {
        self.0.withdraw("The agent did not run this call.");
    }
}

pub(crate) async fn ask_native(attempt: &Arc<AttemptState>, call: ToolCall) -> Result<Permission, Failure> {
    nesting::check_call(&call).map_err(|failure| attempt.life.revoke(failure))?;
    decide(Passage::propose(attempt, call, Effect::NativeAction, None), false).await
}

async fn decide(passage: Passage, is_journalled: bool) -> Result<Permission, Failure> {
    let attempt = passage.attempt().clone();
    let acting = attempt.start_acting()?;
    let decide = async move {
        let refusal =
            match passage.forbidden().or_else(|| passage.barred_by_doubt()).or_else(|| passage.ruled_out_by_choice()) {
                None => match passage.review_new().await? {
                    Review::Refused(refusal) => Some(refusal),
                    // The guards' wish for approval of a native action comes back as a refusal.
                    Review::Allowed | Review::Ask(_) => passage.check_suspension().map(|()| None)?,
                },
                refusal => refusal,
            };
        if !is_journalled {
            Passage::journal(
                passage.attempt(),
                &[(&passage, if refusal.is_none() { Entry::Starting } else { Entry::Refused })],
            )
            .await?;
        }
        if let Some(refusal) = refusal {
            let text = passage.refuse(refusal).await.text;
            return acting.finish().await.map(|()| Permission::Refused(text));
        }
        passage.may_have_started();
        let span = passage.report_start().await;
        Ok(Permission::Granted(NativeAction { passage, acting, span }))
    };
    attempt.life.journalled(Box::pin(decide)).await
}

pub(crate) async fn announce_native(
    attempt: &Arc<AttemptState>,
    mut call: ToolCall,
) -> Result<AnnouncedAction, Failure> {
    // It is too late to refuse it, so it is kept in a form that can be read back.
    if nesting::check_call(&call).is_err() {
        call.arguments = serde_json::json!({"input": call.arguments.to_string()});
    }
    let passage = Passage::propose(attempt, call, Effect::NativeAction, None);
    // It may be under way whether or not the store takes note.
    passage.may_have_started();
    let journal = async move {
        Passage::journal(passage.attempt(), &[(&passage, Entry::Starting)]).await?;
        Ok(AnnouncedAction(passage))
    };
    attempt.life.journalled(Box::pin(journal)).await
}

pub(crate) async fn sending_prompt(attempt: &Arc<AttemptState>) -> Result<(), Failure> {
    if attempt.life.setup.manifest.own_tools != OwnTools::Opaque {
        return attempt.life.check();
    }
    let turn = attempt.life.setup.turn.clone();
    let note = async move { turn.journal.lose_sight().await };
    attempt.life.journalled(Box::pin(note)).await
}
