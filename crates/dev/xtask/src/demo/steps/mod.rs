//! The demo's steps. Each narrates one behaviour, and fails unless it can verify that behaviour.

mod claim;
mod crash;
mod diff;
mod lifecycle;
mod replacement;
mod rotation;
mod team;

use anyhow::{Context, Result};

use crate::demo::examples::Examples;
use crate::demo::runner::Runner;
use crate::demo::stack::Stack;
use crate::narrate::{heading, say};

pub(crate) async fn run(stack: &Stack, examples: &Examples) -> Result<()> {
    let mut runners = Runner::all(stack, examples);
    let project = runners.iter().find(|it| it.scope() == "project").context("the examples have no project runner")?;
    let unapplied = project.renamed("survivor");

    step("Apply the examples", lifecycle::apply(stack, examples)).await?;
    step("The objects become runners", lifecycle::become_ready(stack, &runners)).await?;
    step("Each token works", lifecycle::tokens_work(stack, &runners)).await?;
    step("See a change before it happens", diff::preview(stack, examples, project)).await?;
    step("Drift is repaired", lifecycle::repair_drift(stack, project)).await?;
    step("A token is replaced before it expires", rotation::rotate(stack, project)).await?;
    step("A runner that is deleted in GitLab is replaced", replacement::replace(stack, project)).await?;
    step("A create survives kill -9", crash::kill_in_mid_create(stack, &unapplied)).await?;
    runners.push(unapplied);
    step("Deletion leaves nothing behind", lifecycle::delete(stack, &runners)).await?;
    step("A claim becomes a runner", claim::lifecycle(stack, examples)).await?;
    step("A team gets its group, and its deletion spares other people's work", team::lifecycle(stack, examples))
        .await?;

    heading("Every step passed");
    say("`make dev` starts the same stack and leaves it to you and kubectl.");
    Ok(())
}

async fn step(title: &'static str, body: impl Future<Output = Result<()>>) -> Result<()> {
    heading(title);
    body.await.context(title)
}
