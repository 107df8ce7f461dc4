use std::{fmt, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

/// What stands in a secret's place.
pub(super) const MARK: &str = "[redacted]";
/// Removing shorter keys, such as `ollama`, would mangle any text.
pub(super) const SHORTEST: usize = 8;

/// A key or token. It cannot be printed or serialised, and is zeroed when its last clone drops.
#[derive(Clone)]
pub struct Secret(Arc<Zeroizing<String>>);

impl Secret {
    /// The secret text, for the one place that must send it.
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Whether it is the token of a Claude subscription, which serves Claude Code only.
    pub fn is_claude_subscription(&self) -> bool {
        self.expose().starts_with("sk-ant-oat")
    }

    /// Whether it is a JSON web token, as from a sign-in, and so no API key.
    #[cfg(feature = "builtin")]
    pub(crate) fn is_jwt(&self) -> bool {
        self.expose().starts_with("eyJ") && self.expose().split('.').count() == 3
    }

    /// Identifies this secret without revealing it.
    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of([self.expose()])
    }

    /// Whether it plainly guards nothing. When in doubt, as with `test-key`, it is a key.
    pub(crate) fn is_placeholder(&self) -> bool {
        let text = self.expose().strip_prefix("Bearer ").unwrap_or(self.expose());
        let letters = || text.chars().filter(|c| !"-_ .<>".contains(*c)).map(|c| c.to_ascii_lowercase());
        text.len() < SHORTEST
            || letters().all(|c| matches!(c, 'x' | '*' | '0'))
            || PLACEHOLDERS.iter().any(|word| word.chars().eq(letters()))
    }

    /// Whether people would write it without meaning the secret, as they do `production`.
    pub(super) fn is_ordinary_text(&self) -> bool {
        self.is_placeholder() || is_word(self.expose())
    }
}

/// Whether `text` is spelled like one word. A key has digits or mixed case, is longer, or cannot be pronounced.
fn is_word(text: &str) -> bool {
    const LONG_ENDINGS: [&str; 16] =
        ["ion", "ment", "ure", "or", "er", "ing", "ity", "al", "ive", "ness", "ce", "ly", "ed", "ble", "ry", "s"];
    let one_case = !text.chars().skip(1).any(char::is_uppercase) || !text.chars().any(char::is_lowercase);
    let lower = text.to_lowercase();
    let is_pronounceable = lower.split(|c: char| !c.is_ascii() || "aeiouy".contains(c)).all(|run| run.len() <= 4);
    let has_the_length = match text.chars().count() {
        ..=11 => true,
        12..=16 => LONG_ENDINGS.iter().any(|ending| lower.ends_with(ending)),
        _ => false,
    };
    text.chars().all(char::is_alphabetic) && one_case && is_pronounceable && has_the_length
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(Arc::new(text.into()))
    }
}

impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.expose() == other.expose()
    }
}

impl Eq for Secret {}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(MARK)
    }
}

/// A digest that stands in for a secret or a long text: 128 bits of SHA-256, shown in hex.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fingerprint(u128);

impl Fingerprint {
    /// The digest of these fields, in order. `["ab", "c"]` and `["a", "bc"]` differ.
    pub fn of(fields: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let mut hasher = Sha256::new();
        for field in fields {
            hasher.update((field.as_ref().len() as u64).to_be_bytes());
            hasher.update(field);
        }
        Self(hasher.finalize().first_chunk().copied().map_or(0, u128::from_be_bytes))
    }

    /// The digest as bytes, to be a field of another.
    pub fn to_bytes(self) -> [u8; 16] {
        self.0.to_be_bytes()
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl fmt::Debug for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Fingerprint {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Fingerprint {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        u128::from_str_radix(&String::deserialize(deserializer)?, 16).map(Self).map_err(de::Error::custom)
    }
}

/// What people write where a server wants no key, in lower case and without separators.
#[rustfmt::skip]
const PLACEHOLDERS: &[&str] = &[
    "lmstudio", "lmstudiolocal", "ollama", "ollamalocal", "vllmlocal", "sglanglocal", "customlocal", "llamacpp",
    "localhost", "notneeded", "notrequired", "notused", "nokey", "noapikey", "nokeyneeded", "nokeyrequired",
    "sknokeyrequired", "placeholder", "anything", "whatever", "required", "optional", "disabled", "undefined",
    "yourapikey", "yourapikeyhere",
];
