//! `check`.

use anyhow::Result;
use chrono::{Days, Utc};
use longeron_testkit::Finished;
use longeron_tests::{Installation, World};
use sim_gitlab::{Config, Owner, PROJECT_ID, Role, Scope};

use super::assert_says;

#[tokio::test]
async fn each_flaw_of_a_set_up_is_named_with_its_remedy() -> Result<()> {
    let world = World::with(Installation::private().await?, Config::default()).await?;
    let provider = &world.provider;
    let check = async || {
        let mut command = provider.command(&[])?;
        let account = provider.username().rsplit(':').next().unwrap_or_default();
        command.args(["check", "--service-account", account]).env("KUBECONFIG", world.cluster.kubeconfig());
        Finished::run(command, "").await
    };
    assert_says(&check().await?, 1, &["These are missing: providerconfigs.gitlab.t", "cannot be used: runners."]);
    provider.install_crds().await?;
    let well = [
        "11 of 11 are installed",
        "has every right",
        "version 18.3",
        "allow every kind",
        "is an administrator",
        "plain HTTP",
    ];
    assert_says(&check().await?, 0, &well);

    let user = world.gitlab.add_user("builder");
    world.gitlab.grant(user, Owner::Project(PROJECT_ID), Role::Maintainer);
    let token = world.gitlab.add_token(user, &[Scope::ReadApi]);
    world.gitlab.set_credential_expiry(&token, Utc::now().date_naive().checked_add_days(Days::new(3)));
    world.set_credential(&token).await?;
    assert_says(
        &check().await?,
        0,
        &["but not all changes: add api", "builder owns no group", "replace it before then"],
    );
    world.set_credential(&world.gitlab.add_token(user, &[Scope::CreateRunner, Scope::ManageRunner])).await?;
    assert_says(&check().await?, 0, &["allow only runners", "GraphQL refuses"]);

    world.gitlab.revoke_token(&token);
    world.set_credential(&token).await?;
    provider.grant_all_but(&provider.crds[..1]).await?;
    let mut older = provider.crds[0].clone();
    let mut schema = serde_json::to_value(&older.spec.versions[0].schema)?;
    json_patch::merge(
        &mut schema["openAPIV3Schema"]["properties"]["status"],
        &serde_json::json!({"properties": {"reported": null}}),
    );
    older.spec.versions[0].schema = serde_json::from_value(schema)?;
    world.cluster.install_crds(&[older]).await?;
    let broken = check().await?;
    assert_says(
        &broken,
        1,
        &["401", "may not get, list, watch, patch runners.projects", "lacks the field status.reported"],
    );
    assert!(!broken.stdout.contains(&token) && world.gitlab_writes().is_empty());
    Ok(())
}
