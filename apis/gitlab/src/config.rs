//! The spec that the three provider-config kinds share.

use longeron_core::{Credentials, KeySelector};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Which GitLab server to use, and how to sign in to it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ProviderConfigSpec {
    /// GitLab's address, with its sub-path if it has one, such as `https://example.com/gitlab`. A final `/api/v4` makes
    /// no difference. The default is `https://gitlab.com`.
    #[serde(rename = "baseURL")]
    pub base_url: Option<String>,
    /// The access token. The scope `api` covers everything. `create_runner` and `manage_runner` are enough for
    /// everyday work; add `read_api` so that the provider can recover unaided from an interrupted create, and notice a
    /// runner token that someone else reset.
    pub credentials: ConfigCredentials,
    /// Accepts any TLS certificate, which lets anyone on the network path read the tokens. For testing only.
    pub insecure_skip_verify: Option<bool>,
    /// Certificates to trust as well as the system's, as PEM: authorities, or the server's own. Give exactly one of
    /// `secretKeyRef` and `configMapKeyRef`.
    pub ca_bundle: Option<CaBundle>,
    /// The proxy through which to reach GitLab. If this is left out, the provider's own `HTTPS_PROXY`, `HTTP_PROXY` and
    /// `NO_PROXY` apply.
    pub proxy: Option<ProxySpec>,
    /// The most requests that the provider sends with this credential in a minute. GitLab's own rate limit is followed
    /// in any case. If several configs have the same server and credential, the lowest cap holds for them all.
    #[schemars(range(min = 1))]
    pub max_requests_per_minute: Option<i64>,
}

/// Where the certificates are.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct CaBundle {
    /// The key of a Secret that holds them.
    pub secret_key_ref: Option<KeySelector>,
    /// The key of a ConfigMap that holds them.
    pub config_map_key_ref: Option<KeySelector>,
}

/// An HTTP proxy.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ProxySpec {
    /// The proxy's address, such as `http://proxy.example.com:3128`, with no user name or password.
    pub url: String,
    /// Hosts to reach directly: domains (each with its subdomains), `*.domain` for subdomains alone, IP addresses, CIDR
    /// ranges, or `*` for all. A name or address may have a port.
    #[schemars(extend("x-longeron-checks" = crate::checks::size(1000, "entries")))]
    pub no_proxy: Option<Vec<String>>,
    /// The key of a Secret that holds `user:password`, if the proxy asks for them.
    pub credentials_secret_ref: Option<KeySelector>,
}

/// Where the access token is, and what kind it is.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ConfigCredentials {
    /// Where the access token is.
    #[serde(flatten)]
    pub location: Credentials,
    /// `PersonalAccessToken`, the default, which also suits group and project access tokens; or `OAuthToken`, which
    /// the provider does not refresh.
    pub method: Option<String>,
}
