//! [`Story::Restore`]: the objects are backed up, lost, restored and then deleted.

use std::fmt;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{
    installation::{GRACE, POLL},
    outcome::Outcome,
    scenario::ResourceScenario,
    service::Service,
};
use crate::{
    Backup, Cluster, Restore,
    conformance::{
        disruption::Server,
        run::{Run, RunConfig},
        sample::Sample,
        story::Story,
    },
    eventually_within,
    objects::Address,
};

/// How many cases a sampled run has.
const SAMPLED_CASES: usize = 2;

/// One way to restore.
#[derive(Clone, Copy)]
pub(super) struct Case {
    how: Restore,
    order: Order,
    /// Whether the resource has a controller owner, as a composed one does. After `kubectl apply` the garbage
    /// collector deletes it, and its composite makes another of the same name.
    is_composed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Order {
    /// The provider is stopped until every object is restored, so the order does not matter.
    ProviderLast,
    /// Velero's order: Secrets, and then the other kinds by name.
    SecretsFirst,
    /// The reverse of Velero's order.
    SecretsLast,
    /// The resource can connect for a while before its connection Secret is back.
    ConnectionSecretLast,
}

impl Case {
    /// The cases to run: all of them, or those that `sample` chooses.
    pub(super) fn select(sample: Option<Sample>) -> Vec<Self> {
        let all = Self::all().collect();
        let Some(sample) = sample else { return all };
        sample.choose("Restore", all, SAMPLED_CASES).iter().filter_map(|group| group.first().copied()).collect()
    }

    pub(super) fn all() -> impl Iterator<Item = Self> {
        use Order::*;
        let composed = [SecretsFirst, ProviderLast].map(|order| Self { how: Restore::Apply, order, is_composed: true });
        let both_ways = |order| [Restore::Velero, Restore::Apply].map(|how| Self { how, order, is_composed: false });
        composed
            .into_iter()
            .chain([ConnectionSecretLast, SecretsLast, SecretsFirst, ProviderLast].into_iter().flat_map(both_ways))
    }
}

/// Runs one case, starting from a scenario for [`Story::Create`].
pub(super) async fn run<S: Service>(scenario: ResourceScenario<'_, S>, config: &RunConfig, case: Case) -> Result<()> {
    let cluster = scenario.installation.cluster;
    let mut restore = RestoreRun { run: Run::new(scenario, config, None).await?, cluster, case };
    let result = restore.execute().await;
    restore.run.finish(result).await.with_context(|| format!("Restore fails {case}"))
}

/// One run of one case.
struct RestoreRun<'a, S> {
    run: Run<ResourceScenario<'a, S>>,
    cluster: &'static Cluster,
    case: Case,
}

