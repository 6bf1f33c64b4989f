//! The admission rules of the packages and the chart: `kubectl replace` and a deletion leak nothing.

use std::{io::Write, process::Stdio};

use anyhow::{Context, Result, bail, ensure};
use longeron_testkit::{admission_policy_version, eventually, that};
use longeron_tests::{crds_of, provider_binary};
use serde_json::{Value, json};
use sim_gitlab::{ADMIN_TOKEN, GROUP_ID, PROJECT_ID, Sim};

use crate::platform::{Platform, RUNNERS, items, name, output, packaged, title};

const NAMESPACE: &str = "default";
const BOOTSTRAP: &str = "bootstrap.longeron.dev/v1alpha1";
const LOST_FINALIZER: &str = "has lost its finalizer";
const BEING_DELETED: &str = "is being deleted, and replacing it";

/// Installs what the packages and the chart do.
async fn install_rules(platform: &Platform) -> Result<()> {
    for package in ["provider-gitlab", "provider-gitlab-runners", "provider-bootstrap"] {
        platform.cluster.apply(&output("longeron-xpkg", &["admission", "--package", package])?).await?;
    }
    for name in ["claims", "composites", "fleets"] {
        let policy: Value = serde_saphyr::from_str(&packaged(&format!("chart/admission/{name}.yaml"))?)?;
        let binding = json!({"policyName": name, "validationActions": ["Deny"]});
        for (kind, spec) in [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)] {
            platform.apply(&cluster_scoped(admission_policy_version(), kind, name, spec)).await?;
        }
    }
    Ok(())
}

fn cluster_scoped(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn namespaced(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": NAMESPACE}, "spec": spec})
}

/// A runner in `projects`, `groups` or `instance`.
fn runner(owner: &str, is_namespaced: bool, domain: &str, name: &str) -> Value {
    let parameters = match owner {
        "projects" => json!({"projectId": PROJECT_ID}),
        "groups" => json!({"groupId": GROUP_ID}),
        _ => json!({}),
    };
    let mut spec = json!({"forProvider": parameters, "writeConnectionSecretToRef": {"name": name}});
    if is_namespaced {
        spec["providerConfigRef"] = json!({"kind": "ProviderConfig", "name": "default"});
        return namespaced(&format!("{owner}.gitlab.m.{domain}/v1alpha1"), "Runner", name, spec);
    }
    spec["writeConnectionSecretToRef"]["namespace"] = json!(NAMESPACE);
    cluster_scoped(&format!("{owner}.gitlab.{domain}/v1alpha1"), "Runner", name, spec)
}

fn each_runner(domain: &str) -> Vec<Value> {
    let both_scopes = |owner| [true, false].map(|scope| runner(owner, scope, domain, &format!("{owner}-{scope}")));
    ["projects", "groups", "instance"].into_iter().flat_map(both_scopes).collect()
}

fn pool(name: &str) -> Value {
    namespaced(RUNNERS, "RunnerPool", name, json!({"projectId": PROJECT_ID}))
}

fn prerequisites(gitlab: &Sim) -> Vec<Value> {
    let data = json!({"token": ADMIN_TOKEN, "github_token": sim_github::TOKEN});
    let metadata = json!({"name": "credential", "namespace": NAMESPACE});
    let secret = json!({"name": "credential", "namespace": NAMESPACE, "key": "token"});
    let config = json!({"baseURL": gitlab.url(), "credentials": {"source": "Secret", "secretRef": secret}});
    let offer = json!({
        "compositeRef": {"apiVersion": RUNNERS, "kind": "XRunnerPool"},
        "claimNames": {"kind": "RunnerPool", "plural": "runnerpools"},
    });
    vec![
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}),
        namespaced("gitlab.m.crossplane.io/v1beta1", "ProviderConfig", "default", config.clone()),
        cluster_scoped("gitlab.crossplane.io/v1beta1", "ProviderConfig", "default", config),
        cluster_scoped(BOOTSTRAP, "ProviderConfig", "default", json!({"credentials": {"source": "InjectedIdentity"}})),
        cluster_scoped("claims.longeron.dev/v1alpha1", "ClaimOffer", "runnerpools", offer),
    ]
}

impl Platform {
    /// Runs kubectl on another thread, so that the simulators go on answering. An error has what it printed.
    async fn kubectl(&self, arguments: &str, objects: &[Value]) -> Result<()> {
        let mut kubectl = self.cluster.kubectl();
        kubectl.args(arguments.split(' ')).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
        let (mut child, list) = (kubectl.spawn()?, json!({"apiVersion": "v1", "kind": "List", "items": objects}));
        if !objects.is_empty() {
            child.stdin.take().context("no standard input")?.write_all(list.to_string().as_bytes())?;
        }
        let output = tokio::task::spawn_blocking(|| child.wait_with_output()).await??;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    }

    async fn replace(&self, manifests: &[Value]) -> Result<()> {
        self.kubectl("replace --validate=false -f -", manifests).await
    }

