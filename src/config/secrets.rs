//! Turns what is written in a secret's place into the secret, or into the reason that there is none.

use super::{
    ConfigError,
    env::is_variable_name,
    loading::{Loading, unset},
    raw::{self, SecretInput, SecretSource, Template, TextOr},
    report::abridged,
    secret_names::{embeds_secret, looks_secret},
};
use crate::vocabulary::Secret;

/// A value, or a sentence on why it cannot be had. The lack disables a candidate; it does not stop the load.
pub(super) type Available<T> = Result<T, String>;

pub(super) struct Resolved {
    pub(super) text: String,
    /// The variables that the text came from.
    pub(super) variables: Vec<String>,
    /// Whether it came from a file of secrets.
    pub(super) is_from_file: bool,
}

impl Resolved {
    /// Whether it is a credential, as the value of the header or variable `name`.
    pub(super) fn is_secret_as(&self, name: &str) -> bool {
        let mut names = self.variables.iter().map(String::as_str).chain([name]);
        self.is_from_file || names.any(looks_secret) || embeds_secret(&self.text)
    }
}

/// Whether HTTP can carry this text in a header.
pub(super) fn fits_header(text: &str) -> bool {
    !text.chars().any(|c| c.is_control() && c != '\t')
}

/// A key as it is sent, from the text that `place` gave.
pub(super) fn checked_key(text: &str, place: &str) -> Available<Secret> {
    let key = text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    if key.is_empty() {
        Err(format!("{place} is blank"))
    } else if !key.is_ascii() || !fits_header(key) {
        Err(format!(
            "{place} holds a line break, a control character or non-ASCII text, which HTTP cannot carry in a key; copy it again"
        ))
    } else {
        Ok(key.into())
    }
}

impl Loading {
    /// Reads an `apiKey`. `None` if it is written as empty text.
    pub(super) fn key(&mut self, input: &SecretInput, path: &str) -> Result<Option<Available<Secret>>, ConfigError> {
        let written = match input {
            TextOr::Text(Template(text)) => Some(text.trim()),
            TextOr::Object(_) => None,
        };
        let text = if written == Some("") {
            return Ok(None);
        } else if let Some(name) = written.and_then(|text| self.named_variable(text)) {
            self.variable(name, path)?
        } else if written.is_some_and(is_misspelt_reference) {
            Err(format!("{path} is not expanded: write `${{NAME}}`, with the name in upper case"))
        } else {
            // The text stays out of the warning: it may be the key after all.
            if written.is_some_and(|text| is_variable_name(text) && text.contains('_')) {
                let message =
                    "this looks like a variable's name, but no such variable is set, so it is sent as the key";
                self.findings.warn(path, message, "set the variable, and write it as `${NAME}`");
            }
            self.resolve(input, path)?.map(|resolved| resolved.text)
        };
        if let Ok(text) = &text {
            self.secrets.remember(text);
        }
        Ok(Some(text.and_then(|text| checked_key(&text, path))))
    }

