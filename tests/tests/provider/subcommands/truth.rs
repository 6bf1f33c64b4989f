//! Makes random states and edits, records what `diff` predicts, lets the provider act, and requires the same writes.
//!
//! `LONGERON_SEED` chooses the history, and `LONGERON_ROUNDS` its length.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use fastrand::Rng;
use heck::ToSnakeCase;
use longeron_testkit::Finished;
use longeron_tests::{Installation, Managed, World};
use serde_json::{Value, json};
use sim_gitlab::{Config, GROUP_ID, LoggedRequest, PROJECT_ID};

use super::{objects, yaml};

/// No replica lags here, and no poll may come between a prediction and its writes.
const FLAGS: [&str; 2] = ["--creation-grace=1ms", "--poll=1h"];
const KINDS: [&str; 5] =
    ["Runner.projects", "Variable.projects", "Member.groups", "DeployToken.projects", "Project.projects"];
const OBJECTS: usize = 15;

/// One object that may or may not exist.
struct Slot<'a> {
    number: usize,
    user: u64,
    /// What was last applied.
    object: Option<Managed<'a>>,
}

impl<'a> Slot<'a> {
    fn kind(&self) -> &'static str {
        KINDS[self.number % KINDS.len()]
    }

    fn name(&self) -> String {
        format!("o{}", self.number)
    }

    /// The list that GitLab has such things in.
    fn list(&self) -> String {
        match self.kind() {
            "Runner.projects" => "/runners".into(),
            "Variable.projects" => format!("/projects/{PROJECT_ID}/variables"),
            "Member.groups" => format!("/groups/{GROUP_ID}/members"),
            "DeployToken.projects" => format!("/projects/{PROJECT_ID}/deploy_tokens"),
            _ => "/projects".into(),
        }
    }

    fn path(&self, external_name: &str) -> String {
        match self.kind() {
            "Variable.projects" => format!("{}/{}", self.list(), self.name()),
            "Member.groups" => format!("{}/{}", self.list(), self.user),
            _ => format!("{}/{external_name}", self.list()),
        }
    }

    fn random_settings(&self, rng: &mut Rng) -> Value {
        let (text, flag) = (format!("text {}", rng.u8(..3)), rng.bool());
        match self.kind() {
            "Runner.projects" => json!({"description": text, "paused": flag}),
            "Variable.projects" => json!({"description": text, "protected": flag}),
            "Member.groups" => json!({"accessLevel": if flag { 20 } else { 30 }}),
            "DeployToken.projects" => json!({"scopes": [if flag { "read_registry" } else { "read_repository" }]}),
            _ => json!({"description": text, "lfsEnabled": flag}),
        }
    }

    fn random_manifest(&self, world: &'a World, rng: &mut Rng) -> Managed<'a> {
        let place = match self.kind() {
            "Variable.projects" => json!({"projectId": PROJECT_ID, "key": self.name(), "value": "v"}),
            "Member.groups" => json!({"groupId": GROUP_ID, "userID": self.user}),
            "Project.projects" => json!({"namespaceId": GROUP_ID, "removeFinalizerOnPendingDeletion": true}),
            _ => json!({"projectId": PROJECT_ID}),
        };
        let object = world.managed(self.kind(), &self.name(), place).with_parameters(self.random_settings(rng));
        if self.number == 0 && self.object.is_none() {
            return object.importing(world.gitlab.add_runner(Some(sim_gitlab::Owner::Project(PROJECT_ID))).id);
        }
        match rng.u8(..8) {
            0 => object.allowing(&["Observe", "Create", "Delete"]),
            1 => object.allowing(&["Observe", "Create", "Update"]),
            2 => object.with(
                json!({"metadata": {"annotations": {"longeron.dev/rotate-requested-at": rng.u32(..).to_string()}}}),
            ),
            _ => object,
        }
    }

    /// Changes or removes the resource or its Secret, behind the provider's back.
    async fn disturb(&self, world: &World, rng: &mut Rng) -> Result<()> {
        let Some(object) = &self.object else {
            // An orphan's Secret keeps a new object from its name.
            let is_left = world.cluster.get("v1", "Secret", Some(&world.namespace), &self.name()).await?.is_some();
            return if is_left { world.remove_secret(&self.name()).await } else { Ok(()) };
        };
        let stored = object.get().await?;
        let Some(name) = stored["metadata"]["annotations"]["crossplane.io/external-name"].as_str() else {
            return Ok(());
        };
        let (path, settings) = (self.path(name), self.random_settings(rng));
        let body = settings.as_object().into_iter().flatten().map(|(key, value)| (key.to_snake_case(), value.clone()));
        match rng.u8(..4) {
            _ if world.gitlab.call("GET", &path, Value::Null).is_err() => {}
            0 if self.kind() != "Project.projects" => _ = world.gitlab.call("DELETE", &path, Value::Null)?,
            1 if object.secret().await?.is_some() => world.remove_secret(&self.name()).await?,
            _ if self.kind() != "DeployToken.projects" => _ = world.gitlab.call("PUT", &path, body.collect())?,
            _ => {}
        }
        Ok(())
    }

    /// The requests that a predicted action stands for.
    fn writes(&self, action: &Value, external_name: &str) -> Option<String> {
        let is_runner = self.kind() == "Runner.projects";
        let revoked =
            action["reason"].as_str().and_then(|it| it.strip_prefix("the token ")?.split_once(", which a successor"));
        Some(match action["action"].as_str()? {
            "rotate" if is_runner => format!("POST {}/reset_authentication_token", self.path(external_name)),
            "create" | "replace" if is_runner => "POST /user/runners".into(),
            "create" | "replace" | "rotate" => format!("POST {}", self.list()),
            "update" => format!("PUT {}", self.path(external_name)),
            "delete" => format!("DELETE {}", self.path(revoked.map_or(external_name, |(id, _)| id))),
            _ => return None,
        })
    }
}

