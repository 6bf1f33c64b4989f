//! The spec that the three provider-config kinds share.

use longeron_core::Credentials;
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
