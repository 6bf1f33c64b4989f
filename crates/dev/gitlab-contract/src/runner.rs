//! The runners that checks make in the scratch project.

use chrono::{DateTime, TimeDelta, Utc};
use reqwest::Method;
use serde_json::{Value, json};

use crate::{Context, Problem, api::Caller, reply::Reply};

/// What the suite calls itself when it acts as an agent.
pub(crate) const SYSTEM_ID: &str = "s_c0ffee000000";
/// Allows for times in whole seconds, and for the clocks of GitLab's several machines.
const CLOCK_TOLERANCE: TimeDelta = TimeDelta::seconds(5);

/// A runner as it was created. It has no `Debug`, since it holds the token.
pub(crate) struct Runner {
    pub(crate) id: u64,
    pub(crate) token: String,
    pub(crate) created: Reply,
    /// How long the create took.
    took: TimeDelta,
}

impl Runner {
    /// Its path under `/api/v4/`.
    pub(crate) fn path(&self) -> String {
        format!("runners/{}", self.id)
    }

    pub(crate) fn global_id(&self) -> String {
        format!("gid://gitlab/Ci::Runner/{}", self.id)
    }

    /// Checks that the time at `pointer` is that of the create, by the clock that the `Date` header shows.
    pub(crate) fn check_creation_time(&self, reply: &Reply, pointer: &str) -> Result<(), Problem> {
        let date = self.created.date()?;
        let span = date - self.took - CLOCK_TOLERANCE..=date + CLOCK_TOLERANCE;
        let is_close = |value: &Value| span.contains(&value.as_str()?.parse::<DateTime<Utc>>().ok()?).then_some(());
        reply.field(pointer, &format!("a time near the create's Date of {date}"), is_close)
    }
}

impl Context<'_> {
    /// A runner with default settings, which no check may change.
    pub(crate) async fn shared_runner(&self) -> Result<&Runner, Problem> {
        self.shared_runner.get_or_try_init(|| self.create_runner(json!({}))).await
    }

    /// Makes a runner with these settings. Its description is always the run's name, by which the cleanup knows it.
    pub(crate) async fn create_runner(&self, mut settings: Value) -> Result<Runner, Problem> {
        settings["runner_type"] = "project_type".into();
        settings["project_id"] = self.project.id.into();
        settings["description"] = self.session.name.as_str().into();
        // GitLab refuses the first create until the project and the user's role in it have reached every replica.
        let is_first = self.session.ledger.lock().runner_ids.is_empty();
        let attempt = || async {
            match self.send_create(&settings).await {
                Ok((reply, _)) if is_first && reply.is_refusal() => Err(reply.unexpected()),
                sent => Ok(sent),
            }
        };
        // A run that cannot make runners checks almost nothing, so it must not pass as "not checked".
        let (created, took) = self.session.eventually(attempt).await.map_err(Problem::into_error)??;
        let created = created.with_status(201)?;
        Ok(Runner { id: created.number("/id")?, token: created.text("/token")?.into(), created, took })
    }

    async fn send_create(&self, body: &Value) -> Result<(Reply, TimeDelta), Problem> {
        let (ledger, sent) = (&self.session.ledger, Utc::now());
        ledger.lock().runners_in_doubt += 1;
        let reply = self.api().rest(Caller::User, Method::POST, "user/runners", Some(body)).await?;
        match (reply.status, reply.number("/id")) {
            (200..300, Ok(id)) => ledger.lock().add_runner(id, reply.text("/token").ok().map(String::from)),
            _ if reply.is_refusal() => ledger.lock().settle_create(),
            _ => {}
        }
        Ok((reply, Utc::now() - sent))
    }

    /// Sends a write about a runner that exists, and repeats it only while a replica says that there is no such runner.
    pub(crate) async fn write(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Reply, Problem> {
        let attempt = || async {
            match self.api().rest(Caller::User, method.clone(), path, body).await {
                Ok(reply) if reply.says_no_runner() => Err(reply.unexpected()),
                sent => Ok(sent),
            }
        };
        self.session.eventually(attempt).await?
    }

    pub(crate) async fn update(&self, runner: &Runner, settings: &Value) -> Result<(), Problem> {
        self.write(Method::PUT, &runner.path(), Some(settings))
            .await?
            .with_status(200)?
            .has("", &json!({"id": runner.id}))
    }

    /// Waits until the runner's details have these values.
    pub(crate) async fn await_details(&self, runner: &Runner, expected: &Value) -> Result<(), Problem> {
        self.session.read(&runner.path(), |reply| reply.has("", expected)).await
    }

    /// Resets the token, and returns the new one with the reply that held it.
    pub(crate) async fn reset(&self, runner: &Runner) -> Result<(String, Reply), Problem> {
        let path = format!("{}/reset_authentication_token", runner.path());
        let reply = self.write(Method::POST, &path, None).await?.with_status(201)?;
        let token = reply.text("/token")?.to_owned();
        if let Some(live) = self.session.ledger.lock().runners.get_mut(&runner.id) {
            live.token = Some(token.clone());
        }
        Ok((token, reply))
    }

    /// Waits until verifying `token` gives this status. A success counts as contact, and records a manager.
    pub(crate) async fn await_verify(&self, token: &str, status: u16) -> Result<Reply, Problem> {
        let verify = || self.api().as_agent(token, Method::POST, "runners/verify", json!({"system_id": SYSTEM_ID}));
        self.session.eventually(|| async { verify().await?.with_status(status) }).await
    }

    /// Makes a runner, sees it and deletes it.
    pub(crate) async fn deleted_runner(&self) -> Result<Runner, Problem> {
        let runner = self.create_runner(json!({})).await?;
        self.await_details(&runner, &json!({"id": runner.id})).await?;
        self.delete_runner(&runner).await?;
        Ok(runner)
    }

    pub(crate) async fn delete_runner(&self, runner: &Runner) -> Result<(), Problem> {
        self.write(Method::DELETE, &runner.path(), None).await?.with_status(204)?;
        self.session.ledger.lock().runners.remove(&runner.id);
        Ok(())
    }

    /// The path that lists the project's own runners, as the search for an interrupted create does.
    pub(crate) fn runner_list(&self, per_page: usize, page: usize) -> String {
        list_path(self.project.id, per_page, page)
    }
}

pub(crate) fn list_path(project: u64, per_page: usize, page: usize) -> String {
    format!("projects/{project}/runners?type=project_type&per_page={per_page}&page={page}")
}
