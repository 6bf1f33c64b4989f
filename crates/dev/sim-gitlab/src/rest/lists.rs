//! The four listings of runners, and their filters.

use super::call::{Call, Handled, forbidden};
use super::paging::Paging;
use super::{entities, lookup};
use crate::wire::{Params, Reply};
use crate::world::{LastContact, Owner, Runner, RunnerType, Status, Viewer, World, tags};

pub(super) fn own(world: &mut World, call: &mut Call<'_>) -> Handled {
    list(world, call, true, |viewer, _| {
        let owners = viewer.world.namespaces.all().map(|namespace| namespace.key);
        Ok(viewer.world.runners.assigned_to(owners.filter(|owner| viewer.manages_runners_of(*owner)).map(Some)))
    })
}

pub(super) fn all(world: &mut World, call: &mut Call<'_>) -> Handled {
    list(
        world,
        call,
        true,
        |viewer, _| {
            if viewer.is_admin() { Ok(viewer.world.runners.all().collect()) } else { Err(forbidden()) }
        },
    )
}

pub(super) fn of_project(world: &mut World, call: &mut Call<'_>) -> Handled {
    list(world, call, true, |viewer, call| available(viewer, lookup::find_project(viewer, call)?.key))
}

pub(super) fn of_group(world: &mut World, call: &mut Call<'_>) -> Handled {
    list(world, call, false, |viewer, call| available(viewer, lookup::find_group(viewer, call)?.key))
}

fn available(viewer: Viewer<'_>, owner: Owner) -> Result<Vec<&Runner>, Reply> {
    if viewer.can_manage(Some(owner)) { Ok(viewer.world.runners_available_to(owner)) } else { Err(forbidden()) }
}

fn list<'a>(
    world: &'a World,
    call: &mut Call<'_>,
    takes_scope: bool,
    candidates: impl FnOnce(Viewer<'a>, &Call<'_>) -> Result<Vec<&'a Runner>, Reply>,
) -> Handled {
    let conditions = conditions(&mut call.params, takes_scope);
    let paging = Paging::read(&mut call.params);
    call.params.check()?;
    let viewer = Viewer::new(world, &call.token);
    let mut runners = candidates(viewer, call)?;
    runners.retain(|runner| conditions.iter().all(|condition| condition.matches(world, runner)));
    Ok(paging.reply(call.request, &runners, |runner| entities::summary(viewer, runner)))
}

enum Condition {
    Type(RunnerType),
    Shared(bool),
    Status(Status),
    Paused(bool),
    Tags(Vec<String>),
    /// No simulated agent reports a version.
    Version,
}

fn conditions(params: &mut Params, takes_scope: bool) -> Vec<Condition> {
    let scope = if takes_scope { status_or_scope(params, "scope") } else { None };
    let conditions = [
        scope,
        params.choice("type", &RunnerType::choices()).flatten().map(Condition::Type),
        status_or_scope(params, "status"),
        params.boolean("paused").flatten().map(Condition::Paused),
        params.list("tag_list").flatten().map(|sent| Condition::Tags(tags::normalise(&sent))),
        params.string("version_prefix").flatten().filter(|prefix| !prefix.is_empty()).map(|_| Condition::Version),
    ];
    conditions.into_iter().flatten().collect()
}

/// The deprecated `scope` takes what `status` does, and two words more.
fn status_or_scope(params: &mut Params, name: &str) -> Option<Condition> {
    let statuses = [Status::Online, Status::Offline, Status::Stale, Status::NeverContacted];
    match params.string(name).flatten()?.as_str() {
        "" => None,
        word @ ("active" | "paused") => Some(Condition::Paused(word == "paused")),
        word @ ("shared" | "specific") if name == "scope" => Some(Condition::Shared(word == "shared")),
        word => {
            let status = statuses.into_iter().find(|status| status.name() == word);
            if status.is_none() {
                params.add_error(format!("{name} does not have a valid value"));
            }
            status.map(Condition::Status)
        }
    }
}

impl Condition {
    fn matches(&self, world: &World, runner: &Runner) -> bool {
        match self {
            Self::Type(wanted) => runner.runner_type == *wanted,
            Self::Shared(wanted) => runner.owner.is_none() == *wanted,
            Self::Status(wanted) => LastContact::of_runner(world, runner).status() == *wanted,
            Self::Paused(wanted) => runner.paused == *wanted,
            Self::Tags(wanted) => runner.has_tags(wanted),
            Self::Version => false,
        }
    }
}
