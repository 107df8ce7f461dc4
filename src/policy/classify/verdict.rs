//! Weighs an error's words, codes and status against each other.

use std::sync::LazyLock;

use super::{
    codes,
    phrases::Matcher,
    report::Report,
    status,
    wording::{CAUSES, Cause, THROTTLED, Weight},
    words::Words,
};
use crate::vocabulary::Reason;

static MATCHER: LazyLock<Matcher> = LazyLock::new(|| Matcher::new(CAUSES.iter().map(|cause| cause.sayings)));
static THROTTLE: LazyLock<Matcher> = LazyLock::new(|| Matcher::new([THROTTLED].into_iter()));

/// The reason for an error, from the most particular evidence that it has.
///
/// Words come first because providers reuse one status and code for several causes, and relays replace both.
pub(super) fn reason(report: &Report<'_>, status: Option<u16>) -> Reason {
    let documented = codes::documented(report);
    // The message then quotes what the model wrote, which may say anything.
    if documented == Some(Reason::MalformedOutput) {
        return Reason::MalformedOutput;
    }
    let said = first_cause(&Words::of(&report.messages), status);
    if let Some(cause) = said.filter(|cause| cause.weight == Weight::Telling) {
        return cause.reason;
    }
    // Some plans answer 402 to a plain throttle.
    if status == Some(402) {
        return said.map(|cause| cause.reason).filter(|&reason| reason == Reason::RateLimit).unwrap_or(Reason::Billing);
    }
    match (documented, said) {
        // A provider's code for any bad request, or for any failure, tells less than a likely saying.
        (Some(Reason::BadRequest | Reason::ServerError), Some(cause)) if cause.weight == Weight::Likely => {
            return cause.reason;
        }
        (Some(reason), _) => return reason,
        (None, _) => {}
    }
    // Most codes are a few words run together, so the rules for sentences also read those that no table lists.
    let coded = first_cause(&Words::of(&report.codes), status);
    // Some providers give every 403 the code of a ban, which then tells no more than the status.
    let coded = coded.filter(|cause| !(status == Some(403) && cause.reason == Reason::Auth));
    let best = [said, coded].into_iter().flatten().min_by_key(|cause| cause.weight);
    best.map(|cause| cause.reason).or(status.map(status::meaning)).unwrap_or(Reason::Unknown)
}

/// Whether the message or a documented code gives this reason, and not just the status or a code that repeats it.
pub(super) fn is_explained(report: &Report<'_>, status: Option<u16>, reason: Reason) -> bool {
    let words = Words::of(&report.messages);
    let said = first_cause(&words, status).filter(|cause| match cause.weight {
        Weight::Telling => true,
        // Relays and programs put "too many requests" before any 429.
        Weight::Likely => reason != Reason::RateLimit || THROTTLE.first(&words, |_| true).is_some(),
        Weight::Vague => false,
    });
    said.is_some_and(|cause| cause.reason == reason) || codes::documented(report) == Some(reason)
}

fn first_cause(words: &Words, status: Option<u16>) -> Option<&'static Cause> {
    CAUSES.get(MATCHER.first(words, |index| CAUSES.get(index).is_some_and(|cause| (cause.applies)(status)))?)
}
