//! The composite behind a `RunnerPool` claim: a GitLab runner in the claim's namespace, its token and its pods.
//!
//! The runner uses a provider config of that namespace, so a claim can do nothing in GitLab that its author could not.

use anyhow::{Context, Result, bail};
use longeron_claim::{ApiResource, Child, Children, Column, Composite, Desired, Observed, Xr};
use longeron_core::wire::{
    digest,
    keys::{EXTERNAL_NAME, ROTATE_REQUESTED},
    parse_time,
};
use runners_api_types::{
    GROUP, VERSION,
    pool::{Spec, Status},
};
use serde_json::{Value, json};

/// The role of the `RunnerDeployment`.
const FLEET: &str = "pods";

/// The [`Composite`].
#[derive(Clone, Debug)]
pub struct RunnerPools {
    project_runner: ApiResource,
    group_runner: ApiResource,
    fleet: ApiResource,
}

impl RunnerPools {
    /// Composes the runners that provider-gitlab serves under `api_domain`.
    pub fn new(api_domain: &str) -> Self {
        let runner =
            |scope| longeron_claim::kind(&format!("{scope}.gitlab.m.{api_domain}"), "v1alpha1", "Runner", "runners");
        let fleet = longeron_claim::kind(GROUP, VERSION, "RunnerDeployment", "runnerdeployments");
        Self { project_runner: runner("projects"), group_runner: runner("groups"), fleet }
    }

