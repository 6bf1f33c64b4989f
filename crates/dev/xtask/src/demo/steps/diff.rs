//! `diff` predicts an edit and a new team, and changes nothing.

use std::process::Command;

use anyhow::{Result, ensure};
use longeron_testkit::Finished;
use serde_json::json;

use crate::demo::examples::Examples;
use crate::demo::runner::Runner;
use crate::demo::stack::Stack;
use crate::narrate::{checked, say};
use crate::programs::{GITLAB, built};

const DESCRIPTION: &str = "Builds releases";

pub(super) async fn preview(stack: &Stack, examples: &Examples, runner: &Runner<'_>) -> Result<()> {
    let mut edited = runner.manifest().clone();
    edited["spec"]["forProvider"]["description"] = json!(DESCRIPTION);
    say(format_args!("We edit the manifest of {runner}, add a team's, and ask what applying them would do."));
    let diff = stack.eventually("every replica of GitLab's database has the runner", async || {
        let mut command = Command::new(built(GITLAB)?);
        command.args(["diff", "-f", "-", "-f"]).arg(&examples.team_path);
        command.env("KUBECONFIG", stack.cluster.kubeconfig()).env("NO_PROXY", "127.0.0.1").env("no_proxy", "127.0.0.1");
        let diff = Finished::run(command, &edited.to_string()).await?;
        ensure!(!diff.stdout.contains("to become visible"), "{}", diff.stdout);
        Ok(diff)
    });
    let Finished { code, stdout, stderr } = diff.await?;
    say(format_args!("\n$ {GITLAB} diff -f - -f {}\n{stdout}{stderr}\n", examples.team_path.display()));

    let creates = examples.team.iter().filter(|object| object["kind"] != "Secret").count();
    ensure!(code == 1 && stdout.ends_with(&format!("{creates} to create, 1 to update.\n")), "it exited with {code}");
    let is_untouched = runner.in_gitlab().await?.description.as_deref() != Some(DESCRIPTION);
    ensure!(is_untouched && stack.gitlab.groups() == ["acme"], "diff changed GitLab");
    checked("diff exits with 1, since there are changes, and GitLab is as it was");
    Ok(())
}
