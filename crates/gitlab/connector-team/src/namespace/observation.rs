//! Reads a group or a project, and compares it with the managed resource.

use anyhow::Result;
use chrono::{TimeDelta, Utc};
use gitlab_client::{Client, Endpoint, Owner, PathKind, Reason};
use longeron::{ConnectionDetails, Identity, Observed, Resource};
use serde_json::{Value, json};

use super::{
    Namespace, Subject,
    settings::{Comparison, Origin},
    shares,
    shown::Shown,
    spec::{Memory, Spec},
};
use crate::{
    json::{as_state, decode},
    owner,
    report::with_unapplied,
};

pub(super) const IMPORT_URL: &str = "importUrl";
const RUNNERS_TOKEN: &str = "runnersToken";
/// How often a project is looked at while GitLab copies its repository.
const IMPORT_POLL: TimeDelta = TimeDelta::seconds(10);

/// `None` only if it is known to be gone.
pub(super) async fn read(client: &Client, subject: &Subject<'_>, id: u64) -> Result<Option<Shown>> {
    let (Subject { spec, memory, is_routine, .. }, owner) = (subject, subject.spec.kind.with_id(id));
    let has_lost_parent = spec.parent().is_some_and(|parent| client.has_departed(Owner::Group(parent)));
    let mut shown = match client.get(&Endpoint::one(spec.kind, id).polled(*is_routine)).await {
        Ok(reply) => Shown::of(id, reply)?,
        Err(error) => {
            if error.reason() != Reason::OwnerNotFound || !(memory.is_marked_for_deletion || has_lost_parent) {
                owner::require_gone(client, owner, error).await?;
            }
            client.note_departure(owner, true);
            return Ok(None);
        }
    };
    if shown.marked_for_deletion_on.is_some() || !subject.is_deleting {
        client.note_departure(owner, shown.marked_for_deletion_on.is_some());
    }
    if subject.settings.has_push_rules() && !subject.is_deleting {
        shown.read_push_rule(client, *is_routine).await?;
    }
    Ok(Some(shown))
}

/// `is_listed` says that `shown` comes from a list, which leaves out a few fields.
pub(super) fn interpret<K: Namespace>(
    client: &Client,
    resource: &Resource<K>,
    subject: &Subject<'_>,
    shown: Shown,
    is_listed: bool,
) -> Result<Observed<K>> {
    let found = compare(client, subject, &shown)?;
    let unlisted = if is_listed { subject.memory.unlisted.clone() } else { Value::Null };
    let state = state(&shown, Memory { ignored: found.ignored, unlisted, ..Memory::default() });
    let token = shown.reply["runners_token"].as_str().map(str::as_bytes).or(resource.published.get(RUNNERS_TOKEN));
    let details = ConnectionDetails::new().with(RUNNERS_TOKEN, token.unwrap_or_default());
    let mut observed = Observed::new(decode(&state)?).with_diff(found.diff).with_details(details);
    observed.identity = Some(Identity::new(None, shown.created_at));
    observed.misplaced = moved(&subject.spec, &shown);
    observed.unavailable = unavailable(&subject.spec, &shown);
    observed.again_at = is_importing(&shown).then(|| Utc::now() + IMPORT_POLL);
    observed.contents = Some(owner::placement(subject.spec.kind.with_id(shown.id)));
    // Access rules judge an import by where it is, and an update by where it would end up.
    observed.path = Some(shown.renamed(subject.spec.path.filter(|_| resource.is_verified).unwrap_or(&shown.path)));
    observed.marker = shown.marker;
    Ok(with_unapplied(observed, &found.unapplied))
}

/// `status.atProvider`, with fields that its type then drops.
pub(super) fn state(shown: &Shown, Memory { ignored, unlisted, .. }: Memory) -> Value {
    let mut state = as_state(&shown.reply);
    state["public"] = (shown.reply["visibility"] == "public").into();
    state["owner"] = Value::Null;
    state["ignoredSettings"] = json!(Some(ignored).filter(|ignored| !ignored.is_empty()));
    unlisted.as_object().into_iter().flatten().for_each(|(field, value)| state[field] = value.clone());
    state
}

fn compare(client: &Client, subject: &Subject<'_>, shown: &Shown) -> Result<Comparison> {
    // GitLab has renamed it, and an update would take the old path back.
    if shown.marked_for_deletion_on.is_some() || subject.is_deleting {
        return Ok(Comparison::default());
    }
    let origin = match (subject.is_created, subject.is_verified || shown.marker.is_some()) {
        (true, true) => Origin::Created,
        (true, false) => Origin::TakenOver,
        (false, _) => Origin::Imported,
    };
    let mut found = subject.settings.compare(&shown.reply, &subject.memory.ignored, origin);
    if let Some(desired) = subject.spec.shares {
        let desired = shares::desired(desired, super::today(client));
        found.diff = found.diff.compare(shares::FIELD, Some(&desired), &shares::shown(&shown.reply)?);
    }
    let Some(url) = subject.import_url_if_read() else { return Ok(found) };
    let is_same_url = shown.reply["import_url"].as_str().map(without_credentials) == Some(without_credentials(url));
    if shown.reply["mirror"] == true || found.diff.contains("mirror") {
        // GitLab never shows the password, so a changed Secret is sent even if the address is the same.
        let is_new_secret = subject.spec.import_source.is_some() && subject.is_verified && !subject.are_inputs_applied;
        let is_shown = shown.reply.get("import_url").is_some();
        found.diff = found.diff.changed_if(IMPORT_URL, (is_shown && !is_same_url) || is_new_secret);
    } else if !subject.is_created && !is_same_url {
        found.unapplied.push(format!("{IMPORT_URL} applies only to a mirror, or a project that this object creates"));
    }
    Ok(found)
}

/// What follows the scheme, the user and the password, without the `.git` that GitLab may add.
fn without_credentials(url: &str) -> &str {
    let address = url.split_once("://").map_or(url, |(_, rest)| rest);
    address.rsplit_once('@').map_or(address, |(_, rest)| rest).trim_end_matches('/').trim_end_matches(".git")
}

/// Says that it is in another group than the spec names.
pub(super) fn moved(spec: &Spec<'_>, shown: &Shown) -> Option<String> {
    let is_named = spec.parent().is_some() || (spec.parent_id.is_some() && spec.kind == PathKind::Group);
    (is_named && spec.parent() != shown.parent()).then(|| {
        format!(
            "the {} {} is at {}, which is not where spec.forProvider.{} says: transfer it in GitLab, or set that field \
             to {}",
            spec.noun(),
            shown.id,
            shown.full_path,
            spec.parent_field(),
            shown.parent().map_or(0, |parent| parent.0)
        )
    })
}

fn unavailable(spec: &Spec<'_>, shown: &Shown) -> Option<String> {
    if let Some(day) = shown.marked_for_deletion_on {
        let noun = spec.noun();
        return Some(format!("the {noun} was marked for deletion on {day}: to keep it, restore it in GitLab"));
    }
    if is_importing(shown) {
        return Some("GitLab is copying the repository".into());
    }
    (shown.reply["empty_repo"] == true && shown.reply["import_status"] == "failed")
        .then(|| "GitLab could not copy the repository: see status.atProvider.importError".into())
}

/// A mirror has these statuses whenever it pulls, so only an empty repository counts.
fn is_importing(shown: &Shown) -> bool {
    shown.reply["empty_repo"] == true && matches!(shown.reply["import_status"].as_str(), Some("scheduled" | "started"))
}
