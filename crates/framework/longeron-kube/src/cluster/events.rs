//! Core `v1` Events: Crossplane's role does not grant `events.k8s.io`.

use chrono::Utc;
use kube::core::ApiResource;
use longeron_core::{
    plan::Event,
    wire::{Meta, keys, seconds},
};
use serde_json::json;
use tracing::{debug, info, warn};

use super::{Api, Key, Write};
use crate::text::clip;

const MAX_MESSAGE: usize = 1024;
/// Leaves room for the suffix within Kubernetes' 253.
const MAX_NAME: usize = 220;

/// Records and logs Events.
pub struct Recorder {
    api: Api,
    component: String,
}

impl Recorder {
    pub fn new(client: &kube::Client, component: String) -> Self {
        Self { api: Api::core(client, "Event"), component }
    }

    /// An Event that cannot be stored, as in a terminating namespace, is still logged.
    pub async fn record(&self, kind: &ApiResource, about: &Meta, event: &Event) {
        let (object, reason) = (Key::of(about), event.reason);
        match event.warning {
            true => warn!(group = kind.group, kind = kind.kind, %object, reason, "{}", event.message),
            false => info!(group = kind.group, kind = kind.kind, %object, reason, "{}", event.message),
        }
        let stem = about.name[..about.name.floor_char_boundary(MAX_NAME)].trim_end_matches(['.', '-']);
        let name = format!("{stem}.{:x}{:04x}", Utc::now().timestamp_micros(), fastrand::u16(..));
        let now = seconds(Utc::now());
        let annotations = about.annotation(keys::EXTERNAL_NAME).map(|name| json!({"external-name": clip(name, 253)}));
        let event = json!({
            "metadata": {"annotations": annotations},
            "involvedObject": {
                "apiVersion": kind.api_version,
                "kind": kind.kind,
                "namespace": about.namespace,
                "name": about.name,
                "uid": about.uid,
            },
            "type": if event.warning { "Warning" } else { "Normal" },
            "reason": reason,
            "message": clip(&event.message, MAX_MESSAGE),
            "source": {"component": self.component},
            "reportingComponent": self.component,
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        let key = Key::new(Some(about.namespace.as_deref().unwrap_or("default")), &name);
        if let Err(error) = self.api.create(&key, event, Write::Plain).await {
            debug!(%object, %error, "Cannot record an Event");
        }
    }
}
