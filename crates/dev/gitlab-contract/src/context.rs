//! What the checks share: the connection, facts about the server, and the scratch project.

use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use chrono::Utc;
use parking_lot::Mutex;
use reqwest::Method;
use serde_json::json;
use tokio::sync::OnceCell;

use crate::{
    Config, Problem,
    api::{Api, Caller, Scheme, escaped},
    ledger::{Ledger, ProjectState},
    poll,
    reply::Reply,
    runner::Runner,
};

/// What outlives the checks, so that the cleanup can run however they end.
pub(crate) struct Session {
    pub(crate) api: Api,
    pub(crate) ledger: Mutex<Ledger>,
    /// The scratch project's name, and the description of every runner that is made in it.
    pub(crate) name: String,
    pub(crate) max_lag: Duration,
}

impl Session {
    pub(crate) fn new(config: &Config) -> Result<Self> {
        let name = format!("longeron-contract-{}-{:012x}", Utc::now().timestamp(), fastrand::u64(..1 << 48));
        Ok(Self { api: Api::new(config)?, ledger: Mutex::default(), name, max_lag: config.max_lag })
    }

    /// Repeats `attempt` until it succeeds, or a write would have shown.
    pub(crate) async fn eventually<T, F>(&self, attempt: impl FnMut() -> F) -> Result<T, Problem>
    where
        F: Future<Output = Result<T, Problem>>,
    {
        poll::eventually(self.max_lag, attempt).await
    }

    /// Reads `path` until the status is 200 and `judge` accepts the reply.
    pub(crate) async fn read<T>(&self, path: &str, judge: impl Fn(&Reply) -> Result<T, Problem>) -> Result<T, Problem> {
        self.eventually(|| async { judge(&self.api.get(path).await?.with_status(200)?) }).await
    }
}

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
    session.ledger.lock().project = ProjectState::InDoubt { path: path.clone() };
    let reply = session.api.rest(Caller::User, Method::POST, "projects", Some(&body)).await?;
    if reply.is_refusal() {
        session.ledger.lock().project = ProjectState::Absent;
    }
    let reply = reply.with_status(201)?;
    // The project with this ID will be deleted, so the reply must be about the one that was asked for.
    reply.has("", &json!({"path": session.name}))?;
    let id = reply.number("/id")?;
    session.ledger.lock().project = ProjectState::Exists { id, path: path.clone() };
    Ok(Namespace { id, path })
}
