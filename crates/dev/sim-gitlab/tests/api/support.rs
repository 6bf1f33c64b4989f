//! A small client that knows nothing about GitLab.

use std::time::Duration;

use reqwest::header::HeaderMap;
use reqwest::{Client, ClientBuilder, RequestBuilder};
use serde_json::{Value, json};
use sim_gitlab::{ADMIN_TOKEN, Config, Owner, PROJECT_ID, Role, Scope, Sim};

pub(crate) const PROJECT: Owner = Owner::Project(PROJECT_ID);
pub(crate) const GROUP: Owner = Owner::Group(sim_gitlab::GROUP_ID);

pub(crate) struct Answer {
    pub(crate) status: u16,
    /// A body that is not JSON is kept as a string.
    pub(crate) body: Value,
    headers: HeaderMap,
}

impl Answer {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    pub(crate) fn ids(&self) -> Vec<u64> {
        self.body.as_array().unwrap().iter().map(|row| row["id"].as_u64().unwrap()).collect()
    }

    #[track_caller]
    pub(crate) fn is(&self, status: u16, body: Value) {
        assert_eq!((self.status, &self.body), (status, &body));
    }

    #[track_caller]
    pub(crate) fn says(&self, status: u16, message: &str) {
        self.is(status, json!({"message": message}));
    }
}

pub(crate) async fn send(request: RequestBuilder) -> Answer {
    let response = request.send().await.unwrap();
    let (status, headers) = (response.status().as_u16(), response.headers().clone());
    let text = response.text().await.unwrap();
    Answer { status, headers, body: serde_json::from_str(&text).unwrap_or(Value::String(text)) }
}

/// Trusts no certificate, which also saves loading the system's.
pub(crate) fn client() -> ClientBuilder {
    Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).tls_certs_only([])
}

/// A simulator, and one user's way into it.
#[derive(Clone)]
pub(crate) struct Api {
    pub(crate) sim: Sim,
    pub(crate) http: Client,
    pub(crate) token: String,
}

impl Api {
    /// A new simulator, as its administrator.
    pub(crate) async fn start() -> Self {
        Self::start_with(Config::default()).await
    }

    pub(crate) async fn on(profile: &str) -> Self {
        Self::start_with(Config { profile: profile.parse().unwrap(), ..Config::default() }).await
    }

    pub(crate) async fn start_with(config: Config) -> Self {
        Self { sim: Sim::start_with(config).await.unwrap(), http: client().build().unwrap(), token: ADMIN_TOKEN.into() }
    }

    pub(crate) fn with_token(&self, token: impl Into<String>) -> Self {
        Self { token: token.into(), ..self.clone() }
    }

    pub(crate) fn member(&self, of: Owner, role: Role) -> Self {
        let user = self.sim.add_user("member");
        self.sim.grant(user, of, role);
        self.with_token(self.sim.add_token(user, &[Scope::Api]))
    }

    pub(crate) fn stranger(&self) -> Self {
        self.with_token(self.sim.add_token(self.sim.add_user("stranger"), &[Scope::Api]))
    }

    pub(crate) fn anonymous(&self, method: &str, path: &str) -> RequestBuilder {
        self.http.request(method.parse().unwrap(), format!("{}/api/v4{path}", self.sim.url()))
    }

    pub(crate) fn request(&self, method: &str, path: &str) -> RequestBuilder {
        self.anonymous(method, path).header("private-token", &self.token)
    }

    pub(crate) async fn get(&self, path: &str) -> Answer {
        send(self.request("GET", path)).await
    }

    pub(crate) async fn post(&self, path: &str, body: Value) -> Answer {
        send(self.request("POST", path).json(&body)).await
    }

    pub(crate) async fn put(&self, path: &str, body: Value) -> Answer {
        send(self.request("PUT", path).json(&body)).await
    }

    pub(crate) async fn delete(&self, path: &str) -> Answer {
        send(self.request("DELETE", path)).await
    }

    /// Creates a runner, in the seeded project unless the settings say otherwise.
    pub(crate) async fn create(&self, settings: Value) -> Answer {
        let mut body = json!({"runner_type": "project_type", "project_id": PROJECT_ID});
        body.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
        self.post("/user/runners", body).await
    }

    pub(crate) async fn reset(&self, id: u64) -> Answer {
        send(self.request("POST", &format!("/runners/{id}/reset_authentication_token"))).await
    }
}

/// A new 17.1, 18.3 and newest, each with what is expected of it.
pub(crate) async fn on_each_version<T>([v17_1, v18_3, newest]: [T; 3]) -> [(Api, T); 3] {
    [(Api::on("17.1").await, v17_1), (Api::on("18.3").await, v18_3), (Api::on("newest").await, newest)]
}

pub(crate) async fn eventually(condition: impl Fn() -> bool) {
    let poll = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(20), poll).await.expect("the condition should come true");
}
