//! Creating, reading and changing a runner.
//!
//! No check writes a setting twice. An update that reads a stale row skips the values that seem unchanged.

use reqwest::Method;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::assumption::{Assumption, PASSED};
use crate::{Context, Verdict, runner::Runner};

/// The most characters that a maintenance note may have.
const MAX_NOTE: usize = 1024;
/// Like the marker by which the provider finds the result of an interrupted create.
const MARKER: &str = "[longeron:contract]";

pub(super) fn assumptions() -> Vec<Assumption> {
    vec![
        Assumption::new("create-reply", "a create gives 201 with id, token and token_expires_at", create_reply),
        Assumption::new("details-fields", "details have each field that we read, with its default", details_fields),
        Assumption::new("create-settings", "a create stores every setting", create_settings),
        Assumption::new("partial-update", "an update changes the settings given, and no other", partial_update),
        Assumption::new("write-visible", "a create and an update show within the allowed lag", write_visible),
        Assumption::new("note-visible", "details show a new runner's maintenance note to its creator", note_visible),
        Assumption::new("note-round-trip", "a note of 1,024 characters comes back exactly", note_round_trip),
        Assumption::new("tag-normalisation", "tags are split, trimmed, unquoted and deduplicated", tag_normalisation),
        Assumption::new("normal-tags", "tags that are already normal replace the list as they are", normal_tags),
        Assumption::new("clear-settings", "an empty text, an empty list and null clear a setting", clear_settings),
        Assumption::new("invalid-settings", "an invalid update gets 400 and a JSON error", invalid_settings),
    ]
}

/// Settings that all differ from the defaults.
fn unusual() -> Value {
    json!({
        "paused": true, "locked": true, "run_untagged": false, "tag_list": ["contract"],
        "access_level": "ref_protected", "maximum_timeout": 600,
    })
}

async fn create_reply(cx: &Context<'_>) -> Verdict {
    // Creating has checked the status, the ID and the token.
    let expiry = cx.shared_runner().await?.created.time("/token_expires_at")?;
    Ok(expiry.map(|time| format!("the token expires at {time}")))
}

async fn details_fields(cx: &Context<'_>) -> Verdict {
    let runner = cx.shared_runner().await?;
    let expected = json!({
        "id": runner.id, "runner_type": "project_type", "is_shared": false, "name": null,
        "description": cx.session.name, "paused": false, "locked": false, "run_untagged": true, "tag_list": [],
        "access_level": "not_protected", "maximum_timeout": null, "status": "never_contacted", "contacted_at": null,
        "groups": [],
    });
    let name = &cx.session.name;
    let project = json!({"id": cx.project.id, "name": name, "path": name, "path_with_namespace": cx.project.path});
    let path = runner.path();
    let judged = cx.session.read(&path, |reply| {
        reply.has("", &expected)?;
        reply.field("/online", "null or false", |it| matches!(it, Value::Null | Value::Bool(false)).then_some(()))?;
        reply.has("/projects/0", &project)?;
        reply.text("/projects/0/name_with_namespace")?;
        PASSED
    });
    judged.await
}

async fn create_settings(cx: &Context<'_>) -> Verdict {
    cx.await_details(&cx.create_runner(unusual()).await?, &unusual()).await?;
    PASSED
}

async fn partial_update(cx: &Context<'_>) -> Verdict {
    let mut expected = unusual();
    let runner = cx.create_runner(expected.clone()).await?;
    let changes = [("paused", json!(false)), ("access_level", json!("not_protected")), ("maximum_timeout", json!(900))];
    cx.update(&runner, &Value::from_iter(changes.clone())).await?;
    changes.into_iter().for_each(|(key, value)| expected[key] = value);
    expected["description"] = cx.session.name.as_str().into();
    cx.await_details(&runner, &expected).await?;
    PASSED
}

