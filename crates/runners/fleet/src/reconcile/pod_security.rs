//! Finds out by a dry run whether Pod Security admission would refuse every job's pod.

use anyhow::{Context, Result};
use chrono::TimeDelta;
use longeron_core::Time;
use longeron_kube::internal::cluster::Write;
use serde_json::{Value, json};

use super::revision::Revision;
use crate::{Fleet, caches::span};

/// The namespace's labels are not watched, so the question is asked again after this long.
const ADMITTED_FOR: TimeDelta = TimeDelta::minutes(10);
/// After a refusal, it is asked again after this many times `--retry`.
const REFUSED_FOR: i32 = 30;

/// The last answer.
#[derive(Default)]
pub(super) struct PodSecurityCheck {
    spec: Value,
    pub(super) refusal: Option<String>,
    pub(super) expires_at: Option<Time>,
}

impl PodSecurityCheck {
    /// Asks again if the job's pod has changed, or the answer is old.
    pub(super) async fn update(&mut self, fleet: &Fleet<'_>, revision: Option<&Revision>) -> Result<()> {
        let Some((revision, job_pod)) = revision.and_then(|it| Some((it, it.template.job_pod.as_ref()?))) else {
            *self = Self::default();
            return Ok(());
        };
        if self.spec == job_pod.spec && self.expires_at.is_some_and(|at| fleet.now() < at) {
            return Ok(());
        }
        let mut body = json!({"metadata": {"generateName": "longeron-job-"}, "spec": job_pod.spec});
        // Admission needs a ServiceAccount that exists.
        body["spec"]["serviceAccountName"] = revision.pod_spec("")["serviceAccountName"].take();
        let refusal = match fleet.caches.pods.store.api.post(Some(fleet.namespace()), body, Write::DryRun).await {
            Ok(_) => None,
            // Any other policy may object only to what this pod lacks, and a real one has.
            Err(error) if error.is_refusal() => error.message.split_once("violates PodSecurity").map(|(_, rules)| {
                format!("the namespace refuses every job's pod: {}. It violates PodSecurity{rules}", job_pod.fix)
            }),
            Err(error) => return Err(error).context("cannot check that the namespace admits jobs' pods"),
        };
        let lasts = if refusal.is_some() { span(fleet.retry()) * REFUSED_FOR } else { ADMITTED_FOR };
        *self = Self { spec: job_pod.spec.clone(), refusal, expires_at: Some(fleet.now() + lasts) };
        Ok(())
    }
}
