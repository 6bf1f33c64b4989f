//! The cluster that nodes join, and its tokens' Secrets.

use anyhow::{Context, Result, anyhow};
use egress::Diagnosis;
use k8s_openapi::api::core::v1::Secret;
use kube::{
    Api,
    api::{DeleteParams, ListParams, Patch, PatchParams, PostParams},
};
use longeron::ErrorClass;
use serde_json::{Value, json};

use crate::{
    discovery::Discovery,
    token::{OWNER, Stored, secret_name},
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

    /// The tokens that the object with this UID has made.
    pub(crate) async fn tokens_of(&self, owner: &str) -> Result<Vec<Stored>> {
        let listed = self.secrets().list(&ListParams::default().labels(&format!("{OWNER}={owner}"))).await;
        let listed = listed.map_err(explain).context("cannot list the Secrets in kube-system")?;
        Ok(listed.into_iter().filter_map(Stored::read).collect())
    }

    /// Whether there is a token with this ID that `owner` did not make.
    pub(crate) async fn is_foreign(&self, id: &str, owner: &str) -> Result<bool> {
        let found = self.secrets().get_metadata_opt(&secret_name(id)).await.map_err(explain).context(about(id))?;
        Ok(found.is_some_and(|it| it.metadata.labels.unwrap_or_default().get(OWNER).is_none_or(|uid| uid != owner)))
    }

    /// Returns false if `owner` already has a token with this ID, as when two providers overlap.
    pub(crate) async fn create(&self, id: &str, owner: &str, secret: &Secret) -> Result<bool> {
        match self.secrets().create(&PostParams::default(), secret).await {
            Err(kube::Error::Api(status)) if status.code == 409 && !self.is_foreign(id, owner).await? => Ok(false),
            created => created.map(|_| true).map_err(explain).context(about(id)),
        }
    }

    /// Fails if the Secret has changed since it was read.
    pub(crate) async fn patch(&self, token: &Stored, mut patch: Value) -> Result<()> {
        patch["metadata"]["resourceVersion"] = json!(token.version);
        let patched =
            self.secrets().patch(&secret_name(&token.id), &PatchParams::default(), &Patch::Merge(patch)).await;
        patched.map(drop).map_err(explain).context(about(&token.id))
    }

    pub(crate) async fn delete(&self, token: &Stored) -> Result<()> {
        match self.secrets().delete(&secret_name(&token.id), &DeleteParams::default()).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
            deleted => deleted.map(drop).map_err(explain).context(about(&token.id)),
        }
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
