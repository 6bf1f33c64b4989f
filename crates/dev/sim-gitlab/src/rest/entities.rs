//! The JSON shapes of replies.

use chrono::{DateTime, SecondsFormat, Utc};
use serde_json::{Value, json};

use super::settings;
use crate::world::{LastContact, Manager, Namespace, Owner, Runner, Status, Token, TokenKind, User, Viewer, World};

pub(super) fn time(time: impl Into<Option<DateTime<Utc>>>) -> Value {
    time.into().map(|time| time.to_rfc3339_opts(SecondsFormat::Millis, true)).into()
}

pub(super) fn merge(mut base: Value, more: Value) -> Value {
    if let (Value::Object(base), Value::Object(more)) = (&mut base, more) {
        base.extend(more);
    }
    base
}

pub(super) fn token(runner: &Runner) -> Value {
    json!({"token": runner.token, "token_expires_at": time(runner.token_expires_at)})
}

pub(super) fn registration(runner: &Runner) -> Value {
    merge(json!({"id": runner.id}), token(runner))
}

pub(super) fn summary(Viewer { world, .. }: Viewer<'_>, runner: &Runner) -> Value {
    let contact = LastContact::of_runner(world, runner);
    let status = match contact.status() {
        Status::Online | Status::Offline if runner.paused => "paused",
        status => status.name(),
    };
    let mut summary = json!({
        "id": runner.id,
        "description": runner.description,
        "ip_address": null,
        "active": !runner.paused,
        "paused": runner.paused,
        "is_shared": runner.owner.is_none(),
        "runner_type": runner.runner_type,
        "name": null,
        "online": contact.online(),
        "status": status,
    });
    if world.behaviour.execution_status_in_rest {
        summary["job_execution_status"] = execution_status(world.jobs.is_busy(runner.id, None));
    }
    if world.behaviour.creation_in_rest {
        summary["created_at"] = time(runner.created_at);
        if let Some(creator) = world.accounts.user(runner.created_by) {
            summary["created_by"] = user(world, creator);
        }
    }
    summary
}

pub(super) fn details(viewer: Viewer<'_>, runner: &Runner, include_projects: bool) -> Value {
    let world = viewer.world;
    let (groups, projects): (Vec<_>, Vec<_>) = runner
        .assignments()
        .filter_map(|owner| world.namespaces.get(owner.filter(|owner| viewer.belongs_to(*owner))?))
        .partition(|namespace| matches!(namespace.key, Owner::Group(_)));
    let mut details = json!({
        "tag_list": runner.tags_as_read(),
        "run_untagged": runner.run_untagged,
        "locked": runner.locked,
        "maximum_timeout": runner.maximum_timeout,
        "access_level": runner.access_level,
        "contacted_at": time(LastContact::of_runner(world, runner).contacted_at),
        "groups": groups.iter().map(|each| group(world, each)).collect::<Value>(),
    });
    if include_projects {
        details["projects"] = projects.iter().map(|each| project(world, each)).collect();
    }
    if world.behaviour.note_in_details {
        details["maintenance_note"] = viewer.maintenance_note(runner).into();
    }
    if world.behaviour.expiry_in_details && viewer.can_read_expiry(runner) {
        details["token_expires_at"] = time(runner.token_expires_at);
    }
    merge(merge(summary(viewer, runner), details), unreported_agent())
}

/// An agent reports these when it asks for jobs, which is not simulated.
fn unreported_agent() -> Value {
    json!({"version": null, "revision": null, "platform": null, "architecture": null})
}

fn execution_status(is_busy: bool) -> Value {
    if is_busy { "active" } else { "idle" }.into()
}

pub(super) fn manager(world: &World, runner: &Runner, manager: &Manager) -> Value {
    let contact = LastContact::of_manager(world, runner, manager);
    let mut known = json!({
        "id": manager.id,
        "system_id": manager.system_id,
        "created_at": time(manager.created_at),
        "contacted_at": time(contact.contacted_at),
        "ip_address": null,
        "status": contact.status().name(),
    });
    if world.behaviour.execution_status_in_rest {
        known["job_execution_status"] = execution_status(world.jobs.is_busy(runner.id, Some(&manager.system_id)));
    }
    merge(known, unreported_agent())
}

