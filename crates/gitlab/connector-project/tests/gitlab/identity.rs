use sim_gitlab::{GROUP_ID, Owner, PROJECT_ID};

use crate::support::*;

#[tokio::test]
async fn a_name_that_is_no_id_is_misplaced_and_never_sent() {
    let (sim, client) = start().await;
    assert!(observe(&client, &named("../user")).await.misplaced.unwrap().contains("not a runner's ID"));
    assert!(sim.requests().is_empty());
}

#[tokio::test]
async fn another_type_or_owner_is_misplaced_even_when_verified() {
    let (sim, client) = start().await;
    let other = Owner::Project(sim.add_project("acme/other"));
    for (owner, why) in [(None, "instance_type"), (Some(Owner::Group(GROUP_ID)), "group_type"), (Some(other), "move")] {
        let mut object = named(sim.add_runner(owner).id);
        object.is_verified = true;
        assert!(observe(&client, &object).await.misplaced.unwrap().contains(why), "{why}");
    }
}

#[tokio::test]
async fn sharing_a_runner_is_not_owning_it() {
    let (sim, client) = start().await;
    let other = sim.add_project("acme/other");
    let [ours, theirs] = [(PROJECT_ID, other), (other, PROJECT_ID)].map(|(owner, guest)| {
        let id = sim.add_runner(Some(Owner::Project(owner))).id;
        sim.edit_runner(id, |runner| runner.shared_with.push(guest));
        id
    });
    assert_eq!(observe(&client, &named(ours)).await.misplaced, None);
    assert!(observe(&client, &named(theirs)).await.misplaced.unwrap().contains(&format!("belongs to project {other}")));

    sim.set_graphql(false);
    let mut object = named(ours);
    assert!(observe(&client, &object).await.misplaced.unwrap().contains("read_api"));
    object.is_verified = true;
    assert_eq!(observe(&client, &object).await.misplaced, None);
}
