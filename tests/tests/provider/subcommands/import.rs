//! `import`, and the round trip through an apply.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use longeron_testkit::eventually;
use longeron_tests::World;
use serde_json::{Value, json};
use sim_gitlab::{GROUP_ID, Owner, PROJECT_ID};

use super::{assert_says, run, verbs};

const VALUE: &str = "never-printed-1";
/// Of the objects that `fill` leads to, with the group `acme`, its project `app`, and its two Owners.
const OBJECTS: usize = 22;

/// Makes something of every kind by hand.
fn fill(world: &World) -> Result<()> {
    let gitlab = &world.gitlab;
    gitlab.set_licensed(true);
    let (group, project) = (gitlab.add_group("acme/Pay_ments"), gitlab.add_project("acme/Pay_ments/api"));
    let user = gitlab.add_user("Alice");
    let settings = json!({"description": "yes\n---\n# 日本語", "topics": ["1", "no"], "merge_method": "ff", "emails_enabled": false});
    gitlab.call("PUT", &format!("/projects/{project}"), settings)?;
    gitlab.call("POST", &format!("/projects/{project}/push_rule"), json!({"max_file_size": 5}))?;
    gitlab.call("POST", &format!("/groups/{GROUP_ID}/share"), json!({"group_id": group, "group_access": 30}))?;
    for owner in [format!("/groups/{group}"), format!("/projects/{project}")] {
        let post = |list: &str, body| gitlab.call("POST", &format!("{owner}/{list}"), body);
        post("members", json!({"user_id": user, "access_level": 30, "expires_at": "2999-01-31"}))?;
        post("variables", json!({"key": "A_KEY", "value": VALUE}))?;
        post("variables", json!({"key": "A_KEY", "value": VALUE, "environment_scope": "review/*", "masked": true}))?;
        post("access_tokens", json!({"name": "bot", "scopes": ["read_api"], "access_level": 20}))?;
        post("deploy_tokens", json!({"name": "gitlab-deploy-token", "scopes": ["read_registry"]}))?;
    }
    gitlab.call(
        "POST",
        &format!("/projects/{PROJECT_ID}/variables"),
        json!({"key": "H", "value": VALUE, "masked_and_hidden": true}),
    )?;
    gitlab.call("POST", "/admin/ci/variables", json!({"key": "I", "value": VALUE}))?;
    for owner in [None, Some(Owner::Group(GROUP_ID)), Some(Owner::Group(group)), Some(Owner::Project(project))] {
        gitlab.edit_runner(gitlab.add_runner(owner).id, |runner| runner.tags = vec!["b".into(), "a".into()]);
    }
    Ok(())
}

async fn round_trip(profile: &str, flags: &str) -> Result<()> {
    let (world, _) = World::for_teams(profile).await?;
    world.set_credential(sim_gitlab::ADMIN_TOKEN).await?;
    fill(&world)?;
    let arguments = format!("import --group acme --instance --provider-config {}{flags}", world.namespace);
    let import = run(&world, &arguments, "").await?;
    assert_says(
        &import,
        0,
        &[
            &format!("Printed {OBJECTS} manifests"),
            "[5/5]",
            "namespaceIdRef",
            "name: acme-pay-ments-api\n",
            "maxFileSize: 5",
        ],
    );
    assert!(
        !import.stdout.contains(VALUE) && !import.stderr.contains(VALUE) && !import.stdout.contains("buildTimeout")
    );
    assert_eq!(run(&world, &arguments, "").await?.stdout, import.stdout);

    let manifests: Vec<Value> = serde_saphyr::from_multiple(&import.stdout)?;
    let mut secrets = std::collections::BTreeMap::<_, Value>::new();
    for selector in manifests.iter().map(|it| &it["spec"]["forProvider"]["valueSecretRef"]).filter(|it| it.is_object())
    {
        let [name, key] = ["name", "key"].map(|field| selector[field].as_str().unwrap_or_default());
        assert_says(&import, 0, &[&format!("/{name}\n"), &format!("    {key}: the value of Variable")]);
        secrets.entry(name).or_default()[key] = json!(VALUE);
    }
    for (name, data) in secrets {
        let metadata = json!({"name": name, "namespace": world.namespace});
        world.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data})).await?;
    }
    let before = run(&world, "diff -f - -o json", &import.stdout).await?;
    assert_eq!(verbs(&before)?, ["import"; OBJECTS], "{}", before.stdout);

    world.cluster.apply(&import.stdout).await?;
    for manifest in &manifests {
        world.condition(manifest, "Ready", "True", "").await?;
        let object = world.condition(manifest, "Synced", "True", "").await?;
        let policies = object["spec"]["managementPolicies"][0].as_str().context("no policies")?;
        assert_eq!(policies, if flags.contains("--manage") { "*" } else { "Observe" });
    }
    eventually("the diff is empty", async || {
        let diff = run(&world, "diff -f -", &import.stdout).await?;
        ensure!(diff.stdout == format!("No changes in {OBJECTS} managed resources.\n"), "{diff:?}");
        Ok(())
    })
    .await?;
    assert_eq!(world.gitlab_writes(), [""; 0]);

    world.gitlab.call("POST", &format!("/projects/{PROJECT_ID}/variables"), json!({"key": "NEW", "value": VALUE}))?;
    let again = run(&world, &arguments, "").await?;
    assert_says(
        &again,
        0,
        &[&format!("Printed 1 manifests. Skipped {OBJECTS}"), "projectIdRef:\n      name: acme-app\n"],
    );
    Ok(())
}

#[tokio::test]
async fn applying_what_only_observes_changes_nothing() -> Result<()> {
    round_trip("17.1", "").await
}

#[tokio::test]
async fn applying_what_manages_changes_nothing() -> Result<()> {
    round_trip("18.3", " --manage").await
}

#[tokio::test]
async fn applying_cluster_scoped_objects_changes_nothing() -> Result<()> {
    round_trip("newest,sub-path", " --manage --cluster-scoped").await
}

#[tokio::test]
async fn a_long_list_is_paged_within_the_rate_limit_and_a_gap_is_an_error() -> Result<()> {
    let (world, _) = World::for_teams("18.3").await?;
    for number in 0..250 {
        world.gitlab.call(
            "POST",
            &format!("/projects/{PROJECT_ID}/variables"),
            json!({"key": format!("K{number}"), "value": "x"}),
        )?;
    }
    world.gitlab.set_rate_limit_per(3, Duration::from_secs(1));
    let arguments = format!("import --provider-config {} --project", world.namespace);
    assert_says(
        &run(&world, &format!("{arguments} acme/app --kinds Variable"), "").await?,
        0,
        &["Printed 250 manifests"],
    );
    world.gitlab.set_rate_limit(None);
    assert_says(&run(&world, &format!("{arguments} acme/typo"), "").await?, 2, &["cannot read --project acme/typo"]);
    let mut shared = world.cluster_config();
    shared["metadata"]["name"] = json!(format!("{}-shared", world.namespace));
    world.apply(&shared).await?;
    let arguments_for_shared = arguments.replace(" --project", "-shared --project acme/app");
    assert_says(&run(&world, &arguments_for_shared, "").await?, 0, &["would be refused", "allowImport"]);
    let partial = run(&world, &format!("{arguments} acme/app --instance"), "").await?;
    assert_says(&partial, 2, &["Cannot list variable.instance", "kind: Project"]);
    Ok(())
}
