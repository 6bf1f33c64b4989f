//! Corrects the settings of a group or a project, and notes which of them GitLab ignored.

use anyhow::Result;
use gitlab_client::{Client, Endpoint, PathKind};
use longeron::{Diff, ErrorClass};
use serde_json::{Value, json};

use super::{
    Subject,
    observation::{self, IMPORT_URL},
    shares,
    shown::{self, Shown},
    spec::Memory,
};

/// Returns the new state.
pub(super) async fn update(client: &Client, subject: &Subject<'_>, id: u64, diff: &Diff) -> Result<Value> {
    let (Subject { spec, settings, .. }, empty) = (subject, json!({}));
    let (mut body, push_rule) = settings.for_update(diff);
    if diff.contains(IMPORT_URL) {
        body["import_url"] = subject.import_url().map_err(|why| ErrorClass::Rejected.wrap(why))?.into();
    }
    if body != empty {
        change(client, spec.kind, id, body).await?;
    }
    if push_rule != empty {
        change_push_rule(client, id, &push_rule).await?;
    }
    let mut shown = Shown::read(client, spec.kind, id).await?;
    if let Some(desired) = spec.shares.filter(|_| diff.contains(shares::FIELD)) {
        let desired = shares::desired(desired, super::today(client));
        shares::apply(client, spec.kind.with_id(id), &desired, &shares::shown(&shown.reply)?).await?;
    }
    if push_rule != empty {
        shown.read_push_rule(client, false).await?;
    }
    let mut ignored = subject.memory.ignored.clone();
    ignored.extend(settings.ignored_in(diff, &shown.reply));
    Ok(observation::state(&shown, Memory { ignored, ..Memory::default() }))
}

/// GitLab refuses an update of a project in which it recognises no setting. The present name makes it recognise one.
async fn change(client: &Client, kind: PathKind, id: u64, mut body: Value) -> Result<()> {
    let endpoint = Endpoint::one(kind, id);
    match client.put::<Value>(&endpoint, &body).await {
        Err(error) if error.has_status(400) && error.mentions("_access_level, ") => {
            body["name"] = Shown::read(client, kind, id).await?.reply["name"].take();
            Ok(client.put::<Value>(&endpoint, &body).await.map(drop)?)
        }
        reply => Ok(reply.map(drop)?),
    }
}

/// A 404 from the second request means that the edition or the licence has no push rules.
async fn change_push_rule(client: &Client, project: u64, body: &Value) -> Result<()> {
    let endpoint = shown::push_rule(project);
    let reply = match client.put::<Value>(&endpoint, body).await {
        Err(error) if error.has_status(404) => client.post(&endpoint, body).await,
        reply => reply,
    };
    match reply {
        Err(error) if !error.has_status(404) => Err(error.into()),
        _ => Ok(()),
    }
}
