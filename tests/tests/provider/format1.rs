//! What commit b3c3ddd stored opens whole, with no create, reset or delete, and can be deleted cleanly.
//!
//! The exception is that each fleet rolls its pods once, because their config has changed.

mod samples;

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use longeron_testkit::{consistently, eventually};
use serde_json::{Value, json};

use self::samples::{Proxy, Samples, post};
use crate::platform::{Platform, items, name, title};

const NAMESPACES: [&str; 2] = ["team", "longeron-system"];
const FLEETS: [&str; 2] = ["RunnerDeployment", "AutoscalingRunnerSet"];
/// The Secrets that users wrote.
const CREDENTIALS: [&str; 2] = ["gitlab", "github"];

struct Upgrade {
    platform: Platform,
    gitlab: sim_gitlab::Sim,
    github: sim_github::Sim,
    /// The objects as that commit stored them.
    objects: Vec<Value>,
}

#[tokio::test(flavor = "multi_thread")]
async fn what_the_first_release_stored_opens_whole() -> Result<()> {
    let upgrade = Upgrade::load().await?;
    let proxy = Proxy::start(&upgrade.gitlab, &upgrade.github).await?;
    let [scale_sets, stored_registrations] = upgrade.in_github();
    let programs = upgrade.platform.start(&[("HTTP_PROXY", &proxy.url)])?;
    let result = async {
        let pods = eventually("each fleet has rolled", async || upgrade.roll().await).await?;
        upgrade.await_reconciled().await?;
        let registrations = eventually("the old pods' registrations are replaced", async || {
            let [_, now] = upgrade.in_github();
            let is_replaced = now.iter().all(|id| !stored_registrations.contains(id));
            ensure!(is_replaced && now.len() == stored_registrations.len(), "GitHub has {now:?}");
            Ok(now)
        });
        let registered = [scale_sets, registrations.await?];
        consistently(Duration::from_secs(3), "nothing is created, reset or deleted", async || {
            ensure!(upgrade.in_github() == registered, "GitHub has {:?}, not {registered:?}", upgrade.in_github());
            ensure!(upgrade.roll().await? == pods, "a fleet has rolled again");
            upgrade.check_gitlab().await?;
            upgrade.check_objects().await
        })
        .await?;
        upgrade.delete_everything().await
    };
    result.await.with_context(|| programs.iter().map(|program| program.output()).collect::<String>())
}

