//! Keeps a copy of the joins in the connection Secret, because a restore drops status and a used token must stay used.

use anyhow::{Context, Result};
use bootstrap_api_types::State;
use longeron::{ConnectionDetails, Time};
use serde::{Deserialize, Serialize};

/// The record's key in the connection Secret.
pub(crate) const JOINS_KEY: &str = "joins";

/// The part of [`State`] that cannot be read from the target cluster again. It does not change with a refresh.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct JoinRecord {
    token_id: String,
    previous_token_ids: Vec<String>,
    issued_at: Option<Time>,
    joined_nodes: Vec<String>,
    possibly_joined_nodes: Vec<String>,
    consumed: bool,
}

impl JoinRecord {
    pub(crate) fn read(published: &ConnectionDetails) -> Result<Option<Self>> {
        // Serde's error is dropped, because it would quote the Secret's content.
        let why = || format!("the key {JOINS_KEY} of the connection Secret does not decode: remove it");
        published.get(JOINS_KEY).map(|text| serde_json::from_slice(text).ok().with_context(why)).transpose()
    }

    pub(crate) fn encode(state: &State) -> Result<String> {
        let State { token_id, previous_token_ids, issued_at, joined_nodes, possibly_joined_nodes, consumed, .. } =
            state.clone();
        let record = Self { token_id, previous_token_ids, issued_at, joined_nodes, possibly_joined_nodes, consumed };
        Ok(serde_json::to_string(&record)?)
    }

    /// Adds what `state` lacks. A record about another object's token is ignored.
    pub(crate) fn merge_into(self, state: &mut State) {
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

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_record_adds_to_the_state_only_if_it_is_about_one_of_its_tokens() {
        let issued_at = Some(Time::UNIX_EPOCH);
        for (token_id, expected) in [
            ("newest", (true, vec!["a", "b"], issued_at)),
            ("oldest", (true, vec!["a", "b"], None)),
            ("theirs", (false, vec!["b"], None)),
        ] {
            let state = json!({"tokenId": "newest", "previousTokenIds": ["oldest"], "joinedNodes": ["b"]});
            let mut state: State = from_value(state).unwrap();
            let record =
                json!({"tokenId": token_id, "issuedAt": issued_at, "joinedNodes": ["a", "b"], "consumed": true});
            from_value::<JoinRecord>(record).unwrap().merge_into(&mut state);
            let joined = state.joined_nodes.iter().map(String::as_str).collect();
            assert_eq!((state.consumed, joined, state.issued_at), expected, "{token_id}");
        }
    }
}
