//! What a failed request means, and what to tell the user.

use std::fmt;

use http::StatusCode;
use longeron_core::{ErrorClass, Time};
use serde_json::Value;
use url::Url;

use crate::{
    Credential, Server,
    route::{Route, Subject},
};

/// Outside text is cut to this many characters, so that a message fits in an Event.
const MAX_QUOTE: usize = 300;

const ROLES: &str = "the credential's user must be Maintainer for a project's runners, Owner for a group's, and an \
                     administrator for the instance's";

const TEAM_ROLES: &str = "the credential's user must be Maintainer to change a project, Owner to delete one or to \
                          change a group, and an administrator for the instance's variables";

/// A request that failed. Its text is for users, and holds neither the credential nor any of a successful reply.
///
/// It is not a [`std::error::Error`], so that `?` cannot turn it into an [`anyhow::Error`] without its class.
#[derive(Clone)]
pub struct Error {
    reason: Reason,
    message: String,
    /// The status of the reply, if it was an error of GitLab's own.
    status: Option<StatusCode>,
    /// Where a redirect led.
    location: Option<Box<Url>>,
}

/// Why a request failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// GitLab says that there is no such runner. A lagging database replica says the same of a new one.
    RunnerGone,
    /// The runner is missing or hidden. GitLab does not tell a fine-grained token which.
    RunnerNotShown,
    /// GitLab has no record of the agent.
    ManagerGone,
    /// GitLab shows the project or group, and says that it has no such member, variable, token or share.
    ItemGone,
    /// GitLab says that the project or group is missing or hidden.
    OwnerNotFound,
    /// The credential's user lacks the role.
    Denied,
    /// The credential is good, but lacks a scope or a fine-grained permission.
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
        Self { reason, message: message.into(), status: None, location: None }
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

    pub(crate) fn over_configured_limit(until: Time) -> Self {
        Self::new(Reason::Throttled(until), "waiting for a turn under the provider config's maxRequestsPerMinute")
    }

    /// For a request that could not be put together.
    pub(crate) fn build_failed(why: impl fmt::Display) -> Self {
        Self::new(Reason::NotSent, format!("cannot build the request: {why}"))
    }

    /// Explains a 4xx or 5xx reply to `request`.
    pub(crate) fn from_reply(
        request: &str,
        route: Route,
        status: StatusCode,
        body: &[u8],
        (server, credential): (&Server, &Credential),
    ) -> Self {
        let body = ErrorBody::parse(body);
        let (reason, fix) = classify(status.as_u16(), body.as_ref(), route, server);
        let own_status = body.is_some().then_some(status);
        let message = body.map(|body| format!(" ({})", quote(&body.to_string(), credential))).unwrap_or_default();
        let message = format!("{request} was answered with {}{message}: {fix}", status.as_u16());
        Self { status: own_status, ..Self::new(reason, message) }
    }

    /// Whether GitLab itself answered with this status.
    pub fn has_status(&self, status: u16) -> bool {
        self.status.is_some_and(|own| own == status)
    }

    /// Whether GitLab's reply holds this text.
    pub fn mentions(&self, text: &str) -> bool {
        self.status.is_some() && self.message.contains(text)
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
            Reason::RunnerNotShown => ErrorClass::Hidden,
            Reason::Foreign
            | Reason::RunnerGone
            | Reason::ManagerGone
            | Reason::ItemGone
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

/// An error in one of GitLab's shapes. Any other body is never shown, since it could hold anything.
enum ErrorBody {
    /// Under `message`: from the code of an endpoint, which has looked for what the request names.
    Message(String),
    /// Under `error`: from the router, the token check or the parameter check, before anything was looked for.
    Error { code: String, description: Option<String> },
}

impl ErrorBody {
    fn parse(body: &[u8]) -> Option<Self> {
        let body: Value = serde_json::from_slice(body).ok()?;
        let text = |pointer| match body.pointer(pointer)? {
            Value::String(text) => Some(text.clone()),
            by_field @ Value::Object(_) => Some(by_field.to_string()),
            _ => None,
        };
        text("/message").map(Self::Message).or_else(|| {
            let code = text("/error").or_else(|| text("/errors/0/message"))?;
            Some(Self::Error { code, description: text("/error_description") })
        })
    }
}

impl fmt::Display for ErrorBody {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Message(text) | Self::Error { code: text, description: None } => f.write_str(text),
            Self::Error { code, description: Some(description) } => write!(f, "{code}: {description}"),
        }
    }
}

