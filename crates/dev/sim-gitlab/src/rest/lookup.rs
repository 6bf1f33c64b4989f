//! Projects, groups, the current user and the version.

use http::Method;
use percent_encoding::percent_decode_str;
use serde_json::json;

use super::call::{Call, Handled, forbidden, missing_or_hidden};
use super::entities;
use crate::wire::{Reply, Request};
use crate::world::{Namespace, Owner, Viewer, World};

pub(super) fn project(world: &mut World, call: &mut Call<'_>) -> Handled {
    let viewer = Viewer::new(world, &call.token);
    let project = find_project(viewer, call)?;
    let access = viewer.role(project.key).map(|role| json!({"access_level": role.level(), "notification_level": 3}));
    let permissions = json!({"permissions": {"project_access": null, "group_access": access}});
    Ok(Reply::json(200, &entities::merge(entities::project_details(viewer, project), permissions)))
}

pub(super) fn group(world: &mut World, call: &mut Call<'_>) -> Handled {
    let with_projects = call.params.boolean("with_projects").flatten().unwrap_or(true);
    call.params.check()?;
    let viewer = Viewer::new(world, &call.token);
    Ok(Reply::json(200, &entities::group_details(viewer, find_group(viewer, call)?, with_projects)))
}

pub(super) fn user(world: &mut World, call: &mut Call<'_>) -> Handled {
    let user = world.accounts.user(call.token.user).ok_or_else(forbidden)?;
    let mut body = entities::user(world, user);
    body["bot"] = json!(false);
    if user.admin {
        body["is_admin"] = json!(true);
    }
    Ok(Reply::json(200, &body))
}

pub(super) fn version(world: &mut World, _: &mut Call<'_>) -> Handled {
    let body = json!({
        "version": world.behaviour.release,
        "revision": "simulated",
        "kas": {"enabled": false, "externalUrl": null, "version": null},
        "enterprise": true,
    });
    Ok(Reply::json(200, &body))
}

/// A hidden project is reported as missing, and does not give away where it moved.
pub(super) fn find_project<'a>(viewer: Viewer<'a>, call: &Call<'_>) -> Result<&'a Namespace, Reply> {
    let (namespaces, name) = (&viewer.world.namespaces, percent_decode_str(call.id).decode_utf8_lossy());
    let id = name.parse().ok();
    let project = id.map_or_else(|| namespaces.project_ever_at(&name), |id| namespaces.get(Owner::Project(id)));
    match project.filter(|project| viewer.can_see(project.key)) {
        Some(project) if id.is_some() || project.full_path.eq_ignore_ascii_case(&name) => Ok(project),
        Some(_) if call.request.method != Method::GET => Err(Reply::message(405, "Method Not Allowed")),
        Some(project) => Err(moved(call.request, call.id, project.key.id())),
        None => Err(not_found(viewer, "Project")),
    }
}

pub(super) fn find_group<'a>(viewer: Viewer<'a>, call: &Call<'_>) -> Result<&'a Namespace, Reply> {
    let (namespaces, name) = (&viewer.world.namespaces, percent_decode_str(call.id).decode_utf8_lossy());
    let group = name.parse().map_or_else(|_| namespaces.group_at(&name), |id| namespaces.get(Owner::Group(id)));
    group.filter(|group| viewer.can_see(group.key)).ok_or_else(|| not_found(viewer, "Group"))
}

/// The group or the project that the path names.
pub(super) fn find<'a>(viewer: Viewer<'a>, call: &Call<'_>) -> Result<&'a Namespace, Reply> {
    if call.is_about_groups() { find_group(viewer, call) } else { find_project(viewer, call) }
}

/// As [`find`], for a caller who must be Owner of the group or Maintainer of the project.
pub(super) fn find_managed(viewer: Viewer<'_>, call: &Call<'_>) -> Result<Owner, Reply> {
    Some(find(viewer, call)?.key).filter(|key| viewer.can_manage(Some(*key))).ok_or_else(forbidden)
}

pub(super) fn not_found(viewer: Viewer<'_>, noun: &str) -> Reply {
    if viewer.is_fine_grained { missing_or_hidden() } else { Reply::message(404, format!("{noun} Not Found")) }
}

fn moved(request: &Request, old_name: &str, id: u64) -> Reply {
    let path = request.path.replacen(&format!("/projects/{old_name}"), &format!("/projects/{id}"), 1);
    let separator = if request.query.is_empty() { "" } else { "?" };
    let location = format!("{}{path}{separator}{}", request.base_url, request.query);
    Reply::text(301, format!("This resource has been moved permanently to {location}")).header("location", location)
}
