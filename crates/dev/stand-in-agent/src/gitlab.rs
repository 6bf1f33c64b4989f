//! `gitlab-runner run` and `run-single`.
//!
//! SIGQUIT drains, and SIGTERM aborts the jobs. After three refused polls `run` backs off for an hour, unless its config
//! changes. `run-single` backs off for five minutes after each, and SIGQUIT does not cut that short.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use reqwest::{Client, StatusCode};
use serde_json::{Value, json};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    sync::watch,
    task::JoinSet,
    time::{Instant, sleep, sleep_until},
};

use crate::{
    config::{Config, system_id},
    host,
};

const CHECK_INTERVAL: Duration = Duration::from_secs(3);
const MAX_REFUSALS: u32 = 3;
const BACKOFF: Duration = Duration::from_secs(3600);
const SINGLE_BACKOFF: Duration = Duration::from_secs(300);

#[derive(Parser)]
pub(crate) enum Command {
    Run {
        #[arg(short, long)]
        config: String,
    },
    RunSingle {
        #[arg(short, long)]
        config: String,
        #[arg(short, long)]
        runner: String,
        #[arg(long)]
        max_builds: usize,
    },
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Mode {
    Run,
    Drain,
    Abort,
}

struct Agent {
    text: String,
    config: Config,
    client: Client,
    system_id: String,
    mode: watch::Receiver<Mode>,
}

pub(crate) async fn run(command: Command) -> Result<()> {
    let (set_mode, mode) = watch::channel(Mode::Run);
    let (mut quit, mut terminate) = (signal(SignalKind::quit())?, signal(SignalKind::terminate())?);
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = quit.recv() => set_mode.send_replace(Mode::Drain),
                _ = terminate.recv() => break set_mode.send_replace(Mode::Abort),
            };
        }
    });
    println!("Starting");
    match command {
        Command::Run { config } => Agent::load(&config, mode)?.serve(&config).await,
        Command::RunSingle { config, runner, max_builds } => {
            let agent = Agent::load(&config, mode)?;
            ensure!(agent.config.runners[0].name == runner, "the config has no runner of that name");
            agent.run_single(max_builds).await
        }
    }
}

impl Agent {
    fn load(path: &str, mode: watch::Receiver<Mode>) -> Result<Self> {
        let text = host::read(path)?;
        let config = Config::parse(&text).context("cannot load the config")?;
        Ok(Self {
            client: host::client(config.runners[0].ca_file.as_deref())?,
            system_id: system_id(path)?,
            text,
            config,
            mode,
        })
    }

    async fn serve(mut self, path: &str) -> Result<()> {
        ensure!(self.config.concurrent > 0, "concurrent is less than 1");
        let _port = match self.config.listen_address.as_ref().filter(|_| host::root().is_none()) {
            Some(address) => Some(tokio::spawn(accept(TcpListener::bind(format!("0.0.0.0{address}")).await?))),
            None => None,
        };
        let (mut jobs, mut refusals, mut backoff_until) = (JoinSet::new(), 0, Instant::now());
        while *self.mode.borrow() == Mode::Run {
            while jobs.try_join_next().is_some() {}
            if host::read(path).is_ok_and(|text| text != self.text) {
                (self, refusals, backoff_until) = (Self::load(path, self.mode)?, 0, Instant::now());
            }
            if jobs.len() < self.config.concurrent && backoff_until <= Instant::now() {
                match self.request().await {
                    Ok(Some(job)) => {
                        jobs.spawn(self.build(job));
                        refusals = 0;
                        continue;
                    }
                    Ok(None) => refusals = 0,
                    Err(_) if refusals + 1 < MAX_REFUSALS => refusals += 1,
                    Err(_) => (refusals, backoff_until) = (0, Instant::now() + BACKOFF),
                }
            }
            self.pause(
                self.config.check_interval.filter(|it| *it > 0).map_or(CHECK_INTERVAL, Duration::from_secs),
                Mode::Drain,
            )
            .await;
        }
        jobs.join_all().await;
        Ok(())
    }

    async fn run_single(mut self, max_builds: usize) -> Result<()> {
        let mut builds = 0;
        while *self.mode.borrow() == Mode::Run && (max_builds == 0 || builds < max_builds) {
            match self.request().await {
                Ok(Some(job)) => {
                    self.build(job).await;
                    builds += 1;
                }
                Ok(None) => self.pause(CHECK_INTERVAL, Mode::Abort).await,
                Err(_) => _ = tokio::time::timeout(SINGLE_BACKOFF, self.mode.wait_for(|it| *it == Mode::Abort)).await,
            }
        }
        Ok(())
    }

    async fn pause(&mut self, usual: Duration, unless: Mode) {
        _ = tokio::time::timeout(host::poll_interval(usual), self.mode.wait_for(|it| *it >= unless)).await;
    }

    /// An error is a refusal of the token. A server in trouble counts as having no job.
    async fn request(&self) -> Result<Option<Value>> {
        let [runner] = &self.config.runners;
        let request =
            self.client.post(format!("{}/api/v4/jobs/request", runner.url)).header("runner-token", &runner.token);
        let Ok(reply) = request.json(&json!({"token": runner.token, "system_id": self.system_id})).send().await else {
            return Ok(None);
        };
        ensure!(reply.status() != StatusCode::FORBIDDEN, "forbidden");
        Ok(if reply.status() == StatusCode::CREATED { reply.json().await.ok() } else { None })
    }

    /// Sleeps as the job's script says, telling GitLab now and then, which is how it learns of a cancellation.
    fn build(&self, job: Value) -> impl Future<Output = ()> + use<> {
        let (client, mut mode) = (self.client.clone(), self.mode.clone());
        let url = format!("{}/api/v4/jobs/{}", self.config.runners[0].url, job["id"]);
        let seconds = job["steps"][0]["script"][0].as_str().and_then(|line| line.strip_prefix("sleep ")?.parse().ok());
        let end = Instant::now() + Duration::from_secs_f64(seconds.unwrap_or_default());
        async move {
            let update =
                async |state| client.put(&url).json(&json!({"token": job["token"], "state": state})).send().await;
            let canceled = async {
                while !update("running").await.is_ok_and(|reply| reply.status() == StatusCode::FORBIDDEN) {
                    sleep(host::poll_interval(CHECK_INTERVAL)).await;
                }
            };
            // The real agent keeps a job's log in a temporary file.
            if host::is_tmp_read_only() {
                _ = update("failed").await;
                return;
            }
            let state = tokio::select! {
                () = sleep_until(end) => "success",
                () = canceled => return,
                _ = async { mode.wait_for(|it| *it == Mode::Abort).await.map(drop) } => "failed",
            };
            _ = update(state).await;
        }
    }
}

async fn accept(listener: TcpListener) {
    while listener.accept().await.is_ok() {}
}
