//! Reads the settings of the cache that are not in `spec.gitlab.config`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use fleet::Fleet;
use k8s_openapi::api::core::v1::{EnvFromSource, EnvVar};
use serde::Deserialize;

use crate::config::{GCS_FILE, cache};

/// The cache's settings. It has no `Debug`, since it holds credentials.
#[derive(Default)]
pub(crate) struct CacheInputs {
    pub(crate) variables: cache::Variables,
    /// The content of [`GCS_FILE`].
    pub(crate) gcs_file: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Container {
    env: Option<Vec<EnvVar>>,
    env_from: Option<Vec<EnvFromSource>>,
}

impl CacheInputs {
    /// Reads the agent's `CACHE_` variables in the template, and then `cacheSecretRef`, which wins.
    pub(crate) async fn read(fleet: &Fleet<'_>) -> Result<Self> {
        let mut inputs = Self::default();
        // The API server says what is wrong with a container that does not decode.
        if let Some(container) = fleet.template_runner().and_then(|it| Container::deserialize(it).ok()) {
            inputs.read_variables(fleet, container).await?;
        }
        if let Some(secret) = fleet.spec.gitlab.as_ref().and_then(|it| it.agent.cache_secret_ref.as_ref()) {
            let why = || format!("cannot use the Secret {} of spec.gitlab.cacheSecretRef", secret.name);
            let mut data = text_data(fleet, "Secret", &secret.name, None).await.with_context(why)?;
            inputs.variables.extend(cache::from_secret(&data).with_context(why)?);
            inputs.gcs_file = data.remove(GCS_FILE);
        }
        Ok(inputs)
    }

    /// Reads `envFrom`, and then `env`, which wins.
    async fn read_variables(&mut self, fleet: &Fleet<'_>, container: Container) -> Result<()> {
        for EnvFromSource { config_map_ref, secret_ref, prefix } in container.env_from.into_iter().flatten() {
            let config_map = config_map_ref.map(|it| ("ConfigMap", it.name, it.optional));
            let Some((kind, name, optional)) = secret_ref.map(|it| ("Secret", it.name, it.optional)).or(config_map)
            else {
                continue;
            };
            let (data, prefix) = (text_data(fleet, kind, &name, optional).await?, prefix.unwrap_or_default());
            let all = data.into_iter().map(|(key, value)| (format!("{prefix}{key}"), value));
            // A shared ConfigMap may have a variable such as `CACHE_TYPE=redis`, which is meant for another program.
            self.variables.extend(all.filter(|(name, value)| cache::is_setting(name, value)));
        }
        for EnvVar { name, value, value_from } in
            container.env.into_iter().flatten().filter(|it| cache::is_variable(&it.name))
        {
            let source = value_from.and_then(|from| {
                let config_map = from.config_map_key_ref.map(|it| ("ConfigMap", it.name, it.key, it.optional));
                from.secret_key_ref.map(|it| ("Secret", it.name, it.key, it.optional)).or(config_map)
            });
            let value = match source {
                Some((kind, object, key, optional)) => text_data(fleet, kind, &object, optional).await?.remove(&key),
                None => {
                    let fix = "give the value itself, or use valueFrom";
                    ensure!(
                        value.as_ref().is_none_or(|it| !it.contains("$(")),
                        "{name} refers to another variable: {fix}"
                    );
                    value.map(|it| it.replace("$$", "$"))
                }
            };
            self.variables.extend(value.map(|value| (name, value)));
        }
        Ok(())
    }
}

/// The entries of a Secret or ConfigMap that are text. An `optional` one that does not exist has none.
pub(crate) async fn text_data(
    fleet: &Fleet<'_>,
    kind: &str,
    name: &str,
    optional: Option<bool>,
) -> Result<BTreeMap<String, String>> {
    let key = fleet.key_for(name);
    let object = if optional == Some(true) {
        fleet.optional_input(kind, &key).await?
    } else {
        Some(fleet.input(kind, &key).await?)
    };
    let data = object.into_iter().flat_map(|it| if kind == "Secret" { it.secret_data() } else { it.config_map_data() });
    Ok(data.filter_map(|(key, value)| Some((key, String::from_utf8(value).ok()?))).collect())
}
