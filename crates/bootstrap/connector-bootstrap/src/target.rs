//! The cluster that nodes join, and its tokens' Secrets.

use anyhow::{Context, Result, anyhow};
use bootstrap_api_types::Parameters;
use egress::Diagnosis;
use k8s_openapi::api::core::v1::Secret;
use kube::{
    Api,
    api::{DeleteParams, ListParams, Patch, PatchParams, PostParams, Preconditions},
    core::response::StatusDetails,
};
use longeron::ErrorClass;
use serde_json::{Value, json};

use crate::{
    discovery::Discovery,
    token::{OWNER, Owner, Stored, Wanted, secret_name},
};

/// A connection to the cluster that a provider config names.
pub struct Target {
    pub(crate) client: kube::Client,
    pub(crate) server: String,
    /// The provider config's word on where nodes reach it.
    pub(crate) endpoint: Option<String>,
    /// How the provider reaches it.
    pub(crate) own: Discovery,
}

impl Target {
    fn secrets(&self) -> Api<Secret> {
        Api::namespaced(self.client.clone(), "kube-system")
    }

    /// The tokens that have this label.
    pub(crate) async fn tokens_with(&self, label: &str, value: &str) -> Result<Vec<Stored>> {
        let listed = self.secrets().list(&ListParams::default().labels(&format!("{label}={value}"))).await;
        let listed = listed.map_err(explain).context("cannot list the Secrets in kube-system")?;
        Ok(listed.into_iter().filter_map(Stored::read).collect())
    }

    /// The token with this ID, whoever made it.
    pub(crate) async fn token(&self, id: &str) -> Result<Option<Stored>> {
        let name = secret_name(id);
        Ok(unless_gone(&name, self.secrets().get(&name).await).context(about(id))?.and_then(Stored::read))
    }

    /// Whether there is a token with this ID that `owner` did not make.
    pub(crate) async fn is_foreign(&self, id: &str, owner: &Owner) -> Result<bool> {
        let name = secret_name(id);
        let found = unless_gone(&name, self.secrets().get_metadata(&name).await).context(about(id))?;
        Ok(found.is_some_and(|it| it.metadata.labels.unwrap_or_default().get(OWNER) != Some(&owner.uid)))
    }

    /// It is no error if its owner already has a token with this ID, as when two providers overlap.
    pub(crate) async fn create(&self, wanted: &Wanted<'_>, spec: &Parameters) -> Result<()> {
        let Wanted { id, owner, .. } = wanted;
        match self.secrets().create(&PostParams::default(), &wanted.new_secret(spec)?).await {
            Err(kube::Error::Api(status)) if status.code == 409 && !self.is_foreign(id, owner).await? => Ok(()),
            created => created.map(drop).map_err(explain).context(about(id)),
        }
    }

    /// Fails if the Secret has changed since it was read.
    pub(crate) async fn patch(&self, token: &Stored, mut patch: Value) -> Result<()> {
        patch["metadata"]["resourceVersion"] = json!(token.version);
        let patched =
            self.secrets().patch(&secret_name(&token.id), &PatchParams::default(), &Patch::Merge(patch)).await;
        patched.map(drop).map_err(explain).context(about(&token.id))
    }

    /// Fails if another Secret has taken its name since it was read.
    pub(crate) async fn delete(&self, token: &Stored) -> Result<()> {
        let (name, same) = (secret_name(&token.id), Preconditions { uid: token.uid.clone(), resource_version: None });
        let deleted = self.secrets().delete(&name, &DeleteParams::default().preconditions(same)).await;
        unless_gone(&name, deleted).map(drop).context(about(&token.id))
    }
}

/// `None` only for a 404 that names the object. A proxy's 404 says nothing about it.
pub(crate) fn unless_gone<T>(name: &str, reply: kube::Result<T>) -> Result<Option<T>> {
    // A proxy written with client-go fills the name in itself, and adds a cause.
    let names_it = |details: &StatusDetails| details.name == name && details.causes.is_empty();
    match reply {
        Err(kube::Error::Api(status)) if status.code == 404 && status.details.as_ref().is_some_and(names_it) => {
            Ok(None)
        }
        reply => reply.map(Some).map_err(explain),
    }
}

fn about(id: &str) -> String {
    format!("the Secret kube-system/{}", secret_name(id))
}

/// Classes an error, and leaves out any reply that is not the API server's own refusal: it may hold a token.
pub(crate) fn explain(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) if (400..500).contains(&status.code) => {
            // Kube puts a body that is no `Status` in the message, under a reason that is a sentence.
            let is_own = !status.reason.is_empty() && !status.reason.contains(' ');
            let message = if is_own { &status.message } else { "something refused the request" };
            ErrorClass::Rejected.wrap(anyhow!("{message} ({})", status.code))
        }
        kube::Error::Api(status) => anyhow!("the API server failed with {}", status.code),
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
    use super::*;

    #[test]
    fn only_a_404_that_names_the_object_means_that_it_is_gone() {
        let is_gone = |status| {
            let reply = Err(kube::Error::Api(serde_json::from_value(status).unwrap()));
            unless_gone::<()>("a", reply).is_ok()
        };
        assert!(is_gone(json!({"code": 404, "details": {"name": "a", "kind": "secrets"}})));
        assert!(!is_gone(json!({"code": 404})) && !is_gone(json!({"code": 404, "details": {}})));
    }
}
