//! The calls that the connectors and fleets make.

use std::{collections::HashMap, sync::Arc, time::Duration};

use chrono::{NaiveDate, NaiveTime, Utc};
use gitlab::api::{runners, users::CurrentUser};
use http::{Method, StatusCode};
use longeron_core::Time;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;

use crate::{
    AccountId, BatchedRunner, Error, Manager, Owner, OwnerPath, PathKind, Reason, Runner, RunnerList, RunnerMetadata,
    Server, Settings, Since, Summary, Token, batch, endpoints, graphql, listing,
    lookup::OwnerCache,
    model::Identified,
    route::Route,
    standing::Standing,
    transport::{Reply, Request, Transport},
};

/// One credential's connection to one GitLab server. Build it with [`Clients`](crate::Clients).
#[derive(Clone, Debug)]
pub struct Client {
    pub(crate) transport: Transport,
    /// The result of the last credential check that was not throttled.
    last_check: Arc<Mutex<Option<Result<(), Error>>>>,
    owners: Arc<OwnerCache>,
    pub(crate) standing: Arc<Standing>,
}

#[derive(Deserialize)]
struct AccessToken {
    expires_at: Option<NaiveDate>,
}

#[derive(Deserialize)]
struct Issued {
    token: String,
    token_expires_at: Option<Time>,
}

impl Client {
    pub(crate) fn new(transport: Transport) -> Self {
        Self { transport, last_check: Arc::default(), owners: Arc::default(), standing: Arc::default() }
    }

    /// The same client, but its requests wait for the rate limit and do not fail on it. Use it for long listings.
    #[must_use]
    pub fn patient(&self) -> Self {
        Self { transport: Transport { is_patient: true, ..self.transport.clone() }, ..self.clone() }
    }

    /// The server's address.
    pub fn server(&self) -> &Server {
        &self.transport.server
    }

    /// Equal for clients that have the same server and credential, and so see the same things.
    pub fn account(&self) -> AccountId {
        self.transport.account.id
    }

    /// What the server's clock shows now, going by its last reply. `None` before the first one.
    pub fn server_time(&self) -> Option<Time> {
        self.transport.account.skew().map(|skew| skew.to_server(Utc::now()))
    }

    /// What this machine's clock shows when the server's shows `time`.
    pub fn to_local_time(&self, time: Time) -> Time {
        self.transport.account.skew().map_or(time, |skew| skew.to_local(time))
    }

