//! A scale set's message session.

use std::time::Duration;

use reqwest::{Method, RequestBuilder, header};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::{API_VERSION, Client, Error, Reply, Result, joined, service_url, sets::SETS};

/// GitHub ends a poll after about 50 seconds.
const POLL_TIMEOUT: Duration = Duration::from_secs(90);

pub(crate) struct Session {
    pub(crate) id: String,
    /// As they were when it was opened or refreshed.
    pub(crate) statistics: Statistics,
    set: u64,
    queue: Url,
    token: SecretString,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Statistics {
    /// Waiting and running.
    pub(crate) total_assigned_jobs: usize,
    #[serde(default)]
    pub(crate) total_running_jobs: usize,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Message {
    pub(crate) message_id: i64,
    pub(crate) message_type: String,
    pub(crate) statistics: Option<Statistics>,
    /// A JSON array, as text.
    pub(crate) body: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Opened {
    session_id: String,
    message_queue_url: Option<String>,
    message_queue_access_token: Option<String>,
    statistics: Option<Statistics>,
}

impl Client {
    pub(crate) async fn open_session(&self, set: u64, owner: &str) -> Result<Session> {
        let (path, body) = (format!("{SETS}/{set}/sessions"), json!({"ownerName": owner}));
        let reply = self.call("open the message session", Method::POST, &path, &[], Some(&body)).await?;
        let session = self.session(set, &reply);
        if let (Err(_), Ok(Opened { session_id, .. })) = (&session, reply.json()) {
            // GitHub has been known to open one that has no queue. Left open, it would shut the next one out.
            self.close_session(set, &session_id).await?;
        }
        session
    }

    /// One that is already closed is no error.
    pub(crate) async fn close_session(&self, set: u64, id: &str) -> Result<()> {
        match self.call("close the message session", Method::DELETE, &path(set, id)?, &[], None).await {
            Err(error) if error.status != Some(404) => Err(error),
            _ => Ok(()),
        }
    }

    /// Waits for the message after `last`. `None` if none came for a while.
    pub(crate) async fn poll(&self, session: &mut Session, last: i64, capacity: usize) -> Result<Option<Message>> {
        let request = |session: &Session| {
            let mut url = session.queue.clone();
            if last > 0 {
                url.query_pairs_mut().append_pair("lastMessageId", &last.to_string());
            }
            let request = self.http.get(url).timeout(POLL_TIMEOUT).header("x-scalesetmaxcapacity", capacity);
            request.header(header::ACCEPT, format!("application/json; api-version={API_VERSION}"))
        };
        let reply = self.with_queue_token("poll for jobs", session, request).await?;
        if reply.status == 202 { Ok(None) } else { reply.json().map(Some) }
    }

    pub(crate) async fn acquire(&self, session: &mut Session, requests: &[i64]) -> Result<()> {
        let url = service_url(&self.admin().await?.url, &format!("{SETS}/{}/acquirejobs", session.set), &[]);
        self.with_queue_token("acquire jobs", session, |_| self.http.post(url.clone()).json(requests)).await.map(drop)
    }

    pub(crate) async fn acknowledge(&self, session: &mut Session, message: i64) -> Result<()> {
        let request = |session: &Session| self.http.delete(joined(&session.queue, &message.to_string()));
        self.with_queue_token("acknowledge a message", session, request).await.map(drop)
    }

    /// A 401 means that the token has run out, so the session is refreshed and the request sent once more.
    async fn with_queue_token(
        &self,
        what: &'static str,
        session: &mut Session,
        request: impl Fn(&Session) -> RequestBuilder,
    ) -> Result<Reply> {
        match self.send(what, request(session), "Bearer", session.token.expose_secret()).await {
            Err(error) if error.status == Some(401) => {
                let reply = self
                    .call("refresh the message session", Method::PATCH, &path(session.set, &session.id)?, &[], None)
                    .await?;
                *session = self.session(session.set, &reply)?;
                self.send(what, request(session), "Bearer", session.token.expose_secret()).await
            }
            result => result,
        }
    }

    fn session(&self, set: u64, reply: &Reply) -> Result<Session> {
        let opened: Opened = reply.json()?;
        match (
            opened.message_queue_url.and_then(|url| self.trusted(&url)),
            opened.message_queue_access_token,
            opened.statistics,
        ) {
            (Some(queue), Some(token), Some(statistics)) => {
                Ok(Session { id: opened.session_id, statistics, set, queue, token: token.into() })
            }
            _ => Err(reply.unexpected()),
        }
    }
}

fn path(set: u64, session: &str) -> Result<String> {
    let is_id = !session.is_empty() && session.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    is_id
        .then(|| format!("{SETS}/{set}/sessions/{session}"))
        .ok_or_else(|| Error::unsent("the session's ID is not one"))
}
