use std::time::Duration;

use chrono::Utc;
use gitlab_config::GitLab;
use longeron::{Connect, ErrorClass};
use sim_gitlab::{ADMIN_TOKEN, Fault, Scope, Sim};

use crate::support::*;

#[tokio::test]
async fn a_429_pauses_that_credential_in_every_config_and_no_other() {
    let (sim, gitlab) = (Sim::start().await.unwrap(), GitLab::default());
    sim.inject(Fault::on("*", "*").times(1).reply(429, "Retry later").header("retry-after", 600));
    let first = failed_create(&connect_with(&gitlab, &sim.url(), "", ADMIN_TOKEN).await).await;
    let ErrorClass::Throttled(until) = ErrorClass::of(&first) else { panic!("{first}") };
    assert!((540..=600).contains(&(until - Utc::now()).num_seconds()));

    let same = connect_with(&gitlab, &(sim.url() + "/api/v4/"), "", ADMIN_TOKEN).await;
    assert_eq!(ErrorClass::of(&failed_create(&same).await), ErrorClass::Throttled(until));
    assert_eq!(sim.requests().len(), 1);
    connect_with(&gitlab, &sim.url(), "", &maintainer(&sim, &[Scope::Api])).await.check().await.unwrap();
}

#[tokio::test]
async fn a_good_credential_stays_good_while_it_is_throttled() {
    let ((sim, client), gitlab) = (start().await, GitLab::default());
    sim.set_rate_limit_per(1, Duration::from_secs(600));
    for _ in 0..2 {
        gitlab.check(&client).await.unwrap();
    }
    assert_eq!(sim.requests().len(), 1);
}

#[tokio::test]
async fn a_stated_limit_is_kept_without_provoking_a_429() {
    let (sim, client) = start().await;
    sim.set_rate_limit_per(3, Duration::from_secs(600));
    for _ in 0..3 {
        client.check().await.unwrap();
    }
    assert!(matches!(client.check().await.unwrap_err().class(), ErrorClass::Throttled(_)));
    assert_eq!(sim.requests().len(), 3);
}
