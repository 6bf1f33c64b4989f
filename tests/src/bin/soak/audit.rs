//! Compares Kubernetes with GitLab, believing nothing that the provider says of either.

use std::{collections::HashSet, fmt, time::Duration};

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use sim_gitlab::Sim;
use tokio::time::sleep;

use crate::{
    edits::ROTATE_REQUESTED,
    fleet::{Fleet, Member, is_held, runner_id},
};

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

pub(crate) async fn take(fleet: &Fleet<'_>) -> Result<Findings> {
    let (world, gitlab) = (fleet.world, &fleet.world.gitlab);
    let objects = fleet.objects().await?;
    let mut findings = Findings { leaks: unnamed_runners(gitlab, &objects), ..Findings::default() };
    let secrets = world.cluster.list("v1", "Secret", Some(&world.namespace)).await?;
    let mut suspects = Vec::new();
    for member in &fleet.members {
        let object = objects.iter().find(|it| it["metadata"]["name"] == member.runner.manifest["metadata"]["name"]);
        let secret = secrets.iter().find(|it| it["metadata"]["name"] == member.name);
        let Some(object) = object else {
            findings.leaks.extend(secret.map(|_| format!("the Secret {} outlived its object", member.name)));
            findings.stuck.extend((!member.deleted).then(|| format!("{} vanished, though never deleted", member.name)));
            continue;
        };
        if let Err(why) = check_settled(gitlab, member, object) {
            findings.stuck.push(describe(member, object, &why));
        }
        if !member.deleted && check_token(gitlab, object, secret).is_err() {
            suspects.push((member, object));
        }
    }
    if !suspects.is_empty() {
        sleep(RENEWAL_GAP).await;
    }
    for (member, object) in suspects {
        if let Err(why) = check_token(gitlab, object, member.runner.secret().await?.as_ref()) {
            findings.dead_tokens.push(describe(member, object, &why));
        }
    }
    Ok(findings)
}

/// The objects and Events, one to a line: all that a reader with no right to Secrets can see.
pub(crate) async fn shown_in_cluster(fleet: &Fleet<'_>) -> Result<String> {
    let (objects, events) = (fleet.objects().await?, fleet.world.cluster.list("v1", "Event", None).await?);
    Ok(objects.iter().chain(&events).map(|it| format!("{it}\n")).collect())
}

fn unnamed_runners(gitlab: &Sim, objects: &[Value]) -> Vec<String> {
    let named: HashSet<_> = objects.iter().filter_map(runner_id).collect();
    let describe = |it: sim_gitlab::Runner| {
        let (description, note) = (it.description.unwrap_or_default(), it.maintenance_note.unwrap_or_default());
        format!("no object names runner {}, made at {} as {description:?} with the note {note:?}", it.id, it.created_at)
    };
    gitlab.runners().into_iter().filter(|it| !named.contains(&it.id)).map(describe).collect()
}

fn check_settled(gitlab: &Sim, member: &Member<'_>, object: &Value) -> Result<()> {
    let (metadata, status) = (&object["metadata"], &object["status"]);
    ensure!(!member.deleted, "its deletion has not finished");
    for type_ in ["Ready", "Synced"] {
        let holds = conditions(object).any(|it| {
            it["type"] == type_ && it["status"] == "True" && it["observedGeneration"] == metadata["generation"]
        });
        ensure!(holds, "it is not {type_} at generation {}", metadata["generation"]);
    }
    ensure!(is_held(object), "it has no finalizer");
    let request = &metadata["annotations"][ROTATE_REQUESTED];
    ensure!(request.is_null() || *request == status["lastHandledRotateAt"], "rotation {request} was never handled");

    let mut runner = runner_id(object).and_then(|id| gitlab.runner(id)).context("it names no runner in GitLab")?;
    // The order in which the specs here list them.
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
        let token = String::from_utf8(BASE64_STANDARD.decode(secret["data"][key].as_str().unwrap_or_default())?)?;
        ensure!(gitlab.accepts(&token) == Some(id), "GitLab does not accept its {key} as runner {id}");
    }
    Ok(())
}

fn conditions(object: &Value) -> impl Iterator<Item = &Value> {
    object["status"]["conditions"].as_array().into_iter().flatten()
}

fn describe(member: &Member<'_>, object: &Value, why: &anyhow::Error) -> String {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let mut lines = vec![format!("{} ({}): {why:#}", member.name, text(&object["apiVersion"]))];
    lines.extend(conditions(object).map(|it| {
        let [type_, status, reason, message] = ["type", "status", "reason", "message"].map(|field| text(&it[field]));
        format!("      {type_}={status} {reason} {message}")
    }));
    lines.join("\n")
}
