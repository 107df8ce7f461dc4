//! Turns a link of the chain into a candidate: its keys, its harness, and whether it fits the turn.

use std::{collections::HashSet, sync::Arc};

use super::{keys, request::ResolvedRequest};
use crate::{
    config::{Agent, Config, HarnessFallback, KeySelection, Route},
    host::Profile,
    plan::NativeTools,
    policy::{AuthOwner, Candidate, KeySlot, KeySource, RouteFacts, Selection, select, unavailability},
    runtime::{
        core::Core,
        snapshot::{Link, Snapshot},
    },
    vocabulary::{Failure, Fingerprint, HarnessId, NativePin, Reason},
};

pub(super) async fn candidate(
    core: &Core,
    request: &ResolvedRequest,
    link: &Link,
    pin: Option<&NativePin>,
    only_reads: bool,
    has_called: bool,
) -> Result<Candidate, Failure> {
    let route = &*link.route;
    let keeps_connection = pin.is_some_and(|pin| pin.connection.as_ref() == Some(route.model()));
    let listed = if keeps_connection { None } else { list_keys(core, request, link).await? };
    let has_no_key = listed.is_none() && !keeps_connection;
    let keys = listed.unwrap_or_else(|| [KeySlot::absent(route)].into());
    let facts = RouteFacts {
        route,
        auth: if keeps_connection { AuthOwner::Harness } else { auth_owner(route, &keys) },
        explicit: false,
        keeps_connection,
        native_tools: if only_reads { NativeTools::Restricted } else { request.policy().native_tools(route.model()) },
        sandbox: request.policy().sandbox,
        prompt: Some(&request.prompt),
    };
    let mut candidate = choose(&request.snapshot, facts, keys, pin);
    log_selection(route, &candidate.selection);
    candidate.unfit = candidate.unfit.or_else(|| missing_capability(request, route));
    if !has_called && candidate.unfit.is_none() {
        candidate.unfit = request.unmet_choice(route, &candidate.selection.harness);
    }
    if has_no_key && candidate.unfit.is_none() {
        candidate.unfit = operators_credential(&request.snapshot, link, &candidate.selection.harness);
    }
    Ok(candidate)
}

/// Selection for a plain turn of `agent`, outside any session.
pub(in crate::runtime) fn describe(core: &Core, snapshot: &Snapshot, agent: &Agent, link: &Link) -> Candidate {
    let route = &*link.route;
    let facts = RouteFacts {
        route,
        // Whether the host has a key depends on the turn.
        auth: if core.credentials.is_some() { AuthOwner::Runtime } else { auth_owner(route, &link.keys) },
        explicit: false,
        keeps_connection: false,
        native_tools: NativeTools::of(agent.native_tools, &agent.tools, route.model()),
        sandbox: agent.sandbox,
        prompt: None,
    };
    choose(snapshot, facts, link.keys.clone(), None)
}

/// The keys in the order that this turn is to try them. `None` if the host's source gives it none.
async fn list_keys(core: &Core, request: &ResolvedRequest, link: &Link) -> Result<Option<Arc<[KeySlot]>>, Failure> {
    let (route, snapshot) = (&link.route, &request.snapshot);
    let mut keys = link.keys.clone();
    if let Some(credentials) = core.credentials.as_ref().filter(|_| route.disabled.is_none()) {
        let profiles = credentials.source().profiles(route.model().provider(), &request.context).await;
        let mut profiles = profiles.map_err(|error| {
            let detail = format!("the credential source failed: {error}");
            Failure::new(Reason::HostError, snapshot.scrubber.strict().scrub(&detail))
        })?;
        if profiles.is_empty() {
            return Ok(None);
        }
        arrange(&mut profiles, route, &snapshot.config);
        let (configured, mut seen) = (Profile::configured(), HashSet::new());
        let slots = profiles.into_iter().flat_map(|profile| match profile == configured {
            true => link.keys.to_vec(),
            false => vec![KeySlot::new(route, Some(profile.id), profile.fingerprint, KeySource::Host)],
        });
        let mut slots: Vec<_> = slots.filter(|slot| seen.insert(slot.fingerprint)).collect();
        // Beside the host's keys, having no configured one is nothing to try.
        if slots.len() > 1 && route.sign_in.is_none() {
            slots.retain(|slot| slot.source != KeySource::Absent || slot.profile.is_some());
        }
        keys = slots.into();
    }
    if keys.len() > 1 && snapshot.config.failover().key_selection == KeySelection::Spread {
        // Each session ranks each key by itself, so adding or losing a key moves no other key's sessions.
        let session = request.policy().session().to_string();
        Arc::make_mut(&mut keys).sort_by_cached_key(|key| {
            let leads =
                key.source == KeySource::Login || (key.profile.is_some() && key.profile == route.preferred_profile);
            (!leads).then(|| Fingerprint::of([session.as_bytes(), &key.fingerprint.to_bytes()]))
        });
    }
    Ok(Some(keys))
}

