//! A pool with the annotation `crossplane.io/external-name`.

use anyhow::Result;
use serde_json::json;
use sim_gitlab::{Owner, PROJECT_ID};

use crate::{
    pool::Pool,
    stack::Stack,
    team::{Team, ready_pool},
};

const EXTERNAL_NAME: &str = "crossplane.io/external-name";

#[tokio::test]
async fn a_pool_imports_the_runner_that_it_names_and_resets_its_token_only_when_asked() -> Result<()> {
    let stack = Stack::shared().await?;
    let mut pool = Pool::new(stack, &Team::new(stack).await?, "build");
    let existing = pool.team.gitlab.add_runner(Some(Owner::Project(PROJECT_ID)));
    pool.claim["metadata"]["annotations"] = json!({EXTERNAL_NAME: existing.id.to_string()});
    pool.apply(json!({"projectId": PROJECT_ID, "description": "imported"})).await?;
    stack.condition(&pool.claim, "Imported", "False", "longeron.dev/rotate-requested-at").await?;
    let runner = pool.team.only_runner()?;
    assert_eq!((runner.id, runner.resets), (existing.id, 0));

    stack.annotate(&pool.claim, "longeron.dev/rotate-requested-at", Some("now")).await?;
    let runner = pool.ready().await?.in_gitlab;
    assert_eq!((runner.id, runner.resets, runner.description.as_deref()), (existing.id, 1, Some("imported")));
    stack.condition(&pool.claim, "Imported", "True", "").await?;

    stack.remove(&pool.ready().await?.runner).await?;
    pool.ready_and("a new Runner has made a new runner", |it| it.in_gitlab.id != existing.id).await?;
    pool.finish().await
}

#[tokio::test]
async fn an_import_that_is_refused_can_be_corrected() -> Result<()> {
    let stack = Stack::shared().await?;
    let mut pool = Pool::new(stack, &Team::new(stack).await?, "build");
    let gitlab = pool.team.gitlab.clone();
    let [wrong, right] =
        [gitlab.add_project("acme/other"), PROJECT_ID].map(|it| gitlab.add_runner(Some(Owner::Project(it))));
    pool.claim["metadata"]["annotations"] = json!({EXTERNAL_NAME: wrong.id.to_string()});
    pool.apply(json!({"projectId": PROJECT_ID})).await?;
    stack.condition(&pool.claim, "Imported", "False", "cannot import").await?;

    stack.annotate(&pool.claim, EXTERNAL_NAME, Some(&right.id.to_string())).await?;
    stack.condition(&pool.claim, "Imported", "False", "GitLab does not show the token").await?;
    assert_eq!(stack.get(&pool.claim).await?["status"]["runnerId"], right.id);
    assert_eq!(gitlab.runner_count(), 2);
    assert!(gitlab.delete_runner(wrong.id));
    pool.finish().await
}

#[tokio::test]
async fn a_pool_that_has_made_a_runner_keeps_it_and_says_so() -> Result<()> {
    let pool = ready_pool(json!({"projectId": PROJECT_ID})).await?;
    let (stack, own) = (pool.stack, pool.team.only_runner()?);
    let other = pool.team.gitlab.add_runner(Some(Owner::Project(PROJECT_ID)));
    stack.annotate(&pool.claim, EXTERNAL_NAME, Some(&other.id.to_string())).await?;
    stack.condition(&pool.claim, "Imported", "False", "a runner of its own").await?;

    stack.annotate(&pool.claim, EXTERNAL_NAME, None).await?;
    assert!(pool.team.gitlab.delete_runner(other.id));
    let ready = pool.ready_and("it has forgotten the request", |it| !it.claim.to_string().contains("Imported")).await?;
    assert_eq!(ready.runner["metadata"]["annotations"][EXTERNAL_NAME], own.id.to_string());
    assert_eq!(ready.in_gitlab.token, own.token);
    pool.finish().await
}
