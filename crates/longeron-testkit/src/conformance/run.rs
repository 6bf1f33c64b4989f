//! One run of one story.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use http::StatusCode;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::time::{Instant, sleep, timeout};

use super::{
    Service, Site, Story,
    lane::{Lane, POLL, WINDOW},
    outcome::{Outcome, ROTATION, check_discretion},
    proxy::{Caught, Proxy, Route, Tap},
    trial::{Point, Side, Trial, Way},
};
use crate::{Process, eventually_within, objects::Address};

/// How long a stalled or late write is held: time enough to be overtaken, and well within the search window.
const HOLD: Duration = WINDOW.checked_div(3).unwrap();
/// Races between the provider's own controllers can add or spare a write, so a run may miss its point.
const TRIES: usize = 5;

/// A clean run.
pub(super) struct Recording {
    pub(super) story: Story,
    pub(super) writes: Vec<Point>,
    shape: Value,
}

pub(super) async fn record<S: Service>(lane: &Lane<'_>, service: &S, story: Story) -> Result<Recording> {
    let run = Run::new(lane, service, POLL).await?;
    let recording = async {
        let before = run.prepare(story).await?;
        run.begin(story).await?;
        let shape = run.settle(story, &before, None).await?;
        Ok(Recording { story, writes: run.tap.writes(), shape })
    };
    run.conclude(recording.await).await
}

pub(super) async fn rerun<S: Service>(
    lane: &Lane<'_>,
    start: &impl AsyncFn() -> Result<S>,
    clean: &Recording,
    trial: &Trial,
) -> Result<()> {
    // Polls would make up for a wake-up that a troubled watch lost. Only they can find a deletion outside, though.
    let poll = if matches!(trial, Trial::Watches(_)) && clean.story != Story::Recreate {
        Duration::from_secs(3600)
    } else {
        POLL
    };
    for _ in 0..TRIES {
        let service = start().await?;
        let run = Run::new(lane, &service, poll).await?;
        if run.conclude(run.undergo(clean, trial).await).await? {
            return Ok(());
        }
    }
    bail!("that write never came in {TRIES} runs: the provider's writes must be the same each time")
}

struct Run<'a, S> {
    lane: &'a Lane<'a>,
    service: &'a S,
    site: Site,
    poll: Duration,
    tap: Arc<Tap>,
    kubeconfig: NamedTempFile,
    providers: Mutex<Vec<Process>>,
    _proxies: [Proxy; 2],
}

impl<'a, S: Service> Run<'a, S> {
    async fn new(lane: &'a Lane<'a>, service: &'a S, poll: Duration) -> Result<Self> {
        let (tap, mut config) = (Tap::new(), kube::Config::new(service.url().parse()?));
        config.default_retry = false;
        let route = |side, upstream, is_write| Route { side, upstream, is_write, tap: tap.clone() };
        let external = Proxy::start(route(Side::External, config.try_into()?, S::is_write)).await?;
        let api = Proxy::start(route(Side::Kubernetes, lane.identity.client()?, |method, _| method != "GET")).await?;
        let kubeconfig = NamedTempFile::new_in(lane.cluster.dir.path())?;
        let contents = json!({
            "current-context": "proxy",
            "clusters": [{"name": "proxy", "cluster": {"server": api.url}}],
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy"}}],
        });
        std::fs::write(&kubeconfig, contents.to_string())?;
        let namespace = lane.cluster.namespace("conformance").await?;
        let site = Site { domain: lane.domain.clone(), namespace, url: external.url.clone() };
        Ok(Self { lane, service, site, poll, tap, kubeconfig, providers: Mutex::default(), _proxies: [api, external] })
    }

    fn providers(&self) -> MutexGuard<'_, Vec<Process>> {
        self.providers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn start_provider(&self) -> Result<()> {
        self.lane.start_provider(self.kubeconfig.path(), self.poll).map(|process| self.providers().push(process))
    }

