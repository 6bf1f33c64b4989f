//! The connector, which reports each observation to the reconciler and performs the plan's action.

use anyhow::{Context, Result};
use bootstrap_api_types::{BootstrapToken, Parameters, State};
use chrono::{SubsecRound, Utc};
use longeron::{ConnectionDetails, Connector, Created, Diff, ErrorClass, Marker, Observed, Time, Updated, async_trait};
use secrecy::{ExposeSecret, SecretString};
use tracing::debug;

use crate::{
    observation::Observation,
    owned::{Object, OwnedTokens},
    plan::{self, Action},
    record::{JOINS_KEY, JoinRecord},
    settings::Settings,
    target::Target,
    token::{self, DesiredToken, Expiry, Owner, SecretPatch, TOKEN_KEY, TokenSecret},
};

/// Manages `BootstrapToken`s.
#[derive(Debug)]
pub struct BootstrapTokens;

#[async_trait]
impl Connector for BootstrapTokens {
    type Kind = BootstrapToken;
    type Client = Target;

    fn validate(&self, parameters: &Parameters) -> Result<()> {
        Settings::parse(parameters).map(drop)
    }

    fn reads_may_lag(&self) -> bool {
        false
    }

    fn external_name(&self, object: &Object) -> Option<String> {
        Some(token::next_id(&object.uid, ""))
    }

    async fn observe(&self, target: &Target, object: &Object) -> Result<Option<Observed<BootstrapToken>>> {
        let mut observed = Observed::new(object.state.clone().unwrap_or_default());
        if object.is_deleting {
            return Ok((!OwnedTokens::list(target, object).await?.tokens.is_empty()).then_some(observed));
        }
        if !token::is_id(&object.external_name) {
            observed.misplaced = Some("a token's ID is 6 lower-case letters and digits".into());
            return Ok(Some(observed));
        }
        let settings = Settings::parse(&object.parameters)?;
        let Some(observation) = Observation::read(target, object, &settings).await? else { return Ok(None) };
        let (facts, id, now) = (observation.facts, &observation.state.token_id, Utc::now());

        observed.state = observation.state.clone();
        observed.diff = diff(&observation, &settings, now);
        observed.unavailable = plan::unavailable_reason(&settings, facts, now);
        observed.again_at = plan::requeue_at(&settings, facts, now);
        observed.renamed_to = Some(id.clone()).filter(|id| *id != object.external_name);
        observed.obstacle = observation.obstacle.clone();
        observed.misplaced = observation.has_other_owner.then(|| {
            let fix = "set the annotation crossplane.io/external-name to an unused ID, or delete that Secret";
            format!("the Secret kube-system/{} was not made by this object: {fix}", token::secret_name(id))
        });
        if let Some(secret) = observation.current().and_then(TokenSecret::secret) {
            // An unreadable cluster-info must not stop the refresh. The endpoint and hash stay as last published.
            let cluster = target.discovery().await.unwrap_or_else(|why| {
                observed.obstacle.get_or_insert(format!("{why:#}"));
                ConnectionDetails::new()
            });
            observed.details = cluster.with(TOKEN_KEY, format!("{id}.{}", secret.expose_secret()));
        }
        if observation.state.issued_at.is_some() {
            observed.details = observed.details.with(JOINS_KEY, JoinRecord::encode(&observation.state)?);
            observed.has_irreplaceable_details = true;
        }
        Ok(Some(observed))
    }

    async fn create(&self, target: &Target, object: &Object, _: &Marker) -> Result<Created<BootstrapToken>> {
        let (settings, id) = (Settings::parse(&object.parameters)?, &object.external_name);
        target.joins(settings.spec, &State::default(), None).await.map_err(|why| ErrorClass::Rejected.wrap(why))?;
        let (value, issued_at) = issue(target, &Owner::new(&object.uid, &object.name), &settings, id).await?;
        // If discovery fails, the next `observe` reports the error and publishes the token.
        let Ok(cluster) = target.discovery().await else { return Ok(Created::new(id)) };
        let mut state = State::default();
        (state.token_id, state.issued_at) = (id.clone(), Some(issued_at));
        let details = cluster.with(TOKEN_KEY, value.expose_secret()).with(JOINS_KEY, JoinRecord::encode(&state)?);
        Ok(Created::new(id).with_details(details))
    }