impl<S: Service> RestoreRun<'_, S> {
    async fn execute(&mut self) -> Result<()> {
        self.run.prepare(1).await?;
        let before = self.create().await?;
        let creates = self.take_external_writes().into_iter().next();

        let backup = self.back_up(&before).await?;
        self.lose_and_restore(backup).await?;
        self.run.await_end(None).await.context("the restored object does not become ready again")?;
        let after = self.run.scenario.outcome().await?;
        ensure!(after.external_name() == before.external_name(), "the external resource was replaced");
        ensure!(after.things == before.things, "the external resource's settings have changed");
        ensure!(after.details()? == before.details()?, "the connection details have changed");
        let writes = self.take_external_writes();

        self.delete().await.context("the restored objects cannot be deleted cleanly")?;
        // The suite does not know the service's API. It takes the first write of the creation to be the create call,
        // and the first write of the deletion to be the delete call. The restore must have made neither.
        let deletes = self.take_external_writes().into_iter().next();
        let repeated = [creates, deletes].into_iter().flatten().find(|write| writes.contains(write));
        ensure!(repeated.is_none(), "the restore led to {}", repeated.unwrap_or_default());
        Ok(())
    }

    /// The writes to the external service since the last call.
    fn take_external_writes(&self) -> Vec<String> {
        let writes = self.run.context.interceptor.writes();
        self.run.context.interceptor.clear_writes();
        writes.into_iter().filter(|write| write.server == Server::External).map(|write| write.label).collect()
    }

    async fn create(&self) -> Result<Outcome> {
        let scenario = &self.run.scenario;
        self.apply_resource().await?;
        self.run.context.await_quiet(POLL, async || scenario.check_ended(Story::Create).await).await
    }

    /// A stand-in for a composite resource. It is cluster-scoped, so that it can own a resource of either scope.
    fn owner(&self) -> Value {
        let metadata = json!({"name": self.run.scenario.site.namespace});
        json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": metadata})
    }

    async fn apply_resource(&self) -> Result<()> {
        let scenario = &self.run.scenario;
        let mut resource = scenario.service.resource(&scenario.site);
        if self.case.is_composed {
            self.cluster.apply_object(&self.owner()).await?;
            let owner = scenario.get(&self.owner()).await?.context("the owner does not exist")?;
            resource["metadata"]["ownerReferences"] = json!([{
                "apiVersion": owner["apiVersion"],
                "kind": owner["kind"],
                "name": owner["metadata"]["name"],
                "uid": owner["metadata"]["uid"],
                "controller": true,
            }]);
        }
        self.cluster.apply_object(&resource).await
    }

    async fn back_up(&self, outcome: &Outcome) -> Result<Backup> {
        let Outcome { resource, secret, prerequisites, .. } = outcome;
        let mut objects: Vec<_> = [resource, secret].into_iter().chain(prerequisites).flatten().cloned().collect();
        let uid = &resource.as_ref().context("there is no object")?["metadata"]["uid"];
        objects.extend(self.usages().await?.into_iter().filter(|usage| usage["metadata"]["name"] == *uid));
        objects.extend(self.run.scenario.get(&self.owner()).await?);
        Backup::of(self.cluster, objects).await
    }

    async fn usages(&self) -> Result<Vec<Value>> {
        let (scenario, mut usages) = (&self.run.scenario, Vec::new());
        for (api_version, kind) in &scenario.installation.usages {
            usages.extend(self.cluster.list(api_version, kind, Some(&scenario.site.namespace)).await?);
        }
        Ok(usages)
    }

    async fn lose_and_restore(&self, backup: Backup) -> Result<()> {
        let (scenario, order) = (&self.run.scenario, self.case.order);
        if order == Order::ProviderLast {
            self.run.stop_all()?;
        }
        self.cluster.lose(backup.objects()).await?;
        let resource = scenario.service.resource(&scenario.site);
        let secret = &resource["spec"]["writeConnectionSecretToRef"]["name"];
        match order {
            Order::ProviderLast | Order::SecretsFirst => self.restore(backup).await?,
            Order::SecretsLast => self.restore(backup.reversed()).await?,
            Order::ConnectionSecretLast => {
                let (late, rest) = backup.partition(|it| it["kind"] == "Secret" && it["metadata"]["name"] == *secret);
                self.restore(rest).await?;
                sleep(GRACE + POLL).await;
                self.restore(late).await?;
            }
        }
        if order == Order::ProviderLast {
            self.run.start_all().await?;
        }
        if self.case.is_composed {
            eventually_within(self.run.context.timeout, "the collected object is gone", async || {
                let left = scenario.get(&resource).await?;
                ensure!(left.is_none(), "its status is {}", json!(left)["status"]);
                Ok(())
            })
            .await?;
            ensure!(!scenario.service.things().await?.is_empty(), "garbage collection deleted the external resource");
            self.apply_resource().await?;
        }
        Ok(())
    }

    /// Restores one object at a time, so that the garbage collector and a running provider see each step.
    async fn restore(&self, backup: Backup) -> Result<()> {
        for object in backup.objects() {
            let one = Backup::of(self.cluster, [object.clone()]).await?;
            one.restore(self.cluster, self.case.how).await?;
            self.cluster.collect_garbage(one.objects()).await?;
            if self.case.order != Order::ProviderLast {
                sleep(POLL / 2).await;
            }
        }
        Ok(())
    }

    /// Deletes the resource and then its config, after which no prerequisite may have a finalizer.
    async fn delete(&self) -> Result<()> {
        let (scenario, timeout) = (&self.run.scenario, self.run.context.timeout);
        scenario.trigger(Story::Delete).await?;
        eventually_within(timeout, "nothing is left of the resource", async || {
            scenario.check_ended(Story::Delete).await
        })
        .await?;
        self.cluster.collect_garbage(&self.usages().await?).await?;
        let prerequisites = scenario.service.prerequisites(&scenario.site);
        for object in prerequisites.iter().filter(|it| it["kind"] != "Secret").chain([&self.owner()]) {
            let Address { api_version, kind, namespace, name } = Address::of(object)?;
            self.cluster.remove(api_version, kind, Some(namespace), name).await?;
        }
        eventually_within(timeout, "the config and the credential are released", async || {
            for manifest in &prerequisites {
                let finalizers = json!(scenario.get(manifest).await?)["metadata"]["finalizers"].take();
                ensure!(finalizers.is_null(), "the {} has the finalizers {finalizers}", manifest["kind"]);
            }
            Ok(())
        })
        .await
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tool = if self.how == Restore::Velero { "Velero" } else { "kubectl apply" };
        let subject = if self.is_composed { "a composed resource" } else { "it" };
        let order = match self.order {
            Order::ProviderLast => "the provider is stopped",
            Order::SecretsFirst => "the provider runs, with Secrets first",
            Order::SecretsLast => "the provider runs, with Secrets last",
            Order::ConnectionSecretLast => "the provider runs, with the connection Secret last",
        };
        write!(f, "when {tool} restores {subject} while {order}")
    }
}
