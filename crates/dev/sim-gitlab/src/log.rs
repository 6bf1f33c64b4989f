//! The record of requests.

use chrono::{DateTime, Utc};
use serde::Serialize;

/// One API request, recorded when it arrives. Bodies, queries and tokens are never kept.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct LoggedRequest {
    /// In upper case.
    pub method: String,
    /// As sent, without the sub-path or the query: `/api/v4/runners/7`.
    pub path: String,
    /// The status of the reply, or 0 while there is none: still waiting, hung or dropped.
    pub status: u16,
    /// Whose token came with the request.
    pub user: Option<u64>,
    /// When it arrived.
    pub at: DateTime<Utc>,
}

/// Identifies an entry, even if the log is cleared while its request is in flight.
#[derive(Clone, Copy)]
pub(crate) struct Ticket(usize);

#[derive(Default)]
pub(crate) struct Log {
    entries: Vec<LoggedRequest>,
    cleared: usize,
}

impl Log {
    pub(crate) fn arrived(&mut self, method: &str, path: &str, user: Option<u64>) -> Ticket {
        let ticket = Ticket(self.cleared + self.entries.len());
        self.entries.push(LoggedRequest { method: method.into(), path: path.into(), status: 0, user, at: Utc::now() });
        ticket
    }

    pub(crate) fn answered(&mut self, ticket: Ticket, status: u16) {
        if let Some(entry) = ticket.0.checked_sub(self.cleared).and_then(|index| self.entries.get_mut(index)) {
            entry.status = status;
        }
    }

    pub(crate) fn entries(&self) -> &[LoggedRequest] {
        &self.entries
    }

    pub(crate) fn clear(&mut self) {
        self.cleared += self.entries.len();
        self.entries.clear();
    }
}
