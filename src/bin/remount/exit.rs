//! How a command ends.

use std::{fmt::Display, process::ExitCode};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Exit {
    Success = 0,
    Failed = 1,
    Usage = 2,
    Partial = 3,
    Interrupted = 130,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

/// Why a command could not do its work.
#[derive(Debug)]
pub(crate) struct Error {
    pub(crate) exit: Exit,
    pub(crate) message: String,
}

pub(crate) type Result<T = Exit> = std::result::Result<T, Error>;

impl Error {
    /// The command line or the configuration is at fault.
    pub(crate) fn usage(message: impl Display) -> Self {
        Self { exit: Exit::Usage, message: message.to_string() }
    }

    pub(crate) fn failed(message: impl Display) -> Self {
        Self { exit: Exit::Failed, message: message.to_string() }
    }

    pub(crate) fn interrupted() -> Self {
        Self { exit: Exit::Interrupted, message: "interrupted".into() }
    }
}

impl From<remount::Error> for Error {
    fn from(error: remount::Error) -> Self {
        match error {
            remount::Error::Store(_)
            | remount::Error::QueueFull { .. }
            | remount::Error::NothingToResume
            | remount::Error::Approval(_) => Self::failed(error),
            remount::Error::ShuttingDown => Self::interrupted(),
            remount::Error::NoModel => Self::usage(
                "no model is configured: name one such as ollama/llama3.2, or set agents.defaults.model in a --config file",
            ),
            _ => Self::usage(error),
        }
    }
}
