//! A pool is backed up, lost and restored. Its runner in GitLab must not notice.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use futures::future::try_join_all;
use longeron_testkit::{Backup, Process, Restore, eventually, that};
use serde_json::{Value, json};
use sim_gitlab::{Owner, PROJECT_ID};

use crate::{
    objects::{check_condition, name},
    pool::{Pool, Ready},
    stack::{Program, Stack},
    team::Team,
};

/// How long the controllers get to act on each part of a backup before the next arrives.
const STEP: Duration = Duration::from_millis(400);

/// What is lost, and what the backup contains.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Loss {
    Everything,
    /// The composite and its Secret stay.
    Namespace,
    /// Everything is lost, and only the namespace is restored.
    Composite,
}

#[derive(Clone, Copy, Debug)]
struct Case {
    loss: Loss,
    how: Restore,
    is_reversed: bool,
}

struct Run<'a> {
    case: Case,
    pool: Pool<'a>,
    before: Ready,
    backup: Backup,
}

impl<'a> Run<'a> {
    async fn back_up(stack: &'a Stack, case: Case) -> Result<Self> {
        let pool = Pool::new(stack, &Team::new(stack).await?, "build");
        pool.apply(json!({"projectId": PROJECT_ID})).await?;
        Self::of(pool, case).await
    }

    async fn of(pool: Pool<'a>, case: Case) -> Result<Self> {
        let (stack, before) = (pool.stack, pool.ready().await?);
        let objects = [&before.claim, &before.composite, &before.runner].map(Value::clone);
        let backup = Backup::of(&stack.cluster, objects.into_iter().chain(pool.secrets().await?)).await?;
        Ok(Self { case, pool, before, backup })
    }

    async fn lose_and_restore(&self) -> Result<()> {
        let (cluster, Case { loss, how, is_reversed }) = (&self.pool.stack.cluster, self.case);
        let (namespaced, _) =
            self.backup.clone().partition(|it| it["metadata"]["namespace"] == self.pool.team.namespace);
        cluster.lose(if loss == Loss::Namespace { &namespaced } else { &self.backup }.objects()).await?;
        self.pool.team.gitlab.clear_requests();
        let backup = if loss == Loss::Everything { self.backup.clone() } else { namespaced };
        for object in if is_reversed { backup.reversed() } else { backup }.objects() {
            tokio::time::sleep(STEP).await;
            let taken = Backup::of(cluster, [object.clone()]).await?.restore(cluster, how).await?;
            // A Secret that is only a copy may have been written again already.
            ensure!(taken.is_empty() || object["kind"] == "Secret", "a {} was made before its restore", object["kind"]);
            cluster.collect_garbage(self.backup.objects()).await?;
        }
        Ok(())
    }

    /// Ends the restore window of the claim or the composite, if it waits for what will never come.
    async fn end_waits(&self) -> Result<()> {
        let stack = self.pool.stack;
        let objects = [vec![stack.get(&self.pool.claim).await?], self.pool.composites().await?].concat();
        if objects.iter().any(|it| check_condition(it, "Synced", "False", "restored from a backup").is_ok()) {
            for object in &objects {
                stack.annotate(object, "longeron.dev/original-uid", object["metadata"]["uid"].as_str()).await?;
            }
        }
        Ok(())
    }

    async fn check(self) -> Result<()> {
        let Self { case, pool, before, backup } = &self;
        let is_incomplete = case.loss == Loss::Composite || (case.loss, case.how) == (Loss::Everything, Restore::Apply);
        let after = eventually(&format!("the pool is ready after {case:?}"), async || {
            pool.stack.cluster.collect_garbage(backup.objects()).await?;
            if is_incomplete {
                self.end_waits().await?;
            }
            pool.check_ready().await
        })
        .await?;
        let is_reset =
            |it: &&Value| it["reason"] == "RotatedToken" && it["involvedObject"]["name"] == name(&after.runner);
        let events = pool.events().await?;
        if let Some(event) = events.iter().rfind(is_reset).filter(|_| after.in_gitlab.resets != before.in_gitlab.resets)
        {
            let is_lost = event["involvedObject"]["uid"] == before.runner["metadata"]["uid"];
            let runner = if is_lost { "lost" } else { "restored" };
            bail!("after {case:?}, the token was reset for the {runner} Runner: {}", event["message"]);
        }
        let state = |it: &Ready| json!([name(&it.composite), name(&it.runner), it.in_gitlab.id, it.in_gitlab.resets]);
        ensure!(state(&after) == state(before), "after {case:?}, {} became {}", state(before), state(&after));
        let mut writes = pool.team.gitlab.requests();
        writes.retain(|it| it.method != "GET" && !["graphql", "verify"].iter().any(|read| it.path.contains(read)));
        ensure!(writes.is_empty(), "after {case:?}, GitLab got {writes:?}");
        self.pool.finish().await
    }
}

