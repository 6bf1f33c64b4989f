//! One fleet, and everything that comes of it.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use longeron_testkit::{ApiRequest, eventually, eventually_within, that};
use serde_json::{Value, json};

use crate::{
    objects::{check_condition, items, name},
    stack::{POOLS, Stack},
};

pub(crate) const DEPLOYMENT: &str = "RunnerDeployment";
pub(crate) const AUTOSCALED: &str = "AutoscalingRunnerSet";
/// Several polls, backoffs and scale-down delays.
pub(crate) const QUIET: Duration = Duration::from_millis(2500);

const RBAC: &str = "rbac.authorization.k8s.io/v1";
const CHILDREN: [(&str, &str); 6] = [
    ("v1", "Pod"),
    ("policy/v1", "PodDisruptionBudget"),
    ("v1", "Secret"),
    ("v1", "ServiceAccount"),
    (RBAC, "Role"),
    (RBAC, "RoleBinding"),
];

pub(crate) struct Fleet<'a> {
    pub(crate) stack: &'a Stack,
    /// Its manifest, with no spec.
    pub(crate) object: Value,
}

/// Waits for something that needs no request to see.
pub(crate) async fn until(what: &str, condition: impl Fn() -> bool) -> Result<()> {
    eventually(what, async || that(condition())).await
}

/// Their UIDs too, since a pod's name can be used again.
pub(crate) fn names(objects: &[Value]) -> Vec<String> {
    objects.iter().map(|it| format!("{} {}", name(it), it["metadata"]["uid"])).collect()
}

impl<'a> Fleet<'a> {
    pub(crate) fn new(stack: &'a Stack, namespace: &str, kind: &str, name: &str) -> Self {
        Self {
            stack,
            object: json!({"apiVersion": POOLS, "kind": kind, "metadata": {"name": name, "namespace": namespace}}),
        }
    }

    pub(crate) fn namespace(&self) -> &str {
        self.object["metadata"]["namespace"].as_str().unwrap_or_default()
    }

    pub(crate) async fn apply(&self, spec: Value) -> Result<()> {
        let mut manifest = self.object.clone();
        manifest["spec"] = spec;
        self.stack.apply(&manifest).await
    }

    /// Merges `spec` into its spec.
    pub(crate) async fn edit(&self, spec: Value) -> Result<()> {
        self.stack.patch(&self.object, json!({"spec": spec})).await
    }

    pub(crate) async fn get(&self) -> Result<Value> {
        self.stack.get(&self.object).await
    }

    pub(crate) async fn says(&self, type_: &str, status: &str, text: &str) -> Result<()> {
        self.stack.condition(&self.object, type_, status, text).await
    }

    /// Waits until it is Pending, with `text` in the reason or message of `Ready`.
    pub(crate) async fn pending(&self, text: &str) -> Result<()> {
        eventually(&format!("the fleet is Pending, saying {text:?}"), async || {
            let fleet = self.get().await?;
            check_condition(&fleet, "Ready", "False", text).and(that(fleet["status"]["phase"] == "Pending"))
        })
        .await
    }

    /// Fails unless it is Running, with this many pods, all up to date and available, and no other. Returns it.
    pub(crate) async fn check_running(&self, pods: usize) -> Result<Value> {
        let fleet = self.get().await?;
        let status = &fleet["status"];
        let counts = ["replicas", "updatedReplicas", "availableReplicas"].iter().all(|count| status[count] == pods);
        let is_current = status["observedGeneration"] == fleet["metadata"]["generation"];
        ensure!(
            status["phase"] == "Running" && counts && is_current && status["drainingReplicas"] == 0,
            "its status is {status}"
        );
        check_condition(&fleet, "Synced", "True", "")?;
        let found = self.pods().await?;
        let is_up_to_date = |pod: &Value| pod["metadata"]["labels"]["longeron.dev/revision"] == status["revision"];
        ensure!(found.len() == pods && found.iter().all(is_up_to_date), "its pods are {:?}", names(&found));
        Ok(fleet)
    }

    pub(crate) async fn running(&self, pods: usize) -> Result<Value> {
        eventually(&format!("the fleet runs {pods} pods"), async || self.check_running(pods).await).await
    }

    /// Waits until status has this value at `pointer`.
    pub(crate) async fn shows(&self, pointer: &str, value: impl Into<Value>) -> Result<()> {
        let value = value.into();
        eventually(&format!("status has {value} at {pointer}"), async || {
            let status = self.get().await?["status"].take();
            ensure!(status.pointer(pointer) == Some(&value), "it is {status}");
            Ok(())
        })
        .await
    }

    pub(crate) async fn children_of(&self, kind: &str) -> Result<Vec<Value>> {
        let (api_version, _) = CHILDREN.iter().find(|(_, known)| *known == kind).context("no such kind")?;
        let mut all = self.stack.cluster.list(api_version, kind, Some(self.namespace())).await?;
        all.retain(|it| it["metadata"]["labels"]["longeron.dev/fleet"] == name(&self.object));
        Ok(all)
    }

    pub(crate) async fn children(&self) -> Result<Vec<Value>> {
        Ok(futures::future::try_join_all(CHILDREN.map(|(_, kind)| self.children_of(kind))).await?.concat())
    }

