//! A runner's lifecycle, from `kubectl apply` to `kubectl delete`.

use anyhow::{Context, Result, ensure};

use crate::demo::examples::Examples;
use crate::demo::runner::Runner;
use crate::demo::stack::{POLL, Stack};
use crate::narrate::{checked, say};

pub(super) async fn apply(stack: &Stack, examples: &Examples) -> Result<()> {
    for manifest in &examples.manifests {
        let path = examples.directory.join(&manifest.path).display().to_string();
        stack.cluster.apply(&manifest.yaml_for(&stack.gitlab.url())?).await.context(path.clone())?;
        checked(format_args!("applied {path}"));
    }
    Ok(())
}

pub(super) async fn become_ready(stack: &Stack, runners: &[Runner<'_>]) -> Result<()> {
    for scope in ["project", "group", "instance"] {
        ensure!(runners.iter().any(|runner| runner.scope() == scope), "the examples have no {scope} runner");
    }
    for runner in runners {
        stack.eventually(&format!("{runner} is Ready"), async || runner.check_ready().await).await?;
        let created = runner.in_gitlab().await?;
        let kind = created.runner_type.as_str();
        ensure!(kind.starts_with(runner.scope()), "{runner} is of {kind} in GitLab");
        checked(format_args!("{runner} is Ready, and is runner {} in GitLab", created.id));
    }
    stack.show_kubectl("get managed").await?;
    let count = stack.gitlab.runner_count();
    ensure!(count == runners.len(), "GitLab has {count} runners for {} objects", runners.len());
    checked(format_args!("GitLab has these {count} runners and no others"));
    Ok(())
}

pub(super) async fn tokens_work(stack: &Stack, runners: &[Runner<'_>]) -> Result<()> {
    say("GitLab shows a runner's token only once. The provider has saved each in a Secret.");
    stack.show_kubectl("get secrets --selector longeron.dev/published-by").await?;
    for runner in runners {
        let (id, secret) = (runner.in_gitlab().await?.id, runner.secret_name());
        ensure!(stack.gitlab.accepts(&runner.token().await?) == Some(id), "the token in {secret} is not runner {id}'s");
        checked(format_args!("GitLab accepts the token in {secret} as runner {id}"));
    }
    Ok(())
}

pub(super) async fn repair_drift(stack: &Stack, runner: &Runner<'_>) -> Result<()> {
    let before = runner.in_gitlab().await?;
    stack.gitlab.edit_runner(before.id, |runner| {
        runner.description = Some("Edited by hand".into());
        runner.tags = vec!["windows".into()];
    });
    say(format_args!("Someone changes the description and tags of {runner} in GitLab."));
    say(format_args!("The provider polls every {POLL} here."));

    let settings = |mut runner: sim_gitlab::Runner| {
        runner.tags.sort();
        (runner.description.unwrap_or_default(), runner.tags)
    };
    let wanted = settings(before);
    stack
        .eventually("the settings are restored", async || {
            let now = settings(runner.in_gitlab().await?);
            ensure!(now == wanted, "GitLab has {now:?}");
            Ok(())
        })
        .await?;
    checked(format_args!("GitLab again has the description {:?} and the tags {:?}", wanted.0, wanted.1));

    let message = stack
        .eventually("an Event names both fields", async || {
            let messages = runner.events("UpdatedExternalResource").await?;
            let found = messages.iter().find(|it| it.contains("description") && it.contains("tagList"));
            found.cloned().with_context(|| format!("the update Events are {messages:?}"))
        })
        .await?;
    checked(format_args!("an Event on {} says what differed:\n    {message}", runner.name()));
    Ok(())
}

pub(super) async fn delete(stack: &Stack, runners: &[Runner<'_>]) -> Result<()> {
    for runner in runners {
        let token = runner.token().await?;
        runner.delete().await?;
        stack.eventually(&format!("{runner} and its Secret are gone"), async || runner.check_gone().await).await?;
        ensure!(stack.gitlab.accepts(&token).is_none(), "GitLab still accepts the token of {runner}");
        checked(format_args!("deleted {runner}: its Secret is gone, and GitLab refuses its token"));
    }
    let left = stack.gitlab.runner_count();
    ensure!(left == 0, "GitLab still has {left} runners");
    checked("GitLab has no runners");
    Ok(())
}
