//! A cluster of a test's own that has every kind, and all four programs with the rights that they ship with.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::rbac::v1::PolicyRule;
use longeron_testkit::{Cluster, Identity, Process, eventually};
use longeron_tests::provider_binary;
use serde_json::{Value, json};

pub(crate) const RUNNERS: &str = "runners.longeron.dev/v1alpha1";

pub(crate) struct Platform {
    pub(crate) cluster: Cluster,
    programs: Vec<(&'static str, Identity)>,
}

impl Platform {
    /// Starts no program.
    pub(crate) async fn new() -> Result<Self> {
        let cluster = Cluster::start().await?;
        let mut served = Vec::new();
        for name in ["provider-gitlab", "provider-bootstrap", "claim-controller", "runner-controller"] {
            served.push((name, serde_saphyr::from_multiple(&output(name, &["crds"])?)?));
        }
        cluster.install_crds(&served.iter().flat_map(|(_, crds)| Vec::clone(crds)).collect::<Vec<_>>()).await?;
        let mut programs = Vec::new();
        for (name, crds) in served {
            let identity = match name {
                "provider-gitlab" => cluster.provider_identity(name, &crds).await?,
                "provider-bootstrap" => cluster.provider_identity("longeron-bootstrap", &crds).await?,
                _ => {
                    let mut everywhere = rules(name)?;
                    if name == "claim-controller" {
                        everywhere.extend(rules("claim-controller-runnerpools")?);
                    }
                    cluster.identity(name, &everywhere, &rules(&format!("{name}-namespace"))?).await?
                }
            };
            programs.push((name, identity));
        }
        let joins: Vec<Value> = serde_saphyr::from_multiple(&packaged("rbac/bootstrap-joins.yaml")?)?;
        for object in joins.iter().filter(|it| it["kind"] != "DeploymentRuntimeConfig") {
            cluster.apply(&object.to_string()).await?;
        }
        Ok(Self { cluster, programs })
    }

    /// Starts every program. They run until the result is dropped.
    pub(crate) fn start(&self, environment: &[(&str, &str)]) -> Result<Vec<Process>> {
        let start = |(name, identity): &(&str, Identity)| {
            let mut command = Command::new(binary(name)?);
            command.args(["--metrics-bind-address=0", "--retry=50ms"]);
            if name.starts_with("provider-") {
                command.args(["--creation-grace=1s", "--search-window=2s"]);
            }
            // A developer's own proxy or GitHub token must not be used.
            command.env_clear().envs(environment.iter().copied()).env("NO_PROXY", "127.0.0.1");
            command.env("KUBECONFIG", identity.kubeconfig()).env("POD_NAMESPACE", identity.namespace());
            Process::spawn(command)
        };
        self.programs.iter().map(start).collect()
    }

    pub(crate) async fn apply(&self, object: &Value) -> Result<()> {
        self.cluster.apply(&object.to_string()).await
    }

    /// The stored object that has the kind and name of `object`.
    pub(crate) async fn find(&self, object: &Value) -> Result<Option<Value>> {
        let (api_version, kind, namespace, name) = address(object);
        self.cluster.get(api_version, kind, namespace, name).await
    }

    pub(crate) async fn get(&self, object: &Value) -> Result<Value> {
        self.find(object).await?.with_context(|| format!("{} does not exist", title(object)))
    }

    pub(crate) async fn patch(&self, object: &Value, patch: Value) -> Result<Value> {
        let (api_version, kind, namespace, name) = address(object);
        self.cluster.patch(api_version, kind, namespace, name, patch).await
    }

    pub(crate) async fn remove(&self, object: &Value) -> Result<()> {
        let (api_version, kind, namespace, name) = address(object);
        self.cluster.remove(api_version, kind, namespace, name).await
    }

    /// Waits until a condition is true, and returns the object.
    pub(crate) async fn await_condition(&self, object: &Value, type_: &str) -> Result<Value> {
        eventually(&format!("{} is {type_}", title(object)), async || {
            let object = self.get(object).await?;
            let conditions = &object["status"]["conditions"];
            let is_true = items(conditions).iter().any(|it| it["type"] == type_ && it["status"] == "True");
            ensure!(is_true, "its conditions are {conditions}");
            Ok(object)
        })
        .await
    }

    pub(crate) async fn await_gone(&self, object: &Value) -> Result<()> {
        eventually(&format!("{} is gone", title(object)), async || {
            let left = self.find(object).await?.map(|it| json!([it["metadata"]["finalizers"], it["status"]]));
            ensure!(left.is_none(), "it has {}", json!(left));
            Ok(())
        })
        .await
    }
}

/// What a program of this workspace prints.
pub(crate) fn output(program: &str, arguments: &[&str]) -> Result<String> {
    let output = Command::new(binary(program)?).args(arguments).current_dir(package_directory()).output()?;
    ensure!(output.status.success(), "{program} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// The text of a file under `package/`.
pub(crate) fn packaged(path: &str) -> Result<String> {
    std::fs::read_to_string(package_directory().join(path)).with_context(|| format!("cannot read package/{path}"))
}

pub(crate) fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

pub(crate) fn title(object: &Value) -> String {
    format!("the {} {}", address(object).1, name(object))
}

/// The elements of an array that may be absent.
pub(crate) fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

fn address(object: &Value) -> (&str, &str, Option<&str>, &str) {
    let text = |field: &str| object[field].as_str().unwrap_or_default();
    (text("apiVersion"), text("kind"), object["metadata"]["namespace"].as_str(), name(object))
}

fn package_directory() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../package")
}

fn binary(name: &str) -> Result<PathBuf> {
    Ok(provider_binary()?.with_file_name(name))
}

fn rules(role: &str) -> Result<Vec<PolicyRule>> {
    let yaml = packaged(&format!("chart/roles/{role}.yaml"))?;
    Ok(serde_saphyr::from_str(&yaml.replace("GITLAB_API_DOMAIN", "crossplane.io"))?)
}