async fn write_visible(cx: &Context<'_>) -> Verdict {
    let runner = cx.create_runner(json!({})).await?;
    let created = Instant::now();
    cx.await_details(&runner, &json!({"id": runner.id})).await?;
    let after_create = created.elapsed();

    let change = json!({"description": "changed"});
    cx.update(&runner, &change).await?;
    let updated = Instant::now();
    cx.await_details(&runner, &change).await?;
    Ok(Some(format!("seen after {:.1} s and {:.1} s", after_create.as_secs_f64(), updated.elapsed().as_secs_f64())))
}

async fn note_visible(cx: &Context<'_>) -> Verdict {
    let note = json!({"maintenance_note": format!("two\nlines\n{MARKER}")});
    cx.await_details(&cx.create_runner(note.clone()).await?, &note).await?;
    PASSED
}

async fn note_round_trip(cx: &Context<'_>) -> Verdict {
    let runner = cx.create_runner(json!({"maintenance_note": MARKER})).await?;
    let (start, end) = (" <b>&\"\n", "\n ");
    let note = format!("{start}{}{end}", "é".repeat(MAX_NOTE - start.len() - end.len()));
    cx.update(&runner, &json!({"maintenance_note": note})).await?;
    let path = runner.path();
    let judged = cx.session.read(&path, |reply| match reply.text("/maintenance_note")? {
        stored if stored == note => PASSED,
        stored => Err(reply.broken(format!("has another note, of {} characters", stored.chars().count()))),
    });
    judged.await
}

async fn tag_normalisation(cx: &Context<'_>) -> Verdict {
    let runner = cx.create_runner(json!({"tag_list": [" b ,a", "", "a", "A", "\"c d\"", "it's"]})).await?;
    await_tags(cx, &runner, &["A", "a", "b", "c d", "it's"]).await
}

async fn normal_tags(cx: &Context<'_>) -> Verdict {
    let runner = cx.create_runner(json!({"tag_list": ["old"]})).await?;
    let tags = ["Linux", "c d", "it's", "linux", "é"];
    cx.update(&runner, &json!({"tag_list": tags})).await?;
    await_tags(cx, &runner, &tags).await
}

/// GitLab returns tags in no fixed order.
async fn await_tags(cx: &Context<'_>, runner: &Runner, sorted: &[&str]) -> Verdict {
    let is_same = |value: &Value| {
        let mut tags = value.as_array()?.iter().map(Value::as_str).collect::<Option<Vec<_>>>()?;
        tags.sort_unstable();
        (tags == sorted).then_some(None)
    };
    cx.session.read(&runner.path(), |reply| reply.field("/tag_list", &format!("{sorted:?}"), is_same)).await
}

async fn clear_settings(cx: &Context<'_>) -> Verdict {
    let set = json!({"maintenance_note": MARKER, "tag_list": ["contract"], "maximum_timeout": 600});
    let runner = cx.create_runner(set).await?;
    cx.update(&runner, &json!({"description": "", "maintenance_note": "", "tag_list": [], "maximum_timeout": null}))
        .await?;
    let is_blank = |value: &Value| (value.is_null() || value == "").then_some(());
    let path = runner.path();
    let judged = cx.session.read(&path, |reply| {
        reply.field("/description", "empty or null", is_blank)?;
        reply.field("/maintenance_note", "empty or null", is_blank)?;
        reply.has("", &json!({"tag_list": [], "maximum_timeout": null}))?;
        PASSED
    });
    judged.await
}

async fn invalid_settings(cx: &Context<'_>) -> Verdict {
    let runner = cx.create_runner(json!({})).await?;
    let cases = [
        ("a timeout below 600 s", json!({"maximum_timeout": 599})),
        ("no tags and no untagged jobs", json!({"run_untagged": false})),
        ("a note of 1,025 characters", json!({"maintenance_note": "x".repeat(MAX_NOTE + 1)})),
    ];
    for (case, settings) in cases {
        let reply = cx.write(Method::PUT, &runner.path(), Some(&settings)).await?;
        if reply.status != 400 || reply.error_text().is_none() {
            return Err(reply.unexpected().map_text(|text| format!("for {case}, {text}")));
        }
    }
    PASSED
}
