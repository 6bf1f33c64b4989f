//! A token that is replaced before it expires.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use chrono::Utc;

use crate::demo::runner::Runner;
use crate::demo::stack::Stack;
use crate::narrate::{checked, say};
use crate::objects::ROTATE_REQUESTED;

/// The provider renews in the last third of a token's lifetime, which must be long enough on a busy machine.
const TOKEN_LIFETIME: Duration = Duration::from_secs(12);

pub(super) async fn rotate(stack: &Stack, runner: &Runner<'_>) -> Result<()> {
    let (id, first) = (runner.in_gitlab().await?.id, runner.token().await?);
    stack.gitlab.set_token_lifetime(Some(TOKEN_LIFETIME));
    say(format_args!(
        "GitLab now issues tokens that last {TOKEN_LIFETIME:?}. The annotation {ROTATE_REQUESTED} asks for one."
    ));
    runner.annotate(ROTATE_REQUESTED, &Utc::now().to_rfc3339()).await?;
    let short = wait_for_new_token(stack, runner, id, &first).await?;
    let expiry = runner.in_gitlab().await?.token_expires_at.context("the new token never expires")?;
    checked(format_args!("{} holds a new token, which expires at {}", runner.secret_name(), expiry.time()));

    // The next token never expires, because further renewals would race with the checks of later steps.
    stack.gitlab.set_token_lifetime(None);
    say("Nobody asks again. The provider renews it after two thirds of its life.");
    wait_for_new_token(stack, runner, id, &short).await?;
    let spare = (expiry - Utc::now()).to_std().ok().context("the token expired before it was replaced")?;
    checked(format_args!("with {spare:.1?} to spare, GitLab refuses the old token and accepts the new one"));

    let now = runner.in_gitlab().await?;
    ensure!(now.id == id, "runner {id} was replaced by runner {}", now.id);
    ensure!(now.resets == 2, "the token was reset {} times, and twice was enough", now.resets);
    checked(format_args!("it is still runner {id}"));
    Ok(())
}

/// Waits until the Secret holds another working token for runner `id`, and checks that `old` is dead.
pub(super) async fn wait_for_new_token(stack: &Stack, runner: &Runner<'_>, id: u64, old: &str) -> Result<String> {
    let new = stack
        .eventually("the Secret holds a new token that works", async || {
            let token = runner.token().await?;
            ensure!(token != old, "it holds the old one");
            ensure!(stack.gitlab.accepts(&token) == Some(id), "GitLab does not accept it as runner {id}");
            Ok(token)
        })
        .await?;
    ensure!(stack.gitlab.accepts(old).is_none(), "GitLab still accepts the old token");
    Ok(new)
}
