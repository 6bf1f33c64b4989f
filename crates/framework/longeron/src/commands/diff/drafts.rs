//! Fills the caches with the cluster as it would be after the apply or the deletion.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use anyhow::{Context, Result, bail};
use chrono::Utc;
use futures::{StreamExt, future::try_join_all, stream};
use longeron_core::wire::keys;
use longeron_kube::internal::cluster::{ApiError, Key, Object, gvk};
use serde_json::{Value, json};

use super::{Arguments, inputs::GivenInputs, manifests::Manifest, sorted::Sorted};
use crate::{
    commands::{
        Snapshot,
        snapshot::{Listing, assume},
    },
    config_key::ConfigKey,
    family::Scope,
    prediction::{Action, Verb},
    reconciler::{KindContext, Scene, decode, secret_key},
    sources::Input,
};

const DRY_RUNS_AT_ONCE: usize = 16;

/// The objects to rehearse, and what their rehearsals share.
pub(super) struct Drafts<'a> {
    pub(super) objects: Vec<Draft<'a>>,
    pub(super) scene: Scene,
    /// How many manifests of each kind the provider does not reconcile.
    pub(super) skipped: BTreeMap<String, usize>,
    pub(super) notes: Vec<String>,
}

pub(super) struct Draft<'a> {
    pub(super) context: &'a KindContext,
    pub(super) key: Key,
    /// The object, whole and parsed, or else why there is nothing to rehearse.
    pub(super) state: Result<(Value, Arc<Object>), Action>,
}

type Stored = HashMap<(usize, Key), Value>;

impl<'a> Drafts<'a> {
    pub(super) async fn prepare(
        snapshot: &'a Snapshot,
        manifests: Vec<Manifest>,
        arguments: &Arguments,
    ) -> Result<Self> {
        let namespace = snapshot.namespace(arguments.namespace.as_deref());
        let mut sorted = Sorted::new(snapshot, manifests, namespace)?;
        sorted.check_kinds(&snapshot.shared.client).await?;
        let skipped = std::mem::take(&mut sorted.skipped);
        let mut this = Self { objects: Vec::new(), scene: Scene::default(), skipped, notes: Vec::new() };
        this.scene.references = snapshot.kinds.iter().flat_map(|(_, it)| it.connector.references()).collect();

        let (stored, key) = tokio::join!(
            this.list(snapshot, &sorted, arguments),
            snapshot.shared.seal_key.borrow_from(&arguments.provider_namespace)
        );
        let stored = stored?;
        let has_seals = stored.values().any(|it| it["metadata"]["annotations"][keys::SEAL].is_string());
        if let (Err(error), true) = (key, has_seals) {
            this.notes.push(format!(
                "The provider's signatures on objects are believed, not checked. To check them, get the right below \
                 or set --provider-namespace: {error:#}"
            ));
        }
        let (inputs, changed_configs) = match arguments.delete {
            true => Default::default(),
            false => this.read_inputs_and_configs(snapshot, &sorted, arguments.trust_configs).await?,
        };
        let mut wanted: Vec<_> = sorted.managed.iter().map(|(kind, key, it)| (*kind, key, Some(it))).collect();
        if arguments.files.is_empty() {
            let is_shown = |key: &Key| arguments.namespace.is_none() || key.namespace.as_deref() == Some(namespace);
            wanted = stored.keys().filter(|(_, key)| is_shown(key)).map(|(kind, key)| (*kind, key, None)).collect();
            wanted.sort_by_key(|(kind, key, _)| (&key.namespace, *kind, &key.name));
        }
        let given: HashSet<_> = wanted.iter().map(|(kind, key, _)| (*kind, *key)).collect();
        let is_affected = |kind: usize, key: &Key| this.is_affected(&snapshot.kinds[kind].1, key, &changed_configs);
        let mut affected: Vec<_> =
            stored.keys().filter(|(kind, key)| !given.contains(&(*kind, key)) && is_affected(*kind, key)).collect();
        affected.sort();
        wanted.extend(affected.into_iter().map(|(kind, key)| (*kind, key, None)));

        let draft = async |(kind, key, manifest): (usize, &Key, Option<&Manifest>)| {
            let (context, stored) = (&*snapshot.kinds[kind].1, stored.get(&(kind, key.clone())));
            let whole = match (manifest.filter(|_| !arguments.delete), stored) {
                (Some(manifest), _) => sorted.apply(&context.store.api, key, manifest, stored).await.map_err(refusal),
                (None, Some(stored)) => Ok(if arguments.delete { deleted(stored) } else { stored.clone() }),
                (None, None) => Err(Action::new(Verb::Nothing, "the cluster has no such object")),
            };
            let cache = |whole| match assume(&context.store, &whole) {
                Ok(object) => Ok((whole, object)),
                Err(error) => Err(Action::new(Verb::Error, error.to_string())),
            };
            Draft { context, key: key.clone(), state: whole.and_then(cache) }
        };
        this.objects = stream::iter(wanted).map(draft).buffered(DRY_RUNS_AT_ONCE).collect().await;
        inputs.assume(snapshot);
        this.read_connection_secrets(snapshot).await?;
        Ok(this)
    }

