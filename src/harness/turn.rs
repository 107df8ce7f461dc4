use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use parking_lot::RwLock;
use tokio_util::task::TaskTracker;

use super::{
    events::{EventSink, MediaQueue},
    journal::Journal,
    meter::Meter,
    stop::Stop,
    toolbox::{ToolHooks, Toolbox},
};
use crate::{
    host::{Classifier, ProgressSink, StepGuard, TurnContext},
    vocabulary::{Clock, Event, Failure, Scrubber, ToolCall, ToolProgress},
};

/// The host's code that attempts reach.
#[derive(Default)]
pub(crate) struct Hooks {
    pub(crate) tools: ToolHooks,
    pub(crate) classifiers: Vec<Box<dyn Classifier>>,
    pub(crate) step_guards: Vec<Box<dyn StepGuard>>,
    /// Whether spans may hold the conversation's text.
    pub(crate) captures_content: bool,
}

/// What all attempts of an admitted turn share. Each part guards its own state.
pub(crate) struct SharedTurn {
    pub(crate) context: TurnContext,
    pub(crate) hooks: Arc<Hooks>,
    pub(crate) toolbox: Toolbox,
    pub(crate) stop: Arc<Stop>,
    pub(crate) events: EventSink,
    pub(crate) media: MediaQueue,
    /// A summary shares the meter of the turn that it is for.
    pub(crate) meter: Arc<Meter>,
    pub(crate) journal: Journal,
    pub(crate) scrubber: RwLock<Scrubber>,
    pub(crate) clock: Clock,
    /// Children that harnesses are still stopping.
    pub(crate) lingering: OnceLock<TaskTracker>,
}

impl SharedTurn {
    /// `Err` if the turn may make no further model request.
    pub(crate) async fn check_budget(&self) -> Result<(), Failure> {
        self.meter.check(self.context.policy().budget)?;
        if self.hooks.step_guards.is_empty() {
            return Ok(());
        }
        let mut checked = self.stop.guard(self.meter.ask(&self.hooks.step_guards, &self.context)).await?;
        if let Err(over) = &mut checked {
            self.scrubber.read().strict().scrub_string(&mut over.detail);
        }
        checked
    }
}

impl ProgressSink for SharedTurn {
    fn report(&self, call: &ToolCall, text: &str) {
        if self.journal.is_running(&call.id) {
            let text = self.scrubber.read().scrub(text).into_owned();
            let progress = ToolProgress { call_id: call.id.clone(), name: call.name.clone(), text };
            self.events.offer(Event::ToolProgress(Arc::new(progress)));
        }
    }
}

impl fmt::Debug for SharedTurn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.context.fmt(f)
    }
}
