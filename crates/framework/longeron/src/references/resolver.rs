//! Works out the patch that brings an object's parameters into line with their references.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use kube::core::ApiResource;
use longeron_core::{
    Reference,
    wire::{Managed, Meta},
};
use longeron_kube::internal::{
    cluster::{ApiError, Key, Object, gvk, merge},
    queue::Queue,
};
use serde_json::{Value, json};

use super::{
    Targets,
    site::{self, Need, Pointer, Site},
    targets::value,
};

/// Crossplane's name for it, so that either provider may change what the other resolved.
pub(crate) const MANAGER: &str = "managed.crossplane.io/api-simple-reference-resolver";
/// The most targets that one reference of one object may name.
const MAX_TARGETS: usize = 256;

/// Resolves one reference of one object.
pub(crate) struct Resolver<'a> {
    pub(crate) targets: &'a Targets,
    pub(crate) queue: &'a Arc<Queue<Key>>,
    pub(crate) object: &'a Managed,
    pub(crate) reference: &'a Reference,
}

/// A parameter's value, and the targets that gave it.
struct Resolved {
    value: Value,
    names: Vec<String>,
}

impl Resolver<'_> {
    fn kind(&self) -> ApiResource {
        self.targets.kind(self.reference, self.object.meta.namespace.is_some())
    }

    /// Whether [`patch`](Self::patch) would have to ask the API server.
    pub(crate) fn needs_requests(&self) -> bool {
        let needs_request =
            |site: &Site| site.pointers.iter().any(|it| it.name.is_none()) || !self.targets.is_own(&self.kind());
        site::sites(self.object, self.reference).iter().any(|site| site.need == Need::Resolve && needs_request(site))
    }

    /// The patch to the object, if it needs one.
    ///
    /// Only our own kinds are cached, so a value follows another provider's object only if that `is_asked_for`.
    pub(crate) async fn patch(&self, is_asked_for: bool) -> Result<Option<Value>> {
        let (object, sites) = (self.object, site::sites(self.object, self.reference));
        if sites.is_empty() {
            return Ok(None);
        }
        let count: usize = sites.iter().map(|site| site.pointers.len()).sum();
        let field = self.reference.field;
        ensure!(count <= MAX_TARGETS, "spec.forProvider.{field} refers to more than {MAX_TARGETS} objects");
        let (mut parameters, mut origins) = (object.spec.for_provider.clone(), Vec::new());
        for site in &sites {
            let resolved = match site.need {
                Need::Resolve => self.resolve(site).await.with_context(|| site.field.clone())?,
                // The value stays while a target is missing, as during a teardown or a restore.
                Need::Follow if is_asked_for || self.targets.is_own(&self.kind()) => {
                    self.resolve(site).await.ok().flatten().filter(|it| it.names == site.names)
                }
                Need::Follow | Need::Keep => None,
            };
            origins.extend(resolved.as_ref().map(|it| site::origin(&it.value, &it.names)).or(site.origin.clone()));
            if let Some((resolved, parent)) = resolved.zip(parameters.pointer_mut(&site.parent)) {
                self.write(site, resolved, parent);
            }
        }
        let (annotation, origins) = (site::annotation(self.reference), origins.join("\n"));
        let values = merge::diff(&object.spec.for_provider, &parameters);
        let is_noted = origins.is_empty() || object.meta.annotation(&annotation) == Some(&origins);
        Ok((values.is_some() || !is_noted).then(|| {
            json!({"metadata": {"annotations": {annotation: origins}}, "spec": {"forProvider": values.unwrap_or(json!({}))}})
        }))
    }

    /// Says so if a reference now gives another value than its parameter has.
    pub(crate) async fn disagreement(&self) -> Option<String> {
        for site in site::sites(self.object, self.reference).iter().filter(|site| site.need != Need::Resolve) {
            let (name, had) = (self.reference.path().1, json!(site.value));
            match self.resolve(site).await {
                Ok(Some(Resolved { value, .. })) if value != had => {
                    return Some(format!(
                        "{} now gives {value}, and {name} is still {had}: remove {name} to follow it",
                        site.field
                    ));
                }
                Err(error) if site.need == Need::Follow => return Some(format!("{}: {error:#}", site.field)),
                _ => {}
            }
        }
        None
    }

    fn write(&self, site: &Site, Resolved { value, names }: Resolved, parent: &mut Value) {
        parent[self.reference.path().1] = value;
        if let [selector @ Pointer { name: None, .. }] = &site.pointers[..]
            && names != site.names
        {
            let namespace = selector.namespace(self.object.meta.namespace.as_deref());
            let refs =
                json!(names.iter().map(|name| json!({"name": name, "namespace": namespace})).collect::<Vec<_>>());
            let [by_name, _] = self.reference.siblings();
            parent[by_name] = if self.reference.is_list { refs } else { refs[0].clone() };
        }
    }

    /// `None` if an optional reference has no value.
    async fn resolve(&self, site: &Site) -> Result<Option<Resolved>> {
        let (mut values, mut names) = (Vec::new(), Vec::new());
        for pointer in &site.pointers {
            let targets = self.find(site, pointer).await?;
            ensure!(!targets.is_empty() || pointer.is_optional(), absence(self.reference.kind, pointer));
            for target in &targets {
                match value(self.reference, target) {
                    Err(_) if pointer.is_optional() => continue,
                    value => values.push(value?),
                }
                names.push(target.meta.name.clone());
            }
        }
        let value = match self.reference.is_list {
            true if site.pointers.is_empty() || !values.is_empty() => Some(values.into()),
            _ => values.pop(),
        };
        Ok(value.map(|value| Resolved { value, names }))
    }

    async fn find(&self, site: &Site, pointer: &Pointer) -> Result<Vec<Arc<Object>>> {
        let (kind, meta) = (self.kind(), &self.object.meta);
        let namespace = pointer.namespace(meta.namespace.as_deref());
        ensure!(
            self.reference.status_field.is_none() || namespace == meta.namespace.as_deref(),
            "the status of a {} in another namespace may not be read: remove namespace",
            kind.kind
        );
        let found = match &pointer.name {
            Some(name) => self.get(site, &kind, &Key::new(namespace, name)).await.map(Vec::from_iter),
            None => self.select(site, &kind, namespace, pointer).await,
        };
        found.map_err(|error| unreadable(error, &format!("{}.{}", kind.plural, kind.group), self.reference.field))
    }

    async fn get(&self, site: &Site, kind: &ApiResource, key: &Key) -> Result<Option<Arc<Object>>, ApiError> {
        match self.targets.index.store(&gvk(kind)) {
            Some(store) if site.need == Need::Resolve => store.find(key).await,
            Some(store) => Ok(store.get(key)),
            None => Ok(self.targets.read(kind, (self.queue, &Key::of(&self.object.meta)), key).await?.map(Arc::new)),
        }
    }

    async fn select(
        &self,
        site: &Site,
        kind: &ApiResource,
        namespace: Option<&str>,
        selector: &Pointer,
    ) -> Result<Vec<Arc<Object>>, ApiError> {
        let labels: Vec<_> = selector.match_labels.iter().map(|(label, value)| format!("{label}={value}")).collect();
        let mut all = self.targets.list(kind, namespace, &labels.join(",")).await?;
        let controller = |meta: &Meta| meta.controller().map(|owner| owner.uid.clone());
        let own = controller(&self.object.meta);
        all.retain(|object| {
            let meta = &object.meta;
            // Checked again, since a value could have been read as selector syntax.
            selector.match_labels.iter().all(|(label, value)| meta.labels.get(label) == Some(value))
                && (!selector.match_controller_ref || (own.is_some() && controller(meta) == own))
        });
        // A single target is kept for as long as it matches.
        all.sort_by_key(|it| (self.reference.is_list || !site.names.contains(&it.meta.name), it.meta.name.clone()));
        Ok(all.into_iter().take(if self.reference.is_list { usize::MAX } else { 1 }).collect())
    }
}

fn absence(kind: &str, pointer: &Pointer) -> String {
    match &pointer.name {
        Some(name) => format!("{kind} {name} does not exist"),
        None => format!("no {kind} matches"),
    }
}

fn unreadable(error: ApiError, resource: &str, field: &str) -> anyhow::Error {
    let instead = format!("or set spec.forProvider.{field} instead");
    match error.code {
        Some(404) => anyhow!("the CRD {resource} is not installed: install the provider that serves it, {instead}"),
        Some(403) => anyhow!(
            "this provider may not read {resource}: install the provider that serves that CRD and bind a ClusterRole \
             with get, list and watch on it to this provider's ServiceAccount, {instead}"
        ),
        _ => error.into(),
    }
}
