//! Runs the server for GitLab's job events, and steers them to the leader.
//!
//! Only the leader has listeners, and a standby pod is Ready too. So the leader labels its pod for the Service to select.

use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Pod;
use longeron_kube::{
    Controller,
    internal::{
        cluster::{Api, Key, Metadata, Write, own_namespace},
        controller::{self, Prepared},
    },
};
use tracing::{error, warn};

const LEADER: &str = "longeron.dev/leader";
const RETRY: Duration = Duration::from_secs(5);

/// `pod` is the name of the pod that this runs in, if it is to be labelled.
pub(crate) fn controller(
    server: impl Future<Output = std::io::Result<()>> + Send + 'static,
    pod: Option<String>,
) -> Controller {
    controller::new(
        || Ok(Vec::new()),
        move |context, _| {
            tokio::spawn(async {
                server.await.unwrap_or_else(|error| error!(%error, "Cannot take GitLab's job events"))
            });
            let pods = Api::of::<Pod>(&context.client);
            let pod = pod.map(|name| Key::new(Some(&own_namespace(&context.client)), &name));
            // A container that is restarted finds the label that it set as the leader.
            let unlabelled = tokio::spawn(keep_trying(pods.clone(), pod.clone(), None));
            let lead = async move {
                unlabelled.abort();
                _ = unlabelled.await;
                tokio::spawn(keep_trying(pods, pod, Some("true")));
            };
            Prepared { stores: Vec::new(), work: Box::pin(lead) }
        },
    )
}

async fn keep_trying(pods: Api, pod: Option<Key>, value: Option<&str>) {
    while let Some(pod) = &pod
        && let Err(error) = set_label(&pods, pod, value).await
    {
        warn!(error = format!("{error:#}"), "Cannot change the label {LEADER} of this pod");
        tokio::time::sleep(RETRY).await;
    }
}

async fn set_label(pods: &Api, key: &Key, value: Option<&str>) -> Result<()> {
    let pod = pods.get(key).await?.with_context(|| format!("there is no pod {key}"))?;
    if pod.meta.labels.get(LEADER) != value {
        pods.patch(&pod, Metadata::default().label(LEADER, value).patch(), Write::Plain).await?;
    }
    Ok(())
}
