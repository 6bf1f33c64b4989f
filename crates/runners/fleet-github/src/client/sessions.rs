//! A scale set's message session.

use std::time::Duration;

use reqwest::{Method, RequestBuilder, header};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::{API_VERSION, Client, Error, Repeat, Reply, Result, joined, service_url, sets::SETS};

/// GitHub ends a poll after about 50 seconds.
const POLL_TIMEOUT: Duration = Duration::from_secs(90);

pub(crate) struct Session {
    pub(crate) id: String,
    /// As they were when it was opened or refreshed.
    pub(crate) statistics: Statistics,
    client: Client,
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

impl Session {
    pub(crate) async fn open(client: &Client, set: u64, owner: &str) -> Result<Session> {
        let (path, body) = (format!("{SETS}/{set}/sessions"), json!({"ownerName": owner}));
        let reply = client.call("open the message session", Method::POST, &path, &[], Some(&body)).await?;
        let session = Self::from_reply(client, set, &reply);
        if let (Err(_), Ok(Opened { session_id, .. })) = (&session, reply.json()) {
            // GitHub has been known to open a session that has no queue. Left open, it would block the next one.
            Self::close(client, set, &session_id).await?;
        }
        session
    }

    /// Closes a session. One that is already closed is no error.
    pub(crate) async fn close(client: &Client, set: u64, id: &str) -> Result<()> {
        match client.call("close the message session", Method::DELETE, &path(set, id)?, &[], None).await {
            Err(error) if error.status != Some(404) => Err(error),
            _ => Ok(()),
        }
    }

    /// Waits for the message after `last`. `None` if none came for a while.
    pub(crate) async fn poll(&mut self, last: i64, capacity: usize) -> Result<Option<Message>> {
        let request = |session: &Session| {
            let mut url = session.queue.clone();
            if last > 0 {
                url.query_pairs_mut().append_pair("lastMessageId", &last.to_string());
            }
            let request = session.client.http.get(url).timeout(POLL_TIMEOUT).header("x-scalesetmaxcapacity", capacity);
            request.header(header::ACCEPT, format!("application/json; api-version={API_VERSION}"))
        };
        let reply = self.with_queue_token("poll for jobs", request).await?;
        if reply.status == 202 { Ok(None) } else { reply.json().map(Some) }
    }

    pub(crate) async fn acquire(&mut self, requests: &[i64]) -> Result<()> {
        let url = service_url(&self.client.admin().await?.url, &format!("{SETS}/{}/acquirejobs", self.set), &[]);
        let request = |session: &Session| session.client.http.post(url.clone()).json(requests);
        self.with_queue_token("acquire jobs", request).await.map(drop)
    }

    pub(crate) async fn acknowledge(&mut self, message: i64) -> Result<()> {
        let request = |session: &Session| session.client.http.delete(joined(&session.queue, &message.to_string()));
        self.with_queue_token("acknowledge a message", request).await.map(drop)
    }

    /// A 401 means that the token has run out, so the session is refreshed and the request sent once more.
    ///
    /// These requests are safe to repeat: a message is delivered until it is acknowledged, and a job is acquired once.
    async fn with_queue_token(
        &mut self,
        what: &'static str,
        request: impl Fn(&Session) -> RequestBuilder,
    ) -> Result<Reply> {
        match self.client.send(Repeat::Safe, what, request(self), "Bearer", self.token.expose_secret()).await {
            Err(error) if error.status == Some(401) => {
                let path = path(self.set, &self.id)?;
                let reply = self.client.call("refresh the message session", Method::PATCH, &path, &[], None).await?;
                *self = Self::from_reply(&self.client, self.set, &reply)?;
                self.client.send(Repeat::Safe, what, request(self), "Bearer", self.token.expose_secret()).await
            }
            result => result,
        }
    }

    fn from_reply(client: &Client, set: u64, reply: &Reply) -> Result<Session> {
        let Opened { session_id: id, message_queue_url, message_queue_access_token, statistics } = reply.json()?;
        let queue = message_queue_url.and_then(|url| client.trusted(&url)).zip(message_queue_access_token);
        let ((queue, token), statistics) = queue.zip(statistics).ok_or_else(|| reply.unexpected())?;
        Ok(Session { id, statistics, client: client.clone(), set, queue, token: token.into() })
    }
}

fn path(set: u64, session: &str) -> Result<String> {
    let is_id = !session.is_empty() && session.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    let path = format!("{SETS}/{set}/sessions/{session}");
    if is_id { Ok(path) } else { Err(Error::unsent("the session's ID is not one")) }
}
