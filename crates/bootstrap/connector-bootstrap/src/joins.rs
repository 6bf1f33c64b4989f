//! Tells which nodes have joined.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use bootstrap_api_types::{Parameters, State};
use k8s_openapi::api::{certificates::v1::CertificateSigningRequest, core::v1::Node};
use kube::{Api, api::ListParams};
use longeron::Time;
use x509_parser::{certification_request::X509CertificationRequest, pem::parse_x509_pem, prelude::FromDer};

use crate::{
    gap::Gap,
    target::{Target, explain},
};

const SIGNER: &str = "kubernetes.io/kube-apiserver-client-kubelet";
const PAGE: u32 = 500;

/// The names of existing Nodes.
#[derive(Default)]
pub(crate) struct Joins {
    /// Those that count for the spec.
    pub(crate) certain: Vec<String>,
    /// Those that may have used the token.
    pub(crate) possible: Vec<String>,
}

impl Target {
    /// Adds to the joins that `state` records, and leaves out the nodes that have gone.
    pub(crate) async fn joins(&self, spec: &Parameters, state: &State, gap: Option<Gap>) -> Result<Joins> {
        let all_of = |nodes: Vec<(String, _)>| Joins {
            certain: nodes.into_iter().map(|(name, _)| name).collect(),
            possible: Vec::new(),
        };
        let joins = match (&spec.node_name, &spec.node_selector) {
            (Some(name), _) => self.nodes(named(name)).await.map(all_of),
            (_, Some(labels)) => {
                let selector: Vec<_> = labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
                self.nodes(ListParams::default().labels(&selector.join(","))).await.map(all_of)
            }
            (None, None) => self.certified(state, gap).await,
        };
        joins.context(
            "cannot tell which nodes have joined, so no token is minted or extended. The provider needs to list nodes \
             and certificatesigningrequests, as the ClusterRole provider-bootstrap-joins allows",
        )
    }

    /// A certificate alone is too early, since a join that fails may need the token again.
    async fn certified(&self, state: &State, gap: Option<Gap>) -> Result<Joins> {
        let is_ours = |id: &str| state.token_id == id || state.previous_token_ids.iter().any(|it| it == id);
        let (mut ours, mut others) = (BTreeSet::from_iter(state.joined_nodes.iter().cloned()), BTreeSet::new());
        for (node, user) in self.admissions().await? {
            let used_ours = user.strip_prefix("system:bootstrap:").is_some_and(is_ours);
            if used_ours { &mut ours } else { &mut others }.insert(node);
        }
        let needs_all = ours.len() > 1 || gap.is_some() || !state.possibly_joined_nodes.is_empty();
        // With no candidate the list is empty, and only shows that it can be read.
        let query = if needs_all { ListParams::default() } else { named(ours.first().map_or("-", |it| it)) };
        let mut joins = Joins::default();
        for (name, created_at) in self.nodes(query).await? {
            let is_unexplained = !others.contains(&name) && gap.is_some_and(|gap| gap.contains(created_at));
            if ours.contains(&name) {
                joins.certain.push(name);
            } else if is_unexplained || state.possibly_joined_nodes.contains(&name) {
                joins.possible.push(name);
            }
        }
        Ok(joins)
    }

    /// Each node whose first certificate request is still there, and the user that made it.
    async fn admissions(&self) -> Result<Vec<(String, String)>> {
        let (api, mut all) = (Api::<CertificateSigningRequest>::all(self.client.clone()), Vec::new());
        let mut query = ListParams::default().fields(&format!("spec.signerName={SIGNER}")).limit(PAGE);
        loop {
            let page = api.list(&query).await.map_err(explain)?;
            all.extend(page.items.iter().filter_map(admission));
            let Some(next) = page.metadata.continue_.filter(|it| !it.is_empty()) else { return Ok(all) };
            query.continue_token = Some(next);
        }
    }

    /// Their names and creation times.
    async fn nodes(&self, query: ListParams) -> Result<Vec<(String, Time)>> {
        let (api, mut query, mut all) = (Api::<Node>::all(self.client.clone()), query.limit(PAGE), Vec::new());
        loop {
            let page = api.list_metadata(&query).await.map_err(explain)?;
            for meta in page.items.into_iter().map(|node| node.metadata) {
                let created_at = meta.creation_timestamp.and_then(|at| Time::from_timestamp(at.0.as_second(), 0));
                all.push(meta.name.zip(created_at).context("a Node has no name or no creation time")?);
            }
            let Some(next) = page.metadata.continue_.filter(|it| !it.is_empty()) else { return Ok(all) };
            query.continue_token = Some(next);
        }
    }
}

fn named(name: &str) -> ListParams {
    ListParams::default().fields(&format!("metadata.name={name}"))
}

/// The node that got its certificate by this request, and who asked. `None` for a node that only renewed its own.
fn admission(request: &CertificateSigningRequest) -> Option<(String, String)> {
    // The API server fills the user in, so it cannot be forged.
    let user = request.spec.username.as_ref().filter(|user| !user.starts_with("system:node:"))?;
    let status = request.status.as_ref()?;
    let is_approved = status.conditions.iter().flatten().any(|it| it.type_ == "Approved" && it.status == "True");
    status.certificate.as_ref().filter(|certificate| is_approved && !certificate.0.is_empty())?;
    let (_, pem) = parse_x509_pem(&request.spec.request.0).ok()?;
    let (_, parsed) = X509CertificationRequest::from_der(&pem.contents).ok()?;
    let subject = parsed.certification_request_info.subject.iter_common_name().next()?.as_str().ok()?;
    // Whoever holds the token chose it, and it goes into a selector.
    let is_name =
        |name: &&str| name.len() <= 253 && name.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c));
    subject.strip_prefix("system:node:").filter(is_name).map(|node| (node.into(), user.clone()))
}
