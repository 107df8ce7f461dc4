//! A shared or boxed part is that part, so a host can keep a handle on it or choose it at run time.
// A method that is not passed on would fall back to its default without a word.
#![warn(clippy::missing_trait_methods)]

use std::{sync::Weak, time::Duration};

use serde_json::Value;

use super::*;
use crate::{
    policy::ErrorResponse,
    vocabulary::{
        Event, Failure, Fallback, HostError, Message, Pause, PauseKey, ProviderId, SessionKey, Signal, Spend, Timestamp,
    },
};

/// Implements a trait for `Arc` and `Box`. Where closures are the trait, a boxed closure already is, so only
/// `Box<dyn Trait>` can be added.
macro_rules! through_pointers {
    ($Trait:ident, any box, $methods:tt) => {
        through_pointers!(@one [T: $Trait + ?Sized] $Trait for std::sync::Arc<T>, $methods);
        through_pointers!(@one [T: $Trait + ?Sized] $Trait for Box<T>, $methods);
    };
    ($Trait:ident, dyn box, $methods:tt) => {
        through_pointers!(@one [T: $Trait + ?Sized] $Trait for std::sync::Arc<T>, $methods);
        through_pointers!(@one [] $Trait for Box<dyn $Trait>, $methods);
    };
    (@one [$($generics:tt)*] $Trait:ident for $Pointer:ty, {
        $(fn $name:ident($($argument:ident: $Argument:ty),*) $(-> $Output:ty)?;)*
        $(async fn $awaited:ident($($input:ident: $Input:ty),*) $(-> $Awaited:ty)?;)*
    }) => {
        #[async_trait::async_trait]
        impl<$($generics)*> $Trait for $Pointer {
            $(fn $name(&self, $($argument: $Argument),*) $(-> $Output)? {
                (**self).$name($($argument),*)
            })*
            $(async fn $awaited(&self, $($input: $Input),*) $(-> $Awaited)? {
                (**self).$awaited($($input),*).await
            })*
        }
    };
}

pub(crate) use through_pointers;

through_pointers!(Tool, dyn box, {
    fn parameters() -> Option<Value>;
    fn check(arguments: &Value) -> Result<(), String>;
    async fn call(invocation: Invocation) -> Result<ToolOutput, HostError>;
    async fn look_up(invocation: Invocation) -> Result<CallOutcome, HostError>;
});

through_pointers!(ToolSource, dyn box, {
    async fn tools(turn: &TurnContext) -> Result<ToolSet, HostError>;
    async fn shut_down();
});

through_pointers!(ToolGuard, dyn box, {
    async fn check(invocation: Invocation) -> Verdict;
});

through_pointers!(ResultMiddleware, dyn box, {
    async fn process(invocation: Invocation, output: ToolOutput) -> ToolOutput;
});

through_pointers!(Observer, dyn box, {
    fn observe(turn: &TurnContext, event: &Event);
});

through_pointers!(Classifier, dyn box, {
    fn classify(response: &ErrorResponse<'_>) -> Option<Failure>;
});

through_pointers!(FallbackGuard, dyn box, {
    async fn review(fallback: &Fallback, turn: &TurnContext) -> Verdict;
});

through_pointers!(StepGuard, dyn box, {
    async fn review(spend: &Spend, turn: &TurnContext) -> Verdict;
});

through_pointers!(Compactor, any box, {
    async fn summarize(dropped: &[Message], tokens: usize, turn: &TurnContext) -> Result<Option<String>, HostError>;
    async fn rewrite(history: &[Message], tokens: usize, turn: &TurnContext) -> Result<Option<Vec<Message>>, HostError>;
});

through_pointers!(CredentialSource, any box, {
    async fn profiles(provider: &ProviderId, turn: &TurnContext) -> Result<Vec<Profile>, HostError>;
    async fn fetch(profile: &Profile, turn: &TurnContext) -> Result<Credential, HostError>;
    async fn refresh(profile: &Profile, turn: &TurnContext) -> Result<Credential, HostError>;
});

through_pointers!(Store, any box, {
    fn now() -> Option<Timestamp>;
    fn is_durable() -> bool;
    fn watch_evictions(watcher: Weak<dyn EvictionWatcher>);
    fn watch_signals(watcher: Weak<dyn SignalWatcher>);
    async fn lock(session: &SessionKey) -> Result<Box<dyn SessionLock>, StoreError>;
    async fn read(session: &SessionKey, query: Query) -> Result<StoredSession, StoreError>;
    async fn pauses(keys: &[PauseKey]) -> Result<Vec<Option<Pause>>, StoreError>;
    async fn swap_pause(key: PauseKey, old: Option<&Pause>, new: Option<&Pause>, now: Timestamp) -> Result<bool, StoreError>;
    async fn all_pauses() -> Result<Vec<Pause>, StoreError>;
    async fn clear_pauses() -> Result<(), StoreError>;
    async fn list_sessions(listing: Listing<'_>) -> Result<Vec<ListedSession>, StoreError>;
    async fn claim_due_turns(most: usize, time: Duration) -> Result<Vec<SessionKey>, StoreError>;
    async fn signal(session: &SessionKey, signal: &Signal) -> Result<bool, StoreError>;
});
