//! What `kubeadm join` needs besides the token.

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::config::Kubeconfig;
use longeron::ConnectionDetails;
use sha2::{Digest, Sha256};
use x509_parser::{parse_x509_certificate, pem::Pem};

use crate::kubeconfig::without_whitespace;

/// A cluster's endpoint, and the hashes of its certificate authorities.
#[derive(Default)]
pub(crate) struct Discovery {
    endpoint: Option<String>,
    hashes: Option<String>,
}

impl Discovery {
    /// Takes the API server's URL, and its CA certificates in DER.
    pub(crate) fn new(server: &str, authorities: &[Vec<u8>]) -> Self {
        let hashes: Vec<_> = authorities.iter().filter_map(|der| hash(der)).collect();
        Self { endpoint: host_and_port(server), hashes: (!hashes.is_empty()).then(|| hashes.join(",")) }
    }

    pub(crate) fn from_cluster_info(info: ConfigMap) -> Result<Self> {
        let Some(text) = info.data.unwrap_or_default().remove("kubeconfig") else { return Ok(Self::default()) };
        let why = "the kubeconfig in the ConfigMap kube-public/cluster-info cannot be read: correct it";
        Self::from_kubeconfig(&text).context(why)
    }

    fn from_kubeconfig(text: &str) -> Option<Self> {
        let cluster = Kubeconfig::from_yaml(text).ok()?.clusters.into_iter().next()?.cluster?;
        let encoded = without_whitespace(cluster.certificate_authority_data.as_deref()).unwrap_or_default();
        let pem = BASE64_STANDARD.decode(encoded).ok()?;
        let authorities: Vec<_> = Pem::iter_from_buffer(&pem).map_while(|it| Some(it.ok()?.contents)).collect();
        Some(Self::new(&cluster.server?, &authorities))
    }

    /// The keys for the connection Secret. `endpoint` overrides this value's, and `fallback` supplies what is missing.
    pub(crate) fn details(&self, endpoint: Option<&str>, fallback: &Self) -> ConnectionDetails {
        let endpoint = endpoint.or(self.endpoint.as_deref()).or(fallback.endpoint.as_deref());
        let known = [("endpoint", endpoint), ("ca-cert-hash", self.hashes.as_deref().or(fallback.hashes.as_deref()))];
        let known = known.into_iter().filter_map(|(key, value)| Some((key, value?)));
        known.fold(ConnectionDetails::new(), |details, (key, value)| details.with(key, value))
    }
}

/// The certificate's public key pin (RFC 7469), as `kubeadm join --discovery-token-ca-cert-hash` takes it.
fn hash(certificate: &[u8]) -> Option<String> {
    let (_, certificate) = parse_x509_certificate(certificate).ok()?;
    Some(format!("sha256:{:x}", Sha256::digest(certificate.public_key().raw)))
}

fn host_and_port(server: &str) -> Option<String> {
    let url: http::Uri = server.parse().ok()?;
    Some(format!("{}:{}", url.host()?, url.port_u16().unwrap_or(443)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endpoint_has_a_port_and_nothing_else() {
        let endpoints = ["https://[fd00::1]:6443/", "https://me:pw@api.example.org/k8s"].map(host_and_port);
        assert_eq!(endpoints.map(Option::unwrap), ["[fd00::1]:6443", "api.example.org:443"]);
    }

    #[test]
    fn the_provider_config_overrides_cluster_info_which_overrides_the_kubeconfig() {
        let at = |host: &str| Discovery::new(&format!("https://{host}"), &[]);
        for (configured, cluster_info, expected) in [
            (Some("lb:443"), at("info"), "lb:443"),
            (None, at("info"), "info:443"),
            (None, Discovery::default(), "kubeconfig:443"),
        ] {
            let details = cluster_info.details(configured, &at("kubeconfig"));
            assert_eq!(details, ConnectionDetails::new().with("endpoint", expected), "{expected}");
        }
    }
}
