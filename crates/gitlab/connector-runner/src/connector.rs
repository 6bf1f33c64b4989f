//! The connector: a thin shell that makes the requests.

use std::{marker::PhantomData, time::Duration};

use anyhow::{Context, Result, anyhow};
use gitlab_api_types::RunnerState;
use gitlab_client::{Client, Reason, Settings};
use longeron::{
    Area, Connector, Created, Deleted, Diff, Discovered, ErrorClass, Findings, Issued, Marker, Observed, Resource,
    Search, Time, Updated, async_trait,
};

use crate::{
    Parameters, Scope, details, discovery, drift, identity, observation, search::Searcher, target::MAX_LOOKUP_AGE,
    validate,
};

const SECONDS_PER_DAY: u64 = 86_400;

/// Manages the runners of one [`Scope`].
#[derive(Debug)]
pub struct Runners<S> {
    searcher: Searcher,
    scope: PhantomData<S>,
}

impl<S> Default for Runners<S> {
    fn default() -> Self {
        Self { searcher: Searcher::default(), scope: PhantomData }
    }
}

#[async_trait]
impl<S: Scope> Connector for Runners<S> {
    type Kind = S::Kind;
    type Client = Client;

    async fn observe(&self, client: &Client, resource: &Resource<S::Kind>) -> Result<Option<Observed<S::Kind>>> {
        let id = match identity::runner_id(&resource.external_name) {
            Ok(id) => id,
            // Not "absent", which would answer a typing mistake with a second runner.
            Err(why) => {
                let mut observed = Observed::new(S::state(RunnerState::default(), None));
                observed.misplaced = Some(why.to_string());
                return Ok(Some(observed));
            }
        };
        let observation = observation::read::<S>(client, id, resource).await?;
        Ok(observation.map(|observation| observation::interpret::<S>(&observation, resource, client.server())))
    }

    async fn observe_new(&self, client: &Client, resource: &Resource<S::Kind>) -> Result<Option<Observed<S::Kind>>> {
        let observation = observation::read_new::<S>(client, id_of::<S>(resource)?, &resource.parameters).await?;
        Ok(observation.map(|observation| observation::interpret::<S>(&observation, resource, client.server())))
    }

    async fn observe_many(
        &self,
        client: &Client,
        resources: &[Resource<S::Kind>],
    ) -> Result<Vec<Option<Observed<S::Kind>>>> {
        let observations = observation::read_many::<S>(client, resources).await.into_iter().zip(resources);
        Ok(observations
            .map(|(observation, it)| Some(observation::interpret::<S>(&observation?, it, client.server())))
            .collect())
    }

    async fn create(&self, client: &Client, resource: &Resource<S::Kind>, marker: &Marker) -> Result<Created<S::Kind>> {
        let (target, spec) = (S::owner(&resource.parameters).map_err(invalid)?, S::settings(&resource.parameters));
        validate::takes_jobs(spec, &[], true).map_err(invalid)?;
        let owner = target.resolve(client).await?;
        let (id, token) = client.create_runner(owner, &drift::for_create(spec, marker)).await?;

        let mut created = Created::new(id.to_string()).with_details(details::issued(client.server(), &token));
        created.state = Some(S::state(RunnerState { id: id.try_into().ok(), ..RunnerState::default() }, None));
        created.token_expires_at = token.expires_at;
        Ok(created)
    }

    async fn update(&self, client: &Client, resource: &Resource<S::Kind>, diff: &Diff) -> Result<Updated<S::Kind>> {
        self.check_update(client, resource).await?;
        let spec = S::settings(&resource.parameters);
        client.update_runner(id_of::<S>(resource)?, &drift::for_update(spec, diff)).await?;
        Ok(Updated::default())
    }

    async fn delete(&self, client: &Client, resource: &Resource<S::Kind>) -> Result<()> {
        self.delete_and_confirm(client, resource).await.map(drop)
    }

    async fn delete_and_confirm(&self, client: &Client, resource: &Resource<S::Kind>) -> Result<Deleted> {
        match client.delete_runner(id_of::<S>(resource)?).await {
            Ok(()) => Ok(Deleted::Confirmed),
            Err(error) if error.reason() == Reason::RunnerGone => Ok(Deleted::NotFound),
            Err(error) => Err(error.into()),
        }
    }