fn setting(variable: &str, default: u64) -> Result<u64> {
    std::env::var(variable)
        .map_or(Ok(default), |text| text.parse().with_context(|| format!("{variable} is not a number")))
}

async fn predict(world: &World, flag: Option<&str>, manifests: Vec<&Value>) -> Result<Vec<Value>> {
    if manifests.is_empty() {
        return Ok(Vec::new());
    }
    let mut command = world.provider.command(&FLAGS)?;
    command.args(["diff", "-f", "-", "-o", "json"]).args(flag);
    objects(&Finished::run(command, &yaml(manifests)).await?)
}

#[tokio::test]
async fn the_provider_makes_the_writes_that_diff_predicted() -> Result<()> {
    let (seed, rounds) = (setting("LONGERON_SEED", 1)?, setting("LONGERON_ROUNDS", 10)?);
    let provider = Installation::with_every_kind("truth.test".into()).await?;
    let is_used = |crd: &&_| {
        let name = kube::ResourceExt::name_any(*crd);
        let is_kind =
            |kind: &&str| name.starts_with(&format!("{}.gitlab.m.", kind.to_lowercase().replacen('.', "s.", 1)));
        name.contains("providerconfig") || KINDS.iter().any(is_kind)
    };
    provider.cluster.install_crds(&provider.crds.iter().filter(is_used).cloned().collect::<Vec<_>>()).await?;
    let (world, mut rng) = (World::with(provider, Config::default()).await?, Rng::with_seed(seed));
    let new_slot = |number| Slot { number, user: world.gitlab.add_user(format!("u{number}")), object: None };
    let (mut slots, mut seen): (Vec<_>, _) = ((0..OBJECTS).map(new_slot).collect(), BTreeSet::new());

    for round in 0..rounds {
        let mut deleted = Vec::new();
        for slot in &mut slots {
            if rng.bool() {
                slot.disturb(&world, &mut rng).await?;
            }
            match rng.u8(..8) {
                0 => deleted.extend(slot.object.take()),
                1..=4 => slot.object = Some(slot.random_manifest(&world, &mut rng)),
                _ => {}
            }
        }
        world.gitlab.clear_requests();
        let kept: Vec<_> = slots.iter().filter_map(|slot| slot.object.as_ref()).collect();
        let mut predicted = predict(&world, None, kept.iter().map(|it| &it.manifest).collect()).await?;
        predicted.extend(predict(&world, Some("--delete"), deleted.iter().map(|it| &it.manifest).collect()).await?);
        let context = format!("LONGERON_SEED={seed}, round {round}: {:#}", json!(predicted));
        assert!(world.gitlab_writes().is_empty(), "{context}");

        let (mut expected, mut values, mut created) = (Vec::new(), Vec::new(), Vec::new());
        for object in &predicted {
            let slot = slots.iter().find(|slot| object["name"] == slot.name()).context("an unknown object")?;
            let name = object["externalName"].as_str().unwrap_or_default();
            for action in object["actions"].as_array().context("no actions")? {
                let verb = action["action"].as_str().context("no verb")?;
                seen.insert(verb.to_owned());
                expected.extend(slot.writes(action, name));
                created.extend(matches!(verb, "create" | "replace").then_some(slot));
                for field in action["fields"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .filter(|it| verb == "update" && it["field"] != "value")
                {
                    let key = field["field"].as_str().context("no field")?.to_snake_case();
                    let old = world.gitlab.call("GET", &slot.path(name), Value::Null)?[&key].take();
                    assert!(old == field["old"] || (old.is_null() && field["old"] == ""), "{key} is {old}. {context}");
                    values.push((slot.path(name), key, &field["new"]));
                }
            }
        }

        for object in &kept {
            world.apply(&object.manifest).await?;
        }
        for object in &deleted {
            object.remove().await?;
        }
        let process = world.provider.start(&FLAGS)?;
        for object in &deleted {
            object.gone().await?;
        }
        for _ in 0..2 {
            futures::future::try_join_all(kept.iter().map(|object| object.reconcile())).await?;
        }
        process.terminate().await?;

        // A request that GitLab refuses writes nothing, and is predicted as a refusal.
        let is_write = |it: &LoggedRequest| it.method != "GET" && it.status < 300 && !it.path.contains("graphql");
        let writes = world.gitlab.requests().into_iter().filter(is_write);
        let mut actual: Vec<_> = writes.map(|it| format!("{} {}", it.method, it.path.replace("/api/v4", ""))).collect();
        // A create includes the one request that removes its marker.
        for slot in created {
            let stored = slot.object.as_ref().context("no object")?.get().await?;
            let name = stored["metadata"]["annotations"]["crossplane.io/external-name"].as_str().unwrap_or_default();
            let unmark = actual.iter().position(|write| *write == format!("PUT {}", slot.path(name)));
            unmark.into_iter().for_each(|position| _ = actual.remove(position));
        }
        actual.sort();
        expected.sort();
        assert_eq!(actual, expected, "{context}");
        for (path, key, new) in values {
            assert_eq!(&world.gitlab.call("GET", &path, Value::Null)?[&key], new, "{context}");
        }
    }
    let wanted = ["create", "delete", "import", "nothing", "orphan", "refused", "replace", "rotate", "update"];
    assert!(seed != 1 || rounds < 10 || wanted.iter().all(|verb| seen.contains(*verb)), "only {seen:?} were predicted");
    Ok(())
}
