//! Reads a controller's requests from the API server's audit log.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use serde::Deserialize;

/// The log's name in the cluster's directory.
pub(crate) const LOG: &str = "audit.log";

/// One line for each request by a service account. A watch is logged when it starts, since it may never end.
pub(crate) const POLICY: &str = r#"
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: Metadata, userGroups: ["system:serviceaccounts"], verbs: [watch], omitStages: [ResponseComplete]}
  - {level: Metadata, userGroups: ["system:serviceaccounts"], omitStages: [ResponseStarted]}
"#;

/// A request, as the API server's audit log recorded it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ApiRequest {
    /// The Kubernetes verb, such as `get`, `list`, `watch` or `patch`.
    pub verb: String,
    /// The plural name, such as `secrets`; or the path, such as `/version`, if no resource was asked for.
    pub resource: String,
    /// The subresource, such as `status`.
    pub subresource: Option<String>,
    /// The namespace, unless the request was cluster-wide.
    pub namespace: Option<String>,
    /// The object's name, if the request was about one object.
    pub name: Option<String>,
    /// Whether the URL asked for a dry run. A delete may ask in its body instead, which is not recorded.
    pub dry_run: bool,
    /// The HTTP status of the reply.
    pub code: u16,
}

impl ApiRequest {
    /// Whether the verb is one that changes things. Dry runs and refused attempts count.
    pub fn is_write(&self) -> bool {
        matches!(self.verb.as_str(), "create" | "update" | "patch" | "delete" | "deletecollection")
    }
}

/// Reads the requests of `username` from the audit log in the cluster's `directory`.
pub(crate) fn read_requests(directory: &Path, username: &str) -> Result<Vec<ApiRequest>> {
    let log = fs::read(directory.join(LOG)).context("cannot read the audit log")?;
    let mut requests = Vec::new();
    // The last line may still be being written.
    for line in String::from_utf8_lossy(&log).split_inclusive('\n').filter(|line| line.ends_with('\n')) {
        // Searching is much cheaper than parsing, and most of a shared cluster's log is about other users.
        if line.contains(username) {
            let event: Event = serde_json::from_str(line).context("cannot parse the audit log")?;
            if event.user.username == username {
                requests.push(event.into_request());
            }
        }
    }
    Ok(requests)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Event {
    verb: String,
    #[serde(rename = "requestURI")]
    uri: String,
    user: User,
    #[serde(default)]
    object_ref: ObjectRef,
    #[serde(default)]
    response_status: ResponseStatus,
}

#[derive(Deserialize)]
struct User {
    username: String,
}

#[derive(Default, Deserialize)]
struct ObjectRef {
    resource: Option<String>,
    subresource: Option<String>,
    namespace: Option<String>,
    name: Option<String>,
}

#[derive(Default, Deserialize)]
struct ResponseStatus {
    #[serde(default)]
    code: u16,
}

impl Event {
    fn into_request(self) -> ApiRequest {
        let (path, query) = self.uri.split_once('?').unwrap_or((&self.uri, ""));
        let ObjectRef { resource, subresource, namespace, name } = self.object_ref;
        ApiRequest {
            verb: self.verb,
            resource: resource.unwrap_or_else(|| path.to_owned()),
            subresource,
            namespace,
            name,
            dry_run: query.split('&').any(|pair| pair == "dryRun=All"),
            code: self.response_status.code,
        }
    }
}
