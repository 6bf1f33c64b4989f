//! From a fleet's spec to a client.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use egress::{Proxy, Roots};
use fleet::Fleet;
use longeron_core::wire::digest;
use longeron_kube::internal::cluster::Object;
use runners_api_types::github::GitHub;

use crate::{
    DefaultCredential,
    client::Client,
    credential::{Credential, Keys, text},
    target::{Scope, Target},
};

#[derive(Clone)]
pub(crate) struct Connection {
    pub(crate) client: Client,
    pub(crate) roots: Roots,
    pub(crate) proxy: Option<Proxy>,
    /// Changes when the URL, the credential, the proxy or the CA does.
    pub(crate) version: String,
}

/// The objects that a spec names.
pub(crate) struct Inputs {
    credentials: Option<Object>,
    proxy_login: Option<Object>,
    ca: Option<Object>,
}

impl Inputs {
    pub(crate) async fn read(fleet: &Fleet<'_>, spec: &GitHub) -> Result<Self> {
        let read = async |kind, name: Option<&String>| match name {
            Some(name) => fleet.input(kind, &fleet.key_for(name)).await.map(Some),
            None => Ok(None),
        };
        let login = spec.proxy.as_ref().and_then(|proxy| proxy.credentials_secret_ref.as_ref());
        Ok(Self {
            credentials: read("Secret", spec.credentials_secret_ref.as_ref().map(|it| &it.name)).await?,
            proxy_login: read("Secret", login.map(|it| &it.name)).await?,
            ca: read("ConfigMap", spec.ca_bundle.as_ref().map(|it| &it.config_map_key_ref.name)).await?,
        })
    }

    /// Each once, with its kind.
    pub(crate) fn objects(&self) -> Vec<(&'static str, &Object)> {
        let all = [("Secret", &self.credentials), ("Secret", &self.proxy_login), ("ConfigMap", &self.ca)];
        let mut all: Vec<_> = all.into_iter().filter_map(|(kind, object)| Some((kind, object.as_ref()?))).collect();
        all.dedup_by_key(|(_, object)| &object.meta.uid);
        all
    }
}

impl Connection {
    /// `known` is kept, with its tokens, unless something has changed.
    pub(crate) async fn new(
        spec: &GitHub,
        inputs: &Inputs,
        default: &DefaultCredential,
        first_retry: Duration,
        known: Option<&Self>,
    ) -> Result<Self> {
        let target = Target::parse(&spec.config_url).context("spec.github.configUrl is not valid")?;
        let (keys, source) = match &inputs.credentials {
            Some(secret) => (secret.secret_data(), format!("the Secret {}", secret.meta.name)),
            None => (default_keys(spec, &target, default).await?, "the controller's default credential".into()),
        };
        let login = inputs.proxy_login.as_ref().map(Object::secret_data);
        let selector = spec.ca_bundle.as_ref().map(|it| &it.config_map_key_ref);
        let bundle = selector.zip(inputs.ca.as_ref().map(Object::config_map_data));
        let pem = bundle.as_ref().map(|(selector, data)| data.get(&selector.key));
        let proxy = spec.proxy.as_ref().map(|proxy| (&proxy.url, &proxy.no_proxy));
        let version = digest(format!("{:?}", (&target.url, &keys, proxy, &login, pem)).as_bytes());
        if let Some(known) = known.filter(|known| known.version == version) {
            return Ok(known.clone());
        }

        let credential = Credential::parse(&keys).with_context(|| format!("cannot use {source}"))?;
        let is_app_for_enterprise = matches!((&credential, &target.scope), (Credential::App(_), Scope::Enterprise(_)));
        ensure!(!is_app_for_enterprise, "an App cannot manage an enterprise's runners: put a github_token in {source}");
        let roots = bundle.map(|(selector, data)| {
            let roots = data.get(&selector.key).context("it is missing").and_then(Roots::from_pem);
            roots.with_context(|| {
                format!("cannot use the key {} of the ConfigMap {} as caBundle", selector.key, selector.name)
            })
        });
        let roots = roots.transpose()?.unwrap_or_default();
        let proxy = proxy.map(|(url, bypass)| Proxy::parse(url, bypass.as_deref().unwrap_or_default())).transpose()?;
        let proxy = match (proxy, login) {
            (Some(proxy), Some(login)) => Some(signed_in(proxy, &login).context("cannot use the proxy's Secret")?),
            (proxy, _) => proxy,
        };
        Ok(Self {
            client: Client::new(target, credential, &roots, proxy.as_ref(), first_retry)?,
            roots,
            proxy,
            version,
        })
    }
}

/// The default credential, if this fleet may use it. Whoever chooses the server, proxy or CA could read it.
async fn default_keys(spec: &GitHub, target: &Target, default: &DefaultCredential) -> Result<Keys> {
    const FIX: &str = "set spec.github.credentialsSecretRef";
    let (keys, within) = (default.keys().await?, &default.github_url);
    ensure!(!keys.is_empty(), "the controller has no default credential: {FIX}");
    ensure!(target.is_within(within), "the controller's default credential is only for {within}: {FIX}");
    ensure!(
        spec.proxy.is_none() && spec.ca_bundle.is_none(),
        "the controller's default credential is not for a fleet with its own proxy or caBundle: {FIX}"
    );
    Ok(keys)
}

fn signed_in(proxy: Proxy, login: &Keys) -> Result<Proxy> {
    let needed = |key| text(login, key)?.with_context(|| format!("it has no {key}"));
    let (user, password) = (needed("username")?, needed("password")?);
    ensure!(!user.contains(':'), "username must not have a colon");
    proxy.with_login(&format!("{user}:{password}"))
}