    /// Observes again first, because a node may have joined since `observe`.
    async fn update(&self, target: &Target, object: &Object, _: &Diff) -> Result<Updated<BootstrapToken>> {
        let settings = Settings::parse(&object.parameters)?;
        let observation = Observation::read(target, object, &settings).await?.context("the token has just gone")?;
        let (id, owner, now) = (&observation.state.token_id, &observation.owned.owner, Utc::now());
        for token in observation.previous_without_expiry() {
            target.patch(token, SecretPatch::expiry(plan::new_expiry(&settings, now, now))).await?;
        }
        match (plan::next(&settings, observation.facts, now), observation.current()) {
            (Action::None, _) | (Action::SetExpiry(_), None) => {}
            (Action::SetExpiry(at), Some(token)) => target.patch(token, SecretPatch::expiry(at)).await?,
            (Action::Write(expires_at), current) => {
                // Nodes may already have the token, so keep its value if either cluster still has a copy.
                let published = || token::parse_secret(object.published.get(TOKEN_KEY)?, id);
                let secret = current.and_then(TokenSecret::secret).or_else(published);
                let (secret, issued_at) = (secret.map_or_else(token::random_secret, Ok)?, observation.facts.issued_at);
                let desired = DesiredToken { id, owner, spec: settings.spec, secret, issued_at, expires_at };
                match current {
                    Some(token) => target.patch(token, desired.to_patch()).await?,
                    None => target.create(&desired).await?,
                }
            }
            (Action::Rotate, _) => {
                issue(target, owner, &settings, &token::next_id(&owner.uid, id)).await?;
                // Kubernetes deletes expired tokens only if its token cleaner is enabled.
                for token in observation.previous().filter(|it| matches!(it.expiry(), Expiry::At(at) if at < now)) {
                    target.delete(token).await?;
                }
            }
        }
        Ok(Updated::default())
    }

    async fn delete(&self, target: &Target, object: &Object) -> Result<()> {
        for token in &OwnedTokens::list(target, object).await?.tokens {
            target.delete(token).await?;
        }
        Ok(())
    }
}

/// Creates a Secret with a new random token. Returns the whole token, and when it was issued.
async fn issue(target: &Target, owner: &Owner, settings: &Settings<'_>, id: &str) -> Result<(SecretString, Time)> {
    let (secret, now) = (token::random_secret()?, Utc::now());
    let (value, issued_at) = (format!("{id}.{}", secret.expose_secret()).into(), now.trunc_subsecs(0));
    let expires_at = plan::new_expiry(settings, issued_at, now);
    target.create(&DesiredToken { id, owner, spec: settings.spec, secret, issued_at, expires_at }).await?;
    Ok((value, issued_at))
}

/// Describes what `update` would change. An empty diff means that the token is up to date.
fn diff(observation: &Observation, settings: &Settings, now: Time) -> Diff {
    let State { token_id, expires_at, .. } = &observation.state;
    let expiry = expires_at.filter(|_| observation.current().is_some_and(|it| it.expiry() != Expiry::Missing));
    let diff = match plan::next(settings, observation.facts, now) {
        Action::None => {
            if let Some(at) = expiry.filter(|_| observation.facts.consumed == Some(false)) {
                debug!(token_id, time_left = %format_args!("{}s", (at - now).num_seconds()), "Skipped a refresh");
            }
            Diff::new()
        }
        Action::SetExpiry(at) => Diff::new().compare("expiration", Some(&Some(at)), &expiry),
        Action::Write(at) => {
            let drift = observation.current().map(|it| it.drift(settings.spec)).unwrap_or_default();
            drift.compare("expiration", Some(&Some(at)), &expiry)
        }
        Action::Rotate => Diff::new().compare("token-id", Some("a new one"), token_id),
    };
    diff.compare("earlier tokens with no expiration", Some(&0), &observation.previous_without_expiry().count())
}
