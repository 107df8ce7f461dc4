use std::{borrow::Borrow, fmt};

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(SmolStr);

        impl $name {
            /// Wraps a literal, also in a `const`.
            pub const fn from_static(text: &'static str) -> Self {
                Self(SmolStr::new_static(text))
            }

            /// The text as it was given.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                Self(text.into())
            }
        }

        impl From<String> for $name {
            fn from(text: String) -> Self {
                Self(text.into())
            }
        }

        impl From<&$name> for $name {
            fn from(id: &$name) -> Self {
                id.clone()
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl PartialEq<str> for $name {
            fn eq(&self, other: &str) -> bool {
                self.0 == other
            }
        }

        impl PartialEq<&str> for $name {
            fn eq(&self, other: &&str) -> bool {
                self.0 == *other
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}

ids! {
    /// Names an agent of the configuration.
    AgentId,
    /// Names the wire protocol that a model is reached by.
    Api,
    /// Pairs a tool call with its result.
    CallId,
    /// Names a harness, such as `pi` or `codex`.
    HarnessId,
    /// Names an auth profile, by convention `provider:name`.
    ProfileId,
    /// Names a provider, in lower case.
    ProviderId,
    /// Names a conversation within its tenant.
    SessionId,
    /// Names the owner of sessions. Tenants share no history and no child process.
    TenantId,
    /// Names one turn, across all of its attempts.
    TurnId,
}

impl Api {
    /// OpenAI chat completions, and the many servers that imitate it.
    pub const OPENAI_COMPLETIONS: Self = Self::from_static("openai-completions");
    /// OpenAI Responses.
    pub const OPENAI_RESPONSES: Self = Self::from_static("openai-responses");
    /// Responses as served to a ChatGPT login.
    pub const OPENAI_CHATGPT_RESPONSES: Self = Self::from_static("openai-chatgpt-responses");
    /// Anthropic Messages.
    pub const ANTHROPIC_MESSAGES: Self = Self::from_static("anthropic-messages");
    /// Responses as Azure serves it.
    pub const AZURE_OPENAI_RESPONSES: Self = Self::from_static("azure-openai-responses");
    /// Gemini's own api, as Google AI Studio serves it.
    pub const GOOGLE_GENERATIVE_AI: Self = Self::from_static("google-generative-ai");
    /// Gemini's own api, as Vertex serves it.
    pub const GOOGLE_VERTEX: Self = Self::from_static("google-vertex");
    /// Amazon Bedrock's ConverseStream.
    pub const BEDROCK_CONVERSE_STREAM: Self = Self::from_static("bedrock-converse-stream");
    /// Ollama's own `/api/chat`.
    pub const OLLAMA: Self = Self::from_static("ollama");
}

impl HarnessId {
    /// The built-in harness.
    pub const PI: Self = Self::from_static("pi");
    pub(crate) const PI_ALIASES: [&str; 2] = ["openclaw", "builtin-openclaw-harness"];

    pub(crate) fn is_builtin(&self) -> bool {
        *self == Self::PI
    }
}

impl Default for TenantId {
    fn default() -> Self {
        Self::from_static("default")
    }
}

impl SessionId {
    pub(crate) fn random() -> Self {
        Self(random_id())
    }
}

impl TurnId {
    pub(crate) fn random() -> Self {
        Self(random_id())
    }
}

/// 22 letters and digits, which `SmolStr` holds without allocating. Unique, not secret.
fn random_id() -> SmolStr {
    use std::hash::{BuildHasher, RandomState};
    const DIGITS: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
    // Each `RandomState` differs from the last and starts from the system's entropy.
    let state = RandomState::new();
    let bits = u128::from(state.hash_one(0)) << 64 | u128::from(state.hash_one(1));
    let digits: [u8; 22] = std::array::from_fn(|at| DIGITS[(bits >> (5 * at)) as usize % 32]);
    SmolStr::new(std::str::from_utf8(&digits).unwrap_or_default())
}
