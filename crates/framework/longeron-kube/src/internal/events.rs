//! Records core `v1` Events. kube-runtime's recorder writes to `events.k8s.io`, which Crossplane's role does not grant.

use chrono::Utc;
use k8s_openapi::{api::core::v1, apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use kube::core::{ApiResource, ObjectMeta};
use longeron_core::{
    plan::Event,
    wire::{Meta, keys},
};
use tracing::{debug, info, warn};

use super::{
    cluster::{Api, Key, Write},
    text::clip,
};

const MAX_MESSAGE: usize = 1024;
/// Leaves room for the suffix within Kubernetes' 253.
const MAX_NAME: usize = 220;

/// Records and logs Events.
pub struct Recorder {
    /// `None` if Events are only logged.
    pub(super) api: Option<Api>,
    component: String,
}

impl Recorder {
    pub(super) fn new(client: &kube::Client, component: String) -> Self {
        Self { api: Some(Api::of::<v1::Event>(client)), component }
    }

    /// An Event that cannot be stored, as in a terminating namespace, is still logged.
    pub async fn record(&self, kind: &ApiResource, about: &Meta, event: &Event) {
        let (object, reason) = (Key::of(about), event.reason);
        match event.warning {
            true => warn!(group = kind.group, kind = kind.kind, %object, reason, "{}", event.message),
            false => info!(group = kind.group, kind = kind.kind, %object, reason, "{}", event.message),
        }
        let Some(api) = &self.api else { return };
        let stem = about.name[..about.name.floor_char_boundary(MAX_NAME)].trim_end_matches(['.', '-']);
        let name = format!("{stem}.{:x}{:04x}", Utc::now().timestamp_micros(), fastrand::u16(..));
        let now = Time(Timestamp::now());
        let annotations =
            about.annotation(keys::EXTERNAL_NAME).map(|name| [("external-name".into(), clip(name, 253))].into());
        let event = v1::Event {
            metadata: ObjectMeta { annotations, ..ObjectMeta::default() },
            involved_object: v1::ObjectReference {
                api_version: Some(kind.api_version.clone()),
                kind: Some(kind.kind.clone()),
                namespace: about.namespace.clone(),
                name: Some(about.name.clone()),
                uid: Some(about.uid.to_string()),
                ..v1::ObjectReference::default()
            },
            type_: Some(if event.warning { "Warning" } else { "Normal" }.into()),
            reason: Some(reason.into()),
            message: Some(clip(&event.message, MAX_MESSAGE)),
            source: Some(v1::EventSource { component: Some(self.component.clone()), host: None }),
            reporting_component: Some(self.component.clone()),
            first_timestamp: Some(now.clone()),
            last_timestamp: Some(now),
            count: Some(1),
            ..v1::Event::default()
        };
        let key = Key::new(Some(about.namespace.as_deref().unwrap_or("default")), &name);
        if let Err(error) = api.create(&key, event, Write::Plain).await {
            debug!(%object, %error, "Cannot record an Event");
        }
    }
}
