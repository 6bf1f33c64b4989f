//! One run of one story.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use http::StatusCode;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::{
    disruption::{Disruption, Server, Write, WriteFault, Writer},
    processes::{ClientCache, Processes},
    proxy::{HeldWrite, Interceptor, Proxy, Route, Socket},
    sample::Sample,
    scenario::{External, Scenario, Stage, Upstream},
    secret_leaks::check_no_leak,
    tcp::TcpRoute,
};

/// How long a stalled or late write is held back. It is long enough for another process to overtake the write.
pub(super) const WRITE_DELAY: Duration = Duration::from_secs(1);

/// What all runs share.
pub(super) struct RunConfig {
    pub(super) clients: ClientCache,
    pub(super) poll_interval: Duration,
    pub(super) timeout: Duration,
    pub(super) sample: Option<Sample>,
}

/// The writes and the end state of a clean run.
pub(super) struct Recording {
    pub(super) writes: Vec<Write>,
    pub(super) writes_vary: bool,
    state: Value,
}

pub(super) async fn record(scenario: impl Scenario, config: &RunConfig) -> Result<Recording> {
    let mut run = Run::new(scenario, config, None).await?;
    let recording = async {
        run.prepare(1).await?;
        run.scenario.begin().await?;
        let state = run.await_state(None).await?;
        // The review may make more changes, which are no part of the story.
        let writes = run.context.interceptor.writes();
        run.review().await?;
        Ok(Recording { writes, writes_vary: run.scenario.writes_vary(), state })
    }
    .await;
    run.finish(recording).await
}

/// Returns false if the story ended without the write that was to be faulted.
pub(super) async fn rerun(
    scenario: impl Scenario,
    config: &RunConfig,
    clean: &Recording,
    disruption: &Disruption,
) -> Result<bool> {
    let mut run = Run::new(scenario, config, Some(disruption)).await?;
    let injected = run.run_disrupted(&clean.state, disruption).await;
    run.finish(injected).await
}

pub(super) struct Run<S> {
    pub(super) scenario: S,
    pub(super) context: Stage,
    processes: Processes,
    poll_interval: Duration,
    _external: Option<Proxy>,
}

impl<S: Scenario> Run<S> {
    pub(super) async fn new(scenario: S, config: &RunConfig, disruption: Option<&Disruption>) -> Result<Self> {
        let has_watch_fault = matches!(disruption, Some(Disruption::Watches(_)));
        let external = match scenario.external()? {
            Some(External(service @ Upstream::Tcp(..))) => Some((Socket::bind().await?.for_tcp(), service)),
            Some(External(service)) => Some((Socket::bind().await?, service)),
            None => None,
        };
        let external_url = external.as_ref().map(|(socket, _)| socket.url.clone());
        let context = Stage { interceptor: Interceptor::new(), external_url, has_watch_fault, timeout: config.timeout };
        let processes = Processes::new(&scenario.controllers(&context), &config.clients, &context.interceptor).await?;
        let (writer, interceptor) = (processes.first()?, context.interceptor.clone());
        let external = external.map(|(socket, service)| match service {
            Upstream::Http(upstream, protocol) => {
                socket.serve(Route { writer, server: Server::External, upstream, protocol, interceptor })
            }
            Upstream::Tcp(upstream, write_label) => {
                socket.serve_tcp(TcpRoute { writer, upstream, write_label, interceptor })
            }
        });
        Ok(Self { scenario, context, processes, poll_interval: config.poll_interval, _external: external })
    }

    fn start(&self, writer: Writer) -> Result<()> {
        self.processes.start(writer, self.scenario.controllers(&self.context))
    }

    /// Kills every controller.
    pub(super) fn stop_all(&self) -> Result<()> {
        self.processes.writers().try_for_each(|writer| self.processes.kill(writer))
    }

    /// Starts every controller, and waits until all are ready.
    pub(super) async fn start_all(&self) -> Result<()> {
        self.processes.writers().try_for_each(|writer| self.start(writer))?;
        self.processes.await_ready().await
    }

    pub(super) async fn prepare(&mut self, replicas: usize) -> Result<()> {
        for writer in self.processes.writers() {
            (0..replicas).try_for_each(|_| self.start(writer))?;
        }
        self.scenario.prepare(&self.context).await?;
        self.processes.await_ready().await?;
        self.context.interceptor.clear_writes();
        Ok(())
    }

