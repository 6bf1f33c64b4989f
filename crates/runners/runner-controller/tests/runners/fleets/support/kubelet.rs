//! Runs one namespace's pods as local processes of the stand-in agent, with real signals and exit codes.
//!
//! Jobs' pods are left alone. An image named `unpullable` never starts. One named `exit-N`, with any tag, exits with N until [`Kubelet::mend`] is called.

use std::{
    collections::HashMap,
    pin::pin,
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use futures::StreamExt;
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions},
    runtime::{WatchStreamExt, watcher},
};
use longeron_testkit::Process;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tokio::{sync::watch, task::JoinSet, time::sleep};

use crate::{
    objects::items,
    stack::{Stack, binary},
};

pub(crate) struct Kubelet {
    node: Arc<Node>,
    _task: JoinSet<()>,
}

struct Node {
    pods: Api<Pod>,
    secrets: Api<Secret>,
    mended: AtomicBool,
    is_scheduling: watch::Sender<bool>,
    created: AtomicUsize,
    peak: AtomicUsize,
}

/// A template whose agent has this image.
pub(crate) fn running_image(image: &str) -> Value {
    json!({"spec": {"containers": [{"name": "runner", "image": image}]}})
}

impl Kubelet {
    pub(crate) fn start(stack: &Stack, namespace: &str) -> Result<Self> {
        let client = stack.cluster.client()?;
        let (pods, secrets) = (Api::namespaced(client.clone(), namespace), Api::namespaced(client, namespace));
        let (mended, created, peak) = Default::default();
        let node = Arc::new(Node { pods, secrets, mended, is_scheduling: watch::Sender::new(true), created, peak });
        let mut task = JoinSet::new();
        task.spawn(node.clone().watch());
        Ok(Self { node, _task: task })
    }

    pub(crate) fn mend(&self) {
        self.node.mended.store(true, Relaxed);
    }

    /// While off, new pods stay Pending.
    pub(crate) fn schedule(&self, enabled: bool) {
        self.node.is_scheduling.send_replace(enabled);
    }

    /// How many pods there have been in all, and the most at one time.
    pub(crate) fn seen(&self) -> (usize, usize) {
        (self.node.created.load(Relaxed), self.node.peak.load(Relaxed))
    }
}

impl Node {
    async fn watch(self: Arc<Self>) {
        let (mut known, mut tasks) = (HashMap::new(), JoinSet::new());
        let mut events =
            pin!(watcher(self.pods.clone(), watcher::Config::default().labels("!runner-pod")).default_backoff());
        while let Some(event) = events.next().await {
            match event {
                Ok(watcher::Event::Apply(pod) | watcher::Event::InitApply(pod)) => {
                    let (updates, _) = known.entry(pod.uid()).or_insert_with(|| {
                        let (updates, receiver) = watch::channel(pod.clone());
                        self.created.fetch_add(1, Relaxed);
                        // It fails only if the pod or its Secret has gone.
                        (updates, tasks.spawn(self.clone().run(receiver)))
                    });
                    updates.send_replace(pod);
                    self.peak.fetch_max(known.len(), Relaxed);
                }
                // As when a grace period ends, the agent is killed.
                Ok(watcher::Event::Delete(pod)) => {
                    known.remove(&pod.uid()).into_iter().for_each(|(_, task)| task.abort())
                }
                _ => {}
            }
        }
    }

    async fn run(self: Arc<Self>, mut updates: watch::Receiver<Pod>) -> Result<()> {
        self.is_scheduling.subscribe().wait_for(|enabled| *enabled).await?;
        let pod = updates.borrow_and_update().clone();
        let (name, spec) = (pod.name_any(), json!(pod.spec));
        let binding = json!({
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"name": name, "uid": pod.uid()},
            "target": {"name": "node"},
        });
        let request = kube::core::Request::new(self.pods.resource_url()).create_subresource(
            "binding",
            &name,
            &PostParams::default(),
            binding.to_string().into(),
        )?;
        // A pod that `kubectl apply` has restored names its node.
        if spec["nodeName"].is_null() {
            self.pods.clone().into_client().request_text(request).await?;
        }
        // A pod that is restored before its Secret waits for it.
        let is_deleted = |updates: &watch::Receiver<Pod>| updates.borrow().metadata.deletion_timestamp.is_some();
        while !is_deleted(&updates) && self.secrets.get_opt(&name).await?.is_none() {
            sleep(Duration::from_millis(50)).await;
        }

