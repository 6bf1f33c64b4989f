//! The demo's script. An act is an async function that narrates one thing and fails unless it really happened.

mod claim;
mod crash;
mod lifecycle;
mod replacement;
mod rotation;

use anyhow::{Context, Result};

use crate::examples::Examples;
use crate::narrate::{heading, say};
use crate::runner::Runner;
use crate::stack::Stack;

pub(crate) async fn play(stack: &Stack, examples: &Examples) -> Result<()> {
    let mut runners = Runner::all(stack, examples);
    let project = runners.iter().find(|it| it.scope() == "project").context("the examples have no project runner")?;
    let newcomer = project.renamed("survivor");

    act("Apply the examples", lifecycle::apply(stack, examples)).await?;
    act("The objects become runners", lifecycle::become_ready(stack, &runners)).await?;
    act("Each token works", lifecycle::tokens_work(stack, &runners)).await?;
    act("Drift is repaired", lifecycle::repair_drift(stack, project)).await?;
    act("A token is replaced before it expires", rotation::rotate(stack, project)).await?;
    act("A runner that is deleted in GitLab is replaced", replacement::replace(stack, project)).await?;
    act("A create survives kill -9", crash::kill_in_mid_create(stack, &newcomer)).await?;
    runners.push(newcomer);
    act("Deletion leaves nothing behind", lifecycle::delete(stack, &runners)).await?;
    act("A claim becomes a runner", claim::live_and_go(stack, examples)).await?;

    heading("Every step passed");
    say("`make dev` starts the same stack and leaves it to you and kubectl.");
    Ok(())
}

async fn act(title: &'static str, body: impl Future<Output = Result<()>>) -> Result<()> {
    heading(title);
    body.await.context(title)
}
