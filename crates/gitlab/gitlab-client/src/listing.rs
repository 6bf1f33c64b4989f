//! Pages through a list without skipping a row, even while rows are being deleted.

use std::collections::BTreeMap;

use gitlab::api::{
    groups::runners::GroupRunners,
    projects::runners::ProjectRunners,
    runners::{AllRunners, RunnerType},
};
use longeron_core::Time;

use crate::{
    Error, Owner, Reason, Summary,
    route::Route,
    transport::{Reply, Request, Transport},
};

/// The most that GitLab allows.
const PAGE_SIZE: usize = 100;
/// Stops the paging if a broken server never reports a last page.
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
    fn includes(self, runner: &Summary, reply: &Reply) -> bool {
        runner.created_at.is_none_or(|created_at| match self {
            Self::ServerTime(since) => created_at >= since,
            Self::LocalTime(since) => !reply.has_date || reply.skew.to_local(created_at) >= since,
        })
    }
}

/// Builds the request for a list, without its paging.
type List<'a> = &'a (dyn Fn() -> Result<Request, Error> + Sync);
/// Decodes a page into the number of its rows, and the rows to keep.
type Decode<'a, T> = &'a (dyn Fn(&Reply) -> Result<(usize, Vec<T>), Error> + Sync);

struct Page<T> {
    rows: Vec<T>,
    /// The furthest page known to exist, unless this is the last.
    last_known_page: Option<u32>,
}

/// Reads every page of the owner's runners, and keeps those that may have been created since `since`.
pub(crate) async fn runners_since(transport: &Transport, owner: Owner, since: Since) -> Result<Vec<Summary>, Error> {
    let recent = |reply: &Reply| {
        let rows: Vec<Summary> = reply.json()?;
        Ok((rows.len(), rows.into_iter().filter(|row| since.includes(row, reply)).collect()))
    };
    let runners = whole(transport, &|| list_request(transport, owner), &recent).await?;
    Ok(BTreeMap::from_iter(runners.into_iter().map(|row| (row.id, row))).into_values().collect())
}

/// Reads every page. A row may be in the result twice.
pub(crate) async fn whole<T>(transport: &Transport, list: List<'_>, decode: Decode<'_, T>) -> Result<Vec<T>, Error> {
    let mut number = 1;
    let mut page = read_page(transport, list, decode, number).await?;
    while let Some(last_known_page) = page.last_known_page {
        if last_known_page > MAX_PAGES {
            let message = format!("{} has too many rows to list them all", list()?.route.template);
            return Err(Error::new(Reason::Unknown, message));
        }
        number = last_known_page;
        page = read_page(transport, list, decode, number).await?;
    }
    // A deletion moves later rows towards the first page. Reading forwards could step over one; backwards cannot.
    for number in (1..number).rev() {
        page.rows.extend(read_page(transport, list, decode, number).await?.rows);
    }
    Ok(page.rows)
}

/// Reads at most `pages` pages, from the start.
pub(crate) async fn first<T>(
    transport: &Transport,
    list: List<'_>,
    decode: Decode<'_, T>,
    pages: usize,
) -> Result<Vec<T>, Error> {
    let mut rows = Vec::new();
    for number in (1..=MAX_PAGES).take(pages) {
        let page = read_page(transport, list, decode, number).await?;
        rows.extend(page.rows);
        if page.last_known_page.is_none() {
            break;
        }
    }
    Ok(rows)
}

async fn read_page<T>(
    transport: &Transport,
    list: List<'_>,
    decode: Decode<'_, T>,
    number: u32,
) -> Result<Page<T>, Error> {
    let mut request = list()?;
    let paging = [("per_page", PAGE_SIZE.to_string()), ("page", number.to_string())];
    request.url.query_pairs_mut().extend_pairs(paging);
    let reply = transport.send(request).await?;
    let (count, rows) = decode(&reply)?;
    let last_known_page = last_known_page(number, count, reply.header("x-next-page"), reply.header("x-total-pages"));
    Ok(Page { rows, last_known_page })
}

fn list_request(transport: &Transport, owner: Owner) -> Result<Request, Error> {
    match owner {
        Owner::Instance => {
            let endpoint = AllRunners::builder().type_(RunnerType::Instance).build();
            transport.request(Route::ALL_RUNNERS, &endpoint.map_err(Error::build_failed)?)
        }
        Owner::Group(id) => {
            let endpoint = GroupRunners::builder().group(id.0).type_(RunnerType::Group).build();
            transport.request(Route::GROUP_RUNNERS, &endpoint.map_err(Error::build_failed)?)
        }
        Owner::Project(id) => {
            let endpoint = ProjectRunners::builder().project(id.0).type_(RunnerType::Project).build();
            transport.request(Route::PROJECT_RUNNERS, &endpoint.map_err(Error::build_failed)?)
        }
    }
}

/// GitLab leaves out the total for long lists, and a proxy may strip both headers. Then only an empty page is the end.
fn last_known_page(number: u32, rows: usize, next: Option<&str>, total: Option<&str>) -> Option<u32> {
    let more = next.map_or(rows > 0, |next| !next.is_empty());
    more.then(|| total.and_then(|total| total.parse().ok()).unwrap_or(0).max(number + 1))
}

#[cfg(test)]
mod tests {
    use super::last_known_page;

    #[test]
    fn a_list_ends_only_when_a_header_or_an_empty_page_says_so() {
        assert_eq!(last_known_page(1, 100, Some(""), Some("1")), None);
        assert_eq!(last_known_page(1, 100, Some("2"), Some("7")), Some(7));
        assert_eq!(last_known_page(4, 100, Some("1"), Some("nonsense")), Some(5));
        assert_eq!(last_known_page(1, 20, None, None), Some(2));
        assert_eq!(last_known_page(2, 0, None, None), None);
    }
}
