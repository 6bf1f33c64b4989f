//! The API group `bootstrap.longeron.dev`.

use std::collections::BTreeMap;

use longeron_core::{Column, Credentials, ManagedKind, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The kind `BootstrapToken`.
#[derive(Debug)]
pub struct BootstrapToken;

impl ManagedKind for BootstrapToken {
    type Parameters = Parameters;
    type State = State;

    const KIND: &str = "BootstrapToken";
    const PLURAL: &str = "bootstraptokens";
    const DESCRIPTION: &str = "A kubeadm join token that is kept alive for as long as nodes need it.";
    const COLUMNS: &[Column] = &[
        Column::new("MODE", ".spec.forProvider.mode"),
        Column::new("CONSUMED", ".status.atProvider.consumed"),
        Column::new("EXPIRES", ".status.atProvider.expiresAt"),
    ];
}

/// The token's lifetime and uses, and which nodes it waits for.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Parameters {
    /// How long the token lasts unless it is refreshed, such as `15m` or `1h30m`. From a second to a year.
    #[schemars(length(max = 32))]
    pub ttl: String,
    /// What happens once the expected nodes have joined. `Single` lets the token expire. `Pool` keeps replacing it with
    /// a new one.
    pub mode: Mode,
    /// How many nodes a `Pool` waits for. While it has fewer, the token is refreshed and keeps its value.
    #[schemars(range(min = 1, max = 5000))]
    pub expected_nodes: u32,
    /// How long after its issue a token may still work, however often it is refreshed. At least `ttl`. A `Pool` then
    /// gets a new one.
    #[schemars(length(max = 32))]
    pub max_lifetime: Option<String>,
    /// What it may be used for. `kubeadm join` needs both.
    #[schemars(length(min = 1, max = 2))]
    pub usages: Vec<Usage>,
    /// The groups that it authenticates as, besides `system:bootstrappers`. Each starts with `system:bootstrappers:`.
    #[schemars(length(max = 32), inner(pattern("^system:bootstrappers:[a-z0-9:-]{0,255}[a-z0-9]$")))]
    pub extra_groups: Vec<String>,
    /// What `kubeadm token list` says about it.
    #[schemars(length(max = 1024))]
    pub description: Option<String>,
    /// Counts the Node of this name as joined, whichever token it used. By default, the nodes that count are those
    /// that asked for their certificate with this token.
    #[schemars(length(min = 1, max = 253))]
    pub node_name: Option<String>,
    /// Counts the Nodes that have these labels as joined, whichever token they used.
    #[schemars(extend("minProperties" = 1, "maxProperties" = 32))]
    pub node_selector: Option<BTreeMap<String, String>>,
}

impl Default for Parameters {
    fn default() -> Self {
        Self {
            ttl: "15m".into(),
            mode: Mode::Single,
            expected_nodes: 1,
            max_lifetime: None,
            usages: vec![Usage::Authentication, Usage::Signing],
            extra_groups: vec!["system:bootstrappers:kubeadm:default-node-token".into()],
            description: None,
            node_name: None,
            node_selector: None,
        }
    }
}

/// What happens once nodes have joined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Mode {
    /// The token is for one node.
    Single,
    /// The token is for a group of nodes that come and go.
    Pool,
}

/// A use of a token.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Usage {
    /// As a bearer token for the API server.
    Authentication,
    /// To sign the ConfigMap `cluster-info`.
    Signing,
}

/// The token as last seen.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct State {
    /// The public part of the current token.
    pub token_id: String,
    /// The IDs of the last few tokens before the current one. Nodes that joined with them still count.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub previous_token_ids: Vec<String>,
    /// When the current token was issued.
    pub issued_at: Option<Time>,
    /// When the current token expires or expired.
    pub expires_at: Option<Time>,
    /// The nodes that have joined and still exist.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub joined_nodes: Vec<String>,
    /// Nodes that registered while the provider was not running, and whose certificate requests are gone. They may have
    /// used the token, so the provider does not extend it to wait for them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub possibly_joined_nodes: Vec<String>,
    /// A recent time up to which the provider has seen every join.
    pub joins_checked_at: Option<Time>,
    /// Whether the expected nodes have joined. In `Single` mode, it never becomes false again.
    pub consumed: bool,
}

/// The cluster that nodes join.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ProviderConfigSpec {
    /// `InjectedIdentity` for the provider's own cluster, or else where to find a kubeconfig. That must hold its
    /// certificates and token itself: one that names a file or a command is refused.
    pub credentials: Credentials,
    /// The `host:port` at which nodes reach the API server. By default, what the cluster's ConfigMap `cluster-info`
    /// says, or else the address that the provider uses.
    #[schemars(length(max = 260), pattern(r"^[-A-Za-z0-9.:\[\]]+:[0-9]+$"))]
    pub endpoint: Option<String>,
}
