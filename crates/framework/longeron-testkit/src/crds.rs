//! Installs custom resource definitions.

use anyhow::{Context, Result, ensure};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::ResourceExt;

use crate::Cluster;
use crate::poll::Wait;

impl Cluster {
    /// Applies `crds`, and waits until each is established and every served version can be discovered and listed.
    pub async fn install_crds(&self, crds: &[CustomResourceDefinition]) -> Result<()> {
        for crd in crds {
            self.apply_object(&serde_json::to_value(crd)?).await?;
        }
        for crd in crds {
            self.await_served(&crd.name_any()).await?;
        }
        Ok(())
    }

    pub(crate) async fn await_served(&self, name: &str) -> Result<()> {
        let mut wait = Wait::until(&format!("CRD {name} is served"));
        while wait.attempt(self.check_served(name)).await?.is_none() {}
        Ok(())
    }

    async fn check_served(&self, name: &str) -> Result<()> {
        let crd = self.get("apiextensions.k8s.io/v1", "CustomResourceDefinition", None, name).await?;
        let CustomResourceDefinition { spec, status, .. } = serde_json::from_value(crd.context("it was deleted")?)?;
        let conditions = status.and_then(|status| status.conditions).unwrap_or_default();
        let established = conditions.iter().any(|c| c.type_ == "Established" && c.status == "True");
        ensure!(established, "it is not established: {conditions:?}");
        for version in &spec.versions {
            if version.served {
                let api_version = format!("{}/{}", spec.group, version.name);
                self.admin.discover(&api_version, &spec.names.kind).await?;
                self.list(&api_version, &spec.names.kind, None).await?;
            }
        }
        Ok(())
    }
}