    /// The variable that a key such as `$NAME`, `env:NAME` or `NAME` stands for.
    fn named_variable<'a>(&self, text: &'a str) -> Option<&'a str> {
        let is_meant =
            |name: &&str| self.env.get(name).is_some() || name.ends_with("_API_KEY") || name.ends_with("_TOKEN");
        let marked = ["$", "env:", "secretref-env:", "__env__:"].into_iter().find_map(|mark| text.strip_prefix(mark));
        marked.or(Some(text).filter(is_meant)).filter(|name| is_variable_name(name))
    }

    pub(super) fn resolve(&mut self, input: &SecretInput, path: &str) -> Result<Available<Resolved>, ConfigError> {
        match input {
            TextOr::Text(template) => self.fill_in(template, path),
            TextOr::Object(reference) => {
                let text = self.look_up(reference, path)?;
                let is_from_file = reference.source == Some(SecretSource::File);
                let variables = reference.id.iter().filter(|_| !is_from_file).cloned().collect();
                Ok(text.map(|text| Resolved { text, variables, is_from_file }))
            }
        }
    }

    pub(super) fn fill_in(&mut self, template: &Template, path: &str) -> Result<Available<Resolved>, ConfigError> {
        let expansion = self.expand(&template.0).map_err(|error| error.at(path))?;
        Ok(match expansion.unset {
            Some(name) => Err(unset(&name, path)),
            None => Ok(Resolved { text: expansion.text, variables: expansion.used, is_from_file: false }),
        })
    }

    fn variable(&mut self, name: &str, path: &str) -> Result<Available<String>, ConfigError> {
        let value = self.env.get(name).map(str::to_owned).ok_or_else(|| unset(name, path));
        self.charged(value, path)
    }

    fn charged(&mut self, value: Available<String>, path: &str) -> Result<Available<String>, ConfigError> {
        let left = self.budget.checked_sub(value.as_ref().map_or(0, String::len));
        self.budget = left.ok_or_else(|| Self::overdrawn().at(path))?;
        Ok(value)
    }

    fn look_up(&mut self, reference: &raw::SecretRef, path: &str) -> Result<Available<String>, ConfigError> {
        let (Some(source), Some(id)) = (reference.source, &reference.id) else {
            return Err(ConfigError::new("a secret reference needs `source` and `id`").at(path));
        };
        let sources = &self.secret_sources;
        let provider = |source: &str| {
            reference.provider.as_ref().or(sources.defaults.get(source)).map_or("default", String::as_str).to_owned()
        };
        match source {
            // The id is left out of this message: it may be the secret itself.
            SecretSource::Env if !id.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') || id.is_empty() => {
                Err(ConfigError::new("the `id` of an `env` reference must be the name of a variable").at(path))
            }
            SecretSource::Env => match sources.providers.get(&provider("env")).and_then(|env| env.allowlist.as_ref()) {
                Some(allowed) if !allowed.contains(id) => {
                    Ok(Err(format!("{path} needs {id}, which is not on its secret provider's allowlist")))
                }
                _ => self.variable(id, path),
            },
            SecretSource::File => {
                let value = self.file_secret(&provider("file"), id).map_err(|cause| format!("{path}: {cause}"));
                self.charged(value, path)
            }
            SecretSource::Exec | SecretSource::Store => Ok(Err(format!(
                "{path} is an `exec` or `store` reference, which only the host can resolve; use `env` or `file`"
            ))),
        }
    }

    #[cfg(feature = "config-files")]
    fn file_secret(&mut self, provider: &str, id: &str) -> Available<String> {
        if !self.secret_files.contains_key(provider) {
            let content = self.read_secret_file(provider);
            self.secret_files.insert(provider.to_owned(), content);
        }
        let content = self.secret_files.get(provider).map(Result::as_ref).transpose()?;
        let value = content.and_then(|content| match content.as_str() {
            Some(whole) => Some(whole),
            None => content.pointer(id)?.as_str(),
        });
        let absent =
            || format!("the file of secrets.providers.{} has no text at {:?}", abridged(provider), abridged(id));
        value.map(str::to_owned).ok_or_else(absent)
    }

    #[cfg(feature = "config-files")]
    fn read_secret_file(&mut self, provider: &str) -> Available<serde_json::Value> {
        let source = self.secret_sources.providers.get(provider);
        let Some((file, mode)) = source.and_then(|source| Some((self.path(source.path.as_ref()?), &source.mode)))
        else {
            return Err(format!("secrets.providers.{}.path is not set", abridged(provider)));
        };
        // Opening a pipe would wait for a writer, and a device need never end.
        if file.metadata().is_ok_and(|found| !found.is_file()) {
            return Err(format!("{} is not a regular file", file.display()));
        }
        let text =
            super::files::read_text(&file, self.budget).map_err(|error| error.in_file(Some(&file)).to_string())?;
        self.budget = self.budget.saturating_sub(text.len());
        if mode.as_deref().is_some_and(|mode| mode.eq_ignore_ascii_case("singleValue")) {
            return Ok(text.trim().into());
        }
        serde_json::from_str(&text).map_err(|error| {
            let (file, line) = (file.display(), error.line());
            format!("{file} is not JSON (line {line}); for a file that holds one secret, set `mode` to `singleValue`")
        })
    }

    #[cfg(not(feature = "config-files"))]
    fn file_secret(&mut self, provider: &str, _id: &str) -> Available<String> {
        Err(format!("reading secrets.providers.{} needs the cargo feature `config-files`", abridged(provider)))
    }
}

/// Text such as `${my_key}` or `${KEY:-x}`, which is surely no key.
fn is_misspelt_reference(text: &str) -> bool {
    let inside = text.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
    inside.is_some_and(|name| !name.contains('}') && !is_variable_name(name))
}