    async fn remove_finalizers(&self, object: &Value) -> Result<()> {
        self.patch(object, json!({"metadata": {"finalizers": null}})).await.map(drop)
    }

    /// Deletes an object that has no finalizer, which must take effect at once.
    async fn give_up(&self, object: &Value) -> Result<()> {
        self.remove(object).await?;
        that(self.find(object).await?.is_none())
    }

    /// The manifest of a claim's composite resource, as someone might keep it in Git.
    async fn composite_of(&self, claim: &Value) -> Result<Value> {
        let reference = self.get(claim).await?["spec"]["resourceRef"].take();
        let name = reference["name"].as_str().context("it names no composite resource")?;
        let spec = self.get(&cluster_scoped(RUNNERS, "XRunnerPool", name, Value::Null)).await?["spec"].take();
        let spec = json!({"projectId": spec["projectId"], "claimRef": spec["claimRef"]});
        Ok(cluster_scoped(RUNNERS, "XRunnerPool", name, spec))
    }
}

fn check_refused(result: Result<()>, object: &Value, words: &str) -> Result<()> {
    let Err(refusal) = result else { bail!("the request for {} was allowed", title(object)) };
    let refusal = refusal.to_string();
    ensure!(refusal.contains("is forbidden") && refusal.contains(words), "{}: {refusal}", title(object));
    Ok(())
}

/// One cluster serves all three parts, since starting it takes longer than they do.
#[tokio::test(flavor = "multi_thread")]
async fn replacing_and_deleting_leaks_nothing() -> Result<()> {
    let (platform, gitlab, github) = tokio::try_join!(Platform::new(), Sim::start(), sim_github::Sim::start())?;
    install_rules(&platform).await?;
    for object in prerequisites(&gitlab) {
        platform.apply(&object).await?;
    }
    deletion_waits_for_the_controllers(&platform, &gitlab, &github).await.context("with the controllers down")?;
    objects_can_still_be_given_up(&platform, &gitlab, &github).await.context("giving objects up")?;
    only_a_record_is_protected(&platform).await.context("under longeron.dev")
}

async fn deletion_waits_for_the_controllers(platform: &Platform, gitlab: &Sim, github: &sim_github::Sim) -> Result<()> {
    let on_gitlab = json!({"runnerRef": {"name": "projects-true"}});
    let token = json!({"forProvider": {}, "writeConnectionSecretToRef": {"name": "join", "namespace": NAMESPACE}});
    let mut objects = vec![
        namespaced(RUNNERS, "RunnerDeployment", "fixed", json!({"replicas": 0, "gitlab": on_gitlab})),
        fleet_on(github, "elastic"),
        cluster_scoped(BOOTSTRAP, "BootstrapToken", "workers", token),
        pool("claimed"),
    ];
    objects.extend(each_runner("crossplane.io"));
    create(platform, &objects).await?;
    objects.push(platform.composite_of(&pool("claimed")).await?);

    platform.replace(&objects).await?;
    for object in &objects {
        check_refused(platform.remove(object).await, object, LOST_FINALIZER)?;
    }
    // This is how a namespace is emptied.
    for collection in ["groups.gitlab.m.crossplane.io/v1alpha1 runners", &format!("{RUNNERS} runnerpools")] {
        let path = collection.replace(' ', &format!("/namespaces/{NAMESPACE}/"));
        let refusal = platform.kubectl(&format!("delete --raw /apis/{path}"), &[]).await;
        ensure!(refusal.is_err_and(|it| it.to_string().contains(LOST_FINALIZER)), "{collection} could be deleted");
    }

    // The same holds in the other order.
    let programs = platform.start(&[])?;
    for object in &objects {
        let has_finalizer = async || that(!items(&platform.get(object).await?["metadata"]["finalizers"]).is_empty());
        eventually(&format!("{} has its finalizer back", title(object)), has_finalizer).await?;
    }
    for object in objects.iter().filter(|it| it["spec"]["forProvider"].is_object()) {
        let is_annotated =
            async || that(platform.get(object).await?["metadata"]["annotations"]["longeron.dev/server"].is_string());
        eventually(&format!("{} has its annotations back", title(object)), is_annotated).await?;
    }
    drop(programs);
    for object in &objects {
        platform.remove(object).await?;
    }
    let refusals = platform.replace(&objects).await.err().context("they were all replaced")?.to_string();
    ensure!(refusals.matches(BEING_DELETED).count() == objects.len(), "{refusals}");

    let _programs = platform.start(&[])?;
    for object in &objects {
        platform.await_gone(object).await?;
    }
    eventually("nothing is left outside", async || {
        let tokens = platform.cluster.list("v1", "Secret", Some("kube-system")).await?;
        let left = (gitlab.runner_count(), github.sets().len(), tokens.len());
        ensure!(left == (0, 0, 0), "these many runners, scale sets and bootstrap tokens are left: {left:?}");
        Ok(())
    })
    .await
}