    /// Whether a stored object reads a Secret, a ConfigMap or a provider config that the manifests change.
    fn is_affected(&self, context: &KindContext, key: &Key, changed_configs: &HashSet<ConfigKey>) -> bool {
        let has_changes = !changed_configs.is_empty() || !self.scene.changed_inputs.is_empty();
        let Some((object, _)) = context.store.get(key).filter(|_| has_changes).map(|it| decode(&it)) else {
            return false;
        };
        let sources = context.connector.spec_info(&object, Default::default()).sources;
        ConfigKey::of(&object).is_ok_and(|config| changed_configs.contains(&config))
            || sources.iter().filter_map(Input::of).any(|input| self.scene.changed_inputs.contains(&input))
    }

    /// Caches the stored objects of the manifests' kinds, of those that they can refer to, and of those that they can affect.
    async fn list(&mut self, snapshot: &Snapshot, sorted: &Sorted, arguments: &Arguments) -> Result<Stored> {
        let given: BTreeSet<_> = sorted.managed.iter().map(|(kind, ..)| *kind).collect();
        let is_needed = |context: &KindContext| {
            given.iter().map(|kind| &snapshot.kinds[*kind]).any(|(scope, user)| {
                let target = |it| gvk(&snapshot.shared.targets.kind(it, *scope == Scope::Namespaced));
                user.kind.connector == context.kind.connector
                    || user.connector.references().iter().any(|it| target(it) == context.kind.gvk)
            })
        };
        let mut namespaces: BTreeSet<_> =
            sorted.managed.iter().filter_map(|(_, key, _)| key.namespace.as_deref().map(String::from)).collect();
        let read = sorted.inputs.iter().map(|(it, _)| &it.key).chain(sorted.configs.iter().map(|(it, _)| &it.key));
        let (is_drift, is_any_affected) = (arguments.files.is_empty(), read.clone().next().is_some());
        namespaces.extend(read.filter_map(|key| key.namespace.as_deref().map(String::from)));
        namespaces.extend(is_drift.then(|| snapshot.namespace(arguments.namespace.as_deref()).into()));

        let needed = snapshot
            .kinds
            .iter()
            .enumerate()
            .filter(|(_, (_, context))| is_drift || is_any_affected || is_needed(context));
        let listings = try_join_all(needed.map(async |(kind, (scope, context))| {
            Listing::read(&context.store, *scope, &namespaces).await.map(|listing| (kind, *scope, context, listing))
        }));
        let (mut stored, mut gaps) = (Stored::new(), Vec::new());
        for (kind, scope, context, Listing { objects, gap, is_refused }) in listings.await? {
            let is_shown =
                given.contains(&kind) || (is_drift && (arguments.namespace.is_none() || scope == Scope::Namespaced));
            match gap {
                Some(error) if is_shown && (is_refused || (is_drift && arguments.namespace.is_none())) => {
                    bail!("{error}: get that right, or narrow the diff with --namespace or --kinds")
                }
                gap => gaps.extend(gap),
            }
            for whole in objects {
                stored.insert((kind, assume(&context.store, &whole)?.key()), whole);
            }
        }
        snapshot.kinds.iter().for_each(|(_, context)| context.store.assume_complete());
        self.notes.extend(gaps.first().map(|first| {
            format!("An object that you may not list could be affected, or could manage what an import names: {first}")
        }));
        Ok(stored)
    }

