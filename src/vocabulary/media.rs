use std::{fmt, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};

use super::Scrubber;

/// The subtypes of `application/` that hold text, without any `x-`.
#[rustfmt::skip]
const TEXT_SUBTYPES: &[&str] = &[
    "json", "json5", "jsonl", "jsonlines", "ndjson", "xml", "yaml", "yml", "toml", "csv", "markdown", "sql", "graphql",
    "javascript", "ecmascript", "typescript", "python", "ruby", "perl", "httpd-php", "sh", "shellscript", "tex", "latex",
    "subrip", "www-form-urlencoded",
];

/// An image or other file, held in base64 as providers and stores both want it.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Media {
    mime_type: Arc<str>,
    base64: Arc<str>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    name: Option<Arc<str>>,
}

impl Media {
    /// These bytes, of a type such as `image/png`.
    pub fn new(mime_type: &str, bytes: &[u8]) -> Self {
        Self { mime_type: mime_type.into(), base64: BASE64_STANDARD.encode(bytes).into(), name: None }
    }

    /// Bytes that are already in padded standard base64; `None` if the text is not that.
    pub fn from_base64(mime_type: &str, base64: &str) -> Option<Self> {
        BASE64_STANDARD.decode(base64).ok()?;
        Some(Self { mime_type: mime_type.into(), base64: base64.into(), name: None })
    }

    /// The same file under a name, such as `invoice.pdf`. A model is told the name of a text file, and of a PDF
    /// where its api has a place for one.
    #[must_use]
    pub fn named(self, name: &str) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// The name that a user, tool or server gave it. It is their text: never use it as a path.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The bytes, decoded anew.
    pub fn bytes(&self) -> Vec<u8> {
        BASE64_STANDARD.decode(&*self.base64).unwrap_or_default()
    }

    /// The type, such as `image/png`.
    pub fn mime_type(&self) -> &str {
        &self.mime_type
    }

    /// The bytes in padded standard base64.
    pub fn base64(&self) -> &str {
        &self.base64
    }

    /// Whether the type is `image/*`.
    pub fn is_image(&self) -> bool {
        self.essence().starts_with("image/")
    }

    /// The content of a text file: one of type `text/*`, JSON, XML, YAML or the like.
    ///
    /// It is decoded by its byte-order mark, else by the type's `charset`, else as UTF-8. `None`
    /// for other files, and for bytes that are not valid in that encoding. Any but UTF-8 needs the feature `charsets`.
    pub fn text(&self) -> Option<String> {
        if !self.has_text_type() {
            return None;
        }
        let mut parameters = self.mime_type.split(';').filter_map(|parameter| parameter.split_once('='));
        let charset = parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case("charset"));
        decode(&BASE64_STANDARD.decode(&*self.base64).ok()?, charset.map(|(_, label)| label.trim().trim_matches('"')))
    }

    pub(crate) fn has_text_type(&self) -> bool {
        let essence = self.essence();
        let (kind, subtype) = essence.split_once('/').unwrap_or_default();
        let is_listed = |name: &str| TEXT_SUBTYPES.contains(&name.strip_prefix("x-").unwrap_or(name));
        kind == "text"
            || (kind == "application" && is_listed(subtype))
            || subtype.rsplit_once('+').is_some_and(|(_, syntax)| is_listed(syntax))
    }

    /// The type as providers spell it: in lower case, and without parameters.
    pub(crate) fn essence(&self) -> String {
        let essence = self.mime_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
        if essence == "image/jpg" { "image/jpeg".into() } else { essence }
    }

    /// The same bytes under another type.
    pub(crate) fn with_type(&self, mime_type: &str) -> Self {
        Self { mime_type: mime_type.into(), ..self.clone() }
    }

    /// Hides the secrets in the name, and in a text file, which then is UTF-8, and says whether there were any.
    pub(crate) fn scrub(&mut self, scrubber: &Scrubber) -> bool {
        let name = self.name.as_deref().map(|name| Arc::from(scrubber.scrub(name)));
        let was_in_name = name != self.name;
        let clean = self.text().and_then(|mut text| scrubber.scrub_string(&mut text).then_some(text));
        let was_in_text = clean.map(|text| *self = Self::new(&self.essence(), text.as_bytes())).is_some();
        self.name = name;
        was_in_name || was_in_text
    }
}

#[cfg(feature = "charsets")]
fn decode(bytes: &[u8], charset: Option<&str>) -> Option<String> {
    let encoding = charset.and_then(|label| encoding_rs::Encoding::for_label(label.as_bytes()));
    let (text, _, is_malformed) = encoding.unwrap_or(encoding_rs::UTF_8).decode(bytes);
    (!is_malformed).then(|| text.into_owned())
}

#[cfg(not(feature = "charsets"))]
fn decode(bytes: &[u8], charset: Option<&str>) -> Option<String> {
    let is_utf8 = |label: &str| ["utf-8", "utf8", "us-ascii"].iter().any(|name| label.eq_ignore_ascii_case(name));
    let text = str::from_utf8(bytes).ok().filter(|_| charset.is_none_or(is_utf8))?;
    Some(text.strip_prefix('\u{feff}').unwrap_or(text).to_owned())
}

impl fmt::Debug for Media {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Media({}, {} bytes)", self.mime_type, self.base64.len() / 4 * 3)
    }
}
