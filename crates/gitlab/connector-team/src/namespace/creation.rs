//! Creates a group or a project, and finds one whose reply was lost.

use anyhow::{Result, anyhow};
use chrono::TimeDelta;
use connector_runner::{MAX_LOOKUP_AGE, Target, parse_id};
use gitlab_client::{Client, Endpoint, Error, GroupId, Owner, PathKind, Reason};
use longeron::{ErrorClass, Findings, Marker, Search};
use serde_json::Value;

use super::{Subject, shown::Shown, spec::Spec};
use crate::{owner, report::invalid};

/// GitLab's limit for a group. A project's is higher.
const MAX_DESCRIPTION: usize = 500;
/// How far the clocks may be apart when only this machine's time of an attempt is known.
const CLOCK_MARGIN: TimeDelta = TimeDelta::hours(1);
const NO_PARENT: &str = "no-parent";
const CHILD_OF: &str = "child-of/";

/// It differs from the placement of the group's members, so that a group does not wait for a marked project's object.
pub(super) fn placement(spec: &Spec<'_>) -> String {
    spec.parent().map_or_else(|| NO_PARENT.into(), |parent| format!("{CHILD_OF}{parent}"))
}

/// The whole path of a new one. `None` if GitLab shows no such parent group, and for a project of a user.
pub(super) async fn locate(client: &Client, subject: &Subject<'_>) -> Result<Option<String>> {
    let path = subject.spec.path_or(subject.name);
    let Some(parent) = subject.spec.parent() else { return Ok((subject.spec.kind == PathKind::Group).then_some(path)) };
    let above = Target::Known(Owner::Group(parent)).locate(client, MAX_LOOKUP_AGE).await?;
    Ok(above.map(|above| format!("{above}/{path}")))
}

/// The path for a create, unless the spec cannot be used for one.
fn permitted_path(subject: &Subject<'_>) -> Result<String> {
    if let Some(why) = subject.spec.privileged.filter(|_| !subject.may_use_instance) {
        let why = anyhow!("{why}, so this needs allowInstance in the provider config's spec.access");
        return Err(ErrorClass::Rejected.wrap(why));
    }
    let missing = || invalid(anyhow!("no path can be made from spec.forProvider.name: set spec.forProvider.path"));
    Some(subject.spec.path_or(subject.name)).filter(|path| !path.is_empty()).ok_or_else(missing)
}

/// Fails as a create would, if the spec cannot be used, the parent is missing or the path is taken.
pub(super) async fn check(client: &Client, subject: &Subject<'_>) -> Result<()> {
    permitted_path(subject)?;
    if let Some(parent) = subject.spec.parent()
        && let Err(error) = Target::Known(Owner::Group(parent)).check_shown(client).await
    {
        // A project may be in a user's namespace, which is no group.
        let is_personal =
            subject.spec.kind == PathKind::Project && client.get::<Value>(&Endpoint::namespace(parent)).await.is_ok();
        return if is_personal { Ok(()) } else { Err(error) };
    }
    check_path(client, subject, None).await
}

/// Fails if the spec's path is taken by another than `own`.
pub(super) async fn check_path(client: &Client, subject: &Subject<'_>, own: Option<u64>) -> Result<()> {
    explain_taken(client, subject, own).await?.map_or(Ok(()), |why| Err(ErrorClass::Rejected.wrap(anyhow!(why))))
}

pub(super) async fn create(client: &Client, subject: &Subject<'_>, marker: &Marker) -> Result<Shown> {
    let (spec, mut body) = (&subject.spec, subject.settings.for_create());
    body["path"] = permitted_path(subject)?.into();
    body["name"] = spec.name_or(subject.name).into();
    body["description"] = marker.append_to(spec.description.unwrap_or_default(), MAX_DESCRIPTION).into();
    if let Some(GroupId(parent)) = spec.parent() {
        body[if spec.kind == PathKind::Group { "parent_id" } else { "namespace_id" }] = parent.into();
    }
    if let Some(url) = subject.import_url().map_err(|why| ErrorClass::Rejected.wrap(why))? {
        body["import_url"] = url.into();
    }
    match client.post(&Endpoint::all(spec.kind), &body).await {
        Ok(reply) => Shown::new(reply),
        Err(error) if error.has_status(400) && error.mentions("already been taken") => {
            let why = explain_taken(client, subject, None).await.ok().flatten();
            let why = why.unwrap_or_else(|| format!("the path or the name is taken, and is never adopted: {error}"));
            Err(ErrorClass::Rejected.wrap(anyhow!(why)))
        }
        Err(error) => Err(error.into()),
    }
}

