//! Plain REST calls on groups, projects and what they hold.

use http::{Method, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::form_urlencoded;

use crate::{
    Client, Error, GroupId, Owner, PathKind,
    limiter::Priority,
    listing,
    route::{Route, Subject},
    transport::{Reply, Request},
};

/// What a group, a project or the instance has a list of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Collection {
    /// Direct members, by user ID.
    Members,
    /// CI/CD variables, by key.
    Variables,
    /// Access tokens, by ID.
    AccessTokens,
    /// Deploy tokens, by ID.
    DeployTokens,
    /// The groups that a group is shared with, by ID.
    Shares,
    /// A project's push rule, of which there is at most one.
    PushRule,
}

/// A path under `/api/v4`, with its query.
#[derive(Clone, Debug)]
pub struct Endpoint {
    route: Route,
    /// The route of one of its items, if it is a list.
    item_template: &'static str,
    path: String,
    query: Vec<(&'static str, String)>,
}

impl Endpoint {
    fn new(template: &'static str, subject: Subject, id: impl ToString) -> Self {
        let path = template.trim_start_matches('/').replacen(":id", &escape(&id.to_string()), 1);
        Self { route: Route::team(template, subject), item_template: template, path, query: Vec::new() }
    }

    /// All groups or all projects.
    pub fn all(kind: PathKind) -> Self {
        match kind {
            PathKind::Group => Self::new("/groups", Subject::Owner, ""),
            PathKind::Project => Self::new("/projects", Subject::Owner, ""),
        }
    }

    /// The group or project with this ID or whole path.
    pub fn one(kind: PathKind, name: impl ToString) -> Self {
        match kind {
            PathKind::Group => Self::new("/groups/:id", Subject::Owner, name).with("with_projects", false),
            PathKind::Project => Self::new("/projects/:id", Subject::Owner, name),
        }
    }

    /// The subgroups or projects that are directly in `group`, oldest first.
    pub fn children(group: GroupId, kind: PathKind) -> Self {
        let children = match kind {
            PathKind::Group => Self::new("/groups/:id/subgroups", Subject::Owner, group).with("all_available", true),
            PathKind::Project => Self::new("/groups/:id/projects", Subject::Owner, group).with("with_shared", false),
        };
        children.oldest_first()
    }

    /// The credential's user.
    pub fn current_user() -> Self {
        Self { route: Route::USER, ..Self::new("/user", Subject::Nothing, "") }
    }

    /// The group's or user's namespace with this ID.
    pub fn namespace(id: GroupId) -> Self {
        Self::new("/namespaces/:id", Subject::Owner, id)
    }

    /// The projects in a user's own namespace, oldest first.
    pub fn personal_projects(username: &str) -> Self {
        Self::new("/users/:id/projects", Subject::Nothing, username).oldest_first()
    }

    /// A list that holds the user with this name, or nobody.
    pub fn users_named(username: &str) -> Self {
        Self::new("/users", Subject::Nothing, "").with("username", username)
    }

    /// One of the lists of `owner`. The instance has only variables.
    pub fn of(owner: Owner, collection: Collection) -> Self {
        macro_rules! routes {
            ($list:literal) => {
                match owner {
                    Owner::Group(id) => {
                        (concat!("/groups/:id/", $list), concat!("/groups/:id/", $list, "/:item"), id.0)
                    }
                    Owner::Project(id) => {
                        (concat!("/projects/:id/", $list), concat!("/projects/:id/", $list, "/:item"), id.0)
                    }
                    Owner::Instance => (concat!("/admin/ci/", $list), concat!("/admin/ci/", $list, "/:item"), 0),
                }
            };
        }
        let (template, item_template, id) = match collection {
            Collection::Members => routes!("members"),
            Collection::Variables => routes!("variables"),
            Collection::AccessTokens => routes!("access_tokens"),
            Collection::DeployTokens => routes!("deploy_tokens"),
            Collection::Shares => routes!("share"),
            Collection::PushRule => routes!("push_rule"),
        };
        Self { item_template, ..Self::new(template, Subject::Owner, id) }
    }

