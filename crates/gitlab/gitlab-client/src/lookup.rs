//! Resolves a project's or group's path to its ID, and its ID to its path, with a cache.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde::Deserialize;
use url::Url;

use crate::{
    Error, Owner, PathKind, Reason,
    route::Route,
    transport::{Request, Transport},
};

/// No entry is used for longer than this, since another project can take over a path.
const MAX_AGE: Duration = Duration::from_secs(600);
const MAX_PATHS: usize = 4096;

/// One cache entry. It is locked during the request, so that concurrent callers share that request.
type Slot = Arc<tokio::sync::Mutex<Option<Entry>>>;

/// The projects and groups that one client has looked up.
#[derive(Debug, Default)]
pub(crate) struct OwnerCache(Mutex<HashMap<Name, Slot>>);

/// How a project or group is named in a URL: by its ID or its escaped path.
type Name = (PathKind, String);

#[derive(Debug)]
struct Entry {
    at: Instant,
    outcome: Result<Found, Error>,
}

#[derive(Clone, Debug)]
pub(crate) struct Found {
    pub(crate) owner: Owner,
    /// Where it is now. `None` if GitLab only redirected to its ID.
    pub(crate) path: Option<String>,
}

#[derive(Deserialize)]
struct Shown {
    id: u64,
    /// A project's.
    path_with_namespace: Option<String>,
    /// A group's.
    full_path: Option<String>,
}

impl OwnerCache {
    /// Returns the cached owner if the entry is younger than `max_age`, and otherwise asks GitLab.
    pub(crate) async fn get(&self, transport: &Transport, name: Name, max_age: Duration) -> Result<Found, Error> {
        let (asked_at, slot) = (Instant::now(), self.slot(&name));
        let mut known = slot.lock().await;
        if let Some(entry) = known.as_ref().filter(|entry| entry.is_usable(asked_at, max_age)) {
            return entry.outcome.clone();
        }
        let outcome = look_up(transport, name).await;
        *known = Some(Entry { at: Instant::now(), outcome: outcome.clone() });
        outcome
    }

    fn slot(&self, name: &Name) -> Slot {
        let mut slots = self.0.lock();
        if slots.len() >= MAX_PATHS && !slots.contains_key(name) {
            slots.retain(|_, slot| Arc::strong_count(slot) > 1);
        }
        slots.entry(name.clone()).or_default().clone()
    }
}

impl Entry {
    /// A transient error is returned only to the callers that were already waiting for that request.
    fn is_usable(&self, asked_at: Instant, max_age: Duration) -> bool {
        let is_cacheable = match &self.outcome {
            Ok(_) => true,
            Err(error) => matches!(error.reason(), Reason::OwnerNotFound | Reason::InsufficientScope | Reason::Denied),
        };
        self.at > asked_at || (is_cacheable && asked_at.duration_since(self.at) < max_age.min(MAX_AGE))
    }
}

async fn look_up(transport: &Transport, (kind, name): Name) -> Result<Found, Error> {
    let (route, query) = match kind {
        PathKind::Project => (Route::PROJECT, None),
        PathKind::Group => (Route::GROUP, Some("with_projects=false")),
    };
    // The timeout is short, so that the request that needs the ID still has time.
    let mut request =
        Request { timeout: transport.timeout / 2, ..transport.get(route, &format!("{}s/{name}", kind.as_str())) };
    request.url.set_query(query);
    match transport.send(request).await {
        Ok(reply) => {
            let Shown { id, path_with_namespace, full_path } = reply.json()?;
            Ok(Found { owner: kind.with_id(id), path: path_with_namespace.or(full_path) })
        }
        Err(error) => match error.location().and_then(|location| moved_to(kind, location)) {
            Some(owner) => Ok(Found { owner, path: None }),
            None => Err(error),
        },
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
        assert_eq!(read("/git/api/v4/projects/7?x=1"), Some(PathKind::Project.with_id(7)));
        for path in ["/users/sign_in", "/api/v4/projects/a%2Fb", "/api/v4/groups/7", "/api/v4/projects/7/x"] {
            assert_eq!(read(path), None, "{path}");
        }
    }

    #[test]
    fn an_entry_expires_and_a_transient_error_is_not_cached() {
        let at = Instant::now();
        let is_usable = |outcome, age| Entry { at, outcome }.is_usable(at + Duration::from_secs(age), Duration::MAX);
        let found = || Ok(Found { owner: PathKind::Project.with_id(1), path: None });
        assert!(is_usable(found(), 599) && !is_usable(found(), 600));
        assert!(is_usable(Err(Error::new(Reason::OwnerNotFound, "")), 1));
        assert!(!is_usable(Err(Error::new(Reason::Unknown, "")), 1));
    }

    #[test]
    fn the_cache_is_bounded() {
        let cache = OwnerCache::default();
        for n in 0..=MAX_PATHS {
            cache.slot(&(PathKind::Group, n.to_string()));
        }
        assert!(cache.0.lock().len() <= MAX_PATHS);
    }
}
