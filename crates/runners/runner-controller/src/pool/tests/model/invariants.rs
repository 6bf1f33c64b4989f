//! What must be true after every request, and once all is done.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{
    cluster::{COMPOSITES, Change, Cluster, FLEETS, PARTS, Place, RUNNERS, SECRETS, is_deleting, items, text},
    other_controllers::{Provider, TYPO, token},
    world::{INTRUDER, TEAM, claim},
};

/// The label of objects that are not the pool's.
pub(crate) const FOREIGN: &str = "model/foreign";

/// What the user has asked for since all was last done.
#[derive(Default)]
pub(crate) struct Allowed {
    /// Something that may cost the pool its runner.
    pub(crate) runner: bool,
    /// Something that may cost it its pods.
    pub(crate) pods: bool,
}

fn is_foreign(object: &Value) -> bool {
    !object["metadata"]["labels"][FOREIGN].is_null()
}

/// A write by a controller under test.
pub(crate) fn write(cluster: &Cluster, Change { place, old, new }: &Change, allowed: &Allowed) -> Result<()> {
    ensure!(!old.as_deref().is_some_and(is_foreign), "{place:?}, which is someone else's, was changed");
    let Some(new) = new.as_deref().filter(|new| !is_deleting(new)) else {
        ensure!(place.kind != FLEETS || allowed.runner || allowed.pods, "{place:?} was deleted unasked");
        return Ok(());
    };
    ensure!(place.kind != COMPOSITES || new["spec"]["projectId"].is_u64(), "the spec of {place:?} was wiped");
    ensure!(place.namespace != INTRUDER || place.kind != SECRETS, "another namespace got the token");
    for owner in items(&new["metadata"]["ownerReferences"]).iter().filter(|_| place.namespace == TEAM) {
        let owner = cluster.get(&Place::new(COMPOSITES, "", text(&owner["name"])));
        let is_theirs = owner.is_some_and(|it| it["spec"]["claimRef"]["namespace"] == INTRUDER);
        ensure!(!is_theirs, "another namespace's composite took {place:?}");
    }
    Ok(())
}

/// What the provider has just done in GitLab, which had the runners `before`.
pub(crate) fn gitlab(before: &BTreeSet<u64>, provider: &Provider, allowed: &Allowed) -> Result<()> {
    let now = &provider.runners;
    ensure!(allowed.runner || before.iter().all(|id| now.contains_key(id)), "a runner was deleted unasked");
    ensure!(allowed.runner || now.len() <= 1, "a second runner was created");
    Ok(())
}

/// Every runner's token is in the cluster, or in the part of a backup that is still to be restored.
pub(crate) fn tokens<'a>(
    cluster: &Cluster,
    backup: impl Iterator<Item = &'a Value>,
    provider: &Provider,
) -> Result<()> {
    let token_of = |secret: &Value| text(&secret["data"]["token"]).to_owned();
    let mut all: BTreeSet<_> = backup.map(token_of).collect();
    all.extend(cluster.list(&[SECRETS]).iter().filter(|(place, _)| place.name != "token").map(|(_, it)| token_of(it)));
    ensure!(provider.runners.keys().all(|id| all.contains(&token(*id))), "a runner's token is lost");
    Ok(())
}

/// The pool has exactly one of everything, or a condition says what its user must correct.
pub(crate) fn settled(cluster: &Cluster, provider: &Provider) -> Result<()> {
    let Some(claim) = cluster.get(&claim()) else { return nothing_is_left(cluster, provider) };
    let (spec, conditions) = (&claim["spec"], &claim["status"]["conditions"]);
    let is =
        |type_: &str, status: &str| items(conditions).iter().any(|it| it["type"] == type_ && it["status"] == status);
    ensure!(!is_deleting(&claim), "the claim is stuck: {conditions}");
    if !spec["deep"].is_null() {
        ensure!(is("Synced", "False"), "a spec that does not decode has the conditions {conditions}");
        return Ok(());
    }
    if spec["projectId"] == TYPO {
        ensure!(is("RunnerReady", "False"), "a mistyped project has the conditions {conditions}");
        return Ok(());
    }
    ensure!(is("Ready", "True") && is("Synced", "True"), "the claim has the conditions {conditions}");
    let id = claim["status"]["runnerId"].as_u64().context("the claim shows no runner")?;
    let expected = [(id, spec["projectId"].as_u64().context("no project")?)].into();
    ensure!(provider.runners == expected, "GitLab has {:?}, and not {expected:?}", provider.runners);
    let secret = cluster.get(&Place::new(SECRETS, TEAM, "token")).context("the claim has no Secret")?;
    ensure!(secret["data"]["token"] == token(id), "the claim's Secret has another token");

    let composite =
        cluster.get(&Place::new(COMPOSITES, "", text(&spec["resourceRef"]["name"]))).context("no composite")?;
    for (kind, count) in [(COMPOSITES, 1), (RUNNERS, 1), (FLEETS, usize::from(spec["replicas"].is_u64())), (SECRETS, 3)]
    {
        let ours: Vec<_> = cluster.list(&[kind]).into_iter().filter(|(_, it)| !is_foreign(it)).collect();
        ensure!(ours.len() == count, "there are {:?}", ours.iter().map(|(place, _)| place).collect::<Vec<_>>());
        for (place, child) in ours.iter().filter(|_| kind == RUNNERS || kind == FLEETS) {
            let owners = &child["metadata"]["ownerReferences"];
            let is_owned = owners[0]["uid"] == composite["metadata"]["uid"] && owners[0]["controller"] == true;
            ensure!(is_owned, "{place:?} has the owners {owners}");
            ensure!(kind == FLEETS || child["spec"]["forProvider"]["tagList"] == spec["tagList"], "an edit is lost");
        }
    }
    Ok(())
}

fn nothing_is_left(cluster: &Cluster, provider: &Provider) -> Result<()> {
    let left: Vec<_> = cluster.list(&PARTS).into_iter().filter(|(_, it)| !is_foreign(it)).map(|it| it.0).collect();
    ensure!(left.is_empty(), "{left:?} are left");
    ensure!(provider.runners.is_empty(), "a runner is left in GitLab");
    Ok(())
}
