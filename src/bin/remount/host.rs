//! What the commands share: the configuration, the state and the interrupt.

use std::{collections::BTreeSet, path::PathBuf, time::Duration};

use remount::{Config, Runtime, RuntimeBuilder, TenantId, TurnRequest, config::Env, telemetry};
use tokio_util::sync::CancellationToken;

use crate::{
    args::{Common, path_in},
    dotenv,
    exit::{Error, Result},
    logging, signals,
    state::State,
    terminal,
};

pub(crate) struct Host {
    pub(crate) json: bool,
    pub(crate) tenant: TenantId,
    pub(crate) config_file: Option<PathBuf>,
    pub(crate) state: State,
    pub(crate) env: Env,
    pub(crate) interrupt: CancellationToken,
    started: Vec<Runtime>,
    flush: Option<logging::Flush>,
}

impl Host {
    pub(crate) fn new(common: Common) -> Result<Self> {
        let env = Env::process();
        let usual = || Some(std::env::home_dir()?.join(".openclaw/openclaw.json")).filter(|file| file.exists());
        let named = || path_in("REMOUNT_CONFIG").or_else(|| path_in("OPENCLAW_CONFIG_PATH"));
        Ok(Self {
            json: common.json,
            tenant: common.tenant.map(TenantId::from).unwrap_or_default(),
            config_file: common.config.or_else(named).or_else(usual),
            state: State::locate(common.state)?,
            env,
            interrupt: signals::watch().map_err(Error::failed)?,
            started: Vec::new(),
            flush: None,
        })
    }

    /// Loads the configuration, and starts logging as it says. A command does this once.
    pub(crate) fn load(&mut self) -> Result<Config> {
        let env = dotenv::fill(&self.env, self.config_file.as_deref());
        let config = match &self.config_file {
            Some(file) => Config::load(file, &env),
            None => Config::from_json(serde_json::json!({}), &env),
        };
        let config = config.map_err(Error::usage)?;
        self.flush = logging::install(&config, &self.env);
        Ok(config)
    }

    /// Builds a runtime that [`close`](Self::close) will shut down.
    ///
    /// An interrupt cancels its turns, which still close their journals and give their results.
    pub(crate) fn start(&mut self, builder: RuntimeBuilder) -> Result<Runtime> {
        let runtime = builder.capture_content(telemetry::content_requested(&self.env)).build()?;
        self.started.push(runtime.clone());
        let (interrupt, interrupted) = (self.interrupt.clone(), runtime.clone());
        // On a task of its own, since the command's may be blocked on a full stdout pipe.
        tokio::spawn(async move {
            interrupt.cancelled().await;
            interrupted.cancel_turns();
            interrupted.shutdown(Duration::ZERO).await;
        });
        Ok(runtime)
    }

    /// A runtime on the state that exists already, for a command that runs no turn.
    pub(crate) async fn inspect(&mut self) -> Result<Runtime> {
        let builder = Runtime::builder(self.load()?);
        let builder = self.unless_interrupted(self.state.attach_existing(builder)).await?;
        self.start(builder)
    }

    /// For work that can be dropped halfway.
    pub(crate) async fn unless_interrupted<T, E: Into<Error>>(
        &self,
        work: impl Future<Output = std::result::Result<T, E>>,
    ) -> Result<T> {
        self.interrupt.run_until_cancelled(work).await.ok_or_else(Error::interrupted)?.map_err(Into::into)
    }

    /// Stops every child process, and sends the last spans.
    pub(crate) async fn close(self) {
        for runtime in self.started {
            runtime.shutdown(Duration::ZERO).await;
        }
        if let Some(flush) = self.flush {
            let _ = tokio::task::spawn_blocking(flush).await;
        }
    }
}

pub(crate) fn warn_about(runtime: &Runtime) {
    runtime.warnings().iter().for_each(|warning| terminal::note(format_args!("warning: {warning}")));
}

/// As [`warn_about`], and also about the models that the command line names.
pub(crate) fn warn_before(runtime: &Runtime, request: &TurnRequest) {
    let mut seen = BTreeSet::new();
    let warnings = runtime.warnings().into_iter().chain(runtime.warnings_for(request));
    for warning in warnings.filter(|warning| seen.insert(warning.message().to_owned()) || !warning.path().is_empty()) {
        terminal::note(format_args!("warning: {warning}"));
    }
}
