//! Reads a list page by page, so that it ends even on a server that is slow or that fails now and then.

use std::time::Duration;

use kube::core::params::ListParams;
use longeron_core::plan::backoff;
use tokio::time::sleep;
use tracing::info;

use super::{Api, ApiError, api::Page, jitter};

/// How often one page is asked for before the list fails.
const ATTEMPTS: u32 = 5;
const FIRST_RETRY: Duration = Duration::from_millis(250);
/// By how much pages grow when a list outlasts its `continue` token.
const GROWTH: u32 = 5;

/// One list.
pub(super) struct Pager<'a> {
    api: &'a Api,
    namespace: Option<&'a str>,
    selector: &'a ListParams,
    limit: u32,
    token: Option<String>,
    is_done: bool,
    has_expired: bool,
}

impl<'a> Pager<'a> {
    pub(super) fn new(api: &'a Api, namespace: Option<&'a str>, selector: &'a ListParams, limit: u32) -> Self {
        Self { api, namespace, selector, limit, token: None, is_done: false, has_expired: false }
    }

    /// The next page. A page after the first is retried, so that one failure does not waste the pages before it.
    ///
    /// A `continue` token expires when etcd is compacted. The API server then offers one that goes on at its latest
    /// version, so a later page may be newer than the first. A watch must start from the first page's version.
    pub(super) async fn next(&mut self) -> Result<Option<Page>, ApiError> {
        if self.is_done {
            return Ok(None);
        }
        let mut failures = 0;
        loop {
            match self.api.page(self.namespace, self.selector, self.limit, self.token.clone()).await {
                Ok(page) => {
                    (self.is_done, self.token) = (page.next.is_none(), page.next.clone());
                    return Ok(Some(page));
                }
                Err(error) if self.token.is_none() || failures + 1 == ATTEMPTS => return Err(error),
                Err(error) if error.code == Some(410) => self.on_expiry(error)?,
                Err(error) if error.is_transient() => sleep(jitter(backoff(FIRST_RETRY, failures))).await,
                Err(error) => return Err(error),
            }
            failures += 1;
        }
    }

    /// Takes the token that `error` offers. Fails if there is none, and the list must then start again.
    fn on_expiry(&mut self, error: ApiError) -> Result<(), ApiError> {
        (self.limit, self.has_expired) = (self.limit.saturating_mul(GROWTH), true);
        info!(
            resource = self.api.name(),
            limit = self.limit,
            "A list outlasted its continue token: using larger pages"
        );
        self.token = Some(error.continue_token.clone().ok_or(error)?);
        Ok(())
    }

    /// The page size that the next list needs, unless this one ended with no trouble.
    ///
    /// client-go falls back to a list with no pages, which needs memory for every object's `managedFields` at once.
    pub(super) fn limit_to_keep(&self) -> Option<u32> {
        (self.has_expired || !self.is_done).then_some(self.limit)
    }
}
