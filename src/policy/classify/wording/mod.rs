//! The ordinary ways of saying each cause, in English and Chinese.

mod account;
mod content;
mod length;
mod load;
pub(super) mod own;
mod request;
mod terms;

pub(super) use self::load::THROTTLED;
use super::{phrases::Saying, status};
use crate::vocabulary::Reason;

/// How much a saying proves.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Weight {
    /// It names the cause, whatever the codes say.
    Telling,
    /// It is also said of other causes, so a code that tells more overrules it.
    Likely,
    /// It says little more than a status would.
    Vague,
}

/// Sayings that point to one reason.
pub(super) struct Cause {
    pub(super) weight: Weight,
    pub(super) reason: Reason,
    pub(super) sayings: &'static [Saying],
    /// Whether to believe them under this error status.
    pub(super) applies: fn(Option<u16>) -> bool,
}

/// The first cause that an error states wins, so each line is an exception to those below it.
pub(super) const CAUSES: &[Cause] = {
    use Reason::*;
    use Weight::*;
    &[
        // What follows these is the model's or the request's own text, which may say anything.
        cause(Telling, MalformedOutput, request::BAD_CALL, unless_account_or_timeout),
        cause(Telling, BadRequest, request::BAD_FIELD, unless_account_or_timeout),
        cause(Telling, BadRequest, request::BROKEN_LINK, unless_gateway),
        // Credit that comes back by itself needs no money.
        cause(Telling, RateLimit, load::REFILLS, always),
        // Nor does a budget of requests under way, or of thinking.
        cause(Telling, Overloaded, load::TAKEN_UP, if_unavailable),
        cause(Telling, RateLimit, load::TAKEN_UP, always),
        cause(Telling, RateLimit, request::THINKING_BUDGET, if_throttled),
        cause(Telling, BadRequest, request::THINKING_BUDGET, unless_payment_or_timeout),
        // An account that is suspended for debt needs money, and one that is banned for abuse is no refusal of content.
        cause(Telling, Billing, account::NO_MONEY, always),
        cause(Telling, Auth, account::BARRED, always),
        cause(Telling, ServerError, content::CHECK_BROKE, unless_client),
        cause(Telling, ContentPolicy, content::REFUSED, unless_throttled),
        // Throttles advertise upgrades and ask for shorter prompts.
        cause(Telling, RateLimit, load::WINDOW_USED_UP, always),
        // A proxy knows that it waited or got no answer. It only guesses why.
        cause(Telling, Timeout, load::TIMED_OUT, if_timeout),
        cause(Telling, ServerError, load::BACKEND_DOWN, unless_timeout),
        cause(Telling, Overloaded, load::NO_CAPACITY, unless_payment),
        // What a quota or a throttle goes on to say about size, models or keys is only advice.
        cause(Likely, Billing, account::QUOTA_GONE, always),
        cause(Likely, RateLimit, load::THROTTLED, always),
        cause(Telling, BadRequest, length::OTHER_LIMIT, unless_account),
        cause(Telling, ContextOverflow, length::TOO_LONG, unless_payment),
        cause(Telling, BadRequest, request::UNSUPPORTED, unless_account),
        cause(Telling, ServerError, load::MODEL_WOULD_NOT_LOAD, unless_client),
        cause(Telling, ModelNotFound, request::NO_SUCH_MODEL, unless_payment),
        // Behind a gateway error, the key that failed is the relay's own.
        cause(Telling, Auth, account::BAD_KEY, unless_gateway),
        cause(Likely, Billing, account::PAY_TO_GO_ON, always),
        cause(Likely, ContextOverflow, length::OVER_A_LIMIT, unless_account),
        cause(Likely, Billing, account::QUOTA_USED_UP, if_forbidden),
        cause(Likely, Overloaded, load::SOME_LIMIT, if_unavailable),
        cause(Likely, RateLimit, load::RATE_LIMITED, always),
        cause(Telling, ContextOverflow, length::SHORTEN_IT, unless_payment_or_throttled),
        cause(Likely, Timeout, load::TIMED_OUT, unless_client),
        cause(Likely, RateLimit, account::QUOTA_USED_UP, unless_payment),
        cause(Likely, RateLimit, load::SOME_LIMIT, unless_bad_request_or_payment),
        cause(Likely, ModelNotFound, request::MODEL_UNAVAILABLE, unless_server),
        cause(Likely, ServerError, load::UPSTREAM_AWAY, if_forbidden),
        cause(Likely, Auth, request::HOST_WITHHELD, if_forbidden),
        cause(Likely, ModelNotFound, request::NAME_WITHHELD, if_forbidden),
        cause(Likely, Timeout, load::REQUEST_TIMED_OUT, if_catch_all),
        cause(Likely, Auth, account::DENIED, if_catch_all),
        cause(Likely, ServerError, load::MODEL_WOULD_NOT_LOAD, if_catch_all),
        cause(Likely, BadRequest, request::MALFORMED, if_internal),
        cause(Likely, ServerError, load::INTERNAL_ERROR, if_catch_all),
        cause(Vague, ConnectFail, load::UNREACHABLE, without_status),
        cause(Vague, ServerError, load::BROKE, without_status),
        cause(Vague, StreamCut, load::CUT_OFF, without_status),
        cause(Vague, ModelNotFound, request::NOT_FOUND, without_status),
        cause(Vague, BadRequest, request::INVALID, without_status),
        cause(Vague, ServerError, load::FAILED, without_status),
    ]
};

