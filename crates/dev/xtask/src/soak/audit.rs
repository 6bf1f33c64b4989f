//! Compares Kubernetes with GitLab, without trusting the provider's status.

use std::{collections::HashSet, fmt, time::Duration};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use sim_gitlab::Sim;
use tokio::time::sleep;

use crate::objects::{ROTATE_REQUESTED, conditions, has_finalizer, is_currently_true, runner_id, secret_text};
use crate::soak::workload::{Slot, Workload};

/// Renewals go on during an audit, and each leaves a dead token in the Secret between the reset and the write.
const RENEWAL_GAP: Duration = Duration::from_secs(2);

/// One line for each thing that is wrong.
#[derive(Default)]
pub(crate) struct Findings {
    pub(crate) leaks: Vec<String>,
    pub(crate) dead_tokens: Vec<String>,
    pub(crate) stuck: Vec<String>,
}

impl Findings {
    pub(crate) fn is_clean(&self) -> bool {
        self.leaks.is_empty() && self.dead_tokens.is_empty() && self.stuck.is_empty()
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { leaks, dead_tokens, stuck } = self;
        write!(f, "{} leaks, {} dead tokens, {} stuck objects", leaks.len(), dead_tokens.len(), stuck.len())
    }
}

pub(crate) async fn take(workload: &Workload<'_>) -> Result<Findings> {
    let (world, gitlab) = (workload.world, &workload.world.gitlab);
    let objects = workload.objects().await?;
    let mut findings = Findings { leaks: leaked_runners(gitlab, &objects), ..Findings::default() };
    let secrets = world.cluster.list("v1", "Secret", Some(&world.namespace)).await?;
    let mut suspects = Vec::new();
    for slot in &workload.slots {
        let object = objects.iter().find(|it| it["metadata"]["name"] == slot.runner.manifest["metadata"]["name"]);
        let secret = secrets.iter().find(|it| it["metadata"]["name"] == slot.name);
        let Some(object) = object else {
            findings.leaks.extend(secret.map(|_| format!("the Secret {} outlived its object", slot.name)));
            findings.stuck.extend((!slot.deleted).then(|| format!("{} vanished, though never deleted", slot.name)));
            continue;
        };
        if let Err(why) = check_settled(gitlab, slot, object) {
            findings.stuck.push(describe(slot, object, &why));
        }
        if !slot.deleted && check_token(gitlab, object, secret).is_err() {
            suspects.push((slot, object));
        }
    }
    if !suspects.is_empty() {
        sleep(RENEWAL_GAP).await;
    }
    for (slot, object) in suspects {
        if let Err(why) = check_token(gitlab, object, slot.runner.secret().await?.as_ref()) {
            findings.dead_tokens.push(describe(slot, object, &why));
        }
    }
    Ok(findings)
}

/// The objects and Events, one to a line: all that a reader with no access to Secrets can see.
pub(crate) async fn shown_in_cluster(workload: &Workload<'_>) -> Result<String> {
    let (objects, events) = (workload.objects().await?, workload.world.cluster.list("v1", "Event", None).await?);
    Ok(objects.iter().chain(&events).map(|it| format!("{it}\n")).collect())
}

fn leaked_runners(gitlab: &Sim, objects: &[Value]) -> Vec<String> {
    let named: HashSet<_> = objects.iter().filter_map(runner_id).collect();
    let describe = |it: sim_gitlab::Runner| {
        let (description, note) = (it.description.unwrap_or_default(), it.maintenance_note.unwrap_or_default());
        format!("no object names runner {}, made at {} as {description:?} with the note {note:?}", it.id, it.created_at)
    };
    gitlab.runners().into_iter().filter(|it| !named.contains(&it.id)).map(describe).collect()
}

fn check_settled(gitlab: &Sim, slot: &Slot<'_>, object: &Value) -> Result<()> {
    let (metadata, status) = (&object["metadata"], &object["status"]);
    ensure!(!slot.deleted, "its deletion has not finished");
    for type_ in ["Ready", "Synced"] {
        ensure!(is_currently_true(object, type_), "it is not {type_} at generation {}", metadata["generation"]);
    }
    ensure!(has_finalizer(object), "it has no finalizer");
    let request = &metadata["annotations"][ROTATE_REQUESTED];
    ensure!(request.is_null() || *request == status["lastHandledRotateAt"], "rotation {request} was never handled");

    let mut runner = runner_id(object).and_then(|id| gitlab.runner(id)).context("it names no runner in GitLab")?;
    // The soak's specs list the tag `soak` first.
    runner.tags.sort_by_key(|tag| tag != "soak");
    let actual = json!({"description": runner.description, "tagList": runner.tags, "paused": runner.paused});
    for (field, value) in actual.as_object().into_iter().flatten() {
        ensure!(object["spec"]["forProvider"][field] == *value, "GitLab has the {field} {value}, against the spec");
    }
    let note = runner.maintenance_note.unwrap_or_default();
    ensure!(note.is_empty(), "its runner still has the note {note:?}");
    Ok(())
}

fn check_token(gitlab: &Sim, object: &Value, secret: Option<&Value>) -> Result<()> {
    let id = runner_id(object).context("it names no runner")?;
    let secret = secret.context("it has no Secret")?;
    for key in ["token", "runner-token"] {
        let token = secret_text(secret, key)?;
        ensure!(gitlab.accepts(&token) == Some(id), "GitLab does not accept its {key} as runner {id}");
    }
    Ok(())
}

fn describe(slot: &Slot<'_>, object: &Value, why: &anyhow::Error) -> String {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let mut lines = vec![format!("{} ({}): {why:#}", slot.name, text(&object["apiVersion"]))];
    lines.extend(conditions(object).map(|it| {
        let [type_, status, reason, message] = ["type", "status", "reason", "message"].map(|field| text(&it[field]));
        format!("      {type_}={status} {reason} {message}")
    }));
    lines.join("\n")
}
