//! Finds the secrets in a server's arguments, variables and headers. A server may echo any part of a value alone.

use percent_encoding::percent_decode_str;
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
/// What follows a flag that starts so is not its value.
const SWITCHES: [&str; 3] = ["--no-", "--skip-", "--disable-"];
/// A shell's command may hold a variable, whose JSON holds a connection string.
const DEEPEST: usize = 6;

pub(super) fn is_secret(name: &str, value: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let rest = name.strip_suffix("keys").or(name.strip_suffix("key")).map(|rest| rest.trim_end_matches(['_', '-']));
    let is_plain = |rest: &str| !looks_secret(rest) && PLAIN_KEYS.iter().any(|word| rest.ends_with(word));
    let is_plain_key = value.len() < LONGEST_PLAIN_KEY && rest.is_some_and(is_plain);
    // The place where tokens are had, and the folder after a switch such as `--oauth`.
    let is_place = name.contains("token") && value.starts_with("https://") && value.ends_with("/token")
        || name.ends_with("auth") && ["/", "./", "~/"].iter().any(|start| value.starts_with(start));
    looks_secret(&name) && !is_plain_key && !is_place
}

pub(super) fn remember_in_args(args: &[String], secrets: &mut KnownSecrets) {
    in_args(args.iter().map(String::as_str), DEEPEST, secrets);
}

pub(super) fn remember_in(name: &str, value: &str, secrets: &mut KnownSecrets) {
    in_value(name, value, DEEPEST, secrets);
}

fn in_args<'a>(args: impl Iterator<Item = &'a str>, depth: usize, secrets: &mut KnownSecrets) {
    let mut flag = "";
    for arg in args {
        match arg.split_once('=').filter(|_| arg.starts_with('-')) {
            Some((flag, value)) => in_value(flag, value, depth, secrets),
            None if !arg.starts_with('-') => in_value(flag, arg, depth, secrets),
            None => {}
        }
        let takes_value = arg.starts_with('-') && !arg.contains('=') && !SWITCHES.iter().any(|it| arg.starts_with(it));
        flag = if takes_value { arg } else { "" };
    }
}

/// The value may itself be settings: JSON, a header, `NAME=VALUE`, a connection string or a command.
fn in_value(name: &str, value: &str, depth: usize, secrets: &mut KnownSecrets) {
    let value = value.trim_matches(['"', '\'']);
    in_whole(name, value, secrets);
    let Some(depth) = depth.checked_sub(1) else { return };
    if let Ok(json @ (Value::Object(_) | Value::Array(_))) = serde_json::from_str(value) {
        return in_json("", &json, depth, secrets);
    }
    let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    match value.split_once(['=', ':']).filter(|(name, rest)| is_name(name) && !rest.starts_with("//")) {
        Some((name, rest)) => in_value(name, rest.trim(), depth, secrets),
        None if value.contains(' ') => in_args(value.split_whitespace(), depth, secrets),
        None => {}
    }
    // In a connection string, a value may have the characters that separate a query's.
    let settings = value.split(';').chain(value.split(['&', '?', ',', ' ', ';']));
    for (name, value) in settings.filter_map(|setting| setting.split_once('=')) {
        let (name, value) = (name.trim().rsplit(' ').next().unwrap_or_default(), value.trim_matches(['"', '\'']));
        if name.eq_ignore_ascii_case("pwd") && !value.starts_with('/') || is_secret(name, value) {
            secrets.remember(value);
        }
    }
}

fn in_json(name: &str, json: &Value, depth: usize, secrets: &mut KnownSecrets) {
    match json {
        // In JSON a bare `key` is mostly the name of a field.
        Value::String(value) if name == "key" && value.len() < LONGEST_PLAIN_KEY => {}
        Value::String(value) => in_value(name, value, depth, secrets),
        Value::Array(items) => items.iter().for_each(|item| in_json(name, item, depth, secrets)),
        Value::Object(fields) => fields.iter().for_each(|(name, field)| in_json(name, field, depth, secrets)),
        _ => {}
    }
}

fn in_whole(name: &str, value: &str, secrets: &mut KnownSecrets) {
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
    // A list of hosts, or MySQL's `@tcp(`, makes it no URL.
    let login = value.rsplit_once('@').map(|(start, _)| start.rsplit("://").next().unwrap_or_default());
    if let Some((_, password)) = login.and_then(|login| login.split_once(':')) {
        secrets.remember(password);
        secrets.remember(&percent_decode_str(password).decode_utf8_lossy());
    }
    for rest in value.split("Bearer ").skip(1) {
        secrets.remember(rest.split(['"', '\'', ' ', ',']).next().unwrap_or_default());
    }
    let name = name.to_ascii_lowercase();
    if name.ends_with("cookie") {
        let cookies = value.split(';').filter_map(|cookie| Some(cookie.split_once('=')?.1));
        cookies.filter(|cookie| cookie.len() >= SHORTEST_COOKIE).for_each(|cookie| secrets.remember(cookie));
    } else if name.ends_with("keys") || name.ends_with("secrets") {
        value.split([',', ';']).for_each(|key| secrets.remember(key));
    }
}
