//! Keeps the pods that run a job, and no others, from voluntary eviction.
//!
//! `kubectl drain` respects a PodDisruptionBudget. The cluster autoscaler and Karpenter also read annotations, and then
//! do not choose the node at all.

use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::{
    api::policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec},
    apimachinery::pkg::{apis::meta::v1::LabelSelector, util::intstr::IntOrString},
};
use longeron_kube::internal::{
    children::Children,
    cluster::{Metadata, Object},
};

use super::{children, observe::Observed, requests::until_error};
use crate::{Data, Fleet, JobObjects, evidence::has_outlived, keys};

const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";

/// What is known of the job of an agent that runs.
#[derive(Clone, Copy, Debug, Default)]
struct Signs {
    has_job_pod: bool,
    /// Whether the CI server says that it has a job. `None` if the fleet has no current answer.
    is_reported_busy: Option<bool>,
    /// Whether the CI server reports only the start of a job, which a controller that starts later never hears of.
    reports_only_starts: bool,
    is_marked: bool,
}

impl Signs {
    /// `one_job` agents exit after their job, so a mark on them cannot be out of date for long.
    fn is_busy(self, one_job: bool) -> bool {
        let keeps_mark = self.is_marked && (self.reports_only_starts || self.is_reported_busy.is_none());
        self.has_job_pod || (one_job && (self.is_reported_busy == Some(true) || keeps_mark))
    }
}

/// A pod, and the labels and annotations that it should have.
struct Marked<'a> {
    children: &'a Children,
    pod: Arc<Object>,
    is_in_budget: bool,
    marks: Metadata,
}

impl Marked<'_> {
    async fn apply(&self) -> Result<()> {
        let (meta, Metadata { labels, annotations, .. }) = (&self.pod.meta, &self.marks);
        if labels.iter().all(|(key, value)| meta.labels.get(key) == value.as_deref())
            && annotations.iter().all(|(key, value)| meta.annotation(key) == value.as_deref())
        {
            return Ok(());
        }
        self.children.patch(&self.pod, self.marks.clone().patch()).await.map(drop)
    }
}

/// The marks of a new agent's pod. Without them, the cluster autoscaler would keep a node for an idle pod.
pub(super) fn idle_marks(fleet: &Fleet<'_>, data: &Data) -> Metadata {
    let mut marks = agent_marks(fleet, data, false);
    marks.labels.clear();
    marks.annotations.retain(|_, value| value.is_some());
    marks
}

/// The marks of the agent whose Secret has `data`. An annotation that the user gives the pods is left as it is.
fn agent_marks(fleet: &Fleet<'_>, data: &Data, is_busy: bool) -> Metadata {
    let given = fleet.spec.template.as_ref().and_then(|it| it.metadata.as_ref()?.annotations.as_ref());
    let is_given = |key: &str| given.is_some_and(|it| it.contains_key(key)) || fleet.meta().annotation(key).is_some();
    // A long-lived agent whose jobs have no pods here may be busy at any time.
    let is_known = is_busy || fleet.has_one_job_pods() || JobObjects::of(data).is_some();
    let mut marks = Metadata::default()
        .label(keys::BUSY, is_busy.then(|| fleet.first_uid()))
        .annotation(SAFE_TO_EVICT, is_known.then_some(if is_busy { "false" } else { "true" }))
        .annotation(DO_NOT_DISRUPT, is_busy.then_some("true"));
    marks.annotations.retain(|key, _| !is_given(key));
    marks
}

/// A job's pod keeps the annotations that the agent's config gave it.
fn job_marks(fleet: &Fleet<'_>, pod: &Object, is_protected: bool, is_in_budget: bool) -> Metadata {
    let missing = [(SAFE_TO_EVICT, "false"), (DO_NOT_DISRUPT, "true")].into_iter();
    let missing = missing.filter(|(key, _)| is_protected && pod.meta.annotation(key).is_none());
    let marks = Metadata::default().label(keys::BUSY, is_in_budget.then(|| fleet.first_uid()));
    missing.fold(marks, |marks, (key, value)| marks.annotation(key, Some(value)))
}

