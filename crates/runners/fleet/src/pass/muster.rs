//! Finds a fleet's members, and how each stands.

use std::collections::BTreeSet;

use anyhow::Result;
use chrono::TimeDelta;
use longeron_core::Time;

use super::{identity::is_handover, revision::Revision};
use crate::{
    Fleet,
    controller::span,
    keys,
    member::{Life, Member, Origin},
    memory::{Circumstances, Memory},
    plan::{Stage, Standing},
};

/// If only the Secret or only the pod is cached, the other is read from the API server: its label may have been removed.
pub(super) async fn members(fleet: &Fleet<'_>) -> Result<Vec<Member>> {
    let (secrets, pods) = (&fleet.fleets.secrets, &fleet.fleets.pods);
    let cached = [secrets, pods].into_iter().flat_map(|children| children.of(&fleet.object.key()));
    let mut members = Vec::new();
    for key in cached.filter(|child| !is_handover(child)).map(|child| child.key()).collect::<BTreeSet<_>>() {
        let (secret, pod) =
            (secrets.find_owned(&key, &fleet.lineage).await?, pods.find_owned(&key, &fleet.lineage).await?);
        members.extend(Member::new(fleet.first_uid(), secret, pod));
    }
    Ok(members)
}

/// As [`members`], after a live list has brought the caches up to date.
pub(super) async fn live_members(fleet: &Fleet<'_>) -> Result<Vec<Member>> {
    let selector = format!("{}={}", keys::UID, fleet.first_uid());
    for store in [&fleet.fleets.secrets.store, &fleet.fleets.pods.store] {
        store.api.list(Some(fleet.namespace()), &selector).await?.into_iter().for_each(|it| _ = store.offer(it));
    }
    members(fleet).await
}

pub(super) fn standings<'a>(
    fleet: &Fleet<'_>,
    memory: &mut Memory,
    revision: Option<&Revision>,
    members: &'a [Member],
) -> Vec<Standing> {
    let backoff = span(fleet.fleets.shared.settings.pod_backoff);
    let keys = memory.pool.keys().map(|keys| Origin::of(&keys));
    let listed = keys.as_ref().filter(|_| memory.pool.lists_agents()).map(|keys| keys.identity.as_str());
    let given = Circumstances { blueprint: revision.map(|it| &it.blueprint), listed, backoff, now: fleet.now() };
    let mut origins = Vec::new();
    let standing = |member: &'a Member| {
        let (stage, busy) = memory.knowledge.judge(member, &memory.pool.agent(&member.seat), &given);
        let (own, leaving) = (&member.origin, member.is_leaving());
        let locked_out =
            keys.as_ref().is_some_and(|new| own.identity == new.identity && own.credential != new.credential);
        let outdated = match revision {
            Some(new) => own.template != new.origin.template,
            // No successor can be made, so it is kept as an old pod would be.
            None => locked_out || fleet.status.revision != Some(own.revision()),
        };
        // It takes room for as long as its pod is there, and no longer.
        let is_gone = member.pod.is_none() || member.written_off_at().is_some_and(|at| at <= given.now);
        let stage = if leaving && is_gone { Stage::Unborn } else { stage };
        // Its pod is Ready as soon as it runs, even if the agent is about to be turned away.
        let is_unvouched = stage == Stage::Available && given.blueprint.is_some_and(|it| it.reports_jobs);
        let steady_at =
            is_unvouched.then(|| *memory.knowledge.note(member).available_at.get_or_insert(given.now) + backoff * 2);
        let can_be_copied =
            outdated && revision.is_none_or(|new| own.identity == new.origin.identity) && member.pod_spec().is_some();
        let kin = origins.iter().position(|origin| *origin == own).unwrap_or_else(|| {
            origins.push(own);
            origins.len() - 1
        });
        Standing { stage, born: member.born, busy, steady_at, outdated, locked_out, leaving, kin, can_be_copied }
    };
    members.iter().map(standing).collect()
}

/// What is wrong with the first pod that is up to date and in trouble.
pub(super) fn failing_pod(
    revision: &Revision,
    members: &[Member],
    standings: &[Standing],
    now: Time,
) -> Option<String> {
    /// An agent asks for a job as it starts.
    const TO_MAKE_CONTACT: TimeDelta = TimeDelta::minutes(2);
    let mut current = members.iter().zip(standings).filter(|(_, it)| it.is_current() && !it.leaving);
    current.find_map(|(member, standing)| {
        let why = match (&member.life, standing.stage) {
            (_, Stage::Failed { retry_at: None }) => revision.blueprint.fatal_exit?.1.into(),
            (Life::Exited { code: 0, .. }, Stage::Failed { .. }) => "exited without running a job: see its log".into(),
            (Life::Exited { code, .. }, Stage::Failed { .. }) => format!("exited with code {code}: see its log"),
            (Life::Lost(why), Stage::Failed { .. }) => format!("has failed: {why}"),
            (Life::Unready(why), _) => why.clone()?,
            (Life::Ready, Stage::Starting) if now - member.born > TO_MAKE_CONTACT => {
                "runs, but has not been seen by the CI server: see its log".into()
            }
            _ => return None,
        };
        Some(format!("the pod {} {why}", member.name))
    })
}
