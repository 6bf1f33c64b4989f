//! Who the credential is, which GitLab it talks to, and which groups and projects are known to be going.

use std::{
    collections::{HashSet, VecDeque},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde::{Deserialize, de::IgnoredAny};

use crate::{Client, Error, Owner, Reason, model::Identified, route::Route};

/// How long the server's version is remembered.
const VERSION_AGE: Duration = Duration::from_secs(600);
const MAX_DEPARTED: usize = 4096;

/// A major and a minor version.
type Release = (u32, u32);

/// What one client remembers.
#[derive(Debug, Default)]
pub(crate) struct Standing {
    version: tokio::sync::Mutex<Option<(Instant, Option<Release>)>>,
    user_id: tokio::sync::OnceCell<u64>,
    departed: Mutex<VecDeque<Owner>>,
    assumed_deleted: Mutex<HashSet<Owner>>,
}

#[derive(Deserialize)]
struct Metadata {
    version: String,
}

impl Client {
    /// The ID of the credential's user.
    pub async fn user_id(&self) -> Result<u64, Error> {
        let fetch =
            async || Ok(self.transport.send(self.transport.get(Route::USER, "user")).await?.json::<Identified>()?.id);
        self.standing.user_id.get_or_try_init(fetch).await.copied()
    }

    /// Whether the credential acts as an administrator, from whom no group or project is hidden.
    ///
    /// `is_admin` of the user does not show that: with Admin Mode on, the token needs the scope `admin_mode` too.
    pub async fn acts_as_administrator(&self) -> Result<bool, Error> {
        let mut request = self.transport.get(Route::ALL_RUNNERS, "runners/all");
        request.url.set_query(Some("per_page=1"));
        match self.transport.send(request).await {
            Ok(reply) => reply.json::<Vec<IgnoredAny>>().map(|_| true),
            Err(error) if matches!(error.reason(), Reason::Denied | Reason::InsufficientScope) => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// The credential's scopes. `None` if GitLab does not tell this kind of credential.
    pub async fn scopes(&self) -> Result<Option<Vec<String>>, Error> {
        #[derive(Deserialize)]
        struct Token {
            scopes: Vec<String>,
        }
        match self.transport.send(self.transport.get(Route::OWN_TOKEN, "personal_access_tokens/self")).await {
            // An OAuth token gets a 400, and a fine-grained token without the permission gets a 403.
            Err(error) if error.has_status(400) || error.has_status(403) => Ok(None),
            reply => Ok(Some(reply?.json::<Token>()?.scopes)),
        }
    }

    /// GitLab's major and minor version. `None` if it does not tell this credential.
    pub async fn version(&self) -> Result<Option<(u32, u32)>, Error> {
        let mut known = self.standing.version.lock().await;
        if let Some((_, version)) = known.filter(|(at, _)| at.elapsed() < VERSION_AGE) {
            return Ok(version);
        }
        let version = match self.transport.send(self.transport.get(Route::VERSION, "version")).await {
            Err(error) if error.reason() == Reason::InsufficientScope => None,
            reply => {
                let reply = reply?;
                Some(release(&reply.json::<Metadata>()?.version).ok_or_else(|| reply.unexpected("holds no version"))?)
            }
        };
        Ok(known.insert((Instant::now(), version)).1)
    }

    /// Remembers whether GitLab has accepted the deletion of `owner`. A restore from the bin takes that back.
    pub fn note_departure(&self, owner: Owner, is_departing: bool) {
        let mut departed = self.standing.departed.lock();
        departed.retain(|known| *known != owner);
        if is_departing {
            departed.push_front(owner);
            departed.truncate(MAX_DEPARTED);
        }
    }

    /// Remembers that a prediction has `owner` deleted. Only a process that changes nothing may call this.
    pub fn assume_deleted(&self, owner: Owner) {
        self.standing.assumed_deleted.lock().insert(owner);
    }

    /// Whether `owner` is [assumed](Self::assume_deleted) to be deleted.
    pub fn is_assumed_deleted(&self, owner: Owner) -> bool {
        self.standing.assumed_deleted.lock().contains(&owner)
    }

    /// Whether this client has [noted](Self::note_departure) that `owner` is being deleted.
    pub fn has_departed(&self, owner: Owner) -> bool {
        self.standing.departed.lock().contains(&owner)
    }
}

/// Reads a version such as `18.3.0-ee`.
fn release(version: &str) -> Option<Release> {
    let mut numbers = version.split(['.', '-']).map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}
