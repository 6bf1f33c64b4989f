//! Creating, renaming and deleting projects.

use serde_json::json;

use super::call::{Call, Handled, forbidden};
use super::{entities, lookup};
use crate::wire::Reply;
use crate::world::{Owner, Viewer, World};

/// Only in a group: personal namespaces are not simulated.
pub(super) fn create(world: &mut World, call: &mut Call<'_>) -> Handled {
    let mut text = |name| call.params.string(name).flatten().filter(|text| !text.trim().is_empty());
    let (name, path) = (text("name"), text("path"));
    let group = call.params.integer("namespace_id").flatten().map(Owner::Group);
    if !call.params.has("name") && !call.params.has("path") {
        call.params.add_error("name, path are missing, at least one parameter must be provided");
    }
    call.params.check()?;

    let viewer = Viewer::new(world, &call.token);
    let group = group.filter(|group| viewer.can_create_project(*group)).and_then(|group| world.namespaces.get(group));
    let group = group.ok_or_else(|| invalid("namespace", "is not valid"))?;
    let name = name.or_else(|| path.clone()).ok_or_else(|| invalid("name", "can't be blank"))?;
    let path = path.unwrap_or_else(|| path_from(&name));
    let full_path = free_path(world, &group.full_path, &path)?;
    if world.namespaces.all().any(|other| other.parent == Some(group.key) && other.name == name) {
        return Err(invalid("name", "has already been taken"));
    }

    let key = Owner::Project(world.namespaces.add_project(&full_path));
    world.namespaces.set_name(key, name);
    Ok(Reply::json(201, &world.namespaces.get(key).map(|project| entities::project(world, project)).into()))
}

/// Of a project's settings, only the path is simulated.
pub(super) fn rename(world: &mut World, call: &mut Call<'_>) -> Handled {
    call.params.require("path");
    let path = call.params.string("path").flatten().unwrap_or_default();
    call.params.check()?;
    let viewer = Viewer::new(world, &call.token);
    let project = lookup::find_project(viewer, call)?;
    if !viewer.can_manage(Some(project.key)) {
        return Err(forbidden());
    }
    let (key, name) = (project.key, project.name.clone());
    if path != project.path() {
        let group = project.full_path.rsplit_once('/').map_or("", |(group, _)| group);
        let full_path = free_path(world, group, &path)?;
        world.namespaces.move_project(key.id(), &full_path);
        world.namespaces.set_name(key, name);
    }
    Ok(Reply::json(200, &world.namespaces.get(key).map(|project| entities::project(world, project)).into()))
}

/// The full path of `path` in `group`, if it is valid and nothing has it.
fn free_path(world: &World, group: &str, path: &str) -> Result<String, Reply> {
    if !is_valid_path(path) {
        return Err(invalid("path", "can contain only letters, digits, '_', '-' and '.'"));
    }
    let full_path = format!("{group}/{path}");
    if world.namespaces.project_at(&full_path).or(world.namespaces.group_at(&full_path)).is_some() {
        return Err(invalid("path", "has already been taken"));
    }
    Ok(full_path)
}

fn path_from(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").to_lowercase()
}

fn is_valid_path(path: &str) -> bool {
    path.starts_with(|c: char| c.is_ascii_alphanumeric())
        && path.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
}

fn invalid(field: &str, message: &str) -> Reply {
    Reply::json(400, &json!({"message": {field: [message]}}))
}

/// Where deletion is delayed, the first request renames the project, and the second must give its new path.
pub(super) fn delete(world: &mut World, call: &mut Call<'_>) -> Handled {
    let permanently = call.params.boolean("permanently_remove").flatten() == Some(true);
    let full_path = call.params.string("full_path").flatten();
    let viewer = Viewer::new(world, &call.token);
    let project = lookup::find_project(viewer, call)?;
    if !viewer.can_delete_project(project.key) {
        return Err(forbidden());
    }
    let id = project.key.id();
    let refuse = |message: &str| Err(Reply::json(400, &json!({"message": message})));
    match (permanently, project.marked_for_deletion_on.is_some()) {
        _ if !world.behaviour.delays_project_deletion => world.delete_namespace(Owner::Project(id)),
        (false, false) => world.namespaces.mark_for_deletion(id, world.now().date_naive()),
        (false, true) => return refuse("Project has been already marked for deletion"),
        (true, false) => return refuse("Project must be marked for deletion first."),
        (true, true) if full_path.as_ref() != Some(&project.full_path) => return refuse("`full_path` is incorrect."),
        (true, true) => world.delete_namespace(Owner::Project(id)),
    }
    Ok(Reply::message(202, "Accepted"))
}