    /// The runner's kind, and the parameter and value that say who owns it.
    fn owner(&self, spec: &Spec) -> Result<(&ApiResource, &'static str, Value)> {
        Ok(match (spec.project_id, &spec.project_path, spec.group_id, &spec.group_path) {
            (Some(id), None, None, None) => (&self.project_runner, "projectId", json!(id)),
            (None, Some(path), None, None) => (&self.project_runner, "projectPath", json!(path.to_lowercase())),
            (None, None, Some(id), None) => (&self.group_runner, "groupId", json!(id)),
            (None, None, None, Some(path)) => (&self.group_runner, "groupPath", json!(path.to_lowercase())),
            _ => bail!("give exactly one of spec.projectId, spec.projectPath, spec.groupId and spec.groupPath"),
        })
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
    const COLUMNS: &[Column] = &[Column::new("RUNNER", ".status.runnerName")];

    fn child_kinds(&self) -> Vec<ApiResource> {
        vec![self.project_runner.clone(), self.group_runner.clone(), self.fleet.clone()]
    }

    fn compose(&self, pool: &Xr<Spec>, children: &Children) -> Result<Desired<Status>> {
        let namespace = pool.claim_namespace.as_deref();
        let namespace = namespace.context("no claim is bound, so there is no namespace for the runner")?;
        let (kind, field, owner) = self.owner(&pool.spec)?;
        // A runner cannot move, so another owner is another child, with a Secret of its own.
        let role = format!("runner-{}", &digest(format!("{field}={owner}").as_bytes())[..8]);
        let mut parameters = serde_json::to_value(&pool.spec.settings)?;
        parameters[field] = owner;
        let spec = json!({
            "forProvider": parameters,
            "providerConfigRef": {"kind": "ProviderConfig", "name": pool.spec.provider_config_name},
            "writeConnectionSecretToRef": {"name": format!("{}-{role}", pool.name)},
        });
        let mut runner = Child::new(kind, spec).in_namespace(namespace);
        if let Some(request) = pool.annotations.get(ROTATE_REQUESTED) {
            runner = runner.with_annotation(ROTATE_REQUESTED, request);
        }
        let import = pool.annotations.get(EXTERNAL_NAME).filter(|id| !id.is_empty());
        let (current, fleet) = (children.get(&role), children.get(FLEET));
        // A later Runner is not asked for the ID again: that runner may have been deleted, or replaced by another.
        let was_asked = current.is_some_and(|runner| runner.requested_name.is_some());
        if let Some(id) = import.filter(|id| was_asked || pool.imported_name() != Some(id)) {
            runner = runner.with_external_name(id);
        }
        let mut desired = report(current, pool.spec.replicas.map(|_| fleet));
        if let Some(id) = import {
            desired = desired.with_condition("Imported", why_not_imported(id, current));
            if current.is_some_and(|runner| is_import_over(id, runner)) {
                desired = desired.with_imported_name(id);
            }
        }
        let is_working = current.is_some_and(works);
        if let Some(replicas) = pool.spec.replicas {
            desired = match current.filter(|_| is_working) {
                Some(runner) => {
                    let scope = if *kind == self.group_runner { "Group" } else { "Project" };
                    let spec =
                        json!({"replicas": replicas, "gitlab": {"runnerRef": {"scope": scope, "name": runner.name}}});
                    desired.with_child(FLEET, Child::new(&self.fleet, spec).in_namespace(namespace))
                }
                None => desired.keeping(FLEET),
            };
        }
        // A mistyped owner must not cost the team the runner that works, nor may one go while its pods still serve.
        if !is_working || fleet.is_some_and(|fleet| pool.spec.replicas.is_some() && !serves(fleet, current)) {
            // A restored runner has only its external name, until its provider has taken its Secret back.
            let predecessors = children.iter().filter(|(_, runner)| works(runner) || runner.external_name.is_some());
            desired = predecessors.fold(desired, |desired, (role, _)| desired.keeping(role));
        }
        Ok(desired.with_child(role, runner))
    }
}

fn works(runner: &Observed) -> bool {
    runner.connection_details.as_ref().is_some_and(|details| details.get("token").is_some())
}

/// Whether `runner` was asked to import this ID, and now manages that runner or one that it made itself.
fn is_import_over(id: &str, runner: &Observed) -> bool {
    let managed = runner.status["atProvider"]["id"].as_i64().map(|it| it.to_string());
    runner.requested_name.as_deref() == Some(id) && managed.is_some() && managed == runner.external_name
}

/// Why `runner` is not the one with this ID, or has no token for it.
fn why_not_imported(id: &str, runner: Option<&Observed>) -> Option<String> {
    let Some(runner) = runner else { return Some("the Runner is being created".into()) };
    match runner.external_name.as_deref() {
        Some(own) if own == id => runner.trouble("Synced").or_else(|| {
            (!works(runner)).then(|| format!("GitLab does not show the token: set {ROTATE_REQUESTED} to get a new one"))
        }),
        _ => Some(format!("the pool has a runner of its own: remove {EXTERNAL_NAME}, or import {id} with a new pool")),
    }
}

/// Whether the fleet has rolled over to this runner.
fn serves(fleet: &Observed, runner: Option<&Observed>) -> bool {
    fleet.trouble("Ready").is_none()
        && runner.is_some_and(|it| it.status["atProvider"]["id"] == fleet.status["runnerId"])
}

/// `fleet` is given if the pool is to have one, with `None` inside until it does.
fn report(runner: Option<&Observed>, fleet: Option<Option<&Observed>>) -> Desired<Status> {
    let Some(runner) = runner else {
        return Desired::new(Status::default()).with_condition("RunnerReady", Some("the runner is being created"));
    };
    let (mut status, state) = (Status::default(), &runner.status["atProvider"]);
    status.runner_id = state["id"].as_i64();
    status.runner_name = Some(runner.name.clone());
    status.token_expires_at = state["tokenExpiresAt"].as_str().and_then(parse_time);
    let details = runner.connection_details.clone().filter(|details| details.get("token").is_some());
    let unready = runner.trouble("Ready").or_else(|| details.is_none().then(|| "it has no token yet".into()));
    let available = fleet.flatten().and_then(|fleet| fleet.status["availableReplicas"].as_u64());
    status.available_replicas = available.and_then(|count| count.try_into().ok());
    let trouble = |condition| {
        fleet.and_then(|fleet| fleet.map_or(Some("the pods are being created".into()), |it| it.trouble(condition)))
    };
    // Pods that roll still serve.
    let is_ready = unready.is_none() && trouble("Available").is_none();
    let desired = Desired::new(status).ready(is_ready).with_connection_details(details);
    let desired = desired.with_condition("RunnerReady", runner.trouble("Synced").or(unready));
    if fleet.is_some() { desired.with_condition("PodsReady", trouble("Ready")) } else { desired }
}
