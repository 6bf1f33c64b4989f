//! Moves stored objects to their CRD's storage version.
//!
//! The API server converts an object only when it writes it, and refuses to drop a version that may still be stored.

use anyhow::{Context, Result, ensure};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, CustomResourceDefinitionSpec, CustomResourceDefinitionStatus,
};
use longeron_core::wire::keys;
use longeron_kube::internal::cluster::{Api, Key, Object, Write, resource};
use serde_json::json;

use crate::family::{Family, Scope};

/// How often a write is repeated after a conflict.
const ATTEMPTS: usize = 5;

/// An installed CRD.
struct Installed {
    crd: Object,
    /// Its objects, in the storage version.
    api: Api,
    stored_versions: Vec<String>,
}

pub(crate) async fn run(
    client: &kube::Client,
    family: &Family,
    crds: &[CustomResourceDefinition],
) -> Result<Vec<String>> {
    let (definitions, mut installed, mut lines) = (Api::crds(client), Vec::new(), Vec::new());
    for name in crds.iter().filter_map(|crd| crd.metadata.name.as_deref()) {
        let crd =
            definitions.get(&Key::new(None, name)).await.with_context(|| format!("cannot read the CRD {name}"))?;
        let Some(crd) = crd else { continue };
        let (spec, status): (CustomResourceDefinitionSpec, CustomResourceDefinitionStatus) =
            (crd.spec()?, crd.status()?);
        let version = spec.versions.iter().find(|it| it.storage).context("a CRD has no storage version")?;
        let api = Api::new(client, resource(&spec.group, &version.name, &spec.names.kind, &spec.names.plural));
        installed.push(Installed { crd, api, stored_versions: status.stored_versions.unwrap_or_default() });
    }
    ensure!(!installed.is_empty(), "the cluster has none of this provider's CRDs: check KUBECONFIG and --api-domain");
    let published = format!("{}={}", keys::PUBLISHER, family.group(Scope::Cluster));
    rewrite_all(&Api::core(client, "Secret"), &published, &installed, false).await?;
    for Installed { crd, api, stored_versions } in &installed {
        let (name, version) = (&crd.meta.name, &api.resource.version);
        let is_mixed = stored_versions.iter().any(|stored| stored != version);
        let count = rewrite_all(api, "", &installed, is_mixed).await?;
        if is_mixed {
            // This conflicts if the CRD has been changed meanwhile, which may have changed its storage version.
            let patched = definitions.patch(crd, json!({"status": {"storedVersions": [version]}}), Write::Status).await;
            patched.with_context(|| format!("cannot record the stored versions of {name}"))?;
        }
        lines.push(format!("{name} is stored as {version}: rewrote {count} objects"));
    }
    Ok(lines)
}

/// Rewrites the objects that have these `labels`: `all` of them, or those whose owner references name another version.
async fn rewrite_all(api: &Api, labels: &str, installed: &[Installed], all: bool) -> Result<usize> {
    let listed = api.clone().metadata_only().list(None, labels).await;
    let mut count = 0;
    for object in listed.with_context(|| format!("cannot list {}", api.name()))? {
        let key = object.key();
        let rewritten = rewrite(api, object, installed, all).await;
        count += usize::from(rewritten.with_context(|| format!("cannot rewrite {key} of {}", api.name()))?);
    }
    Ok(count)
}

/// The garbage collector cannot look an owner up in a version that is no longer served, so those references move too.
async fn rewrite(api: &Api, mut object: Object, installed: &[Installed], is_needed: bool) -> Result<bool> {
    for _ in 0..ATTEMPTS {
        let mut owners = object.meta.owner_references.clone();
        for owner in &mut owners {
            let group = owner.api_version.split('/').next();
            let mut kinds = installed.iter().map(|it| &it.api.resource);
            if let Some(kind) = kinds.find(|kind| kind.kind == owner.kind && Some(&*kind.group) == group) {
                owner.api_version.clone_from(&kind.api_version);
            }
        }
        let patch = match owners == object.meta.owner_references {
            true if is_needed => json!({}),
            true => return Ok(false),
            false => json!({"metadata": {"ownerReferences": owners}}),
        };
        match api.patch(&object, patch, Write::Plain).await {
            Err(error) if error.is_conflict() || error.is_not_found() => match api.get(&object.key()).await? {
                Some(newer) => object = newer,
                None => return Ok(false),
            },
            patched => return Ok(patched.map(|_| true)?),
        }
    }
    anyhow::bail!("it keeps changing: run this again")
}
