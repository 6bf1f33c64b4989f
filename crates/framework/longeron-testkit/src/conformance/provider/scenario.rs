//! A story about a managed resource, as a [`Scenario`].

use std::{
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{
    installation::{Installation, POLL},
    outcome::{Outcome, ROTATION, check_resource},
    service::{Service, Site},
};
use crate::{
    conformance::{
        scenario::{Controller, External, Scenario, Stage},
        story::Story,
    },
    eventually,
    objects::Address,
};

pub(super) struct ResourceScenario<'a, S> {
    pub(super) installation: Arc<Installation<'a>>,
    pub(super) service: S,
    story: Story,
    pub(super) site: Site,
    /// The state before the story began. It is `None` for [`Story::Create`].
    before: Option<Outcome>,
}

impl<'a, S: Service> ResourceScenario<'a, S> {
    pub(super) async fn new(installation: Arc<Installation<'a>>, service: S, story: Story) -> Result<Self> {
        let namespace = installation.cluster.namespace("conformance").await?;
        let site = Site { domain: installation.domain.clone(), namespace, url: String::new() };
        Ok(Self { installation, service, story, site, before: None })
    }

    pub(super) async fn trigger(&self, story: Story) -> Result<()> {
        let (cluster, resource) = (self.installation.cluster, self.service.resource(&self.site));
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
            Story::Restore => bail!("a restore is not run with faults"),
        }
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
        if story != Story::Delete {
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
        let secret = manifest["spec"]["writeConnectionSecretToRef"]["name"].as_str().context("no Secret is named")?;
        let mut prerequisites = Vec::new();
        for manifest in self.service.prerequisites(&self.site) {
            prerequisites.push(self.get(&manifest).await?);
        }
        Ok(Outcome {
            resource,
            secret: self.installation.cluster.get("v1", "Secret", Some(&self.site.namespace), secret).await?,
            things: self.service.things().await?,
            prerequisites,
        })
    }

    pub(super) async fn outcome(&self) -> Result<Outcome> {
        self.outcome_with(self.get(&self.service.resource(&self.site)).await?).await
    }
}

impl<S: Service> Scenario for ResourceScenario<'_, S> {
    fn controllers(&self, context: &Stage) -> Vec<Controller<'_>> {
        // Only polling can notice that the external resource was deleted.
        let polls = !context.troubles_watches() || self.story == Story::Recreate;
        vec![self.installation.provider(if polls { POLL } else { Duration::from_secs(3600) })]
    }

    fn external(&self) -> Result<Option<External>> {
        self.service.external().map(Some)
    }

    async fn prepare(&mut self, context: &Stage) -> Result<()> {
        self.site.url = context.external_url().context("the service has no proxy")?.into();
        for object in self.service.prerequisites(&self.site) {
            self.installation.cluster.apply_object(&object).await?;
        }
        self.await_configs(Value::Null).await?;
        if self.story != Story::Create {
            self.trigger(Story::Create).await?;
            self.await_configs(json!(1)).await?;
            self.before = Some(context.await_quiet(POLL, async || self.check_ended(Story::Create).await).await?);
        }
        if !matches!(self.story, Story::Create | Story::Delete) {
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
        Ok(self.check_ended(self.story).await?.shape())
    }

    async fn review(&self) -> Result<Vec<(&'static str, String)>> {
        let (outcome, resource) = (self.outcome().await?, self.service.resource(&self.site));
        if let Some(before) = &self.before {
            outcome.check_effect(self.story, before)?;
        }
        let events = self.installation.cluster.list("v1", "Event", Some(Address::of(&resource)?.namespace)).await?;
        let configs: Vec<_> = outcome.prerequisites.iter().flatten().map(|it| &it["status"]).collect();
        Ok(vec![
            ("an Event", json!(events).to_string()),
            ("the object or its config's status", json!([outcome.resource, configs]).to_string()),
        ])
    }

    fn secrets(&self) -> Vec<String> {
        self.service.secrets()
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
