//! A story about a managed resource, as a [`Scenario`].

use std::{
    cell::Cell,
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{
    installation::{Installation, OPERATION, POLL},
    outcome::{Outcome, ROTATION, check_resource},
    service::{Service, Site},
};
use crate::{
    conformance::{
        proxy::Interceptor,
        scenario::{Controller, External, Scenario, Stage},
        story::Story,
    },
    eventually, eventually_within,
    objects::Address,
};

/// How long the deletion that ends some stories may take.
const DELETION: Duration = Duration::from_secs(30);

pub(super) struct ResourceScenario<'a, S> {
    pub(super) installation: Arc<Installation<'a>>,
    pub(super) service: S,
    story: Story,
    pub(super) site: Site,
    /// The state before the story began. It is `None` for [`Story::Create`].
    before: Option<Outcome>,
    interceptor: Option<Arc<Interceptor>>,
    /// Whether the token that a successor replaced was seen not to work during its overlap.
    has_lost_overlap: Cell<bool>,
}

impl<'a, S: Service> ResourceScenario<'a, S> {
    pub(super) async fn new(installation: Arc<Installation<'a>>, service: S, story: Story) -> Result<Self> {
        let namespace = installation.cluster.namespace("conformance").await?;
        let site = Site { domain: installation.domain.clone(), namespace, url: String::new() };
        Ok(Self {
            installation,
            service,
            story,
            site,
            before: None,
            interceptor: None,
            has_lost_overlap: Cell::default(),
        })
    }

    pub(super) async fn trigger(&self, story: Story) -> Result<()> {
        let (cluster, resource) = (self.installation.cluster, self.service.resource(&self.site));
        let Address { api_version, kind, namespace, name } = Address::of(&resource)?;
        let patch = async |patch| cluster.patch(api_version, kind, Some(namespace), name, patch).await.map(drop);
        match story {
            Story::Create | Story::SlowCreate | Story::NameTaken => cluster.apply_object(&resource).await,
            Story::Update | Story::SlowUpdate if self.service.edit().is_null() => {
                bail!("this story needs Service::edit")
            }
            Story::Update | Story::SlowUpdate => patch(self.service.edit()).await,
            Story::ChangeSource => cluster.apply_object(&self.source(true)?).await,
            Story::Rotate | Story::Successor => {
                patch(json!({"metadata": {"annotations": {"longeron.dev/rotate-requested-at": ROTATION}}})).await
            }
            Story::Recreate => self.service.delete_things().await,
            Story::Delete | Story::SlowDelete => cluster.remove(api_version, kind, Some(namespace), name).await,
            Story::Restore => bail!("a restore is not run with faults"),
        }
    }

    fn source(&self, is_changed: bool) -> Result<Value> {
        self.service.source(&self.site, is_changed).context("this story needs Service::source")
    }

    /// Deletes the resource, and waits until it is gone.
    async fn delete(&self) -> Result<()> {
        self.trigger(Story::Delete).await?;
        let resource = self.service.resource(&self.site);
        eventually_within(DELETION, "the object is gone", async || {
            check_resource(self.get(&resource).await?.as_ref(), Story::Delete)
        })
        .await
    }

    /// Notes whether the replaced token works for as long as the provider says that it does.
    async fn watch_overlap(&self, before: &Outcome) -> Result<()> {
        if let Some(end) = self.outcome().await?.overlap_end()
            && self.service.verify(&before.details()?).await.is_err()
            && Timestamp::now() < end
        {
            self.has_lost_overlap.set(true);
        }
        Ok(())
    }

    /// What some stories do and check after their end, with no fault.
    async fn check_epilogue(&self, before: &Outcome) -> Result<()> {
        match self.story {
            Story::NameTaken => {
                self.delete().await?;
                ensure!(self.service.things().await? == before.things, "the deletion changed the stranger's resource");
            }
            Story::ChangeSource => {
                self.installation.cluster.delete(&self.source(true)?.to_string()).await?;
                self.delete().await.context("the deletion needs the Secret that the spec names")?;
                self.outcome().await?.check_external_state(Story::Delete)?;
            }
            Story::Successor => {
                ensure!(!self.has_lost_overlap.get(), "the replaced token stopped working before its overlap ended");
                ensure!(self.service.verify(&before.details()?).await.is_err(), "the replaced token still works");
            }
            _ => {}
        }
        Ok(())
    }

    async fn await_configs(&self, users: Value) -> Result<()> {
        let mut configs = self.service.prerequisites(&self.site);
        configs.retain(|it| it["kind"].as_str().is_some_and(|kind| kind.ends_with("ProviderConfig")));
        eventually("the provider config has its status", async || {
            for manifest in &configs {
                let config = self.get(manifest).await?.context("it does not exist")?;
                // The CRD gives a new config a default status, before the provider has seen it.
                let is_reconciled = config["status"]["observedGeneration"] == config["metadata"]["generation"];
                ensure!(is_reconciled && config["status"]["users"] == users, "it is {config}");
            }
            Ok(())
        })
        .await
    }

    /// Fails until `story` has ended.
    pub(super) async fn check_ended(&self, story: Story) -> Result<Outcome> {
        // Most calls come before the end, and checking the object first saves the other reads.
        let resource = self.get(&self.service.resource(&self.site)).await?;
        check_resource(resource.as_ref(), story)?;
        let outcome = self.outcome_with(resource).await?;
        outcome.check_external_state(story)?;
        if !matches!(story, Story::Delete | Story::NameTaken) {
            self.service.verify(&outcome.details()?).await.context("the connection details do not work")?;
        }
        Ok(outcome)
    }

