//! What `kubeadm join` needs besides the token.

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, config::Kubeconfig};
use longeron::ConnectionDetails;
use sha2::{Digest, Sha256};
use x509_parser::{parse_x509_certificate, pem::Pem};

use crate::{
    kubeconfig::unwrapped,
    target::{Target, unless_gone},
};

/// Where a cluster is, and how to know it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Discovery {
    pub(crate) endpoint: Option<String>,
    hashes: Option<String>,
}

impl Discovery {
    /// From an API server's URL, and its authorities in DER.
    pub(crate) fn new(server: &str, authorities: &[Vec<u8>]) -> Self {
        let hashes: Vec<_> = authorities.iter().filter_map(|der| hash(der)).collect();
        Self { endpoint: host_and_port(server), hashes: (!hashes.is_empty()).then(|| hashes.join(",")) }
    }

    fn from_kubeconfig(text: &str) -> Option<Self> {
        let cluster = Kubeconfig::from_yaml(text).ok()?.clusters.into_iter().next()?.cluster?;
        let pem = BASE64_STANDARD
            .decode(unwrapped(cluster.certificate_authority_data.as_deref()).unwrap_or_default())
            .ok()?;
        let authorities: Vec<_> = Pem::iter_from_buffer(&pem).map_while(|it| Some(it.ok()?.contents)).collect();
        Some(Self::new(&cluster.server?, &authorities))
    }
}

impl Target {
    /// `kubeadm join` checks the hash against `cluster-info`, so that comes before what the provider itself uses.
    pub(crate) async fn discovery(&self) -> Result<ConnectionDetails> {
        let info = match Api::<ConfigMap>::namespaced(self.client.clone(), "kube-public").get("cluster-info").await {
            Err(kube::Error::Api(status)) if status.code == 403 => None,
            info => unless_gone("cluster-info", info).context("cannot read the ConfigMap kube-public/cluster-info")?,
        };
        let stated = match info.and_then(|info| info.data?.remove("kubeconfig")) {
            Some(text) => Discovery::from_kubeconfig(&text)
                .context("the kubeconfig in the ConfigMap kube-public/cluster-info cannot be read: correct it")?,
            None => Discovery::default(),
        };
        let own = self.own.clone();
        let endpoint = self.endpoint.clone().or(stated.endpoint).or(own.endpoint);
        let known = [("endpoint", endpoint), ("ca-cert-hash", stated.hashes.or(own.hashes))];
        let known = known.into_iter().filter_map(|(key, value)| Some((key, value?)));
        Ok(known.fold(ConnectionDetails::new(), |details, (key, value)| details.with(key, value)))
    }
}

/// The pin of RFC 7469, as kubeadm spells it.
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
}
