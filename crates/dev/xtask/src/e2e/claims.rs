//! RunnerPool claims, with the chart's controllers as real pods and the real garbage collector.

use std::net::Ipv4Addr;

use anyhow::{Context, Result, ensure};
use futures::future::{try_join, try_join5};
use longeron_testkit::that;
use serde_json::{Value, json};
use sim_gitlab::Fault;

use crate::e2e::{
    chart::{self, Chart, RELEASE},
    environment::Environment,
    fleets,
    gitlab::GitLab,
    kubectl::{all, condition, get, gone, kubectl, replace_and_try_to_delete, until, with_input},
    local::LocalProvider,
    offers,
    team::Team,
};

/// These tests have their own API domain and provider, because the teardown tests kill theirs at the same time.
const DOMAIN: &str = "claims.longeron.test";
const CLAIM: &str = "runnerpools pool";
const SECRET: &str = "pool-runner";

/// Returns a description of each check that passed.
pub(crate) async fn run(env: &Environment) -> Result<Vec<String>> {
    let chart = Chart::find(env, DOMAIN).await?;
    let setup = LocalProvider::install(DOMAIN, "longeron-e2e-claims").await?;
    let provider = setup.start()?;
    let passed = match scenarios(env, &chart).await {
        Ok(passed) => passed,
        Err(error) => return Err(error.context(format!("\n{}\n{}\n", chart::state().await, provider.output()))),
    };
    provider.terminate().await?;
    setup.uninstall().await?;
    Ok(passed)
}

async fn scenarios(env: &Environment, chart: &Chart) -> Result<Vec<String>> {
    chart.install().await?;
    let deletions = try_join(namespace_deletion(), replacement());
    let claims = try_join5(rotation(), foreground(), background(), deletions, offers::permissions());
    let ((pool, ..), fleets) = try_join(claims, fleets::run(env, DOMAIN)).await?;
    reinstall(chart, pool).await?;
    chart.remove().await?;
    let claims = [
        "Helm installs the pushed chart, and a namespace's editor can claim a RunnerPool that its viewer can only see",
        "the claim gets a working token, and follows a rotation",
        "Foreground deletion waits for GitLab, Background does not, and both leave nothing",
        "deleting the claim's namespace leaves no composite, Secret or runner",
        "a replaced claim cannot be deleted, and its namespace terminates once the finalizer is back",
        "an offer names the permissions that it lacks, and binds once an aggregated ClusterRole grants them",
        "claims outlast an uninstall, and work after a reinstall",
        "with the claims and then the offer deleted first, the chart and its CRDs go",
    ];
    Ok(claims.into_iter().map(Into::into).chain(fleets).collect())
}

/// The example claim, Ready, alone in a namespace and a GitLab.
struct Pool {
    team: Team,
    manifest: Value,
    /// Arguments for kubectl that name the composite, and its Secret.
    composite: String,
    composite_secret: String,
}

impl Pool {
    async fn claim(delete_policy: &str) -> Result<Self> {
        let team = Team::new(DOMAIN, GitLab::start(Ipv4Addr::LOCALHOST.into(), "127.0.0.1").await?).await?;
        let mut claim: Value = serde_saphyr::from_str(&std::fs::read_to_string("examples/claims/runner-pool.yaml")?)?;
        claim["metadata"]["namespace"] = json!(team.namespace);
        claim["spec"]["compositeDeletePolicy"] = json!(delete_policy);
        kubectl(&team.args("create rolebinding editor --clusterrole=edit --user=editor")).await?;
        until("an editor may claim", async || with_input("apply --as=editor -f -", &claim.to_string()).await).await?;

        condition(&team.args(CLAIM), "Ready", "True").await?;
        team.working_token(SECRET).await?;
        ensure!(team.gitlab.sim.runner_count() == 1, "GitLab does not have exactly one runner");
        let name = get(&team.args(CLAIM)).await?["spec"]["resourceRef"]["name"].take();
        let composite = format!("xrunnerpools {}", name.as_str().context("the claim names no composite")?);
        let uid = get(&composite).await?["metadata"]["uid"].take();
        let composite_secret = format!("-n {RELEASE} secret {}", uid.as_str().context("there is no composite")?);
        ensure!(!get(&composite_secret).await?.is_null(), "the composite has no Secret");
        Ok(Self { team, manifest: claim, composite, composite_secret })
    }

    async fn rotate(&self, request: &str) -> Result<()> {
        let before = self.team.working_token(SECRET).await?;
        kubectl(&self.team.args(&format!("annotate {CLAIM} --overwrite longeron.dev/rotate-requested-at={request}")))
            .await?;
        until("the claim has a new token", async || that(self.team.working_token(SECRET).await? != before)).await?;
        ensure!(self.team.gitlab.sim.runners().len() == 1, "the rotation changed the number of runners");
        Ok(())
    }

