//! Creating, changing, listing and deleting groups and projects (`lib/api/groups.rb`, `lib/api/projects.rb`).

use serde_json::{Value, json};

use super::call::{Call, Handled, forbidden};
use super::{entities, lookup, paging::Paging, settings};
use crate::wire::Reply;
use crate::world::{Namespace, Owner, Role, Viewer, World};

const TAKEN: &str = "has already been taken";
/// The start of the list of parameters that an update of a project must have one of.
const NONE_SUFFICIENT: &str = "allow_merge_on_skipped_pipeline, analytics_access_level, autoclose_referenced_issues are \
                               missing, at least one parameter must be provided";

pub(super) fn create_project(world: &mut World, call: &mut Call<'_>) -> Handled {
    let (name, path) = (text(call, "name"), text(call, "path"));
    let group = call.params.integer("namespace_id").flatten().map(Owner::Group);
    let has_commits =
        call.params.boolean("initialize_with_readme").flatten() == Some(true) || text(call, "import_url").is_some();
    if !call.params.has("name") && !call.params.has("path") {
        call.params.add_error("name, path are missing, at least one parameter must be provided");
    }
    call.params.check()?;
    let mut sent = settings::read(call, Owner::Project(0), true)?;

    let viewer = Viewer::new(world, &call.token);
    let above = match group {
        Some(group) => world.namespaces.get(group).filter(|_| viewer.can_create_project(group)).map(|it| &it.full_path),
        None => viewer.user.map(|user| &user.name),
    };
    let above = above.ok_or_else(|| Reply::invalid("namespace", "is not valid"))?;
    let name = name.or_else(|| path.clone()).ok_or_else(|| Reply::invalid("name", "can't be blank"))?;
    let full_path = free_path(world, Some(above), &path.unwrap_or_else(|| path_from(&name)))?;
    if world.namespaces.all().any(|other| group.is_some() && other.parent == group && other.name == name) {
        return Err(Reply::invalid("name", TAKEN));
    }
    let is_admin = viewer.is_admin();
    let id = if group.is_some() {
        world.namespaces.add_project(&full_path)
    } else {
        world.namespaces.add_personal_project(&full_path)
    };
    if group.is_none() {
        world.accounts.set_role(call.token.user, Owner::Project(id), Role::Owner);
    }
    sent.insert("empty_repo".into(), (!has_commits).into());
    settings::store(world, Owner::Project(id), sent, is_admin);
    created(world, call, Owner::Project(id), name)
}

pub(super) fn create_group(world: &mut World, call: &mut Call<'_>) -> Handled {
    ["name", "path"].into_iter().for_each(|name| call.params.require(name));
    let (name, path) = (text(call, "name").unwrap_or_default(), text(call, "path").unwrap_or_default());
    let parent = call.params.integer("parent_id").flatten().map(Owner::Group);
    call.params.check()?;
    let sent = settings::read(call, Owner::Group(0), true)?;

    let viewer = Viewer::new(world, &call.token);
    let above = parent.map(|parent| world.namespaces.get(parent).filter(|_| viewer.can_see(parent)));
    let above = above.map(|above| above.ok_or_else(|| lookup::not_found(viewer, "Group"))).transpose()?;
    let is_admin = viewer.is_admin();
    if parent.is_some_and(|parent| !viewer.acts_as(Role::Maintainer, parent))
        || (sent.contains_key(settings::QUOTAS[0]) && !is_admin)
    {
        return Err(forbidden());
    }
    let full_path = free_path(world, above.map(|it| it.full_path.as_str()), &path).map_err(|refusal| {
        let why = if String::from_utf8_lossy(&refusal.body).contains(TAKEN) { TAKEN } else { "is invalid" };
        Reply::refusal(400, format!("Failed to save group {{:path=>[\"{why}\"]}}"))
    })?;
    let key = Owner::Group(world.namespaces.add_group(&full_path));
    world.accounts.set_role(call.token.user, key, Role::Owner);
    settings::store(world, key, sent, is_admin);
    created(world, call, key, name)
}

fn created(world: &mut World, call: &Call<'_>, key: Owner, name: String) -> Handled {
    let now = world.now();
    world.namespaces.get_mut(key).into_iter().for_each(|new| (new.name, new.created_at) = (name.clone(), now));
    Ok(present(201, world, call, key))
}

pub(super) fn present(status: u16, world: &World, call: &Call<'_>, key: Owner) -> Reply {
    let viewer = Viewer::new(world, &call.token);
    let details = world.namespaces.get(key).map(|namespace| match key {
        Owner::Group(_) => entities::group_details(viewer, namespace, true),
        Owner::Project(_) => entities::project_details(viewer, namespace),
    });
    Reply::json(status, &details.into())
}

