//! One `RunnerPool`, and everything that comes of it.

use anyhow::{Context, Result, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use longeron_testkit::{ApiRequest, eventually};
use serde_json::{Value, json};

use crate::{
    objects::{check_condition, items, name},
    stack::{GROUP_RUNNERS, POOLS, PROJECT_RUNNERS, Program, Stack},
    team::{SECRETS, Team},
};

pub(crate) struct Pool<'a> {
    pub(crate) stack: &'a Stack,
    pub(crate) team: Team,
    /// Its manifest, with no spec.
    pub(crate) claim: Value,
}

/// A pool that works.
pub(crate) struct Ready {
    pub(crate) claim: Value,
    pub(crate) composite: Value,
    pub(crate) runner: Value,
    pub(crate) secret: Value,
    pub(crate) in_gitlab: sim_gitlab::Runner,
}

impl<'a> Pool<'a> {
    /// Its name is unique in the cluster, so that whatever is named after it is its own.
    pub(crate) fn new(stack: &'a Stack, team: &Team, prefix: &str) -> Self {
        let metadata = json!({"name": format!("{prefix}-{}", team.namespace), "namespace": team.namespace});
        Self {
            stack,
            team: team.clone(),
            claim: json!({"apiVersion": POOLS, "kind": "RunnerPool", "metadata": metadata}),
        }
    }

    /// Applies the claim with exactly this spec, and with a Secret of its own name.
    pub(crate) async fn apply(&self, mut spec: Value) -> Result<()> {
        let mut claim = self.claim.clone();
        spec["writeConnectionSecretToRef"] = json!({"name": name(&claim)});
        claim["spec"] = spec;
        self.stack.apply(&claim).await
    }

    async fn list(&self, api_version: &str, kind: &str, namespace: &str) -> Result<Vec<Value>> {
        self.stack.cluster.list(api_version, kind, Some(namespace)).await
    }

    pub(crate) async fn composites(&self) -> Result<Vec<Value>> {
        let mut composites = self.stack.cluster.list(POOLS, "XRunnerPool", None).await?;
        composites.retain(|it| name(it).starts_with(name(&self.claim)));
        Ok(composites)
    }

    /// Every Runner in its namespace.
    pub(crate) async fn runners(&self) -> Result<Vec<Value>> {
        let of = async |api_version| self.list(api_version, "Runner", &self.team.namespace).await;
        Ok([of(PROJECT_RUNNERS).await?, of(GROUP_RUNNERS).await?].concat())
    }

    /// The connection Secrets of the claim, its Runners and its composites.
    pub(crate) async fn secrets(&self) -> Result<Vec<Value>> {
        let mut ours = self.list("v1", "Secret", &self.team.namespace).await?;
        ours.retain(|secret| name(secret) != "gitlab");
        let mut theirs = self.list("v1", "Secret", self.stack.composites.identity.namespace()).await?;
        let owner = |it: &Value| it["metadata"]["ownerReferences"][0]["name"].as_str().map(str::to_owned);
        theirs.retain(|secret| owner(secret).is_none_or(|owner| owner.starts_with(name(&self.claim))));
        Ok([ours, theirs].concat())
    }

    /// Fails unless there is exactly one of everything, each names the next, and GitLab accepts the claim's token.
    pub(crate) async fn check_ready(&self) -> Result<Ready> {
        let claim = self.stack.get(&self.claim).await?;
        ["Ready", "Synced", "RunnerReady"].iter().try_for_each(|type_| check_condition(&claim, type_, "True", ""))?;
        let status = &claim["status"];
        ensure!(status["observedGeneration"] == claim["metadata"]["generation"], "the status is old: {status}");

        let (composite, runner) =
            (only("composites", self.composites().await?)?, only("Runners", self.runners().await?)?);
        ensure!(claim["spec"]["resourceRef"]["name"] == name(&composite), "the claim's spec is {}", claim["spec"]);
        let children: Vec<_> = items(&composite["spec"]["resourceRefs"]).iter().map(|it| &it["name"]).collect();
        ensure!(children == [name(&runner)], "the composite names {children:?}, not {}", name(&runner));
        let owner = &runner["metadata"]["ownerReferences"][0];
        ensure!(owner["uid"] == composite["metadata"]["uid"] && owner["controller"] == true, "the owner is {owner}");

        let in_gitlab = self.team.only_runner()?;
        ensure!(status["runnerId"] == in_gitlab.id && status["runnerName"] == name(&runner), "the status is {status}");
        let secrets = self.secrets().await?;
        ensure!(secrets.len() == 3, "the Secrets are {:?}", secrets.iter().map(name).collect::<Vec<_>>());
        let secret = secrets.into_iter().find(|it| name(it) == name(&claim)).context("the claim has no Secret")?;
        for key in ["token", "runner-token"] {
            let accepted = self.team.gitlab.accepts(&detail(&secret, key)?);
            ensure!(accepted == Some(in_gitlab.id), "GitLab does not accept the claim's {key}");
        }
        Ok(Ready { claim, composite, runner, secret, in_gitlab })
    }