fn fleet_on(github: &sim_github::Sim, name: &str) -> Value {
    let site = json!({"configUrl": format!("{}/acme", github.url()), "credentialsSecretRef": {"name": "credential"}});
    namespaced(RUNNERS, "AutoscalingRunnerSet", name, json!({"maxRunners": 1, "github": site}))
}

/// Runs the programs until the objects are ready, and stops them again.
async fn create(platform: &Platform, objects: &[Value]) -> Result<()> {
    let _programs = platform.start(&[])?;
    for object in objects {
        platform.apply(object).await?;
    }
    for object in objects {
        platform.await_condition(object, "Ready").await?;
    }
    Ok(())
}

async fn objects_can_still_be_given_up(platform: &Platform, gitlab: &Sim, github: &sim_github::Sim) -> Result<()> {
    let [by_hand, while_deleting, mut observed] =
        ["by-hand", "while-deleting", "observed"].map(|name| runner("projects", true, "crossplane.io", name));
    let mut orphan = runner("groups", false, "crossplane.io", "orphan");
    let [paused, claim, mut unbound] = ["paused", "by-hand", "unbound"].map(pool);
    let (fleet, deleted_fleet) = (fleet_on(github, "by-hand"), fleet_on(github, "while-deleting"));
    create(
        platform,
        &[&by_hand, &while_deleting, &observed, &orphan, &paused, &claim, &fleet, &deleted_fleet].map(Value::clone),
    )
    .await?;
    let composite = platform.composite_of(&paused).await?;

    for object in [&by_hand, &claim, &fleet] {
        platform.remove_finalizers(object).await?;
        platform.give_up(object).await?;
    }

    observed["spec"]["managementPolicies"] = json!(["Observe", "Create", "Update"]);
    orphan["spec"]["deletionPolicy"] = json!("Orphan");
    platform.replace(&[observed.clone(), orphan.clone()]).await?;
    platform.give_up(&observed).await?;
    platform.give_up(&orphan).await?;

    for object in [&while_deleting, &deleted_fleet] {
        platform.remove(object).await?;
        platform.remove_finalizers(object).await?;
        that(platform.find(object).await?.is_none())?;
    }

    // A claim whose composite resource was refused has no finalizer, and nothing to lose.
    unbound["spec"]["resourceRef"] = json!({"apiVersion": RUNNERS, "kind": "XRunnerPool", "name": name(&composite)});
    let programs = platform.start(&[])?;
    platform.apply(&unbound).await?;
    let has_conditions = async || that(platform.get(&unbound).await?["status"]["conditions"].is_array());
    eventually("the claim is refused", has_conditions).await?;
    drop(programs);
    platform.give_up(&unbound).await?;

    // A claim that was paused under the first release has no annotation of ours.
    let annotations = json!({"crossplane.io/paused": "true", "longeron.dev/original-uid": null});
    platform.patch(&paused, json!({"metadata": {"annotations": annotations}})).await?;
    for object in [&paused, &composite] {
        platform.remove_finalizers(object).await?;
        platform.give_up(object).await?;
    }
    let kept = (gitlab.runner_count(), github.sets().len());
    ensure!(kept == (6, 2), "these many runners and scale sets were kept: {kept:?}");
    Ok(())
}

/// No provider serves this domain here, so the test writes the status.
async fn only_a_record_is_protected(platform: &Platform) -> Result<()> {
    let mut crds = crds_of(&provider_binary()?, &["--api-domain", "longeron.dev", "--kinds=Runner"])?;
    crds.retain(|crd| crd.spec.names.kind == "Runner");
    platform.cluster.install_crds(&crds).await?;
    let time = "2026-01-01T00:00:00Z";
    for (record, policies, is_protected) in [
        (json!({"name": "7"}), json!(["*"]), true),
        (json!({"name": "7"}), json!(["Observe", "Delete"]), true),
        (json!({"name": "7"}), json!([]), true),
        (json!({"unsettled": [{"attempt": time, "since": time}]}), json!(["*"]), true),
        (json!({"unsettled": [{"attempt": time, "since": time, "presumed": true}]}), json!(["*"]), false),
        (json!({"name": "7", "deletedAt": time}), json!(["*"]), false),
        (json!({"name": "7"}), json!(["Observe"]), false),
        (json!({"server": "https://gitlab.example.com"}), json!(["*"]), false),
        (Value::Null, json!(["*"]), false),
    ] {
        for mut object in each_runner("longeron.dev") {
            object["spec"]["managementPolicies"] = policies.clone();
            platform.apply(&object).await?;
            if !record.is_null() {
                let (api_version, status) =
                    (object["apiVersion"].as_str().unwrap_or_default(), json!({"status": {"external": record}}));
                platform.cluster.patch_status(api_version, "Runner", Some(NAMESPACE), name(&object), status).await?;
            }
            let result = match platform.remove(&object).await {
                result if is_protected => check_refused(result, &object, LOST_FINALIZER),
                result => result,
            };
            result.with_context(|| format!("with the record {record} and the policies {policies}"))?;
            platform.cluster.lose(&[object]).await?;
        }
    }
    Ok(())
}
