//! Every request that the provider sends to the cluster that nodes join.

use anyhow::{Context, Result, anyhow};
use bootstrap_api_types::{Parameters, State};
use egress::Diagnosis;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use k8s_openapi::api::core::v1::{ConfigMap, Node, Secret};
use kube::api::{Api, DeleteParams, ListParams, Patch, PatchParams, PostParams, Preconditions};
use kube::core::response::StatusDetails;
use longeron::{ConnectionDetails, ErrorClass, Time};

use crate::{
    discovery::Discovery,
    downtime::Downtime,
    joins::{Joins, KubeletRequest, Requesters},
    token::{DesiredToken, Owner, SecretPatch, TokenSecret, UID_LABEL, secret_name},
};

const KUBELET_SIGNER: &str = "kubernetes.io/kube-apiserver-client-kubelet";
/// A Node's metadata may take 30 KiB with its `managedFields`, and a page must fit in a reply.
const PAGE_SIZE: u32 = 200;
pub(crate) const MAX_REPLY_MIB: usize = 8;
/// The most objects in all the pages of a list. Kubernetes supports clusters of up to 5,000 nodes.
const MAX_LISTED: usize = 50_000;

/// A connection to the cluster that a provider config names.
pub struct Target {
    pub(crate) client: kube::Client,
    pub(crate) server: String,
    /// The provider config's `endpoint`, which overrides the one in `cluster-info`.
    pub(crate) endpoint: Option<String>,
    /// The endpoint and CA that the provider connects with. They are published if `cluster-info` lacks them.
    pub(crate) fallback: Discovery,
}

impl Target {
    fn secrets(&self) -> Api<Secret> {
        Api::namespaced(self.client.clone(), "kube-system")
    }

    pub(crate) async fn list_tokens(&self, label: &str, value: &str) -> Result<Vec<TokenSecret>> {
        let listed = self.secrets().list(&ListParams::default().labels(&format!("{label}={value}"))).await;
        let listed = listed.map_err(redact).context("cannot list the Secrets in kube-system")?;
        Ok(listed.into_iter().filter_map(TokenSecret::parse).collect())
    }

    pub(crate) async fn get_token(&self, id: &str) -> Result<Option<TokenSecret>> {
        let name = secret_name(id);
        Ok(ignore_not_found(&name, self.secrets().get(&name).await).context(describe(id))?.and_then(TokenSecret::parse))
    }

    /// Whether a token with this ID exists that `owner` did not create.
    pub(crate) async fn has_other_owner(&self, id: &str, owner: &Owner) -> Result<bool> {
        let name = secret_name(id);
        let found = ignore_not_found(&name, self.secrets().get_metadata(&name).await).context(describe(id))?;
        Ok(found.is_some_and(|it| it.metadata.labels.unwrap_or_default().get(UID_LABEL) != Some(&owner.uid)))
    }

    /// Succeeds too if the same owner already has a token with this ID, as when two providers overlap.
    pub(crate) async fn create(&self, token: &DesiredToken<'_>) -> Result<()> {
        let DesiredToken { id, owner, .. } = token;
        match self.secrets().create(&PostParams::default(), &token.to_secret()).await {
            Err(kube::Error::Api(status)) if status.code == 409 && !self.has_other_owner(id, owner).await? => Ok(()),
            created => created.map(drop).map_err(redact).context(describe(id)),
        }
    }

    /// Fails if the Secret has changed since it was read.
    pub(crate) async fn patch(&self, token: &TokenSecret, mut patch: SecretPatch) -> Result<()> {
        patch.metadata.resource_version.clone_from(&token.resource_version);
        let (name, patch) = (secret_name(&token.id), Patch::Merge(serde_json::to_value(patch)?));
        let patched = self.secrets().patch(&name, &PatchParams::default(), &patch).await;
        patched.map(drop).map_err(redact).context(describe(&token.id))
    }

    /// Fails if another Secret has taken the name since this one was read.
    pub(crate) async fn delete(&self, token: &TokenSecret) -> Result<()> {
        let (name, same) = (secret_name(&token.id), Preconditions { uid: token.uid.clone(), resource_version: None });
        let deleted = self.secrets().delete(&name, &DeleteParams::default().preconditions(same)).await;
        ignore_not_found(&name, deleted).map(drop).context(describe(&token.id))
    }

    /// The endpoint and CA hash for `kubeadm join`. It checks the hash against `cluster-info`, so that is preferred.
    pub(crate) async fn discovery(&self) -> Result<ConnectionDetails> {
        let info = match Api::<ConfigMap>::namespaced(self.client.clone(), "kube-public").get("cluster-info").await {
            Err(kube::Error::Api(status)) if status.code == 403 => Ok(None),
            info => ignore_not_found("cluster-info", info),
        };
        let info = info.context("cannot read the ConfigMap kube-public/cluster-info")?.unwrap_or_default();
        Ok(Discovery::from_cluster_info(info)?.details(self.endpoint.as_deref(), &self.fallback))
    }

