//! `make dev`: leaves the stack running, to be used with `kubectl`.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use sim_gitlab::{ADMIN_TOKEN, Config, Sim};
use tokio::signal::unix::{SignalKind, signal};

use crate::demo::examples::{DEFAULT_ADDRESS, Examples, default_url};
use crate::demo::stack::Stack;
use crate::files;
use crate::narrate::{heading, say};

const LOG_INTERVAL: Duration = Duration::from_millis(500);

/// A simulator where the examples expect it, or on any free port if that one is taken.
pub(crate) async fn simulator(config: Config) -> Result<Sim> {
    match Sim::start_with(Config { listen: DEFAULT_ADDRESS, ..config.clone() }).await {
        Ok(sim) => Ok(sim),
        Err(_) => Sim::start_with(config).await,
    }
}

/// Says how to use the stack, then relays the provider's log until Ctrl-C.
pub(crate) async fn serve(stack: &Stack, examples: &Examples) -> Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    heading("Ready. In another terminal:");
    explain(stack, &usable_examples(stack, examples)?, &std::path::absolute(&examples.pool_path)?)?;

    heading("The provider's log. Ctrl-C stops everything and discards the cluster.");
    let mut shown = 0;
    loop {
        let output = stack.provider.output();
        // Whole lines only: the provider may be in the middle of one.
        let complete = output.rfind('\n').map_or(0, |end| end + 1);
        say(&output[shown..complete]);
        shown = complete;
        if tokio::time::timeout(LOG_INTERVAL, interrupt.recv()).await.is_ok() {
            return Ok(());
        }
    }
}

/// The examples' own directory if they name this simulator, or else a copy that does.
fn usable_examples(stack: &Stack, examples: &Examples) -> Result<PathBuf> {
    let url = stack.gitlab.url();
    if url == default_url() {
        return Ok(std::path::absolute(&examples.directory)?);
    }
    say(format_args!("# The simulator is at {url}, so these commands use a copy of the examples that names it."));
    // The copy is in the cluster's directory, so it is removed with the cluster however this process ends.
    let copy = stack.cluster.kubeconfig().with_file_name("examples");
    for manifest in &examples.manifests {
        files::write(&copy.join(&manifest.path), &manifest.yaml_for(&url)?)?;
    }
    Ok(copy)
}

fn explain(stack: &Stack, examples: &Path, pool: &Path) -> Result<()> {
    let kubectl = stack.cluster.kubectl();
    for (name, value) in kubectl.get_envs() {
        say(format_args!("export {}={}", name.display(), quoted(value.unwrap_or_default())));
    }
    let programs = Path::new(kubectl.get_program()).parent().context("kubectl is in no directory")?;
    let (programs, runners, examples) = (quoted(programs), quoted(examples.join("runners")), quoted(examples));
    let (pool, url) = (quoted(pool), stack.gitlab.url());
    say(format_args!(
        "export PATH={programs}:\"$PATH\"  # for kubectl

kubectl apply --recursive -f {examples}
kubectl get managed

# Change a runner in GitLab, and see it changed back.
curl -X PUT -H 'Private-Token: {ADMIN_TOKEN}' -d description=drifted {url}/api/v4/runners/1
kubectl get events

# Ask for a runner with a claim.
kubectl apply -f {pool}
kubectl get runnerpools,xrunnerpools

kubectl delete -f {pool} -f {runners}"
    ));
    Ok(())
}

/// Quotes `word` for a POSIX shell.
fn quoted(word: impl AsRef<OsStr>) -> String {
    format!("'{}'", word.as_ref().to_string_lossy().replace('\'', r"'\''"))
}