pub(super) fn access_token(token: &Token) -> Value {
    let scopes = match token.kind {
        TokenKind::FineGrained => vec!["granular"],
        TokenKind::Classic | TokenKind::OAuth => token.scopes.iter().map(|scope| scope.name()).collect(),
    };
    json!({
        "id": token.id,
        "name": "simulated",
        "user_id": token.user,
        "scopes": scopes,
        "active": true,
        "revoked": false,
        "created_at": time(token.created_at),
        "expires_at": token.expires_at,
    })
}

pub(super) fn user(world: &World, user: &User) -> Value {
    json!({
        "id": user.id,
        "username": user.name,
        "name": user.name,
        "state": "active",
        "locked": false,
        "avatar_url": null,
        "web_url": format!("{}/{}", world.url, user.name),
    })
}

fn project(world: &World, project: &Namespace) -> Value {
    let parent = project.parent.and_then(|parent| world.namespaces.get(parent));
    json!({
        "id": project.key.id(),
        "description": null,
        "name": project.name,
        "name_with_namespace": project.full_name(),
        "path": project.path(),
        "path_with_namespace": project.full_path,
        "web_url": project.web_url(&world.url),
        "marked_for_deletion_on": project.marked_for_deletion_on,
        "namespace": parent.map(|parent| merge(located_group(world, parent), json!({"kind": "group"}))),
    })
}

/// A project as its own endpoint and its group's list show it.
pub(super) fn project_details(viewer: Viewer<'_>, shown: &Namespace) -> Value {
    let (world, id) = (viewer.world, shown.key.id());
    let facts = json!({
        "created_at": time(shown.created_at),
        "last_activity_at": time(shown.created_at),
        "marked_for_deletion_at": shown.marked_for_deletion_on,
        "http_url_to_repo": format!("{}.git", shown.web_url(&world.url)),
        "_links": {"self": format!("{}/api/v4/projects/{id}", world.url)},
        "archived": false,
        "empty_repo": false,
        "import_status": "none",
        "shared_with_groups": [],
    });
    let mut details = merge(merge(project(world, shown), facts), settings::shown(world, shown));
    if viewer.can_manage(Some(shown.key)) {
        details["runners_token"] = json!(format!("simulated-registration-token-p{id}"));
    }
    details
}

fn group(world: &World, group: &Namespace) -> Value {
    json!({"id": group.key.id(), "name": group.name, "web_url": group.web_url(&world.url)})
}

fn located_group(world: &World, namespace: &Namespace) -> Value {
    let parent_id = namespace.parent.map(Owner::id);
    let location = json!({"path": namespace.path(), "full_path": namespace.full_path, "parent_id": parent_id});
    merge(group(world, namespace), location)
}

/// A list leaves out the settings that only `GroupDetail` has.
pub(super) fn listed_group(world: &World, group: &Namespace) -> Value {
    let mut listed = whole_group(world, group);
    let is_listed = |name: &str| name != "membership_lock" && !settings::QUOTAS.contains(&name);
    listed.as_object_mut().into_iter().for_each(|fields| fields.retain(|name, _| is_listed(name)));
    listed
}

fn whole_group(world: &World, group: &Namespace) -> Value {
    let facts = json!({
        "full_name": group.full_name(),
        "created_at": time(group.created_at),
        "marked_for_deletion_on": group.marked_for_deletion_on,
    });
    merge(merge(located_group(world, group), facts), settings::shown(world, group))
}

pub(super) fn group_details(viewer: Viewer<'_>, group: &Namespace, with_projects: bool) -> Value {
    let world = viewer.world;
    let mut details = whole_group(world, group);
    let share = |(id, (level, expires_at)): (&u64, &(u8, _))| {
        let other = world.namespaces.get(Owner::Group(*id)).filter(|other| viewer.can_see(other.key))?;
        Some(json!({
            "group_id": id,
            "group_name": other.name,
            "group_full_path": other.full_path,
            "group_access_level": level,
            "expires_at": expires_at,
        }))
    };
    details["shared_with_groups"] = group.shares.iter().filter_map(share).collect();
    if world.settings.licensed {
        details["ip_restriction_ranges"] = Value::Null;
    }
    if viewer.can_manage(Some(group.key)) {
        // Registers nothing. It is here so that a test can catch a client that logs this reply.
        details["runners_token"] = json!(format!("simulated-registration-token-{}", group.key.id()));
    }
    if with_projects {
        let children = world.namespaces.all().filter(|child| child.parent == Some(group.key));
        let projects = children.filter(|child| matches!(child.key, Owner::Project(_)) && viewer.can_see(child.key));
        details["projects"] = projects.map(|each| project(world, each)).collect();
    }
    details
}
