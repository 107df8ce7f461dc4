//! The Lua scripts, each of which the server runs as one step.

use std::sync::LazyLock;

use redis::Script;

macro_rules! scripts {
    ($($name:ident = [$($file:literal),+],)*) => {$(
        pub(super) static $name: LazyLock<Script> =
            LazyLock::new(|| Script::new(concat!(include_str!("common.lua"), $(include_str!($file)),+)));
    )*};
}

scripts! {
    JOIN = ["join.lua"],
    LEAVE = ["leave.lua"],
    RENEW = ["renew.lua"],
    WRITE = ["sessions.lua", "version.lua", "write.lua"],
    LIST_SESSIONS = ["sessions.lua", "list_sessions.lua"],
    CLAIM_TURNS = ["claim_turns.lua"],
    SIGNAL = ["signal.lua"],
    COLLECT_SIGNALS = ["collect_signals.lua"],
    SWAP_PAUSE = ["swap_pause.lua"],
    CLAIM_REWRITE = ["claim_rewrite.lua"],
    NOTE_REWRITE = ["note_rewrite.lua"],
    CLEAR_PAUSES = ["clear_pauses.lua"],
}

pub(super) static MIGRATE: LazyLock<Script> = LazyLock::new(|| {
    Script::new(concat!(
        include_str!("begin_migration.lua"),
        include_str!("common.lua"),
        include_str!("sessions.lua"),
        include_str!("migrate.lua"),
    ))
});

/// It is sent whole, since a transaction cannot load a script that the server turns out to lack.
pub(super) const READ_MESSAGES: &str = concat!(include_str!("version.lua"), include_str!("read_messages.lua"));
