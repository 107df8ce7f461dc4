//! Where Vertex keeps its models, and Claude's Messages api as it is served there.

use super::{WireRequest, placement};
use crate::config::{Cloud, Route};

/// The path of `method` for the route's model, under a base URL that may already name the publisher.
pub(super) fn path(route: &Route, publisher: &str, method: &str) -> String {
    let model = placement::google_segment(route.served_name().rsplit('/').next().unwrap_or_default());
    if route.base_url().is_some_and(|url| url.contains("/publishers/")) {
        return format!("/models/{model}:{method}");
    }
    format!("{}/publishers/{publisher}/models/{model}:{method}", placement::unless_versioned(route, "/v1"))
}

/// Sends a request of the Messages api to Vertex, if that is where the route leads.
pub(super) fn readdress(route: &Route, request: WireRequest) -> WireRequest {
    if route.cloud != Some(Cloud::Vertex) {
        return request;
    }
    WireRequest { key_header: None, ..request.with_path(path(route, "anthropic", "streamRawPredict")) }
}
