//! [`Story::Restore`]: the objects are backed up, lost, restored and then deleted.

use std::{
    fmt,
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{
    Service, Story,
    lane::{GRACE, Lane, POLL},
    outcome::Outcome,
    scenario::Telling,
};
use crate::{
    Backup, Cluster, Restore,
    conformance::{
        run::{Run, Setting},
        trial::Side,
    },
    eventually_within,
    objects::Address,
};

/// One way to restore.
#[derive(Clone, Copy)]
struct Case {
    how: Restore,
    order: Order,
    /// Whether the resource has a controller owner, as a composed one does. After `kubectl apply` the garbage
    /// collector deletes it, and its composite makes another of the same name.
    is_composed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Order {
    /// The provider is stopped until all is back, so the order does not matter.
    ProviderLast,
    /// Velero's: Secrets, and then the other kinds by name.
    SecretsFirst,
    /// The opposite.
    SecretsLast,
    /// The resource can connect for a while before its connection Secret is back.
    ConnectionSecretLast,
}

impl Case {
    fn all() -> impl Iterator<Item = Self> {
        use Order::*;
        let composed = [SecretsFirst, ProviderLast].map(|order| Self { how: Restore::Apply, order, is_composed: true });
        let both_ways = |order| [Restore::Velero, Restore::Apply].map(|how| Self { how, order, is_composed: false });
        composed
            .into_iter()
            .chain([ConnectionSecretLast, SecretsLast, SecretsFirst, ProviderLast].into_iter().flat_map(both_ways))
    }
}

/// Shares the cases out among the lanes, and returns how many passed.
pub(super) async fn run<S: Service>(
    lanes: Vec<Arc<Lane<'_>>>,
    start: &impl AsyncFn() -> Result<S>,
    setting: &Setting,
) -> Result<usize> {
    let waiting = Mutex::new(Case::all());
    let counts = try_join_all(lanes.into_iter().map(async |lane| {
        let mut passed = 0;
        while let Some(case) = waiting.lock().ok().and_then(|mut waiting| waiting.next()) {
            let telling = Telling::new(lane.clone(), start().await?, Story::Create).await?;
            let mut attempt = Attempt { run: Run::new(telling, setting, None).await?, cluster: lane.cluster, case };
            let result = attempt.play().await;
            attempt.run.conclude(result).await.with_context(|| format!("Restore fails {case}"))?;
            passed += 1;
        }
        anyhow::Ok(passed)
    }));
    Ok(counts.await?.into_iter().sum())
}

/// One run of one case.
struct Attempt<'a, S> {
    run: Run<Telling<'a, S>>,
    cluster: &'static Cluster,
    case: Case,
}

impl<S: Service> Attempt<'_, S> {
    async fn play(&mut self) -> Result<()> {
        self.run.prepare(1).await?;
        let before = self.create().await?;
        let creates = self.take_external_writes().into_iter().next();

        let backup = self.back_up(&before).await?;
        self.lose_and_restore(backup).await?;
        self.run.settle(None).await.context("the restored object does not carry on")?;
        let after = self.run.scenario.outcome().await?;
        ensure!(after.external_name() == before.external_name(), "the external thing was replaced");
        ensure!(after.things == before.things, "the external thing's settings have changed");
        ensure!(after.details()? == before.details()?, "the connection details have changed");
        let writes = self.take_external_writes();

        self.delete().await.context("the restored objects cannot be deleted cleanly")?;
        // Only the service knows what its requests mean, but these two were just seen to create and to delete.
        let deletes = self.take_external_writes().into_iter().next();
        let drastic = [creates, deletes].into_iter().flatten().find(|write| writes.contains(write));
        ensure!(drastic.is_none(), "the restore led to {}", drastic.unwrap_or_default());
        Ok(())
    }

    /// The writes to the external service since the last call.
    fn take_external_writes(&self) -> Vec<String> {
        let writes = self.run.stage.tap.writes();
        self.run.stage.tap.rewind();
        writes.into_iter().filter(|write| write.side == Side::External).map(|write| write.label).collect()
    }

    async fn create(&self) -> Result<Outcome> {
        let telling = &self.run.scenario;
        self.apply_resource().await?;
        self.run.stage.await_quiet(POLL, async || telling.ended(Story::Create).await).await
    }

    /// Stands for a composite resource. It is cluster-scoped, so that it can own a resource of either scope.
    fn owner(&self) -> Value {
        let metadata = json!({"name": self.run.scenario.site.namespace});
        json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": metadata})
    }

    async fn apply_resource(&self) -> Result<()> {
        let telling = &self.run.scenario;
        let mut resource = telling.service.resource(&telling.site);
        if self.case.is_composed {
            self.cluster.apply_object(&self.owner()).await?;
            let owner = telling.get(&self.owner()).await?.context("the owner does not exist")?;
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
        let (telling, mut usages) = (&self.run.scenario, Vec::new());
        for (api_version, kind) in &telling.lane.usages {
            usages.extend(self.cluster.list(api_version, kind, Some(&telling.site.namespace)).await?);
        }
        Ok(usages)
    }

    async fn lose_and_restore(&self, backup: Backup) -> Result<()> {
        let (telling, order) = (&self.run.scenario, self.case.order);
        if order == Order::ProviderLast {
            self.run.stop_all()?;
        }
        self.cluster.lose(backup.objects()).await?;
        let resource = telling.service.resource(&telling.site);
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
            eventually_within(self.run.stage.patience, "the collected object is gone", async || {
                let left = telling.get(&resource).await?;
                ensure!(left.is_none(), "its status is {}", json!(left)["status"]);
                Ok(())
            })
            .await?;
            ensure!(!telling.service.things().await?.is_empty(), "the garbage collector cost it its external thing");
            self.apply_resource().await?;
        }
        Ok(())
    }

    /// One object at a time, so that the garbage collector and a running provider see each step.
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
        let (telling, patience) = (&self.run.scenario, self.run.stage.patience);
        telling.tell(Story::Delete).await?;
        eventually_within(patience, "nothing is left of the resource", async || telling.ended(Story::Delete).await)
            .await?;
        self.cluster.collect_garbage(&self.usages().await?).await?;
        let prerequisites = telling.service.prerequisites(&telling.site);
        for object in prerequisites.iter().filter(|it| it["kind"] != "Secret").chain([&self.owner()]) {
            let Address { api_version, kind, namespace, name } = Address::of(object)?;
            self.cluster.remove(api_version, kind, Some(namespace), name).await?;
        }
        eventually_within(patience, "the config and the credential are released", async || {
            for manifest in &prerequisites {
                let finalizers = json!(telling.get(manifest).await?)["metadata"]["finalizers"].take();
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
