//! What loading tells the operator, and how it names a place in the document.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use serde::Serialize;

/// Why a configuration did not load. It never quotes a secret.
///
/// ```
/// use remount::config::{Config, Env};
///
/// let document = serde_json::json!({"failover": {"maxRetries": "many"}});
/// let error = Config::from_json(document, &Env::default()).unwrap_err();
/// assert_eq!(error.to_string(), "failover.maxRetries: expected a whole number of 0 or more, found text");
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ConfigError(Box<Details>);

#[derive(Debug, Clone, PartialEq, Eq)]
struct Details {
    file: Option<PathBuf>,
    path: Option<String>,
    position: Option<(usize, usize)>,
    cause: String,
}

impl ConfigError {
    pub(super) fn new(cause: impl Into<String>) -> Self {
        Self(Box::new(Details { file: None, path: None, position: None, cause: cause.into() }))
    }

    /// Sets the path, unless a deeper one is known.
    pub(super) fn at(mut self, path: &str) -> Self {
        if !path.is_empty() {
            self.0.path.get_or_insert_with(|| path.to_owned());
        }
        self
    }

    /// Sets the file, unless an included one is known.
    pub(super) fn in_file(mut self, file: Option<&Path>) -> Self {
        self.0.file = self.0.file.take().or_else(|| file.map(Path::to_owned));
        self
    }

    pub(super) fn with_position(mut self, position: Option<(usize, usize)>) -> Self {
        self.0.position = position;
        self
    }

    /// The file at fault, which may be an included one.
    pub fn file(&self) -> Option<&Path> {
        self.0.file.as_deref()
    }

    /// The key at fault, such as `agents.defaults.model.fallbacks[0]`.
    pub fn path(&self) -> Option<&str> {
        self.0.path.as_deref()
    }

    /// The line and column of a syntax error, counted from 1.
    pub fn position(&self) -> Option<(usize, usize)> {
        self.0.position
    }

    /// What is wrong, without the place.
    pub fn cause(&self) -> &str {
        &self.0.cause
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(file) = self.file() {
            write!(f, "{}: ", file.display())?;
        }
        if let Some((line, column)) = self.position() {
            write!(f, "line {line}, column {column}: ")?;
        }
        if let Some(path) = self.path() {
            write!(f, "{path}: ")?;
        }
        f.write_str(self.cause())
    }
}

impl std::error::Error for ConfigError {}

/// Something in the configuration that deserves the operator's attention.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Warning {
    path: String,
    message: String,
    remedy: String,
}

impl Warning {
    /// A finding at this path, which may be empty, and what to do about it.
    pub fn new(path: impl Into<String>, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { path: path.into(), message: message.into(), remedy: remedy.into() }
    }

    /// The key or variable concerned.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// What is wrong, and what follows from it.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// What to do about it. It is empty where the message already says so.
    pub fn remedy(&self) -> &str {
        &self.remedy
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.is_empty() {
            write!(f, "{}: ", self.path)?;
        }
        f.write_str(&self.message)?;
        if !self.remedy.is_empty() {
            write!(f, "; {}", self.remedy)?;
        }
        Ok(())
    }
}

#[derive(Debug, Default)]
pub(super) struct Findings {
    pub(super) warnings: Vec<Warning>,
    pub(super) notes: Vec<Warning>,
    pub(super) unused_keys: Vec<String>,
}

impl Findings {
    pub(super) fn warn(&mut self, path: impl Into<String>, message: impl Into<String>, remedy: impl Into<String>) {
        self.warnings.push(Warning::new(path, message, remedy));
    }

    pub(super) fn note(&mut self, path: impl Into<String>, message: impl Into<String>, remedy: impl Into<String>) {
        self.notes.push(Warning::new(path, message, remedy));
    }

    pub(super) fn misspelt(&mut self, path: &str, meant: &str) {
        self.warn(path, "this key is not used", format!("did you mean `{meant}`?"));
    }
}

/// The path of `key` inside `parent`.
pub(super) fn child(parent: &str, key: &str) -> String {
    let key = abridged(key);
    if key.is_empty() || key.contains(|c: char| c == '.' || c.is_whitespace() || c.is_control()) {
        format!("{parent}[{key:?}]")
    } else if parent.is_empty() {
        key
    } else {
        format!("{parent}.{key}")
    }
}

/// As much of a name as a message should carry.
pub(super) fn abridged(text: &str) -> String {
    let mut chars = text.chars();
    let mut kept: String = chars.by_ref().take(120).collect();
    kept.extend(chars.next().map(|_| '…'));
    kept
}

/// The known name that `written` is probably a slip for.
pub(super) fn nearest<'a>(written: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let plain = |name: &str| -> String {
        name.chars().take(64).filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
    };
    let written = plain(written);
    let distances = known.into_iter().filter_map(|name| {
        let candidate = plain(name);
        let tolerance = match written.len().max(candidate.len()) {
            0..=3 => 0,
            4..=6 => 1,
            _ => 2,
        };
        let comparable = written.len().abs_diff(candidate.len()) <= tolerance;
        let distance = comparable.then(|| strsim::osa_distance(&written, &candidate))?;
        (distance <= tolerance).then_some((distance, name))
    });
    distances.min().map(|(_, name)| name)
}
