//! A copy of the joins in the connection Secret. A restore drops status, and a used token must stay used.

use anyhow::{Context, Result};
use bootstrap_api_types::State;
use longeron::{ConnectionDetails, Time};
use serde::{Deserialize, Serialize};

/// Its key in the connection Secret.
pub(crate) const JOINS: &str = "joins";

/// The part of [`State`] that cannot be read from the target cluster again. It does not change with a refresh.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Record {
    token_id: String,
    previous_token_ids: Vec<String>,
    issued_at: Option<Time>,
    joined_nodes: Vec<String>,
    possibly_joined_nodes: Vec<String>,
    consumed: bool,
}

impl Record {
    pub(crate) fn read(published: &ConnectionDetails) -> Result<Option<Self>> {
        // Serde's own message would quote a Secret's content.
        let why = || format!("the key {JOINS} of the connection Secret does not decode: remove it");
        published.get(JOINS).map(|text| serde_json::from_slice(text).ok().with_context(why)).transpose()
    }

    pub(crate) fn text_of(state: &State) -> Result<String> {
        let State { token_id, previous_token_ids, issued_at, joined_nodes, possibly_joined_nodes, consumed, .. } =
            state.clone();
        let record = Self { token_id, previous_token_ids, issued_at, joined_nodes, possibly_joined_nodes, consumed };
        Ok(serde_json::to_string(&record)?)
    }

    /// Adds what `state` lacks, unless this is the record of another object's token.
    pub(crate) fn add_to(self, state: &mut State) {
        if self.token_id == state.token_id {
            state.issued_at = state.issued_at.or(self.issued_at);
        } else if !state.previous_token_ids.contains(&self.token_id) {
            return;
        }
        state.consumed |= self.consumed;
        for (known, recorded) in [
            (&mut state.previous_token_ids, self.previous_token_ids),
            (&mut state.joined_nodes, self.joined_nodes),
            (&mut state.possibly_joined_nodes, self.possibly_joined_nodes),
        ] {
            let missing: Vec<_> = recorded.into_iter().filter(|it| !known.contains(it)).collect();
            known.splice(..0, missing);
        }
    }
}