    fn kill_providers(&self) -> Result<()> {
        self.providers().iter().try_for_each(Process::kill)
    }

    /// Brings things to where the story begins.
    async fn prepare(&self, story: Story) -> Result<Outcome> {
        for object in self.service.prerequisites(&self.site) {
            self.lane.cluster.apply_object(&object).await?;
        }
        self.start_provider()?;
        let await_configs = async |users: Value| {
            let all_reported = async || {
                let prerequisites = self.outcome().await?.prerequisites.into_iter().flatten();
                for config in
                    prerequisites.filter(|it| it["kind"].as_str().is_some_and(|it| it.ends_with("ProviderConfig")))
                {
                    ensure!(config["status"].is_object() && config["status"]["users"] == users, "it is {config}");
                }
                Ok(())
            };
            crate::eventually("the provider config has its status", all_reported).await
        };
        await_configs(Value::Null).await?;
        if story != Story::Create {
            self.begin(Story::Create).await?;
            await_configs(json!(1)).await?;
            self.await_quiet(Story::Create, None, POLL).await?;
        }
        self.tap.rewind();
        self.outcome().await
    }

    async fn begin(&self, story: Story) -> Result<()> {
        let (cluster, resource) = (self.lane.cluster, self.service.resource(&self.site));
        let Address { api_version, kind, namespace, name } = Address::of(&resource)?;
        let patch = async |patch| cluster.patch(api_version, kind, Some(namespace), name, patch).await.map(drop);
        match story {
            Story::Create => cluster.apply_object(&resource).await,
            Story::Update => patch(self.service.edit()).await,
            Story::Rotate => {
                patch(json!({"metadata": {"annotations": {"longeron.dev/rotate-requested-at": ROTATION}}})).await
            }
            Story::Recreate => self.service.delete_things().await,
            Story::Delete => cluster.remove(api_version, kind, Some(namespace), name).await,
        }
    }

    /// False if the story ended without the write that was to go wrong.
    async fn undergo(&self, clean: &Recording, trial: &Trial) -> Result<bool> {
        let story = clean.story;
        if matches!(trial, Trial::TwoProviders) {
            self.start_provider()?;
        }
        let before = self.prepare(story).await?;
        if let Trial::Watches(weather) = trial {
            self.tap.set_weather(*weather);
        }
        let trap = if let Trial::Fault(point, way) = trial { Some((self.tap.trap(point), point, *way)) } else { None };
        self.begin(story).await?;
        if let Some((trap, point, way)) = trap {
            tokio::select! {
                caught = trap => self.go_wrong(caught?, point.side, way, story).await?,
                ended = self.settle(story, &before, Some(&clean.shape)) => return ended.map(|_| false),
            }
        }
        self.settle(story, &before, Some(&clean.shape)).await.map(|_| true)
    }

    async fn go_wrong(&self, mut write: Caught, side: Side, way: Way, story: Story) -> Result<()> {
        let commits_first = matches!(way, Way::ReplyLost | Way::KilledAfter | Way::OvertakenAfter);
        let reply = if commits_first { Some(write.commit().await?) } else { None };
        match way {
            Way::Refused if side == Side::External => write.refuse(StatusCode::FORBIDDEN),
            Way::Refused => write.refuse(StatusCode::SERVICE_UNAVAILABLE),
            Way::ReplyLost => {}
            Way::KilledBefore | Way::KilledAfter => self.kill_providers().and_then(|()| self.start_provider())?,
            Way::LandsLate => {
                write.refuse(StatusCode::GATEWAY_TIMEOUT);
                sleep(HOLD).await;
                write.commit().await?;
            }
            Way::OvertakenBefore | Way::OvertakenAfter => {
                self.start_provider()?;
                // The clock starts once the second provider is at work, however slowly it started.
                let at_work = || self.providers().last().is_some_and(|it| it.output().contains("Reconciling"));
                crate::eventually("the second provider is at work", async || crate::that(at_work())).await?;
                // It may or may not be able to finish alone.
                _ = timeout(HOLD, self.await_quiet(story, None, POLL)).await;
                let reply = if let Some(reply) = reply { reply } else { write.commit().await? };
                write.reply(reply);
            }
        }
        Ok(())
    }

