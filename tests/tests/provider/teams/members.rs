//! Only a membership that an object created is its to remove.

use anyhow::Result;
use longeron_tests::World;
use serde_json::{Value, json};
use sim_gitlab::{GROUP_ID, Owner, PROJECT_ID, Role};

use super::spec;

fn level(world: &World, owner: &str, user: u64) -> Option<u64> {
    world.gitlab.call("GET", &format!("/{owner}/1/members/{user}"), Value::Null).ok()?["access_level"].as_u64()
}

#[tokio::test]
async fn inherited_and_inner_memberships_outlast_the_object() -> Result<()> {
    let (world, _) = World::for_teams("18.3").await?;
    let [alice, bob] = ["alice", "bob"].map(|name| world.gitlab.add_user(name));
    world.gitlab.grant(alice, Owner::Group(GROUP_ID), Role::Developer);
    world.gitlab.grant(bob, Owner::Project(PROJECT_ID), Role::Maintainer);

    let in_project = json!({"projectId": PROJECT_ID, "userName": "@Alice", "accessLevel": 20});
    let raised = world.managed("Member.projects", "alice", in_project).apply().await?;
    raised.condition("Synced", "False", "inherited membership").await?;
    raised.patch(spec(json!({"accessLevel": 40}))).await?;
    raised.ready().await?;
    assert_eq!(level(&world, "projects", alice), Some(40));
    raised.delete().await?;
    assert_eq!([level(&world, "projects", alice), level(&world, "groups", alice)], [None, Some(30)]);

    let in_group = json!({"groupId": GROUP_ID, "userID": bob, "accessLevel": 10});
    world.managed("Member.groups", "bob", in_group).create().await?.delete().await?;
    assert_eq!([level(&world, "projects", bob), level(&world, "groups", bob)], [Some(40), None]);
    Ok(())
}

#[tokio::test]
async fn an_earlier_membership_is_changed_only_after_an_import_and_removed_only_when_asked() -> Result<()> {
    let (world, _) = World::for_teams("18.3").await?;
    let alice = world.gitlab.add_user("alice");
    world.gitlab.grant(alice, Owner::Group(GROUP_ID), Role::Developer);
    let member = || {
        world.managed("Member.groups", "alice", json!({"groupId": GROUP_ID, "userName": "alice", "accessLevel": 40}))
    };
    let refused = member().apply().await?;
    refused.condition("Synced", "False", "set the annotation crossplane.io/external-name to group/1/@alice").await?;
    refused.delete().await?;
    assert_eq!(level(&world, "groups", alice), Some(30));

    let imported = member().importing("group/1/@alice").create().await?;
    imported.delete().await?;
    imported.event("LeftExternalResource", "removeImported").await?;
    assert_eq!(level(&world, "groups", alice), Some(40));

    let removing = member().importing(format!("group/1/{alice}")).with_parameters(json!({"removeImported": true}));
    removing.create().await?.delete().await?;
    assert_eq!(level(&world, "groups", alice), None);
    Ok(())
}

#[tokio::test]
async fn a_mistyped_or_edited_user_is_explained_and_no_membership_is_abandoned() -> Result<()> {
    let (world, _) = World::for_teams("18.3").await?;
    let [alice, bob] = ["alice", "bob"].map(|name| world.gitlab.add_user(name));
    let parameters = json!({"groupId": GROUP_ID, "userName": "alicia", "accessLevel": 30});
    let member = world.managed("Member.groups", "lead", parameters).apply().await?;
    member.condition("Synced", "False", "no user with the name").await?;
    member.patch(spec(json!({"userName": "alice"}))).await?;
    member.ready().await?;
    member.patch(spec(json!({"userName": "bob"}))).await?;
    member.condition("Synced", "False", "cannot pass to another user").await?;
    assert_eq!([alice, bob].map(|user| level(&world, "groups", user)), [Some(30), None]);
    member.delete().await?;
    assert_eq!(level(&world, "groups", alice), None);
    Ok(())
}
