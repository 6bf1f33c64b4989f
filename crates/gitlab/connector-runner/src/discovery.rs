//! Lists the runners that one project, one group or the instance owns.

use anyhow::Result;
use gitlab_client::{Client, Owner, OwnerPath, PathKind, Reason, Runner, RunnerList, Since};
use longeron::{Area, Discovered, Marker, Time};
use serde_json::{Value, json};

use crate::{Scope, Target};

pub(crate) async fn discover<S: Scope>(client: &Client, area: &Area) -> Result<Vec<Discovered<S::Kind>>> {
    let (owner, list) = match (Target::from_placement(&area.placement), S::OWNER) {
        (Some(Target::Known(owner @ Owner::Instance)), None) => (owner, RunnerList::Instance),
        (Some(Target::Known(owner @ Owner::Group(_))), Some(kind @ PathKind::Group))
        | (Some(Target::Known(owner @ Owner::Project(_))), Some(kind @ PathKind::Project)) => {
            (owner, RunnerList::At(OwnerPath::parse(kind, &area.path)?))
        }
        _ => return Ok(Vec::new()),
    };
    let listed = client.runners_since(owner, Since::ServerTime(Time::MIN_UTC)).await?;
    let ids: Vec<_> = listed.iter().map(|it| (it.id, Some(list.clone()))).collect();
    let (mut batch, mut all) = (client.batch_get_runners(S::OWNER, ids).await, Vec::new());
    for id in listed.iter().map(|it| it.id) {
        let (runner, stated) = match batch.remove(&id) {
            Some(batched) => (batched.runner, batched.metadata.owner),
            None => match client.runner(id).await {
                Ok(Some(runner)) => (runner, None),
                Ok(None) => continue,
                // Whoever may list an owner's runners may read its own. So this one comes from a group above.
                Err(error) if error.reason() == Reason::Denied => continue,
                Err(error) => return Err(error.into()),
            },
        };
        let mut own = stated.or_else(|| S::owner_from_details(&runner));
        if own.is_none() {
            own = client.runner_metadata(id).await.and_then(|it| it.owner).or(runner.assignments().next());
        }
        if own == Some(owner) {
            all.push(discovered::<S>(owner, &runner)?);
        }
    }
    Ok(all)
}

fn discovered<S: Scope>(owner: Owner, runner: &Runner) -> Result<Discovered<S::Kind>> {
    let (note, marker) = Marker::strip_from(runner.maintenance_note.text().unwrap_or_default());
    let settings = [
        ("description", json!(runner.description), json!("")),
        ("maintenanceNote", json!(note), json!("")),
        ("paused", json!(runner.paused), json!(false)),
        ("locked", json!(runner.locked), json!(false)),
        ("runUntagged", json!(runner.run_untagged), json!(true)),
        ("tagList", json!(crate::tags::normalise(&runner.tag_list)), json!([])),
        ("accessLevel", json!(runner.access_level), json!("not_protected")),
        ("maximumTimeout", json!(runner.maximum_timeout), json!(0)),
    ];
    let mut parameters: Value = settings
        .into_iter()
        .filter(|(_, value, default)| value != default)
        .map(|(field, value, _)| (field, value))
        .collect();
    match owner {
        Owner::Group(id) => parameters["groupId"] = id.0.into(),
        Owner::Project(id) => parameters["projectId"] = id.0.into(),
        Owner::Instance => {}
    }
    // A description can change, and need not be unique.
    let mut found =
        Discovered::new(runner.id.to_string(), format!("runner {}", runner.id), serde_json::from_value(parameters)?);
    found.marker = marker;
    Ok(found)
}