    pub(super) async fn get(&self, manifest: &Value) -> Result<Option<Value>> {
        let Address { api_version, kind, namespace, name } = Address::of(manifest)?;
        self.installation.cluster.get(api_version, kind, Some(namespace), name).await
    }

    async fn outcome_with(&self, resource: Option<Value>) -> Result<Outcome> {
        let manifest = self.service.resource(&self.site);
        let secret = manifest["spec"]["writeConnectionSecretToRef"]["name"].as_str();
        let secret = match secret {
            Some(name) => self.installation.cluster.get("v1", "Secret", Some(&self.site.namespace), name).await?,
            None => None,
        };
        let mut prerequisites = Vec::new();
        for manifest in self.service.prerequisites(&self.site) {
            prerequisites.push(self.get(&manifest).await?);
        }
        Ok(Outcome { resource, secret, things: self.service.things().await?, prerequisites })
    }

    pub(super) async fn outcome(&self) -> Result<Outcome> {
        self.outcome_with(self.get(&self.service.resource(&self.site)).await?).await
    }
}

impl<S: Service> Scenario for ResourceScenario<'_, S> {
    fn controllers(&self, context: &Stage) -> Vec<Controller<'_>> {
        // Only polling can notice that the external resource was deleted.
        let polls = (!context.troubles_watches() || self.story == Story::Recreate) && self.story != Story::ChangeSource;
        vec![self.installation.provider(if polls { POLL } else { Duration::from_secs(3600) })]
    }

    fn external(&self) -> Result<Option<External>> {
        self.service.external().map(Some)
    }

    /// These stories retry or wait, as often as time allows.
    fn writes_vary(&self) -> bool {
        self.story.is_slow() || matches!(self.story, Story::NameTaken | Story::Successor)
    }

    async fn prepare(&mut self, context: &Stage) -> Result<()> {
        self.site.url = context.external_url().context("the service has no proxy")?.into();
        self.interceptor = Some(context.interceptor.clone());
        for object in self.service.prerequisites(&self.site).into_iter().chain(self.service.source(&self.site, false)) {
            self.installation.cluster.apply_object(&object).await?;
        }
        self.await_configs(Value::Null).await?;
        if self.story == Story::NameTaken {
            self.service.take_name(&self.site).await?;
            self.before = Some(self.outcome().await?);
        } else if self.story.plain() != Story::Create {
            self.trigger(Story::Create).await?;
            self.await_configs(json!(1)).await?;
            self.before = Some(context.await_quiet(POLL, async || self.check_ended(Story::Create).await).await?);
        }
        if self.story.is_slow() {
            self.service.slow_down(OPERATION).await?;
        }
        if !matches!(self.story.plain(), Story::Create | Story::Delete | Story::NameTaken) {
            // Timestamps in status are in whole seconds. Wait for the next second, so that a write that changes only a
            // timestamp happens in every run and not by chance.
            let last_write = SystemTime::now() - POLL;
            let into_second = Duration::from_nanos(last_write.duration_since(UNIX_EPOCH)?.subsec_nanos().into());
            sleep(Duration::from_secs(1).saturating_sub(into_second + POLL)).await;
        }
        Ok(())
    }

    async fn begin(&self) -> Result<()> {
        self.trigger(self.story).await
    }

    async fn ending(&self) -> Result<Value> {
        let is_working = self.interceptor.as_ref().is_some_and(|it| it.has_written_externally(OPERATION));
        ensure!(!self.story.is_slow() || !is_working, "the service may still be working on a request");
        if let Some(before) = self.before.as_ref().filter(|_| self.story == Story::Successor) {
            self.watch_overlap(before).await?;
        }
        let outcome = self.check_ended(self.story.plain()).await?;
        let shape = outcome.shape(self.service.has_successors());
        match (self.story, &self.before) {
            // What a refused object has recorded depends on how far its attempts got.
            (Story::NameTaken, _) => Ok(json!(outcome.things)),
            // Nothing in the object shows that the new value has yet to be applied.
            (Story::ChangeSource, Some(before)) => outcome.check_effect(self.story, before).map(|()| shape),
            _ => Ok(shape),
        }
    }

    async fn review(&self) -> Result<Vec<(&'static str, String)>> {
        let (outcome, resource) = (self.outcome().await?, self.service.resource(&self.site));
        if let Some(before) = &self.before {
            outcome.check_effect(self.story.plain(), before)?;
            self.check_epilogue(before).await?;
        }
        let events = self.installation.cluster.list("v1", "Event", Some(Address::of(&resource)?.namespace)).await?;
        let configs: Vec<_> = outcome.prerequisites.iter().flatten().map(|it| &it["status"]).collect();
        Ok(vec![
            ("an Event", json!(events).to_string()),
            ("the object or its config's status", json!([outcome.resource, configs]).to_string()),
        ])
    }

    fn secrets(&self) -> Vec<String> {
        let sources = [false, true].into_iter().filter_map(|is_changed| self.service.source(&self.site, is_changed));
        let values = sources.flat_map(|secret| secret["stringData"].as_object().cloned().into_iter().flatten());
        values.filter_map(|(_, value)| Some(value.as_str()?.trim().into())).chain(self.service.secrets()).collect()
    }

    async fn clean_up(&self) -> Result<()> {
        let Outcome { resource, secret, prerequisites, .. } = self.outcome().await?;
        for object in [resource, secret].into_iter().chain(prerequisites).flatten() {
            let (cluster, Address { api_version, kind, namespace, name }) =
                (self.installation.cluster, Address::of(&object)?);
            if object["metadata"]["finalizers"].is_array() {
                let release = json!({"metadata": {"finalizers": null}});
                cluster.patch(api_version, kind, Some(namespace), name, release).await?;
            }
            cluster.remove(api_version, kind, Some(namespace), name).await?;
        }
        Ok(())
    }
}
