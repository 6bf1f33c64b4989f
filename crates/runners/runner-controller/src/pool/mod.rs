//! The composite behind a `RunnerPool` claim: a GitLab runner in the claim's namespace, its token and its pods.
//!
//! The runner is in that namespace, and so is bound by the same rules for provider configs:
//! a claim can do nothing in GitLab that its author could not.

use anyhow::{Context, Result, bail};
use gitlab_api_types::{groups, projects};
use longeron_claim::{ApiResource, Child, Children, Column, Composite, Desired, Observed, Xr};
use longeron_core::{
    Time,
    wire::{
        digest,
        keys::{EXTERNAL_NAME, ROTATE_REQUESTED},
    },
};
use longeron_kube::internal::cluster::merge;
use runners_api_types::{
    GROUP, VERSION,
    gitlab::Scope,
    pool::{Pods, Spec, Status},
};
use serde::Deserialize;
use serde_json::{Value, json};

/// The roles of the `RunnerDeployment` and of the `AutoscalingRunnerSet`.
const FIXED: &str = "pods";
const AUTOSCALED: &str = "autoscaled-pods";

/// The [`Composite`].
#[derive(Clone, Debug)]
pub struct RunnerPools {
    project_runner: ApiResource,
    group_runner: ApiResource,
    fixed_fleet: ApiResource,
    autoscaled_fleet: ApiResource,
}

impl RunnerPools {
    /// Composes the runners that provider-gitlab serves under `api_domain`.
    pub fn new(api_domain: &str) -> Self {
        let runner =
            |scope| longeron_claim::kind(&format!("{scope}.gitlab.m.{api_domain}"), "v1alpha1", "Runner", "runners");
        Self {
            project_runner: runner("projects"),
            group_runner: runner("groups"),
            fixed_fleet: longeron_claim::kind(GROUP, VERSION, "RunnerDeployment", "runnerdeployments"),
            autoscaled_fleet: longeron_claim::kind(GROUP, VERSION, "AutoscalingRunnerSet", "autoscalingrunnersets"),
        }
    }

    /// The role and the kind of the fleet, if the pool has pods.
    fn fleet_for(&self, pods: &Pods) -> Option<(&'static str, &ApiResource)> {
        match (pods.replicas, pods.min_runners.or(pods.max_runners)) {
            (Some(_), _) => Some((FIXED, &self.fixed_fleet)),
            (None, Some(_)) => Some((AUTOSCALED, &self.autoscaled_fleet)),
            (None, None) => None,
        }
    }
}

impl Composite for RunnerPools {
    type Spec = Spec;
    type Status = Status;

    const GROUP: &str = GROUP;
    const VERSION: &str = VERSION;
    const KIND: &str = "XRunnerPool";
    const PLURAL: &str = "xrunnerpools";
    const DESCRIPTION: &str =
        "A GitLab CI runner for a project or group, its token and, if asked for, the pods that run its jobs.";
    const CLAIM: Option<[&str; 2]> = Some(["RunnerPool", "runnerpools"]);
    // An idle one-job agent whose runner has gone takes five minutes to exit.
    const DELETED_FIRST: &[&str] = &["AutoscalingRunnerSet"];
    const COLUMNS: &[Column] = &[Column::new("RUNNER", ".status.runnerName")];

    fn child_kinds(&self) -> Vec<ApiResource> {
        [&self.project_runner, &self.group_runner, &self.fixed_fleet, &self.autoscaled_fleet].map(Clone::clone).into()
    }

