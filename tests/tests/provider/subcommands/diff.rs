//! `diff`, case by case.

use anyhow::Result;
use longeron_testkit::Finished;
use longeron_tests::{MASKED_VALUE, World};
use serde_json::{Value, from_value, json};
use sim_gitlab::{GROUP_ID, Owner, PROJECT_ID};

use super::{assert_says, objects, run, verbs, yaml};

const JSON: &str = "diff -f - -o json";

fn secret(name: &str, value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"value": value}})
}

#[tokio::test]
async fn references_among_the_manifests_are_followed_and_nothing_is_written() -> Result<()> {
    let (world, _) = World::for_teams("18.3").await?;
    let (from_secret, in_team) = (json!({"name": "key", "key": "value"}), json!({"matchLabels": {"team": "a"}}));
    let all = [
        world.managed(
            "Variable.projects",
            "key",
            json!({"projectIdRef": {"name": "api"}, "key": "K", "valueSecretRef": from_secret}),
        ),
        world.managed("Project.projects", "api", json!({"namespaceIdSelector": in_team})),
        world
            .managed("Group.groups", "team", json!({"path": "team", "parentId": GROUP_ID}))
            .with(json!({"metadata": {"labels": {"team": "a"}}})),
    ];
    let others = [secret("key", MASKED_VALUE), json!({"apiVersion": "apps/v1", "kind": "Deployment"})];
    let input = yaml(all.iter().map(|it| &it.manifest).chain(&others));
    let diff = run(&world, "diff -f -", &input).await?;
    let texts = [
        "projectId: (known after create)",
        "namespaceId: (known after create)",
        "1 Deployment.apps, 1 Secret",
        "3 to create.",
    ];
    assert_says(&diff, 1, &texts);
    assert!(!diff.stdout.contains(MASKED_VALUE) && !diff.stdout.contains('\u{1b}'), "{diff:?}");
    assert_says(&run(&world, "diff -f - -o markdown", &input).await?, 1, &["**3 to create.**", "```diff\n+ create"]);

    let alone = run(&world, "diff -f -", &yaml([&all[0].manifest])).await?;
    assert_says(&alone, 2, &["Project api does not exist"]);
    assert!(world.gitlab_writes().is_empty() && all[2].find().await?.is_none());
    Ok(())
}

#[tokio::test]
async fn a_settled_team_has_no_diff_and_its_deletion_is_told_apart() -> Result<()> {
    let (world, _) = World::for_teams("18.3").await?;
    world.set_credential(sim_gitlab::ADMIN_TOKEN).await?;
    let team = world.apply_team(true, "settled").await?;
    for object in &team {
        object.ready().await?;
        object.reconcile().await?;
    }
    let (input, writes) = (yaml(team.iter().map(|it| &it.manifest)), world.gitlab_writes());
    for (arguments, input) in [("diff -f -", &*input), ("diff", ""), ("diff --provider-namespace=elsewhere", "")] {
        assert_says(&run(&world, arguments, input).await?, 0, &["No changes in 11 managed resources."]);
    }
    let changed =
        run(&world, "diff -f -", &format!("{input}{}", yaml([&secret("settled-value", "another-value")]))).await?;
    assert_says(&changed, 1, &["value: (changed, not shown)", "2 to update, 9 unchanged."]);
    assert!(!changed.stdout.contains("another-value") && !changed.stdout.contains(MASKED_VALUE));

    let alone = run(&world, "diff -f -", &secret("settled-value", "another-value").to_string()).await?;
    assert_says(&alone, 1, &["\n2 to update."]);

    for kept in [&team[5], &team[6]] {
        kept.patch(json!({"spec": {"managementPolicies": ["Observe"]}})).await?;
    }
    let deletion = run(&world, "diff --delete -f -", &input).await?;
    assert_says(&deletion, 1, &["10 to delete, 1 to orphan.", "it is inside the Project", "orphan  Variable.instance"]);
    world.gitlab.add_project("acme/settled/by-hand");
    let held = run(&world, "diff --delete -f -", &input).await?;
    assert_says(&held, 1, &["still holds acme/settled/by-hand:", "1 waiting"]);
    assert_eq!(world.gitlab_writes(), writes);
    Ok(())
}

#[tokio::test]
async fn the_same_id_on_another_server_is_no_conflict_without_the_seal_key() -> Result<()> {
    let ((world, _), (other, _)) = (World::for_teams("18.3").await?, World::for_teams("18.3").await?);
    let (unchecked, parameters) =
        ("diff --provider-namespace=elsewhere", json!({"groupId": GROUP_ID, "key": "K", "value": "v"}));
    for world in [&world, &other] {
        world.managed("Variable.groups", "first", parameters.clone()).create().await?;
    }
    for world in [&world, &other] {
        assert_says(&run(world, unchecked, "").await?, 0, &["No changes in 1 managed resource"]);
    }
    let import = json!({"metadata": {"annotations": {"crossplane.io/external-name": format!("group/{GROUP_ID}/K/*")}}});
    let second = world.managed("Variable.groups", "second", parameters).with(import).manifest.to_string();
    assert_says(&run(&world, &format!("{unchecked} -f -"), &second).await?, 2, &["already managed by", "first"]);
    Ok(())
}

