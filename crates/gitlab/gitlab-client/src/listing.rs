//! Lists runners with no gaps.

use std::collections::BTreeMap;

use gitlab::api::{
    groups::runners::GroupRunners,
    projects::runners::ProjectRunners,
    runners::{AllRunners, RunnerType},
};
use longeron_core::Time;

use crate::{
    Client, Error, Owner, Reason, Summary,
    route::Route,
    transport::{Reply, Request},
};

/// The most that GitLab allows.
const PAGE_SIZE: usize = 100;
/// Ends a list that a broken server never would.
const MAX_PAGES: u32 = 1000;

/// The earliest creation time that is of interest.
#[derive(Clone, Copy, Debug)]
pub enum Since {
    /// By the server's clock.
    ServerTime(Time),
    /// By this machine's clock. A reply that does not show the server's clock then rules out no runner.
    LocalTime(Time),
}

impl Since {
    fn admits(self, runner: &Summary, reply: &Reply) -> bool {
        runner.created_at.is_none_or(|created_at| match self {
            Self::ServerTime(since) => created_at >= since,
            Self::LocalTime(since) => !reply.is_dated || reply.skew.to_local(created_at) >= since,
        })
    }
}

struct Page {
    recent: Vec<(u64, Summary)>,
    /// The furthest page known to exist, unless this is the last.
    further: Option<u32>,
}

impl Client {
    /// The runners of the owner's type that are available to it and may have been made since `since`, in ID order.
    ///
    /// They include the runners of a group's ancestors, and those that other projects share with a project. Every
    /// runner that exists throughout the call is considered, or else the call fails.
    pub async fn runners_since(&self, owner: Owner, since: Since) -> Result<Vec<Summary>, Error> {
        let mut number = 1;
        let mut page = self.page(owner, number, since).await?;
        while let Some(further) = page.further {
            if further > MAX_PAGES {
                return Err(Error::new(Reason::Unknown, format!("{owner} has too many runners to list them all")));
            }
            number = further;
            page = self.page(owner, number, since).await?;
        }
        // A deletion moves later rows towards the first page. Reading forwards could step over one; backwards cannot.
        let mut runners = BTreeMap::from_iter(page.recent);
        for number in (1..number).rev() {
            runners.extend(self.page(owner, number, since).await?.recent);
        }
        Ok(runners.into_values().collect())
    }

    async fn page(&self, owner: Owner, number: u32, since: Since) -> Result<Page, Error> {
        let mut request = self.list_request(owner)?;
        let paging = [("per_page", PAGE_SIZE.to_string()), ("page", number.to_string())];
        request.url.query_pairs_mut().extend_pairs(paging);
        let reply = self.send(request).await?;
        let rows: Vec<Summary> = reply.json()?;
        let further = further(number, rows.len(), reply.header("x-next-page"), reply.header("x-total-pages"));
        let recent = rows.into_iter().filter(|row| since.admits(row, &reply));
        Ok(Page { recent: recent.map(|row| (row.id, row)).collect(), further })
    }

    fn list_request(&self, owner: Owner) -> Result<Request, Error> {
        match owner {
            Owner::Instance => {
                let endpoint = AllRunners::builder().type_(RunnerType::Instance).build();
                self.request(Route::ALL_RUNNERS, &endpoint.map_err(Error::unbuilt)?)
            }
            Owner::Group(id) => {
                let endpoint = GroupRunners::builder().group(id).type_(RunnerType::Group).build();
                self.request(Route::GROUP_RUNNERS, &endpoint.map_err(Error::unbuilt)?)
            }
            Owner::Project(id) => {
                let endpoint = ProjectRunners::builder().project(id).type_(RunnerType::Project).build();
                self.request(Route::PROJECT_RUNNERS, &endpoint.map_err(Error::unbuilt)?)
            }
        }
    }
}

/// GitLab leaves out the total for long lists, and a proxy may strip both headers. Then only an empty page is the end.
fn further(number: u32, rows: usize, next: Option<&str>, total: Option<&str>) -> Option<u32> {
    let more = next.map_or(rows > 0, |next| !next.is_empty());
    more.then(|| total.and_then(|total| total.parse().ok()).unwrap_or(0).max(number + 1))
}

#[cfg(test)]
mod tests {
    use super::further;

    #[test]
    fn the_end_is_believed_only_when_it_is_shown() {
        assert_eq!(further(1, 100, Some(""), Some("1")), None);
        assert_eq!(further(1, 100, Some("2"), Some("7")), Some(7));
        assert_eq!(further(4, 100, Some("1"), Some("nonsense")), Some(5));
        assert_eq!(further(1, 20, None, None), Some(2));
        assert_eq!(further(2, 0, None, None), None);
    }
}
