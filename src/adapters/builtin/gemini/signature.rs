//! A thought signature can sit on any part, and goes back on that part. The transcript signs only reasoning,
//! so what it keeps there also says whose the signature is.

/// Google's documented signature for a call that Gemini did not make, such as one from before a fallback.
pub(super) const FOREIGN_CALL: &str = "skip_thought_signature_validator";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Owner {
    Thought,
    /// The text that follows.
    Text,
    /// The call at this position. Projection may rewrite ids.
    Call(usize),
}

impl Owner {
    pub(super) fn keep(self, signature: &str) -> String {
        match self {
            Self::Thought => format!("thought:{signature}"),
            Self::Text => format!("text:{signature}"),
            Self::Call(position) => format!("{position}:{signature}"),
        }
    }

    pub(super) fn read(kept: &str) -> Option<(Self, &str)> {
        Some(match kept.split_once(':')? {
            ("thought", signature) => (Self::Thought, signature),
            ("text", signature) => (Self::Text, signature),
            (position, signature) => (Self::Call(position.parse().ok()?), signature),
        })
    }
}
