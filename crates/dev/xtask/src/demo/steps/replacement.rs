//! A runner that someone deletes in GitLab.

use anyhow::{Result, ensure};

use crate::demo::runner::Runner;
use crate::demo::stack::Stack;
use crate::narrate::{checked, say};

const CONFIRM_GONE: &str = "longeron.dev/confirm-gone";

pub(super) async fn replace(stack: &Stack, runner: &Runner<'_>) -> Result<()> {
    let (old, count) = (runner.in_gitlab().await?.id, stack.gitlab.runner_count());
    stack.gitlab.delete_runner(old);
    say(format_args!("Someone deletes runner {old} in GitLab."));
    if stack.gitlab.profile().fine_grained {
        say("GitLab does not tell a fine-grained token whether a runner is deleted or hidden, so the provider asks.");
        let message = stack
            .eventually("the provider says that it cannot tell", async || {
                let message = runner.message("Synced").await?;
                ensure!(message.contains(CONFIRM_GONE), "it says {message:?}");
                Ok(message)
            })
            .await?;
        ensure!(stack.gitlab.runner_count() == count - 1, "a runner was made on a guess");
        checked(format_args!("nothing was made, and {} says:\n    {message}", runner.name()));
        runner.annotate(CONFIRM_GONE, &old.to_string()).await?;
        say(format_args!("We set {CONFIRM_GONE} to {old}."));
    }
    let new = stack
        .eventually(&format!("{runner} is Ready as another runner"), async || {
            let new = runner.in_gitlab().await?.id;
            ensure!(stack.gitlab.accepts(&runner.token().await?) == Some(new), "the token is not runner {new}'s");
            runner.check_ready().await.map(|()| new)
        })
        .await?;
    let now = stack.gitlab.runner_count();
    ensure!(now == count, "GitLab has {now} runners, not {count}");
    checked(format_args!("{runner} is now runner {new}, and GitLab accepts the token in {}", runner.secret_name()));
    Ok(())
}