impl Upgrade {
    async fn load() -> Result<Self> {
        let (platform, gitlab, github) =
            tokio::try_join!(Platform::new(), sim_gitlab::Sim::start(), sim_github::Sim::start())?;
        let samples = Samples::new()?;
        samples.fill_gitlab(&gitlab).await?;
        samples.fill_github(&github).await?;
        for name in NAMESPACES {
            platform.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})).await?;
        }
        let mut objects = samples.objects(&platform.cluster)?;
        // The samples are Ready already. This field shows when today's programs have reconciled them.
        for generation in objects.iter_mut().filter_map(|it| it.pointer_mut("/status/observedGeneration")) {
            *generation = json!(0);
        }
        platform.cluster.load(&objects).await?;
        Ok(Self { platform, gitlab, github, objects })
    }

    fn of_kinds(&self, kinds: &[&str]) -> Vec<&Value> {
        self.objects.iter().filter(|object| kinds.iter().any(|kind| object["kind"] == *kind)).collect()
    }

    /// The IDs of the scale sets, and of the registrations.
    fn in_github(&self) -> [Vec<u64>; 2] {
        [self.github.sets().iter().map(|it| it.id).collect(), self.github.runners().iter().map(|it| it.id).collect()]
    }

    /// Does what the kubelet would. Gives the pods' UIDs once each fleet has one pod, which is new.
    async fn roll(&self) -> Result<BTreeSet<String>> {
        let (cluster, stored) = (&self.platform.cluster, self.of_kinds(&["Pod"]));
        let pods = cluster.list("v1", "Pod", Some("team")).await?;
        for pod in &pods {
            if pod["metadata"]["deletionTimestamp"].is_string() {
                cluster.lose(std::slice::from_ref(pod)).await?;
            } else if pod["status"]["phase"] != "Running" {
                let running = stored.first().context("the samples have no pod")?["status"].clone();
                cluster.patch_status("v1", "Pod", Some("team"), name(pod), json!({"status": running})).await?;
                self.ask_for_job(pod).await?;
            }
        }
        let fleets: BTreeSet<_> =
            pods.iter().map(|pod| pod["metadata"]["labels"]["longeron.dev/fleet"].as_str()).collect();
        let is_new = pods.iter().all(|pod| stored.iter().all(|old| name(old) != name(pod)));
        let names: Vec<_> = pods.iter().map(name).collect();
        ensure!(is_new && pods.len() == stored.len() && fleets.len() == stored.len(), "the pods are {names:?}");
        Ok(pods.iter().map(|pod| pod["metadata"]["uid"].to_string()).collect())
    }

    /// Does what a GitLab agent would in `pod`, which makes the pod available.
    async fn ask_for_job(&self, pod: &Value) -> Result<()> {
        let secret = json!(self.platform.cluster.get("v1", "Secret", Some("team"), name(pod)).await?);
        let file = |name: &str| {
            anyhow::Ok(String::from_utf8(BASE64_STANDARD.decode(secret["data"][name].as_str().unwrap_or_default())?)?)
        };
        let (config, system_id) = (file("config.toml")?, file(".runner_system_id")?);
        for runner in self.gitlab.runners().iter().filter(|runner| config.contains(&runner.token)) {
            let agent = json!({"token": runner.token, "system_id": system_id.trim()});
            post(&self.gitlab.url(), "/api/v4/jobs/request", None, &agent).await?;
        }
        Ok(())
    }

    async fn await_reconciled(&self) -> Result<()> {
        for object in self.of_kinds(&["Runner", "BootstrapToken", "RunnerPool", "XRunnerPool", FLEETS[0], FLEETS[1]]) {
            eventually(&format!("{} is reconciled", title(object)), async || {
                let now = self.platform.get(object).await?;
                let status = &now["status"];
                let is_true =
                    |type_| items(&status["conditions"]).iter().any(|it| it["type"] == type_ && it["status"] == "True");
                let is_current = status["observedGeneration"] == now["metadata"]["generation"];
                ensure!(is_current && is_true("Ready") && is_true("Synced"), "its status is {status}");
                let is_managed = object["kind"] == "Runner" && object["status"]["external"]["name"].is_string();
                let has_gained = ["identity", "seal"].iter().all(|field| !status["external"][field].is_null());
                ensure!(!is_managed || has_gained, "it has gained no identity or seal: {status}");
                Ok(())
            })
            .await?;
        }
        Ok(())
    }

    /// Only a create that was interrupted calls for writes: its token never arrived, and its marker is removed.
    async fn check_gitlab(&self) -> Result<()> {
        let mut expected = BTreeSet::new();
        for runner in self.of_kinds(&["Runner"]).into_iter().filter(|it| name(it).starts_with("mid-create")) {
            let in_gitlab =
                self.gitlab.runners().into_iter().find(|it| it.description.as_deref() == Some(name(runner)));
            let in_gitlab = in_gitlab.with_context(|| format!("{} has no runner", title(runner)))?;
            let secret =
                json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name(runner), "namespace": "team"}});
            let token = self.platform.get(&secret).await?["data"]["token"].take();
            ensure!(token == BASE64_STANDARD.encode(&in_gitlab.token), "{} has no working token", title(runner));
            ensure!(in_gitlab.resets == 1, "{} was reset {} times", title(runner), in_gitlab.resets);
            let path = format!("/api/v4/runners/{}", in_gitlab.id);
            expected.extend([format!("POST {path}/reset_authentication_token"), format!("PUT {path}")]);
        }
        // New pods ask for jobs, and the old pods' records are removed.
        expected.extend(["POST /api/v4/jobs/request".into(), "DELETE /api/v4/runners/managers".into()]);
        let writes =
            self.gitlab.requests().into_iter().filter(|it| it.method != "GET" && !it.path.ends_with("/graphql"));
        let unexpected: Vec<_> =
            writes.map(|it| format!("{} {}", it.method, it.path)).filter(|it| !expected.contains(it)).collect();
        ensure!(unexpected.is_empty(), "GitLab was sent {unexpected:?}");
        Ok(())
    }

    /// Every object is still there with the same spec and data, and none has been made beside it.
    async fn check_objects(&self) -> Result<()> {
        let kinds: BTreeSet<_> =
            self.objects.iter().filter_map(|it| it["apiVersion"].as_str().zip(it["kind"].as_str())).collect();
        for (api_version, kind) in kinds {
            let (mut present, mut stored) =
                (self.platform.cluster.list(api_version, kind, None).await?, self.of_kinds(&[kind]));
            let rolls = |it: &Value| it["metadata"]["labels"]["longeron.dev/revision"].is_string();
            present.retain(|it| !rolls(it));
            stored.retain(|it| it["apiVersion"] == api_version && !rolls(it));
            for old in &stored {
                let new = present.iter().find(|it| it["metadata"]["uid"] == old["metadata"]["uid"]);
                let new = new.filter(|it| it["metadata"]["deletionTimestamp"].is_null());
                check_unchanged(old, new.with_context(|| format!("{} was deleted", title(old)))?)?;
            }
            let is_in_samples =
                |it: &&Value| it["metadata"]["namespace"].as_str().is_none_or(|it| NAMESPACES.contains(&it));
            let is_new = |new: &&Value| stored.iter().all(|old| old["metadata"]["uid"] != new["metadata"]["uid"]);
            let is_late_token = |it: &&Value| kind == "Secret" && name(it).starts_with("mid-create");
            let made: Vec<_> = present
                .iter()
                .filter(is_in_samples)
                .filter(is_new)
                .filter(|it| !is_late_token(it))
                .map(title)
                .collect();
            ensure!(made.is_empty(), "{made:?} were made");
        }
        let tokens = self.platform.cluster.list("v1", "Secret", Some("kube-system")).await?;
        ensure!(tokens.len() == 1, "there are {} bootstrap tokens", tokens.len());
        Ok(())
    }

    async fn delete_everything(&self) -> Result<()> {
        let users_own = self.of_kinds(&["RunnerPool", "Runner", "BootstrapToken"]);
        let users_own = users_own.into_iter().filter(|it| it["metadata"]["ownerReferences"].is_null()).collect();
        let configs = self.of_kinds(&["ProviderConfig", "ClusterProviderConfig"]);
        for objects in [self.of_kinds(&FLEETS), users_own, configs] {
            for object in &objects {
                self.platform.remove(object).await?;
            }
            eventually("the deleted objects are gone", async || {
                // The test does what the kubelet would.
                let mut pods = self.platform.cluster.list("v1", "Pod", Some("team")).await?;
                pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_string());
                self.platform.cluster.lose(&pods).await?;
                for object in &objects {
                    let left = self.platform.find(object).await?;
                    ensure!(left.is_none(), "{} has the status {}", title(object), json!(left)["status"]);
                }
                Ok(())
            })
            .await?;
            self.platform.cluster.collect_garbage(&self.objects).await?;
        }
        eventually("only what was observed, the credentials and the offer are left", async || self.check_empty().await)
            .await
    }

    async fn check_empty(&self) -> Result<()> {
        let observed = self.of_kinds(&["Runner"]).into_iter().filter(|it| name(it).starts_with("observed"));
        let observed: BTreeSet<_> = observed.filter_map(|it| it["status"]["atProvider"]["id"].as_u64()).collect();
        let left: BTreeSet<_> = self.gitlab.runners().iter().map(|runner| runner.id).collect();
        ensure!(left == observed && left.len() == 6, "GitLab has the runners {left:?}");
        ensure!(self.in_github().iter().all(Vec::is_empty), "GitHub has {:?}", self.in_github());
        self.platform.cluster.collect_garbage(&self.objects).await?;
        for object in self.objects.iter().filter(|it| it["kind"] != "ClaimOffer") {
            let Some(left) = self.platform.find(object).await? else { continue };
            let is_kept =
                left["kind"] == "Secret" && (CREDENTIALS.contains(&name(&left)) || name(&left).starts_with("observed"));
            ensure!(
                is_kept && items(&left["metadata"]["finalizers"]).is_empty(),
                "{} is left: {}",
                title(object),
                left["metadata"]
            );
        }
        Ok(())
    }
}

fn check_unchanged(old: &Value, new: &Value) -> Result<()> {
    let mut fields = vec!["/spec", "/metadata/annotations/crossplane.io~1external-name", "/status/external/name"];
    // That Secret also has the cluster's address, which differs from the recorded one.
    fields.push(if name(old) == "join" { "/data/token" } else { "/data" });
    for field in fields {
        let is_kept = old.pointer(field).is_none_or(|value| new.pointer(field) == Some(value));
        ensure!(is_kept, "{field} of {} has changed", title(old));
    }
    Ok(())
}
