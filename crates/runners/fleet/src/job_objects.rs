//! The pods, Secrets and Jobs that agents make for their jobs.
//!
//! An agent deletes them when the job ends, unless it is killed first. They name their agent's pod in [`JOB_LABEL`].

use std::sync::Arc;

use anyhow::{Context as _, Result};
use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{LocalObjectReference, Pod},
};
use longeron_kube::internal::{
    children::Children,
    cluster::{Api, Filter, Key, Object},
    controller::Context,
    queue::Due,
};
use serde::Deserialize;

use crate::{Data, caches::Caches, evidence::JobLeftover, keys};

/// The label that GitHub's container hooks set. GitLab's agents are configured to set it too.
pub const JOB_LABEL: &str = "runner-pod";

/// GitLab's agent names a job's pod and its Secret after the value of this label.
const GITLAB_JOB: &str = "job.runner.gitlab.com/pod";

/// Which objects a replica's agent makes for its jobs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobObjects {
    /// A pod, and perhaps an unlabelled Secret to pull its images with.
    KubernetesExecutor,
    /// The same, and a PodDisruptionBudget that the pod owns.
    KubernetesExecutorWithBudgets,
    /// Pods, Secrets and Jobs.
    ContainerHooks,
}

impl JobObjects {
    /// The entry that records this in a replica's Secret.
    pub fn entry(self) -> (String, String) {
        (keys::JOB_OBJECTS.into(), self.name().into())
    }

    pub(crate) fn of(data: &Data) -> Option<Self> {
        let name = data.get(keys::JOB_OBJECTS)?;
        [Self::KubernetesExecutor, Self::KubernetesExecutorWithBudgets, Self::ContainerHooks]
            .into_iter()
            .find(|it| it.name() == name)
    }

    fn name(self) -> &'static str {
        match self {
            Self::KubernetesExecutor => "kubernetes-executor",
            Self::KubernetesExecutorWithBudgets => "kubernetes-executor-with-budgets",
            Self::ContainerHooks => "container-hooks",
        }
    }

    /// Deletes the objects of the `agent` pod that it has outlived. Returns whether the pod's name may be used again.
    pub(crate) async fn delete_leftovers(self, caches: &Caches, agent: &Key) -> Result<bool> {
        let (pods, secrets) = (&caches.pods.store.api, &caches.secrets.store.api);
        let jobs = Api::of::<Job>(&caches.context.client);
        let kinds = if self == Self::ContainerHooks { vec![&jobs, secrets, pods] } else { vec![pods] };
        let (selector, mut found) = (format!("{JOB_LABEL}={}", agent.name), Vec::new());
        for api in kinds {
            let listed = api.list(agent.namespace.as_deref(), &selector).await;
            let listed = listed.with_context(|| format!("cannot list the {} of the pod {}", api.name(), agent.name))?;
            found.extend(listed.into_iter().map(|object| (api, object)));
        }
        if found.is_empty() {
            return Ok(true);
        }
        let live = caches.pods.store.lookup(agent).await?;
        for (api, leftover) in found.into_iter().filter_map(|(api, it)| Some((api, JobLeftover::of(it, &live)?))) {
            // The pod is the only record of its pull Secret, so it goes last.
            for name in pull_secrets(&leftover)? {
                let secret = secrets.get(&Key::new(agent.namespace.as_deref(), &name)).await?;
                if let Some(secret) = secret.and_then(|secret| leftover.pull_secret(secret)) {
                    secret.delete(secrets).await?;
                }
            }
            leftover.delete(api).await?;
        }
        // The hooks name a job's pod after the agent's, so the next agent of that name must not find it.
        Ok(self != Self::ContainerHooks || pods.list(agent.namespace.as_deref(), &selector).await?.is_empty())
    }
}

/// The pull Secrets of `pod` that are named as GitLab's agent names the one that it makes for that job.
fn pull_secrets(pod: &Object) -> Result<Vec<String>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Spec {
        #[serde(default)]
        image_pull_secrets: Vec<LocalObjectReference>,
    }
    let Some(job) = pod.meta.labels.get(GITLAB_JOB).filter(|it| it.starts_with("runner-")) else {
        return Ok(Vec::new());
    };
    let is_generated = |name: &String| {
        name.rsplit_once('-')
            .is_some_and(|(stem, random)| random.len() == 8 && stem == &job[..job.floor_char_boundary(54)])
    };
    Ok(pod.spec::<Spec>()?.image_pull_secrets.into_iter().map(|it| it.name).filter(is_generated).collect())
}

/// Caches the metadata of jobs' pods, by the key of their agent's pod. A change queues the agent's fleet.
pub(crate) fn watch_pods(context: &Context, fleets: &[Caches; 2]) -> Children {
    let fleets = fleets.each_ref().map(|it| (it.secrets.store.clone(), it.queue.clone()));
    let api = Api::of::<Pod>(&context.client).metadata_only();
    let filter = Filter::HasLabel(JOB_LABEL.into()).within(context.flags.share.namespaces());
    let agent_of = |pod: &Object| Some(Key::new(pod.meta.namespace.as_deref(), pod.meta.labels.get(JOB_LABEL)?));
    Children::new(api, filter, agent_of, move |agent, change| {
        if change.old.zip(change.new).is_some_and(|(old, new)| !new.is_edit_of(old)) {
            return;
        }
        for (secrets, queue) in &fleets {
            let secret: Option<Arc<Object>> = secrets.get(agent);
            if let Some(fleet) = secret.as_ref().and_then(|it| it.meta.labels.get(keys::NAME)) {
                queue.push(&Key::new(agent.namespace.as_deref(), fleet), Due::now(true));
            }
        }
    })
}
