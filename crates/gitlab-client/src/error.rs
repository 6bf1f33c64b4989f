//! What a failed request means, and what to tell the user.

use std::fmt;

use http::StatusCode;
use longeron_core::{ErrorClass, Time};
use serde_json::Value;
use url::Url;

use crate::{Credential, route::Route};

/// Outside text is cut to this many characters, so that a message fits in an Event.
const MAX_QUOTE: usize = 300;

const ROLES: &str = "the credential's user must be Maintainer for a project's runners, Owner for a group's, and an \
                     administrator for the instance's";

/// A request that failed. Its text is for users, and holds neither the credential nor any of a successful reply.
///
/// It is not a [`std::error::Error`], so that `?` cannot turn it into an [`anyhow::Error`] without its class.
#[derive(Clone)]
pub struct Error {
    reason: Reason,
    message: String,
    /// Where a redirect led.
    location: Option<Box<Url>>,
}

/// Why a request failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// GitLab says that there is no such runner. Nothing else proves it.
    RunnerGone,
    /// GitLab has no record of the agent.
    ManagerGone,
    /// GitLab says that the project or group is missing or hidden.
    OwnerNotFound,
    /// GitLab keeps this from the credential's user, and may not say whether it exists.
    Denied,
    /// The credential is good, but lacks a scope.
    InsufficientScope,
    /// GitLab refused it for another reason, or it was redirected.
    Refused,
    /// It never left, or no connection was made.
    NotSent,
    /// The credential's rate limit allows nothing before this time.
    Throttled(Time),
    /// A 4xx reply that is not from GitLab's API. Whatever sent it turned the request away.
    Foreign,
    /// A server error, or a reply that was lost or cannot be read.
    Unknown,
}

impl Error {
    pub(crate) fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), location: None }
    }

    pub(crate) fn with_location(self, location: Option<Url>) -> Self {
        Self { location: location.map(Box::new), ..self }
    }

    pub(crate) fn location(&self) -> Option<&Url> {
        self.location.as_deref()
    }

    /// The text leaves out the time, since a message that keeps changing causes a status write each time.
    pub(crate) fn throttled(until: Time) -> Self {
        Self::new(Reason::Throttled(until), "waiting for GitLab's rate limit on this credential to reset")
    }

    pub(crate) fn capped(until: Time) -> Self {
        Self::new(Reason::Throttled(until), "waiting for a turn under the provider config's maxRequestsPerMinute")
    }

    /// For a request that could not be put together.
    pub(crate) fn unbuilt(why: impl fmt::Display) -> Self {
        Self::new(Reason::NotSent, format!("cannot build the request: {why}"))
    }

    /// Explains a 4xx or 5xx reply to `request`.
    pub(crate) fn from_reply(
        request: &str,
        route: Route,
        status: StatusCode,
        body: &[u8],
        credential: &Credential,
    ) -> Self {
        let said = complaint(body);
        let (reason, fix) = judge(status.as_u16(), said.as_deref(), route);
        let said = said.map(|said| format!(" ({})", quote(&said, credential))).unwrap_or_default();
        Self::new(reason, format!("{request} was answered with {}{said}: {fix}", status.as_u16()))
    }

    /// Why it failed.
    pub fn reason(&self) -> Reason {
        self.reason
    }

    /// Whether the request may have taken effect.
    pub fn class(&self) -> ErrorClass {
        match self.reason {
            Reason::Throttled(until) => ErrorClass::Throttled(until),
            Reason::Unknown => ErrorClass::Unknown,
            Reason::Foreign
            | Reason::RunnerGone
            | Reason::ManagerGone
            | Reason::OwnerNotFound
            | Reason::Denied
            | Reason::InsufficientScope
            | Reason::Refused
            | Reason::NotSent => ErrorClass::Rejected,
        }
    }
}

impl fmt::Debug for Error {
    /// Leaves out a redirect's target, which may hold a session.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Error").field("reason", &self.reason).field("message", &self.message).finish_non_exhaustive()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl From<Error> for anyhow::Error {
    fn from(error: Error) -> Self {
        error.class().wrap(anyhow::Error::msg(error.message))
    }
}

/// The text of an error in one of GitLab's shapes. Any other body is never shown, since it could hold anything.
fn complaint(body: &[u8]) -> Option<String> {
    let body: Value = serde_json::from_slice(body).ok()?;
    match body.get("message").or_else(|| body.get("error")).or_else(|| body.pointer("/errors/0/message"))? {
        Value::String(text) => Some(text.clone()),
        by_field @ Value::Object(_) => Some(by_field.to_string()),
        _ => None,
    }
}

