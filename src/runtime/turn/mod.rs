//! One turn, from its request to its result. `lifecycle` is the way in, and `driver` the loop.

mod admission;
mod asks;
mod driver;
mod fitter;
pub(super) mod keys;
mod lifecycle;
mod live;
mod pauses;
mod prediction;
mod reading;
mod request;
pub(super) mod resolve;
mod stored_request;
mod summaries;
mod tools;

pub(super) use lifecycle::QueuedTurn;
pub use prediction::Suppose;
pub(super) use prediction::{Prediction, predict};
pub(super) use stored_request::StoredRequest;
