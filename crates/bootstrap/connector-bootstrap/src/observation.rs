//! Reads one object's tokens and nodes, and turns them into its status and the facts for the plan.

use anyhow::Result;
use bootstrap_api_types::State;
use chrono::{SubsecRound, Utc};

use crate::{
    downtime::{self, Downtime},
    owned::{Object, OwnedTokens},
    plan::Facts,
    record::JoinRecord,
    settings::Settings,
    target::Target,
    token::{self, Expiry, TOKEN_KEY, TokenSecret},
};

/// How many previous token IDs are kept. A node's certificate request can outlive the token that it was made with.
const MAX_PREVIOUS_IDS: usize = 8;

const TOKEN_LOST: &str = "this object was restored, but its token is in neither its connection Secret nor the target \
                          cluster, and may have been used: restore the connection Secret, or make a new BootstrapToken";

pub(crate) struct Observation {
    pub(crate) state: State,
    pub(crate) facts: Facts,
    /// Whether something else has created a token with the current ID.
    pub(crate) has_other_owner: bool,
    pub(crate) owned: OwnedTokens,
    /// A problem that the user must correct.
    pub(crate) obstacle: Option<String>,
}

impl Observation {
    /// Returns `None` if the object has never had a token under its external name.
    pub(crate) async fn read(target: &Target, object: &Object, settings: &Settings<'_>) -> Result<Option<Self>> {
        let (owned, record) = (OwnedTokens::list(target, object).await?, JoinRecord::read(&object.published)?);
        let (mut state, now) = (object.state.clone().unwrap_or_default(), Utc::now().trunc_subsecs(0));
        let ids: Vec<_> = owned.tokens.iter().map(|it| it.id.as_str()).collect();
        advance_to_newest(&mut state, object.external_name.clone(), &owned.owner.uid, &ids);
        let is_recorded = object.state.is_some() || record.is_some();
        record.into_iter().for_each(|record| record.merge_into(&mut state));
        state.previous_token_ids.drain(..state.previous_token_ids.len().saturating_sub(MAX_PREVIOUS_IDS));

        let (id, was_finished) = (state.token_id.clone(), state.consumed && !settings.is_pool);
        let current = owned.get(&id);
        let has_other_owner = current.is_none() && !was_finished && target.has_other_owner(&id, &owned.owner).await?;
        let was_published = object.published.get(TOKEN_KEY).is_some_and(|it| token::parse_secret(it, &id).is_some());
        let has_no_trace = current.is_none() && state.issued_at.is_none() && !was_published && !has_other_owner;
        let is_restored = object.is_verified && object.external_name != token::next_id(&object.uid, "");
        if has_no_trace && object.state.is_none() && !is_restored {
            return Ok(None);
        }
        let expiry = current.map(TokenSecret::expiry);
        if let Some(Expiry::At(at)) = expiry {
            state.expires_at = Some(at);
        }
        state.issued_at = current.and_then(|it| it.issued_at).or(state.issued_at);
        // If a pool has lost its record of joins, any existing node may have used its token.
        let has_lost_joins = !is_recorded && was_published && settings.is_pool;
        let downtime = has_lost_joins.then(Downtime::default).or_else(|| Downtime::before(now, &state, settings.ttl));
        let why_joins_unknown = match was_finished {
            true => None,
            false if has_no_trace && !settings.is_pool => Some(TOKEN_LOST.into()),
            false => match target.joins(settings.spec, &state, downtime).await {
                Err(why) => Some(format!("{why:#}")),
                Ok(joins) => {
                    let has_changed = object.state.as_ref().is_none_or(|it| it.expires_at != state.expires_at);
                    if has_changed || downtime.is_some() || downtime::is_worth_recording(state.joins_checked_at, now) {
                        state.joins_checked_at = Some(now);
                    }
                    joins.save_to(&mut state, settings);
                    state.possibly_joined_nodes.first().filter(|_| !settings.is_pool).map(|it| possibly_used_by(it))
                }
            },
        };
        let issued_at = if has_no_trace { now } else { *state.issued_at.get_or_insert(now) };
        let has_drifted = current.is_some_and(|it| !it.drift(settings.spec).is_empty());
        let consumed = why_joins_unknown.is_none().then_some(state.consumed);
        let facts = Facts { expiry, issued_at, consumed, has_drifted };
        let obstacle = (expiry == Some(Expiry::Unparsable) && !facts.is_finished(settings)).then(|| {
            let name = token::secret_name(&id);
            format!("the expiration in the Secret kube-system/{name} is not an RFC 3339 time: correct or remove it")
        });
        Ok(Some(Self { state, facts, has_other_owner, owned, obstacle: obstacle.or(why_joins_unknown) }))
    }

