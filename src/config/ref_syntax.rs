//! How a model ref is spelt, whichever agent it belongs to.

use std::collections::HashMap;

use super::{
    providers::{Providers, provider_id},
    report::abridged,
    well_known::{WellKnown, names_itself_in_ids},
};
use crate::vocabulary::{ModelRef, ProviderId};

pub(super) const LONGEST_REF: usize = 1024;

/// The key of an agent's model entry, in the spelling that a route looks up.
pub(super) fn entry_key(written: &str, providers: &Providers) -> Result<String, String> {
    let written = checked(written)?;
    Ok(split(written)?
        .map_or_else(|| written.to_owned(), |(provider, id)| canonical(provider, id, providers).to_string()))
}

/// The key of the entry that `key` names through an alias, as `quick` or `lab/quick`. A provider's name is no alias.
pub(super) fn behind_alias<'a>(
    key: &str,
    aliases: &[&'a HashMap<String, String>],
    providers: &Providers,
) -> Option<&'a str> {
    let entry = |alias: &str| aliases.iter().find_map(|table| table.get(&alias.to_lowercase())).map(String::as_str);
    match key.split_once('/') {
        Some((provider, id)) if providers.has_row(provider, id) => None,
        Some((provider, id)) => entry(id).filter(|entry| entry.split('/').next() == Some(provider)),
        None => {
            let name = providers.id(provider_id(key));
            entry(key).filter(|_| !providers.entries.contains_key(&name) && WellKnown::find(name.as_str()).is_none())
        }
    }
}

/// Every way to read a ref as a name and a profile. A profile's id may itself hold `@`, and so may a model's.
pub(super) fn profile_splits(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.match_indices('@').filter_map(|(at, _)| Some((text.get(..at)?, text.get(at + 1..)?)))
}

pub(super) fn checked(text: &str) -> Result<&str, String> {
    let text = text.trim();
    if text.is_empty() || text.len() > LONGEST_REF || text.contains(char::is_control) {
        return Err(not_a_ref(text));
    }
    Ok(text)
}

/// `None` for a bare id.
pub(super) fn split(text: &str) -> Result<Option<(ProviderId, &str)>, String> {
    match text.split_once('/').map(|(provider, id)| (provider.trim(), id.trim())) {
        Some(("", _) | (_, "")) => Err(not_a_ref(text)),
        halves => Ok(halves.map(|(provider, id)| (provider_id(provider), id))),
    }
}

pub(super) fn not_a_ref(text: &str) -> String {
    format!("{:?} is not a model ref: expected provider/model or an alias", abridged(text))
}

/// Settles whether the id begins with the provider's name. A row of exactly this id always decides.
pub(super) fn canonical(provider: ProviderId, id: &str, providers: &Providers) -> ModelRef {
    let provider = providers.id(provider);
    let id = match unprefixed(provider.as_str(), id, providers) {
        "auto" if provider == "openrouter" && !providers.has_row("openrouter", "auto") => "openrouter/auto",
        id => id,
    };
    ModelRef::new(provider, id)
}

/// Drops every repeat of the provider's name, since a reported or stored ref is resolved again.
pub(super) fn unprefixed<'a>(provider: &str, mut id: &'a str, providers: &Providers) -> &'a str {
    while let Some((prefix, rest)) = id.split_once('/')
        && prefix.eq_ignore_ascii_case(provider)
        && !rest.is_empty()
        && !names_itself_in_ids(provider)
        && !providers.has_row(provider, id)
    {
        id = rest.trim_start();
    }
    id
}
