//! Reads the `Runner` that a fleet names, its token and its provider config.

use anyhow::{Context, Result, bail, ensure};
use fleet::Fleet;
use gitlab_api_types::{ProviderConfigSpec, RunnerState, TOKEN};
use gitlab_client::Server;
use gitlab_config::GitLab;
use longeron::{Connect, Inputs, Source};
use longeron_core::wire::{ConfigRef, Spec, Status, TokenInfo, keys};
use longeron_kube::internal::{
    cluster::{Key, Object, resource},
    tenancy,
};
use runners_api_types::gitlab::{RunnerRef, Scope};

/// The runner as its object and its Secret show it. It has no `Debug`, since it holds the token.
#[derive(Clone)]
pub(crate) struct Registration {
    pub(crate) id: u64,
    pub(crate) server: Server,
    pub(crate) token: String,
    pub(crate) maximum_timeout: Option<i64>,
    pub(crate) is_paused: bool,
}

/// A provider config, and as much of what it names as a fleet may read.
pub(crate) struct Provider {
    pub(crate) spec: ProviderConfigSpec,
    pub(crate) inputs: Inputs,
    /// Changes when the spec or the inputs do.
    pub(crate) version: String,
    /// Whether it is in the fleet's namespace, so that its secrets are the tenant's own.
    pub(crate) is_own: bool,
    /// Why its credential is not among the inputs.
    pub(crate) no_credential: Option<String>,
}

/// Reads the Runner and its token. Also returns its reference to a provider config.
pub(crate) async fn runner(
    fleet: &Fleet<'_>,
    domain: &str,
    reference: &RunnerRef,
) -> Result<(Registration, Option<ConfigRef>)> {
    let (scope, name) = (reference.scope, &reference.name);
    let group = match scope {
        Scope::Project => "projects",
        Scope::Group => "groups",
        Scope::Instance => "instance",
    };
    let kind = resource(&format!("{group}.gitlab.m.{domain}"), "v1alpha1", "Runner", "runners");
    let (runner, group) = (fleet.read(&kind, &fleet.key_for(name)).await?, &kind.group);
    let fix = "create it, or correct spec.gitlab.runnerRef";
    let runner = runner.with_context(|| format!("there is no Runner {name} of {group} in this namespace: {fix}"))?;
    let spec: Spec = runner.spec().context("the Runner's spec cannot be read")?;
    let registration =
        registration(fleet, &runner, &spec).await.with_context(|| format!("cannot use the Runner {name}"))?;
    Ok((registration, spec.provider_config_ref))
}

/// A tenant can write status, so the runner's ID must match the one that is recorded in its Secret.
async fn registration(fleet: &Fleet<'_>, runner: &Object, spec: &Spec) -> Result<Registration> {
    let Status { at_provider, conditions, external, .. } = runner.status().context("the Runner cannot be read")?;
    ensure!(!runner.meta.is_deleting(), "it is being deleted");
    if !conditions.is_true("Ready") {
        let why = ["Synced", "Ready"]
            .iter()
            .find_map(|it| conditions.get(it).filter(|it| it.status != "True")?.message.clone());
        bail!("it is not Ready{}", why.map(|why| format!(": {why}")).unwrap_or_default());
    }
    // Otherwise a Runner that was Ready through the tenant's own config could be paused and pointed at a shared one.
    let is_current = conditions.get("Ready").is_some_and(|it| it.observed_generation == Some(runner.meta.generation));
    let is_checked = is_current || is_own_config(spec.provider_config_ref.as_ref());
    ensure!(is_checked, "the provider has not checked it since its spec changed");
    let state = at_provider.map(serde_json::from_value::<RunnerState>).transpose();
    let state = state.context("its status.atProvider does not decode")?.unwrap_or_default();
    let location = state.id.zip(external.server);
    let (id, server) = location.context("its status does not say where it is: is Longeron's provider serving it?")?;
    let name = &spec.write_connection_secret_to_ref.as_ref().context("set its spec.writeConnectionSecretToRef")?.name;
    let secret = fleet.input("Secret", &fleet.key_for(name)).await?;
    let is_its_own = secret.meta.annotation(keys::OWNER).is_none_or(|owner| owner == runner.meta.uid);
    let is_for_it = TokenInfo::read(&secret.meta).is_none_or(|info| info.name == id.to_string());
    ensure!(is_its_own && is_for_it, "the Secret {name} holds the token of another runner");
    let token = String::from_utf8(secret.secret_data().remove(TOKEN.key).unwrap_or_default()).unwrap_or_default();
    let (token, key, is_plain) = (token.trim(), TOKEN.key, |c: char| c.is_ascii_graphic() && c != '$');
    ensure!(!token.is_empty() && token.chars().all(is_plain), "the Secret {name} has no runner token under {key}");
    let maximum_timeout = state.maximum_timeout.filter(|seconds| *seconds > 0);
    let (id, server, is_paused) = (id.try_into()?, Server::parse(&server)?, state.paused == Some(true));
    Ok(Registration { id, server, token: token.into(), maximum_timeout, is_paused })
}