    /// One item of this list.
    #[must_use]
    pub fn item(self, name: impl ToString) -> Self {
        let path = format!("{}/{}", self.path, escape(&name.to_string()));
        Self { route: Route { template: self.item_template, subject: Subject::Item, ..self.route }, path, ..self }
    }

    /// Adds a parameter to the query.
    #[must_use]
    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.query.push((name, value.to_string()));
        self
    }

    /// Orders a list of groups or projects so that a new one moves no other.
    #[must_use]
    pub fn oldest_first(self) -> Self {
        self.with("order_by", "id").with("sort", "asc")
    }

    /// If `is_poll`, the request leaves capacity for writes when requests are scarce.
    #[must_use]
    pub fn polled(self, is_poll: bool) -> Self {
        if is_poll { Self { route: self.route.with_priority(Priority::Poll), ..self } } else { self }
    }
}

/// Makes `text` one segment of a path. GitLab's router would take what follows a dot for a format.
fn escape(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20").replace('.', "%2E")
}

impl Client {
    /// Reads one thing.
    pub async fn get<T: DeserializeOwned>(&self, endpoint: &Endpoint) -> Result<T, Error> {
        self.call(Method::GET, endpoint, None).await?.json()
    }

    /// Reads a list. Every row that exists throughout the call is in the result, perhaps twice, or else the call fails.
    pub async fn list<T: DeserializeOwned + Send>(&self, endpoint: &Endpoint) -> Result<Vec<T>, Error> {
        let request = || Ok(self.request(Method::GET, endpoint));
        listing::whole(&self.transport, &request, &|reply| Ok(counted(reply.json()?))).await
    }

    /// Reads the first `pages` pages of a list. Rows may be missed.
    pub async fn list_some<T: DeserializeOwned + Send>(
        &self,
        endpoint: &Endpoint,
        pages: usize,
    ) -> Result<Vec<T>, Error> {
        let request = || Ok(self.request(Method::GET, endpoint));
        listing::first(&self.transport, &request, &|reply| Ok(counted(reply.json()?)), pages).await
    }

    /// Creates something. A repeat may create another.
    pub async fn post<T: DeserializeOwned>(&self, endpoint: &Endpoint, body: &Value) -> Result<T, Error> {
        self.call(Method::POST, endpoint, Some(body)).await?.json()
    }

    /// Changes something.
    pub async fn put<T: DeserializeOwned>(&self, endpoint: &Endpoint, body: &Value) -> Result<T, Error> {
        self.call(Method::PUT, endpoint, Some(body)).await?.json()
    }

    /// Deletes something, or starts to. Only GitLab's own 202 or 204 is success, and not a proxy's sign-in page.
    pub async fn delete(&self, endpoint: &Endpoint) -> Result<(), Error> {
        let reply = self.call(Method::DELETE, endpoint, None).await?;
        match reply.status {
            StatusCode::ACCEPTED | StatusCode::NO_CONTENT => Ok(()),
            status => Err(reply.unexpected(&format!("has the status {}, not 202 or 204", status.as_u16()))),
        }
    }

    async fn call(&self, method: Method, endpoint: &Endpoint, body: Option<&Value>) -> Result<Reply, Error> {
        let body = body.map(|body| ("application/json", body.to_string().into()));
        self.transport.send(Request { body, ..self.request(method, endpoint) }).await
    }

    fn request(&self, method: Method, endpoint: &Endpoint) -> Request {
        let mut request = Request { method, ..self.transport.get(endpoint.route, &endpoint.path) };
        if !endpoint.query.is_empty() {
            request.url.query_pairs_mut().extend_pairs(&endpoint.query);
        }
        request
    }
}

fn counted<T>(rows: Vec<T>) -> (usize, Vec<T>) {
    (rows.len(), rows)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_one_segment_of_the_path() {
        let variable = Endpoint::of(PathKind::Group.with_id(7), Collection::Variables).item("a/../b c?d#e");
        assert_eq!(variable.path, "groups/7/variables/a%2F%2E%2E%2Fb%20c%3Fd%23e");
        assert_eq!(variable.route.template, "/groups/:id/variables/:item");
        assert_eq!(Endpoint::one(PathKind::Project, "a/:id").path, "projects/a%2F%3Aid");
    }
}