    /// Tests that GitLab knows the credential.
    pub async fn check(&self) -> Result<(), Error> {
        let endpoint = CurrentUser::builder().build().map_err(Error::build_failed)?;
        let request = self.transport.request(Route::USER, &endpoint)?;
        match self.transport.send(request).await {
            Ok(reply) => reply.json::<Identified>().map(drop),
            // A token with only the runner scopes may not read its user, but GitLab had to know it to say so.
            Err(error) if error.reason() == Reason::InsufficientScope => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Like [`check`](Self::check), but returns the previous result, if any, while the credential is throttled.
    pub async fn check_or_last_result(&self) -> Result<(), Error> {
        match self.check().await {
            Err(error) if matches!(error.reason(), Reason::Throttled(_)) => {
                self.last_check.lock().clone().unwrap_or(Err(error))
            }
            outcome => self.last_check.lock().insert(outcome).clone(),
        }
    }

    /// Creates a runner, and returns its ID and token. A repeat would create another.
    pub async fn create_runner(&self, owner: Owner, settings: &Settings) -> Result<(u64, Token), Error> {
        let request = self.transport.request(Route::CREATE, &endpoints::create(owner, settings)?)?;
        let reply = self.transport.send(request).await?;
        Ok((reply.json::<Identified>()?.id, token(&reply)?))
    }

    /// Reads a runner. `None` only if GitLab itself says that there is no such runner.
    pub async fn runner(&self, id: u64) -> Result<Option<Runner>, Error> {
        self.details(Route::RUNNER, id).await
    }

    /// Like [`runner`](Self::runner), at the priority of a periodic poll, which leaves capacity for writes.
    pub async fn poll_runner(&self, id: u64) -> Result<Option<Runner>, Error> {
        self.details(Route::POLL, id).await
    }

    async fn details(&self, route: Route, id: u64) -> Result<Option<Runner>, Error> {
        let endpoint = runners::Runner::builder().runner(id).build().map_err(Error::build_failed)?;
        let reply = match self.transport.send(self.transport.request(route, &endpoint)?).await {
            Err(error) if error.reason() == Reason::RunnerGone => return Ok(None),
            outcome => outcome?,
        };
        let mut runner: Runner = reply.json()?;
        if runner.id != id {
            return Err(reply.unexpected("is about another runner"));
        }
        runner.token_expires_at = runner.token_expires_at.map(|time| reply.skew.to_local(time));
        Ok(Some(runner))
    }

    /// Changes the settings given, of which there must be at least one.
    pub async fn update_runner(&self, id: u64, settings: &Settings) -> Result<(), Error> {
        let request = self.transport.request(Route::RUNNER, &endpoints::edit(id, settings)?)?;
        // Decoded so that a proxy's sign-in page does not pass for success.
        self.transport.send(request).await?.json::<Identified>().map(drop)
    }

    /// Deletes a runner. Only GitLab's own 204 is success: a runner that it does not find is an error.
    pub async fn delete_runner(&self, id: u64) -> Result<(), Error> {
        let endpoint = runners::DeleteRunner::builder().runner(id).build().map_err(Error::build_failed)?;
        let reply = self.transport.send(self.transport.request(Route::RUNNER, &endpoint)?).await?;
        match reply.status {
            StatusCode::NO_CONTENT => Ok(()),
            status => Err(reply.unexpected(&format!("has the status {}, not 204", status.as_u16()))),
        }
    }

    /// Replaces a runner's token. The old one stops working at once, even if the reply is lost.
    pub async fn reset_token(&self, id: u64) -> Result<Token, Error> {
        let endpoint =
            runners::ResetRunnerAuthenticationToken::builder().runner(id).build().map_err(Error::build_failed)?;
        let request = self.transport.request(Route::RESET, &endpoint)?;
        token(&self.transport.send(request).await?)
    }

    /// Lists a runner's managers, which are the agents that have used its token.
    pub async fn managers(&self, runner: u64) -> Result<Vec<Manager>, Error> {
        self.transport.send(self.transport.get(Route::MANAGERS, &format!("runners/{runner}/managers"))).await?.json()
    }

    /// Deletes the record of one agent, and keeps the runner. This client's credential must be the runner's token.
    ///
    /// A record that is not there is no error. A token that no longer works gives [`Reason::Denied`].
    pub async fn unregister_manager(&self, system_id: &str) -> Result<(), Error> {
        let (authorization, token) = self.transport.credential.as_runner_token();
        let body = Some(("application/json", json!({"token": token, "system_id": system_id}).to_string().into()));
        let request = self.transport.get(Route::UNREGISTER, "runners/managers");
        match self.transport.send(Request { method: Method::DELETE, authorization, body, ..request }).await {
            Err(error) if error.reason() != Reason::ManagerGone => Err(error),
            _ => Ok(()),
        }
    }

    /// When the credential stops working. `None` if it never does, or GitLab does not tell this kind of credential.
    ///
    /// GitLab gets at most one request a day for each credential, however many clients use it.
    pub async fn credential_expiry(&self) -> Result<Option<Time>, Error> {
        let fetch = async {
            let request = self.transport.get(Route::OWN_TOKEN, "personal_access_tokens/self");
            let token: AccessToken = self.transport.send(request).await?.json()?;
            // A token stops working at the start of its expiry date, in UTC.
            Ok(token.expires_at.map(|date| date.and_time(NaiveTime::MIN).and_utc()))
        };
        self.transport.account.expiry.get_or_fetch(fetch).await
    }

    /// The owner at `path`, or the project that left it if GitLab still redirects from there.
    ///
    /// A cached result is used if it is younger than both `max_age` and ten minutes.
    pub async fn owner_at(&self, path: &OwnerPath, max_age: Duration) -> Result<Owner, Error> {
        Ok(self.owners.get(&self.transport, (path.kind(), path.escaped()), max_age).await?.owner)
    }

    /// Succeeds if GitLab shows `owner` to this credential. Results are cached as for [`owner_at`](Self::owner_at).
    pub async fn check_owner(&self, owner: Owner, max_age: Duration) -> Result<(), Error> {
        self.path_of(owner, max_age).await.map(drop)
    }

    /// Where `owner` is now. The instance has no path. Results are cached as for [`owner_at`](Self::owner_at).
    pub async fn path_of(&self, owner: Owner, max_age: Duration) -> Result<Option<String>, Error> {
        let name = match owner {
            Owner::Instance => return Ok(None),
            Owner::Group(id) => (PathKind::Group, id.to_string()),
            Owner::Project(id) => (PathKind::Project, id.to_string()),
        };
        Ok(self.owners.get(&self.transport, name, max_age).await?.path)
    }

    /// The runners of the owner's type that are available to it and may have been made since `since`, in ID order.
    ///
    /// They include the runners of a group's ancestors, and those that other projects share with a project. Every
    /// runner that exists throughout the call is considered, or else the call fails.
    pub async fn runners_since(&self, owner: Owner, since: Since) -> Result<Vec<Summary>, Error> {
        listing::runners_since(&self.transport, owner, since).await
    }

    /// Reads the fields of a runner that only GraphQL has. `None` after any failure, and if the runner is not shown.
    pub async fn runner_metadata(&self, id: u64) -> Option<RunnerMetadata> {
        graphql::runner_metadata(&self.transport, id).await
    }

    /// Whether GraphQL has lately refused this credential, as opposed to failing for a moment.
    pub fn lacks_graphql(&self) -> bool {
        !self.transport.account.may_try_graphql(Utc::now() + graphql::BACKOFF_AFTER_FAILURE)
    }

    /// Reads many runners of projects, of groups or, with no `kind`, of the instance, in few GraphQL requests.
    ///
    /// Each ID comes with the list that last showed the runner. A runner that is left out of the result may be gone,
    /// hidden or just not read: only REST can say. After GraphQL has failed, this sends nothing for a while.
    pub async fn batch_get_runners(
        &self,
        kind: Option<PathKind>,
        runners: impl IntoIterator<Item = (u64, Option<RunnerList>)>,
    ) -> HashMap<u64, BatchedRunner> {
        batch::get_runners(&self.transport, kind, runners).await
    }
}

fn token(reply: &Reply) -> Result<Token, Error> {
    let Issued { token, token_expires_at } = reply.json()?;
    if token.is_empty() {
        return Err(reply.unexpected("holds no token"));
    }
    Ok(Token { value: token.into(), expires_at: token_expires_at.map(|time| reply.skew.to_local(time)) })
}
