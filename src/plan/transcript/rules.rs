//! What the plan lets into a transcript.

use std::cell::OnceCell;

use crate::{
    config::{CallIds, Quirks},
    plan::RuntimePlan,
    vocabulary::{Fingerprint, Media, Reasoning},
};

pub(super) struct Rules<'a> {
    plan: &'a RuntimePlan,
    pub(super) quirks: &'a Quirks,
    /// It takes a digest, so it is made only for a history that has signed reasoning.
    issuer: OnceCell<Fingerprint>,
}

pub(super) fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

pub(super) fn issuer(plan: &RuntimePlan) -> Fingerprint {
    let route = &plan.route;
    let endpoint = route.base_url().unwrap_or_default();
    Fingerprint::of([
        route.api().as_str().as_bytes(),
        endpoint.as_bytes(),
        route.model().id().as_bytes(),
        &plan.key.to_bytes(),
    ])
}

impl<'a> Rules<'a> {
    pub(super) fn of(plan: &'a RuntimePlan) -> Self {
        Self { plan, quirks: &plan.route.quirks, issuer: OnceCell::new() }
    }

    pub(super) fn takes_id(&self, id: &str) -> bool {
        match self.quirks.call_ids {
            CallIds::Visible { longest } => {
                (1..=longest).contains(&id.len()) && id.bytes().all(|c| c.is_ascii_graphic())
            }
            CallIds::Word { longest } => (1..=longest).contains(&id.len()) && id.chars().all(is_word),
            CallIds::Nine => id.len() == 9 && id.bytes().all(|c| c.is_ascii_alphanumeric()),
        }
    }

    pub(super) fn takes_calls(&self) -> bool {
        self.plan.route.compat.supports_tools != Some(false)
            && !(self.quirks.calls_need_tools && self.plan.tools().specs().is_empty())
    }

    pub(super) fn reasons(&self) -> bool {
        self.plan.route.reasoning
    }

    pub(super) fn takes_reasoning(&self, reasoning: &Reasoning) -> bool {
        match &reasoning.signature {
            Some(signature) => signature.issuer == *self.issuer.get_or_init(|| issuer(self.plan)),
            None => self.reasons() && !reasoning.text.trim().is_empty() && self.quirks.takes_unsigned_reasoning,
        }
    }

    pub(super) fn takes_file(&self, media: &Media) -> bool {
        self.plan.files.refusal(&self.plan.route, media).is_none()
    }

    pub(super) fn longest_result(&self) -> usize {
        self.plan.policy.limits.tool_result_bytes
    }
}
