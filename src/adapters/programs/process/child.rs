//! One running child: its input, its end, and the task that sees both through.

use std::{
    fmt, io,
    pin::pin,
    process::Stdio,
    sync::{Arc, OnceLock},
    time::Duration,
};

use serde::Serialize;
use tempfile::TempDir;
use tokio::{
    io::AsyncWriteExt,
    process::{Child, ChildStderr, ChildStdin, ChildStdout},
    sync::{mpsc, oneshot},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{group::Group, program::Launch, stderr::Tail};
use crate::vocabulary::{Failure, Reason};

/// How long a program has to obey its protocol's interrupt before it is [stopped](Process::stop).
pub(crate) const INTERRUPT_GRACE: Duration = Duration::from_millis(1500);
/// From the end of its input to `SIGTERM`.
const EXIT_GRACE: Duration = Duration::from_millis(300);
/// From `SIGTERM` to `SIGKILL`.
const TERM_GRACE: Duration = Duration::from_secs(1);
/// How long a pipe may stay open after the child has gone.
pub(super) const PIPE_GRACE: Duration = Duration::from_millis(200);
/// How long a child may take none of the input that is waiting for it.
const WRITE_TIMEOUT: Duration = Duration::from_secs(15);

/// A handle on a child. The child is stopped when the last clone, and its output, have dropped.
#[derive(Clone)]
pub(crate) struct Process {
    input: mpsc::UnboundedSender<Line>,
    state: Arc<State>,
}

struct Line {
    bytes: Vec<u8>,
    written: Option<oneshot::Sender<()>>,
}

struct State {
    label: String,
    stderr: Tail,
    /// What went wrong first.
    cause: OnceLock<String>,
    stopping: CancellationToken,
    stopped: CancellationToken,
}

impl Launch {
    pub(super) fn start(&self) -> Result<(Process, ChildStdout), Failure> {
        let mut command = self.command();
        let scratch = self.make_scratch_folder(&mut command)?;
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let (group, mut child) = Group::spawn(&mut command, scratch.as_ref().map(TempDir::path))
            .map_err(|error| self.spawn_failure(&error))?;
        let (Some(stdin), Some(stdout), Some(stderr)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(self.spawn_failure(&io::ErrorKind::BrokenPipe.into()));
        };
        tracing::debug!(program = self.label, pid = child.id(), "child process started");
        let state = Arc::new(State {
            label: self.label.clone(),
            stderr: Tail::new(self.secrets.clone()),
            cause: OnceLock::new(),
            stopping: CancellationToken::new(),
            stopped: CancellationToken::new(),
        });
        let (input, lines) = mpsc::unbounded_channel();
        tokio::spawn(state.clone().feed(stdin, lines, WRITE_TIMEOUT + self.busy_for));
        tokio::spawn(state.clone().supervise(child, group, stderr, scratch));
        Ok((Process { input, state }, stdout))
    }
}

impl Process {
    /// Writes one JSON line, and waits until the child's pipe has taken it. The line is written
    /// whole even if this future is dropped.
    pub(crate) async fn send(&self, message: &(impl Serialize + ?Sized)) -> Result<(), Failure> {
        let (written, taken) = oneshot::channel();
        self.queue(message, Some(written));
        match taken.await {
            Ok(()) => Ok(()),
            Err(_) => Err(self.stop().await),
        }
    }

    /// Queues one short JSON line without waiting, as a drop guard must.
    pub(crate) fn post(&self, message: &(impl Serialize + ?Sized)) {
        self.queue(message, None);
    }

    fn queue(&self, message: &(impl Serialize + ?Sized), written: Option<oneshot::Sender<()>>) {
        match serde_json::to_vec(message) {
            Ok(mut bytes) => {
                bytes.push(b'\n');
                let _ = self.input.send(Line { bytes, written });
            }
            Err(error) => self.state.stop_for(format_args!("could not be sent a message: {error}")),
        }
    }

    /// Whether it has neither ended nor been told to.
    pub(crate) fn is_running(&self) -> bool {
        !self.state.stopping.is_cancelled()
    }

    /// Stops it in the background: its input is closed, then its group gets `SIGTERM`, then `SIGKILL`.
    pub(crate) fn begin_stop(&self) {
        self.state.stopping.cancel();
    }

    /// [Stops](Self::begin_stop) it, and waits until it has [ended](Self::ended): two seconds or so at most.
    pub(crate) async fn stop(&self) -> Failure {
        self.begin_stop();
        self.ended().await
    }

    /// Begins to stop a child that misbehaved. `what` continues a sentence that starts with its name.
    pub(crate) fn stop_for(&self, what: impl fmt::Display) {
        self.state.stop_for(what);
    }

    /// Resolves when it and its whole group are gone, with the failure of an attempt that still needed it.
    pub(crate) async fn ended(&self) -> Failure {
        self.state.stopped.cancelled().await;
        self.failure(Reason::HarnessCrashed, self.state.cause.get().map_or("was stopped", String::as_str))
    }

    /// A failure that says `what` the child did, and quotes the end of its stderr.
    pub(crate) fn failure(&self, reason: Reason, what: impl fmt::Display) -> Failure {
        let State { label, stderr, .. } = &*self.state;
        match stderr.ending().as_str() {
            "" => Failure::new(reason, format!("{label} {what}")),
            words => Failure::new(reason, format!("{label} {what}; its stderr ends: {words}")),
        }
    }

    /// The start of something that the child wrote, fit for an error.
    pub(crate) fn quote(&self, bytes: &[u8]) -> String {
        self.state.stderr.printable(bytes.get(..32 << 10).unwrap_or(bytes)).chars().take(160).collect()
    }
}

impl State {
    fn stop_for(&self, what: impl fmt::Display) {
        self.cause.get_or_init(|| what.to_string());
        self.stopping.cancel();
    }

    /// Writes lines in order. Returning closes the child's input.
    async fn feed(
        self: Arc<Self>,
        mut stdin: ChildStdin,
        mut lines: mpsc::UnboundedReceiver<Line>,
        patience: Duration,
    ) {
        let write_all = async {
            while let Some(line) = lines.recv().await {
                for chunk in line.bytes.chunks(64 << 10) {
                    match timeout(patience, stdin.write_all(chunk)).await {
                        Ok(Ok(())) => {}
                        // It is most likely exiting, and its status says more than a broken pipe.
                        Ok(Err(_)) => return,
                        Err(_) => return self.stop_for("stopped reading its input"),
                    }
                }
                if let Some(written) = line.written {
                    let _ = written.send(());
                }
            }
        };
        tokio::select! {
            biased;
            () = write_all => self.stopping.cancel(),
            () = self.stopping.cancelled() => {}
        }
    }

    /// Lives as long as the child. If the async runtime drops it first, the group is killed.
    fn supervise(
        self: Arc<Self>,
        mut child: Child,
        group: Group,
        stderr: ChildStderr,
        scratch: Option<TempDir>,
    ) -> impl Future<Output = ()> {
        let marks = (self.stopping.clone().drop_guard(), self.stopped.clone().drop_guard());
        async move {
            // Dropped in reverse, so the folder is gone by the time that the child counts as ended.
            let (_marks, _scratch) = (marks, scratch);
            let mut drained = pin!(self.stderr.drain(stderr));
            let mut stderr_is_open = true;
            {
                let mut exit = pin!(self.await_exit(&mut child, &group));
                tokio::select! {
                    () = &mut exit => {}
                    () = &mut drained => {
                        stderr_is_open = false;
                        exit.await;
                    }
                }
            }
            // A wrapper's death leaves the real program behind, which closes stderr as it exits.
            group.terminate();
            if stderr_is_open {
                let _ = timeout(PIPE_GRACE, drained).await;
            }
            let _ = timeout(TERM_GRACE, async { tokio::join!(group.kill(), child.kill()) }).await;
            tracing::debug!(program = self.label, "child process ended");
        }
    }

    /// Returns when the child has exited, or has ignored every request to.
    async fn await_exit(&self, child: &mut Child, group: &Group) {
        let insist = async {
            self.stopping.cancelled().await;
            sleep(EXIT_GRACE).await;
            self.stop_for("was stopped");
            group.terminate();
            sleep(TERM_GRACE).await;
        };
        tokio::select! {
            status = child.wait() => match status {
                Ok(status) => self.stop_for(format_args!("ended unexpectedly ({status})")),
                Err(error) => self.stop_for(format_args!("could not be waited for: {error}")),
            },
            () = insist => {}
        }
    }
}
