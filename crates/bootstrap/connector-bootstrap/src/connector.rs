//! The connector: a thin shell around the plan.

use anyhow::{Result, anyhow};
use bootstrap_api_types::{BootstrapToken, Parameters, State};
use chrono::{SubsecRound, Utc};
use longeron::{
    ConnectionDetails, Connector, Created, Diff, ErrorClass, Marker, Observed, Resource, Time, Updated, async_trait,
};
use secrecy::{ExposeSecret, SecretString};
use tracing::debug;

use crate::{
    Target,
    look::{Look, TOKEN},
    owned::Owned,
    plan::{self, Action},
    record::{JOINS, Record},
    settings::Settings,
    token::{self, Expiry, Owner, Wanted},
};

type Object = Resource<BootstrapToken>;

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
            return Ok((!Owned::find(target, object).await?.tokens().is_empty()).then_some(observed));
        }
        if !token::is_id(&object.external_name) {
            observed.misplaced = Some("a token's ID is 6 lower-case letters and digits".into());
            return Ok(Some(observed));
        }
        let settings = Settings::parse(&object.parameters)?;
        let Some(look) = Look::take(target, object, &settings).await? else { return Ok(None) };
        let (facts, id, now) = (look.facts, &look.state.token_id, Utc::now());

        observed.state = look.state.clone();
        observed.diff = diff(&look, &settings, now);
        observed.unavailable = plan::fault(&settings, facts, now);
        observed.again_at = plan::again_at(&settings, facts, now);
        observed.renamed_to = Some(id.clone()).filter(|id| *id != object.external_name);
        observed.obstacle = look.obstacle(&settings);
        observed.misplaced = look.is_foreign.then(|| {
            let fix = "set the annotation crossplane.io/external-name to an unused ID, or delete that Secret";
            format!("the Secret kube-system/{} was not made by this object: {fix}", token::secret_name(id))
        });
        if let Some(secret) = look.current().and_then(token::Stored::secret) {
            // What was published of the cluster stays meanwhile, and the token must not lapse for want of it.
            let cluster = target.discovery().await.unwrap_or_else(|why| {
                observed.obstacle.get_or_insert(format!("{why:#}"));
                ConnectionDetails::new()
            });
            observed.details = cluster.with(TOKEN, format!("{id}.{}", secret.expose_secret()));
        }
        // It is left out once it is published, which tells the reconciler that the Secret holds the only lasting copy.
        let record = Record::text_of(&look.state)?;
        if look.state.issued_at.is_some() && object.published.get(JOINS) != Some(record.as_bytes()) {
            observed.details = observed.details.with(JOINS, record);
        }
        Ok(Some(observed))
    }

    async fn create(&self, target: &Target, object: &Object, _: &Marker) -> Result<Created<BootstrapToken>> {
        let (settings, id) = (Settings::parse(&object.parameters)?, &object.external_name);
        target.joins(settings.spec, &State::default(), None).await.map_err(|why| ErrorClass::Rejected.wrap(why))?;
        let (value, issued_at) = mint(target, &Owner::new(&object.uid, &object.name), &settings, id).await?;
        // The observation that follows reports this error, and can read the token back.
        let Ok(cluster) = target.discovery().await else { return Ok(Created::new(id)) };
        // With the record published now, that observation leaves it out, and the Secret is irreplaceable from the start.
        let mut state = State::default();
        (state.token_id, state.issued_at) = (id.clone(), Some(issued_at));
        let details = cluster.with(TOKEN, value.expose_secret()).with(JOINS, Record::text_of(&state)?);
        Ok(Created::new(id).with_details(details))
    }

    /// Looks again, since a node may have joined meanwhile.
    async fn update(&self, target: &Target, object: &Object, _: &Diff) -> Result<Updated<BootstrapToken>> {
        let settings = Settings::parse(&object.parameters)?;
        let look = Look::take(target, object, &settings).await?;
        let (look, now) = (look.ok_or_else(|| anyhow!("the token has just gone"))?, Utc::now());
        let owner = &look.owned.owner;
        for token in look.immortal_predecessors() {
            target.patch(token, token::expiry_patch(plan::fresh_expiry(&settings, now, now))).await?;
        }
        let mut updated = Updated::default();
        match (plan::next(&settings, look.facts, now), look.current()) {
            (Action::None, _) | (Action::Limit(_), None) => {}
            (Action::Limit(at), Some(token)) => target.patch(token, token::expiry_patch(at)).await?,
            (Action::Write(expires_at), stored) => {
                let (id, issued_at) = (&look.state.token_id, look.facts.issued_at);
                let wanted = Wanted { id, owner, secret: secret_for(&look, object)?, issued_at, expires_at };
                match stored {
                    Some(token) => target.patch(token, wanted.patch(settings.spec)).await?,
                    None => target.create(&wanted, settings.spec).await?,
                }
            }
            (Action::Rotate, _) => {
                let (value, _) =
                    mint(target, owner, &settings, &token::next_id(&owner.uid, &look.state.token_id)).await?;
                // A reconcile publishes what it observes only once, and this one may have done so already.
                updated.details = ConnectionDetails::new().with(TOKEN, value.expose_secret());
                // Kubernetes removes them only if its token cleaner is on.
                for token in look.predecessors().filter(|it| matches!(it.expiry(), Expiry::At(at) if at < now)) {
                    target.delete(token).await?;
                }
            }
        }
        Ok(updated)
    }

    async fn delete(&self, target: &Target, object: &Object) -> Result<()> {
        for token in Owned::find(target, object).await?.tokens() {
            target.delete(token).await?;
        }
        Ok(())
    }
}

/// Returns the whole token, and when it was issued.
async fn mint(target: &Target, owner: &Owner, settings: &Settings<'_>, id: &str) -> Result<(SecretString, Time)> {
    let (secret, now) = (token::random_secret()?, Utc::now());
    let (value, issued_at) = (format!("{id}.{}", secret.expose_secret()).into(), now.trunc_subsecs(0));
    let wanted = Wanted { id, owner, secret, issued_at, expires_at: plan::fresh_expiry(settings, issued_at, now) };
    target.create(&wanted, settings.spec).await.map(|()| (value, issued_at))
}

/// The value that has been handed out, if any copy of it is left.
fn secret_for(look: &Look, object: &Object) -> Result<SecretString> {
    let published = || token::secret_of(object.published.get(TOKEN)?, &look.state.token_id);
    look.current().and_then(token::Stored::secret).or_else(published).map_or_else(token::random_secret, Ok)
}

/// What `update` would do, in words for an Event.
fn diff(look: &Look, settings: &Settings, now: Time) -> Diff {
    let State { token_id, expires_at, .. } = &look.state;
    let expiry = expires_at.filter(|_| look.current().is_some_and(|it| it.expiry() != Expiry::Missing));
    let diff = match plan::next(settings, look.facts, now) {
        Action::None => {
            if let Some(at) = expiry.filter(|_| look.facts.consumed == Some(false)) {
                debug!(token_id, time_left = %format_args!("{}s", (at - now).num_seconds()), "Skipped a refresh");
            }
            Diff::new()
        }
        Action::Limit(at) => Diff::new().compare("expiration", Some(&Some(at)), &expiry),
        Action::Write(at) => {
            let drift = look.current().map(|it| it.drift(settings.spec)).unwrap_or_default();
            drift.compare("expiration", Some(&Some(at)), &expiry)
        }
        Action::Rotate => Diff::new().compare("token-id", Some("a new one"), token_id),
    };
    diff.compare("earlier tokens with no expiration", Some(&0), &look.immortal_predecessors().count())
}
