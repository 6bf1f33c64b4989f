//! A fleet's `spec.github`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::fleet::AnyFields;

/// The runner scale set that the fleet owns in GitHub.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.workVolumeClaim) || has(self.containerMode)",
    "message": "workVolumeClaim needs containerMode: kubernetes",
}]))]
#[non_exhaustive]
pub struct GitHub {
    /// The address of a repository, an organization or an enterprise, such as `https://github.com/acme/app`,
    /// `https://github.com/acme` or `https://ghes.example.com/enterprises/acme`.
    #[schemars(length(min = 1, max = 512))]
    pub config_url: String,
    /// A Secret in the fleet's namespace. It holds either `github_token`, or all of `github_app_id`,
    /// `github_app_installation_id` and `github_app_private_key`. Without it, the controller's default credential is
    /// used, if it has one for this address.
    pub credentials_secret_ref: Option<NameRef>,
    /// The scale set's name, which workflows give in `runs-on`. By default, the fleet's name.
    #[schemars(length(min = 1, max = 63))]
    pub runner_scale_set_name: Option<String>,
    /// The runner group that the scale set is in. By default, GitHub's default group.
    #[schemars(length(min = 1, max = 256))]
    pub runner_group: Option<String>,
    /// More labels for `runs-on`, besides the scale set's name.
    #[schemars(length(max = 50), inner(length(min = 1, max = 256)))]
    pub labels: Option<Vec<String>>,
    /// The proxy through which the controller and the pods reach GitHub.
    pub proxy: Option<Proxy>,
    /// Certificate authorities for the controller and the pods to trust as well as the system's.
    pub ca_bundle: Option<CaBundle>,
    /// With `kubernetes`, each job's containers run in pods of their own, and nothing is privileged. Every job must then
    /// name a container.
    pub container_mode: Option<ContainerMode>,
    /// The spec of the PersistentVolumeClaim that an agent shares with its job's pods. By default, 10Gi of the default
    /// storage class, with the access mode `ReadWriteOnce`.
    #[schemars(extend("x-kubernetes-preserve-unknown-fields" = true), with = "Option<AnyFields>")]
    pub work_volume_claim: Option<Map<String, Value>>,
}

/// Where a job's containers run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ContainerMode {
    /// In pods, which the runner's container hooks create.
    Kubernetes,
}

/// An object in the fleet's namespace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct NameRef {
    /// Its name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
}

/// An HTTP proxy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Proxy {
    /// Its address, such as `http://proxy.example.com:3128`, with no user name or password.
    #[schemars(length(min = 1, max = 512))]
    pub url: String,
    /// Hosts to reach directly: domains (each with its subdomains), `*.domain` for subdomains alone, IP addresses, CIDR
    /// ranges, or `*` for all. A name or address may have a port.
    #[schemars(extend("x-longeron-checks" = gitlab_api_types::checks::size(1000, "entries")))]
    pub no_proxy: Option<Vec<String>>,
    /// A Secret with the keys `username` and `password`, if the proxy asks for them. Jobs can read them.
    pub credentials_secret_ref: Option<NameRef>,
}

/// Where the certificates are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct CaBundle {
    /// The key of a ConfigMap in the fleet's namespace that holds them, as PEM.
    pub config_map_key_ref: KeyRef,
}

/// One key of an object in the fleet's namespace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct KeyRef {
    /// The object's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// The key.
    #[schemars(length(min = 1, max = 253))]
    pub key: String,
}