fn judge(status: u16, said: Option<&str>, route: Route) -> (Reason, String) {
    let (reason, fix) = match (status, said) {
        (408 | 499.., _) => (Reason::Unknown, "GitLab or a proxy before it is in trouble; this is tried again"),
        (407, _) => (Reason::Foreign, "the proxy wants a user and password; check proxy.credentialsSecretRef"),
        (_, None) => (Reason::Foreign, "the reply is not from GitLab's API; check baseURL, and any proxy on the way"),
        (401, _) => (
            Reason::Refused,
            "the credential is wrong, expired or revoked; replace it, and check baseURL and credentials.method",
        ),
        (403, Some("insufficient_scope" | "insufficient_granular_scope")) => {
            return (Reason::InsufficientScope, format!("give the credential the scope {} or api", route.scope));
        }
        (403, Some(said)) if said.contains("more than one project") => {
            (Reason::Refused, "disable the runner in the other projects first, or use an administrator's credential")
        }
        (403, Some(said)) if said.starts_with("403 Forbidden") => (Reason::Denied, ROLES),
        (404, Some("404 Runner Not Found")) => (Reason::RunnerGone, "the runner no longer exists"),
        (404, Some(said)) if said.contains("Runner manager") => (Reason::ManagerGone, "it has no such agent"),
        (404, Some("404 Project Not Found" | "404 Group Not Found")) => {
            (Reason::OwnerNotFound, "check the ID, and that the credential's user is a member")
        }
        (404, Some("404 Not Found")) => (
            Reason::Denied,
            "it is missing or hidden, and GitLab does not tell a fine-grained token which; check baseURL, and what the \
             credential may see",
        ),
        (404, _) => (Reason::Refused, "check baseURL, and any proxy on the way"),
        (400, _) => (Reason::Refused, "check spec.forProvider"),
        _ => (Reason::Refused, "check the runner and its limits in GitLab"),
    };
    (reason, fix.into())
}

/// Makes outside text fit to show: one short line, without the credential.
pub(crate) fn quote(text: &str, credential: &Credential) -> String {
    let text = credential.redact(text);
    let mut characters = text.chars().map(|c| if c.is_control() { ' ' } else { c });
    let mut line: String = characters.by_ref().take(MAX_QUOTE).collect();
    line.extend(characters.next().map(|_| '…'));
    line
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::TokenKind;

    fn error(status: u16, body: &str) -> Error {
        let credential = Credential::new(TokenKind::Personal, "hunter2").unwrap();
        Error::from_reply("GET /runners/:id", Route::RUNNER, status.try_into().unwrap(), body.as_bytes(), &credential)
    }

    #[test]
    fn each_reply_has_its_reason_and_fix() {
        for (status, body, reason, fix) in [
            (404, r#"{"message":"404 Runner Not Found"}"#, Reason::RunnerGone, "no longer"),
            (502, r#"{"message":"404 Runner Not Found"}"#, Reason::Unknown, "tried again"),
            (404, "404 Runner Not Found", Reason::Foreign, "baseURL"),
            (404, r#"{"message":"404 Not Found"}"#, Reason::Denied, "fine-grained"),
            (404, r#"{"message":"no route"}"#, Reason::Refused, "baseURL"),
            (403, r#"{"message":"403 Forbidden - No access granted"}"#, Reason::Denied, "Maintainer"),
            (403, r#"{"error":"insufficient_scope"}"#, Reason::InsufficientScope, "manage_runner"),
            (401, r#"{"error":"invalid_token"}"#, Reason::Refused, "expired"),
            (400, r#"{"message":{"tags_list":["is empty"]}}"#, Reason::Refused, "tags_list"),
            (408, r#"{"message":"timeout"}"#, Reason::Unknown, "tried again"),
        ] {
            let error = error(status, body);
            assert_eq!(error.reason(), reason, "{status} {body}");
            assert!(error.to_string().contains(fix), "{error}");
        }
    }

    #[test]
    fn text_is_one_short_line_without_the_credential() {
        let text = error(400, &format!(r#"{{"message":"got\nhunter2 {}"}}"#, "é".repeat(5000))).to_string();
        assert!(text.contains("got [redacted]") && text.chars().count() < 400, "{text}");
    }
}