    async fn run_disrupted(&mut self, clean: &Value, disruption: &Disruption) -> Result<bool> {
        self.prepare(if matches!(disruption, Disruption::TwoReplicas) { 2 } else { 1 }).await?;
        let interceptor = &self.context.interceptor;
        if let Disruption::Watches(watch_fault) = disruption {
            interceptor.set_watch_fault(*watch_fault);
        }
        let intercepted = if let Disruption::Write(point, fault) = disruption {
            Some((interceptor.intercept(point), point, *fault))
        } else {
            None
        };
        self.scenario.begin().await?;
        if let Some((intercepted, point, fault)) = intercepted {
            tokio::select! {
                biased;
                write = intercepted => self.inject(write?, point, fault).await?,
                ended = self.await_state(Some(clean)) => return ended.map(|_| false),
            }
        }
        self.await_end(Some(clean)).await.map(|()| true)
    }

    async fn inject(&self, mut write: HeldWrite, point: &Write, fault: WriteFault) -> Result<()> {
        let commits_first =
            matches!(fault, WriteFault::ReplyLost | WriteFault::KilledAfter | WriteFault::OvertakenAfter);
        if commits_first {
            write.commit().await?;
        }
        match fault {
            WriteFault::Refused if point.server == Server::External => write.refuse(StatusCode::FORBIDDEN),
            WriteFault::Refused => write.refuse(StatusCode::SERVICE_UNAVAILABLE),
            WriteFault::ReplyLost => {}
            WriteFault::KilledBefore | WriteFault::KilledAfter => {
                self.processes.kill(point.writer)?;
                self.start(point.writer)?;
            }
            WriteFault::LandsLate => {
                write.refuse(StatusCode::GATEWAY_TIMEOUT);
                sleep(WRITE_DELAY).await;
                write.commit().await?;
            }
            WriteFault::OvertakenBefore | WriteFault::OvertakenAfter => {
                self.start(point.writer)?;
                // The delay starts once the second process is ready, however slowly it started.
                self.processes.await_ready().await?;
                // The second process may be unable to finish the story while the write is held, which is no failure.
                _ = timeout(
                    WRITE_DELAY,
                    self.context.await_quiet(self.poll_interval, async || self.scenario.ending().await),
                )
                .await;
                if !commits_first {
                    write.commit().await?;
                }
                write.reply();
            }
        }
        Ok(())
    }

    /// Waits until the story ends and writes stop, and checks that no secret leaked.
    pub(super) async fn await_end(&self, clean: Option<&Value>) -> Result<()> {
        self.await_state(clean).await?;
        self.review().await
    }

    async fn await_state(&self, clean: Option<&Value>) -> Result<Value> {
        let end_state = async || {
            let state = self.scenario.ending().await?;
            if let Some(clean) = clean {
                let changes = json_patch::diff(clean, &state);
                ensure!(
                    changes.is_empty(),
                    "its end differs by\n{changes}\nfrom that of a run with no fault:\n{clean}"
                );
            }
            Ok(state)
        };
        self.context.await_quiet(self.poll_interval * 3, end_state).await
    }

    async fn review(&self) -> Result<()> {
        let (shown, secrets) = (self.scenario.review().await?, self.scenario.secrets());
        for writer in self.processes.writers() {
            check_no_leak(&format!("the {writer}'s log"), &self.processes.log(writer), &secrets)?;
        }
        for (place, text) in shown {
            check_no_leak(place, &text, &secrets)?;
        }
        Ok(())
    }

    /// Cleans up after a run that passed, or adds the writes and logs to the error of one that failed.
    pub(super) async fn finish<T>(&self, result: Result<T>) -> Result<T> {
        self.stop_all()?;
        let value = result.map_err(|error| {
            let writes: Vec<_> = self.context.interceptor.writes().iter().take(60).map(ToString::to_string).collect();
            anyhow!("{error:#}\nwrites: {}\n{}", writes.join(", "), self.processes.tails())
        })?;
        self.scenario.clean_up().await?;
        Ok(value)
    }
}