    /// Deletes the claim while GitLab refuses to delete the runner, and waits for the first refusal.
    async fn delete_during_outage(&self) -> Result<()> {
        let sim = &self.team.gitlab.sim;
        sim.inject(Fault::on("DELETE", "*").reply(503, ""));
        kubectl(&self.team.args(&format!("delete {CLAIM} --wait=false"))).await?;
        until("GitLab is asked to delete", async || that(sim.requests().iter().any(|it| it.method == "DELETE"))).await
    }

    /// Checks for leftovers first, and only then deletes the namespace, which would remove them.
    async fn leaves_nothing(&self) -> Result<()> {
        gone(&self.composite).await?;
        gone(&self.composite_secret).await?;
        gone(&self.team.args("runnerpools,runners.projects.DOMAIN,providerconfigusages.DOMAIN")).await?;
        gone(&self.team.args("secrets --field-selector metadata.name!=credential")).await?;
        ensure!(self.team.gitlab.sim.runner_count() == 0, "the runner is left in GitLab");
        self.team.delete_namespace(0).await
    }
}

async fn rotation() -> Result<Pool> {
    let pool = Pool::claim("Background").await?;
    let args = |arguments: &str| pool.team.args(arguments);
    kubectl(&args("create rolebinding viewer --clusterrole=view --user=viewer")).await?;
    until("a viewer sees the claim", async || kubectl(&args(&format!("get {CLAIM} --as=viewer"))).await).await?;
    let refusal = kubectl(&args(&format!("delete {CLAIM} --as=viewer --dry-run=server"))).await;
    ensure!(refusal.is_err_and(|error| error.to_string().contains("Forbidden")), "a viewer may delete the claim");
    pool.rotate("first").await?;
    Ok(pool)
}

async fn foreground() -> Result<()> {
    let pool = Pool::claim("Foreground").await?;
    pool.delete_during_outage().await?;
    ensure!(!get(&pool.team.args(CLAIM)).await?.is_null(), "a Foreground claim went before its runner");
    pool.team.gitlab.sim.clear_faults();
    gone(&pool.team.args(CLAIM)).await?;
    ensure!(get(&pool.composite).await?.is_null(), "a Foreground claim went before its composite");
    pool.leaves_nothing().await.context("after a Foreground deletion")
}

async fn background() -> Result<()> {
    let pool = Pool::claim("Background").await?;
    pool.delete_during_outage().await?;
    gone(&pool.team.args(CLAIM)).await?;
    pool.team.gitlab.sim.clear_faults();
    pool.leaves_nothing().await.context("after a Background deletion")
}

async fn namespace_deletion() -> Result<()> {
    let pool = Pool::claim("Background").await?;
    pool.team.delete_namespace(0).await?;
    pool.leaves_nothing().await.context("after deleting the claim's namespace")
}

/// Pauses the claim to simulate a stopped controller, because the other tests need the controller to keep running.
async fn replacement() -> Result<()> {
    let pool = Pool::claim("Background").await?;
    let mut paused = pool.manifest.clone();
    paused["metadata"]["annotations"] = json!({"crossplane.io/paused": "true"});
    replace_and_try_to_delete(&paused).await?;
    pool.team.start_deletion().await?;
    condition(&format!("namespace {}", pool.team.namespace), "NamespaceDeletionContentFailure", "True").await?;
    kubectl(&pool.team.args(&format!("annotate {CLAIM} crossplane.io/paused-"))).await?;
    pool.leaves_nothing().await.context("after replacing the claim and deleting its namespace")
}

async fn reinstall(chart: &Chart, pool: Pool) -> Result<()> {
    let kept = [pool.team.args(CLAIM), pool.composite.clone(), pool.team.args("runners.projects.DOMAIN")];
    let identities = async || {
        let mut identities = Vec::new();
        for what in &kept {
            let objects = all(what).await?;
            identities
                .extend(objects.iter().map(|it| json!([it["metadata"]["uid"], it["metadata"]["deletionTimestamp"]])));
        }
        anyhow::Ok(identities)
    };
    let (before, token) = (identities().await?, pool.team.working_token(SECRET).await?);
    chart.uninstall().await?;
    ensure!(identities().await? == before, "the uninstall deleted something of a claim's");
    chart.install().await?;
    ensure!(pool.team.working_token(SECRET).await? == token, "the reinstall changed the token");
    pool.rotate("second").await?;
    ensure!(identities().await? == before, "the reinstall replaced something of a claim's");
    kubectl(&pool.team.args(&format!("delete {CLAIM} --timeout=3m"))).await?;
    pool.leaves_nothing().await
}
