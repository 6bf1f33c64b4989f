//! Gathers what is known of one object's tokens and nodes.

use anyhow::Result;
use bootstrap_api_types::{BootstrapToken, State};
use chrono::{SubsecRound, Utc};
use longeron::Resource;

use crate::{
    Target,
    plan::Facts,
    settings::Settings,
    token::{self, Expiry, Stored},
};

/// Its key in the connection Secret.
pub(crate) const TOKEN: &str = "token";
/// How many earlier tokens are remembered. A node's certificate request outlives the token that made it.
const REMEMBERED: usize = 8;

pub(crate) struct Look {
    pub(crate) state: State,
    pub(crate) facts: Facts,
    /// Whether something else has made a token with the current ID.
    pub(crate) is_foreign: bool,
    tokens: Vec<Stored>,
    /// Why joins cannot be read.
    blindness: Option<String>,
}

impl Look {
    /// `tokens` are the object's own. `None` if it has never had one under its external name.
    pub(crate) async fn take(
        target: &Target,
        object: &Resource<BootstrapToken>,
        settings: &Settings<'_>,
        tokens: Vec<Stored>,
    ) -> Result<Option<Self>> {
        let mut state = follow(object, &tokens);
        let (id, was_spent) = (state.token_id.clone(), state.consumed && !settings.is_pool());
        let current = tokens.iter().find(|it| it.id == id);
        let is_foreign = current.is_none() && !was_spent && target.is_foreign(&id, &object.uid).await?;
        let was_published = object.published.get(TOKEN).is_some_and(|it| token::secret_of(it, &id).is_some());
        if current.is_none() && object.state.is_none() && !was_published && !is_foreign {
            return Ok(None);
        }
        let mut blindness = None;
        if !was_spent {
            let ids = [&state.previous_token_ids[..], &[id]].concat();
            match target.joined(settings.spec, &ids, &state.joined_nodes).await {
                Ok(nodes) => {
                    state.consumed = nodes.len() >= settings.spec.expected_nodes as usize;
                    state.joined_nodes = nodes;
                }
                Err(why) => blindness = Some(format!("{why:#}")),
            }
        }
        let expiry = current.map(Stored::expiry);
        if let Some(Expiry::At(at)) = expiry {
            state.expires_at = Some(at);
        }
        let issued_at =
            current.and_then(|it| it.issued_at).or(state.issued_at).unwrap_or_else(|| Utc::now().trunc_subsecs(0));
        state.issued_at = Some(issued_at);
        let has_drifted = current.is_some_and(|it| !it.drift(settings.spec).is_empty());
        let facts = Facts { expiry, issued_at, consumed: blindness.is_none().then_some(state.consumed), has_drifted };
        Ok(Some(Self { state, facts, is_foreign, tokens, blindness }))
    }

    pub(crate) fn current(&self) -> Option<&Stored> {
        self.tokens.iter().find(|it| it.id == self.state.token_id)
    }

    pub(crate) fn predecessors(&self) -> impl Iterator<Item = &Stored> {
        self.tokens.iter().filter(|it| it.id != self.state.token_id)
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
        is_unparsable.then_some(why).or_else(|| self.blindness.clone())
    }
}

/// The last state, moved on to the newest token: a rotation may not have been recorded.
fn follow(object: &Resource<BootstrapToken>, tokens: &[Stored]) -> State {
    let (mut state, mut id) = (object.state.clone().unwrap_or_default(), object.external_name.clone());
    if state.previous_token_ids.contains(&id) {
        id.clone_from(&state.token_id);
    } else if !state.token_id.is_empty() && state.token_id != id {
        state.previous_token_ids.push(state.token_id.clone());
    }
    for _ in tokens {
        let next = token::next_id(&object.uid, &id);
        if tokens.iter().any(|it| it.id == next) {
            state.previous_token_ids.push(std::mem::replace(&mut id, next));
        }
    }
    state.previous_token_ids.drain(..state.previous_token_ids.len().saturating_sub(REMEMBERED));
    state.token_id = id;
    state
}
