//! The objects of one team, which refer to each other as a Composition's would.

use serde_json::{Value, json};
use sim_gitlab::Sim;

const PROJECTS: usize = 5;
const MEMBERS: usize = 10;
const VARIABLES: usize = 20;
/// With the group, two tokens and a runner.
pub(crate) const OBJECTS: usize = PROJECTS + MEMBERS + VARIABLES + 4;

/// The team's members, variables, tokens and runner belong to its group, which is in the group `parent`.
pub(crate) fn objects(gitlab: &Sim, parent: u64, namespace: &str, number: usize) -> Vec<Value> {
    let team = format!("team-{number:06}");
    let object = |kind: &str, name: String, parameters: Value| {
        let group = if kind == "Project" { "projects" } else { "groups" };
        let mut spec =
            json!({"forProvider": parameters, "providerConfigRef": {"kind": "ProviderConfig", "name": "gitlab"}});
        if kind == "Runner" || kind.ends_with("Token") {
            spec["writeConnectionSecretToRef"] = json!({"name": name});
        }
        let (api_version, metadata) =
            (format!("{group}.gitlab.m.crossplane.io/v1alpha1"), json!({"name": name, "namespace": namespace}));
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
    };
    let inside = |kind: &str, suffix: String, mut parameters: Value| {
        parameters[if kind == "Project" { "namespaceIdRef" } else { "groupIdRef" }] = json!({"name": team});
        object(kind, format!("{team}-{suffix}"), parameters)
    };
    let mut all = vec![
        object("Group", team.clone(), json!({"path": team, "parentId": parent})),
        inside("AccessToken", "bot".into(), json!({"name": "bot", "scopes": ["read_api"], "renewalPeriodDays": 30})),
        inside("DeployToken", "pull".into(), json!({"scopes": ["read_registry"]})),
        inside("Runner", "runner".into(), json!({"description": team, "tagList": ["docker"]})),
    ];
    all.extend(
        (0..PROJECTS).map(|n| inside("Project", format!("project-{n}"), json!({"path": format!("project-{n}")}))),
    );
    all.extend((0..MEMBERS).map(|n| {
        let user = format!("{team}-user-{n}");
        gitlab.add_user(&user);
        inside("Member", format!("member-{n}"), json!({"userName": user, "accessLevel": 30}))
    }));
    all.extend(
        (0..VARIABLES)
            .map(|n| inside("Variable", format!("variable-{n}"), json!({"key": format!("KEY_{n}"), "value": team}))),
    );
    all
}
