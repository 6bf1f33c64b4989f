//! Brings a fleet's replicas to its spec: observe, plan, apply, and observe again for status.

use anyhow::{Context, Result};
use longeron_core::Time;
use longeron_kube::internal::controller::Next;
use serde_json::Value;

use super::{
    apply::Applier, disruption, observe::Observed, rbac, replica_client::ReplicaClient, revision::Revision,
    state::FleetState,
};
use crate::{
    Demand, Fleet,
    caches::span,
    keys,
    plan::{Desired, DrainReason, Plan, Size, plan},
    replica::Replica,
    status::{Counts, Summary},
};

/// Fails only if the replicas cannot be listed. Any other error is recorded in `fleet`, and the work goes on.
///
/// `resize_at` is when a schedule next starts or ends.
pub(super) async fn sync(
    fleet: &mut Fleet<'_>,
    state: &mut FleetState,
    resize_at: Option<Time>,
) -> Result<(Summary, Next)> {
    let revision = current_revision(fleet, state).await;
    let revision = fleet.or_record(revision).flatten();
    let revision = revision.as_ref();
    let listener = state.sync_listener(fleet, revision.is_some()).await;
    let report = listener.as_ref().and_then(|it| it.demand.as_ref());
    let demand = report.map(|(_, demand)| demand);

    let replicas = fleet.replicas().await?;
    state.history.forget_all_but(&replicas);
    state.cleanup.update(fleet, &replicas);
    let read = state.cordons.update(fleet, &replicas).await;
    fleet.or_record(read);
    report.into_iter().for_each(|(taken_at, demand)| state.history.record_agents(*taken_at, &demand.agents));
    let (mut observed, mut plan) = observe_and_plan(fleet, state, revision, report, replicas);
    // Before a working pod is drained, the CI server is asked which agents are busy.
    let drains_working_pod = plan.drain.iter().any(|(_, reason)| *reason != DrainReason::Unusable);
    if revision.is_some()
        && (drains_working_pod || state.history.agents.is_none() || observed.newest_unlisted().is_some())
    {
        state.refresh_agents(fleet, &observed.replicas, drains_working_pod).await;
        (observed, plan) = observe_and_plan(fleet, state, revision, report, observed.replicas);
    }
    let unlisted_since = observed.newest_unlisted();

    let applied_at = fleet.now();
    let (history, cleanup) = ((&mut state.history).into(), (&mut state.cleanup).into());
    let client = ReplicaClient { fleet, pool: &*state.pool, history, cleanup };
    let (errors, release_at) = Applier { client, observed: &observed, plan: &plan }.apply(revision, demand).await;
    errors.into_iter().for_each(|error| fleet.record_error(error));
    state.cleanup.start_round(fleet);

    let replicas = fleet.replicas().await?;
    if revision.is_some() {
        let removed = state.remove_leftovers_after_restore(fleet, &replicas).await;
        fleet.or_record(removed);
    }
    let observed = Observed::new(fleet, state, revision, replicas);
    if revision.is_some() && fleet.has_user_account() && observed.states.iter().all(|it| !it.outdated) {
        let deleted = rbac::delete(fleet).await;
        fleet.or_record(deleted);
    }

    let template = revision.map(|it| &it.template);
    let protected = disruption::sync(fleet, &observed, demand.is_some()).await;
    fleet.or_record(protected);
    let checked = state.pod_security.update(fleet, revision).await;
    fleet.or_record(checked);

    let (now, retry) = (fleet.now(), span(fleet.retry()));
    let refusal = state.pod_security.refusal.clone().map(|why| ("JobPodsRefused", why));
    let running =
        demand.filter(|_| template.is_some_and(|it| it.reports_jobs)).map(|it| it.jobs.saturating_sub(it.queued));
    let (Size::Fixed(needed) | Size::Autoscaled { min: needed, .. }) = fleet.size;
    let not_listening = |why: Option<String>| why.unwrap_or_else(|| "the listener has not started yet".into());
    let summary = Summary {
        counts: Counts::of(&observed.states, running.unwrap_or(0)),
        replicas: observed.replicas.len(),
        wanted: plan.wanted,
        needed,
        is_fixed: !fleet.is_autoscaled(),
        can_start: revision.is_some(),
        not_ready: template.and_then(|it| it.not_ready).map(|(reason, why)| (reason, why.into())).or(refusal),
        ignored: std::mem::take(&mut fleet.ignored),
        failing_pod: revision.and_then(|revision| observed.failing_pod(revision, now)),
        demand: listener.map(|it| it.demand.map(|(_, demand)| demand.queued).ok_or_else(|| not_listening(it.error))),
        cleaning_up: observed.replicas.iter().filter(|it| it.is_terminating() && it.pod.is_none()).count(),
        cleanup_error: state.cleanup.error(),
        ..Summary::default()
    };
    // No watch shows an agent's first contact, so that is polled for, less often as the pod gets older.
    let poll_at = unlisted_since.map(|since| now + ((now - since) / 10).clamp(retry / 2, retry * 30));
    let give_up_at = observed.replicas.iter().filter_map(Replica::give_up_at).filter(|at| *at > now).min();
    let cleanup_at = state.cleanup.retry_at(applied_at);
    let (renew_at, check_at) =
        (observed.next_renewal(fleet, revision), state.pod_security.expires_at.filter(|at| *at > now));
    let times = [plan.requeue_at, release_at, cleanup_at, poll_at, give_up_at, renew_at, check_at, resize_at];
    let requeue_at = times.into_iter().flatten().chain(state.cordons.next_read()).min();
    Ok((summary, requeue_at.map_or(Next::Sync, |at| Next::After((at - now).to_std().unwrap_or_default()))))
}

