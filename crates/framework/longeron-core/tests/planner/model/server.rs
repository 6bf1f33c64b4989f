//! The external system: resources with tokens, a replica that lags, and requests that land late.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use longeron_core::{Marker, Time};

use super::history::Tenant;

/// How far the replica is behind.
pub(super) const LAG: TimeDelta = TimeDelta::seconds(25);
/// How long after it was sent a late request lands.
const LATENESS: TimeDelta = TimeDelta::seconds(60);
pub(super) const TOKEN_LIFE: TimeDelta = TimeDelta::hours(1);

/// Numbers every resource and token that there ever was. Unlike an ID, it is never used again.
pub(super) type Serial = u32;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Resource {
    pub(super) serial: Serial,
    /// The tenant whose request made it.
    pub(super) maker: Option<Tenant>,
    pub(super) is_in_our_project: bool,
    pub(super) created_at: Time,
    pub(super) marker: Option<Marker>,
    pub(super) token: Serial,
    pub(super) token_expires_at: Time,
    pub(super) size: i64,
}

/// A request that changes something.
#[derive(Clone, Debug)]
pub(super) enum Request {
    Create { name: Option<String>, maker: Option<Tenant>, is_in_our_project: bool, marker: Option<Marker>, size: i64 },
    Reset(String),
    Resize(String, i64),
    Unmark(String),
    Delete(String),
}

/// What a backup holds.
#[derive(Clone, Default)]
pub(super) struct Database {
    pub(super) resources: BTreeMap<String, Resource>,
    last_id: u32,
}

#[derive(Default)]
pub(super) struct Server {
    pub(super) primary: Database,
    /// What the primary held just before each change.
    earlier: Vec<(Time, Database)>,
    /// Each with when it lands, and the resource that it was sent to.
    late: Vec<(Time, Request, Option<Serial>)>,
    last_serial: Serial,
}

impl Request {
    /// The external name that it is about, unless it is a create.
    pub(super) fn target(&self) -> Option<&str> {
        match self {
            Self::Create { .. } => None,
            Self::Reset(name) | Self::Resize(name, _) | Self::Unmark(name) | Self::Delete(name) => Some(name),
        }
    }
}

impl Server {
    pub(super) fn read(&self, is_stale: bool, now: Time) -> &BTreeMap<String, Resource> {
        let replica = self.earlier.iter().find(|(changed_at, _)| is_stale && now - LAG < *changed_at);
        &replica.map_or(&self.primary, |(_, database)| database).resources
    }

    /// The resource as the request left it, or as it was before a delete. `None` if the request was refused.
    pub(super) fn handle(&mut self, request: &Request, now: Time) -> Option<(String, Resource)> {
        self.earlier.retain(|(changed_at, _)| now - LAG < *changed_at);
        self.earlier.push((now, self.primary.clone()));
        self.last_serial += 1;
        let (serial, database, token_expires_at) = (self.last_serial, &mut self.primary, now + TOKEN_LIFE);
        let name = match request.clone() {
            Request::Create { name: Some(name), .. } if database.resources.contains_key(&name) => return None,
            Request::Create { name, maker, is_in_our_project, marker, size } => {
                database.last_id += 1;
                let name = name.unwrap_or_else(|| database.last_id.to_string());
                let resource = Resource {
                    serial,
                    maker,
                    is_in_our_project,
                    created_at: now,
                    marker,
                    token: serial,
                    token_expires_at,
                    size,
                };
                database.resources.insert(name.clone(), resource);
                name
            }
            Request::Reset(name) => {
                let resource = database.resources.get_mut(&name)?;
                (resource.token, resource.token_expires_at) = (serial, token_expires_at);
                name
            }
            Request::Resize(name, size) => {
                database.resources.get_mut(&name)?.size = size;
                name
            }
            Request::Unmark(name) => {
                database.resources.get_mut(&name)?.marker = None;
                name
            }
            Request::Delete(name) => return database.resources.remove_entry(&name),
        };
        database.resources.get(&name).cloned().map(|resource| (name, resource))
    }

    pub(super) fn delay(&mut self, request: Request, now: Time) {
        self.late.push((now + LATENESS, request.clone(), self.serial_of(&request)));
    }

    /// Lands the late requests that are due.
    pub(super) fn catch_up(&mut self, now: Time) {
        while self.late.first().is_some_and(|(due, ..)| *due <= now) {
            let (due, request, serial) = self.late.remove(0);
            if self.serial_of(&request) == serial {
                self.handle(&request, due);
            }
        }
    }

    pub(super) fn restore(&mut self, backup: &Database) {
        (self.primary, self.earlier, self.late) = (backup.clone(), Vec::new(), Vec::new());
    }

    fn serial_of(&self, request: &Request) -> Option<Serial> {
        Some(self.primary.resources.get(request.target()?)?.serial)
    }
}
