//! Finds the secrets in a server's arguments, variables and headers. A server may echo any part of a value alone.

use serde_json::Value;
use url::Url;

use crate::config::{
    base_url,
    known_secrets::KnownSecrets,
    secret_names::{embeds_secret, looks_secret},
};

/// Before `key`, these make it the name of a field or a project, which results are full of.
const PLAIN_KEYS: [&str; 14] = [
    "project",
    "space",
    "issue",
    "board",
    "team",
    "sort",
    "partition",
    "primary",
    "foreign",
    "hash",
    "range",
    "cache",
    "routing",
    "object",
];
/// From this length on, even such a key is taken for a credential.
const LONGEST_PLAIN_KEY: usize = 20;
/// Shorter cookies are preferences.
const SHORTEST_COOKIE: usize = 12;

pub(super) fn is_secret(name: &str, value: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let rest = name.strip_suffix("keys").or(name.strip_suffix("key")).map(|rest| rest.trim_end_matches(['_', '-']));
    let is_plain = |rest: &str| !looks_secret(rest) && PLAIN_KEYS.iter().any(|word| rest.ends_with(word));
    looks_secret(&name) && (value.len() >= LONGEST_PLAIN_KEY || !rest.is_some_and(is_plain))
}

pub(super) fn remember_in_args(args: &[String], secrets: &mut KnownSecrets) {
    let mut flag = "";
    for arg in args {
        match arg.split_once('=').filter(|_| arg.starts_with('-')) {
            Some((flag, value)) => remember_in(flag, value, secrets),
            None if !arg.starts_with('-') => remember_in(flag, arg, secrets),
            None => {}
        }
        // What follows a switch such as `--no-auth` is not its value.
        flag = if arg.starts_with('-') && !arg.starts_with("--no-") && !arg.contains('=') { arg } else { "" };
    }
}

/// The value may itself be settings: JSON, a header, `NAME=VALUE` or a connection string.
pub(super) fn remember_in(name: &str, value: &str, secrets: &mut KnownSecrets) {
    remember_whole(name, value, secrets);
    if let Ok(json @ Value::Object(_)) = serde_json::from_str(value) {
        return remember_in_json("", &json, secrets);
    }
    let is_header = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    if let Some((header, value)) = value.split_once(':').filter(|(name, _)| is_header(name)) {
        remember_whole(header, value.trim(), secrets);
    }
    // The first value may have the characters that separate the others.
    let settings = value.split(';').chain(value.split(['&', '?', ',', ' ', ';'])).chain([value]);
    for (name, value) in settings.filter_map(|setting| setting.split_once('=')) {
        let (name, value) = (name.trim().rsplit(' ').next().unwrap_or_default(), value.trim_matches(['"', '\'']));
        if name.eq_ignore_ascii_case("pwd") && !value.starts_with('/') || is_secret(name, value) {
            secrets.remember(value);
        }
    }
}

fn remember_in_json(name: &str, json: &Value, secrets: &mut KnownSecrets) {
    match json {
        Value::String(value) => remember_whole(name, value, secrets),
        Value::Array(items) => items.iter().for_each(|item| remember_in_json(name, item, secrets)),
        Value::Object(fields) => fields.iter().for_each(|(name, field)| remember_in_json(name, field, secrets)),
        _ => {}
    }
}

fn remember_whole(name: &str, value: &str, secrets: &mut KnownSecrets) {
    let is_plain_setting = value
        .split_once('=')
        .is_some_and(|(name, value)| looks_secret(name) && !is_secret(name, value) && !embeds_secret(value));
    if !is_secret(name, value) && (is_plain_setting || !embeds_secret(value)) {
        return;
    }
    secrets.remember(value);
    if let Ok(url) = Url::parse(value) {
        base_url::remember_login(&url, secrets);
    }
    for rest in value.split("Bearer ").skip(1) {
        secrets.remember(rest.split(['"', '\'', ' ', ',']).next().unwrap_or_default());
    }
    if name.to_ascii_lowercase().ends_with("cookie") {
        let cookies = value.split(';').filter_map(|cookie| Some(cookie.split_once('=')?.1));
        cookies.filter(|cookie| cookie.len() >= SHORTEST_COOKIE).for_each(|cookie| secrets.remember(cookie));
    }
}