/// Reads the provider config, which must point at the runner's `server`.
pub(crate) async fn provider(
    fleet: &Fleet<'_>,
    domain: &str,
    reference: Option<&ConfigRef>,
    server: &Server,
) -> Result<Provider> {
    let is_own = is_own_config(reference);
    let kind = if is_own { "ProviderConfig" } else { "ClusterProviderConfig" };
    let key = Key::new(is_own.then(|| fleet.namespace()), reference.map_or("default", |it| &it.name));
    let resource = resource(&format!("gitlab.m.{domain}"), GitLab::VERSION, kind, &format!("{}s", kind.to_lowercase()));
    let config = fleet.read(&resource, &key).await?.with_context(|| format!("the {kind} {key} does not exist"))?;
    let spec: ProviderConfigSpec = config.spec().with_context(|| format!("the {kind} {key} cannot be read"))?;

    let actual = Server::parse(spec.base_url.as_deref().unwrap_or_default())?;
    ensure!(actual == *server, "the runner is on {server}, but the {kind} {key} points at {actual}");

    let (mut inputs, mut no_credential) = (Vec::new(), None);
    for source in gitlab_config::network::sources(&spec)? {
        inputs.push((source.clone(), value(fleet, is_own, &source).await?));
    }
    match spec.credentials.location.required() {
        Ok(source @ Source::Secret(_)) if is_readable(fleet, is_own, &source) => {
            inputs.push((source.clone(), value(fleet, is_own, &source).await?));
        }
        Ok(source) => {
            no_credential = Some(format!("the {kind} {key} signs in with {source}, which a fleet cannot read"))
        }
        Err(error) => no_credential = Some(error.to_string()),
    }
    let values: Vec<_> = inputs.iter().map(|(_, value)| value).collect();
    let version = longeron_core::wire::digest(format!("{} {values:?}", config.spec_text()).as_bytes());
    Ok(Provider { spec, inputs: inputs.into_iter().collect(), version, is_own, no_credential })
}

fn is_own_config(reference: Option<&ConfigRef>) -> bool {
    reference.is_some_and(|it| it.kind.as_deref() == Some("ProviderConfig"))
}

fn is_readable(fleet: &Fleet<'_>, is_own: bool, source: &Source) -> bool {
    let namespace = is_own.then(|| fleet.namespace());
    tenancy::may_read(namespace, &source.within(namespace))
}

async fn value(fleet: &Fleet<'_>, is_own: bool, source: &Source) -> Result<Vec<u8>> {
    let source = &source.within(is_own.then(|| fleet.namespace()));
    let (kind, selector) = match source {
        Source::Secret(selector) if is_readable(fleet, is_own, source) => ("Secret", selector),
        Source::ConfigMap(selector) if is_readable(fleet, is_own, source) => ("ConfigMap", selector),
        _ => bail!("a fleet reads nothing outside its namespace for a ProviderConfig, such as {source}: move it here"),
    };
    let object = fleet.input(kind, &Key::new(Some(&selector.namespace), &selector.name)).await?;
    let mut data = if kind == "Secret" { object.secret_data() } else { object.config_map_data() };
    data.remove(&selector.key).with_context(|| format!("there is no {source}"))
}
