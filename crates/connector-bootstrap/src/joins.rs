//! Tells which nodes have joined.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use bootstrap_api_types::Parameters;
use k8s_openapi::api::{certificates::v1::CertificateSigningRequest, core::v1::Node};
use kube::{
    Api, Resource,
    api::{ListParams, PartialObjectMeta},
};
use x509_parser::{certification_request::X509CertificationRequest, pem::parse_x509_pem, prelude::FromDer};

use crate::target::{Target, explain};

const SIGNER: &str = "kubernetes.io/kube-apiserver-client-kubelet";
const PAGE: u32 = 500;

impl Target {
    /// The nodes that exist and count for this spec: those `known` to have joined, and those that used one of `ids`.
    pub(crate) async fn joined(&self, spec: &Parameters, ids: &[String], known: &[String]) -> Result<Vec<String>> {
        let joined = match (&spec.node_name, &spec.node_selector) {
            (Some(name), _) => self.nodes(named(name)).await,
            (_, Some(labels)) => {
                let selector: Vec<_> = labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
                self.nodes(ListParams::default().labels(&selector.join(","))).await
            }
            (None, None) => self.certified(ids, known).await,
        };
        joined.context(
            "cannot tell which nodes have joined, so no token is minted or extended. The provider needs to list nodes \
             and certificatesigningrequests, as the ClusterRole provider-bootstrap-joins allows",
        )
    }

    /// A certificate alone is too early, since a join that fails may need the token again.
    async fn certified(&self, ids: &[String], known: &[String]) -> Result<Vec<String>> {
        let api = Api::<CertificateSigningRequest>::all(self.client.clone());
        let mut query = ListParams::default().fields(&format!("spec.signerName={SIGNER}")).limit(PAGE);
        let mut names: BTreeSet<_> = known.iter().cloned().collect();
        loop {
            let page = api.list(&query).await.map_err(explain)?;
            names.extend(page.items.iter().filter_map(|request| node_of(request, ids)));
            let Some(next) = page.metadata.continue_.filter(|it| !it.is_empty()) else { break };
            query.continue_token = Some(next);
        }
        // With no candidate the list is empty, and only shows that it can be read.
        let query = if names.len() > 1 { ListParams::default() } else { named(names.first().map_or("-", |it| it)) };
        Ok(self.nodes(query).await?.into_iter().filter(|name| names.contains(name)).collect())
    }

    async fn nodes(&self, query: ListParams) -> Result<Vec<String>> {
        let (api, mut query, mut names) = (Api::<Node>::all(self.client.clone()), query.limit(PAGE), Vec::new());
        loop {
            let page = api.list_metadata(&query).await.map_err(explain)?;
            names.extend(page.items.iter().filter_map(|node: &PartialObjectMeta<_>| node.meta().name.clone()));
            let Some(next) = page.metadata.continue_.filter(|it| !it.is_empty()) else { return Ok(names) };
            query.continue_token = Some(next);
        }
    }
}

fn named(name: &str) -> ListParams {
    ListParams::default().fields(&format!("metadata.name={name}"))
}

/// The node that got its certificate by this request, if it was made with one of the tokens.
fn node_of(request: &CertificateSigningRequest, ids: &[String]) -> Option<String> {
    // The API server fills the user in, so it cannot be forged.
    let id = request.spec.username.as_ref()?.strip_prefix("system:bootstrap:")?;
    let status = request.status.as_ref().filter(|_| ids.iter().any(|it| it == id))?;
    let is_approved = status.conditions.iter().flatten().any(|it| it.type_ == "Approved" && it.status == "True");
    status.certificate.as_ref().filter(|certificate| is_approved && !certificate.0.is_empty())?;
    let (_, pem) = parse_x509_pem(&request.spec.request.0).ok()?;
    let (_, parsed) = X509CertificationRequest::from_der(&pem.contents).ok()?;
    let subject = parsed.certification_request_info.subject.iter_common_name().next()?.as_str().ok()?;
    // Whoever holds the token chose it, and it goes into a selector.
    let is_name =
        |name: &&str| name.len() <= 253 && name.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c));
    subject.strip_prefix("system:node:").filter(is_name).map(Into::into)
}