/// Marks the busy pods, and keeps a budget that lets none of them be evicted.
pub(super) async fn sync(fleet: &Fleet<'_>, observed: &Observed, is_listening: bool) -> Result<()> {
    let is_protected = fleet.spec.evict_busy_pods != Some(true);
    let reports_only_starts = fleet.spec.github.is_some();
    let one_job = fleet.has_one_job_pods();
    let mut pods = Vec::new();
    for (replica, state) in observed.iter() {
        let Some(agent) = replica.pod.as_deref().and_then(|pod| fleet.caches.pods.store.get(&pod.key())) else {
            continue;
        };
        let (data, mut job_pods) = (replica.data(), fleet.job_pods(replica));
        job_pods.retain(|pod| !has_outlived(pod, Some(&agent)));
        let signs = Signs {
            has_job_pod: !job_pods.is_empty(),
            is_reported_busy: (is_listening || (reports_only_starts && state.busy)).then_some(state.busy),
            reports_only_starts,
            is_marked: agent.meta.labels.get(keys::BUSY).is_some(),
        };
        // The eviction of a pod that is being deleted changes nothing, and a budget does not count it.
        if !agent.meta.is_deleting() {
            let is_in_budget = is_protected && !replica.pod_state.has_ended() && signs.is_busy(one_job);
            let marks = agent_marks(fleet, &data, is_in_budget);
            pods.push(Marked { children: &fleet.caches.pods, pod: agent, is_in_budget, marks });
        }
        // Kubernetes refuses to judge the eviction of a pod that is in two budgets.
        let is_in_budget = is_protected && JobObjects::of(&data) != Some(JobObjects::KubernetesExecutorWithBudgets);
        for pod in job_pods {
            let marks = job_marks(fleet, &pod, is_protected, is_in_budget);
            pods.push(Marked { children: &fleet.shared.job_pods, pod, is_in_budget, marks });
        }
    }
    // In this order, the budget never selects more pods than it requires.
    let (busy, idle): (Vec<_>, Vec<_>) = pods.into_iter().partition(|it| it.is_in_budget);
    until_error(&idle, Marked::apply).await?;
    match is_protected {
        true => require(fleet, busy.len()).await?,
        false => delete_budget(fleet).await?,
    }
    until_error(&busy, Marked::apply).await
}

/// Sets the budget's `minAvailable`. A fleet gets its budget with its first job.
///
/// `maxUnavailable: 0` would need every pod to have a controller with a size, and jobs' pods have none.
async fn require(fleet: &Fleet<'_>, count: usize) -> Result<()> {
    let budgets = &fleet.caches.budgets;
    if count == 0 && budgets.store.get(&fleet.account_key()).is_none() {
        return Ok(());
    }
    let match_labels = Some([(keys::BUSY.into(), fleet.first_uid().into())].into());
    let spec = PodDisruptionBudgetSpec {
        min_available: Some(IntOrString::Int(count.try_into()?)),
        selector: Some(LabelSelector { match_labels, match_expressions: None }),
        ..Default::default()
    };
    let is_up_to_date = |budget: &Object| {
        budget.spec().is_ok_and(|it: PodDisruptionBudgetSpec| {
            (&it.min_available, &it.selector) == (&spec.min_available, &spec.selector)
        })
    };
    // It has no owner, or a foreground deletion of the fleet would delete it while jobs run.
    let budget = PodDisruptionBudget { spec: Some(spec.clone()), ..Default::default() };
    children::ensure_one(fleet, budgets, &[], budget, is_up_to_date).await.map(drop)
}

pub(super) async fn delete_budget(fleet: &Fleet<'_>) -> Result<()> {
    children::delete_one(fleet, &fleet.caches.budgets).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agent_is_busy_only_on_a_sign_that_cannot_be_stale() {
        let (none, marked) = (Signs::default(), Signs { is_marked: true, ..Signs::default() });
        let [said_busy, said_idle] = [true, false].map(|it| Signs { is_reported_busy: Some(it), ..marked });
        for (rule, signs, one_job, is_busy) in [
            ("nothing shows a job", none, true, false),
            ("a job's pod does", Signs { has_job_pod: true, ..none }, false, true),
            ("so does the CI server", said_busy, true, true),
            ("its word on a long-lived agent may be hours old", said_busy, false, false),
            ("a mark stays while the server is silent", marked, true, true),
            ("it goes when the server says so", said_idle, true, false),
            ("unless the server only reports starts", Signs { reports_only_starts: true, ..said_idle }, true, true),
        ] {
            assert_eq!(signs.is_busy(one_job), is_busy, "{rule}");
        }
    }
}
