//! Carries a turn's changes of health to the store, where all sessions see them.

use std::{collections::HashMap, time::Duration};

use crate::{
    config::Failover,
    harness::within,
    host::StoreError,
    policy::{KeySlot, PauseChange, PauseRecords, PauseUpdate, Traffic, in_own_time},
    runtime::core::Core,
    vocabulary::{Pause, PauseKey, PauseScope, Timestamp},
};

/// Pauses are advice, so a turn does not wait long for them.
const PAUSE_TIMEOUT: Duration = Duration::from_secs(2);
/// A turn gives up after this many lost swaps, since other turns are updating the same pause.
const SWAP_TRIES: usize = 8;

/// One turn's copy of the pauses that it has read or written.
pub(super) struct SharedPauses<'a> {
    core: &'a Core,
    settings: &'a Failover,
    records: PauseRecords,
    has_met_a_record: bool,
    /// Set for a dry run, which changes nothing that is shared.
    rehearsal: Option<Rehearsal>,
}

#[derive(Default)]
struct Rehearsal {
    /// Its own copy of the gateway's traffic, by model.
    traffic: HashMap<PauseKey, Traffic>,
    /// What the store had under each name. A second reading would undo the dry run's own changes.
    stored: HashMap<PauseKey, Option<Pause>>,
}

impl<'a> SharedPauses<'a> {
    pub(super) fn live(core: &'a Core, settings: &'a Failover) -> Self {
        Self { core, settings, records: PauseRecords::new(), has_met_a_record: false, rehearsal: None }
    }

    pub(super) fn rehearsed(core: &'a Core, settings: &'a Failover) -> Self {
        Self { rehearsal: Some(Rehearsal::default()), ..Self::live(core, settings) }
    }

    pub(super) fn records(&self) -> &PauseRecords {
        &self.records
    }

    /// False while the store has had nothing on the turn's keys and models.
    pub(super) fn has_met_a_record(&self) -> bool {
        self.has_met_a_record
    }

    /// The records as a dry run found them.
    pub(super) fn into_stored(self) -> PauseRecords {
        let stored = self.rehearsal.unwrap_or_default().stored;
        stored.into_iter().filter_map(|(name, pause)| Some((name, pause?))).collect()
    }

    pub(super) async fn read(&mut self, keys: &[KeySlot], now: Timestamp) {
        let Some(model) = keys.first().map(|key| key.pauses.model) else { return };
        let names: Vec<_> = keys.iter().flat_map(|key| key.pauses.of_key()).chain([model]).collect();
        match within(PAUSE_TIMEOUT, self.core.store().pauses(&names)).await {
            Ok(stored) => {
                for (name, pause) in names.into_iter().zip(stored) {
                    if self.rehearsal.as_ref().is_none_or(|own| !own.stored.contains_key(&name)) {
                        self.rehearsal.iter_mut().for_each(|own| drop(own.stored.insert(name, pause.clone())));
                        self.set(name, pause, now);
                    }
                }
            }
            Err(error) => tracing::warn!(%error, "pauses are unreadable, so the candidate counts as healthy"),
        }
    }

    pub(super) async fn update(&mut self, update: &PauseUpdate, now: Timestamp) {
        self.with_traffic(update.names.model, |traffic| update.count_in(traffic));
        if update.reports_a_failure() || !self.records.is_empty() {
            Box::pin(self.change(update, update.names.all().len(), now)).await;
        }
    }

    /// Takes the single probe that `claim` asks for. False if another turn got there first.
    pub(super) async fn claim(&mut self, claim: &PauseUpdate, until: Timestamp, now: Timestamp) -> bool {
        for (taken, (scope, name)) in claim.names.all().into_iter().enumerate() {
            if !self.swap(claim, scope, name, now).await {
                // Only what was taken here is given back: a rival's claim can end at the same moment.
                self.change(&PauseUpdate { change: PauseChange::Unclaim(until), ..claim.clone() }, taken, now).await;
                return false;
            }
        }
        true
    }

    /// Applies the update to the first `scopes` of its records.
    async fn change(&mut self, update: &PauseUpdate, scopes: usize, now: Timestamp) {
        for (scope, name) in update.names.all().into_iter().take(scopes) {
            for _ in 0..SWAP_TRIES {
                if self.swap(update, scope, name, now).await {
                    break;
                }
            }
        }
    }

    /// False if the stored record was not the known one, which it then replaces.
    async fn swap(&mut self, update: &PauseUpdate, scope: PauseScope, name: PauseKey, now: Timestamp) -> bool {
        let (known, settings) = (self.records.get(&name).cloned(), self.settings);
        let changed =
            self.with_traffic(update.names.model, |it| update.apply(scope, known.as_ref(), it, settings, now));
        if changed == known {
            return true;
        }
        let rival = async {
            let store = self.core.store();
            if self.rehearsal.is_some()
                || within(PAUSE_TIMEOUT, store.swap_pause(name, known.as_ref(), changed.as_ref(), now)).await?
            {
                return Ok(None);
            }
            Ok::<_, StoreError>(Some(within(PAUSE_TIMEOUT, store.pauses(&[name])).await?.pop().flatten()))
        };
        let rival = rival.await.inspect_err(|error| tracing::warn!(%error, "a pause could not be stored"));
        // A store that refuses a swap from the record that it holds would have the turn spin.
        let rival = rival.ok().flatten().filter(|stored| *stored != known);
        let has_won = rival.is_none();
        self.set(name, rival.unwrap_or(changed), now);
        has_won
    }

    fn set(&mut self, name: PauseKey, record: Option<Pause>, now: Timestamp) {
        let Some(record) = record else { return drop(self.records.remove(&name)) };
        if record.scope == PauseScope::Model
            && let Some(pause) = in_own_time(record.clone(), self.settings, now).filter(|pause| pause.until.is_some())
        {
            self.with_traffic(name, |traffic| traffic.forget_failures(pause.only_for));
        }
        self.records.insert(name, record);
        self.has_met_a_record = true;
    }

    fn with_traffic<T>(&mut self, model: PauseKey, visit: impl FnOnce(&mut Traffic) -> T) -> T {
        let shared = &self.core.traffic;
        match &mut self.rehearsal {
            Some(own) => visit(own.traffic.entry(model).or_insert_with(|| shared.with(model, |it| it.clone()))),
            None => shared.with(model, visit),
        }
    }
}
