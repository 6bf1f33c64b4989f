//! However a run ends, it removes what it made or says what is left.

use std::time::Duration;

use futures::future::join_all;
use gitlab_contract::{Assumption, Cleanup, Context};
use serde_json::json;
use sim_gitlab::{Fault, Owner};

use crate::support::{World, only, printed};

const CREATE_PROJECT: &str = "/api/v4/projects";
const CREATE_RUNNER: &str = "/api/v4/user/runners";

#[tokio::test]
async fn the_result_of_a_create_whose_reply_was_lost_is_removed() {
    let faults = [CREATE_PROJECT, CREATE_RUNNER].into_iter().flat_map(|path| {
        let create = || Fault::on("POST", path).times(1);
        [
            create().commit_then_drop(),
            create().commit_then_reply(201, "<html>"),
            create().commit_late(Duration::from_millis(20), 504),
            create().reply(502, ""),
        ]
    });
    let runs = faults.map(|fault| async move {
        let mut world = World::new("18.3,replicas=40ms").await;
        // Long enough for the late create to show on a busy machine.
        world.max_lag = Duration::from_secs(1);
        world.sim.inject(fault.clone());
        let report = world.run(&only(&["create-reply"])).await;
        assert_ne!(report.exit_code(), 0, "{fault:?}");
        assert_eq!(report.cleanup, Cleanup::default(), "{fault:?}");
        world.assert_clean();
    });
    join_all(runs).await;
}

#[tokio::test]
async fn a_runner_that_someone_else_put_in_the_project_is_not_deleted() {
    let world = World::new("18.3").await;
    world.sim.inject(Fault::on("POST", CREATE_RUNNER).commit_then_drop());
    let sim = world.sim.clone();
    let intrude = Assumption::new("intruder", "", async move |_: &Context<'_>| {
        let scratch = sim.projects().into_iter().find(|path| path.contains("longeron")).unwrap();
        Ok(Some(sim.add_runner(Some(Owner::Project(sim.add_project(scratch)))).id.to_string()))
    });
    let mut assumptions = vec![intrude];
    assumptions.extend(only(&["create-reply"]));
    let report = world.run(&assumptions).await;
    let intruder: u64 = report.outcomes[0].verdict.clone().unwrap().unwrap().parse().unwrap();
    assert_eq!(world.scratch_runners(), [intruder]);
}

#[tokio::test]
async fn a_panic_fails_its_check_and_the_run_goes_on() {
    let world = World::new("18.3").await;
    let mut assumptions = only(&["create-reply", "details-fields"]);
    assumptions.insert(1, Assumption::new("faulty", "", async |_: &Context<'_>| panic!("on purpose")));
    let report = world.run(&assumptions).await;
    assert_eq!((report.exit_code(), report.errors(), report.outcomes.len()), (2, vec!["faulty"], 3));
    world.assert_clean();
}

#[tokio::test]
async fn a_delete_that_is_stale_or_loses_its_reply_is_repeated() {
    let stale = Fault::on("DELETE", "/api/v4/runners*").times(2).reply(404, json!({"message": "404 Not found"}));
    let lost = |path| Fault::on("DELETE", path).times(1).commit_then_drop();
    for fault in [stale, lost("/api/v4/runners/*"), lost("/api/v4/projects/*")] {
        let world = World::new("18.3").await;
        world.sim.inject(fault);
        let report = world.run(&only(&["create-reply"])).await;
        assert_eq!(report.exit_code(), 0, "{}", printed(&report));
        world.assert_clean();
    }
}

#[tokio::test]
async fn a_runner_that_cannot_be_deleted_is_named_and_keeps_its_project() {
    let world = World::new("18.3").await;
    world.sim.inject(Fault::on("DELETE", "/api/v4/runners*").reply(503, ""));
    let report = world.run(&only(&["create-reply"])).await;
    let (runners, projects, text) = (world.scratch_runners(), world.scratch_projects(), printed(&report));
    assert_eq!((report.exit_code(), runners.len(), projects.len()), (2, 1, 1), "{text}");
    assert!(text.contains(&format!("LEFT IN GITLAB: runner {}\n", runners[0])), "{text}");
    assert!(text.contains(&format!("LEFT IN GITLAB: project {} ", projects[0])) && text.contains("503"), "{text}");
}

#[tokio::test]
async fn a_project_that_gitlab_deletes_only_later_is_named_and_is_no_failure() {
    let world = World::new("18.3").await;
    let delete = || Fault::on("DELETE", "/api/v4/projects/*");
    world.sim.inject(delete().times(1).delay(Duration::ZERO));
    world.sim.inject(delete().reply(400, json!({"message": "not permitted here"})));
    let report = world.run(&only(&["deleted-project"])).await;
    let text = printed(&report);
    assert_eq!((report.exit_code(), report.not_checked()), (0, vec!["deleted-project"]), "{text}");
    assert!(text.contains(&format!("Scheduled for deletion: project {} ", world.scratch_projects()[0])), "{text}");
    assert_eq!(world.scratch_runners(), [0; 0]);
}

#[tokio::test]
async fn no_runner_is_made_ownerless_where_it_could_not_be_removed() {
    let world = World::new("18.3").await;
    world.sim.inject(Fault::on("DELETE", "/api/v4/runners").reply(405, json!({"error": "405 Not Allowed"})));
    let report = world.run(&only(&["deleted-project"])).await;
    assert_eq!((report.exit_code(), report.not_checked()), (0, vec!["deleted-project"]), "{}", printed(&report));
    world.assert_clean();
}
