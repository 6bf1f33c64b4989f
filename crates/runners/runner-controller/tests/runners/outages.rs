//! A 404 for a kind or a group is not a 404 for its objects.

use std::{net::Ipv4Addr, time::Duration};

use anyhow::{Context, Result, ensure};
use axum::{
    body::{Body, to_bytes},
    extract::Request,
    http::{StatusCode, header::HOST},
    response::{IntoResponse, Response},
};
use futures::StreamExt;
use longeron_testkit::{Process, consistently};
use serde_json::{Value, json};
use sim_gitlab::PROJECT_ID;
use tokio::{net::TcpListener, sync::watch, task::JoinSet};

use crate::{
    pool::{Pool, Ready},
    stack::{Program, Stack},
    team::Team,
};

/// Dozens of the controllers' first retries.
const OUTAGE: Duration = Duration::from_secs(3);

/// The start of the paths that the proxy answers with its own 404.
type Hidden = Option<&'static str>;

/// A controller that reaches the API server through a proxy.
struct Proxied {
    _process: Process,
    _server: JoinSet<std::io::Result<()>>,
    _kubeconfig: tempfile::NamedTempFile,
}

impl Proxied {
    async fn start(program: &Program, hidden: watch::Receiver<Hidden>) -> Result<Self> {
        let (listener, client) = (TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?, program.identity.client()?);
        let config = json!({
            "clusters": [{"name": "proxy", "cluster": {"server": format!("http://{}", listener.local_addr()?)}}],
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy"}}],
            "current-context": "proxy",
        });
        let kubeconfig = tempfile::NamedTempFile::new()?;
        std::fs::write(&kubeconfig, config.to_string())?;
        let router = axum::Router::new().fallback(move |request| {
            let reply = relay(client.clone(), hidden.clone(), request);
            async { reply.await.map_err(|_| StatusCode::BAD_GATEWAY) }
        });
        let mut command = program.command();
        command.env("KUBECONFIG", kubeconfig.path());
        let server = JoinSet::from_iter([axum::serve(listener, router).into_future()]);
        Ok(Self { _process: Process::spawn(command)?, _server: server, _kubeconfig: kubeconfig })
    }
}

/// A watch that is open ends when its path becomes hidden.
async fn relay(client: kube::Client, mut hidden: watch::Receiver<Hidden>, request: Request) -> Result<Response> {
    let (mut head, body) = request.into_parts();
    let path = head.uri.path().to_owned();
    let is_hidden = move |hidden: &Hidden| hidden.is_some_and(|start| path.starts_with(start));
    if is_hidden(&hidden.borrow()) {
        return Ok((StatusCode::NOT_FOUND, "no route").into_response());
    }
    head.headers.remove(HOST);
    let reply = client.send(Request::from_parts(head, to_bytes(body, usize::MAX).await?.into())).await?;
    let cut = async move { drop(hidden.wait_for(is_hidden).await) };
    Ok(reply.map(|body| Body::from_stream(Body::new(body).into_data_stream().take_until(cut))))
}

async fn nothing_changes(pool: &Pool<'_>, before: &Ready) -> Result<()> {
    consistently(OUTAGE, "the pool keeps its runner", async || {
        let runner = pool.stack.get(&before.runner).await?;
        ensure!(runner["metadata"]["deletionTimestamp"].is_null(), "the Runner is being deleted");
        ensure!(pool.team.only_runner()?.token == before.in_gitlab.token, "the runner has another token");
        Ok(())
    })
    .await
}

/// An edit reaches GitLab through the same objects as before.
async fn still_reconciles(pool: &Pool<'_>, before: &Ready, tag: &str) -> Result<()> {
    longeron_testkit::eventually("the edit is taken", async || {
        pool.apply(json!({"projectId": PROJECT_ID, "tagList": [tag]})).await
    })
    .await?;
    let after = pool.ready_and("GitLab has the edit", |it| it.in_gitlab.tags == [tag]).await?;
    let uids = |it: &Ready| [&it.composite, &it.runner].map(|object| object["metadata"]["uid"].clone());
    ensure!(uids(&after) == uids(before), "its objects were made again after {tag}");
    Ok(())
}

#[tokio::test]
async fn a_pool_keeps_its_runner_while_a_version_or_a_group_is_not_served() -> Result<()> {
    let (stack, (hide, hidden)) = (Stack::without_controllers().await?, watch::channel(None));
    let _running =
        [Proxied::start(&stack.claims, hidden.clone()).await?, Proxied::start(&stack.composites, hidden).await?];
    let pool = Pool::new(&stack, &Team::new(&stack).await?, "build");
    pool.apply(json!({"projectId": PROJECT_ID})).await?;
    let before = pool.ready().await?;

    let metadata = json!({"name": "xrunnerpools.runners.longeron.dev"});
    let crd =
        json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": metadata});
    let serve = async |served: bool| {
        let mut versions = stack.get(&crd).await?["spec"]["versions"].take();
        *versions.pointer_mut("/0/served").context("no version")? = Value::Bool(served);
        stack.patch(&crd, json!({"spec": {"versions": versions}})).await
    };
    serve(false).await?;
    nothing_changes(&pool, &before).await?;
    serve(true).await?;
    still_reconciles(&pool, &before, "version").await?;

    for (tag, group) in [("pools", "/apis/runners.longeron.dev/"), ("runners", "/apis/projects.gitlab.m.")] {
        hide.send_replace(Some(group));
        nothing_changes(&pool, &before).await?;
        hide.send_replace(None);
        still_reconciles(&pool, &before, tag).await?;
    }
    pool.finish().await
}
