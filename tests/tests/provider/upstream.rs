//! Takes over objects that the Go provider really stored, with no need for its binary. `compat --samples` saves them.

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};
use longeron_testkit::{eventually, that};
use longeron_tests::{Installation, Kind, Owner, Runner, World};
use serde_json::{Value, json};
use sim_gitlab::{Config, GROUP_ID, PROJECT_ID};

const PENDING: &str = "crossplane.io/external-create-pending";
const EXTERNAL_NAME: &str = "crossplane.io/external-name";
/// Time enough to take over, on a busy machine.
const DUE_IN: TimeDelta = TimeDelta::seconds(20);

struct Sample {
    yaml: &'static str,
    name: &'static str,
    kind: Kind,
    owner: sim_gitlab::Owner,
}

/// A runner that still has its first token.
const FRESH: Sample = Sample {
    yaml: include_str!("../../samples/upstream/fresh-namespaced-project.yaml"),
    name: "fresh-namespaced-project",
    kind: Kind::PROJECT,
    owner: sim_gitlab::Owner::Project(PROJECT_ID),
};

/// Upstream saves a rotation's dates in status only, so the annotations are still those of the first token.
const ROTATED: Sample = Sample {
    yaml: include_str!("../../samples/upstream/rotated-cluster-group.yaml"),
    name: "rotated-cluster-group",
    kind: Kind { owner: Owner::Group, namespaced: false },
    owner: sim_gitlab::Owner::Group(GROUP_ID),
};

/// A sample's objects, moved to a test's namespace, API domain and time.
struct Stored {
    config: Value,
    runner: Value,
    secret: Value,
    usage: Value,
}

impl Stored {
    fn read(sample: &Sample, world: &World) -> Result<Self> {
        let yaml = sample.yaml.replace("sample", &world.namespace);
        let yaml = yaml.replace(".crossplane.io/v1alpha1", &format!(".{}/v1alpha1", world.provider.domain));
        let yaml = yaml.replace(".crossplane.io/v1beta1", &format!(".{}/v1beta1", world.provider.domain));
        let mut objects = Value::Array(serde_saphyr::from_multiple(&yaml)?);
        let by = Utc::now() + DUE_IN - time(&objects[1]["status"]["tokenRenewAt"])?;
        shift(&mut objects, by);
        let [mut config, runner, mut secret, usage]: [Value; 4] = serde_json::from_value(objects)?;
        config["spec"]["baseURL"] = json!(world.gitlab.url());
        // This name looks like an API group, but it is not one.
        secret["type"] = json!("connection.crossplane.io/v1alpha1");
        Ok(Self { config, runner, secret, usage })
    }

    /// Adds the object's runner to GitLab, as upstream's create did.
    fn with_runner(mut self, sample: &Sample, world: &World) -> Result<(Self, sim_gitlab::Runner)> {
        let theirs = world.gitlab.add_runner(Some(sample.owner));
        let expires = time(&self.runner["status"]["atProvider"]["tokenExpiresAt"])?;
        world.gitlab.edit_runner(theirs.id, |it| {
            (it.description, it.tags) = (Some(sample.name.into()), vec!["linux".into()]);
            (it.run_untagged, it.maximum_timeout, it.token_expires_at) = (false, Some(3600), Some(expires));
        });
        self.runner["metadata"]["annotations"][EXTERNAL_NAME] = json!(theirs.id.to_string());
        self.runner["status"]["atProvider"]["id"] = json!(theirs.id);
        self.secret["data"]["token"] = json!(BASE64_STANDARD.encode(&theirs.token));
        Ok((self, theirs))
    }

    /// Resets the object to its state just after upstream marked the create as pending.
    fn interrupted(mut self) -> Self {
        let annotations = &mut self.runner["metadata"]["annotations"];
        *annotations = json!({PENDING: annotations[PENDING]});
        (self.runner["status"], self.secret["data"]) = (json!({}), json!({}));
        self
    }

    /// Stores the objects, and only then starts our provider.
    async fn hand_over<'a>(self, sample: &Sample, world: &'a World) -> Result<Runner<'a>> {
        store(world, self.config).await?;
        let old_uid = self.runner["metadata"]["uid"].as_str().context("no UID")?.to_owned();
        let runner = store(world, self.runner).await?;
        let uid = runner["metadata"]["uid"].as_str().context("no UID")?;
        for dependent in [self.secret, self.usage] {
            store(world, dependent.to_string().replace(&old_uid, uid).parse()?).await?;
        }
        world.provider.start(&[])?;
        Ok(world.runner_of(sample.kind, sample.name))
    }
}

