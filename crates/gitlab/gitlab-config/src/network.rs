//! The parts of a config that say how to reach the server.

use std::num::NonZeroU32;

use anyhow::{Context, Result, bail};
use gitlab_api_types::{CaBundle, ProviderConfigSpec, ProxySpec};
use gitlab_client::{Options, Proxy, Roots};
use longeron::{Inputs, Source};

/// What [`options`] reads.
pub fn sources(config: &ProviderConfigSpec) -> Result<impl Iterator<Item = Source>> {
    let bundle = config.ca_bundle.as_ref().map(bundle_source).transpose()?;
    Ok(bundle.into_iter().chain(config.proxy.as_ref().and_then(login_source)))
}

/// How to reach the server, given what the config's [`sources`] hold.
pub fn options(config: &ProviderConfigSpec, inputs: &Inputs) -> Result<Options> {
    let mut options = Options::default();
    options.insecure_skip_verify = config.insecure_skip_verify.unwrap_or(false);
    options.roots = config.ca_bundle.as_ref().map(|bundle| roots(bundle, inputs)).transpose()?.unwrap_or_default();
    options.proxy = config.proxy.as_ref().map(|spec| proxy(spec, inputs)).transpose()?;
    options.max_requests_per_minute = config.max_requests_per_minute.map(cap).transpose()?;
    Ok(options)
}

/// The settings through which something other than GitLab could answer at its address, if there are any.
pub(crate) fn route(config: &ProviderConfigSpec, inputs: &Inputs) -> Result<Option<Vec<u8>>> {
    let bundle = config.ca_bundle.as_ref().map(|bundle| inputs.bytes(&bundle_source(bundle)?)).transpose()?;
    let proxy = config.proxy.as_ref().map(|proxy| (&proxy.url, &proxy.no_proxy));
    let is_unverified = config.insecure_skip_verify == Some(true);
    if bundle.is_none() && proxy.is_none() && !is_unverified {
        return Ok(None);
    }
    Ok(Some(serde_json::to_vec(&(bundle, proxy, is_unverified))?))
}

fn bundle_source(bundle: &CaBundle) -> Result<Source> {
    match (&bundle.secret_key_ref, &bundle.config_map_key_ref) {
        (Some(key), None) => Ok(Source::Secret(key.clone())),
        (None, Some(key)) => Ok(Source::ConfigMap(key.clone())),
        _ => bail!("caBundle needs exactly one of secretKeyRef and configMapKeyRef"),
    }
}

fn login_source(proxy: &ProxySpec) -> Option<Source> {
    proxy.credentials_secret_ref.clone().map(Source::Secret)
}

fn roots(bundle: &CaBundle, inputs: &Inputs) -> Result<Roots> {
    let source = bundle_source(bundle)?;
    Roots::from_pem(inputs.bytes(&source)?).with_context(|| format!("cannot use {source} as caBundle"))
}

fn proxy(spec: &ProxySpec, inputs: &Inputs) -> Result<Proxy> {
    let proxy = Proxy::parse(&spec.url, spec.no_proxy.as_deref().unwrap_or_default())?;
    let Some(source) = login_source(spec) else { return Ok(proxy) };
    proxy.with_login(inputs.text(&source)?).with_context(|| format!("cannot use {source} as the proxy's credentials"))
}

fn cap(given: i64) -> Result<NonZeroU32> {
    let cap = NonZeroU32::new(given.max(0).try_into().unwrap_or(u32::MAX));
    cap.with_context(|| format!("maxRequestsPerMinute is {given}: give 1 or more, or leave it out"))
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_bundle_has_exactly_one_source() {
        let key = json!({"name": "ca", "namespace": "ci", "key": "ca.crt"});
        for bundle in [json!({}), json!({"secretKeyRef": key, "configMapKeyRef": key})] {
            assert!(bundle_source(&from_value(bundle).unwrap()).unwrap_err().to_string().contains("exactly one"));
        }
    }

    #[test]
    fn a_cap_is_at_least_one() {
        assert_eq!([-1, 0, 1, i64::MAX].map(|n| cap(n).ok().map(u32::from)), [None, None, Some(1), Some(u32::MAX)]);
    }
}
