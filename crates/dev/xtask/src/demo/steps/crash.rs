//! `kill -9` at the worst moment: GitLab has made a runner, and nobody else knows its ID or its token.

use anyhow::{Context, Result, ensure};
use sim_gitlab::Fault;

use crate::demo::runner::Runner;
use crate::demo::stack::Stack;
use crate::narrate::{checked, say};

/// `runner` must not have been applied yet.
pub(super) async fn kill_in_mid_create(stack: &Stack, runner: &Runner<'_>) -> Result<()> {
    let ids = || stack.gitlab.runners().into_iter().map(|it| it.id);
    let before: Vec<_> = ids().collect();
    let added = || ids().filter(|id| !before.contains(id)).collect::<Vec<_>>();

    stack.gitlab.inject(Fault::on("POST", "/api/v4/user/runners").times(1).commit_then_hang());
    say(format_args!("We apply {runner}. GitLab will commit the create, and never reply."));
    runner.apply().await?;
    let id =
        stack.eventually("GitLab commits the create", async || added().pop().context("it has no new runner")).await?;
    stack.provider.kill()?;
    ensure!(runner.in_gitlab().await.is_err(), "the object knew its runner before the kill");
    ensure!(runner.secret().await?.is_none(), "the Secret was written before the kill");
    checked(format_args!(
        "killed the provider: GitLab has runner {id}, and Kubernetes has neither its ID nor its token"
    ));

    say("The provider starts again, and looks for the marker that its create left in the runner's note.");
    stack.provider.start()?;
    stack.eventually(&format!("{runner} is Ready"), async || runner.check_ready().await).await?;
    let (named, added) = (runner.in_gitlab().await?.id, added());
    ensure!(named == id && added == [id], "the object names runner {named}, and GitLab gained {added:?}");
    checked(format_args!("{runner} is Ready as runner {id}, and GitLab has no second one"));
    let secret = runner.secret_name();
    ensure!(stack.gitlab.accepts(&runner.token().await?) == Some(id), "the token in {secret} is not runner {id}'s");
    checked(format_args!("GitLab accepts the token in {secret} as runner {id}"));
    Ok(())
}
