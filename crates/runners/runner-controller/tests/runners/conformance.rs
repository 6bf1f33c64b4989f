//! A fault at every write of both controllers, over bind, compose and delete. The provider runs undisturbed.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use anyhow::Result;
use longeron_testkit::conformance::{Controller, Faults, Scenario, Stage};
use serde_json::{Value, json};
use sim_gitlab::PROJECT_ID;

use crate::{
    objects::items,
    pool::{Pool, Ready},
    stack::Stack,
    team::{SECRETS, Team},
};

/// The least that `docs/guarantees.md` claims.
const FAULT_POINTS: usize = 150;
const CONCURRENCY: usize = 4;
/// Three times the controllers' first backoff.
const POLL_INTERVAL: Duration = Duration::from_millis(150);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Story {
    BindAndCompose,
    Delete,
}

/// The controllers watch every namespace, so each environment has a cluster of its own.
struct Environment {
    stack: Stack,
    team: Team,
    runs: AtomicUsize,
}

impl Environment {
    async fn open() -> Result<Self> {
        let stack = Stack::without_controllers().await?;
        Ok(Self { team: Team::new(&stack).await?, stack, runs: AtomicUsize::new(0) })
    }
}

struct Run {
    environment: Arc<Environment>,
    story: Story,
    prefix: String,
}

impl Run {
    fn new(environment: Arc<Environment>, story: Story) -> Self {
        Self { prefix: format!("run{}", environment.runs.fetch_add(1, Ordering::Relaxed)), environment, story }
    }

    fn pool(&self) -> Pool<'_> {
        Pool::new(&self.environment.stack, &self.environment.team, &self.prefix)
    }

    async fn apply(&self) -> Result<()> {
        self.pool().apply(json!({"projectId": PROJECT_ID, "tagList": ["a"]})).await
    }
}

impl Scenario for Run {
    fn controllers(&self, _: &Stage) -> Vec<Controller<'_>> {
        let Stack { claims, composites, .. } = &self.environment.stack;
        [claims, composites].map(|it| Controller::new(it.name, &it.identity, it.command())).into()
    }

    async fn prepare(&mut self, context: &Stage) -> Result<()> {
        if self.story == Story::Delete {
            self.apply().await?;
            context.await_quiet(POLL_INTERVAL, async || self.pool().check_ready().await).await?;
        }
        Ok(())
    }

    async fn begin(&self) -> Result<()> {
        match self.story {
            Story::BindAndCompose => self.apply().await,
            Story::Delete => self.environment.stack.remove(&self.pool().claim).await,
        }
    }

    async fn ending(&self) -> Result<Value> {
        if self.story == Story::Delete {
            return self.pool().check_gone().await.map(|()| Value::Null);
        }
        let Ready { claim, composite, runner, secret, in_gitlab } = self.pool().check_ready().await?;
        let objects = [claim, composite, runner, secret].each_ref().map(shape);
        Ok(json!([objects, in_gitlab.tags]))
    }

    async fn review(&self) -> Result<Vec<(&'static str, String)>> {
        let pool = self.pool();
        let objects = json!([self.environment.stack.find(&pool.claim).await?, pool.composites().await?]);
        let events = json!(pool.events().await?);
        Ok(vec![("an Event", events.to_string()), ("the claim or its composite", objects.to_string())])
    }

    fn secrets(&self) -> Vec<String> {
        self.environment.team.gitlab.runners().into_iter().map(|it| it.token).chain(SECRETS.map(String::from)).collect()
    }

    async fn clean_up(&self) -> Result<()> {
        let (stack, pool) = (&self.environment.stack, self.pool());
        // Every later run would have to read them again.
        for event in pool.events().await? {
            stack.remove(&event).await?;
        }
        if self.story == Story::Delete {
            return Ok(());
        }
        for object in pool.composites().await?.iter().chain([&pool.claim]) {
            stack.patch(object, json!({"metadata": {"finalizers": null}})).await?;
            stack.remove(object).await?;
        }
        // The provider removes the runner from GitLab.
        for runner in pool.runners().await? {
            stack.delete(&runner).await?;
        }
        for secret in pool.secrets().await? {
            stack.remove(&secret).await?;
        }
        Ok(())
    }
}

/// An object without its names, IDs, times and secret values.
fn shape(object: &Value) -> Value {
    let keys = |map: &Value| json!(map.as_object().map(|map| map.keys().collect::<Vec<_>>()));
    let (metadata, conditions) = (&object["metadata"], items(&object["status"]["conditions"]).iter());
    let conditions: BTreeMap<_, _> = conditions.map(|it| (it["type"].to_string(), &it["reason"])).collect();
    let maps = [&metadata["labels"], &metadata["annotations"], &object["spec"], &object["status"], &object["data"]];
    json!([maps.map(keys), metadata["finalizers"], items(&metadata["ownerReferences"]).len(), conditions])
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pool_survives_every_fault_in_bind_compose_and_delete() -> Result<()> {
    let (faults, stories) = (Faults::new(POLL_INTERVAL).writes_vary(), [Story::BindAndCompose, Story::Delete]);
    let report = faults
        .run(&stories, CONCURRENCY, Environment::open, async |environment, story| Ok(Run::new(environment, story)))
        .await?;
    println!("{report}");
    report.expect_fault_points(FAULT_POINTS)
}