    pub(crate) fn current(&self) -> Option<&TokenSecret> {
        self.owned.get(&self.state.token_id)
    }

    pub(crate) fn previous(&self) -> impl Iterator<Item = &TokenSecret> {
        self.owned.tokens.iter().filter(|it| it.id != self.state.token_id)
    }

    pub(crate) fn previous_without_expiry(&self) -> impl Iterator<Item = &TokenSecret> {
        self.previous().filter(|it| it.expiry() == Expiry::Missing)
    }
}

fn possibly_used_by(node: &str) -> String {
    format!(
        "the token is left to expire, since the node {node} registered while the provider was not running and may \
         have used it: set spec.forProvider.nodeName to the node that it is for"
    )
}

/// Moves `state` from the external name `id` to the newest of the `existing` tokens. The external name is behind if
/// the provider stopped during a rotation, or if the object comes from a backup.
fn advance_to_newest(state: &mut State, mut id: String, owner_uid: &str, existing: &[&str]) {
    let previous = &mut state.previous_token_ids;
    if previous.contains(&id) {
        id.clone_from(&state.token_id);
    } else if !state.token_id.is_empty() && state.token_id != id {
        previous.push(state.token_id.clone());
    }
    let later: Vec<_> = existing.iter().copied().filter(|it| !previous.iter().any(|old| old == it)).collect();
    if !existing.contains(&id.as_str())
        && let Some(next) = token::first_successor(owner_uid, &id, &later)
    {
        previous.push(std::mem::replace(&mut id, next));
    }
    for _ in existing {
        let next = token::next_id(owner_uid, &id);
        if existing.contains(&next.as_str()) {
            previous.push(std::mem::replace(&mut id, next));
        }
    }
    state.token_id = id;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_state_advances_to_the_newest_token() {
        let ids = std::iter::successors(Some(token::next_id("uid", "")), |id| Some(token::next_id("uid", id)));
        let ids: Vec<_> = ids.take(4).collect();
        // Each digit is a token's place in the order of rotation. The last token of a history is the current one.
        let tokens = |digits: &str| digits.bytes().map(|it| ids[usize::from(it - b'0')].as_str()).collect::<Vec<_>>();
        for (rule, history, external_name, existing, expected) in [
            ("a new object", "", 0, "0", "0"),
            ("a deleted Secret keeps its ID", "0", 0, "", "0"),
            ("a rotation was not recorded", "0", 0, "01", "01"),
            ("two rotations were not recorded", "0", 0, "210", "012"),
            ("only status has the rotation", "01", 0, "01", "01"),
            ("only the external name has the rotation", "0", 1, "01", "01"),
            ("a backup is older than every Secret", "", 0, "23", "023"),
        ] {
            let mut state = State::default();
            state.previous_token_ids = tokens(history).into_iter().map(Into::into).collect();
            state.token_id = state.previous_token_ids.pop().unwrap_or_default();
            advance_to_newest(&mut state, ids[external_name].clone(), "uid", &tokens(existing));
            state.previous_token_ids.push(state.token_id);
            assert_eq!(state.previous_token_ids, tokens(expected), "{rule}");
        }
    }
}
