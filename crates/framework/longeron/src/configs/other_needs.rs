//! Releases a Secret or ConfigMap that this share does not need, unless live lists show that another share does.

use std::{collections::HashMap, sync::Arc, time::Duration};

use longeron_kube::internal::{
    cluster::{ApiError, Object},
    dispatch::Reconciled,
    queue::Due,
};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    cache::ConfigCache,
    inputs::Input,
    reach::{Needs, Reach, Verdict},
};
use crate::{
    Options,
    config_key::ConfigKey,
    family::ConfigKind,
    shares::{LiveKind, OtherShares},
};

/// For how many `--poll` intervals other processes may correct a [narrowed](Verdict::Narrow) label. By default, that is
/// longer than a change of leader takes.
const ANSWER_POLLS: u32 = 2;

/// When to look again at a deleted object that another share uses. That share normally removes the finalizer itself.
pub(super) fn recheck_interval(options: &Options) -> Duration {
    options.poll.saturating_mul(10).min(options.sync)
}

pub(super) struct OtherNeeds {
    cache: Arc<ConfigCache>,
    others: Arc<OtherShares>,
    kinds: Vec<(ConfigKind, LiveKind)>,
    /// The version of each input that was kept, and until when that verdict stands.
    kept: Mutex<HashMap<Input, (String, Instant)>>,
}

impl OtherNeeds {
    /// Returns `None` if the provider serves the whole cluster.
    pub(super) fn new(cache: &Arc<ConfigCache>) -> Option<Self> {
        let (shared, others) = (&cache.shared, cache.shared.other_shares.clone()?);
        let live = |kind| (kind, LiveKind::new(&shared.client, shared.family.config(kind)));
        let kinds = ConfigKind::used_by(others.scopes).map(live).collect();
        Some(Self { cache: cache.clone(), others, kinds, kept: Mutex::default() })
    }

    /// `keepers` are the configs for which this share has kept the input until now.
    pub(super) async fn release(&self, input: &Input, keepers: &[ConfigKey]) -> Result<Reconciled, ApiError> {
        let ConfigCache { shared, inputs, in_use, .. } = &*self.cache;
        if let Some(reconciled) = keepers.is_empty().then(|| self.without_asking(input)).flatten() {
            return Ok(reconciled);
        }
        self.kept.lock().remove(input);
        let (store, name, is_outside) = (inputs.labelled(input), in_use.label(), inputs.is_outside(input));
        let object = match store.refresh(&input.key).await {
            // This share has no rights there, so it did not add the finalizer.
            Err(error) if error.is_forbidden() && is_outside && keepers.is_empty() => None,
            object => object?.filter(|it| it.meta.has_finalizer(name) || it.meta.labels.get(name).is_some()),
        };
        let Some(object) = object else { return Ok(Reconciled::Gone) };
        let stated = Reach::stated(&object.meta, name);
        let verdict = match object.meta.has_finalizer(name) {
            true => stated.verdict(self.needs(input, stated, keepers).await?),
            // Only the label is left.
            false => Verdict::Release,
        };
        let wait = match verdict {
            Verdict::Release => return in_use.remove(store, &object, &[name]).await.map(|()| Reconciled::Gone),
            Verdict::Narrow => {
                in_use.with_value(Reach::Namespace.as_str()).add(store, &object, &[]).await?;
                shared.options.poll.saturating_mul(ANSWER_POLLS).min(shared.options.sync)
            }
            Verdict::Keep if object.meta.is_deleting() => recheck_interval(&shared.options),
            Verdict::Keep => shared.options.sync,
        };
        // After a patch, the cache has the new version. It must not have a later one that this verdict has not seen.
        let is_same = |it: &Arc<Object>| it.meta.is_deleting() == object.meta.is_deleting();
        let version = store.get(&input.key).filter(is_same).unwrap_or(object).meta.resource_version.clone();
        self.kept.lock().insert(input.clone(), (version, Instant::now() + wait));
        Ok(Reconciled::Settled(Due::after(wait, false)))
    }

    /// The result for an input that needs no list now.
    fn without_asking(&self, input: &Input) -> Option<Reconciled> {
        let (inputs, kept) = (&self.cache.inputs, self.kept.lock().get(input).cloned());
        let object = inputs.get(input)?;
        match kept {
            Some((version, until)) => {
                let left = until.checked_duration_since(Instant::now()).filter(|left| !left.is_zero())?;
                (version == object.meta.resource_version).then(|| Reconciled::Settled(Due::after(left, false)))
            }
            // Another share most likely uses the config that names it. The finalizer does no harm until a deletion.
            None => (!object.meta.is_deleting() && !inputs.readers(input).is_empty()).then_some(Reconciled::Gone),
        }
    }

    async fn needs(&self, input: &Input, stated: Reach, keepers: &[ConfigKey]) -> Result<Needs, ApiError> {
        let (since, is_trusted) = (Instant::now(), self.cache.shared.options.trust_namespaced_configs);
        let mut needs = Needs { inside: false, outside: Some(false) };
        for (kind, live) in &self.kinds {
            let (is_namespaced, configs) = (*kind == ConfigKind::Namespaced, Configs { kind: *kind, live, since });
            if is_namespaced {
                needs.inside = self.any_needs(configs, Reach::Namespace, input, true, keepers).await?;
            }
            if (is_trusted || !is_namespaced) && needs.outside != Some(true) {
                match self.any_needs(configs, Reach::Cluster, input, stated != Reach::Namespace, keepers).await {
                    Ok(true) => needs.outside = Some(true),
                    Ok(false) => {}
                    Err(error) if error.is_forbidden() => needs.outside = None,
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(needs)
    }

    /// Whether one of the `configs` with this `reach` has users, and names `input`. If it `may_have_named` the input
    /// earlier, it also counts while it is broken, as in a process that serves the whole cluster.
    async fn any_needs(
        &self,
        configs: Configs<'_>,
        reach: Reach,
        input: &Input,
        may_have_named: bool,
        keepers: &[ConfigKey],
    ) -> Result<bool, ApiError> {
        let (mut all, namespace) = (Vec::new(), input.key.namespace.as_deref().filter(|_| reach == Reach::Namespace));
        let add = |config: Object| {
            let key = ConfigKey { kind: configs.kind, key: config.key() };
            let sources = self.cache.sources(&key, &config).ok();
            all.push((key, sources.map(|sources| sources.iter().filter_map(Input::of).collect::<Vec<_>>())));
        };
        configs.live.for_each(namespace, add).await?;
        all.retain(|(key, _)| Reach::of(key, input) == reach);
        for (key, named) in all {
            let is_candidate = may_have_named && (keepers.is_empty() || keepers.contains(&key));
            let counts = match named {
                Some(named) => named.contains(input) || (is_candidate && self.lacks_finalizer(&named).await?),
                None => is_candidate,
            };
            if counts && self.others.tallies.users(&key, configs.since).await? > 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn lacks_finalizer(&self, named: &[Input]) -> Result<bool, ApiError> {
        for input in named {
            let store = self.cache.inputs.labelled(input);
            let read =
                if store.covers(&input.key) { Ok(store.get(&input.key)) } else { store.refresh(&input.key).await };
            let object = match read {
                // The name is not valid, so the config is broken.
                Err(error) if error.code == Some(422) => None,
                object => object?,
            };
            if object.is_none_or(|it| !it.meta.has_finalizer(self.cache.in_use.label())) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// The configs of one kind, whose users are counted by a list that began after `since`.
#[derive(Clone, Copy)]
struct Configs<'a> {
    kind: ConfigKind,
    live: &'a LiveKind,
    since: Instant,
}
