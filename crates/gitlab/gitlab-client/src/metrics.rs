//! Counts requests.

use http::{Method, StatusCode};
use prometheus_client::{
    metrics::{counter::Counter, family::Family},
    registry::Registry,
};

use crate::route::Route;

#[derive(Clone, Debug, Default)]
pub(crate) struct Metrics {
    requests: Family<[(&'static str, String); 3], Counter>,
}

impl Metrics {
    pub(crate) fn register(&self, registry: &mut Registry) {
        let help = "Requests to GitLab, by method, route and status code (none if no reply came)";
        registry.register("longeron_gitlab_requests", help, self.requests.clone());
    }

    pub(crate) fn count(&self, method: &Method, route: Route, status: Option<StatusCode>) {
        let code = status.as_ref().map_or("none", StatusCode::as_str);
        let labels = [("method", method.as_str().into()), ("route", route.template.into()), ("code", code.into())];
        self.requests.get_or_create(&labels).inc();
    }
}