pub(super) fn update(world: &mut World, call: &mut Call<'_>) -> Handled {
    let (name, path) = (text(call, "name"), text(call, "path"));
    let viewer = Viewer::new(world, &call.token);
    let namespace = lookup::find(viewer, call)?;
    let (key, is_admin) = (namespace.key, viewer.is_admin());
    let sent = settings::read(call, key, false)?;
    if matches!(key, Owner::Project(_)) && name.is_none() && path.is_none() && !settings::has_sufficient(&sent) {
        return Err(Reply::error(400, NONE_SUFFICIENT));
    }
    if !viewer.can_manage(Some(key)) {
        return Err(forbidden());
    }
    let shown = settings::shown(world, namespace);
    if let Some(branch) =
        sent.get("default_branch").filter(|it| shown["empty_repo"] == true && **it != shown["default_branch"])
    {
        return Err(Reply::invalid("base", &format!("Could not change HEAD: branch {branch} does not exist")));
    }
    if let Some(path) = path.filter(|path| path != namespace.path()) {
        let full_path = free_path(world, namespace.full_path.rsplit_once('/').map(|(above, _)| above), &path)?;
        world.namespaces.set_path(key, &full_path);
    }
    world.namespaces.get_mut(key).into_iter().zip(name).for_each(|(namespace, name)| namespace.name = name);
    settings::store(world, key, sent, is_admin);
    Ok(present(200, world, call, key))
}

/// Where deletion is delayed, the first request may rename it, and the second must give its new path.
pub(super) fn delete(world: &mut World, call: &mut Call<'_>) -> Handled {
    let permanently = call.params.boolean("permanently_remove").flatten() == Some(true);
    let full_path = call.params.string("full_path").flatten();
    let viewer = Viewer::new(world, &call.token);
    let namespace = lookup::find(viewer, call)?;
    let key = namespace.key;
    if !viewer.acts_as(Role::Owner, key) {
        return Err(forbidden());
    }
    let (noun, suffix) = match key {
        Owner::Group(_) => ("Group", world.behaviour.marked_group_suffix),
        Owner::Project(_) => ("Project", Some(world.behaviour.marked_project_suffix)),
    };
    let refuse = |message: &str| Err(Reply::refusal(400, message));
    match (permanently, namespace.marked_for_deletion_on.is_some()) {
        _ if !world.delays_deletion() => world.delete_namespace(key),
        (true, _) if noun == "Group" && namespace.parent.is_none() => {
            return refuse("`permanently_remove` option is only available for subgroups.");
        }
        (false, false) => world.namespaces.mark_for_deletion(key, world.now().date_naive(), suffix),
        (false, true) => return refuse(&format!("{noun} has been already marked for deletion")),
        (true, false) => return refuse(&format!("{noun} must be marked for deletion first.")),
        (true, true) if full_path.as_ref() != Some(&namespace.full_path) => return refuse("`full_path` is incorrect."),
        (true, true) => world.delete_namespace(key),
    }
    Ok(Reply::message(202, "Accepted"))
}

/// `GET /groups/:id/subgroups`.
pub(super) fn subgroups(world: &mut World, call: &mut Call<'_>) -> Handled {
    let group = lookup::find_group(Viewer::new(world, &call.token), call)?.key;
    list(world, call, |it| matches!(it.key, Owner::Group(_)) && it.parent == Some(group))
}

/// `GET /groups/:id/projects`.
pub(super) fn projects_of_group(world: &mut World, call: &mut Call<'_>) -> Handled {
    let is_deep = call.params.boolean("include_subgroups").flatten() == Some(true);
    let group = lookup::find_group(Viewer::new(world, &call.token), call)?.key;
    let is_within = |it: &Namespace| it.parent == Some(group) || (is_deep && world.namespaces.contains(group, it.key));
    list(world, call, |it| matches!(it.key, Owner::Project(_)) && is_within(it))
}

/// `GET /groups` and `GET /projects`.
pub(super) fn all(world: &mut World, call: &mut Call<'_>) -> Handled {
    let [owned, top_level] = ["owned", "top_level_only"].map(|name| call.params.boolean(name).flatten() == Some(true));
    let (viewer, wants_groups) = (Viewer::new(world, &call.token), call.is_about_groups());
    let least = call.params.integer("min_access_level").flatten();
    let has_role = |it: &Namespace| {
        least.is_none_or(|least| viewer.role(it.key).is_some_and(|role| i64::from(role.level()) >= least))
    };
    let is_wanted = |it: &Namespace| {
        (!owned || viewer.role(it.key) == Some(Role::Owner)) && (!top_level || it.parent.is_none()) && has_role(it)
    };
    list(world, call, |it| matches!(it.key, Owner::Group(_)) == wants_groups && is_wanted(it))
}

