//! Several controllers that each serve a share of the cluster.

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use longeron_testkit::{Process, eventually, that};
use serde_json::{Value, json};
use sim_gitlab::PROJECT_ID;

use super::support::{AUTOSCALED, DEPLOYMENT, Fleet, GitHub, GitLab, names, secret};
use crate::{
    objects::{items, name},
    pool::Pool,
    stack::{Stack, rules},
    team::Team,
};

const SHARES: [&str; 2] = ["--selector=shard=a", "--selector=shard!=a"];

fn shard(name: Option<&str>) -> Value {
    json!({"metadata": {"labels": {"shard": name}}})
}

/// Applies a fleet that imports the scale set `set`, which is named `shared`.
async fn importing<'a>(site: &GitHub<'a>, name: &str, set: u64) -> Result<Fleet<'a>> {
    let mut fleet = Fleet::new(site.stack, &site.namespace, AUTOSCALED, name);
    fleet.object["metadata"]["labels"] = json!({"shard": name});
    fleet.object["metadata"]["annotations"] = json!({"crossplane.io/external-name": set.to_string()});
    let (url, credential) = (format!("{}/acme/app", site.sim.url()), json!({"name": "github"}));
    let github = json!({"configUrl": url, "credentialsSecretRef": credential, "runnerScaleSetName": "shared"});
    fleet.apply(json!({"github": github})).await.map(|()| fleet)
}

#[tokio::test]
async fn fleets_and_pools_move_between_shares_that_leave_each_other_alone() -> Result<()> {
    let stack = &Stack::without_controllers().await?;
    let shares = [&stack.claims, &stack.composites].into_iter().flat_map(|it| SHARES.map(|flag| it.spawn_share(flag)));
    let _shares = shares.collect::<Result<Vec<_>>>()?;
    tokio::try_join!(fleets_move(stack), one_fleet_imports(stack), a_pool_moves(stack))?;
    that(stack.cluster.list("coordination.k8s.io/v1", "Lease", Some("runner-controller")).await?.len() == 2)
}

async fn fleets_move(stack: &Stack) -> Result<()> {
    let site = GitHub::within(stack).await?;
    let (moved, other) = (site.named("moved", DEPLOYMENT, json!({})).await?, site.fleet(DEPLOYMENT, json!({})).await?);
    try_join_all([moved.running(1), other.running(1)]).await?;
    let before = names(&moved.children().await?);
    stack.patch(&moved.object, shard(Some("a"))).await?;
    eventually("its pod follows", async || that(moved.first("Pod").await?["metadata"]["labels"]["shard"] == "a"))
        .await?;
    moved.running(1).await?;
    ensure!(names(&moved.children().await?) == before && site.sim.sets().len() == 2);

    let credential = secret(&site.namespace, "github", json!({}));
    stack.remove(&credential).await?;
    moved.delete().await?;
    other.settled().await?;
    let (left, uid) = (stack.get(&credential).await?, other.get().await?["metadata"]["uid"].take());
    let finalizer = format!("longeron.dev/fleet-{}", uid.as_str().context("no UID")?);
    ensure!(items(&left["metadata"]["finalizers"]) == [json!(finalizer)], "{}", left["metadata"]);
    other.delete().await?;
    site.check_empty().and(that(stack.find(&credential).await?.is_none()))
}

async fn one_fleet_imports(stack: &Stack) -> Result<()> {
    let site = GitHub::within(stack).await?;
    let set = site.sim.add_set("repos/acme/app", "shared");
    let fleets = try_join_all(["a", "b"].map(|name| importing(&site, name, set))).await?;
    let winner = eventually("one has the scale set", async || {
        let objects = try_join_all(fleets.iter().map(Fleet::get)).await?;
        objects.iter().position(|it| it["status"]["scaleSet"]["id"] == set).context("neither has")
    });
    let winner = winner.await?;
    fleets[1 - winner].pending("already managed by the fleet").await?;
    fleets[1 - winner].delete().await?;
    fleets[winner].running(0).await?;
    that(site.only_set()?.id == set)
}

