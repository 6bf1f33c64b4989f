//! The keys of the connection Secret.

use gitlab_api_types::TOKEN;
use gitlab_client::{Server, Token};
use longeron::ConnectionDetails;
use secrecy::ExposeSecret;

/// GitLab's Helm chart mounts both of these keys, and its pods do not start if either is missing.
const CHART_TOKEN: &str = "runner-token";
const CHART_REGISTRATION_TOKEN: &str = "runner-registration-token";

/// Every key, for a new token.
pub(crate) fn issued(server: &Server, token: &Token) -> ConnectionDetails {
    let token = token.value.expose_secret().as_bytes();
    derived(server, Some(token)).with(TOKEN.key, token)
}

/// The keys that can be worked out again, so that a Secret which has only the token gains them.
pub(crate) fn derived(server: &Server, token: Option<&[u8]>) -> ConnectionDetails {
    let details = ConnectionDetails::new().with("url", server.as_str()).with(CHART_REGISTRATION_TOKEN, "");
    match token {
        Some(token) => details.with(CHART_TOKEN, token),
        None => details,
    }
}

/// The token in a Secret, if there is one.
pub(crate) fn published_token(published: &ConnectionDetails) -> Option<&[u8]> {
    published.get(TOKEN.key).filter(|token| !token.is_empty())
}
