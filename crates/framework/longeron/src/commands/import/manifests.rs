//! Turns discovered resources into manifests that refer to each other.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use anyhow::Result;
use longeron_core::{
    Reference, Source,
    wire::{Managed, Meta, Spec, keys},
};
use longeron_kube::internal::cluster::gvk;
use serde_json::{Value, json};

use super::names;
use crate::{
    commands::Snapshot,
    config_key::ConfigKey,
    erased::AnyDiscovered,
    family::Scope,
    reconciler::{KindContext, decode},
};

pub(super) struct Found {
    pub(super) context: Arc<KindContext>,
    /// The position of its area.
    pub(super) position: usize,
    pub(super) resource: AnyDiscovered,
}

/// What the manifests have in common.
pub(super) struct Output<'a> {
    pub(super) snapshot: &'a Snapshot,
    pub(super) scope: Scope,
    /// Where the objects are, if they are namespaced, and where their Secrets are.
    pub(super) namespace: &'a str,
    pub(super) config: &'a ConfigKey,
    pub(super) manages: bool,
}

/// The names of the objects that can be referred to, by kind and external name.
type Names = HashMap<(String, String), String>;

impl Output<'_> {
    /// The YAML, and the lines that tell the user about it.
    pub(super) fn write(&self, server: &str, mut found: Vec<Found>) -> Result<(String, Vec<String>)> {
        let (managed, mut names) = self.existing(server);
        let mut seen = HashSet::new();
        found.retain(|it| seen.insert((it.context.kind.connector, it.resource.external_name.clone())));
        let (total, index) = (found.len(), &self.snapshot.shared.index);
        found.retain(|Found { context, resource, .. }| {
            let mut all = resource.aliases.iter().chain([&resource.external_name]);
            let has_maker = resource.marker.as_ref().is_some_and(|it| index.config_of(&it.uid().into()).is_some());
            !has_maker && !all.any(|name| managed.contains(&(context.kind.connector, name.clone())))
        });
        let references = self.snapshot.kinds.iter().flat_map(|(_, it)| it.connector.references());
        let targets: HashSet<_> = references.map(|it| self.target(it)).collect();
        found.sort_by_cached_key(|Found { context, position, resource }| {
            let kind = &context.kind;
            (
                *position,
                !targets.contains(&kind.gvk),
                kind.connector,
                resource.name.clone(),
                resource.external_name.clone(),
            )
        });
        for (_, context) in &self.snapshot.kinds {
            let own = found.iter().filter(|it| Arc::ptr_eq(&it.context, context));
            let own: Vec<_> = own.map(|it| (&*it.resource.name, &*it.resource.external_name)).collect();
            let taken = context
                .store
                .all()
                .iter()
                .filter(|it| self.is_beside(&it.meta))
                .map(|it| it.meta.name.clone())
                .collect();
            let keys = own.iter().map(|(_, external_name)| (context.kind.gvk.clone(), (*external_name).to_owned()));
            names.extend(keys.zip(names::assign(&own, &taken)));
        }

        let (mut yaml, mut secrets) = (String::new(), BTreeMap::<_, Vec<_>>::new());
        for Found { context, resource, .. } in &found {
            yaml.extend(["---\n", &serde_saphyr::to_string(&self.manifest(context, resource, &names))?]);
            for source in self.sources(context, resource) {
                let Source::Secret(selector) = source.place() else { continue };
                let line = format!(
                    "    {}: the value of {} {}",
                    selector.key, context.store.api.resource.kind, resource.external_name
                );
                secrets.entry(format!("  {}/{}", selector.namespace, selector.name)).or_default().push(line);
            }
        }
        let mut summary =
            vec![format!("Printed {} manifests. Skipped {} that the cluster has.", found.len(), total - found.len())];
        summary.extend((!secrets.is_empty()).then(|| "Make these Secrets, with these keys, before you apply:".into()));
        summary.extend(secrets.into_iter().flat_map(|(secret, keys)| [secret].into_iter().chain(keys)));
        Ok((yaml, summary))
    }

    /// What the cluster's objects manage or observe on `server`, by connector, and those of them that can be referred to.
    fn existing(&self, server: &str) -> (HashSet<(usize, String)>, Names) {
        let (mut managed, mut names) = (HashSet::new(), Names::new());
        for (_, context) in &self.snapshot.kinds {
            let mut objects: Vec<_> = context.store.all().iter().map(|it| decode(it).0).collect();
            objects.sort_by(|a, b| b.meta.name.cmp(&a.meta.name));
            for object in objects {
                let recorded = object.status.external.server.as_deref().or(object.meta.annotation(keys::SERVER));
                if !recorded
                    .map_or_else(|| ConfigKey::of(&object).is_ok_and(|it| it == *self.config), |it| it == server)
                {
                    continue;
                }
                // Another provider may have stored no name for a resource that the spec alone names.
                let spec_info = context.connector.spec_info(&object, Default::default());
                let implicit = spec_info.chosen_name.filter(|_| spec_info.has_implicit_name);
                let own = [object.external_name(), object.status.external.name.as_deref(), implicit.as_deref()];
                managed.extend(own.into_iter().flatten().map(|name| (context.kind.connector, name.to_owned())));
                if let Some(name) =
                    object.external_name().filter(|_| self.is_beside(&object.meta) && !object.meta.is_deleting())
                {
                    names.insert((context.kind.gvk.clone(), name.into()), object.meta.name.clone());
                }
            }
        }
        (managed, names)
    }

    fn own_namespace(&self) -> Option<&str> {
        (self.scope == Scope::Namespaced).then_some(self.namespace)
    }

    fn is_beside(&self, meta: &Meta) -> bool {
        meta.namespace.as_deref() == self.own_namespace()
    }

    fn target(&self, reference: &Reference) -> String {
        gvk(&self.snapshot.shared.targets.kind(reference, self.scope == Scope::Namespaced))
    }

    fn manifest(&self, context: &KindContext, resource: &AnyDiscovered, names: &Names) -> Value {
        let mut parameters = resource.parameters.clone();
        for reference in context.connector.references().iter().filter(|it| it.status_field.is_none()) {
            let target = self.target(reference);
            refer(&mut parameters, &reference.path().0, reference, &|name| names.get(&(target.clone(), name)));
        }
        let mut config = json!({"name": self.config.key.name});
        let name = &names[&(context.kind.gvk.clone(), resource.external_name.clone())];
        let mut metadata = json!({"name": name, "annotations": {keys::EXTERNAL_NAME: resource.external_name}});
        match self.own_namespace() {
            Some(namespace) => {
                (metadata["namespace"], config["kind"]) = (json!(namespace), json!(self.config.kind.kind()))
            }
            None => add_namespaces(&mut parameters, self.namespace),
        }
        let mut spec = json!({"forProvider": parameters, "providerConfigRef": config});
        if !self.manages {
            spec["managementPolicies"] = json!(["Observe"]);
        }
        let kind = &context.store.api.resource;
        json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata, "spec": spec})
    }

    fn sources(&self, context: &KindContext, resource: &AnyDiscovered) -> Vec<Source> {
        let meta = Meta { namespace: Some(self.namespace.into()), ..Meta::default() };
        let spec = Spec { for_provider: resource.parameters.clone(), ..Spec::default() };
        context.connector.spec_info(&Managed { meta, spec, status: Default::default() }, Default::default()).sources
    }
}