async fn back_up<'a>(stack: &'a Stack, orders: &[bool]) -> Result<Vec<Run<'a>>> {
    let mut runs = Vec::new();
    for loss in [Loss::Everything, Loss::Namespace, Loss::Composite] {
        for how in [Restore::Velero, Restore::Apply] {
            runs.extend(orders.iter().map(|&is_reversed| Run::back_up(stack, Case { loss, how, is_reversed })));
        }
    }
    try_join_all(runs).await
}

fn start(stack: &Stack) -> Result<Vec<Process>> {
    [&stack.provider, &stack.claims, &stack.composites].into_iter().map(Program::spawn).collect()
}

#[tokio::test]
async fn a_pool_keeps_working_after_a_restore_in_either_order_while_the_controllers_run() -> Result<()> {
    let stack = Stack::idle().await?;
    let _running = start(&stack)?;
    let runs = back_up(&stack, &[false, true]).await?;
    try_join_all(runs.iter().map(Run::lose_and_restore)).await?;
    try_join_all(runs.into_iter().map(Run::check)).await.map(drop)
}

#[tokio::test]
async fn a_pool_keeps_working_after_a_restore_while_the_controllers_were_stopped() -> Result<()> {
    let stack = Stack::idle().await?;
    let running = start(&stack)?;
    let runs = back_up(&stack, &[false]).await?;
    drop(running);
    try_join_all(runs.iter().map(Run::lose_and_restore)).await?;
    let _running = start(&stack)?;
    try_join_all(runs.into_iter().map(Run::check)).await.map(drop)
}

#[tokio::test]
async fn a_pool_whose_imported_runner_was_replaced_keeps_the_replacement() -> Result<()> {
    let stack = Stack::idle().await?;
    let _running = start(&stack)?;
    let case = async |loss| {
        let mut pool = Pool::new(&stack, &Team::new(&stack).await?, "build");
        let imported = pool.team.gitlab.add_runner(Some(Owner::Project(PROJECT_ID))).id;
        pool.claim["metadata"]["annotations"] =
            json!({"crossplane.io/external-name": imported.to_string(), "longeron.dev/rotate-requested-at": "now"});
        pool.apply(json!({"projectId": PROJECT_ID})).await?;
        let runner = pool.ready().await?.runner;
        ensure!(pool.team.gitlab.delete_runner(imported));
        stack.annotate(&runner, "crossplane.io/reconcile-requested-at", Some("now")).await?;
        pool.ready_and("it has another runner", |it| it.in_gitlab.id != imported).await?;
        let run = Run::of(pool, Case { loss, how: Restore::Apply, is_reversed: false }).await?;
        run.lose_and_restore().await?;
        run.check().await
    };
    tokio::try_join!(case(Loss::Everything), case(Loss::Composite)).map(drop)
}

#[tokio::test]
async fn a_pool_that_is_deleted_before_its_provider_has_seen_the_restore_leaves_nothing() -> Result<()> {
    let stack = Stack::idle().await?;
    let (provider, _running) = (stack.provider.spawn()?, [stack.claims.spawn()?, stack.composites.spawn()?]);
    let run = Run::back_up(&stack, Case { loss: Loss::Namespace, how: Restore::Apply, is_reversed: false }).await?;
    provider.kill()?;
    run.lose_and_restore().await?;
    stack.remove(&run.pool.claim).await?;
    eventually("the Runner is being deleted", async || {
        that(stack.get(&run.before.runner).await?["metadata"]["deletionTimestamp"].is_string())
    })
    .await?;
    let _provider = stack.provider.spawn()?;
    eventually("nothing is left of the pool", async || run.pool.check_gone().await).await
}
