//! Projects a tool loop's messages one step at a time.

use super::state::AttemptState;
use crate::{plan::Projection, policy::View, vocabulary::Message};

/// What the last request of an attempt showed the model.
#[derive(Default)]
pub(crate) struct Shown {
    view: Option<View>,
    /// How many messages the turn had. While an attempt runs, they are only added to.
    own: usize,
    projection: Projection,
}

impl Shown {
    /// Moves on to the next request, and returns its messages.
    pub(in crate::harness) fn next(&mut self, attempt: &AttemptState) -> &[Message] {
        let (view, transcript) = (attempt.requests.hand_out_view(), attempt.plan().transcript());
        let earlier = std::mem::take(&mut self.projection);
        (self.own, self.projection) = attempt.turn().journal.read(|own| {
            let step = own.get(self.own..).filter(|_| self.view.as_ref().is_some_and(|last| last.is(&view)));
            let continued = step.and_then(|step| transcript.continued(earlier, step));
            (own.len(), continued.unwrap_or_else(|| transcript.projection(view.of(own))))
        });
        self.view = Some(view);
        &self.projection.messages
    }
}