/// The reason for an error reply, and what the user can do about it.
fn classify(status: u16, body: Option<&ErrorBody>, route: Route, server: &Server) -> (Reason, String) {
    let (reason, fix) = match (status, body) {
        (408 | 499.., _) => (Reason::Unknown, "GitLab or a proxy before it is in trouble; this is tried again"),
        (407, _) => (Reason::Foreign, "the proxy wants a user and password; check proxy.credentialsSecretRef"),
        (_, None) => (Reason::Foreign, "the reply is not from GitLab's API; check baseURL, and any proxy on the way"),
        (401, Some(ErrorBody::Message(_))) if route.template.contains("/access_tokens") => (
            Reason::Refused,
            "the credential's user must be Maintainer of the project or Owner of the group, and the credential must \
             not be wrong, expired or revoked",
        ),
        (401, _) => (
            Reason::Refused,
            "the credential is wrong, expired or revoked; replace it, and check baseURL and credentials.method",
        ),
        (403, Some(ErrorBody::Error { code, .. })) if code == "insufficient_scope" => {
            return (Reason::InsufficientScope, scope_advice(route, server));
        }
        (403, Some(ErrorBody::Error { code, .. })) if code == "insufficient_granular_scope" => {
            (Reason::InsufficientScope, "use a fine-grained token that has the permission named here")
        }
        (403, Some(ErrorBody::Message(message))) if message.contains("more than one project") => {
            (Reason::Refused, "disable the runner in the other projects first, or use an administrator's credential")
        }
        (403, Some(ErrorBody::Message(message))) if message.starts_with("403 Forbidden") => {
            (Reason::Denied, if route.is_for_team { TEAM_ROLES } else { ROLES })
        }
        (404, Some(ErrorBody::Message(message))) => not_found(message, route.subject),
        (404, Some(ErrorBody::Error { .. })) => {
            (Reason::Refused, "the server has no such route; check baseURL, and that GitLab is 17.1 or later")
        }
        (400, Some(ErrorBody::Message(message))) if message.contains("Missing/invalid") => (
            Reason::OwnerNotFound,
            "the project or group was deleted or never existed; name another in spec.forProvider",
        ),
        (400, _) => (Reason::Refused, "check spec.forProvider"),
        _ if route.is_for_team => (Reason::Refused, "check spec.forProvider, and the settings and limits in GitLab"),
        _ => (Reason::Refused, "check the runner and its limits in GitLab"),
    };
    (reason, fix.into())
}

/// What a 404 from an endpoint means. Letter case matters.
///
/// `404 Not found` is GitLab's reply to any failed database lookup, and is how versions before about 19.3 report a
/// missing runner or manager. `404 Not Found` comes from the check of a fine-grained token, and also means "hidden".
fn not_found(message: &str, subject: Subject) -> (Reason, &'static str) {
    match (subject, message) {
        (Subject::Runner, "404 Runner Not Found" | "404 Not found") => (Reason::RunnerGone, "it has no such runner"),
        (Subject::Runner, "404 Not Found") => (
            Reason::RunnerNotShown,
            "the runner is either deleted or hidden from the credential, and GitLab does not tell a fine-grained token \
             which",
        ),
        (Subject::Manager, _) if message == "404 Not found" || message.contains("Runner manager") => {
            (Reason::ManagerGone, "it has no such agent")
        }
        (_, "404 Project Not Found" | "404 Group Not Found" | "404 Namespace Not Found")
        | (Subject::Owner | Subject::Item, "404 Not Found") => {
            (Reason::OwnerNotFound, "check the ID, and that the credential's user is a member")
        }
        (Subject::Item, _) if names_item(message) => (Reason::ItemGone, "it has no such thing"),
        (_, "404 User Not Found") => (Reason::Refused, "check the user in spec.forProvider"),
        _ => (Reason::Refused, "check baseURL, and any proxy on the way"),
    }
}

/// Whether a 404 is one of those that GitLab's versions give for a missing member, variable, token or share.
fn names_item(message: &str) -> bool {
    let nouns = ["variable not found", "access token", "member not found", "group link not found"];
    message == "404 Not found" || nouns.iter().any(|noun| message.to_lowercase().contains(noun))
}

