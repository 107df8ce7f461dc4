//! Reads a provider's error response as a [`Failure`].

mod blame;
mod buckets;
mod codes;
mod delay;
mod detail;
mod fields;
mod page;
mod phrases;
mod report;
mod response;
mod status;
mod verdict;
mod window;
mod wording;
mod words;

pub use self::response::ErrorResponse;
use self::{buckets::Buckets, report::Report};
use crate::vocabulary::{Failure, Reason};

impl ErrorResponse<'_> {
    /// Classifies the error by the built-in rules.
    pub fn classify(&self) -> Failure {
        let mut report = Report::read(self.body);
        if let Some(exception) = self.header("x-amzn-errortype").and_then(|value| value.split(':').next()) {
            report.codes.push(exception.into());
        }
        let status = status::effective(self.status, &report);
        let reason = match verdict::reason(&report, status) {
            // We got an answer, so the connection that failed lies behind whoever gave it.
            Reason::ConnectFail | Reason::StreamCut if self.status.is_some() => Reason::ServerError,
            reason => reason,
        };
        let mut failure = Failure::new(reason, detail::describe(self, &report)).relayed();
        failure.status = self.status.or(status);
        failure.request_id = self.request_id().map(Into::into);
        let buckets = Buckets::of(&self.headers, &report.headers);
        failure.retry_after = delay::stated(self, &report, (reason == Reason::RateLimit).then_some(&buckets));
        if reason == Reason::ContextOverflow {
            failure.context_window = window::stated(&report);
            failure.request_tokens = window::request_tokens(&report);
        }
        failure.is_unexplained = matches!(reason, Reason::Auth | Reason::RateLimit | Reason::ModelNotFound)
            && !verdict::is_explained(&report, status, reason);
        if blame::is_the_requests(self, &report, &buckets, &failure, status) {
            failure.caused_by_request()
        } else {
            failure
        }
    }
}