    fn server_time(&self, client: &Client) -> Option<Time> {
        client.server_time()
    }

    fn validate(&self, parameters: &Parameters<S>) -> Result<()> {
        S::owner(parameters).and_then(|_| validate::settings(S::settings(parameters))).map_err(invalid)
    }

    fn placement(&self, parameters: &Parameters<S>) -> String {
        S::owner(parameters).map(|target| target.placement()).unwrap_or_default()
    }

    fn is_instance_wide(&self, _: &Parameters<S>) -> bool {
        S::OWNER.is_none()
    }

    async fn locate(&self, client: &Client, resource: &Resource<S::Kind>) -> Result<Option<String>> {
        let max_age = if resource.is_routine { Duration::MAX } else { MAX_LOOKUP_AGE };
        S::owner(&resource.parameters).map_err(invalid)?.locate(client, max_age).await
    }

    async fn find(&self, client: &Client, resource: &Resource<S::Kind>, search: &Search) -> Result<Findings> {
        self.searcher.find(client, &resource.uid, search).await
    }

    async fn check_create(&self, client: &Client, resource: &Resource<S::Kind>) -> Result<()> {
        validate::takes_jobs(S::settings(&resource.parameters), &[], true).map_err(invalid)?;
        S::owner(&resource.parameters).map_err(invalid)?.check_shown(client).await
    }

    async fn check_update(&self, _: &Client, resource: &Resource<S::Kind>) -> Result<()> {
        let Some(RunnerState { tag_list: Some(tags), run_untagged: Some(untagged), .. }) =
            observed_state::<S>(resource)
        else {
            return Ok(());
        };
        // Not `Invalid`, since a change in GitLab could mend it too.
        validate::takes_jobs(S::settings(&resource.parameters), tags, *untagged)
            .map_err(|why| ErrorClass::Rejected.wrap(why))
    }

    async fn discover(&self, client: &Client, area: &Area) -> Result<Vec<Discovered<S::Kind>>> {
        discovery::discover::<S>(&client.patient(), area).await
    }

    async fn unmark(&self, client: &Client, resource: &Resource<S::Kind>) -> Result<()> {
        let id = id_of::<S>(resource)?;
        // This runs even while the spec is invalid, and must not be what puts a bad note in place.
        let wanted = S::settings(&resource.parameters).maintenance_note.clone().filter(|it| validate::note(it).is_ok());
        let note = match (wanted, observed_state::<S>(resource)) {
            (Some(wanted), _) => wanted,
            (None, Some(state)) => state.maintenance_note.clone().unwrap_or_default(),
            (None, None) => {
                let gone = || ErrorClass::Rejected.wrap(anyhow!("runner {id} no longer exists"));
                let stored = client.runner(id).await?.ok_or_else(gone)?.maintenance_note;
                Marker::strip_from(stored.text().context("GitLab does not show the runner's maintenance note")?)
                    .0
                    .into()
            }
        };
        Ok(client.update_runner(id, &Settings { maintenance_note: Some(note), ..Settings::default() }).await?)
    }

    async fn reissue(&self, client: &Client, resource: &Resource<S::Kind>) -> Result<Issued> {
        let token = client.reset_token(id_of::<S>(resource)?).await?;
        Ok(Issued::new(details::issued(client.server(), &token), token.expires_at))
    }

    fn renew_before(&self, parameters: &Parameters<S>) -> Option<Duration> {
        let days = u64::try_from(S::settings(parameters).token_renew_before_days?).ok()?;
        Some(Duration::from_secs(days.saturating_mul(SECONDS_PER_DAY)))
    }
}

fn id_of<S: Scope>(resource: &Resource<S::Kind>) -> Result<u64> {
    identity::runner_id(&resource.external_name).map_err(invalid)
}

/// The last state, if it comes from an observation and not just from the create.
fn observed_state<S: Scope>(resource: &Resource<S::Kind>) -> Option<&RunnerState> {
    resource.state.as_ref().map(S::shared_state).filter(|state| state.runner_type.is_some())
}

fn invalid(why: anyhow::Error) -> anyhow::Error {
    ErrorClass::Invalid.wrap(why)
}
