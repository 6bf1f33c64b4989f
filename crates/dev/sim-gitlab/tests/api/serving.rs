//! Sub-paths, TLS, shutdown, the binary and its control API.

use std::process::Stdio;

use serde_json::json;
use sim_gitlab::{ADMIN_ID, ADMIN_TOKEN, Config, Sim, Tls};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use crate::support::{Api, client, send};

#[tokio::test]
async fn a_sub_path_is_required_but_not_logged() {
    let api = Api::start_with(Config { sub_path: "gitlab/".into(), ..Config::default() }).await;
    assert_eq!(api.get("/user?secret=1").await.status, 200);
    let logged = &api.sim.requests()[0];
    assert_eq!(
        (&*logged.method, &*logged.path, logged.status, logged.user),
        ("GET", "/api/v4/user", 200, Some(ADMIN_ID))
    );

    let root = api.sim.url().strip_suffix("/gitlab").unwrap().to_owned();
    let lost = send(api.http.get(format!("{root}/api/v4/user")).bearer_auth(ADMIN_TOKEN)).await;
    assert_eq!((lost.status, lost.header("content-type")), (404, Some("text/html")));
}

#[tokio::test]
async fn tls_serves_the_given_certificate() {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let tls = Tls { cert_pem: identity.cert.pem(), key_pem: identity.signing_key.serialize_pem() };
    let root = reqwest::Certificate::from_pem(tls.cert_pem.as_bytes()).unwrap();
    let api = Api::start_with(Config { tls: Some(tls), ..Config::default() }).await;
    assert!(api.request("GET", "/user").send().await.is_err());
    let trusting = Api { http: client().tls_certs_only([root]).build().unwrap(), ..api };
    assert_eq!(trusting.get("/user").await.status, 200);
}

#[tokio::test]
async fn the_server_stops_with_its_last_handle() {
    let sim = Sim::start().await.unwrap();
    let clone = sim.clone();
    drop(sim);
    let mut stream = tokio::net::TcpStream::connect(clone.url().trim_start_matches("http://")).await.unwrap();
    stream.write_all(b"GET / HTTP/1.1\r\nhost: sim\r\n\r\n").await.unwrap();
    assert_eq!(stream.read_u8().await.unwrap(), b'H');
    drop(clone);
    let closed =
        tokio::time::timeout(std::time::Duration::from_secs(20), stream.read_to_end(&mut Vec::new())).await.is_ok();
    assert!(closed);
}

#[tokio::test]
async fn the_binary_prints_its_url_and_takes_control_requests() {
    let mut child = tokio::process::Command::new(env!("CARGO_BIN_EXE_sim-gitlab"))
        .args(["--listen=127.0.0.1:0", "--profile=17.1", "--sub-path=/gitlab", "--projects=3", "--latency=1ms"])
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let url = BufReader::new(child.stdout.take().unwrap()).lines().next_line().await.unwrap().unwrap();
    let http = client().build().unwrap();
    let control = |method: &str, path| http.request(method.parse().unwrap(), format!("{url}/-/sim/{path}"));

    assert_eq!(send(control("PUT", "token-lifetime").json(&json!({"seconds": -1}))).await.status, 400);
    assert_eq!(send(control("PUT", "token-lifetime").json(&json!({"seconds": 30}))).await.status, 204);
    let fault = json!({"method": "POST", "path": "*", "effect": "commit_then_reply", "status": 502});
    assert_eq!(send(control("POST", "faults").json(&fault)).await.status, 201);
    let create = http.post(format!("{url}/api/v4/user/runners?runner_type=project_type&project_id=3"));
    assert_eq!(send(create.bearer_auth(ADMIN_TOKEN)).await.status, 502);

    let runner = &send(control("GET", "runners")).await.body[0];
    assert!(runner["token"].is_string() && runner["token_expires_at"].is_string());
    assert_eq!(runner["token"].as_str().unwrap().len(), 25, "the profile gives the token its format");
    assert_eq!(runner["owner"], json!({"project": 3}));
    assert_eq!(send(control("GET", "requests")).await.body.as_array().unwrap().len(), 1);
}