fn list(world: &World, call: &mut Call<'_>, is_listed: impl Fn(&Namespace) -> bool) -> Handled {
    let (paging, viewer) = (Paging::read(&mut call.params), Viewer::new(world, &call.token));
    call.params.check()?;
    let rows: Vec<_> = world.namespaces.all().filter(|it| is_listed(it) && viewer.can_see(it.key)).collect();
    Ok(paging.reply(call.request, &rows, |it| match it.key {
        Owner::Group(_) => entities::listed_group(world, it),
        Owner::Project(_) => entities::project_details(viewer, it),
    }))
}

/// `POST /groups/:id/share`.
pub(super) fn share(world: &mut World, call: &mut Call<'_>) -> Handled {
    ["group_id", "group_access"].into_iter().for_each(|name| call.params.require(name));
    let other = call.params.integer("group_id").flatten().unwrap_or_default();
    let terms =
        (call.params.integer("group_access").flatten().unwrap_or_default(), call.params.date("expires_at").flatten());
    call.params.check()?;
    let viewer = Viewer::new(world, &call.token);
    let group = lookup::find_group(viewer, call)?;
    if world.namespaces.get(Owner::Group(other)).is_none() || !viewer.can_see(Owner::Group(other)) {
        return Err(lookup::not_found(viewer, "Group"));
    }
    if !viewer.can_manage(Some(group.key)) {
        return Err(Reply::refusal(404, "Not Found"));
    }
    if group.shares.contains_key(&other) {
        return Err(Reply::refusal(409, "Shared group The group has already been shared with this group"));
    }
    let key = group.key;
    world.namespaces.get_mut(key).map(|group| group.shares.insert(other, terms));
    Ok(present(201, world, call, key))
}

/// `DELETE /groups/:id/share/:group_id`.
pub(super) fn unshare(world: &mut World, call: &mut Call<'_>) -> Handled {
    let key = lookup::find_managed(Viewer::new(world, &call.token), call)?;
    let removed = world.namespaces.get_mut(key).and_then(|group| group.shares.remove(&call.item.parse().ok()?));
    removed.map(|_| Reply::no_content()).ok_or_else(|| Reply::message(404, "Group Link Not Found"))
}

/// `/projects/:id/push_rule` (`ee/lib/api/project_push_rule.rb`).
pub(super) fn push_rule(world: &mut World, call: &mut Call<'_>) -> Handled {
    let key = lookup::find_managed(Viewer::new(world, &call.token), call)?;
    let is_licensed = world.settings.licensed;
    let project =
        world.namespaces.get_mut(key).filter(|_| is_licensed).ok_or_else(|| Reply::message(404, "Not Found"))?;
    let status = match (call.request.method.as_str(), &project.push_rule) {
        ("GET", rule) => return Ok(Reply::json(200, &json!(rule))),
        ("POST", Some(_)) => return Err(Reply::refusal(422, "Project push rule exists")),
        ("POST", None) => 201,
        (_, None) => return Err(Reply::message(404, "Push rule Not Found")),
        (_, Some(_)) => 200,
    };
    let rule = project.push_rule.get_or_insert_default();
    let names = "deny_delete_tag member_check prevent_secrets commit_message_regex commit_message_negative_regex \
                 branch_name_regex author_email_regex file_name_regex max_file_size commit_committer_check \
                 commit_committer_name_check reject_unsigned_commits reject_non_dco_commits";
    for name in names.split(' ') {
        let value = rule.entry(name).or_insert(Value::Null);
        call.params.raw(name).into_iter().for_each(|sent| *value = sent.clone());
    }
    Ok(Reply::json(status, &json!(rule)))
}

fn text(call: &mut Call<'_>, name: &str) -> Option<String> {
    call.params.string(name).flatten().filter(|text| !text.trim().is_empty())
}

/// The full path of `path` under `above`, if it is valid and nothing has it.
fn free_path(world: &World, above: Option<&str>, path: &str) -> Result<String, Reply> {
    if !path.starts_with(|c: char| c.is_ascii_alphanumeric())
        || !path.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
    {
        return Err(Reply::invalid("path", "can contain only letters, digits, '_', '-' and '.'"));
    }
    let full_path = above.map_or_else(|| path.into(), |above| format!("{above}/{path}"));
    match world.namespaces.project_at(&full_path).or(world.namespaces.group_at(&full_path)) {
        Some(_) => Err(Reply::invalid("path", TAKEN)),
        None => Ok(full_path),
    }
}

fn path_from(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").to_lowercase()
}
