//! What must hold at every request, and at the end of a history.

use anyhow::{Result, ensure};
use chrono::TimeDelta;
use longeron_core::Time;
use serde_json::Value;

use super::{
    api_server::{Request, address, is_deleting, items},
    ci_server::Flavor,
    world::{BYSTANDER, CREDENTIAL, FLEET, OWNER, RESTORED, World},
};
use crate::{evidence::RESTORE_WINDOW, keys};

fn require(world: &mut World, is_met: bool, otherwise: &str) {
    if !is_met {
        world.violation.get_or_insert(otherwise.into());
    }
}

fn time(value: &Value) -> Option<Time> {
    value.as_str()?.parse().ok()
}

/// `before` is the object that was written to, and `agent` runs in it.
pub(super) fn after_a_write(world: &mut World, request: &Request, before: &Value, agent: Option<&str>) {
    require(world, request.address.1 != BYSTANDER, "another's object was changed");
    let is_kept = world.fleet().is_some_and(|it| !items(&it["metadata"]["finalizers"]).is_empty() || !is_deleting(it));
    if request.address.1 == CREDENTIAL && world.flavor == Flavor::GitHub {
        let finalizers = |secret: &Value| items(&secret["metadata"]["finalizers"]).to_vec();
        let first_uid = world.fleet().and_then(|it| it["metadata"]["annotations"][keys::FIRST_UID].as_str());
        let own =
            first_uid.and_then(|it| it.split_once(' ')).map(|(uid, _)| format!("{}{uid}", keys::IN_USE_PREFIX).into());
        let after = world.api.objects.get(&request.address).map(finalizers).unwrap_or_default();
        let is_dropped = own.is_some_and(|own| finalizers(before).contains(&own) && !after.contains(&own));
        require(world, !is_dropped || !is_kept || world.ci.is_torn_down, "a credential that is needed was released");
    }
    let Some(agent) = agent.filter(|_| request.method == http::Method::DELETE) else { return };
    if is_kept {
        let is_busy = world.flavor == Flavor::GitHub && world.ci.agents.get(agent) == Some(&true);
        require(world, !is_busy, "a busy pod was deleted");
        require(world, world.ci.released.contains(agent), "a pod was deleted without asking the CI server");
    } else if before["metadata"]["labels"][RESTORED].is_string() && !world.ci.released.contains(agent) {
        let restored_at = time(&before["metadata"]["creationTimestamp"]).unwrap();
        require(world, restored_at + RESTORE_WINDOW <= world.api.now, "a restored pod was deleted ahead of its fleet");
    }
}

pub(super) fn before_removing_a_record(world: &mut World, agent: &str) {
    let is_live = agent == BYSTANDER || world.agents_in_pods().iter().any(|(_, it)| it == agent);
    require(world, !is_live, "the record of a live agent was removed");
}

pub(super) fn before_teardown(world: &mut World) {
    require(world, world.fleet().is_some_and(is_deleting), "a fleet that is not being deleted was torn down");
    let time = |field| world.fleet().and_then(|it| time(&it["metadata"][field]));
    let is_soon =
        time("creationTimestamp").zip(time("deletionTimestamp")).is_some_and(|(a, b)| b - a < TimeDelta::minutes(5));
    require(world, !(world.is_wanted && is_soon), "a fleet was torn down for its stale owner reference");
    require(world, world.agents_in_pods().is_empty(), "a fleet was torn down while its pods ran");
}

/// The fleet is as its spec says, and each of its pods has one Secret and one record.
pub(super) fn check_converged(world: &World, fleet: &Value) -> Result<()> {
    let (spec, status) = (&fleet["spec"], &fleet["status"]);
    ensure!(status["phase"] == "Running", "it did not converge: {}", status["conditions"]);
    let wanted = spec["replicas"].as_u64().or(spec["minRunners"].as_u64()).unwrap() as usize;
    let children = |plural| world.api.all(plural).filter(|(_, it)| it["metadata"]["labels"][keys::NAME] == FLEET);
    let counts = [children("pods").count(), children("secrets").count(), world.agents_in_pods().len()];
    ensure!(counts == [wanted; 3], "it wants {wanted} pods, and has these many pods, Secrets and agents: {counts:?}");
    for (at, child) in ["pods", "roles", "rolebindings"].into_iter().flat_map(children) {
        let owners = items(&child["metadata"]["ownerReferences"]);
        ensure!(owners.iter().any(|it| it["uid"] == fleet["metadata"]["uid"]), "{at:?} is an orphan");
    }
    check_records(world)
}

fn check_records(world: &World) -> Result<()> {
    let mut expected: Vec<_> = world.agents_in_pods().into_iter().map(|(_, agent)| agent).collect();
    expected.push(BYSTANDER.into());
    expected.sort();
    let found: Vec<_> = world.ci.agents.keys().cloned().collect();
    ensure!(found == expected, "the CI server has the records {found:?}, and should have {expected:?}");
    Ok(())
}

/// Nothing of the fleet is left. One that was abandoned leaves its records in the CI server.
pub(super) fn check_gone(world: &World) -> Result<()> {
    let left: Vec<_> =
        world.api.objects.keys().filter(|(_, name)| ![BYSTANDER, CREDENTIAL, OWNER].contains(&name.as_str())).collect();
    ensure!(left.is_empty(), "it has left {left:?}");
    let credential = &world.api.objects[&address("secrets", CREDENTIAL)];
    ensure!(items(&credential["metadata"]["finalizers"]).is_empty(), "its credential still has a finalizer");
    if world.ci.is_torn_down { check_records(world) } else { Ok(()) }
}
