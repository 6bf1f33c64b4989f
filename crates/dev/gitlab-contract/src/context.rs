//! What the checks share: the connection, facts about the server, and the scratch project.

use anyhow::{Context as _, Result, bail};
use chrono::{TimeDelta, Utc};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::{
    Problem,
    api::{Api, Caller, Scheme, escaped},
    inventory::ScratchState,
    reply::Reply,
    runner::{Runner, SYSTEM_ID, list_path},
    session::Session,
};

/// A project or a group.
pub(crate) struct Namespace {
    pub(crate) id: u64,
    pub(crate) path: String,
}

/// A run whose scratch project exists. Each check is given this.
pub struct Context<'a> {
    pub(crate) session: &'a Session,
    pub(crate) group: Namespace,
    /// Its path is the one that it was created with.
    pub(crate) project: Namespace,
    /// For the checks that only read a runner.
    pub(crate) shared_runner: OnceCell<Runner>,
}

impl<'a> Context<'a> {
    /// Signs in, finds the group and makes the scratch project.
    pub(crate) async fn set_up(session: &'a Session, group: &str) -> Result<Self> {
        let group = find_group(&session.api, group).await.with_context(|| format!("cannot read the group {group}"))?;
        let project = create_project(session, &group).await.with_context(|| {
            format!("cannot create a project in {}, which needs the scope api and the role Owner", group.path)
        })?;
        Ok(Self { session, group, project, shared_runner: OnceCell::new() })
    }

    pub(crate) fn api(&self) -> &'a Api {
        &self.session.api
    }

    /// GitLab's major and minor version.
    pub(crate) async fn version(&self) -> Result<(u32, u32), Problem> {
        let parse = |text: &str| {
            let mut numbers = text.split(['.', '-']).map(|number| number.parse().ok());
            numbers.next()?.zip(numbers.next()?)
        };
        self.session.read("version", |reply| reply.field("/version", "a version", |it| parse(it.as_str()?))).await
    }

    /// Whether the token is known to have scopes. If not, it may be a fine-grained one, which has permissions.
    pub(crate) async fn has_classic_token(&self) -> Result<bool, Problem> {
        if self.api().scheme() == Scheme::Bearer {
            return Ok(true);
        }
        let reply = self.api().get("personal_access_tokens/self").await?;
        match reply.status {
            200 => Ok(reply.list("/scopes")?.contains(&json!("api")) && reply.at("/granular") != Some(&json!(true))),
            _ if reply.is_refusal() => Ok(false),
            _ => Err(reply.unexpected()),
        }
    }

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
        let is_first = self.session.inventory.lock().runner_ids.is_empty();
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
        let (inventory, sent) = (&self.session.inventory, Utc::now());
        inventory.lock().runners_in_doubt += 1;
        let reply = self.api().rest(Caller::User, Method::POST, "user/runners", Some(body)).await?;
        match (reply.status, reply.number("/id")) {
            (200..300, Ok(id)) => inventory.lock().add_runner(id, reply.text("/token").ok().map(String::from)),
            _ if reply.is_refusal() => inventory.lock().resolve_create(),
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
        if let Some(live) = self.session.inventory.lock().runners.get_mut(&runner.id) {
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
        self.session.inventory.lock().runners.remove(&runner.id);
        Ok(())
    }

    /// The path that lists the project's own runners, as the search for an interrupted create does.
    pub(crate) fn runner_list(&self, per_page: usize, page: usize) -> String {
        list_path(self.project.id, per_page, page)
    }
}

/// As the first request, this also learns which header the token needs.
async fn find_group(api: &Api, group: &str) -> Result<Namespace> {
    let group = group.trim().trim_matches('/');
    if matches!(group, "" | "." | "..") {
        bail!("give its full path or its ID");
    }
    let path = format!("groups/{}?with_projects=false", escaped(group));
    let mut reply = api.get(&path).await?;
    if reply.status == 401 {
        api.set_scheme(Scheme::Bearer);
        reply = api.get(&path).await?;
    }
    let reply = reply.with_status(200)?;
    Ok(Namespace { id: reply.number("/id")?, path: reply.text("/full_path")?.into() })
}

async fn create_project(session: &Session, group: &Namespace) -> Result<Namespace, Problem> {
    let path = format!("{}/{}", group.path, session.name);
    // An instance may turn CI off in new projects, which then refuse to list their jobs.
    let body = json!({
        "name": session.name, "path": session.name, "namespace_id": group.id, "visibility": "private",
        "builds_access_level": "enabled",
    });
    session.inventory.lock().project = ScratchState::InDoubt { path: path.clone() };
    let reply = session.api.rest(Caller::User, Method::POST, "projects", Some(&body)).await?;
    if reply.is_refusal() {
        session.inventory.lock().project = ScratchState::Absent;
    }
    let reply = reply.with_status(201)?;
    // The project with this ID will be deleted, so the reply must be about the one that was asked for.
    reply.has("", &json!({"path": session.name}))?;
    let id = reply.number("/id")?;
    session.inventory.lock().project = ScratchState::Exists { id, path: path.clone() };
    Ok(Namespace { id, path })
}