#[tokio::test]
async fn a_refusal_says_why() -> Result<()> {
    let world = World::new().await?;
    let owner = world.runner("owner").create().await?;
    let mut shared = world.cluster_config();
    shared["spec"]["access"] = json!([{"namespaces": [world.namespace], "paths": ["other/**"]}]);
    world.apply(&shared).await?;
    let cases = [
        (world.runner("typo").with_parameters(json!({"tagLst": []})), "unknown field"),
        (world.runner("lost").with_parameters(json!({"projectId": null, "projectPath": "acme/lost"})), "acme/lost"),
        (world.runner("thief").importing(owner.id().await?), "already managed by"),
        (world.runner("bare").with(json!({"spec": {"writeConnectionSecretToRef": null}})), "shown only once"),
        (
            world.runner("out").with(json!({"spec": {"providerConfigRef": {"kind": "ClusterProviderConfig"}}})),
            "spec.access",
        ),
    ];
    let diff = run(&world, JSON, &yaml(cases.iter().map(|(it, _)| &it.manifest))).await?;
    for (object, (_, why)) in objects(&diff)?.iter().zip(&cases) {
        let action = &object["actions"][0];
        assert!(action["action"] == "refused" && action["reason"].to_string().contains(why), "{object}");
    }
    assert_eq!((diff.code, objects(&diff)?.len()), (2, cases.len()));

    let id = world.gitlab.add_runner(Some(Owner::Project(PROJECT_ID))).id;
    let twins = [world.runner("a").importing(id), world.runner("b").importing(id)];
    let mut found = verbs(&run(&world, JSON, &yaml(twins.iter().map(|it| &it.manifest))).await?)?;
    found.sort();
    assert_eq!(found, ["import", "refused"]);
    Ok(())
}