    /// Caches the configs among the manifests, and returns those that would change.
    async fn read_inputs_and_configs(
        &mut self,
        snapshot: &Snapshot,
        sorted: &Sorted,
        is_trusted: bool,
    ) -> Result<(GivenInputs, HashSet<ConfigKey>)> {
        let (mut inputs, mut changed) = (GivenInputs::default(), HashSet::new());
        for (input, manifest) in &sorted.inputs {
            inputs.add(snapshot, input.clone(), &manifest.whole).await?;
        }
        for (key, manifest) in &sorted.configs {
            let Some(store) = snapshot.configs.store(key.kind) else { continue };
            let stored = match store.api.get_as::<Value>(&key.key).await {
                Err(error) if error.is_not_found() => None,
                read => Some(read.with_context(|| format!("cannot read {key}"))?),
            };
            let applied = sorted.apply(&store.api, &key.key, manifest, stored.as_ref()).await;
            let whole = applied.with_context(|| format!("{key} in {} cannot be applied", manifest.origin))?;
            let config = assume(store, &whole)?;
            changed.extend(stored.as_ref().is_none_or(|stored| stored["spec"] != whole["spec"]).then(|| key.clone()));
            // Whoever wrote the manifest could otherwise have a credential sent to an address of their choice.
            let is_known = stored.is_some_and(|stored| connection(&stored) == connection(&whole));
            let sources = snapshot.configs.sources(key, &config);
            if let Some(source) = sources.iter().flatten().find(|it| !is_trusted && !is_known && !inputs.provides(it)) {
                let why = format!(
                    "{key} is new or changed, and would send {source} to the server that it names: review it, and then \
                     apply it first or use --trust-configs"
                );
                self.scene.barred_configs.insert(key.clone(), why);
            }
        }
        self.scene.changed_inputs = inputs.changed().collect();
        Ok((inputs, changed))
    }

    /// Saves a request for each object. Without the right to list them, each is read by name.
    async fn read_connection_secrets(&self, snapshot: &Snapshot) -> Result<()> {
        let objects = self.objects.iter().filter_map(|draft| draft.state.as_ref().ok());
        let namespaces: BTreeSet<_> = objects.filter_map(|(_, it)| secret_key(&decode(it).0)?.namespace).collect();
        let (store, group) = (&snapshot.secrets.store, snapshot.shared.family.group(Scope::Cluster));
        let label = format!("{}={group}", keys::PUBLISHER);
        let mut lists = stream::iter(&namespaces).map(|it| store.api.list(Some(it), &label)).buffered(DRY_RUNS_AT_ONCE);
        while let Some(listed) = lists.next().await {
            match listed {
                Ok(secrets) => secrets.into_iter().for_each(|it| store.assume(&it.key(), Some(Arc::new(it)))),
                Err(error) if error.is_refusal() => {}
                Err(error) => return Err(error).context("cannot list the connection Secrets"),
            }
        }
        Ok(())
    }
}

fn refusal(error: ApiError) -> Action {
    Action::new(if matches!(error.code, Some(400 | 413 | 422)) { Verb::Refused } else { Verb::Error }, error.message)
}

fn deleted(stored: &Value) -> Value {
    let mut whole = stored.clone();
    if whole["metadata"]["deletionTimestamp"].is_null() {
        whole["metadata"]["deletionTimestamp"] = json!(Utc::now());
    }
    whole
}

/// The part of a config that says where and how to connect.
fn connection(config: &Value) -> Value {
    let mut spec = config["spec"].clone();
    json_patch::merge(&mut spec, &json!({crate::crd::ACCESS: null}));
    spec
}