/// Says what has the path, if GitLab shows that. A redirect from a former path is not followed.
async fn explain_taken(client: &Client, subject: &Subject<'_>, own: Option<u64>) -> Result<Option<String>> {
    let (noun, Some(path)) = (subject.spec.noun(), locate(client, subject).await?) else { return Ok(None) };
    let holder = match client.get(&Endpoint::one(subject.spec.kind, &path)).await {
        Err(error) if matches!(error.reason(), Reason::OwnerNotFound | Reason::Refused) => return Ok(None),
        reply => Shown::new(reply?)?,
    };
    let id = holder.id;
    Ok((own != Some(id) && holder.full_path.eq_ignore_ascii_case(&path)).then(|| match holder.marked_for_deletion_on {
        Some(day) => format!(
            "waiting for GitLab to remove the {noun} {id}, which was marked for deletion on {day} and still has the path \
             {path}: to go on sooner, remove it for good in GitLab, or choose another path"
        ),
        None => format!(
            "the {noun} {id} has the path {path}, and this object did not create it: choose another path or, to import \
             it, set the annotation crossplane.io/external-name to {id}"
        ),
    }))
}

pub(super) async fn find(client: &Client, subject: &Subject<'_>, search: &Search) -> Result<Findings> {
    let parent = search.placement.strip_prefix(CHILD_OF).and_then(parse_id).map(GroupId);
    if parent.is_none() && search.placement != NO_PARENT {
        return Ok(Findings::Impossible("it is not known in which group it was asked for".into()));
    }
    let since = search.server_since.unwrap_or(search.since) - CLOCK_MARGIN;
    let mut candidates = Vec::new();
    for row in siblings(client, subject.spec.kind, parent).await? {
        let shown = Shown::new(row)?;
        // A fork copies the description, and with it the marker.
        let is_original = shown.reply["forked_from_project"].is_null() && shown.marked_for_deletion_on.is_none();
        if is_original && shown.created_at.is_none_or(|at| at >= since) {
            candidates.push(shown);
        }
    }
    candidates.sort_by_key(|it| it.id);
    candidates.dedup_by_key(|it| it.id);
    let path = subject.spec.path_or(subject.name);
    if let Some(suspect) = candidates.iter().find(|it| !search.marked && it.path.eq_ignore_ascii_case(&path)) {
        return Ok(Findings::Impossible(format!("{} has the ID {}, and no marker", suspect.full_path, suspect.id)));
    }
    Ok(Findings::Complete(candidates.into_iter().filter_map(|it| Some((it.id.to_string(), it.marker?))).collect()))
}

/// Everything that a create in `parent` could have made.
async fn siblings(client: &Client, kind: PathKind, parent: Option<GroupId>) -> Result<Vec<Value>> {
    let Some(parent) = parent else {
        let owned = Endpoint::all(kind).with("owned", true).oldest_first();
        return Ok(client
            .list(&if kind == PathKind::Group { owned.with("top_level_only", true) } else { owned })
            .await?);
    };
    let error = match client.list(&Endpoint::children(parent, kind)).await {
        Ok(rows) => return Ok(rows),
        Err(error) => error,
    };
    if kind == PathKind::Project
        && error.reason() == Reason::OwnerNotFound
        && let Some(username) = user_with_namespace(client, parent).await?
    {
        return Ok(client.list(&Endpoint::personal_projects(&username)).await?);
    }
    owner::require_gone(client, Owner::Group(parent), error).await.map(|()| Vec::new())
}

async fn user_with_namespace(client: &Client, id: GroupId) -> Result<Option<String>, Error> {
    match client.get::<Value>(&Endpoint::namespace(id)).await {
        Ok(namespace) => Ok(namespace["path"].as_str().filter(|_| namespace["kind"] == "user").map(Into::into)),
        Err(error) if error.has_status(404) => Ok(None),
        Err(error) => Err(error),
    }
}
