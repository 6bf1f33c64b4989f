//! HTTP requests and replies as plain data.

mod body;
mod params;
mod reply;
mod request;

pub(crate) use params::{Params, Sent};
pub(crate) use reply::{Reply, http_date};
pub(crate) use request::{Request, Site};
