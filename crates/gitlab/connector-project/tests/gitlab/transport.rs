use std::time::Duration;

use connector_project::ProjectRunners;
use gitlab_client::{Clients, Credential, Options, Server, TokenKind};
use gitlab_config::GitLab;
use longeron::{
    Connect, Connector, ErrorClass,
    prometheus_client::{encoding::text::encode, registry::Registry},
};
use serde_json::json;
use sim_gitlab::{ADMIN_ID, ADMIN_TOKEN, Config, Fault, Owner, PROJECT_ID, Scope, Sim};

use crate::support::*;

#[tokio::test]
async fn a_failed_create_is_sent_once_and_classed_by_what_may_have_happened() {
    let (sim, client) = start().await;
    let post = || Fault::on("POST", "*").times(1);
    for (fault, class) in [
        (post().reply(400, json!({"message": format!("400 Bad request - {ADMIN_TOKEN}")})), ErrorClass::Rejected),
        (post().reply(401, json!({"message": "401 Unauthorized"})), ErrorClass::Rejected),
        (post().reply(404, "<p>glrt-leak</p>"), ErrorClass::Rejected),
        (post().commit_then_reply(502, "glrt-leak"), ErrorClass::Unknown),
        (post().commit_then_drop(), ErrorClass::Unknown),
        (post().commit_then_reply(201, json!({"id": "glrt-leak", "token": "glrt-leak"})), ErrorClass::Unknown),
        (post().commit_then_reply(201, json!({"id": 1, "token": ""})), ErrorClass::Unknown),
        (post().commit_then_reply(200, "<p>glrt-leak</p>"), ErrorClass::Unknown),
    ] {
        sim.inject(fault);
        let error = failed_create(&client).await;
        let text = format!("{error:?}");
        assert_eq!((ErrorClass::of(&error), take_requests(&sim).len()), (class, 1), "{text}");
        assert!(!text.contains("glrt-") && !text.contains(ADMIN_TOKEN), "{text}");
    }
}

#[tokio::test]
async fn a_connection_never_made_is_rejected_and_a_timeout_is_unknown() {
    let sim = Sim::start().await.unwrap();
    // The simulator speaks no TLS here, so the handshake fails.
    let client = connect_with(&GitLab::default(), &sim.url().replace("http:", "https:"), "", ADMIN_TOKEN).await;
    assert_eq!(ErrorClass::of(&failed_create(&client).await), ErrorClass::Rejected);

    let mut options = Options::default();
    options.timeout = Duration::from_secs(1);
    let credential = Credential::new(TokenKind::Personal, ADMIN_TOKEN).unwrap();
    let client = Clients::default().connect(Server::parse(&sim.url()).unwrap(), credential, &options).unwrap();
    sim.inject(Fault::on("POST", "*").commit_then_hang());
    assert_eq!(ErrorClass::of(&failed_create(&client).await), ErrorClass::Unknown);
}

#[tokio::test]
async fn nothing_but_gitlabs_own_word_means_gone() {
    let ((sim, client), connector) = (start().await, ProjectRunners::default());
    let object = named(sim.add_runner(Some(Owner::Project(PROJECT_ID))).id);
    for (status, body) in [
        (404, "<h1>404</h1>"),
        (404, r#"{"message":"404 Not Found"}"#),
        (404, r#"{"error":"404 Not Found"}"#),
        (200, "<h1>Sign in</h1>"),
        (403, "{}"),
        (503, ""),
    ] {
        sim.inject(Fault::on("*", "*").times(2).reply(status, body));
        assert!(connector.observe(&client, &object).await.is_err(), "{body}");
        assert!(connector.delete(&client, &object).await.is_err(), "{body}");
    }
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let ((sim, client), elsewhere) = (start().await, Sim::start().await.unwrap());
    let target = format!("{}/api/v4/user/runners", elsewhere.url());
    sim.inject(Fault::on("*", "*").reply(307, "").header("location", target));
    assert!(failed_create(&client).await.to_string().contains("baseURL"));
    assert!(elsewhere.requests().is_empty());
}

#[tokio::test]
async fn a_huge_reply_is_cut_off() {
    let (sim, client) = start().await;
    sim.inject(Fault::on("*", "*").reply(201, " ".repeat(9 << 20)));
    let error = failed_create(&client).await;
    assert_eq!(ErrorClass::of(&error), ErrorClass::Unknown);
    assert!(error.to_string().contains("larger than"), "{error}");
}

#[tokio::test]
async fn a_sub_path_and_an_untidy_token_work_with_both_methods() {
    let sim = Sim::start_with(Config { sub_path: "/git".into(), ..Config::default() }).await.unwrap();
    let (gitlab, oauth) = (GitLab::default(), sim.add_oauth_token(ADMIN_ID, &[Scope::Api]));
    for (suffix, method, token) in [("/", "PersonalAccessToken", ADMIN_TOKEN), ("/api/v4", "OAuthToken", &oauth)] {
        let client = connect_with(&gitlab, &(sim.url() + suffix), method, &format!("\u{feff} {token}\r\n")).await;
        assert_eq!(gitlab.server(&client), sim.url());
        gitlab.check(&client).await.unwrap();
        let object = establish(&ProjectRunners::default(), &client, json!({"projectId": PROJECT_ID})).await;
        assert_eq!(observe(&client, &object).await.token_is_current, Some(true));
    }
    assert!(gitlab.check(&connect(&sim, "wrong").await).await.unwrap_err().to_string().contains("401"));
}

#[tokio::test]
async fn requests_are_counted_by_route() {
    let (sim, gitlab, mut registry) = (Sim::start().await.unwrap(), GitLab::default(), Registry::default());
    gitlab.register_metrics(&mut registry);
    let client = connect_with(&gitlab, &sim.url(), "", ADMIN_TOKEN).await;
    for id in [7, 8] {
        client.runner(id).await.unwrap();
    }
    let mut text = String::new();
    encode(&mut text, &registry).unwrap();
    assert!(
        text.contains(r#"longeron_gitlab_requests_total{method="GET",route="/runners/:id",code="404"} 2"#),
        "{text}"
    );
}
