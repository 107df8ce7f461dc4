//! What a turn leaves in its session for the next: a preferred fallback, and harnesses to avoid.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    config::Failover,
    policy::pauses::CLOCK_SLACK,
    vocabulary::{AutoOverride, HarnessId, HarnessSkip, ModelRef, Reason, SessionState, Timestamp},
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum SessionChange {
    Prefer(Option<AutoOverride>),
    Avoid(HarnessId, HarnessSkip),
    StopAvoiding(HarnessId),
}

impl SessionChange {
    pub(crate) fn apply_to(self, session: &mut SessionState) {
        match self {
            Self::Prefer(preference) => session.auto_override = preference.map(Box::new),
            Self::Avoid(harness, skip) => drop(session.harness_skips.insert(harness, skip)),
            Self::StopAvoiding(harness) => drop(session.harness_skips.remove(&harness)),
        }
    }
}

/// What earlier turns have left in a session.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Preferences {
    pub(crate) auto_override: Option<Box<AutoOverride>>,
    pub(crate) harness_skips: BTreeMap<HarnessId, HarnessSkip>,
}

impl Preferences {
    /// It ends what would last longer than any setting allows, since a gateway with a wrong clock wrote that.
    pub(crate) fn of(session: &SessionState, settings: &Failover, now: Timestamp) -> Self {
        let end_if_past = |until: &mut Timestamp, longest| {
            if *until > now + longest + CLOCK_SLACK {
                *until = now;
            }
        };
        let (mut auto_override, mut harness_skips) = (session.auto_override.clone(), session.harness_skips.clone());
        if let Some(preference) = &mut auto_override {
            let longest = if preference.follows_pause { settings.probe_interval } else { settings.cooldown.step(0) };
            end_if_past(&mut preference.until, longest);
        }
        harness_skips.values_mut().for_each(|skip| end_if_past(&mut skip.until, settings.skip_ttl));
        Self { auto_override, harness_skips }
    }
}

/// A fallback that has answered because the primary failed.
pub(super) struct StandIn<'a> {
    pub(super) model: &'a ModelRef,
    pub(super) primary: &'a ModelRef,
    pub(super) reason: Reason,
    pub(super) primary_paused_until: Option<Timestamp>,
}

impl StandIn<'_> {
    /// The session prefers it until the primary's pause ends, or for the first `cooldownMs` step if it has none.
    pub(super) fn preference(
        &self,
        earlier: Option<&AutoOverride>,
        settings: &Failover,
        now: Timestamp,
    ) -> AutoOverride {
        // Following an override does not prolong it.
        let running = earlier.filter(|it| it.until > now && !it.follows_pause).map(|earlier| earlier.until);
        AutoOverride {
            model: self.model.clone(),
            primary: self.primary.clone(),
            reason: self.reason,
            until: self.primary_paused_until.or(running).unwrap_or(now + settings.cooldown.step(0)),
            follows_pause: self.primary_paused_until.is_some(),
        }
    }
}
