//! Reads a runner from GitLab, and compares it with the managed resource.

use std::time::Duration;

use anyhow::Result;
use chrono::{SubsecRound, TimeDelta};
use gitlab_api_types::{RunnerSettings, RunnerState};
use gitlab_client::{BatchedRunner, Client, Note, Reason, Runner, RunnerMetadata, Server, Settings};
use longeron::{Identity, Marker, Observed, Resource, Time};

use crate::{
    Parameters, Scope, Target, details, drift,
    identity::{self, DesiredOwner},
    ownerless, target,
};

/// `contactedAt` is updated only this often. An online agent makes contact every few seconds, and each change of status
/// is a write.
const CONTACT_STEP: TimeDelta = TimeDelta::days(1);

/// Everything that was read from GitLab about one runner.
pub(crate) struct Observation {
    runner: Runner,
    metadata: Option<RunnerMetadata>,
    /// Whether the creation time is missing only because it was not asked for, or the answer did not come.
    is_creation_unread: bool,
    wanted: DesiredOwner,
    /// Set if the runner's project or group was deleted.
    ownerless: Option<String>,
}

impl Observation {
    /// Looks up whatever the runner's details leave open about its owner.
    async fn new<S: Scope>(
        client: &Client,
        parameters: &Parameters<S>,
        runner: Runner,
        metadata: Option<RunnerMetadata>,
    ) -> Self {
        let shows_no_owner = runner.runner_type == S::RUNNER_TYPE && runner.assignments().next().is_none();
        let ownerless = match S::owner(parameters) {
            Ok(target) if shows_no_owner => ownerless::deleted_owner(client, &target).await,
            _ => None,
        };
        let created_at = runner.created_at.or(metadata.as_ref().and_then(|metadata| metadata.created_at));
        let is_creation_unread = created_at.is_none() && !client.lacks_graphql();
        Self { wanted: wanted::<S>(client, parameters, &runner).await, runner, metadata, is_creation_unread, ownerless }
    }

    fn identity<S: Scope>(&self) -> Option<Identity> {
        let (runner, metadata) = (&self.runner, self.metadata.as_ref());
        let owner = match runner.runner_type == S::RUNNER_TYPE {
            true => metadata.and_then(|it| it.owner).or_else(|| S::owner_from_details(runner)).map(|it| it.to_string()),
            false => Some(runner.runner_type.clone()),
        };
        let created_at = runner.created_at.or(metadata.and_then(|it| it.created_at));
        (!self.is_creation_unread).then(|| Identity::new(owner, created_at))
    }
}

/// Makes every request of an observation. `None` if the runner is gone.
pub(crate) async fn read<S: Scope>(
    client: &Client,
    id: u64,
    resource: &Resource<S::Kind>,
) -> Result<Option<Observation>> {
    let runner = if resource.is_routine { client.poll_runner(id).await } else { client.runner(id).await };
    let runner = match runner {
        Ok(Some(runner)) => runner,
        Ok(None) => return Ok(None),
        Err(error) => {
            // The spec may already name the owner of a replacement.
            let last_owner = resource.state.as_ref().and_then(S::last_owner).filter(|_| resource.is_verified);
            let wanted = S::owner(&resource.parameters).ok().filter(|_| resource.is_verified);
            if error.reason() == Reason::Denied
                && let Some(wanted) = &wanted
                && identity::id_was_reassigned(client, id, wanted, last_owner).await
            {
                return Ok(None);
            }
            let target = last_owner.map(Target::Known).or(wanted);
            return Err(ownerless::explain(client, target, error).await);
        }
    };
    let metadata = if needs_metadata::<S>(resource, &runner) { client.runner_metadata(id).await } else { None };
    Ok(Some(Observation::new::<S>(client, &resource.parameters, runner, metadata).await))
}

/// Reads a runner that has just been made, and takes the marker out of its note meanwhile.
pub(crate) async fn read_new<S: Scope>(
    client: &Client,
    id: u64,
    parameters: &Parameters<S>,
) -> Result<Option<Observation>> {
    let note = Some(S::settings(parameters).maintenance_note.clone().unwrap_or_default());
    let settings = Settings { maintenance_note: note, ..Settings::default() };
    // The reply to the update lacks the projects, so it cannot stand in for the read.
    let (runner, unmarked) = tokio::join!(client.runner(id), client.update_runner(id, &settings));
    let Some(mut runner) = runner? else { return Ok(None) };
    // If that failed, the marker is reported, and removed in the usual way.
    if unmarked.is_ok() {
        runner.maintenance_note = settings.maintenance_note.into();
    }
    let metadata = if runner.created_at.is_none() { client.runner_metadata(id).await } else { None };
    Ok(Some(Observation::new::<S>(client, parameters, runner, metadata).await))
}

/// Reads, in batches, the runners that have been read before. Only REST says what type one is, or that it is gone.
pub(crate) async fn read_many<S: Scope>(client: &Client, resources: &[Resource<S::Kind>]) -> Vec<Option<Observation>> {
    let known = resources.iter().map(|resource| {
        let (id, state) = (identity::runner_id(&resource.external_name).ok()?, resource.state.as_ref()?);
        (S::shared_state(state).runner_type.as_deref() == Some(S::RUNNER_TYPE)).then_some((id, state))
    });
    let known: Vec<_> = known.collect();
    let lists = known.iter().flatten().map(|(id, state)| (*id, S::runner_list(state, client.server())));
    let mut batch = client.batch_get_runners(S::OWNER, lists.collect::<Vec<_>>()).await;
    let mut observations = Vec::with_capacity(resources.len());
    for (resource, known) in resources.iter().zip(known) {
        observations.push(match known.and_then(|(id, state)| Some((batch.remove(&id)?, state))) {
            Some((BatchedRunner { mut runner, metadata, .. }, state)) => {
                runner.name.clone_from(&S::shared_state(state).name);
                Some(Observation::new::<S>(client, &resource.parameters, runner, Some(metadata)).await)
            }
            None => None,
        });
    }
    observations
}

