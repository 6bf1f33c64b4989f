//! Access tokens and deploy tokens.
//!
//! GitLab's own rotation revokes the old token at once, and a lost reply would lose the only one that works. So a token is
//! always replaced by a successor.

mod access;
mod deploy;
mod kind;
mod lifespan;

use std::{marker::PhantomData, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use chrono::{SubsecRound, Utc};
use connector_runner::Target;
use gitlab_api_types::team::{AccessToken, DeployToken};
use gitlab_client::{Client, Endpoint, Owner, Reason};
pub use kind::TokenKind;
use longeron::{
    Area, Connector, Created, Deleted, Diff, Discovered, Findings, Marker, Observed, Prerequisite, Resource, Search,
    Time, Updated, async_trait,
};
use serde_json::{Value, json};

use self::{
    kind::{is_active, scopes},
    lifespan::Precision,
};
use crate::{
    json::{as_state, decode},
    owner,
    report::{before_create, id_in, invalid, unreadable, with_unapplied},
};

const SELF_RENEWAL: &str = "renewalPeriodDays cannot work, because this token is its own config's credential and GitLab \
                            lets no access token create another: use a config with a user's credential";

/// Manages the access tokens at one level.
pub type AccessTokens<L> = Tokens<AccessToken<L>>;
/// Manages the deploy tokens at one level.
pub type DeployTokens<L> = Tokens<DeployToken<L>>;

/// Manages one [kind of token](TokenKind).
#[derive(Debug)]
pub struct Tokens<K>(PhantomData<K>);

impl<K> Default for Tokens<K> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

#[async_trait]
impl<K: TokenKind> Connector for Tokens<K> {
    type Kind = K;
    type Client = Client;

    async fn observe(&self, client: &Client, resource: &Resource<K>) -> Result<Option<Observed<K>>> {
        let id = match id_in(&resource.external_name) {
            Ok(id) => id,
            Err(why) => return Ok(unreadable(&why)),
        };
        let Some((owner, row)) = read(client, resource, id).await? else { return Ok(None) };
        interpret(client, resource, owner, &row).await.map(Some)
    }

    async fn observe_many(&self, client: &Client, resources: &[Resource<K>]) -> Result<Vec<Option<Observed<K>>>> {
        let owners: Vec<_> = resources.iter().map(last_owner).collect();
        let ids: Vec<_> = resources.iter().map(|it| id_in(&it.external_name).ok()).collect();
        let is_match = |index: usize, row: &Value| ids[index].is_some_and(|id| row["id"] == id) && is_active(row);
        let rows = owner::find_rows(client, &owners, &|owner| Some(K::active(owner)), &is_match).await;
        let mut answers = Vec::new();
        for (resource, found) in resources.iter().zip(owners.into_iter().zip(rows)) {
            answers.push(match found {
                (Some(owner), Some(row)) => interpret(client, resource, owner, &row).await.ok(),
                _ => None,
            });
        }
        Ok(answers)
    }

    async fn create(&self, client: &Client, resource: &Resource<K>, marker: &Marker) -> Result<Created<K>> {
        let (owner, wanted_scopes, spec) = K::spec(&resource.parameters);
        let owner = owner::target(owner)?.resolve(client).await?;
        let version = if K::NEEDS_VERSION { client.version().await.map_err(before_create)? } else { None };
        let mut body = K::body(resource, marker, version);
        body["scopes"] = json!(scopes(wanted_scopes));
        match (lifespan::expiry(spec, K::PRECISION, server_now(client)).map_err(invalid)?, K::PRECISION) {
            (Some(time), Precision::Day) => body["expires_at"] = json!(time.date_naive()),
            (Some(time), Precision::Second) => body["expires_at"] = json!(time),
            (None, _) => {}
        }
        let row: Value = client.post(&Endpoint::of(owner, K::COLLECTION), &body).await?;

        let secret = row["token"].as_str().filter(|it| !it.is_empty()).context("GitLab's reply holds no token")?;
        let token = K::read(&resource.parameters, owner::placement(owner), &row)?;
        let mut created =
            Created::new(decode::<u64>(&row["id"])?.to_string()).with_details(token.details.with("token", secret));
        (created.state, created.token_expires_at) = (Some(token.state), due(client, resource, token.expires_at));
        Ok(created)
    }

    async fn update(&self, _: &Client, _: &Resource<K>, _: &Diff) -> Result<Updated<K>> {
        Err(invalid(anyhow!("GitLab cannot edit a token")))
    }

    async fn delete_and_confirm(&self, client: &Client, resource: &Resource<K>) -> Result<Deleted> {
        let id = id_in(&resource.external_name)?;
        for owner in possible_owners(client, resource).await? {
            if owner::remove(client, &Endpoint::of(owner, K::COLLECTION).item(id)).await? == Deleted::Confirmed {
                return Ok(Deleted::Confirmed);
            }
        }
        Ok(Deleted::NotFound)
    }

    async fn find(&self, client: &Client, resource: &Resource<K>, search: &Search) -> Result<Findings> {
        let Some(target) = Target::from_placement(&search.placement) else {
            return Ok(Findings::Impossible(
                "it is not known in which group or project the token was asked for".into(),
            ));
        };
        let owner = target.resolve(client).await?;
        let mut rows: Vec<Value> = match client.list(&K::active(owner)).await {
            Ok(rows) => rows,
            Err(error) => owner::require_gone(client, owner, error).await.map(|()| Vec::new())?,
        };
        rows.retain(is_active);
        rows.sort_by_key(|row| row["id"].as_u64());
        rows.dedup();
        let own = resource.state.as_ref().and_then(|state| K::last_seen(state).0);
        let is_suspect =
            |row: &&Value| row["name"] == K::name(resource) && row["id"].as_i64() != own && K::marker(row).is_none();
        if let Some(row) = rows.iter().find(is_suspect).filter(|_| !search.marked || !K::is_marked(resource)) {
            return Ok(Findings::Impossible(format!(
                "the token {} of {owner} has this name, and no marker",
                row["id"]
            )));
        }
        // A token keeps its marker, so earlier attempts have left some too.
        let recent = |row: &Value| K::marker(row).filter(|marker| marker.attempt() >= search.since.trunc_subsecs(0));
        Ok(Findings::Complete(rows.iter().filter_map(|row| Some((row["id"].to_string(), recent(row)?))).collect()))
    }

    async fn discover(&self, client: &Client, area: &Area) -> Result<Vec<Discovered<K>>> {
        let Some((owner, place)) = owner::of_area(area, K::GROUP) else { return Ok(Vec::new()) };
        let rows: Vec<Value> = client.patient().list(&K::active(owner)).await?;
        let discovered = |row: &Value| {
            let mut parameters = place.clone();
            (parameters["scopes"], parameters["expiresAt"]) =
                (row["scopes"].clone(), as_state(row)["expiresAt"].clone());
            let mut found = K::discovered(row, parameters)?;
            found.marker = K::marker(row);
            Ok(found)
        };
        rows.iter().filter(|row| is_active(row)).map(discovered).collect()
    }

    async fn check_create(&self, client: &Client, resource: &Resource<K>) -> Result<()> {
        let (owner, _, spec) = K::spec(&resource.parameters);
        lifespan::expiry(spec, K::PRECISION, server_now(client)).map_err(invalid)?;
        owner::target(owner)?.check_shown(client).await
    }

    fn validate(&self, parameters: &K::Parameters) -> Result<()> {
        let (owner, wanted_scopes, spec) = K::spec(parameters);
        ensure!(
            !scopes(wanted_scopes).is_empty(),
            "spec.forProvider.scopes is empty: name one, such as read_repository"
        );
        owner::target(owner).and_then(|_| lifespan::validate(spec))
    }

    fn renew_before(&self, parameters: &K::Parameters) -> Option<Duration> {
        lifespan::renew_before(K::spec(parameters).2)
    }

    async fn delete(&self, client: &Client, resource: &Resource<K>) -> Result<()> {
        self.delete_and_confirm(client, resource).await.map(drop)
    }

    fn server_time(&self, client: &Client) -> Option<Time> {
        client.server_time()
    }

    fn placement(&self, parameters: &K::Parameters) -> String {
        owner::placement_of(K::spec(parameters).0)
    }

    fn prerequisites(&self, parameters: &K::Parameters) -> Vec<Prerequisite> {
        owner::prerequisites(K::spec(parameters).0)
    }

    async fn locate(&self, client: &Client, resource: &Resource<K>) -> Result<Option<String>> {
        owner::target(K::spec(&resource.parameters).0)?.locate(client, owner::lookup_age(resource.is_routine)).await
    }
}

/// Finds the token `id` and its owner. A token that has expired or been revoked counts as gone.
async fn read<K: TokenKind>(client: &Client, resource: &Resource<K>, id: u64) -> Result<Option<(Owner, Value)>> {
    for owner in possible_owners(client, resource).await? {
        let token = Endpoint::of(owner, K::COLLECTION).item(id).polled(resource.is_routine);
        if let Some(row) = owner::read(client, owner, &token).await? {
            ensure!(row["id"] == id, "GitLab answered with another token than {id}: check baseURL, and any proxy");
            return Ok(is_active(&row).then_some((owner, row)));
        }
    }
    Ok(None)
}

fn last_owner<K: TokenKind>(resource: &Resource<K>) -> Option<Owner> {
    match Target::from_placement(K::last_seen(resource.state.as_ref()?).1?)? {
        Target::Known(owner) => Some(owner),
        Target::At(_) => None,
    }
}

/// Where the token may be. GitLab finds it only under its own owner, which an edited spec no longer names.
async fn possible_owners<K: TokenKind>(client: &Client, resource: &Resource<K>) -> Result<Vec<Owner>> {
    if let Some(owner) = last_owner(resource) {
        return Ok(vec![owner]);
    }
    let recorded = resource.placement.as_deref().and_then(Target::from_placement);
    let targets = match (recorded, owner::target(K::spec(&resource.parameters).0)) {
        (Some(recorded), Ok(desired)) if recorded != desired => vec![recorded, desired],
        (Some(recorded), _) => vec![recorded],
        (None, desired) => vec![desired?],
    };
    let mut owners = Vec::new();
    for target in targets {
        owners.push(target.resolve(client).await?);
    }
    Ok(owners)
}

async fn interpret<K: TokenKind>(
    client: &Client,
    resource: &Resource<K>,
    owner: Owner,
    row: &Value,
) -> Result<Observed<K>> {
    let (desired, wanted_scopes, spec) = K::spec(&resource.parameters);
    let mut token = K::read(&resource.parameters, owner::placement(owner), row)?;
    if let Some(bot) = row["user_id"].as_u64().filter(|_| spec.renewal_period_days.is_some())
        && is_credential(client, bot).await?
    {
        token.unapplied.push(SELF_RENEWAL.into());
    }
    let diff = token.diff.compare("scopes", Some(&scopes(wanted_scopes)), &scopes(&decode::<Vec<_>>(&row["scopes"])?));
    let diff = lifespan::compare(diff, spec, K::PRECISION, token.expires_at, server_now(client));
    let mut observed = Observed::new(token.state).with_diff(diff).with_details(token.details);
    observed.identity = Some(token.identity);
    observed.token_expires_at = due(client, resource, token.expires_at);
    // The marker cannot be removed, and matters only until the token is on record.
    observed.marker = K::marker(row).filter(|_| !resource.is_verified);
    observed.misplaced = match owner::target(desired) {
        Ok(desired) => elsewhere(client, owner, &desired, resource.is_routine).await?,
        Err(why) => Some(why.to_string()),
    };
    Ok(with_unapplied(observed, &token.unapplied))
}

async fn is_credential(client: &Client, bot: u64) -> Result<bool> {
    match client.user_id().await {
        Err(error) if error.reason() == Reason::InsufficientScope => Ok(false),
        own => Ok(own? == bot),
    }
}

/// Why `desired` is not `owner`, if it is not.
async fn elsewhere(client: &Client, owner: Owner, desired: &Target, is_routine: bool) -> Result<Option<String>> {
    let is_same = match desired {
        Target::Known(desired) => *desired == owner,
        Target::At(path) => match client.owner_at(path, owner::lookup_age(is_routine)).await {
            Err(error) if error.reason() == Reason::OwnerNotFound => false,
            found => found? == owner,
        },
    };
    Ok((!is_same).then(|| {
        format!(
            "the token belongs to {owner}, but the spec names {desired}: a token cannot move, so change the spec back \
             and create another object"
        )
    }))
}

/// The expiry to renew the token before, by this machine's clock. A token with a fixed expiry is not renewed.
fn due<K: TokenKind>(client: &Client, resource: &Resource<K>, expires_at: Option<Time>) -> Option<Time> {
    expires_at.filter(|_| K::spec(&resource.parameters).2.expires_at.is_none()).map(|time| client.to_local_time(time))
}

fn server_now(client: &Client) -> Time {
    client.server_time().unwrap_or_else(Utc::now)
}
