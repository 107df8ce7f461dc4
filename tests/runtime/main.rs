//! Selection, both tiers, the gate and sessions, through the public API on paused time.
#![cfg(feature = "testing")]

mod approvals;
mod cancelling;
mod context;
mod cost;
mod credentials;
mod dry_run;
mod gate;
mod health;
mod idempotency;
mod isolation;
mod journal;
#[cfg(feature = "config-files")]
mod manual;
mod nesting;
#[cfg(feature = "tool-schemas")]
mod output;
mod panics;
mod parts;
mod pauses;
mod reloading;
mod resuming;
mod secrets;
mod selection;
mod sessions;
mod slow_store;
mod steering;
mod streaming;
mod support;
mod tenants;
mod threads;
mod tier_one;
mod tier_two;
mod timers;
mod tool_loop;
mod tool_sets;
#[cfg(feature = "typed")]
mod typed;
#[path = "../stores/wrapper.rs"]
mod wrapper;
