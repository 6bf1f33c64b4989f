use connector_project::ProjectRunners;
use gitlab_api_types::projects;
use gitlab_config::{Client, GitLab};
use longeron::{Connect, Connector, Inputs, ManagedKind, Marker, Observed, Resource, Time};
use serde_json::{Value, from_value, json};
use sim_gitlab::{ADMIN_TOKEN, Owner, PROJECT_ID, Role, Scope, Sim};

pub(crate) type ProjectRunner = Resource<projects::Runner>;

pub(crate) const NARROW: &[Scope] = &[Scope::CreateRunner, Scope::ManageRunner];

pub(crate) async fn start() -> (Sim, Client) {
    let sim = Sim::start().await.unwrap();
    let client = connect(&sim, ADMIN_TOKEN).await;
    (sim, client)
}

pub(crate) async fn connect(sim: &Sim, token: &str) -> Client {
    connect_with(&GitLab::default(), &sim.url(), "", token).await
}

pub(crate) async fn connect_with(gitlab: &GitLab, base_url: &str, method: &str, token: &str) -> Client {
    let secret = json!({"namespace": "ci", "name": "gitlab", "key": "token"});
    let config =
        json!({"baseURL": base_url, "credentials": {"source": "Secret", "method": method, "secretRef": secret}});
    let config = from_value(config).unwrap();
    let inputs: Inputs = gitlab.sources(&config).unwrap().into_iter().map(|source| (source, token.into())).collect();
    gitlab.connect(&config, &inputs).await.unwrap()
}

/// The token of a new Maintainer of the project.
pub(crate) fn maintainer(sim: &Sim, scopes: &[Scope]) -> String {
    let user = sim.add_user("maintainer");
    sim.grant(user, Owner::Project(PROJECT_ID), Role::Maintainer);
    sim.add_token(user, scopes)
}

pub(crate) fn marker() -> Marker {
    Marker::new("uid", Time::UNIX_EPOCH)
}

pub(crate) fn resource<K: ManagedKind>(spec: Value) -> Resource<K> {
    Resource::new("build", from_value(spec).unwrap())
}

/// An object in the simulator's project that names a runner.
pub(crate) fn named(name: impl ToString) -> ProjectRunner {
    let mut object = resource(json!({"projectId": PROJECT_ID}));
    object.external_name = name.to_string();
    object
}

pub(crate) async fn observe(client: &Client, object: &ProjectRunner) -> Observed<projects::Runner> {
    ProjectRunners::default().observe(client, object).await.unwrap().unwrap()
}

pub(crate) async fn failed_create(client: &Client) -> anyhow::Error {
    ProjectRunners::default().create(client, &named(""), &marker()).await.err().unwrap()
}

/// Creates, observes and unmarks, as the reconciler does.
pub(crate) async fn establish<C: Connector>(connector: &C, client: &C::Client, spec: Value) -> Resource<C::Kind> {
    let mut object = resource(spec);
    connector.validate(&object.parameters).unwrap();
    let created = connector.create(client, &object, &marker()).await.unwrap();
    (object.external_name, object.published) = (created.external_name, created.details);
    object.is_verified = true;

    let observed = connector.observe_new(client, &object).await.unwrap().unwrap();
    assert_eq!((observed.marker, observed.misplaced), (None, None));
    assert!(observed.diff.is_empty(), "{}", observed.diff);
    assert!(!json!(observed.state).to_string().contains("longeron"));
    object.state = Some(observed.state);
    object
}

/// The requests since the last call.
pub(crate) fn take_requests(sim: &Sim) -> Vec<String> {
    let requests = sim.requests().iter().map(|request| format!("{} {}", request.method, request.path)).collect();
    sim.clear_requests();
    requests
}