fn scope_advice(route: Route, server: &Server) -> String {
    if route.is_for_team {
        return "give the credential the scope api".into();
    }
    // GitLab grants `manage_runner` only to paths that begin with /api/v4/runners/.
    if route.scope == "manage_runner" && server.root() != "/" {
        "give the credential the scope api, the only one that manages runners on a GitLab under a sub-path".into()
    } else {
        format!("give the credential the scope {} or api", route.scope)
    }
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

    const ITEM: Route = Route::team("/groups/:id/variables/:item", Subject::Item);

    fn error_at(server: &str, route: Route, status: u16, body: &str) -> Error {
        let (server, credential) = (Server::parse(server).unwrap(), Credential::new(TokenKind::Personal, "hunter2"));
        Error::from_reply("GET", route, status.try_into().unwrap(), body.as_bytes(), (&server, &credential.unwrap()))
    }

    fn error(status: u16, body: &str) -> Error {
        error_at("https://a.test", Route::RUNNER, status, body)
    }

    #[test]
    fn a_404_is_about_what_its_route_names() {
        for (route, message, reason) in [
            (Route::MANAGERS, "404 Not found", Reason::RunnerGone),
            (Route::UNREGISTER, "404 Not found", Reason::ManagerGone),
            (Route::UNREGISTER, "404 Runner manager not found Not Found", Reason::ManagerGone),
            (Route::PROJECT_RUNNERS, "404 Not Found", Reason::OwnerNotFound),
            (Route::CREATE, "404 Not Found", Reason::OwnerNotFound),
            (Route::PROJECT_RUNNERS, "404 Not found", Reason::Refused),
            (Route::USER, "404 Runner Not Found", Reason::Refused),
            (ITEM, "404 Not found", Reason::ItemGone),
            (ITEM, "404 GroupVariable Not Found", Reason::ItemGone),
            (ITEM, "404 project Access Token Not Found", Reason::ItemGone),
            (ITEM, "404 Could not find group access token with token_id: 5 Not Found", Reason::ItemGone),
            (ITEM, "404 Not Found", Reason::OwnerNotFound),
            (ITEM, "404 Group Not Found", Reason::OwnerNotFound),
            (ITEM, "no route", Reason::Refused),
        ] {
            let error = error_at("https://a.test", route, 404, &format!(r#"{{"message":"{message}"}}"#));
            assert_eq!(error.reason(), reason, "{} {message}", route.template);
        }
    }

    #[test]
    fn under_a_sub_path_only_the_scope_api_is_advised() {
        let advice = error_at("https://a.test/git", Route::RESET, 403, r#"{"error":"insufficient_scope"}"#).to_string();
        assert!(advice.contains("the scope api") && !advice.contains("manage_runner"), "{advice}");
    }

    #[test]
    fn each_reply_has_its_reason_and_fix() {
        for (status, body, reason, fix) in [
            (404, r#"{"message":"404 Runner Not Found"}"#, Reason::RunnerGone, "no such runner"),
            (404, r#"{"message":"404 Not found"}"#, Reason::RunnerGone, "no such runner"),
            (404, r#"{"error":"404 Not Found"}"#, Reason::Refused, "no such route"),
            (404, r#"{"error":"404 Not found"}"#, Reason::Refused, "no such route"),
            (404, r#"{"error":"404 Runner Not Found"}"#, Reason::Refused, "no such route"),
            (
                403,
                r#"{"error":"insufficient_granular_scope","error_description":"[Runner: Read]"}"#,
                Reason::InsufficientScope,
                "[Runner: Read]",
            ),
            (502, r#"{"message":"404 Runner Not Found"}"#, Reason::Unknown, "tried again"),
            (404, "404 Runner Not Found", Reason::Foreign, "baseURL"),
            (404, r#"{"message":"404 Not Found"}"#, Reason::RunnerNotShown, "fine-grained"),
            (404, r#"{"message":"no route"}"#, Reason::Refused, "baseURL"),
            (403, r#"{"message":"403 Forbidden - No access granted"}"#, Reason::Denied, "Maintainer"),
            (403, r#"{"error":"insufficient_scope"}"#, Reason::InsufficientScope, "manage_runner"),
            (401, r#"{"error":"invalid_token"}"#, Reason::Refused, "expired"),
            (400, r#"{"message":{"tags_list":["is empty"]}}"#, Reason::Refused, "tags_list"),
            (400, r#"{"message":"400 Bad request - Missing/invalid project"}"#, Reason::OwnerNotFound, "deleted"),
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
