//! The REST calls about one runner, and about the credential.

use gitlab::api::{runners, users::CurrentUser};
use http::StatusCode;
use longeron_core::Time;
use serde::Deserialize;

use crate::{
    Client, Error, Owner, Reason, Runner, Settings, Token, account::lock, endpoints, route::Route, transport::Reply,
};

#[derive(Deserialize)]
struct Identified {
    id: u64,
}

#[derive(Deserialize)]
struct Issued {
    token: String,
    token_expires_at: Option<Time>,
}

impl Client {
    /// Tests that GitLab knows the credential.
    pub async fn check(&self) -> Result<(), Error> {
        let endpoint = CurrentUser::builder().build().map_err(Error::unbuilt)?;
        let request = self.request(Route::USER, &endpoint)?;
        match self.send(request).await {
            Ok(reply) => reply.json::<Identified>().map(drop),
            // A token with only the runner scopes may not read its user, but GitLab had to know it to say so.
            Err(error) if error.reason() == Reason::InsufficientScope => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Like [`check`](Self::check), but while the credential is throttled the last outcome stands, if there is one.
    pub async fn standing(&self) -> Result<(), Error> {
        match self.check().await {
            Err(error) if matches!(error.reason(), Reason::Throttled(_)) => {
                lock(&self.verdict).clone().unwrap_or(Err(error))
            }
            outcome => lock(&self.verdict).insert(outcome).clone(),
        }
    }

    /// Creates a runner, and returns its ID and token. A repeat would create another.
    pub async fn create_runner(&self, owner: Owner, settings: &Settings) -> Result<(u64, Token), Error> {
        let request = self.request(Route::CREATE, &endpoints::create(owner, settings)?)?;
        let reply = self.send(request).await?;
        Ok((reply.json::<Identified>()?.id, token(&reply)?))
    }

    /// Reads a runner. `None` only if GitLab itself says that there is no such runner.
    pub async fn runner(&self, id: u64) -> Result<Option<Runner>, Error> {
        self.details(Route::RUNNER, id).await
    }

    /// Like [`runner`](Self::runner), for a routine look. Under a cap, these take turns and leave room for changes.
    pub async fn poll_runner(&self, id: u64) -> Result<Option<Runner>, Error> {
        self.details(Route::POLL, id).await
    }

    async fn details(&self, route: Route, id: u64) -> Result<Option<Runner>, Error> {
        let endpoint = runners::Runner::builder().runner(id).build().map_err(Error::unbuilt)?;
        let request = self.request(route, &endpoint)?;
        let Some(reply) = unless_gone(self.send(request).await)? else { return Ok(None) };
        let mut runner: Runner = reply.json()?;
        if runner.id != id {
            return Err(reply.unexpected("is about another runner"));
        }
        runner.token_expires_at = runner.token_expires_at.map(|time| reply.skew.to_local(time));
        Ok(Some(runner))
    }

    /// Changes the settings given, of which there must be at least one.
    pub async fn update_runner(&self, id: u64, settings: &Settings) -> Result<(), Error> {
        let request = self.request(Route::RUNNER, &endpoints::edit(id, settings)?)?;
        // Decoded so that a proxy's sign-in page does not pass for success.
        self.send(request).await?.json::<Identified>().map(drop)
    }

    /// Deletes a runner. Only GitLab's own 204 is success: a runner that it does not find is an error.
    pub async fn delete_runner(&self, id: u64) -> Result<(), Error> {
        let endpoint = runners::DeleteRunner::builder().runner(id).build().map_err(Error::unbuilt)?;
        let reply = self.send(self.request(Route::RUNNER, &endpoint)?).await?;
        match reply.status {
            StatusCode::NO_CONTENT => Ok(()),
            status => Err(reply.unexpected(&format!("has the status {}, not 204", status.as_u16()))),
        }
    }

    /// Replaces a runner's token. The old one stops working at once, even if the reply is lost.
    pub async fn reset_token(&self, id: u64) -> Result<Token, Error> {
        let endpoint = runners::ResetRunnerAuthenticationToken::builder().runner(id).build().map_err(Error::unbuilt)?;
        let request = self.request(Route::RESET, &endpoint)?;
        token(&self.send(request).await?)
    }
}

fn unless_gone(outcome: Result<Reply, Error>) -> Result<Option<Reply>, Error> {
    match outcome {
        Err(error) if error.reason() == Reason::RunnerGone => Ok(None),
        outcome => outcome.map(Some),
    }
}

fn token(reply: &Reply) -> Result<Token, Error> {
    let Issued { token, token_expires_at } = reply.json()?;
    if token.is_empty() {
        return Err(reply.unexpected("holds no token"));
    }
    Ok(Token { value: token.into(), expires_at: token_expires_at.map(|time| reply.skew.to_local(time)) })
}
