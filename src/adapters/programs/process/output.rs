//! A child's standard output, as JSON lines.

use serde::de::DeserializeOwned;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    process::ChildStdout,
    time::{sleep, timeout},
};

use super::{
    child::{PIPE_GRACE, Process},
    program::Launch,
};
use crate::vocabulary::Failure;

/// The reading end of a child. Nothing is read ahead, so a slow reader slows the child.
pub(crate) struct Output {
    process: Process,
    /// `None` once there is no more to read.
    stdout: Option<BufReader<ChildStdout>>,
    line: Vec<u8>,
    line_bytes: usize,
}

impl Launch {
    /// Starts a process outside any pool and its cap, as for a version check.
    pub(crate) fn spawn(&self) -> Result<(Process, Output), Failure> {
        let (process, stdout) = self.start()?;
        let stdout = Some(BufReader::new(stdout));
        Ok((process.clone(), Output { process, stdout, line: Vec::new(), line_bytes: self.line_bytes }))
    }
}

impl Output {
    /// The next line, as a `T`. Dropping the future loses nothing.
    ///
    /// A child that writes too long a line, or one that is no `T`, is stopped. After an error the
    /// child and its group are gone.
    pub(crate) async fn next<T: DeserializeOwned>(&mut self) -> Result<T, Failure> {
        loop {
            let line = self.next_line().await?;
            if line.trim_ascii().is_empty() {
                continue;
            }
            match serde_json::from_slice(&line) {
                Ok(message) => return Ok(message),
                Err(error) => {
                    // The parser's own text may quote the line at any length, secrets and all.
                    let fault = if error.is_data() { "breaks its protocol" } else { "is not JSON" };
                    self.process.stop_for(format_args!("wrote a line that {fault}: {}", self.process.quote(&line)));
                    self.stdout = None;
                }
            }
        }
    }

    /// As [`next`](Self::next), but the line may hold anything.
    pub(crate) async fn next_line(&mut self) -> Result<Vec<u8>, Failure> {
        if self.read_line().await {
            return Ok(std::mem::take(&mut self.line));
        }
        if timeout(PIPE_GRACE, self.process.ended()).await.is_err() && self.process.is_running() {
            self.process.stop_for("closed its output");
        }
        Err(self.process.ended().await)
    }

    /// Completes `self.line`, unless the output is over.
    async fn read_line(&mut self) -> bool {
        // One read can hold hundreds of lines, and a flood of them must leave time for other tasks.
        tokio::task::coop::consume_budget().await;
        let Some(stdout) = &mut self.stdout else { return false };
        let room = self.line_bytes.saturating_add(1).saturating_sub(self.line.len());
        let mut stdout = stdout.take(room as u64);
        // A helper that left the group can hold the pipe open for ever.
        let abandoned = async {
            self.process.ended().await;
            sleep(PIPE_GRACE).await;
        };
        tokio::select! {
            biased;
            _ = stdout.read_until(b'\n', &mut self.line) => {}
            () = abandoned => {}
        }
        if self.line.ends_with(b"\n") {
            return true;
        }
        if self.line.len() > self.line_bytes {
            let limit = self.line_bytes;
            self.process.stop_for(format_args!("wrote a line longer than {limit} bytes (failover.limits.eventBytes)"));
        }
        (self.stdout, self.line) = (None, Vec::new());
        false
    }
}