fn needs_metadata<S: Scope>(resource: &Resource<S::Kind>, runner: &Runner) -> bool {
    let lacks_dates = runner.created_at.is_none() || runner.token_expires_at.is_none();
    lacks_dates || details::published_token(&resource.published).is_some() || S::owner_from_details(runner).is_none()
}

/// Resolves the owner that the spec names. A failed lookup is not returned as an error, because that would block token
/// renewal and deletion.
async fn wanted<S: Scope>(client: &Client, parameters: &Parameters<S>, runner: &Runner) -> DesiredOwner {
    let path = match S::owner(parameters) {
        Ok(Target::At(path)) => path,
        Ok(Target::Known(owner)) => return DesiredOwner::Owner(owner),
        Err(why) => return DesiredOwner::Unnamed(why.to_string()),
    };
    let shown: Vec<_> = runner.paths(client.server()).collect();
    if let Some((owner, _)) = shown.iter().find(|(_, shown)| *shown == path) {
        return DesiredOwner::Owner(*owner);
    }
    match (client.owner_at(&path, Duration::MAX).await, shown.as_slice()) {
        (Ok(owner), _) => DesiredOwner::Owner(owner),
        (Err(error), [(_, now)]) => {
            DesiredOwner::Unresolved(format!("it is in {now}; {}", target::unresolved(&path, &error)))
        }
        (Err(error), _) => DesiredOwner::Unresolved(target::unresolved(&path, &error)),
    }
}

pub(crate) fn interpret<S: Scope>(
    observation: &Observation,
    resource: &Resource<S::Kind>,
    server: &Server,
) -> Observed<S::Kind> {
    let (runner, metadata) = (&observation.runner, observation.metadata.as_ref());
    let spec = S::settings(&resource.parameters);
    let (note, marker) = Marker::strip_from(runner.maintenance_note.text().unwrap_or_default());
    let state = shared_state(runner, note, resource.state.as_ref().map(S::shared_state));
    let diff = match runner.maintenance_note {
        // A note that GitLab does not show would differ after every update.
        Note::Omitted => drift::diff(&RunnerSettings { maintenance_note: None, ..spec.clone() }, &state, None),
        _ => drift::diff(spec, &state, marker.as_ref()),
    };
    let token = details::published_token(&resource.published);
    let trusted = resource.is_verified || marker.as_ref().is_some_and(|it| it.uid() == resource.uid);

    let mut observed =
        Observed::new(S::state(state, Some(runner))).with_diff(diff).with_details(details::derived(server, token));
    observed.misplaced =
        identity::misplaced::<S>(&observation.wanted, runner, metadata.and_then(|it| it.owner), trusted);
    // The details do not say which of several projects owns the runner, but the spec does if the runner is in its place.
    if let (DesiredOwner::Owner(wanted), None) = (&observation.wanted, &observed.misplaced) {
        observed.path = runner.paths(server).find(|(owner, _)| owner == wanted).map(|(_, path)| path.as_str().into());
    }
    observed.marker = marker;
    observed.unavailable.clone_from(&observation.ownerless);
    observed.token_is_current = metadata.zip(token).and_then(|(metadata, token)| metadata.is_current(token));
    observed.identity = observation.identity::<S>();
    // A published token's expiry is kept with it. Any other is known only from status while GraphQL does not answer.
    let reported = resource.token_expires_at.filter(|_| token.is_none());
    observed.token_expires_at = runner.token_expires_at.or(metadata.map_or(reported, |it| it.token_expires_at));
    observed
}

fn shared_state(runner: &Runner, note: &str, previous: Option<&RunnerState>) -> RunnerState {
    let id = runner.id.try_into().ok();
    let still_online =
        |previous: &&RunnerState| previous.id == id && [previous.online, runner.online] == [Some(true); 2];
    let last_contact = previous.filter(still_online).and_then(|previous| previous.contacted_at);
    let mut tags = runner.tag_list.clone();
    tags.sort();
    RunnerState {
        id,
        runner_type: Some(runner.runner_type.clone()),
        is_shared: runner.is_shared,
        name: runner.name.clone(),
        description: runner.description.clone().filter(|text| !text.is_empty()),
        maintenance_note: (!note.is_empty()).then(|| note.into()),
        paused: Some(runner.paused),
        locked: Some(runner.locked),
        run_untagged: Some(runner.run_untagged),
        tag_list: Some(tags),
        access_level: Some(runner.access_level.clone()),
        maximum_timeout: runner.maximum_timeout,
        online: Some(runner.online.unwrap_or(false)),
        status: runner.status.clone(),
        contacted_at: runner.contacted_at.map(|latest| rounded_contact(last_contact, latest)),
    }
}

fn rounded_contact(previous: Option<Time>, latest: Time) -> Time {
    previous.filter(|previous| (latest - *previous).abs() < CONTACT_STEP).unwrap_or(latest.trunc_subsecs(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_contact_moves_by_a_day_or_not_at_all() {
        let at = |hours: i64| Time::UNIX_EPOCH + TimeDelta::hours(hours);
        assert_eq!(rounded_contact(None, at(5)), at(5));
        assert_eq!(rounded_contact(Some(at(0)), at(23)), at(0));
        assert_eq!(rounded_contact(Some(at(0)), at(24)), at(24));
        assert_eq!(rounded_contact(Some(at(90)), at(0)), at(0));
    }
}