        let (image, restarts) =
            (spec["containers"][0]["image"].as_str().unwrap_or_default(), spec["restartPolicy"] != "Never");
        let exit = match image.strip_prefix("exit-").filter(|_| !self.mended.load(Relaxed)) {
            _ if image == "unpullable" || is_deleted(&updates) => None,
            Some(code) => Some(code.split(':').next().unwrap_or_default().parse()?),
            None => Some(self.run_agent(&pod, &spec, &mut updates).await?),
        };
        let (phase, state) = match exit {
            None => ("Pending", json!({"waiting": {"reason": "ImagePullBackOff"}})),
            Some(code) => {
                let ended = json!({
                    "exitCode": code,
                    "startedAt": "2020-01-01T00:00:00Z",
                    "finishedAt": "2020-01-01T00:00:09Z",
                });
                (
                    if restarts {
                        "Running"
                    } else if code == 0 {
                        "Succeeded"
                    } else {
                        "Failed"
                    },
                    json!({"terminated": ended}),
                )
            }
        };
        self.report(&pod, phase, state).await?;
        updates.wait_for(|pod| pod.metadata.deletion_timestamp.is_some()).await?;
        let preconditions = Preconditions { uid: pod.uid(), resource_version: None };
        self.pods.delete(&name, &DeleteParams::default().grace_period(0).preconditions(preconditions)).await?;
        Ok(())
    }

    async fn report(&self, pod: &Pod, phase: &str, state: Value) -> Result<()> {
        let (is_ready, image) = (state.get("running").is_some(), json!(pod.spec)["containers"][0]["image"].take());
        let container = json!({
            "name": "runner",
            "image": image,
            "imageID": "",
            "ready": is_ready,
            "restartCount": 0,
            "state": state,
        });
        let conditions = json!([{"type": "Ready", "status": if is_ready { "True" } else { "False" }}]);
        let status = json!({
            "metadata": {"uid": pod.uid()},
            "status": {"phase": phase, "conditions": conditions, "containerStatuses": [container]},
        });
        self.pods.patch_status(&pod.name_any(), &PatchParams::default(), &Patch::Merge(status)).await?;
        Ok(())
    }

    async fn run_agent(&self, pod: &Pod, spec: &Value, updates: &mut watch::Receiver<Pod>) -> Result<i32> {
        let (root, container) = (tempfile::tempdir()?, &spec["containers"][0]);
        let data = self.mount(&pod.name_any(), spec, root.path()).await?;
        write_roots(spec, root.path())?;
        let mut command = Command::new(binary("stand-in-agent")?);
        command.env_clear().env("STAND_IN_ROOT", root.path()).env("STAND_IN_POLL_MS", "150");
        command.args(items(&container["args"]).iter().filter_map(Value::as_str));
        for variable in items(&container["env"]) {
            let secret = || data.get(variable["valueFrom"]["secretKeyRef"]["key"].as_str()?).map(String::as_str);
            command.env(
                variable["name"].as_str().unwrap_or_default(),
                variable["value"].as_str().or_else(secret).unwrap_or_default(),
            );
        }
        let agent = Process::spawn(command)?;
        while agent.is_running() && !agent.output().contains("Starting") {
            sleep(Duration::from_millis(10)).await;
        }
        self.report(pod, "Running", json!({"running": {}})).await?;
        let has_hook = container["lifecycle"]["preStop"].to_string().contains("kill -QUIT 1");
        loop {
            tokio::select! {
                status = agent.wait() => return Ok(status?.code().unwrap_or(137)),
                changed = updates.changed() => changed?,
            }
            let Pod { metadata, .. } = updates.borrow_and_update().clone();
            if metadata.deletion_timestamp.is_some() {
                let pid = Pid::from_raw(agent.pid().try_into()?).context("no process")?;
                _ = kill_process(pid, if has_hook { Signal::QUIT } else { Signal::TERM });
            } else if metadata.labels != pod.metadata.labels {
                self.mount(&pod.name_any(), spec, root.path()).await?;
            }
        }
    }

    /// Writes out the volumes that come from the pod's Secret, and returns its data.
    async fn mount(&self, secret: &str, spec: &Value, root: &std::path::Path) -> Result<HashMap<String, String>> {
        let data = self.secrets.get(secret).await?.data.unwrap_or_default().into_iter();
        let data: HashMap<_, _> =
            data.map(|(key, value)| (key, String::from_utf8_lossy(&value.0).into_owned())).collect();
        let is_secret = |mount: &&Value| {
            items(&spec["volumes"]).iter().any(|it| it["name"] == mount["name"] && it["secret"]["secretName"] == secret)
        };
        for mount in items(&spec["containers"][0]["volumeMounts"]).iter().filter(is_secret) {
            let directory = root.join(mount["mountPath"].as_str().unwrap_or_default().trim_start_matches('/'));
            std::fs::create_dir_all(&directory)?;
            for (key, value) in &data {
                std::fs::write(root.join("next"), value)?;
                std::fs::rename(root.join("next"), directory.join(key))?;
            }
        }
        Ok(data)
    }
}

/// Runs the init container that joins the fleet's CA to the image's roots, if the pod has one. Its arguments are paths.
fn write_roots(spec: &Value, root: &std::path::Path) -> Result<()> {
    let Some(container) = items(&spec["initContainers"]).iter().find(|it| it["name"] == "longeron-roots") else {
        return Ok(());
    };
    let inside = |path: &str| root.join(path.trim_start_matches('/'));
    for path in items(&container["volumeMounts"]).iter().filter_map(|mount| mount["mountPath"].as_str()) {
        std::fs::create_dir_all(inside(path))?;
    }
    let words = |field: &str| items(&container[field]).iter().filter_map(Value::as_str);
    let mut command = Command::new(words("command").next().context("it has no command")?);
    let status = command.args(words("command").skip(1)).args(words("args").map(inside)).status()?;
    ensure!(status.success(), "the init container failed");
    Ok(())
}