/// Puts the ref's own profile first, and applies `auth.order` to the profiles that the configuration names.
/// The host's others keep their places, so that a tenant's own key is not passed over for the operator's.
fn arrange(profiles: &mut Vec<Profile>, route: &Route, config: &Config) {
    let is_preferred = |profile: &Profile| Some(&profile.id) == route.preferred_profile.as_ref();
    if !route.profile_order.is_empty() {
        let rank = |profile: &Profile| route.profile_order.iter().position(|id| *id == profile.id);
        profiles.retain(|profile| rank(profile).is_some() || is_preferred(profile) || !config.has_profile(&profile.id));
        let mut ranked: Vec<_> = profiles.iter().filter(|profile| rank(profile).is_some()).cloned().collect();
        ranked.sort_by_key(rank);
        let places = profiles.iter_mut().filter(|profile| rank(profile).is_some());
        places.zip(ranked).for_each(|(place, profile)| *place = profile);
    }
    profiles.sort_by_key(|profile| !is_preferred(profile));
}

fn auth_owner(route: &Route, keys: &[KeySlot]) -> AuthOwner {
    match keys.first().map(|key| key.source) {
        Some(KeySource::Configured | KeySource::Host | KeySource::Login) => AuthOwner::Runtime,
        _ if route.missing_key.is_some() => AuthOwner::Harness,
        _ => AuthOwner::Nobody,
    }
}

/// Selects the harness, and learns whether the built-in could take over from it.
fn choose(snapshot: &Snapshot, facts: RouteFacts<'_>, keys: Arc<[KeySlot]>, pin: Option<&NativePin>) -> Candidate {
    let roster = snapshot.roster();
    let selection = select(facts, pin, &roster);
    let builtin_unavailable = if selection.harness.is_builtin() {
        selection.unavailable.clone()
    } else if facts.keeps_connection {
        Some(Failure::new(Reason::HarnessUnsupported, "the session's connection belongs to its harness"))
    } else {
        unavailability(&HarnessId::PI, facts, &roster)
    };
    let mut candidate = Candidate::new(facts.route, keys, selection);
    candidate.builtin_unavailable = builtin_unavailable;
    candidate.keeps_connection = facts.keeps_connection;
    candidate.unfit =
        facts.route.disabled.clone().filter(|why| !facts.keeps_connection || why.reason == Reason::Vetoed);
    keys::narrow(candidate, snapshot, facts)
}

/// Why a turn that the host gave no key may not use the route: it would run at the operator's expense.
fn operators_credential(snapshot: &Snapshot, link: &Link, harness: &HarnessId) -> Option<Failure> {
    let route = &link.route;
    let needs_one = link.keys.iter().any(|key| key.source != KeySource::Absent)
        || route.missing_key.is_some()
        || route.sign_in.is_some()
        || route.has_credential_header()
        || route.allows_harness_login()
        || route.base_url().is_none() && snapshot.registry.get(harness).is_some_and(|it| it.manifest.own_login);
    needs_one.then(|| {
        let provider = route.model().provider();
        let detail = format!("the credential source lists no key for {provider}, nor `Profile::configured`");
        Failure::new(Reason::Auth, detail).caused_by_host()
    })
}

fn missing_capability(request: &ResolvedRequest, route: &Route) -> Option<Failure> {
    let has_tools = || !request.policy().forbids_calls() && request.tools_for(route.model()).next().is_some();
    let lacks = "the turn offers tools, and the model has compat.supportsTools false";
    (route.compat.supports_tools == Some(false) && has_tools()).then(|| Failure::new(Reason::MissingCapability, lacks))
}

fn log_selection(route: &Route, selection: &Selection) {
    tracing::debug!(
        target: "agents/harness",
        model = %route.model(),
        harness = %selection.harness,
        reason = selection.reason.as_str(),
        runtime = selection.requested.as_ref().map_or("auto", HarnessId::as_str),
        fallback = route.binding.fallback.map_or("unset", HarnessFallback::as_str),
        unavailable = selection.unavailable.as_ref().map(tracing::field::display),
        candidates = (selection.requested.is_none() || !selection.answers.is_empty()).then(|| tracing::field::debug(&selection.answers)),
        "agent harness selected",
    );
}
