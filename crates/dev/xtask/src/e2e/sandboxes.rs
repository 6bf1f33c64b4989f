//! Claims on real Crossplane composites: the examples in `examples/claims`, applied as they are.

use anyhow::{Context, Result, ensure};
use futures::future::try_join3;
use longeron_testkit::that;
use serde_json::{Value, json};
use tokio::time::{Duration, sleep};

use crate::e2e::{
    chart::{self, Chart},
    environment::Environment,
    kubectl::{apply, condition, delete, get, gone, kubectl, ready_reason, secret_value, until},
    offers::offer,
    packages::{DOMAIN, SYSTEM},
};

const TEAM: &str = "longeron-e2e-sandboxes";
const QUIET: Duration = Duration::from_secs(15);

pub(crate) async fn run(env: &Environment) -> Result<()> {
    println!("Claims on Crossplane's composites");
    let chart = Chart::find(env, DOMAIN).await?;
    if let Err(error) = scenarios(&chart).await {
        let objects = kubectl("get composite,claim -A -o yaml").await.unwrap_or_else(|error| error.to_string());
        return Err(error.context(format!("\n{objects}\n{}\n", chart::state().await)));
    }
    chart.remove().await
}

async fn scenarios(chart: &Chart) -> Result<()> {
    let namespace = [json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": TEAM}})];
    apply(&namespace).await?;
    chart.install().await?;
    try_join3(lifecycle("sandbox", "/spec/crossplane"), lifecycle("legacy-sandbox", "/spec"), offered_by_crossplane())
        .await?;
    delete(&namespace).await
}

/// `machinery` is where this kind of composite keeps Crossplane's fields.
async fn lifecycle(example: &str, machinery: &str) -> Result<()> {
    let file = |name| format!("-f examples/claims/{example}/{name}.yaml");
    let platform = ["roles", "definition", "composition"].map(file).join(" ");
    let claim = format!("-n {TEAM} {}", file("claim"));
    kubectl(&format!("apply {platform} {}", file("offer"))).await?;
    condition(&file("offer"), "Ready", "True").await?;
    kubectl(&format!("apply {claim}")).await?;
    condition(&claim, "Ready", "True").await?;
    let bound = until("the claim shows its composite's state", async || Bound::read(&claim, example, machinery).await);
    let bound = bound.await?;
    println!("  ok: {example} is Ready, with the selected Composition, the status and the connection Secret");

    kubectl(&format!(r#"patch {claim} --type=merge -p {{"spec":{{"purpose":"changed"}}}}"#)).await?;
    until("an edit reaches what is composed", async || {
        that(get(&bound.namespace).await?["metadata"]["annotations"]["platform.example.org/purpose"] == "changed")
    })
    .await?;
    settles(&[&claim, &bound.composite, &bound.secret, &bound.source]).await?;
    println!("  ok: {example} follows an edit, and then nothing is written for {QUIET:?}");

    kubectl(&format!("delete {claim} --timeout=3m")).await?;
    for what in [&bound.composite, &bound.namespace, &bound.secret, &bound.source] {
        gone(what).await?;
    }
    // The offer is deleted first, because the controller needs the offer's roles to finalize it.
    kubectl(&format!("delete {} --timeout=3m", file("offer"))).await?;
    kubectl(&format!("delete {platform} --timeout=3m")).await?;
    println!("  ok: {example} deletes cleanly");
    Ok(())
}

/// Arguments for kubectl that name the objects that were created for a claim.
struct Bound {
    composite: String,
    namespace: String,
    secret: String,
    /// The composite's Secret.
    source: String,
}

impl Bound {
    /// Fails unless the claim, the composite and what it composed all agree.
    async fn read(claim: &str, composition: &str, machinery: &str) -> Result<Self> {
        let claim = get(claim).await?;
        let name = text(&claim, "/spec/resourceRef/name")?;
        let composite = format!("{}.platform.example.org {name}", text(&claim, "/spec/resourceRef/kind")?);
        let object = get(&composite).await?;
        ensure!(text(&object, &format!("{machinery}/compositionSelector/matchLabels/tier"))? == "basic", "{object}");
        ensure!(text(&claim, "/spec/compositionRef/name")? == composition, "{claim}");

        let made = text(&claim, "/status/namespace")?;
        let bound = Self {
            composite,
            namespace: format!("namespace {made}"),
            secret: format!("-n {TEAM} secret {}", text(&claim, "/spec/writeConnectionSecretToRef/name")?),
            source: format!("-n {SYSTEM} secret {}", text(&object, "/spec/writeConnectionSecretToRef/name")?),
        };
        let labels = get(&bound.namespace).await?["metadata"]["labels"].take();
        ensure!(labels["platform.example.org/team"] == TEAM, "the sandbox's labels are {labels}");
        for secret in [&bound.source, &bound.secret] {
            ensure!(secret_value(secret, "namespace").await? == made, "{secret} names another namespace");
        }
        Ok(bound)
    }
}

fn text<'a>(object: &'a Value, pointer: &str) -> Result<&'a str> {
    object.pointer(pointer).and_then(Value::as_str).with_context(|| format!("there is no {pointer} in {object}"))
}

async fn settles(objects: &[&str]) -> Result<()> {
    let versions = async || {
        let mut versions = Vec::new();
        for what in objects {
            versions.push(format!("{what}: {}", text(&get(what).await?, "/metadata/resourceVersion")?));
        }
        anyhow::Ok(versions)
    };
    let before = until("Crossplane has caught up", async || {
        let before = versions().await?;
        sleep(QUIET / 3).await;
        that(versions().await? == before).map(|()| before)
    })
    .await?;
    sleep(QUIET).await;
    let after = versions().await?;
    ensure!(after == before, "something keeps changing:\n{before:?}\n{after:?}");
    Ok(())
}

async fn offered_by_crossplane() -> Result<()> {
    let definition = "-f examples/composition/group-runner-claim/definition.yaml";
    let crd = "crds grouprunners.platform.example.org";
    kubectl(&format!("apply {definition}")).await?;
    condition(definition, "Offered", "True").await?;
    condition(crd, "Established", "True").await?;
    let before = get(crd).await?;

    let offer = [offer("platform.example.org/v1alpha1", "XGroupRunner", "GroupRunner", "grouprunners")];
    apply(&offer).await?;
    ready_reason("claimoffers grouprunners", "OfferedByCrossplane").await?;
    delete(&offer).await?;
    ensure!(get(crd).await? == before, "the offer changed Crossplane's CRD");
    kubectl(&format!("delete {definition} --timeout=3m")).await?;
    println!("  ok: an offer does nothing where the XRD has claimNames, and leaves Crossplane's CRD alone");
    Ok(())
}