    fn compose(&self, pool: &Xr<Spec>, children: &Children) -> Result<Desired<Status>> {
        let namespace = pool.claim_namespace.as_deref();
        let namespace = namespace.context("no claim is bound, so there is no namespace for the runner")?;
        let (scope, role, parameters) = runner_parameters(&pool.spec)?;
        let own_config = || json!({"kind": "ProviderConfig", "name": pool.spec.provider_config_name});
        let spec = json!({
            "forProvider": parameters,
            "providerConfigRef": pool.spec.provider_config_ref.as_ref().map_or_else(own_config, |it| json!(it)),
            "writeConnectionSecretToRef": {"name": format!("{}-{role}", pool.name)},
        });
        let kind = if scope == Scope::Group { &self.group_runner } else { &self.project_runner };
        let mut runner = Child::new(kind, spec).in_namespace(namespace);
        if let Some(request) = pool.annotations.get(ROTATE_REQUESTED) {
            runner = runner.with_annotation(ROTATE_REQUESTED, request);
        }
        let wanted_fleet = self.fleet_for(&pool.spec.pods);
        let (current, fleet) = (children.get(&role), wanted_fleet.and_then(|(role, _)| children.get(role)));
        let (status, fleet_runner_id) = status(current, fleet)?;
        let runner_id = status.runner_id;
        let mut desired = with_readiness(Desired::new(status), current, wanted_fleet.map(|_| fleet));
        if let Some(id) = pool.annotations.get(EXTERNAL_NAME).filter(|id| !id.is_empty()) {
            // Only the first Runner imports the ID. By the time of a later one, GitLab may no longer have that runner.
            if current.is_some_and(|it| it.requested_name.is_some()) || pool.imported_name() != Some(id) {
                runner = runner.with_external_name(id);
            }
            desired = desired.with_condition("Imported", why_not_imported(id, current));
            // The import is over once the Runner manages a runner: the imported one, or a replacement that it created.
            let is_managing = |it: &Observed| runner_id.is_some_and(|own| it.external_name == Some(own.to_string()));
            if current.is_some_and(|it| it.requested_name.as_ref() == Some(id) && is_managing(it)) {
                desired = desired.with_imported_name(id);
            }
        }
        let working = current.filter(|it| has_token(it));
        desired = match (wanted_fleet, working) {
            (Some((role, kind)), Some(runner)) => {
                let spec = fleet_spec(&pool.spec.pods, scope, &runner.name)?;
                desired.with_child(role, Child::new(kind, spec).in_namespace(namespace))
            }
            (Some((role, _)), None) => desired.keeping(role),
            (None, _) => desired,
        };
        // A fleet of the other kind serves until this one is Ready.
        let other_role = wanted_fleet.map(|(role, _)| if role == FIXED { AUTOSCALED } else { FIXED });
        let is_replacing =
            |role: &&str| children.get(*role).is_some() && fleet.is_none_or(|it| it.trouble("Ready").is_some());
        let former_fleet = other_role.filter(is_replacing);
        desired = former_fleet.into_iter().fold(desired, Desired::keeping);
        // Earlier Runners stay until this one has a token and the pods use it, so a mistyped project costs no runner.
        let uses_runner = fleet_runner_id.map(i128::from) == runner_id.map(i128::from);
        if working.is_none()
            || former_fleet.is_some()
            || fleet.is_some_and(|it| it.trouble("Ready").is_some() || !uses_runner)
        {
            // A restored Runner has only its external name, until its provider has adopted its Secret again.
            let earlier = children.iter().filter(|(_, it)| has_token(it) || it.external_name.is_some());
            desired = earlier.fold(desired, |desired, (role, _)| desired.keeping(role));
        }
        Ok(desired.with_child(role, runner))
    }
}

/// The Runner's scope, its role and its `spec.forProvider`.
///
/// A runner cannot move, so each project or group has a role of its own. Roles are stored, and must not change.
fn runner_parameters(spec: &Spec) -> Result<(Scope, String, Value)> {
    let (mut project, mut group) = (projects::Parameters::default(), groups::Parameters::default());
    (project.project_id, project.project_path) = (spec.project_id, spec.project_path.as_deref().map(str::to_lowercase));
    (group.group_id, group.group_path) = (spec.group_id, spec.group_path.as_deref().map(str::to_lowercase));
    (project.settings, group.settings) = (spec.settings.clone(), spec.settings.clone());
    let (scope, owner) = match (project.project_id, &project.project_path, group.group_id, &group.group_path) {
        (Some(id), None, None, None) => (Scope::Project, format!("projectId={id}")),
        (None, Some(path), None, None) => (Scope::Project, format!("projectPath={}", json!(path))),
        (None, None, Some(id), None) => (Scope::Group, format!("groupId={id}")),
        (None, None, None, Some(path)) => (Scope::Group, format!("groupPath={}", json!(path))),
        _ => bail!("give exactly one of spec.projectId, spec.projectPath, spec.groupId and spec.groupPath"),
    };
    let parameters = if scope == Scope::Group { json!(group) } else { json!(project) };
    Ok((scope, format!("runner-{}", &digest(owner.as_bytes())[..8]), parameters))
}

