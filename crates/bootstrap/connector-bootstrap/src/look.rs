//! Gathers what is known of one object's tokens and nodes.

use anyhow::Result;
use bootstrap_api_types::{BootstrapToken, State};
use chrono::{SubsecRound, Utc};
use longeron::{Resource, Time};

use crate::{
    Target,
    gap::{self, Gap},
    owned::Owned,
    plan::Facts,
    record::Record,
    settings::Settings,
    token::{self, Expiry, Stored},
};

/// Its key in the connection Secret.
pub(crate) const TOKEN: &str = "token";
/// How many earlier tokens are remembered. A node's certificate request outlives the token that made it.
const REMEMBERED: usize = 8;

const UNKNOWN: &str = "this object was restored, but its token is in neither its connection Secret nor the target \
                       cluster, and may have been used: restore the connection Secret, or make a new BootstrapToken";

type Object = Resource<BootstrapToken>;

pub(crate) struct Look {
    pub(crate) state: State,
    pub(crate) facts: Facts,
    /// Whether something else has made a token with the current ID.
    pub(crate) is_foreign: bool,
    pub(crate) owned: Owned,
    /// Why there is no telling whether nodes have joined.
    doubt: Option<String>,
}

impl Look {
    /// `None` if the object has never had a token under its external name.
    pub(crate) async fn take(target: &Target, object: &Object, settings: &Settings<'_>) -> Result<Option<Self>> {
        let (owned, record) = (Owned::find(target, object).await?, Record::read(&object.published)?);
        let (mut state, now) = (follow(object, &owned), Utc::now().trunc_subsecs(0));
        let is_recorded = object.state.is_some() || record.is_some();
        record.into_iter().for_each(|record| record.add_to(&mut state));
        state.previous_token_ids.drain(..state.previous_token_ids.len().saturating_sub(REMEMBERED));

        let (current, was_spent) = (owned.get(&state.token_id), state.consumed && !settings.is_pool());
        let is_foreign = current.is_none() && !was_spent && target.is_foreign(&state.token_id, &owned.owner).await?;
        let is_published = |id| object.published.get(TOKEN).is_some_and(|it| token::secret_of(it, id).is_some());
        let was_published = is_published(&state.token_id);
        // Neither cluster shows anything of it.
        let is_unknown = current.is_none() && state.issued_at.is_none() && !was_published && !is_foreign;
        if is_unknown && object.state.is_none() && !is_restored(object) {
            return Ok(None);
        }
        let expiry = current.map(Stored::expiry);
        if let Some(Expiry::At(at)) = expiry {
            state.expires_at = Some(at);
        }
        state.issued_at = current.and_then(|it| it.issued_at).or(state.issued_at);
        // With no record of earlier joins, any node may be one of a pool's.
        let has_lost_count = !is_recorded && was_published && settings.is_pool();
        let gap = if has_lost_count { Some(Gap::default()) } else { Gap::before(now, &state, settings.ttl) };
        let doubt = match was_spent {
            true => None,
            false if is_unknown && !settings.is_pool() => Some(UNKNOWN.into()),
            false => count_joins(target, object, settings, &mut state, gap, now).await,
        };
        let issued_at = if is_unknown { now } else { *state.issued_at.get_or_insert(now) };
        let has_drifted = current.is_some_and(|it| !it.drift(settings.spec).is_empty());
        let facts = Facts { expiry, issued_at, consumed: doubt.is_none().then_some(state.consumed), has_drifted };
        Ok(Some(Self { state, facts, is_foreign, owned, doubt }))
    }

    pub(crate) fn current(&self) -> Option<&Stored> {
        self.owned.get(&self.state.token_id)
    }

    pub(crate) fn predecessors(&self) -> impl Iterator<Item = &Stored> {
        self.owned.tokens().iter().filter(|it| it.id != self.state.token_id)
    }

    pub(crate) fn immortal_predecessors(&self) -> impl Iterator<Item = &Stored> {
        self.predecessors().filter(|it| it.expiry() == Expiry::Missing)
    }

    /// What a person must put right.
    pub(crate) fn obstacle(&self, settings: &Settings) -> Option<String> {
        let is_unparsable = self.facts.expiry == Some(Expiry::Unparsable) && !self.facts.is_spent(settings);
        let name = token::secret_name(&self.state.token_id);
        let why =
            format!("the expiration in the Secret kube-system/{name} is not an RFC 3339 time: correct or remove it");
        is_unparsable.then_some(why).or_else(|| self.doubt.clone())
    }
}

fn is_restored(object: &Object) -> bool {
    object.is_verified && object.external_name != token::next_id(&object.uid, "")
}

/// Brings the joins in `state` up to date. Returns why there is no telling whether the token is still needed.
async fn count_joins(
    target: &Target,
    object: &Object,
    settings: &Settings<'_>,
    state: &mut State,
    gap: Option<Gap>,
    now: Time,
) -> Option<String> {
    let mut joins = match target.joins(settings.spec, state, gap).await {
        Ok(joins) => joins,
        Err(why) => return Some(format!("{why:#}")),
    };
    let is_written_anyway = gap.is_some() || object.state.as_ref().is_none_or(|it| it.expires_at != state.expires_at);
    if is_written_anyway || gap::is_worth_recording(state.joins_checked_at, now) {
        state.joins_checked_at = Some(now);
    }
    let by_certificate = settings.spec.node_name.is_none() && settings.spec.node_selector.is_none();
    if by_certificate && !settings.is_pool() && joins.possible.is_empty() {
        // Deleting the node does not make the token unused.
        joins.possible.clone_from(&state.possibly_joined_nodes);
    }
    let missing = (settings.spec.expected_nodes as usize).saturating_sub(joins.certain.len());
    joins.possible.truncate(missing);
    // A pool that is taken to be full replaces its token, which harms no node that is still to come.
    state.consumed = missing == if settings.is_pool() { joins.possible.len() } else { 0 };
    (state.joined_nodes, state.possibly_joined_nodes) = (joins.certain, joins.possible);
    state.possibly_joined_nodes.first().filter(|_| !settings.is_pool()).map(|node| {
        format!(
            "the token is left to lapse, since the node {node} registered while the provider was away and may have \
             used it: set spec.forProvider.nodeName to the node that it is for"
        )
    })
}

/// The last state, moved on to the newest token: a rotation may not have been recorded, or may be newer than a backup.
fn follow(object: &Object, owned: &Owned) -> State {
    let (mut state, mut id) = (object.state.clone().unwrap_or_default(), object.external_name.clone());
    if state.previous_token_ids.contains(&id) {
        id.clone_from(&state.token_id);
    } else if !state.token_id.is_empty() && state.token_id != id {
        state.previous_token_ids.push(state.token_id.clone());
    }
    if owned.get(&id).is_none()
        && let Some(next) = owned.successor_of(&id, &state.previous_token_ids)
    {
        state.previous_token_ids.push(std::mem::replace(&mut id, next));
    }
    for _ in owned.tokens() {
        let next = token::next_id(&owned.owner.uid, &id);
        if owned.get(&next).is_some() {
            state.previous_token_ids.push(std::mem::replace(&mut id, next));
        }
    }
    state.token_id = id;
    state
}