/// Connects, and prepares the CI server and RBAC for new pods. Returns `None` for a fleet that is being deleted.
async fn current_revision(fleet: &mut Fleet<'_>, state: &mut FleetState) -> Result<Option<Revision>> {
    let connected = state.pool.connect(fleet).await;
    if fleet.meta().is_deleting() {
        // A deletion may not need the connection. A step that does reports the error.
        return Ok(None);
    }
    connected?;
    crate::kind::check_template(&fleet.object)?;
    let template = state.pool.ensure(fleet).await?;
    let account = rbac::ensure(fleet, &template.rules).await?;
    let login = state.pool.login().context("the back end has no login")?;
    let overrides = fleet.spec.template.as_ref().and_then(|it| it.spec.clone()).unwrap_or_default();
    report_ignored_fields(fleet, template.one_job);
    let revision = Revision::new(fleet.first_uid(), &login, template, overrides, account);
    revision.check()?;
    fleet.status.revision = Some(revision.hash.revision());
    Ok(Some(revision))
}

/// Reports the parts of the template that the fleet decides itself.
fn report_ignored_fields(fleet: &mut Fleet<'_>, one_job: bool) {
    if one_job && fleet.template_field("restartPolicy").and_then(Value::as_str).is_some_and(|it| it != "Never") {
        fleet.report_ignored("a pod that runs one job is never restarted: remove spec.template.spec.restartPolicy");
    }
    let labels = fleet.spec.template.as_ref().and_then(|it| it.metadata.as_ref()?.labels.clone()).unwrap_or_default();
    for key in [keys::KIND, keys::NAME, keys::UID, keys::REVISION].into_iter().filter(|key| labels.contains_key(*key)) {
        fleet.report_ignored(format!("the fleet sets the label {key}: remove it from spec.template.metadata.labels"));
    }
}

fn observe_and_plan(
    fleet: &Fleet<'_>,
    state: &mut FleetState,
    revision: Option<&Revision>,
    report: Option<&(Time, Demand)>,
    replicas: Vec<Replica>,
) -> (Observed, Plan) {
    let observed = Observed::new(fleet, state, revision, replicas);
    let jobs = report.zip(revision).map(|((taken_at, demand), revision)| {
        // The listener knows nothing of jobs that came through an earlier runner or scale set.
        let earlier =
            observed.iter().filter(|(replica, it)| it.busy && replica.hash.identity != revision.hash.identity);
        state.history.jobs(*taken_at, demand).saturating_add(earlier.count())
    });
    let size = if fleet.meta().is_deleting() { Size::Fixed(0) } else { fleet.size };
    let lists = report.zip(state.history.agents.as_ref()).filter(|_| matches!(size, Size::Autoscaled { .. }));
    let jobs_are_stale = lists.is_some_and(|((_, demand), (_, latest))| !latest.busy.is_subset(&demand.agents.busy));
    if let Some(listener) = state.listener.as_ref().filter(|_| jobs_are_stale || state.history.has_ended_jobs()) {
        listener.notify_on_next();
    }
    let settings = &fleet.shared.settings;
    let [scale_down_delay, progress_deadline] = [settings.scale_down_delay, settings.pod_backoff].map(span);
    let desired =
        Desired { size, jobs, jobs_are_stale, can_start: revision.is_some(), scale_down_delay, progress_deadline };
    let plan = plan(&desired, &observed.states, fleet.now());
    (observed, plan)
}