/// Only the fields that the pool has. Writing the defaults too would take over fields that are left to the user.
fn fleet_spec(pods: &Pods, scope: Scope, runner: &str) -> Result<Value> {
    let mut spec = json!({
        "replicas": pods.replicas,
        "minRunners": pods.min_runners,
        "maxRunners": pods.max_runners,
        "schedules": pods.schedules,
        "gitlab": pods.agent,
        "docker": pods.docker,
        "evictBusyPods": pods.evict_busy_pods,
        "template": pods.template,
    });
    spec["gitlab"]["runnerRef"] = json!({"scope": scope, "name": runner});
    Ok(merge::stored(&spec)?)
}

fn has_token(runner: &Observed) -> bool {
    runner.connection_details.as_ref().is_some_and(|details| details.get("token").is_some())
}

/// Why `runner` is not the one with this ID, or has no token for it.
fn why_not_imported(id: &str, runner: Option<&Observed>) -> Option<String> {
    let Some(runner) = runner else { return Some("the Runner is being created".into()) };
    if runner.external_name.as_deref() != Some(id) {
        return Some(format!(
            "the pool has a runner of its own: remove {EXTERNAL_NAME}, or import {id} with a new pool"
        ));
    }
    let no_token = format!("GitLab does not show the token: set {ROTATE_REQUESTED} to get a new one");
    runner.trouble("Synced").or((!has_token(runner)).then_some(no_token))
}

/// The pool's status, and the ID of the runner that the fleet's pods use.
fn status(runner: Option<&Observed>, fleet: Option<&Observed>) -> Result<(Status, Option<u64>)> {
    // Only these fields are decoded, so that a value from a newer release in another field cannot stop the pool.
    #[derive(Default, Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct AtProvider {
        id: Option<i64>,
        token_expires_at: Option<Time>,
    }
    #[derive(Default, Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct FleetStatus {
        available_replicas: Option<u32>,
        runner_id: Option<u64>,
    }
    let mut status = Status::default();
    let Some(runner) = runner else { return Ok((status, None)) };
    let observed = Option::deserialize(&runner.status["atProvider"]).context("the Runner's status does not decode")?;
    let AtProvider { id, token_expires_at } = observed.unwrap_or_default();
    let fleet = fleet.map(|it| FleetStatus::deserialize(&it.status)).transpose();
    let fleet = fleet.context("the fleet's status does not decode")?.unwrap_or_default();
    (status.runner_id, status.runner_name) = (id, Some(runner.name.clone()));
    (status.token_expires_at, status.available_replicas) = (token_expires_at, fleet.available_replicas);
    Ok((status, fleet.runner_id))
}

/// Adds the conditions and the token. `fleet` is `Some(None)` while a fleet is wanted and does not exist yet.
fn with_readiness<S>(desired: Desired<S>, runner: Option<&Observed>, fleet: Option<Option<&Observed>>) -> Desired<S> {
    let Some(runner) = runner else {
        return desired.with_condition("RunnerReady", Some("the runner is being created"));
    };
    let details = runner.connection_details.clone().filter(|_| has_token(runner));
    // A Runner stays `Ready` while its old token works, even if its credential has expired or its edit was refused.
    let unready = ["Synced", "Ready"].into_iter().find_map(|condition| runner.trouble(condition));
    let unready = unready.or_else(|| details.is_none().then(|| "it has no token yet".into()));
    let pods = |condition| fleet?.map_or(Some("the pods are being created".into()), |it| it.trouble(condition));
    // During a rollout the fleet is `Available` and not `Ready`, and still runs jobs.
    let desired = desired.ready(unready.is_none() && pods("Available").is_none()).with_connection_details(details);
    let desired = [runner]
        .into_iter()
        .chain(fleet.flatten())
        .fold(desired, Desired::failing_with)
        .with_condition("RunnerReady", unready);
    if fleet.is_some() { desired.with_condition("PodsReady", pods("Ready")) } else { desired }
}

#[cfg(test)]
mod tests;
