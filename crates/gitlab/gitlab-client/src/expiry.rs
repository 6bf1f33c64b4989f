//! When the credential itself expires.

use chrono::{NaiveDate, NaiveTime};
use longeron_core::Time;
use serde::Deserialize;
use tokio::{
    sync::Mutex,
    time::{Duration, Instant},
};

use crate::{Client, Error, Reason, route::Route};

/// How long an answer is kept, even if it is an error.
const KEPT_FOR: Duration = Duration::from_hours(24);

/// GitLab's last answer about one credential. It is locked during the request, so that callers share one.
#[derive(Debug, Default)]
pub(crate) struct Expiry(Mutex<Option<Answer>>);

#[derive(Debug)]
struct Answer {
    at: Instant,
    outcome: Result<Option<Time>, Error>,
}

#[derive(Deserialize)]
struct AccessToken {
    expires_at: Option<NaiveDate>,
}

impl Answer {
    fn is_fresh(&self) -> bool {
        self.at.elapsed() < KEPT_FOR
    }
}

impl Expiry {
    /// Whether GitLab is being asked, or was asked less than a day ago.
    pub(crate) fn is_fresh(&self) -> bool {
        self.0.try_lock().map_or(true, |answer| answer.as_ref().is_some_and(Answer::is_fresh))
    }
}

impl Client {
    /// When the credential stops working. `None` if it never does, or GitLab does not tell this kind of credential.
    ///
    /// GitLab gets at most one request a day for each credential, however many clients use it.
    pub async fn credential_expiry(&self) -> Result<Option<Time>, Error> {
        let mut last = self.account.expiry.0.lock().await;
        if let Some(answer) = last.as_ref().filter(|answer| answer.is_fresh()) {
            return answer.outcome.clone();
        }
        let outcome = match self.send(self.get(Route::OWN_TOKEN, "personal_access_tokens/self")).await {
            // A token stops working at the start of its expiry date, in UTC.
            Ok(reply) => {
                reply.json().map(|token: AccessToken| Some(token.expires_at?.and_time(NaiveTime::MIN).and_utc()))
            }
            Err(error) => match error.reason() {
                Reason::NotSent | Reason::Throttled(_) => return Err(error),
                Reason::Unknown | Reason::Foreign => Err(error),
                // An OAuth token gets a 400, and a fine-grained one without the permission a 403.
                _ => Ok(None),
            },
        };
        last.insert(Answer { at: Instant::now(), outcome }).outcome.clone()
    }
}