async fn store(world: &World, mut object: Value) -> Result<Value> {
    let metadata = object["metadata"].as_object_mut().context("no metadata")?;
    metadata.retain(|key, _| !["uid", "resourceVersion", "generation", "creationTimestamp"].contains(&key.as_str()));
    let status = object.as_object_mut().and_then(|object| object.remove("status"));
    world.apply(&object).await?;
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let (api, kind, name) = (text("/apiVersion"), text("/kind"), text("/metadata/name"));
    match status {
        Some(it) => world.cluster.patch_status(api, kind, Some(&world.namespace), name, json!({"status": it})).await,
        None => Ok(object),
    }
}

fn time(value: &Value) -> Result<DateTime<Utc>> {
    Ok(value.as_str().context("not a time")?.parse()?)
}

fn shift(value: &mut Value, by: TimeDelta) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| shift(item, by)),
        Value::Object(fields) => fields.values_mut().for_each(|field| shift(field, by)),
        _ => {
            if let Ok(at) = time(value) {
                *value = json!((at + by).to_rfc3339_opts(SecondsFormat::Secs, true));
            }
        }
    }
}

async fn world() -> Result<World> {
    let installation = Installation::without_crds().await?;
    installation.install_crds().await?;
    World::with(installation, Config::default()).await
}

async fn is_taken_over_and_rotated(sample: &Sample) -> Result<()> {
    let world = &world().await?;
    let (stored, theirs) = Stored::read(sample, world)?.with_runner(sample, world)?;
    let before = stored.runner.clone();
    let runner = stored.hand_over(sample, world).await?;

    runner.reconcile().await?;
    let after = runner.ready().await?;
    assert_eq!(world.gitlab_writes(), [""; 0]);
    assert_eq!(runner.working_token().await?, theirs.token);
    assert_eq!(runner.details().await?["runner-token"], theirs.token);
    assert_eq!(after["spec"], before["spec"]);
    let due = time(&before["status"]["tokenRenewAt"])?;
    assert_eq!(time(&after["status"]["tokenRenewAt"])?, due);

    eventually("the token is rotated", async || that(runner.in_gitlab().await?.resets > 0)).await?;
    assert_eq!(runner.resets().await?, 1);
    let late = world.requests_to("/reset_authentication_token")[0].at - due;
    assert!((TimeDelta::zero()..TimeDelta::seconds(10)).contains(&late), "it was {late} late");

    runner.delete().await?;
    assert_eq!(world.runner_ids(), [0; 0]);
    Ok(())
}

#[tokio::test]
async fn a_namespaced_runner_keeps_its_first_token_until_it_is_due() -> Result<()> {
    is_taken_over_and_rotated(&FRESH).await
}

#[tokio::test]
async fn a_cluster_scoped_runner_keeps_the_token_that_upstream_rotated_in_until_it_is_due() -> Result<()> {
    is_taken_over_and_rotated(&ROTATED).await
}

#[tokio::test]
async fn a_stuck_create_that_made_nothing_is_sent_again() -> Result<()> {
    let world = &world().await?;
    let runner = Stored::read(&FRESH, world)?.interrupted().hand_over(&FRESH, world).await?;
    assert_eq!(runner.resets().await?, 0);
    assert_eq!(world.runner_ids(), [runner.id().await?]);
    Ok(())
}

#[tokio::test]
async fn a_stuck_create_that_may_have_made_a_runner_names_it_and_makes_no_second() -> Result<()> {
    let world = &world().await?;
    let (stored, theirs) = Stored::read(&FRESH, world)?.with_runner(&FRESH, world)?;
    let runner = stored.interrupted().hand_over(&FRESH, world).await?;
    runner.condition("Synced", "False", &format!("could be its result: {}.", theirs.id)).await?;
    assert_eq!(world.gitlab_writes(), [""; 0]);

    // The first token was never stored, so docs/migrating.md asks for a new one in the same edit.
    let fix = json!({EXTERNAL_NAME: theirs.id.to_string(), PENDING: null, "longeron.dev/rotate-requested-at": "1"});
    runner.patch(json!({"metadata": {"annotations": fix}})).await?;
    assert_eq!(runner.resets().await?, 1);
    assert_eq!(world.runner_ids(), [theirs.id]);
    Ok(())
}