#[tokio::test]
async fn a_field_that_an_apply_would_remove_counts_as_removed() -> Result<()> {
    let world = World::new().await?;
    let edited = || world.runner("r").with_parameters(json!({"description": "new"}));
    let observing =
        edited().allowing(&["Observe"]).importing(world.gitlab.add_runner(Some(Owner::Project(PROJECT_ID))).id);
    for flag in ["--server-side=false", "--server-side"] {
        let mut kubectl = world.cluster.kubectl();
        kubectl.args(["apply", flag, "-f", "-"]);
        assert_says(&Finished::run(kubectl, &observing.manifest.to_string()).await?, 0, &[]);
        observing.condition("Synced", "True", "").await?;
        assert_says(&run(&world, "diff", "").await?, 0, &["the provider would leave it so", "-> \"new\""]);
        let mut managing = observing.manifest.clone();
        json_patch::merge(&mut managing, &json!({"spec": {"managementPolicies": null}}));
        assert_eq!(verbs(&run(&world, JSON, &managing.to_string()).await?)?, ["import update"], "{flag}");
        observing.delete().await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_config_among_the_manifests_gets_no_stored_credential_unless_it_is_trusted() -> Result<()> {
    let (world, elsewhere) = (World::new().await?, sim_gitlab::Sim::start().await?);
    let runner = world.runner("r").importing(elsewhere.add_runner(Some(Owner::Project(PROJECT_ID))).id);
    let mut config = world.config(true);
    config["spec"]["baseURL"] = json!(elsewhere.url());
    let input = yaml([&config, &runner.manifest]);
    assert_says(&run(&world, "diff -f -", &input).await?, 2, &["--trust-configs"]);
    assert!(elsewhere.requests().is_empty());
    assert_says(&run(&world, "diff -f - --trust-configs", &input).await?, 1, &["1 to import."]);

    // All of it may be new, the namespace too.
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": world.namespace}});
    let mut credential = secret(&world.namespace, "");
    (credential["stringData"]["token"], credential["metadata"]["namespace"]) =
        (json!(sim_gitlab::ADMIN_TOKEN), json!(world.namespace));
    let input = format!("{input}{}", yaml([&namespace, &credential])).replace(&world.namespace, "not-made-yet");
    assert_says(&run(&world, "diff -f -", &input).await?, 1, &["1 to import."]);
    Ok(())
}

#[tokio::test]
async fn a_tenant_is_told_each_right_that_it_lacks() -> Result<()> {
    let world = World::new().await?;
    let (mut rules, name) = (Vec::new(), format!("{}-ci", world.namespace));
    let mut runner = world.runner("r").manifest;
    let (mut config, mut credential) = (world.config(true), secret(&world.namespace, ""));
    credential["stringData"]["token"] = json!(sim_gitlab::ADMIN_TOKEN);
    config["spec"]["credentials"]["secretRef"]["namespace"] = json!(name);
    world.cluster.identity(&name, &[], &[]).await?;
    for object in [&mut runner, &mut config, &mut credential] {
        object["metadata"]["namespace"] = json!(name);
    }
    world.cluster.apply(&yaml([&config, &credential])).await?;
    let diff = async |rules: &[Value]| {
        let identity = world.cluster.identity(&name, &[], &from_value::<Vec<_>>(json!(rules))?).await?;
        let mut command = world.provider.command(&[])?;
        command.args(["diff", "-f", "-"]).env("KUBECONFIG", identity.kubeconfig());
        Finished::run(command, &runner.to_string()).await
    };
    for (group, resource, verb) in [
        ("projects.gitlab.m.crossplane.io", "runners", "list"),
        ("projects.gitlab.m.crossplane.io", "runners", "create"),
        ("gitlab.m.crossplane.io", "providerconfigs", "get"),
        ("", "secrets", "get"),
    ] {
        assert_says(&diff(&rules).await?, 2, &[&format!("cannot {verb} resource \"{resource}\"")]);
        rules.push(json!({"apiGroups": [group], "resources": [resource], "verbs": [verb]}));
    }
    assert_says(&diff(&rules).await?, 1, &["1 to create.", "An object that you may not list"]);
    world.cluster.delete(&yaml([&config])).await
}

#[tokio::test]
async fn what_gitlab_would_refuse_or_ignore_is_foreseen() -> Result<()> {
    let (world, _) = World::for_teams("18.3").await?;
    let other = world.gitlab.add_project("acme/other");
    let scoped = json!({"groupId": GROUP_ID, "key": "K", "environmentScope": "prod"});
    let cases = [
        (world.managed("Project.projects", "app", json!({"namespaceId": GROUP_ID})), "has the path acme/app"),
        (
            world.managed("Project.projects", "b", json!({"namespaceId": GROUP_ID, "path": "app"})).importing(other),
            "has the path",
        ),
        (world.managed("Project.projects", "c", json!({"namespaceId": 999})), "does not show group 999"),
        (
            world.managed("DeployToken.projects", "d", json!({"projectId": 999, "scopes": ["read_registry"]})),
            "project 999",
        ),
        (world.managed("Variable.groups", "e", scoped), "needs GitLab Premium"),
        (
            world.managed("Member.groups", "f", json!({"groupId": GROUP_ID, "userName": "nobody", "accessLevel": 30})),
            "has no user",
        ),
        (
            world.managed("Project.projects", "g", json!({"buildCoverageRegex": "x"})).importing(PROJECT_ID),
            "no longer a setting",
        ),
    ];
    let found = objects(&run(&world, JSON, &yaml(cases.iter().map(|(it, _)| &it.manifest))).await?)?;
    assert_eq!(found.len(), cases.len());
    for (object, (_, why)) in found.iter().zip(&cases) {
        assert!(object.to_string().contains(why), "{object}");
    }
    let misspelt = cases[4].0.manifest.to_string().replace("Variable", "Varible");
    assert_says(&run(&world, JSON, &misspelt).await?, 2, &["no kind Varible"]);
    Ok(())
}

#[tokio::test]
async fn a_refusal_does_not_quote_the_stored_object() -> Result<()> {
    let (world, _) = World::for_teams("18.3").await?;
    world.managed("Project.projects", "app", json!({})).importing(PROJECT_ID).allowing(&["Observe"]).create().await?;
    let variable = world.managed(
        "Variable.projects",
        "v",
        json!({"projectIdRef": {"name": "app"}, "key": "K", "value": MASKED_VALUE}),
    );
    let narrowed = run(&world, "diff -f - --kinds Variable", &variable.manifest.to_string()).await?;
    assert_says(&narrowed, 1, &["projectId: 1"]);
    let mut kubectl = world.cluster.kubectl();
    kubectl.args(["apply", "-f", "-"]);
    assert_says(&Finished::run(kubectl, &variable.manifest.to_string()).await?, 0, &[]);
    let diff = run(&world, "diff -f -", &variable.with_parameters(json!({"maskd": true})).manifest.to_string()).await?;
    assert_says(&diff, 2, &["unknown field \"spec.forProvider.maskd\""]);
    assert!(!diff.stdout.contains(MASKED_VALUE), "{diff:?}");
    Ok(())
}

#[tokio::test]
async fn a_kind_that_is_not_installed_needs_no_right() -> Result<()> {
    let world = World::private().await?;
    let mut command = std::process::Command::new(longeron_tests::provider_binary()?);
    let identity = world.cluster.provider_identity(&world.namespace, &world.provider.crds).await?;
    command.args(["diff", "--api-domain", &world.provider.domain]).env("KUBECONFIG", identity.kubeconfig());
    assert_says(&Finished::run(command, "").await?, 0, &["No changes in 0 managed resources."]);
    Ok(())
}