    /// Waits for the story's end and the provider's silence, checks that it kept its secrets, and returns the shape.
    async fn settle(&self, story: Story, before: &Outcome, clean: Option<&Value>) -> Result<Value> {
        let outcome = self.await_quiet(story, clean, POLL * 3).await?;
        outcome.check_effect(story, before)?;
        let (secrets, resource) = (self.service.secrets(), self.service.resource(&self.site));
        let events = self.lane.cluster.list("v1", "Event", Some(Address::of(&resource)?.namespace)).await?;
        let configs: Vec<_> = outcome.prerequisites.iter().flatten().map(|it| &it["status"]).collect();
        let log: String = self.providers().iter().map(Process::output).collect();
        check_discretion("the provider's log", &log, &secrets)?;
        check_discretion("an Event", &json!(events).to_string(), &secrets)?;
        check_discretion(
            "the object or its config's status",
            &json!([outcome.resource, configs]).to_string(),
            &secrets,
        )?;
        Ok(outcome.shape())
    }

    /// Waits until the story has ended and then stayed ended, with no write, for `period`.
    async fn await_quiet(&self, story: Story, clean: Option<&Value>, period: Duration) -> Result<Outcome> {
        let ending = async || {
            let outcome = self.outcome().await?;
            outcome.check_ending(story)?;
            if story != Story::Delete {
                self.service.verify(&outcome.details()?).await.context("the connection details do not work")?;
            }
            let shape = outcome.shape();
            ensure!(clean.is_none_or(|clean| *clean == shape), "it ended as\n{shape}\nand not as\n{}", json!(clean));
            Ok(outcome)
        };
        eventually_within(self.lane.suite.patience, "a good end", async || {
            let since = Instant::now();
            ending().await?;
            sleep(period).await;
            ensure!(!self.tap.has_written_since(since), "the provider keeps writing");
            ending().await
        })
        .await
    }

    async fn get(&self, manifest: &Value) -> Result<Option<Value>> {
        let Address { api_version, kind, namespace, name } = Address::of(manifest)?;
        self.lane.cluster.get(api_version, kind, Some(namespace), name).await
    }

    async fn outcome(&self) -> Result<Outcome> {
        let resource = self.service.resource(&self.site);
        let secret = resource["spec"]["writeConnectionSecretToRef"]["name"].as_str().context("no Secret is named")?;
        let mut prerequisites = Vec::new();
        for manifest in self.service.prerequisites(&self.site) {
            prerequisites.push(self.get(&manifest).await?);
        }
        Ok(Outcome {
            resource: self.get(&resource).await?,
            secret: self.lane.cluster.get("v1", "Secret", Some(&self.site.namespace), secret).await?,
            things: self.service.things().await?,
            prerequisites,
        })
    }

    /// Clears the lane for the next run, or explains this one's failure.
    async fn conclude<T>(&self, result: Result<T>) -> Result<T> {
        self.kill_providers()?;
        let value = result.map_err(|error| {
            let writes: Vec<_> = self.tap.writes().iter().take(60).map(ToString::to_string).collect();
            let logs: Vec<_> = self.providers().iter().map(Process::tail).collect();
            anyhow!("{error:#}\nwrites: {}\n{}", writes.join(", "), logs.join("\n"))
        })?;
        let Outcome { resource, secret, prerequisites, .. } = self.outcome().await?;
        for object in [resource, secret].into_iter().chain(prerequisites).flatten() {
            let (cluster, Address { api_version, kind, namespace, name }) = (self.lane.cluster, Address::of(&object)?);
            cluster.patch(api_version, kind, Some(namespace), name, json!({"metadata": {"finalizers": null}})).await?;
            cluster.remove(api_version, kind, Some(namespace), name).await?;
        }
        Ok(value)
    }
}
