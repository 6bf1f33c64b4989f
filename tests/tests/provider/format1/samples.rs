//! Loads `tests/samples/format1` into a cluster and the simulators, as if it had been recorded ten minutes ago.

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use chrono::{DateTime, NaiveDateTime, TimeDelta, Utc};
use longeron_testkit::Cluster;
use serde_json::{Value, from_value, json};
use sim_gitlab::Owner;
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    task::JoinSet,
};

use crate::platform::items;

const RECORDED_AT: &str = "2026-12-30T07:45:45Z";
/// The first digits of every Unix time in the samples. Markers contain such times.
const UNIX_TIME_PREFIX: &str = "179861";
/// The API server that the bootstrap token was made in.
const API_SERVER: &str = "https://127.0.0.1:35409";
const GITHUB: &str = "http://github.test";

pub(super) struct Samples {
    /// How far the recorded times are moved, so that tokens are as old in every run.
    shift: TimeDelta,
}

/// Serves `gitlab.test` and `github.test` as an HTTP proxy. The stored objects hold digests of those addresses.
pub(super) struct Proxy {
    pub(super) url: String,
    _server: JoinSet<()>,
}

impl Samples {
    pub(super) fn new() -> Result<Self> {
        let age = Utc::now() - RECORDED_AT.parse::<DateTime<Utc>>()?;
        Ok(Self { shift: TimeDelta::seconds(age.num_seconds()) - TimeDelta::minutes(10) })
    }

    pub(super) fn objects(&self, cluster: &Cluster) -> Result<Vec<Value>> {
        let mut objects =
            self.read(&include_str!("../../../samples/format1/kubernetes.jsonl").replace(API_SERVER, cluster.url()))?;
        for expiration in objects.iter_mut().filter_map(|object| object.pointer_mut("/data/expiration")) {
            let time = String::from_utf8(BASE64_STANDARD.decode(text(expiration)?)?)?;
            *expiration = BASE64_STANDARD.encode(self.shifted(&time)).into();
        }
        Ok(objects)
    }

    pub(super) async fn fill_gitlab(&self, gitlab: &sim_gitlab::Sim) -> Result<()> {
        for sample in self.read(include_str!("../../../samples/format1/gitlab.jsonl"))? {
            let (project, group) = (sample["owner"]["project"].as_u64(), sample["owner"]["group"].as_u64());
            let mut runner = gitlab.add_runner(project.map(Owner::Project).or(group.map(Owner::Group)));
            ensure!(sample["id"] == runner.id, "the simulator hands out other IDs than it did");
            let field = |name: &str| sample[name].clone();
            runner.description = from_value(field("description"))?;
            runner.maintenance_note = from_value(field("maintenance_note"))?;
            runner.tags = from_value(field("tags"))?;
            runner.token = from_value(field("token"))?;
            runner.token_expires_at = from_value(field("token_expires_at"))?;
            runner.created_at = from_value(field("created_at"))?;
            runner.updated_at = from_value(field("updated_at"))?;
            gitlab.edit_runner(runner.id, |stored| *stored = runner.clone());
            for manager in items(&sample["managers"]) {
                let agent = json!({"token": runner.token, "system_id": manager["system_id"]});
                post(&gitlab.url(), "/api/v4/jobs/request", None, &agent).await?;
            }
        }
        gitlab.clear_requests();
        Ok(())
    }