async fn a_pool_moves(stack: &Stack) -> Result<()> {
    let pool = Pool::new(stack, &Team::new(stack).await?, "build");
    pool.apply(json!({"projectId": PROJECT_ID})).await?;
    let before = pool.ready().await?;
    for label in [Some("a"), None] {
        stack.patch(&pool.claim, shard(label)).await?;
        let after =
            pool.ready_and("its Runner has moved", |it| it.runner["metadata"]["labels"]["shard"] == json!(label));
        let after = after.await?;
        ensure!(name(&after.runner) == name(&before.runner) && after.in_gitlab.token == before.in_gitlab.token);
    }
    pool.finish().await
}

#[tokio::test]
async fn a_share_of_namespaces_serves_their_pools_and_with_only_roles_their_fleets() -> Result<()> {
    let stack = &Stack::without_controllers().await?;
    tokio::try_join!(pools_follow_their_claims(stack), roles_are_enough(stack)).map(drop)
}

async fn pools_follow_their_claims(stack: &Stack) -> Result<()> {
    let (ours, theirs) = (Team::new(stack).await?, Team::new(stack).await?);
    let flag = format!("--namespaces={}", ours.namespace);
    let _share = [stack.claims.spawn_share(&flag)?, stack.composites.spawn_share(&flag)?];
    let [pool, unserved] = [&ours, &theirs].map(|team| Pool::new(stack, team, "build"));
    try_join_all([&unserved, &pool].map(|it| it.apply(json!({"projectId": PROJECT_ID})))).await?;
    let before = pool.ready().await?.in_gitlab.resets;
    stack.annotate(&pool.claim, "longeron.dev/rotate-requested-at", Some("now")).await?;
    pool.ready_and("it has a new token", |it| it.in_gitlab.resets > before).await?;
    ensure!(unserved.composites().await?.is_empty());
    pool.finish().await
}

async fn roles_are_enough(stack: &Stack) -> Result<()> {
    let (gitlab, github) = (GitLab::of(stack, Team::new(stack).await?)?, GitHub::within(stack).await?);
    let (own, rbac) = (stack.cluster.namespace("system").await?, "rbac.authorization.k8s.io");
    let account = json!({"kind": "ServiceAccount", "name": "share", "namespace": own});
    stack
        .apply(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "share", "namespace": own}}))
        .await?;
    let served = [&gitlab.team.namespace, &github.namespace];
    for (namespace, role) in
        served.map(|it| (it, "runner-controller")).into_iter().chain([(&own, "runner-controller-namespace")])
    {
        let object = |kind| json!({"apiVersion": format!("{rbac}/v1"), "kind": kind, "metadata": {"name": role, "namespace": namespace}});
        let (mut grant, mut binding) = (object("Role"), object("RoleBinding"));
        grant["rules"] = json!(rules(role)?);
        (binding["roleRef"], binding["subjects"]) =
            (json!({"apiGroup": rbac, "kind": "Role", "name": role}), json!([account]));
        stack.apply(&grant).await?;
        stack.apply(&binding).await?;
    }
    let (identity, mut command) = (stack.cluster.identity_of(&own, "share").await?, stack.composites.command());
    command.args(["--leader-election", &format!("--namespaces={}, {}", served[0], served[1])]);
    command.env("KUBECONFIG", identity.kubeconfig()).env("POD_NAMESPACE", &own);
    let process = Process::spawn(command)?;

    let fleets = [gitlab.fleet(DEPLOYMENT, json!({})).await?, github.fleet(DEPLOYMENT, json!({})).await?];
    fleets[0].pending("there is no Runner").await?;
    stack.apply(&gitlab.runner("Project", "build")).await?;
    try_join_all(fleets.iter().map(|it| it.running(1))).await?;
    let before = names(&fleets[0].pods().await?);
    gitlab.rotate().await?;
    eventually("the pod is replaced", async || that(names(&fleets[0].pods().await?) != before)).await?;

    let import = importing(&github, "import", github.sim.add_set("repos/acme/app", "shared")).await?;
    import.pending("may not list runnerdeployments.runners.longeron.dev and").await?;
    import.delete().await?;
    try_join_all(fleets.iter().map(Fleet::delete)).await?;
    ensure!(github.only_set()?.name == "shared" && !process.output().contains("Cannot watch"));
    that(stack.cluster.requests(&identity)?.iter().all(|it| it.code != 403 || !it.is_write()))
}
