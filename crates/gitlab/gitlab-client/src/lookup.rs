//! Finds a project or group, and remembers it for a while.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use http::Method;
use serde::Deserialize;
use url::Url;

use crate::{Client, Error, Owner, OwnerPath, PathKind, Reason, account::lock, route::Route, transport::Request};

/// No answer is used for longer than this, since a path can pass to another project.
const LONGEST_MEMORY: Duration = Duration::from_secs(600);
const MAX_PATHS: usize = 4096;

/// Locked while GitLab is being asked, so that those who ask meanwhile share the answer.
type Slot = Arc<tokio::sync::Mutex<Option<Answer>>>;

/// One client's answers.
#[derive(Debug, Default)]
pub(crate) struct Lookups(Mutex<HashMap<Name, Slot>>);

/// How a project or group is named in a URL: by its ID or its escaped path.
type Name = (PathKind, String);

#[derive(Debug)]
struct Answer {
    at: Instant,
    outcome: Result<Owner, Error>,
}

#[derive(Deserialize)]
struct Identified {
    id: u64,
}

impl Lookups {
    fn slot(&self, name: &Name) -> Slot {
        let mut slots = lock(&self.0);
        if slots.len() >= MAX_PATHS && !slots.contains_key(name) {
            slots.retain(|_, slot| Arc::strong_count(slot) > 1);
        }
        slots.entry(name.clone()).or_default().clone()
    }
}

impl Answer {
    /// A failure that says nothing about the path serves only those who were waiting for it.
    fn serves(&self, asked_at: Instant, max_age: Duration) -> bool {
        let lasting = match &self.outcome {
            Ok(_) => true,
            Err(error) => matches!(error.reason(), Reason::OwnerNotFound | Reason::InsufficientScope | Reason::Denied),
        };
        self.at > asked_at || (lasting && asked_at.duration_since(self.at) < max_age.min(LONGEST_MEMORY))
    }
}

impl Client {
    /// The owner at `path`, or the project that left it if GitLab still redirects from there.
    ///
    /// An earlier answer is used if it is younger than both `max_age` and ten minutes.
    pub async fn owner_at(&self, path: &OwnerPath, max_age: Duration) -> Result<Owner, Error> {
        self.find_owner((path.kind(), path.escaped()), max_age).await
    }

    /// Succeeds if GitLab shows `owner` to this credential. Answers are kept as for [`owner_at`](Self::owner_at).
    pub async fn check_owner(&self, owner: Owner, max_age: Duration) -> Result<(), Error> {
        let name = match owner {
            Owner::Instance => return Ok(()),
            Owner::Group(id) => (PathKind::Group, id.to_string()),
            Owner::Project(id) => (PathKind::Project, id.to_string()),
        };
        self.find_owner(name, max_age).await.map(drop)
    }

    async fn find_owner(&self, name: Name, max_age: Duration) -> Result<Owner, Error> {
        let (asked_at, slot) = (Instant::now(), self.lookups.slot(&name));
        let mut known = slot.lock().await;
        if let Some(answer) = known.as_ref().filter(|answer| answer.serves(asked_at, max_age)) {
            return answer.outcome.clone();
        }
        let outcome = self.look_up(name).await;
        *known = Some(Answer { at: Instant::now(), outcome: outcome.clone() });
        outcome
    }

    async fn look_up(&self, (kind, name): Name) -> Result<Owner, Error> {
        let (route, query) = match kind {
            PathKind::Project => (Route::PROJECT, None),
            PathKind::Group => (Route::GROUP, Some("with_projects=false")),
        };
        let mut url = self.server.api(&format!("v4/{}s/{name}", kind.as_str()));
        url.set_query(query);
        let authorization = self.credential.rest_header();
        // Short, so that the request that needs the answer still has time.
        let timeout = self.timeout / 2;
        let request = Request { method: Method::GET, route, url, authorization, body: None, timeout };
        match self.send(request).await {
            Ok(reply) => Ok(kind.with_id(reply.json::<Identified>()?.id)),
            Err(error) => error.location().and_then(|location| moved_to(kind, location)).ok_or(error),
        }
    }
}

/// GitLab redirects a former path to the ID, which is all that is wanted, so the redirect need not be followed.
fn moved_to(kind: PathKind, location: &Url) -> Option<Owner> {
    let (_, id) = location.path().rsplit_once(&format!("/api/v4/{}s/", kind.as_str()))?;
    Some(kind.with_id(id.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_redirect_to_an_id_is_a_move() {
        let read = |path| moved_to(PathKind::Project, &Url::parse(&format!("https://a.test{path}")).unwrap());
        assert_eq!(read("/git/api/v4/projects/7?x=1"), Some(Owner::Project(7)));
        for path in ["/users/sign_in", "/api/v4/projects/a%2Fb", "/api/v4/groups/7", "/api/v4/projects/7/x"] {
            assert_eq!(read(path), None, "{path}");
        }
    }

    #[test]
    fn an_answer_lasts_a_bounded_time_and_a_passing_failure_none() {
        let at = Instant::now();
        let serves = |outcome, age| Answer { at, outcome }.serves(at + Duration::from_secs(age), Duration::MAX);
        assert!(serves(Ok(Owner::Project(1)), 599) && !serves(Ok(Owner::Project(1)), 600));
        assert!(serves(Err(Error::new(Reason::OwnerNotFound, "")), 1));
        assert!(!serves(Err(Error::new(Reason::Unknown, "")), 1));
    }

    #[test]
    fn the_number_of_answers_is_bounded() {
        let lookups = Lookups::default();
        for n in 0..=MAX_PATHS {
            lookups.slot(&(PathKind::Group, n.to_string()));
        }
        assert!(lock(&lookups.0).len() <= MAX_PATHS);
    }
}