    pub(super) async fn fill_github(&self, github: &sim_github::Sim) -> Result<()> {
        github.configure(|settings| settings.public_url = GITHUB.into());
        let send = async |path: &str, scheme: &str, token: &Value, body: Value| {
            post(github.url(), path, Some(format!("{scheme} {}", text(token)?)), &body).await
        };
        let path = "/api/v3/repos/acme/app/actions/runners/registration-token";
        let registration = send(path, "Bearer", &json!(sim_github::TOKEN), json!({})).await?;
        let body = json!({"url": format!("{GITHUB}/acme/app"), "runner_event": "register"});
        let admin = send("/api/v3/actions/runner-registration", "RemoteAuth", &registration["token"], body).await?;
        let mut last_id = 0;
        for sample in self.read(include_str!("../../../samples/format1/github.jsonl"))? {
            let id = sample["id"].as_u64().context("a sample has no ID")?;
            // Everything in the simulator draws its ID from one counter.
            (last_id + 1..id).for_each(|_| github.delete_set(github.add_set("orgs/spare", "spare")));
            last_id = id;
            let labels: Value = items(&sample["labels"]).iter().map(|name| json!({"name": name})).collect();
            let (path, body) = match sample["set"].as_u64() {
                Some(set) => {
                    (format!("/{set}/generatejitconfig"), json!({"name": sample["name"], "workFolder": "_work"}))
                }
                None => (
                    String::new(),
                    json!({"name": sample["name"], "runnerGroupId": 1, "labels": labels, "RunnerSetting": {}}),
                ),
            };
            let path = format!("/service/_apis/runtime/runnerscalesets{path}?api-version=6.0-preview");
            let made = send(&path, "Bearer", &admin["token"], body).await?;
            ensure!(made["id"] == id || made["runner"]["id"] == id, "the simulator hands out other IDs than it did");
        }
        Ok(())
    }

    fn read(&self, lines: &str) -> Result<Vec<Value>> {
        self.shifted(lines).lines().map(|line| Ok(serde_json::from_str(line)?)).collect()
    }

    /// Shifts every timestamp in `recorded`. Each keeps its length in characters.
    fn shifted(&self, recorded: &str) -> String {
        const FORMAT: &str = "%Y-%m-%dT%H:%M:%S";
        let mut moved = recorded.to_owned();
        for (at, _) in recorded.match_indices("202") {
            if let Some(Ok(time)) = recorded.get(at..at + 19).map(|it| NaiveDateTime::parse_from_str(it, FORMAT)) {
                moved.replace_range(at..at + 19, &(time + self.shift).format(FORMAT).to_string());
            }
        }
        for (at, _) in recorded.match_indices(UNIX_TIME_PREFIX) {
            if let Some(Ok(seconds)) = recorded.get(at..at + 10).map(str::parse::<i64>) {
                moved.replace_range(at..at + 10, &(seconds + self.shift.num_seconds()).to_string());
            }
        }
        moved
    }
}

impl Proxy {
    pub(super) async fn start(gitlab: &sim_gitlab::Sim, github: &sim_github::Sim) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (url, mut server) = (format!("http://{}", listener.local_addr()?), JoinSet::new());
        let [gitlab, github] = [&gitlab.url(), github.url()].map(|url| url.trim_start_matches("http://").to_owned());
        server.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((mut client, _)) = listener.accept().await {
                let (gitlab, github) = (gitlab.clone(), github.clone());
                // A client keeps a connection for one host, and the simulators take a proxy's requests as they are.
                connections.spawn(async move {
                    let mut start = [0; 32];
                    client.peek(&mut start).await?;
                    let upstream = if String::from_utf8_lossy(&start).contains(GITHUB) { github } else { gitlab };
                    copy_bidirectional(&mut client, &mut TcpStream::connect(upstream).await?).await
                });
            }
        });
        Ok(Self { url, _server: server })
    }
}

/// Posts JSON to a simulator. An empty reply is null.
pub(super) async fn post(url: &str, path: &str, authorization: Option<String>, body: &Value) -> Result<Value> {
    let mut config = kube::Config::new(url.parse()?);
    config.root_cert = Some(Vec::new());
    let mut request = kube::core::Request::new("/").create(&Default::default(), body.to_string().into())?;
    *request.uri_mut() = path.parse()?;
    request.headers_mut().insert("user-agent", "test".parse()?);
    if let Some(authorization) = authorization {
        request.headers_mut().insert("authorization", authorization.parse()?);
    }
    let reply = kube::Client::try_from(config)?.request_text(request).await?;
    Ok(if reply.is_empty() { Value::Null } else { serde_json::from_str(reply.trim_start_matches('\u{feff}'))? })
}

fn text(value: &Value) -> Result<&str> {
    value.as_str().with_context(|| format!("{value} is not a string"))
}
