//! The parameters of a variable that exists. Any value may be secret, masked or not, so none is among them.

use anyhow::Result;
use gitlab_api_types::team::{Level, Variable, VariableState};
use gitlab_client::Owner;
use longeron::Discovered;
use serde_json::{Value, json};

use super::{name::Name, state};
use crate::{
    json::{as_state, decode, digest, without_defaults},
    owner,
};

/// The most that a Secret's key can have, less room for a digest.
const MAX_KEY: usize = 236;

pub(super) fn discovered<L: Level>(
    owner: Owner,
    mut parameters: Value,
    row: &Value,
) -> Result<Discovered<Variable<L>>> {
    let VariableState { key, environment_scope: scope, hidden, .. } = decode(&as_state(row))?;
    let name = Name { owner, key, scope: (owner != Owner::Instance).then_some(scope) };
    let (state, marker) = state(&name, row, None)?;
    let scope = name.scope.as_deref().filter(|scope| *scope != "*");
    (parameters["key"], parameters["environmentScope"]) = (json!(name.key), json!(scope));
    // GitLab never shows a hidden value, so the provider would send the Secret's. It is left alone instead.
    if !hidden {
        let secret = format!("gitlab-{}-variables", owner::placement(owner).replace('/', "-"));
        let key = match scope.is_none() && name.key.len() <= MAX_KEY {
            true => name.key.clone(),
            false => format!("{:.MAX_KEY$}.{:.8}", name.key, digest(&json!(name.to_string()))),
        };
        parameters["valueSecretRef"] = json!({"name": secret, "key": key});
    }
    // A value from a Secret is masked and raw by default.
    let defaults =
        json!({"description": "", "variableType": "env_var", "protected": false, "masked": true, "raw": true});
    let parameters = decode(&without_defaults(&json!(state), &defaults, parameters))?;
    let mut found =
        Discovered::new(name.to_string(), format!("{} {}", name.key, scope.unwrap_or_default()), parameters);
    found.marker = marker;
    Ok(found)
}
