//! Reduces text to the plain words that rules are written in.

use std::borrow::Cow;

/// An opening quote that is not closed within this many characters is only a mark.
const MAX_QUOTATION: usize = 400;

/// Ends a sentence.
pub(super) const STOP: &str = ".";
/// Stands for a number.
const NUMBER: &str = "0";
/// Stands for a name or for quoted text.
const NAME: &str = "_";
/// Stands for a link or a hostname, which no rule may take for a model's name.
const HOST: &str = "@";

/// Last labels that end hostnames, and no model's name.
const DOMAINS: &[&str] = &[
    "com", "net", "org", "io", "ai", "cn", "co", "cc", "me", "us", "uk", "eu", "de", "jp", "hk", "ru", "dev", "app",
    "top", "xyz", "vip", "site", "tech", "cloud", "local", "internal", "example", "test", "invalid",
];

/// Request fields whose names matter even in quotes.
const FIELD_NAMES: &[&str] = &["model", "inputs", "input", "prompt", "messages", "max_tokens", "max_new_tokens"];
/// After one of these and a colon, quotes hold an error that is being passed on, not an echo of the request.
const ERROR_LABELS: &[&str] =
    &["message", "msg", "error", "exception", "detail", "details", "reason", "body", "response", "code", "type"];

/// Lower-case words, each between single spaces. Every Chinese character is a word.
#[derive(Debug)]
pub(super) struct Words(String);

impl Words {
    /// The words of `texts`, without the links, ids, model names and quotations in them.
    pub(super) fn of(texts: &[impl AsRef<str>]) -> Self {
        let mut words = Self(String::with_capacity(256));
        words.0.push(' ');
        for text in texts {
            let text = text.as_ref();
            words.push_text(&if text.contains('’') { text.replace('’', "'").into() } else { Cow::from(text) });
            words.push(STOP);
        }
        words
    }

    pub(super) fn as_str(&self) -> &str {
        &self.0
    }

    fn push(&mut self, word: &str) {
        self.0.push_str(word);
        self.0.push(' ');
    }

    fn push_text(&mut self, text: &str) {
        let (mut chars, mut is_labelled) = (text.chars(), true);
        loop {
            let from = chars.as_str();
            let Some(c) = chars.next() else { return };
            if c.is_ascii_alphanumeric() {
                let (token, rest) = split_token(from);
                self.push_token(token);
                is_labelled = rest.starts_with([':', '=', '(']) && self.ends_with_label();
                chars = rest.chars();
            } else if let Some((quoted, rest)) = split_quoted(c, chars.as_str()) {
                if is_labelled || FIELD_NAMES.contains(&quoted) {
                    quoted.split(c).for_each(|part| self.push_text(part));
                } else {
                    self.push(placeholder(quoted));
                }
                chars = rest.chars();
            } else if matches!(c, '.' | '!' | '?' | '。' | '！' | '？') {
                self.push(STOP);
            } else if c.is_alphabetic() {
                self.push(c.encode_utf8(&mut [0; 4]));
            }
        }
    }

    fn ends_with_label(&self) -> bool {
        self.0.split_ascii_whitespace().next_back().is_some_and(|last| ERROR_LABELS.contains(&last))
    }

    fn push_token(&mut self, token: &str) {
        if !token.contains(|c: char| c.is_ascii_alphabetic()) {
            return self.push(NUMBER);
        }
        if let Some((_, unit)) = token.split_once('-').filter(|(count, unit)| is_count(count) && !unit.contains('-')) {
            self.push(NUMBER);
            return self.push_token(unit);
        }
        if self.is_name(token) {
            return self.push(placeholder(token));
        }
        // Splits `rate_limit`, `rate-limit`, `RateLimit` and `APIKey` alike.
        let (mut previous, mut bytes) = (b' ', token.bytes().filter(|&byte| byte != b'\'').peekable());
        while let Some(byte) = bytes.next() {
            let starts_word = byte.is_ascii_uppercase()
                && (previous.is_ascii_lowercase()
                    || previous.is_ascii_uppercase() && bytes.peek().is_some_and(u8::is_ascii_lowercase));
            if previous.is_ascii_alphabetic() && (starts_word || !byte.is_ascii_alphabetic()) {
                self.0.push(' ');
            }
            if byte.is_ascii_alphabetic() {
                self.0.push(byte.to_ascii_lowercase().into());
            }
            previous = byte;
        }
        if previous.is_ascii_alphabetic() {
            self.0.push(' ');
        }
    }

    /// Whether a token is a link, an address, an id, a path into the request or a model's name.
    fn is_name(&self, token: &str) -> bool {
        let has = |wanted: fn(u8) -> bool| token.bytes().any(wanted);
        if !has(|byte| !byte.is_ascii_alphabetic()) {
            return false;
        }
        let is_joined = has(|byte| matches!(byte, b'-' | b'/'));
        has(|byte| byte.is_ascii_digit() || matches!(byte, b'@' | b':'))
            // Dotted names in capitals are exception classes and error codes.
            || token.contains('.') && !has(|byte| byte.is_ascii_uppercase())
            || is_joined && (self.0.ends_with(" model ") || token.contains('/') && token.contains('-'))
    }
}

fn placeholder(name: &str) -> &'static str {
    let host = name.split(['/', ':']).next().unwrap_or(name);
    let is_host = name.contains("://") || host.rsplit_once('.').is_some_and(|(_, last)| DOMAINS.contains(&last));
    if is_host { HOST } else { NAME }
}

/// The first half of a word such as `5-hour`.
fn is_count(text: &str) -> bool {
    text.parse::<u8>().is_ok()
}

/// Splits off a link, or a run of letters and digits with the marks that join them.
fn split_token(text: &str) -> (&str, &str) {
    let is_link = text.starts_with("http://") || text.starts_with("https://");
    let belongs = |byte: u8| match byte {
        b'_' | b'-' | b'.' | b'/' | b'@' | b'\'' => true,
        _ => byte.is_ascii_alphanumeric() || is_link && byte.is_ascii_graphic(),
    };
    let (run, _) = text.split_at(text.bytes().position(|byte| !belongs(byte)).unwrap_or(text.len()));
    text.split_at(run.trim_end_matches(|c: char| !c.is_ascii_alphanumeric()).len())
}

/// If `opening` starts a quotation that `text` closes: what is quoted, and what follows.
fn split_quoted(opening: char, text: &str) -> Option<(&str, &str)> {
    let closing = match opening {
        '"' | '\'' | '`' => opening,
        '“' => '”',
        '「' => '」',
        '【' => '】',
        _ => return None,
    };
    // An apostrophe inside a word closes nothing, and one that ends a word opens nothing.
    let follows = |at: usize| text.get(at + closing.len_utf8()..).unwrap_or_default();
    let closes = |&(at, c): &(usize, char)| {
        c == closing && (closing != '\'' || !follows(at).starts_with(|c: char| c.is_ascii_alphabetic()))
    };
    if text.starts_with(' ') {
        return None;
    }
    let (at, _) = text.char_indices().take(MAX_QUOTATION).find(closes)?;
    Some((text.split_at(at).0, follows(at)))
}