    pub(crate) async fn pods(&self) -> Result<Vec<Value>> {
        self.children_of("Pod").await
    }

    pub(crate) async fn first(&self, kind: &str) -> Result<Value> {
        self.children_of(kind).await?.into_iter().next().with_context(|| format!("there is no {kind}"))
    }

    /// The text under a key of the first replica's Secret.
    pub(crate) async fn file(&self, key: &str) -> Result<String> {
        let secret = self.first("Secret").await?;
        Ok(String::from_utf8(
            BASE64_STANDARD.decode(secret["data"][key].as_str().with_context(|| format!("there is no {key}"))?)?,
        )?)
    }

    /// Creates a pod as the agent in the pod `agent` would for a job. It never runs, and has a Secret to pull with.
    pub(crate) async fn add_job_pod(&self, agent: &str, pod: &str) -> Result<Value> {
        let name = format!("runner-{pod}-12345678");
        let mut secret = super::secret(self.namespace(), &name, json!({".dockercfg": "{}"}));
        secret["type"] = json!("kubernetes.io/dockercfg");
        let labels = json!({"runner-pod": agent, "job.runner.gitlab.com/pod": format!("runner-{pod}")});
        let pod = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name, "namespace": self.namespace(), "labels": labels},
            "spec": {"containers": [{"name": "build", "image": "job"}], "imagePullSecrets": [{"name": "shared"}, {"name": name}]},
        });
        self.stack.apply(&secret).await?;
        self.stack.apply(&pod).await.map(|()| pod)
    }

    pub(crate) async fn events(&self) -> Result<Vec<Value>> {
        let mut events = self.stack.cluster.list("v1", "Event", Some(self.namespace())).await?;
        events.retain(|it| {
            it["involvedObject"]["name"] == name(&self.object) && it["involvedObject"]["kind"] == self.object["kind"]
        });
        Ok(events)
    }

    pub(crate) async fn event(&self, reason: &str) -> Result<()> {
        eventually(&format!("there is an Event {reason}"), async || {
            that(self.events().await?.iter().any(|it| it["reason"] == reason))
        })
        .await
    }

    /// Waits until it is [pending](Self::pending) for an error, and for the Event, which is written after the status.
    pub(crate) async fn failing(&self, text: &str) -> Result<()> {
        self.pending(text).await?;
        eventually(&format!("there is an Event saying {text:?}"), async || {
            that(self.events().await?.iter().any(|it| it["message"].as_str().is_some_and(|it| it.contains(text))))
        })
        .await
    }

    /// The writes that the controller has made in its namespace.
    fn writes(&self) -> Result<Vec<ApiRequest>> {
        let mut requests = self.stack.cluster.requests(&self.stack.composites.identity)?;
        requests.retain(|it| it.is_write() && it.namespace.as_deref() == Some(self.namespace()));
        Ok(requests)
    }

    /// Waits for a pause in those writes, since the audit log lags and status is not always the last. Returns them.
    pub(crate) async fn settled(&self) -> Result<Vec<ApiRequest>> {
        eventually_within(QUIET * 2, "the writes stop", async || {
            let before = self.writes()?;
            self.check_only(&before, QUIET / 5).await.map(|()| before)
        })
        .await
    }

    /// Fails if the controller, once [settled](Self::settled), writes again within a while.
    pub(crate) async fn check_quiet(&self) -> Result<()> {
        self.check_only(&self.settled().await?, QUIET).await
    }

    /// Fails if after `period` there is any write but those made `before`.
    pub(crate) async fn check_only(&self, before: &[ApiRequest], period: Duration) -> Result<()> {
        tokio::time::sleep(period).await;
        let more = self.writes()?.split_off(before.len());
        ensure!(more.is_empty(), "after {:?} it wrote {more:#?}", before.last());
        Ok(())
    }

    pub(crate) async fn check_gone(&self) -> Result<()> {
        let fleet = self.stack.find(&self.object).await?;
        ensure!(fleet.is_none(), "its status is {}", json!(fleet)["status"]);
        let left = self.children().await?;
        ensure!(left.is_empty(), "it has left {:?}", names(&left));
        let secrets = self.stack.cluster.list("v1", "Secret", Some(self.namespace())).await?;
        let mut finalizers = secrets.iter().flat_map(|it| items(&it["metadata"]["finalizers"]));
        ensure!(
            self.has_siblings().await? || !finalizers.any(|it| it.to_string().contains("longeron.dev/fleet")),
            "a Secret still has a finalizer"
        );
        Ok(())
    }

    async fn has_siblings(&self) -> Result<bool> {
        let list = async |kind| self.stack.cluster.list(POOLS, kind, Some(self.namespace())).await;
        Ok(list(DEPLOYMENT).await?.len() + list(AUTOSCALED).await?.len() > 0)
    }

    pub(crate) async fn gone(&self) -> Result<()> {
        eventually("the fleet and its children are gone", async || self.check_gone().await).await
    }

    pub(crate) async fn delete(&self) -> Result<()> {
        self.stack.remove(&self.object).await?;
        self.gone().await
    }
}
