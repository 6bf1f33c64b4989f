//! Tells what each manifest is to the provider.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Result, bail, ensure};
use longeron_kube::internal::cluster::{Api, ApiError, Key, resource};
use serde_json::{Value, json};

use super::manifests::Manifest;
use crate::{
    commands::Snapshot,
    config_key::ConfigKey,
    family::{ConfigKind, Scope},
    sources::Input,
};

/// The manifests, by what they are to the provider.
#[derive(Default)]
pub(super) struct Sorted {
    /// Each has the position of its kind in the snapshot.
    pub(super) managed: Vec<(usize, Key, Manifest)>,
    pub(super) configs: Vec<(ConfigKey, Manifest)>,
    pub(super) inputs: Vec<(Input, Manifest)>,
    /// The names of the Namespaces among them.
    namespaces: BTreeSet<String>,
    /// The API version and kind of each that is in a group of the provider's, and is not of a kind that it serves.
    unknown: BTreeSet<(String, String)>,
    pub(super) skipped: BTreeMap<String, usize>,
}

impl Sorted {
    pub(super) fn new(snapshot: &Snapshot, manifests: Vec<Manifest>, namespace: &str) -> Result<Self> {
        let (mut this, mut origins) = (Self::default(), HashMap::new());
        for mut manifest in manifests {
            let is = |kind: &kube::core::ApiResource| kind.kind == manifest.kind && kind.group == manifest.group();
            let config = ConfigKind::used_by(snapshot.scopes).find(|kind| is(&snapshot.shared.family.config(*kind)));
            let input = Input::KINDS.into_iter().find(|kind| *kind == manifest.kind && manifest.api_version == "v1");
            if let Some(kind) = snapshot.kinds.iter().position(|(_, it)| is(&it.store.api.resource)) {
                let key = manifest.locate(snapshot.kinds[kind].0 == Scope::Namespaced, namespace)?;
                if let Some(first) = origins.insert((kind, key.clone()), manifest.origin.clone()) {
                    bail!("the {} {key} is in {first} and again in {}: remove one", manifest.kind, manifest.origin);
                }
                this.managed.push((kind, key, manifest));
                continue;
            }
            *this
                .skipped
                .entry(format!("{}.{}", manifest.kind, manifest.group()).trim_end_matches('.').into())
                .or_default() += 1;
            if let Some(kind) = config {
                let key = manifest.locate(kind == ConfigKind::Namespaced, namespace)?;
                this.configs.push((ConfigKey { kind, key }, manifest));
            } else if let Some(kind) = input {
                this.inputs.push((Input { kind, key: manifest.locate(true, namespace)? }, manifest));
            } else if snapshot.scopes.iter().any(|it| manifest.group().ends_with(&snapshot.shared.family.group(*it))) {
                this.unknown.insert((manifest.api_version, manifest.kind));
            } else if manifest.kind == "Namespace" {
                this.namespaces.extend(manifest.whole["metadata"]["name"].as_str().map(String::from));
            }
        }
        Ok(this)
    }

    /// Fails for a misspelt kind, which would otherwise be skipped like another provider's.
    pub(super) async fn check_kinds(&self, client: &kube::Client) -> Result<()> {
        for (api_version, kind) in &self.unknown {
            let (group, version) = api_version.split_once('/').unwrap_or_default();
            let is_served = Api::new(client, resource(group, version, kind, "")).is_discoverable().await?;
            ensure!(is_served, "the cluster has no kind {kind} in {api_version}: check the spelling");
        }
        Ok(())
    }

    /// What the API server would store, under the manifest's own API version.
    pub(super) async fn apply(
        &self,
        api: &Api,
        key: &Key,
        manifest: &Manifest,
        stored: Option<&Value>,
    ) -> Result<Value, ApiError> {
        let mut resource = (*api.resource).clone();
        resource.api_version.clone_from(&manifest.api_version);
        let api = api.sibling(resource);
        let is_given = key.namespace.as_deref().is_some_and(|it| self.namespaces.contains(it));
        match api.dry_apply(key, &manifest.whole, stored).await {
            // No dry run works in a namespace that has yet to be created, so one that always exists stands in.
            Err(error) if is_given && error.code == Some(404) && !error.is_not_served() => {
                let mut moved = manifest.whole.clone();
                moved["metadata"]["namespace"] = json!("default");
                moved["metadata"]["name"] = json!(format!("diff-{:08x}", fastrand::u32(..)));
                let stand_in = Key::new(Some("default"), moved["metadata"]["name"].as_str().unwrap_or_default());
                let mut whole = api.dry_apply(&stand_in, &moved, None).await?;
                json_patch::merge(&mut whole, &json!({"metadata": {"namespace": key.namespace, "name": key.name}}));
                Ok(whole)
            }
            applied => applied,
        }
    }
}
