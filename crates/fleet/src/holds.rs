//! Keeps the Secrets and ConfigMaps that a fleet needs to the end from disappearing before it does.

use anyhow::Result;
use longeron_kube::cluster::{Api, Key, Object};

use crate::{Fleet, children::set_finalizer, keys};

impl Fleet<'_> {
    /// Holds exactly these objects, each given once and with its kind, and lets any others go.
    pub async fn hold(&mut self, inputs: &[(&str, &Object)]) -> Result<()> {
        let finalizer = keys::hold(&self.meta().uid);
        let wanted: Vec<_> = inputs.iter().map(|(kind, object)| format!("{kind}/{}", object.meta.name)).collect();
        let new: Vec<_> = wanted.iter().filter(|it| !self.status.held.contains(it)).cloned().collect();
        if !new.is_empty() {
            // First, or a crash and an edit could leave a finalizer that nothing remembers.
            self.status.held.extend(new);
            self.save().await?;
        }
        for (kind, object) in inputs {
            if !object.meta.has_finalizer(&finalizer) && !object.meta.is_deleting() {
                set_finalizer(&self.core(kind), object, &finalizer, true).await?;
            }
        }
        let former: Vec<_> = self.status.held.iter().filter(|it| !wanted.contains(it)).cloned().collect();
        release(&self.context().client, &self.object.key(), &self.meta().uid, &former).await?;
        self.status.held = wanted;
        Ok(())
    }
}

/// Takes a fleet's finalizer off these objects beside it, each given as `Kind/name`.
pub(crate) async fn release(client: &kube::Client, fleet: &Key, uid: &str, held: &[String]) -> Result<()> {
    let finalizer = keys::hold(uid);
    for (kind, name) in held.iter().filter_map(|it| it.split_once('/')) {
        let (api, key) = (Api::core(client, kind), Key::new(fleet.namespace.as_deref(), name));
        if let Some(object) = api.get(&key).await?.filter(|it| it.meta.has_finalizer(&finalizer)) {
            set_finalizer(&api, &object, &finalizer, false).await?;
        }
    }
    Ok(())
}