const fn cause(weight: Weight, reason: Reason, sayings: &'static [Saying], applies: fn(Option<u16>) -> bool) -> Cause {
    Cause { weight, reason, sayings, applies }
}

fn always(_: Option<u16>) -> bool {
    true
}

fn without_status(status: Option<u16>) -> bool {
    status.is_none()
}

fn unless_throttled(status: Option<u16>) -> bool {
    status != Some(429)
}

fn unless_payment(status: Option<u16>) -> bool {
    status != Some(402)
}

fn if_throttled(status: Option<u16>) -> bool {
    status == Some(429)
}

fn unless_payment_or_throttled(status: Option<u16>) -> bool {
    unless_payment(status) && unless_throttled(status)
}

fn unless_payment_or_timeout(status: Option<u16>) -> bool {
    unless_payment(status) && unless_timeout(status)
}

fn unless_account(status: Option<u16>) -> bool {
    !matches!(status, Some(401..=403 | 429))
}

fn unless_account_or_timeout(status: Option<u16>) -> bool {
    unless_account(status) && unless_timeout(status)
}

fn unless_bad_request_or_payment(status: Option<u16>) -> bool {
    !matches!(status, Some(400 | 402 | 413 | 422))
}

fn unless_server(status: Option<u16>) -> bool {
    matches!(status, None | Some(400 | 403 | 404 | 422))
}

fn unless_client(status: Option<u16>) -> bool {
    matches!(status, None | Some(424 | 500..))
}

fn unless_gateway(status: Option<u16>) -> bool {
    !matches!(status, Some(402 | 502..))
}

fn if_forbidden(status: Option<u16>) -> bool {
    matches!(status, Some(401 | 403))
}

fn if_timeout(status: Option<u16>) -> bool {
    status.map(status::meaning) == Some(Reason::Timeout)
}

fn unless_timeout(status: Option<u16>) -> bool {
    !if_timeout(status)
}

fn if_unavailable(status: Option<u16>) -> bool {
    matches!(status, Some(502 | 503 | 529))
}

fn if_catch_all(status: Option<u16>) -> bool {
    matches!(status, None | Some(400 | 422 | 500))
}

fn if_internal(status: Option<u16>) -> bool {
    matches!(status, None | Some(500 | 501))
}
