//! The lifecycle of a `RunnerPool` claim, with no Crossplane installed.

use anyhow::{Result, ensure};
use chrono::Utc;

use super::rotation::wait_for_new_token;
use crate::demo::examples::Examples;
use crate::demo::runner::Runner;
use crate::demo::stack::Stack;
use crate::narrate::{checked, say};
use crate::objects::ROTATE_REQUESTED;

/// Expects GitLab to have no runners at the start, and checks that it has none at the end.
pub(super) async fn lifecycle(stack: &Stack, examples: &Examples) -> Result<()> {
    let pool = Runner::new(stack, examples.pool.clone());
    say(format_args!("A team applies {}, in its own namespace.", examples.pool_path.display()));
    pool.apply().await?;
    stack.eventually(&format!("{pool} is Ready"), async || pool.check_ready().await).await?;
    let composite = pool.follow("/spec/resourceRef").await?;
    let runner = composite.follow("/spec/resourceRefs/0").await?;
    stack.show_kubectl("get runnerpools,xrunnerpools,managed").await?;
    checked(format_args!("{pool} is Ready and bound to {composite}, which composed {runner}"));

    let (id, token, secret) = (runner.in_gitlab().await?.id, pool.token().await?, pool.secret_name());
    ensure!(stack.gitlab.accepts(&token) == Some(id), "the token in {secret} is not runner {id}'s");
    checked(format_args!("GitLab accepts the token in the claim's Secret, {secret}, as runner {id}"));

    pool.annotate(ROTATE_REQUESTED, &Utc::now().to_rfc3339()).await?;
    wait_for_new_token(stack, &pool, id, &token).await?;
    checked(format_args!("after {ROTATE_REQUESTED} on the claim, {secret} holds a new token that works"));

    pool.delete().await?;
    for part in [&pool, &composite, &runner] {
        stack.eventually(&format!("{part} and its Secret are gone"), async || part.check_gone().await).await?;
    }
    let left = stack.gitlab.runner_count();
    ensure!(left == 0, "GitLab still has {left} runners");
    checked("deleted the claim: all three objects and their Secrets are gone, and GitLab has no runners");
    Ok(())
}