    /// Lists the existing Nodes that count as joined: by name, by labels, or else by their certificate requests.
    pub(crate) async fn joins(&self, spec: &Parameters, state: &State, downtime: Option<Downtime>) -> Result<Joins> {
        let named = |name: &str| ListParams::default().fields(&format!("metadata.name={name}"));
        let list = async {
            let query = match (&spec.node_name, &spec.node_selector) {
                (Some(name), _) => named(name),
                (_, Some(labels)) => {
                    let selector: Vec<_> = labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
                    ListParams::default().labels(&selector.join(","))
                }
                (None, None) => {
                    let requesters = Requesters::new(state, downtime, self.list_kubelet_requests().await?);
                    let query = requesters.only_candidate().map_or_else(ListParams::default, named);
                    return Ok(requesters.classify(self.list_nodes(query).await?));
                }
            };
            let confirmed = self.list_nodes(query).await?.into_iter().map(|(name, _)| name).collect();
            anyhow::Ok(Joins { confirmed, possible: Vec::new() })
        };
        list.await.context(
            "cannot tell which nodes have joined, so no token is created or extended. The provider needs to list nodes \
             and certificatesigningrequests, as the ClusterRole provider-bootstrap-joins allows",
        )
    }

    async fn list_kubelet_requests(&self) -> Result<Vec<KubeletRequest>> {
        let (api, mut all) = (Api::<CertificateSigningRequest>::all(self.client.clone()), Vec::new());
        let mut query = ListParams::default().fields(&format!("spec.signerName={KUBELET_SIGNER}")).limit(PAGE_SIZE);
        loop {
            let page = api.list(&query).await.map_err(redact)?;
            check_length(all.len())?;
            all.extend(page.items.iter().filter_map(KubeletRequest::parse));
            let Some(next) = page.metadata.continue_.filter(|it| !it.is_empty()) else { return Ok(all) };
            query.continue_token = Some(next);
        }
    }

    /// Returns each Node's name and creation time.
    async fn list_nodes(&self, query: ListParams) -> Result<Vec<(String, Time)>> {
        let (api, mut query, mut all) = (Api::<Node>::all(self.client.clone()), query.limit(PAGE_SIZE), Vec::new());
        loop {
            let page = api.list_metadata(&query).await.map_err(redact)?;
            check_length(all.len())?;
            for meta in page.items.into_iter().map(|node| node.metadata) {
                let created_at = meta.creation_timestamp.and_then(|at| Time::from_timestamp(at.0.as_second(), 0));
                all.push(meta.name.zip(created_at).context("a Node has no name or no creation time")?);
            }
            let Some(next) = page.metadata.continue_.filter(|it| !it.is_empty()) else { return Ok(all) };
            query.continue_token = Some(next);
        }
    }
}

/// Returns `None` only for a 404 that names the object. A proxy's 404 does not show that the object is gone.
fn ignore_not_found<T>(name: &str, reply: kube::Result<T>) -> Result<Option<T>> {
    // A proxy written with client-go also fills in the name, but unlike the API server it adds a cause.
    let names_it = |details: &StatusDetails| details.name == name && details.causes.is_empty();
    match reply {
        Err(kube::Error::Api(status)) if status.code == 404 && status.details.as_ref().is_some_and(names_it) => {
            Ok(None)
        }
        reply => reply.map(Some).map_err(redact),
    }
}

/// A list that never ends, and adds nothing to its length, meets `--call-timeout` instead.
fn check_length(listed: usize) -> Result<()> {
    anyhow::ensure!(listed < MAX_LISTED, "the list has more than {MAX_LISTED} objects");
    Ok(())
}

fn describe(id: &str) -> String {
    format!("the Secret kube-system/{}", secret_name(id))
}

/// Classifies an error. It drops any response body but the API server's own 4xx message, as a body may contain a token.
fn redact(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) if (400..500).contains(&status.code) => {
            // If the body is not a `Status`, kube copies it to the message and sets the reason to a sentence.
            let is_own = !status.reason.is_empty() && !status.reason.contains(' ');
            let message = if is_own { &status.message } else { "something refused the request" };
            ErrorClass::Rejected.wrap(anyhow!("{message} ({})", status.code))
        }
        kube::Error::Api(status) => anyhow!("the API server failed with {}", status.code),
        error if longeron_kube::internal::reply_limit::is_exceeded(&error) => {
            anyhow!("the reply is larger than {MAX_REPLY_MIB} MiB: check the server's address")
        }
        kube::Error::SerdeError(_) => anyhow!("the reply is not a Kubernetes API server's: check the server's address"),
        error => match Diagnosis::of_tls(&error, "server") {
            Some(Diagnosis { cause, .. }) => anyhow!(
                "cannot connect ({cause}): the API server needs a valid certificate that is not itself a CA, for the \
                 kubeconfig's server or tls-server-name, and signed by a CA in its certificate-authority-data"
            ),
            None => error.into(),
        },
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_404_that_names_the_object_means_that_it_is_gone() {
        let is_gone = |status| {
            let reply = Err(kube::Error::Api(serde_json::from_value(status).unwrap()));
            ignore_not_found::<()>("a", reply).is_ok()
        };
        assert!(is_gone(json!({"code": 404, "details": {"name": "a", "kind": "secrets"}})));
        assert!(!is_gone(json!({"code": 404})) && !is_gone(json!({"code": 404, "details": {}})));
    }
}
