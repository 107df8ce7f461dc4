//! The one way from a harness to an action: policy, schema, guards, journal, run, middleware, journal.

mod calls;
mod marks;
mod native;
mod order;
mod passage;
mod resumed;

pub(super) use calls::{call_tools, send_back_written_call};
pub use native::{AnnouncedAction, NativeAction, Permission};
pub(super) use native::{announce_native, ask_native, sending_prompt};
pub(super) use order::CallOrder;
pub(crate) use resumed::finish_step;
