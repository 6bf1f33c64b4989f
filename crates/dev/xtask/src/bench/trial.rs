//! One trial: measures a provider on a cluster and a GitLab of its own.

use std::{cell::Cell, path::Path, process::Command, time::Duration};

use anyhow::{Result, ensure};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use longeron_testkit::{ApiRequest, Cluster, Identity, Process};
use tokio::time::{Instant, sleep};

use crate::bench::{
    load::{Load, Shape},
    machine,
};

/// Lets the writes that follow `Ready` be counted with their create.
const SETTLE: Duration = Duration::from_secs(3);
const IDLE_POLLS: u32 = 2;
const RESTARTS: usize = 3;
/// How often the open files are counted.
const SAMPLE: Duration = Duration::from_millis(250);

#[derive(Clone, Copy)]
pub(crate) struct Trial<'a> {
    pub(crate) binary: &'a Path,
    pub(crate) crds: &'a [CustomResourceDefinition],
    pub(crate) shape: Shape,
    pub(crate) runners: usize,
    /// Whether agents are in contact for the runners.
    pub(crate) is_online: bool,
    pub(crate) poll: Duration,
    pub(crate) flags: &'a [&'a str],
    pub(crate) unrelated_secrets: usize,
    /// Whether to also measure idle polls, after the runners are created.
    pub(crate) idles: bool,
    /// Whether to measure restarts at the end.
    pub(crate) restarts: bool,
}

/// The figures of all the trials of one provider in one shape.
#[derive(Default)]
pub(crate) struct Results {
    pub(crate) default: Figures,
    pub(crate) offline: Option<Figures>,
    pub(crate) high_rate: Option<Figures>,
    pub(crate) with_secrets: Option<Figures>,
}

/// Times are in seconds, and memory in MiB.
#[derive(Default)]
pub(crate) struct Figures {
    pub(crate) time: f64,
    pub(crate) cpu: f64,
    /// The CPU time of the whole machine, most of which is the API server's.
    pub(crate) total_cpu: f64,
    pub(crate) memory: f64,
    pub(crate) per_create: Requests,
    pub(crate) per_poll: Requests,
    pub(crate) cpu_per_poll: f64,
    /// The peak memory of the first process, including its idle polls.
    pub(crate) lifetime_memory: f64,
    /// The median time from a restart until a new runner is `Ready`.
    pub(crate) restart: Option<f64>,
    /// The most that the first process was seen to have open.
    pub(crate) open_files: f64,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Requests {
    pub(crate) writes: f64,
    /// Watches are not counted.
    pub(crate) reads: f64,
    pub(crate) gitlab: f64,
}

impl Requests {
    fn since(self, before: Self, per: f64) -> Self {
        let [writes, reads, gitlab] =
            [self.writes - before.writes, self.reads - before.reads, self.gitlab - before.gitlab].map(|it| it / per);
        Self { writes, reads, gitlab }
    }
}

struct Environment<'a> {
    trial: Trial<'a>,
    cluster: Cluster,
    identity: Identity,
    load: Load,
}

impl Trial<'_> {
    pub(crate) async fn run(self) -> Result<Figures> {
        let cluster = Cluster::start().await?;
        cluster.install_crds(self.crds).await?;
        let identity = cluster.provider_identity("bench", self.crds).await?;
        let load = Load::prepare(&cluster, self.shape, self.runners).await?;
        if self.is_online {
            load.bring_online(self.poll);
        }
        load.add_unrelated_secrets(self.unrelated_secrets).await?;
        let environment = Environment { trial: self, cluster, identity, load };
        // The objects are created before the provider starts, so that the API server's work in storing them is no part of the figures.
        let ready = environment.load.create_runners(0..self.runners).await?;
        let provider = environment.start()?;
        let open_files = Cell::new(0);
        let count_files = async {
            while let Ok(count) = machine::open_files(provider.pid()) {
                open_files.set(open_files.get().max(count));
                sleep(SAMPLE).await;
            }
            provider.wait().await
        };
        let measured = tokio::select! {
            measured = environment.measure_first_process(&provider, ready) => measured,
            status = count_files => Err(anyhow::anyhow!("the provider ended with {}", status?)),
        };
        let mut figures = measured.inspect_err(|_| {
            let output = provider.output();
            eprintln!("{}", &output[output.floor_char_boundary(output.len().saturating_sub(4000))..]);
        })?;
        drop(provider);
        figures.open_files = open_files.get() as f64;
        if self.restarts {
            figures.restart = Some(environment.restarts().await?);
        }
        Ok(figures)
    }
}

