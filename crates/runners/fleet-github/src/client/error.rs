//! What a failed request means, and what to tell the user.

use longeron_core::ErrorClass;
use longeron_kube::internal::text::clip;
use serde_json::Value;

use super::retry::Failure;

/// The exceptions that callers tell apart. GitHub gives each inside a long .NET name, and not always with one status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exception {
    JobStillRunning,
    AgentExists,
    AgentNotFound,
    RunnerScaleSetSessionConflict,
    RunnerScaleSetNotFound,
}

/// A request that failed. Its text holds no token, and none of a successful reply.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Error {
    /// If there was a reply.
    pub(crate) status: Option<u16>,
    exception: Option<Exception>,
    pub(crate) class: ErrorClass,
    pub(super) failure: Failure,
    message: String,
}

impl Error {
    /// For a request that surely had no effect.
    pub(crate) fn unsent(message: impl Into<String>) -> Self {
        let (class, failure) = (ErrorClass::Rejected, Failure::Lasting);
        Self { status: None, exception: None, class, failure, message: message.into() }
    }

    pub(super) fn unknown(message: String) -> Self {
        Self { class: ErrorClass::Unknown, ..Self::unsent(message) }
    }

    /// Only a message in GitHub's own shape is shown, and `secret` is hidden in it.
    pub(super) fn from_reply(what: &str, status: u16, body: &[u8], secret: &str) -> Self {
        use Exception::*;
        let body: Value = serde_json::from_slice(body).unwrap_or_default();
        let type_name = body["typeName"].as_str().unwrap_or_default();
        let known =
            [JobStillRunning, AgentExists, AgentNotFound, RunnerScaleSetSessionConflict, RunnerScaleSetNotFound];
        let exception = known.into_iter().find(|it| type_name.contains(&format!("{it:?}Exception")));
        let said = body["message"].as_str().map(|said| said.replace(secret, "[hidden]").replace(char::is_control, " "));
        let said = said.map(|said| format!(" ({})", clip(&said, 300))).unwrap_or_default();
        let is_unknown = status >= 500 || (status == 408 && exception.is_none());
        let class = if is_unknown { ErrorClass::Unknown } else { ErrorClass::Rejected };
        let fix = match status {
            _ if is_unknown => ": this is tried again",
            _ if exception.is_some() => "",
            300..=399 => ": a redirect is never followed, so update spec.github.configUrl",
            401 => ": the credential is wrong, expired or revoked",
            403 | 404 => ": check spec.github.configUrl, and that the credential may manage runners there",
            407 => ": check spec.github.proxy.credentialsSecretRef",
            _ => "",
        };
        let message = format!("cannot {what}: the answer was {status}{said}{fix}");
        let failure = if status == 429 { Failure::Throttled } else { Failure::Status(status) };
        Self { status: Some(status), exception: exception.filter(|_| status < 500), class, failure, message }
    }

    pub(super) fn caused_by(self, failure: Failure) -> Self {
        Self { failure, ..self }
    }

    pub(crate) fn is(&self, exception: Exception) -> bool {
        self.exception == Some(exception)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_github_s_own_word_means_gone() {
        let gone = r#"{"typeName": "GitHub.Actions.RunnerScaleSetNotFoundException, GitHub", "message": "no hunter2"}"#;
        let error = |status, body: &str| Error::from_reply("read", status, body.as_bytes(), "hunter2");
        assert!(
            error(404, gone).is(Exception::RunnerScaleSetNotFound) && !error(404, gone).to_string().contains("hunter2")
        );
        assert!([error(404, "Not Found"), error(404, "{}"), error(502, gone)].iter().all(|it| it.exception.is_none()));
    }
}