/// Replaces the parameter at the end of `steps` with a reference, wherever `name_of` knows an object for its value.
fn refer<'a>(value: &mut Value, steps: &[&str], reference: &Reference, name_of: &dyn Fn(String) -> Option<&'a String>) {
    match (value, steps) {
        (Value::Array(items), _) => items.iter_mut().for_each(|item| refer(item, steps, reference, name_of)),
        (Value::Object(fields), [step, rest @ ..]) => {
            fields.get_mut(*step).into_iter().for_each(|inner| refer(inner, rest, reference, name_of));
        }
        (Value::Object(fields), []) => {
            let one = |value: &Value| {
                Some(json!({"name": name_of(value.as_str().map_or_else(|| value.to_string(), Into::into))?}))
            };
            let (field, [by_name, _]) = (reference.path().1, reference.siblings());
            let pointer = fields.get(field).and_then(|value| match value {
                Value::Array(items) if items.is_empty() => None,
                Value::Array(items) => items.iter().map(one).collect(),
                value => one(value),
            });
            if let Some(pointer) = pointer {
                fields.remove(field);
                fields.insert(by_name, pointer);
            }
        }
        _ => {}
    }
}

/// A cluster-scoped object must say where its Secrets are.
fn add_namespaces(value: &mut Value, namespace: &str) {
    match value {
        Value::Object(fields) if fields.keys().all(|key| key == "key" || key == "name") && fields.len() == 2 => {
            fields.insert("namespace".into(), namespace.into());
        }
        Value::Object(fields) => fields.values_mut().for_each(|inner| add_namespaces(inner, namespace)),
        Value::Array(items) => items.iter_mut().for_each(|inner| add_namespaces(inner, namespace)),
        _ => {}
    }
}