    pub(crate) async fn ready(&self) -> Result<Ready> {
        self.ready_and("nothing more", |_| true).await
    }

    /// Waits until it is ready and `predicate` is true at the same time.
    pub(crate) async fn ready_and(&self, what: &str, predicate: impl Fn(&Ready) -> bool) -> Result<Ready> {
        eventually(&format!("the pool is ready, and {what}"), async || {
            let ready = self.check_ready().await?;
            ensure!(
                predicate(&ready),
                "it is ready with the status {} and {:?}",
                ready.claim["status"],
                ready.in_gitlab
            );
            Ok(ready)
        })
        .await
    }

    /// Fails while anything is left of it.
    pub(crate) async fn check_gone(&self) -> Result<()> {
        let claim = self.stack.find(&self.claim).await?;
        ensure!(claim.is_none(), "the claim is {}", json!(claim));
        let left = [self.composites().await?, self.runners().await?, self.secrets().await?].concat();
        let left: Vec<_> = left.iter().map(|it| format!("{} {}", it["kind"], name(it))).collect();
        ensure!(left.is_empty(), "{left:?} are left");
        ensure!(self.team.gitlab.runner_count() == 0, "a runner is left in GitLab");
        Ok(())
    }

    /// The Events about it and its Runners, and those about every composite.
    pub(crate) async fn events(&self) -> Result<Vec<Value>> {
        Ok([self.list("v1", "Event", &self.team.namespace).await?, self.list("v1", "Event", "default").await?].concat())
    }

    /// The writes that `program` has made for it, oldest first.
    pub(crate) fn writes(&self, program: &Program, composite: &Value) -> Result<Vec<ApiRequest>> {
        let mut requests = self.stack.cluster.requests(&program.identity)?;
        requests.retain(|it| {
            let target = it.name.as_deref().unwrap_or_default();
            let named = target.starts_with(name(&self.claim)) || composite["metadata"]["uid"] == target;
            it.is_write() && (named || it.namespace.as_ref() == Some(&self.team.namespace))
        });
        Ok(requests)
    }

    /// Ends a test: deletes the claim, waits until nothing is left, and checks that no token was ever shown.
    pub(crate) async fn finish(self) -> Result<()> {
        let tokens = self.team.gitlab.runners().into_iter().map(|runner| BASE64_STANDARD.encode(runner.token));
        let secrets: Vec<_> = tokens.chain(SECRETS.map(String::from)).collect();
        self.stack.remove(&self.claim).await?;
        eventually("nothing is left of the pool", async || self.check_gone().await).await?;
        for (place, text) in [("a log", self.stack.log()), ("an Event", json!(self.events().await?).to_string())] {
            ensure!(!secrets.iter().any(|secret| text.contains(secret)), "a token shows in {place}");
        }
        Ok(())
    }
}

/// One value in a Secret, as text.
pub(crate) fn detail(secret: &Value, key: &str) -> Result<String> {
    let encoded = secret["data"][key].as_str().with_context(|| format!("the Secret has no {key}"))?;
    Ok(String::from_utf8(BASE64_STANDARD.decode(encoded)?)?)
}

fn only(what: &str, objects: Vec<Value>) -> Result<Value> {
    match <[Value; 1]>::try_from(objects) {
        Ok([object]) => Ok(object),
        Err(objects) => bail!("the {what} are {:?}", objects.iter().map(name).collect::<Vec<_>>()),
    }
}
