//! Drives the cluster with `kubectl` and `helm`, as a user would.

use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use longeron_testkit::eventually_within;
use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, process::Command, time::Duration};

use crate::objects::{find_condition, secret_text};

/// Pulling an image or finalizing a namespace is slow on a busy machine.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(180);

/// Runs kubectl with arguments that are separated by spaces, and returns what it prints.
pub(crate) async fn kubectl(arguments: &str) -> Result<String> {
    with_input(arguments, "").await
}

pub(crate) async fn with_input(arguments: &str, input: &str) -> Result<String> {
    run("kubectl", arguments, input).await
}

pub(crate) async fn helm(arguments: &str) -> Result<String> {
    run("helm", arguments, "").await
}

async fn run(program: &str, arguments: &str, input: &str) -> Result<String> {
    let mut command = Command::new(program);
    command.args(arguments.split_whitespace()).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child =
        command.kill_on_drop(true).spawn().with_context(|| format!("cannot run {program}: is it on PATH?"))?;
    child.stdin.take().context("no input")?.write_all(input.as_bytes()).await?;
    let output = child.wait_with_output().await?;
    ensure!(output.status.success(), "{program} {arguments}: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8(output.stdout)?)
}

pub(crate) async fn apply(objects: &[Value]) -> Result<()> {
    with_input("apply --server-side --force-conflicts -f -", &list(objects)).await.map(drop)
}

pub(crate) async fn delete(objects: &[Value]) -> Result<()> {
    with_input("delete --ignore-not-found --timeout=3m -f -", &list(objects)).await.map(drop)
}

/// Replaces an object with its manifest, which drops its finalizer, and checks that it cannot be deleted then.
///
/// Its controller must be down, or the manifest must pause it.
pub(crate) async fn replace_and_try_to_delete(manifest: &Value) -> Result<()> {
    let manifest = manifest.to_string();
    until("no other write comes between", async || with_input("replace -f -", &manifest).await).await?;
    let refusal = with_input("delete -f -", &manifest).await.err().context("a replaced object could be deleted")?;
    ensure!(refusal.to_string().contains("has lost its finalizer"), "{refusal}");
    Ok(())
}

fn list(objects: &[Value]) -> String {
    json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string()
}

/// `kubectl get WHAT` as JSON, or null if there is no such object.
pub(crate) async fn get(what: &str) -> Result<Value> {
    let text = kubectl(&format!("get {what} --ignore-not-found -o json")).await?;
    Ok(if text.trim().is_empty() { Value::Null } else { serde_json::from_str(&text)? })
}

/// The text under a key of the Secret that `what` names.
pub(crate) async fn secret_value(what: &str, key: &str) -> Result<String> {
    secret_text(&get(what).await?, key).with_context(|| format!("cannot read {what}"))
}

/// The object, or the items of the list.
pub(crate) async fn all(what: &str) -> Result<Vec<Value>> {
    Ok(match get(what).await? {
        Value::Null => Vec::new(),
        one => one["items"].as_array().cloned().unwrap_or_else(|| vec![one]),
    })
}

/// Waits until `check` passes, trying about once a second, because each attempt starts a process.
pub(crate) async fn until<T>(what: &str, check: impl AsyncFn() -> Result<T>) -> Result<T> {
    eventually_within(TIMEOUT, what, async || {
        let result = check().await;
        if result.is_err() {
            tokio::time::sleep(Duration::from_millis(700)).await;
        }
        result
    })
    .await
}

/// Waits until `what` matches at least one object, and every match has the condition with this status.
pub(crate) async fn condition(what: &str, type_: &str, status: &str) -> Result<Vec<Value>> {
    until(&format!("{what} has {type_}={status}"), async || {
        let objects = all(what).await?;
        ensure!(!objects.is_empty(), "there is none");
        for object in &objects {
            let conditions = &object["status"]["conditions"];
            ensure!(
                find_condition(object, type_)["status"] == status,
                "{} has {conditions}",
                object["metadata"]["name"]
            );
        }
        Ok(objects)
    })
    .await
}

/// Waits until the object's `Ready` condition has this reason, and returns its message.
pub(crate) async fn ready_reason(what: &str, reason: &str) -> Result<String> {
    until(&format!("{what} says {reason}"), async || {
        let object = get(what).await?;
        let ready = find_condition(&object, "Ready");
        ensure!(ready["reason"] == reason, "it has {}", object["status"]["conditions"]);
        Ok(ready["message"].as_str().unwrap_or_default().to_owned())
    })
    .await
}

pub(crate) async fn gone(what: &str) -> Result<()> {
    until(&format!("{what} is gone"), async || {
        let left: Vec<_> = all(what).await?.iter().map(|it| json!([it["metadata"], it["status"]])).collect();
        ensure!(left.is_empty(), "{}", json!(left));
        Ok(())
    })
    .await
}