impl Environment<'_> {
    fn start(&self) -> Result<Process> {
        let mut command = Command::new(self.trial.binary);
        command.arg(format!("--poll={}s", self.trial.poll.as_secs())).args(self.trial.flags);
        command.env("KUBECONFIG", self.identity.kubeconfig()).env("NO_PROXY", "127.0.0.1,localhost");
        Process::spawn(command)
    }

    /// The provider's requests so far, as counted by the API server and the simulator.
    fn requests(&self) -> Result<Requests> {
        let all = self.cluster.requests(&self.identity)?;
        let count = |counts: fn(&ApiRequest) -> bool| all.iter().filter(|it| counts(it)).count() as f64;
        let (writes, reads) = (count(ApiRequest::is_write), count(|it| !it.is_write() && it.verb != "watch"));
        Ok(Requests { writes, reads, gitlab: self.load.gitlab.requests().len() as f64 })
    }

    async fn measure_first_process(
        &self,
        provider: &Process,
        ready: impl Future<Output = Result<()>>,
    ) -> Result<Figures> {
        let (Trial { runners, poll, .. }, pid) = (self.trial, provider.pid());
        let (total_cpu, began) = (machine::total_cpu()?, Instant::now());
        ready.await?;
        let time = began.elapsed().as_secs_f64();
        let (cpu, total_cpu) = (machine::cpu(pid)?, machine::total_cpu()? - total_cpu);
        println!("  all are Ready after {time:.1} s");
        if began.elapsed() + SETTLE > poll.mul_f64(0.9) {
            println!(
                "  that is into the first poll, so the figures for creating include polls: raise POLL to avoid that"
            );
        }
        sleep(SETTLE).await;
        let made = self.load.gitlab.runner_count();
        ensure!(made == runners, "GitLab has {made} runners for {runners} objects");
        let (created, memory) = (self.requests()?, machine::peak_memory(pid)?);
        let per_create = created.since(Requests::default(), (runners * self.trial.shape.objects_per_runner()) as f64);
        let mut figures = Figures { time, cpu, total_cpu, memory, per_create, ..Figures::default() };

        if self.trial.idles {
            println!("  idling for {:?}", poll * IDLE_POLLS);
            let cpu = machine::cpu(pid)?;
            sleep(poll * IDLE_POLLS).await;
            figures.cpu_per_poll = (machine::cpu(pid)? - cpu) / f64::from(IDLE_POLLS);
            figures.per_poll = self.requests()?.since(created, IDLE_POLLS.into());
            figures.lifetime_memory = machine::peak_memory(pid)?;
        }
        Ok(figures)
    }

    /// From the start of a process until a runner that is created at that moment is `Ready`.
    async fn restarts(&self) -> Result<f64> {
        let mut times = Vec::new();
        for number in (self.trial.runners..).take(RESTARTS) {
            let (began, _provider) = (Instant::now(), self.start()?);
            self.load.create_runners(number..number + 1).await?.await?;
            times.push(began.elapsed().as_secs_f64());
            // If the provider were killed sooner, the API server would still be serving its lists during the next restart.
            sleep(SETTLE).await;
        }
        times.sort_by(f64::total_cmp);
        println!("  one more runner after a restart: {times:.2?} s");
        Ok(times[RESTARTS / 2])
    }
}
